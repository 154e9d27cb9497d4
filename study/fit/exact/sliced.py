"""Aᵀ(Av) to many more digits than float64 holds, with a proved bound, for the cost of n·d.

As for the Gram matrix, A, v and the residual Av are cut into slices of whole numbers so small that
BLAS multiplies them without rounding. Here the cutting stops early, and only the products with
what is left over are rounded. Each step of `depth` gains about 30 bits.
"""

import math

import numpy as np

from study.check.least_squares.bound import gamma
from study.fit.exact.survey import BATCH, Survey, batches, piece_rows

POINT = 300  # v is an array of Python ints, with this many bits after the point
BATCHES_PER_INT64 = 1023  # each sums up to 2⁵³
PIECE_ENTRIES = 40_000  # cut at a time, to stay in cache


class Slicing:
    """How to cut, for one v.

    A·2^(2b − 1) becomes `depth` slices up to 2^(2b − 1), and v 2·depth digits up to 2^(b − 1).
    So each level of a row times v is a whole number up to 2^(3b − 2 + carry), and twice that with
    what the level above hands down. The digits of Av are then at most 2^b, and a batch of their
    products with a slice at most 2^(3b − 1)·BATCH. b is chosen to keep both within 2⁵³.
    """

    def __init__(self, A: Survey, v: np.ndarray, depth: int) -> None:
        self.A, self.v, self.depth, self.levels = A, v, depth, 2 * depth
        self.carry = ((depth + 1) * len(v) - 1).bit_length()
        self.b = (54 - max(self.carry, (BATCH - 1).bit_length())) // 3
        self.v_unit = np.abs(v).max().bit_length() - self.b + 1  # the first digit counts 2^this
        self.r_unit = 2.0 ** (self.v_unit + self.carry - POINT)  # what Av's first digit counts
        self.rows = piece_rows(len(A.y), PIECE_ENTRIES // (len(v) + 1))
        self.pieces = BATCHES_PER_INT64 * BATCH // self.rows  # in one sum of int64

    def errors(self) -> tuple[float, float]:
        """For some r within the first of Av in length, `product` is within the second of Aᵀr."""
        A, b, n, width = self.A, self.b, len(self.A.y), len(self.v)
        v, root_n = self.v.astype(float) / 2.0**POINT, math.sqrt(n)
        last_level, largest = 2.0 ** (-b * self.levels), 2.0 ** (self.v_unit + b - 1 - POINT)
        # Av's last level: each slice times the rest of v, the rest of A times v, and the carry.
        slices = A.lengths.sum() + (self.depth - 1 + 2.0**-b) * width * root_n
        in_r = gamma(self.depth * width + 2, float) * largest * slices
        in_r += gamma(width + 2, float) * root_n * np.abs(v).sum()
        in_r += gamma(1, float) * root_n * 2.0**b * self.r_unit
        # The rest of A times r; and each slice times the rest of r, which is cut to a whole number.
        digits = root_n * (A.residual(v) + in_r * last_level) + 4 * n * self.r_unit
        roundings = BATCH + self.rows // BATCH + min(self.pieces, n // self.rows) + self.levels + 4
        cut_off = (n // BATCH + 1) * self.r_unit * 2.0 ** (2 - 3 * b)
        return in_r * last_level, (gamma(roundings, float) * digits + cut_off) * last_level

    def product(self) -> np.ndarray:
        """Aᵀr, in the same form as v."""
        n, width, span = len(self.A.y), len(self.v), self.pieces * self.rows
        point = self.b * (2 * self.levels + 1)
        places = [k + 2 * i for k in range(self.levels + 2) for i in range(self.depth)]
        weights = np.array([1 << point - self.b * place for place in places], object)
        total = np.zeros(width, object)
        for start in range(0, n, span):
            exact, rounded = self._sums(range(start, min(start + span, n)))
            total += weights @ exact.reshape(-1, width)
            total[self.A.ones :] += integers(rounded * 2.0 ** (point - self.b * (self.levels - 2)))
        return total << self.v_unit + self.carry >> point + 2 * self.b - 1

    def _sums(self, span: range) -> tuple[np.ndarray, np.ndarray]:
        """Over some rows: each digit of r times each slice, and r times the rest of A."""
        A, b, width, ones = self.A, self.b, len(self.v), self.A.ones
        scales = np.ldexp(1.0, 2 * b - 1 - A.tops)[:, None]
        shifts = A.shifts[:, None] * scales[ones:]
        by_slices, by_rest = self._multipliers()
        place_values = 2.0 ** (-b * np.arange(self.levels + 2))
        slices, rest = np.empty((self.depth, width, self.rows)), np.empty((width - ones, self.rows))
        slices[0, :ones], slices[1:, :ones] = scales[:ones], 0
        stack, digits = slices.reshape(-1, self.rows), np.empty((self.levels + 2, self.rows))
        exact, rounded = np.zeros((len(stack), len(digits)), np.int64), np.zeros(len(rest))
        for start in span[:: self.rows]:
            rows = min(self.rows, span.stop - start)
            rest[:-1, :rows], rest[-1, :rows] = A.features[start:][:rows].T, A.y[start:][:rows]
            rest[:, rows:], slices[0, :ones, rows:] = A.shifts[:, None], 0
            rest *= scales[ones:]
            for level, whole in enumerate(slices[:, ones:]):
                if level:
                    rest *= 4.0**b
                rest -= np.rint(rest, out=whole)
            slices[0, ones:] -= shifts
            np.matmul(by_slices[0], slices[0], out=digits[1:])
            for i in range(1, self.depth):
                digits[1 + 2 * i :] += by_slices[i, 2 * i :] @ slices[i]
            digits[-1] += by_rest @ rest
            for level, over in enumerate(digits[1:]):
                if level:
                    over += digits[level]  # what the level above left over
                over -= np.rint(over, out=digits[level])
                over *= 2.0**b
            exact += (batches(stack) @ batches(digits).mT).sum(axis=0, dtype=np.int64)
            r = (place_values @ digits).reshape(-1, BATCH, 1)
            rounded += (batches(rest) @ r).sum(axis=0)[:, 0]
        return exact.T, rounded

    def _multipliers(self) -> tuple[np.ndarray, np.ndarray]:
        """What takes the slices of a row to each level of Av, and its rest to the last level."""
        rows, rest, tails = np.zeros((self.levels + 1, self.depth, len(self.v))), self.v, []
        for k in range(self.levels + 1):
            unit = self.v_unit - self.b * k
            tails.append(rest.astype(float) * 2.0**-unit)
            if k < self.levels:
                digit = np.rint(tails[k])
                rest = rest - (digit.astype(np.int64).astype(object) << unit)
                for i, level in enumerate(range(k, self.levels, 2)):
                    rows[level, i] = digit
        rows[-1] = tails[:0:-2]
        unit = 2.0 ** (1 - 2 * self.b - self.carry)
        return rows.transpose(1, 0, 2) * unit, tails[0][self.A.ones :] * 4.0**self.b * unit


def integers(values: np.ndarray) -> np.ndarray:
    return np.array([int(value) for value in values.tolist()], object)
