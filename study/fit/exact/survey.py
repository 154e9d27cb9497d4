"""One look at a table in plain float64: where its columns lie, how large they are, their angles."""

import math

import numpy as np

from study.check.least_squares.bound import gamma

BATCH = 64  # rows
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
        step = piece_rows(n, max(PIECE_ROWS, PIECE_ENTRIES // width))
        piece = np.empty((width + -width % 4, step))  # BLAS is quicker in fours
        piece[: self.ones], piece[width:] = 1, 0
        # At middling widths, BLAS wakes threads for a whole piece that cost more than they save.
        parts = batches(piece) if 12 < width < 40 else piece[None]
        products, largest = np.zeros((width, width)), np.zeros(width)
        for start in range(0, n, step):
            rows, columns = slice(start, start + step), piece[:width, : n - start]
            columns[self.ones : -1], columns[-1] = features[rows].T, y[rows]
            columns[self.ones :] -= self.shifts[:, None]
            piece[:, n - start :] = 0
            products += (parts @ parts.mT).sum(axis=0)[:width, :width]
            largest = np.maximum(largest, np.maximum(columns.max(axis=1), -columns.min(axis=1)))
        self.tops = np.frexp(largest)[1]
        lengths = np.sqrt(products.diagonal())
        products /= lengths
        products /= lengths[:, None]
        self.cosines, self.lengths = products, np.ldexp(lengths, -self.tops)
        # The most that rounding can do to a cosine and, on top of that, to a sum over them.
        self.blur = gamma(step + n // step + 2 * width + 8, float)
        # The row of A where the features and y are 0, which must be whole for slices to take it.
        origin = np.concatenate([np.ones(self.ones), -self.shifts])
        self.origin = np.ldexp(origin, ORIGIN_BITS - self.tops)
        self.usable = (
            2.0**-FARTHEST_EXPONENT < largest.min() <= largest.max() < 2.0**FARTHEST_EXPONENT
            and (self.origin == np.rint(self.origin)).all()
        )

    def residual(self, v: np.ndarray) -> float:
        """At least ‖Av‖."""
        terms = v * self.lengths
        return math.sqrt(terms @ self.cosines @ terms + self.blur * np.abs(terms).sum() ** 2)


def piece_rows(n: int, most: int) -> int:
    """For equal pieces of about `most` rows. An odd number of batches suits the cache."""
    pieces = -(-n // most)
    return (-(-n // (pieces * BATCH)) | 1) * BATCH


def batches(columns: np.ndarray) -> np.ndarray:
    return columns.reshape(len(columns), -1, BATCH).transpose(1, 0, 2)


def _round_means(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Round numbers near the means, so that a large offset costs no digits."""
    stride = len(y) // SAMPLE_ROWS | 1
    sample = np.empty((features.shape[1] + 1, len(y[::stride])))
    sample[:-1], sample[-1] = features[::stride].T, y[::stride]
    grid = np.ldexp(1.0, np.frexp(sample.max(axis=1) - sample.min(axis=1))[1] - 6)
    return np.rint(sample.sum(axis=1) / (sample.shape[1] * grid)) * grid
