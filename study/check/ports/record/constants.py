"""Constants that were rounded to a narrow float, and the numbers that they stand for."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from study.check.ports.record.fingerprint import is_round

_FAMOUS = [
    each
    for base in (math.pi, 2 * math.pi, math.pi / 2, math.pi / 4, math.pi / 180, math.e, math.log(2))
    for each in (base, 1 / base, math.sqrt(base), 1 / math.sqrt(base))
] + [math.log(10), math.log(10_000), math.log(2 * math.pi), math.log(2 * math.pi) / 2]
_LARGEST_WHOLE = 16_384  # beyond it, too many floats are the root of some whole number by chance


@lru_cache(maxsize=4096)
def unrounded(number: float, dtype: Any = np.float32) -> float:
    """The plain number that rounds to the same in `dtype`, such as 0.1 or 1/√8; or else itself."""
    size = abs(number)
    if not 1e-30 < size < 1e30:
        return number
    short = [float(f"{size:.{digits}g}") for digits in range(1, 6)]
    whole = [round(each) for each in (1 / size, size**2, size**-2)]
    inverse, square, inverse_square = (n if 0 < n <= _LARGEST_WHOLE else 1 for n in whole)
    roots = [1 / inverse, math.sqrt(square), 1 / math.sqrt(inverse_square)]
    if np.dtype(dtype).itemsize < 4:  # so few digits fit anything
        return number
    found = (each for each in [*short, *roots, *_FAMOUS] if np.float32(each) == np.float32(size))
    return math.copysign(next(found, size), number)


def looks_rounded(number: float) -> bool:
    """Whether it fills float32's digits and no more, as a longer number would once rounded."""
    in_range = 1e-30 < abs(number) < 1e30
    has_few_bits = in_range and (math.frexp(number)[0] * 2**16).is_integer()
    return (
        in_range and float(np.float32(number)) == number and not (has_few_bits or is_round(number))
    )


def meant(number: float, others: set[float]) -> float:
    """What a constant stands for, given those of the other program. Most stand for themselves."""
    if number in others or not 1e-30 < abs(number) < 1e30:
        return number
    plain = unrounded(number)
    if looks_rounded(number):
        twins = (each for each in sorted(others) if np.float32(each) == np.float32(number))
        return next(twins, plain)
    is_cut_short = not is_round(plain) and any(
        float(f"{plain:.{digits}g}") == number for digits in range(7, 16)
    )
    return plain if is_cut_short else number
