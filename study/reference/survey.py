"""One look at a table in plain float64: where its columns lie, how large they are, their angles."""

import math

import numpy as np

from study.reference.bound import gamma

SAMPLE_ROWS = 200
PIECE_ENTRIES, PIECE_ROWS = 80_000, 4096  # to stay in cache, but to keep BLAS busy
FARTHEST_EXPONENT = 250  # within it nothing overflows, and underflow is far below every bound
ORIGIN_BITS = 25


class Survey:
    """Of A = [ones, features − shifts, y − shift] / 2^tops, where no entry is above 1 in size.

    Without an intercept there are no ones, and the shifts are 0. A itself is never stored.
    """

    def __init__(self, features: np.ndarray, y: np.ndarray, intercept: bool) -> None:
        self.features, self.y, self.ones = features, y, int(intercept)
        n, d = features.shape
        self.shifts = _round_means(features, y) if intercept else np.zeros(d + 1)
        width = self.ones + d + 1
        step = piece_rows(n, max(PIECE_ROWS, PIECE_ENTRIES // width), 8)
        piece = np.empty((width + -width % 4, step))  # BLAS is quicker in fours
        piece[: self.ones], piece[width:] = 1, 0
        products, largest = np.zeros((width, width)), np.zeros(width)
        for start in range(0, n, step):
            rows, padded = slice(start, start + step), piece[:, : n - start]
            columns = padded[:width]
            np.subtract(features[rows].T, self.shifts[:-1, None], out=columns[self.ones : -1])
            np.subtract(y[rows], self.shifts[-1], out=columns[-1])
            products += (padded @ padded.T)[:width, :width]
            largest = np.maximum(largest, np.maximum(columns.max(axis=1), -columns.min(axis=1)))
        self.tops = np.frexp(largest)[1]
        lengths = np.sqrt(products.diagonal())
        products /= lengths
        products /= lengths[:, None]
        self.cosines, self.lengths = products, np.ldexp(lengths, -self.tops)
        # The most that rounding can do to a cosine and, on top of that, to a sum over them.
        self.blur = gamma(step + n // step + 2 * width + 8, float)
        # The row of A where the features and y are 0, which must be whole for slices to take it.
        self.origin = np.ldexp(
            np.concatenate([np.ones(self.ones), -self.shifts]), ORIGIN_BITS - self.tops
        )
        self.usable = (
            2.0**-FARTHEST_EXPONENT < largest.min() <= largest.max() < 2.0**FARTHEST_EXPONENT
            and (self.origin == np.rint(self.origin)).all()
        )

    def residual(self, v: np.ndarray) -> float:
        """At least ‖Av‖."""
        terms = v * self.lengths
        return math.sqrt(terms @ self.cosines @ terms + self.blur * np.abs(terms).sum() ** 2)


def piece_rows(n: int, most: int, unit: int) -> int:
    """For equal pieces of about `most` rows. An odd number of units suits the cache."""
    pieces = -(-n // most)
    return (-(-n // (pieces * unit)) | 1) * unit


def _round_means(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Round numbers near the means, so that a large offset costs no digits."""
    stride = len(y) // SAMPLE_ROWS | 1
    sample = np.empty((features.shape[1] + 1, len(y[::stride])))
    sample[:-1], sample[-1] = features[::stride].T, y[::stride]
    grid = np.ldexp(1.0, np.frexp(sample.max(axis=1) - sample.min(axis=1))[1] - 6)
    return np.rint(sample.sum(axis=1) / (sample.shape[1] * grid)) * grid
