"""Operations on floats that lose nothing: each gives parts that add up to the exact result."""

import math

import numpy as np

WHOLE_BITS = 53  # float64 holds every whole number up to 2⁵³


def round_to(values: np.ndarray, unit: float, out: np.ndarray | None = None) -> np.ndarray:
    """The nearest multiples of `unit`, a power of two, for values of up to 2⁵¹ units.

    What is left, `values` less the result, is a float too.
    """
    large = 1.5 * 2.0**52 * unit  # floats of this size are one unit apart
    out = np.add(values, large, out=out)
    out -= large
    return out


def power_above(size: float) -> float:
    """A power of two that is larger, by a factor of at most 2."""
    return math.ldexp(1.0, math.frexp(size)[1])


def two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded sum, and what the rounding lost (Dekker).

    They add up to a + b if a is the larger, or is a multiple of the last place of b. If not, they
    miss it by less than two roundings of b.
    """
    total = a + b
    lost = a - total
    lost += b
    return total, lost


def exact_products(a: np.ndarray, rows: np.ndarray) -> list[float]:
    """Floats that add up to the sum of all entries of a · rows."""
    return (_halves(a)[:, None, None] * _halves(rows)).ravel().tolist()


def rounded_sums(rows: np.ndarray) -> np.ndarray:
    """The exact sum of each column, rounded once."""
    return np.array([math.fsum(column) for column in rows.T.tolist()])


def _halves(values: np.ndarray) -> np.ndarray:
    """Two parts of 26 bits each, so that a product of two parts never rounds (Veltkamp)."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return np.array([high, values - high])
