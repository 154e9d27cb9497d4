"""Aᵀ(Av) to many more digits than float64 holds, with a proved bound, for the cost of n·d.

A is cut into slices, and v and the residual r = Av into digits. Each is a whole number of its own
unit, and so small that BLAS multiplies a slice by a digit without rounding. Within a piece of
rows, a slice's columns are at most 2^SLICE_BITS units long and a digit of r 2^DIGIT_BITS, so by
Cauchy–Schwarz no partial sum passes 2⁵³. A digit of v has that size as the sum of its entries.

The cutting stops early, and only the products with what is left over are rounded. A digit gains
about 14 bits and a slice twice as many, so each slice meets two digits fewer than the one before.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from study.check.gradients.least_squares.bound import gamma
from study.fit.exact.floats import WHOLE_BITS, power_above, round_to, two_sum
from study.fit.exact.survey import (
    BATCH_ROWS,
    SLACK,
    SLICE_BITS,
    Survey,
    batches,
    empty_block,
    in_whole_batches,
    pieces,
)

DIGIT_BITS = WHOLE_BITS - SLICE_BITS
PIECE_ENTRIES = 100_000  # cut at a time, to stay in cache


class DigitCounts(NamedTuple):
    v: int
    r: int

    @property
    def slices(self) -> int:
        return math.ceil(max(self) / 2)

    def at(self, level: int) -> "DigitCounts":
        """Those that the slice at this level meets. The rest of A comes last, and meets none."""
        return DigitCounts(max(0, self.v - 2 * level), max(0, self.r - 2 * level))


class ResidualSize(NamedTuple):
    """The lengths of the two floats that hold r: the rounded sum, and what that sum lost."""

    high: float
    low: float = 0.0


class SlicingErrors(NamedTuple):
    """For some r within `in_r` of Av in length, entry j of the product is within
    `per_length` · ‖column j‖ + `in_entries` of Aᵀr."""

    in_r: float
    per_length: float
    in_entries: float


class Slicing:
    """How to cut for one v, which is given as rows that add up to it."""

    def __init__(self, A: Survey, v: np.ndarray) -> None:
        self.A, self.v = A, v
        most = max(BATCH_ROWS, PIECE_ENTRIES // A.width)
        self.pieces = [part for piece in A.pieces for part in pieces(piece, most)]
        self.rows = max(map(len, self.pieces))
        # Rounding leaves up to half a unit in each entry, and the next unit must make room for it.
        rest_length = 2.0 ** (math.ceil(math.log2(self.rows) / 2) - 1)
        self.slice_step, self.r_step = rest_length / 2**SLICE_BITS, rest_length / 2**DIGIT_BITS
        self.v_step = power_above(v.size / 2) / 2**DIGIT_BITS
        self.v_size = float(np.abs(v).sum())
        self.v_unit = power_above(SLACK * self.v_size) / 2**DIGIT_BITS
        self.total_length = float(A.lengths.sum())

    def errors(self, counts: DigitCounts, r: ResidualSize) -> SlicingErrors:
        """Each product that rounds is of a slice, or the rest of A, with the rest of v or of r."""
        width, half = self.A.width, math.sqrt(len(self.A.y)) / 2

        def v_rest(digits: int) -> float:  # the sum of its entries, which share one bound
            if not digits:
                return self.v_size
            return self.v.size / 2 * self.v_unit * self.v_step ** (digits - 1)

        def r_rest(digits: int) -> float:  # its length
            return 2 * self.r_step**digits * r.high + r.low

        # The first slice is as long as A, give or take `half`, and each later one as that rounding.
        with_v = v_rest(counts.v) * (self.total_length / width + half)
        with_r = r_rest(counts.r) * half
        for level in range(1, counts.slices + 1):
            length, digits = half * self.slice_step ** (level - 1), counts.at(level)
            with_v += v_rest(digits.v) * length
            with_r += r_rest(digits.r) * length
        in_r = gamma(width + len(self.v) + counts.slices + 2, float) * with_v
        in_r += gamma(counts.v * counts.slices, float) * r.low
        in_a_piece = gamma(BATCH_ROWS + self.rows // BATCH_ROWS + 2, float)
        return SlicingErrors(in_r, in_a_piece * r_rest(counts.r), in_a_piece * with_r)

    def product(self, counts: DigitCounts) -> tuple[np.ndarray, ResidualSize]:
        """Aᵀr, as rows that add up to it."""
        by_level = [counts.at(level) for level in range(counts.slices + 1)]
        exact, rounded = self._multipliers([each.v for each in by_level])
        parts, high_squares, low_squares = [], 0.0, 0.0
        for slices in self._slices(counts.slices):
            terms = [digit @ slices[level] for level, digit in exact]
            small = [rest @ columns for rest, columns in zip(rounded, slices, strict=True)]
            high, low, low_square = _add_up([*terms, sum(small[1:], small[0])])
            high_square = high.dot(high)
            unit = power_above(SLACK * math.sqrt(high_square)) / 2**DIGIT_BITS
            digits, rests = _cut(high, unit, self.r_step, counts.r)
            for columns, each in zip(slices, by_level, strict=True):
                parts += [columns @ digit for digit in digits[: each.r]]
                rest = (rests[each.r] + low).reshape(-1, BATCH_ROWS, 1)
                parts.append((batches(columns) @ rest).sum(axis=0)[:, 0])  # short sums round less
            high_squares += high_square
            low_squares += low_square
        size = ResidualSize(math.sqrt(high_squares), math.sqrt(low_squares))
        return np.array(parts), size

    def _multipliers(self, counts: list[int]) -> tuple[list[tuple[int, np.ndarray]], list]:
        """The pairs of a slice's level and a digit of v, coarsest first; and each level's rest."""
        digits, rests = _cut(self.v, self.v_unit, self.v_step, counts[0])
        pairs = [(level, k) for level, count in enumerate(counts) for k in range(count)]
        pairs.sort(key=lambda pair: -(self.slice_step ** pair[0]) * self.v_step ** pair[1])
        exact = [(level, digits[k].sum(axis=0)) for level, k in pairs]
        return exact, [rests[count].sum(axis=0) for count in counts]

    def _slices(self, count: int) -> Iterator[list[np.ndarray]]:
        """For each piece of rows: the slices of A, and then the rest of it, column by column."""
        A, ones = self.A, self.A.ones
        block = empty_block((count + 1) * A.width, self.rows).reshape(count + 1, A.width, -1)
        block[0, :ones], block[1:, :ones] = A.scales[0], 0
        origin = A.origin[ones:, None]
        for piece in self.pieces:
            count = len(piece)
            slices = block[..., : in_whole_batches(count)]
            first, *later, rest = slices[:, ones:]
            A.read(piece, np.multiply, A.scales[ones:], rest[:, :count])
            if count % BATCH_ROWS:  # the last piece is filled up with rows that are 0 in A
                rest[:, count:], slices[0, :ones, count:] = -origin, 0
            rest -= np.rint(rest, first)
            first += origin
            for level, columns in enumerate(later, 1):
                rest -= round_to(rest, self.slice_step**level, columns)
            yield list(slices)


def _cut(values: np.ndarray, unit: float, step: float, count: int) -> tuple[list, list]:
    """The digits; and what is left before the first of them, and after each."""
    digits, rests = [], [values]
    for k in range(count):
        digits.append(round_to(rests[k], unit * step**k))
        rests.append(rests[k] - digits[k])
    return digits, rests


def _add_up(terms: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, float]:
    """The sum as two floats in each row, and at least the squared length of the second."""
    high, lost = terms[0], []
    for term in terms[1:]:
        high, error = two_sum(high, term)
        lost.append(error)
    return high, sum(lost[1:], lost[0]), len(lost) * sum(error.dot(error) for error in lost)
