"""Five numbers that tell one array from another, whatever the order of its entries.

At generic inputs, two arrays with one fingerprint were made by the same mathematics. Transposing,
reshaping and repeating an array leave its fingerprint alone, so layouts need no pairing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

MASKED = -0.99e9  # masks add −1e9, the least float or −∞, and all mean the same
_PIECE = 1 << 16  # entries that stay in the cache while they are read several times


class Fingerprint(NamedTuple):
    mean: float
    magnitude: float  # the mean of the absolute values
    rms: float
    low: float
    high: float

    @classmethod
    def of(cls, array: np.ndarray) -> "Fingerprint":
        """Masked and infinite entries are left out, or they would drown the others."""
        count, total, magnitude, squares, low, high = 0, 0.0, 0.0, 0.0, math.inf, -math.inf
        for piece in pieces(array):
            least, most = piece.min(), piece.max()
            if not (least > MASKED and most < 1e150):
                piece = piece[(piece > MASKED) & (piece < 1e150)]
                least, most = piece.min(initial=math.inf), piece.max(initial=-math.inf)
            count, low, high = count + piece.size, min(low, least), max(high, most)
            total, magnitude = total + piece.sum(), magnitude + np.abs(piece).sum()
            squares += np.square(piece).sum()
        if count == 0:
            return BLANK
        return cls(total / count, magnitude / count, math.sqrt(squares / count), low, high)

    @property
    def peak(self) -> float:
        return max(self.high, -self.low)

    @property
    def is_telling(self) -> bool:
        """Whether a match means anything. Arrays of zeros, or sums of shares, match by chance."""
        return self.high - self.low > 1e-9 * self.peak or not is_round(self.mean)


BLANK = Fingerprint(0.0, 0.0, 0.0, 0.0, 0.0)


def pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """The real numbers in an array as short runs of float64, in the order of their memory."""
    flat = array.ravel("K")
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    for start in range(0, flat.size, _PIECE):
        yield flat[start : start + _PIECE].astype(float, copy=False)


def is_round(number: float) -> bool:
    """Whether five digits are enough to write it, but for float64's own rounding."""
    return math.isclose(number, float(f"{number:.5g}"), rel_tol=1e-13)


def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far apart fingerprints are, as a share of their size. The last axis holds each."""
    both = np.maximum(np.abs(first), np.abs(second))
    peak = both[..., 3:].max(axis=-1)
    scale = np.stack([both[..., 1], both[..., 1], both[..., 2], peak, peak], axis=-1)
    return (np.abs(first - second) / np.maximum(scale, 1e-300)).max(axis=-1)


def twins(first: np.ndarray, second: np.ndarray, tolerance: float) -> np.ndarray:
    """For each row of `first`, the earliest row of `second` with that fingerprint, or else −1."""
    found = np.full(len(first), len(second))
    if len(first) and len(second):
        distinct, earliest = np.unique(second, axis=0, return_index=True)
        order = np.argsort(_key(distinct))
        keys, wanted = _key(distinct)[order], _key(first)
        at = np.searchsorted(keys, wanted * (1 - 4 * tolerance))
        end = np.searchsorted(keys, wanted * (1 + 4 * tolerance), "right")
        while (rows := np.flatnonzero(at < end)).size:
            others = order[at[rows]]
            near = distance(first[rows], distinct[others]) <= tolerance
            found[rows[near]] = np.minimum(found[rows[near]], earliest[others[near]])
            at += 1
    return np.where(found < len(second), found, -1)


def _key(prints: np.ndarray) -> np.ndarray:
    """A size to sort by, which equal fingerprints share and few others do."""
    return prints[:, 1] + prints[:, 2] + np.abs(prints[:, 3:]).sum(axis=1)


def sample(array: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of its entries, evenly spread."""
    return array.flat[np.linspace(0, array.size - 1, min(array.size, count)).astype(int)]


def apart(first: Fingerprint, second: Fingerprint) -> float:
    return float(distance(np.array(first), np.array(second)))
