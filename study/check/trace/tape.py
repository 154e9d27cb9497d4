"""The record of one replay: every number that it met, and the step that made it.

Each number has a cell, and an array is an array of cell numbers. So reshaping, slicing, picking
and sorting only move cell numbers about, and need no rule. Three kinds of step do arithmetic.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from flint import arb, arb_mat

from study.check.exact.arithmetic import RULES, in_floats
from study.check.trace.places import Operation, Place
from study.check.trees import finfo
from study.errors import BadInput

ZERO = 0  # the cell that holds 0, so that a framework's padding with zeros is right as it comes
MOST_WORK = 6_000_000  # in cells, each of about 200 bytes with its share of the derivative
PRODUCTS_PER_CELL, CELLS_PER_STEP = 50, 40  # what costs as much time as what
CONSTANT_ULPS = 2
GUARD = 2e-6  # a limit this near to 0 or 1 is there to keep a logarithm or a quotient finite
SHORT_BITS = 12  # a constant with no more bits than this is taken as it stands

balls = np.frompyfunc(arb, 1, 1)
_around = np.frompyfunc(arb, 2, 1)
_is_finite, _is_zero = (np.frompyfunc(test, 1, 1) for test in (arb.is_finite, arb.is_zero))


class Unreplayable(Exception):
    """The code does something that the tape can't follow. The message names it."""


class TooLarge(BadInput):
    def __init__(self, *_: str) -> None:
        super().__init__(
            f"The example is too large: a check follows at most {MOST_WORK:,} numbers. A wrong "
            "formula is wrong on a small example too, so take fewer rows or narrower layers."
        )


class Origin(IntEnum):
    """The most that a cell depends on."""

    CONSTANT = 0
    DATA = 1
    VARIED = 2  # an argument that the derivative is taken by


@dataclass(frozen=True)
class Settings:
    bits: int = 192
    most_work: float = MOST_WORK
    constants: float = 0  # the least relative doubt in a long constant; negative for none at all
    roundoff: float = 0  # widen each operation by this, to see what rounding could do
    rounded: tuple[int, ...] = ()  # arguments that, like constants, were rounded before we saw them
    shaken: int | None = None  # a seed: move each constant within its doubt, and take it as exact
    without: float | None = None  # an added constant to leave out
    stop_at: Place | None = None  # where a stop_gradient or detach really stops the derivative


@dataclass(frozen=True)
class Step:
    first: int
    count: int
    # From the entries of the result and the derivative by each: cells, and what they receive.
    back: Callable[[np.ndarray, np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]
    sources: Callable[[int], np.ndarray]  # the cells that one entry was made from


class Tape:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.size, self.work = settings, 0, 0.0
        self.values = np.empty(64, object)
        self.origins, self.finite = np.empty(64, np.int8), np.empty(64, bool)
        self.steps: list[Step] = []
        self.operation, self.comparisons = Operation("", None), 0
        self.branches: dict[tuple[Operation, int], set[float]] = defaultdict(set)
        self.ties: list[Operation] = []  # comparisons that a tiny move would settle either way
        self.near_ties: list[Operation] = []  # those that turn on how a constant was rounded
        self.guards: list[Operation] = []  # that caught a value, as a clip to 1e-15 may
        self.stops: set[Place] = set()
        self.added: dict[float, Place | None] = {}  # small constants, such as the 1e-8 in a log
        self.new(np.array([arb(0)]), Origin.CONSTANT)

    def begin(self, operation: Operation) -> None:
        self.operation, self.comparisons = operation, 0

    def charge(self, work: float) -> None:
        self.work += work
        if self.work > self.settings.most_work:
            raise TooLarge

    def new(self, values: np.ndarray, origins: Any, finite: Any = None) -> np.ndarray:
        first, self.size = self.size, self.size + values.size
        if self.size > len(self.values):
            self.values, self.origins, self.finite = (
                np.concatenate([column[:first], np.empty(2 * self.size - first, column.dtype)])
                for column in (self.values, self.origins, self.finite)
            )
        cells, flat = slice(first, self.size), values.ravel()
        self.values[cells], self.origins[cells] = flat, origins
        self.finite[cells] = _is_finite(flat) if finite is None else finite
        return np.arange(first, self.size).reshape(values.shape)

    def constant(
        self, value: Any, dtype: Any = None, origin: Origin = Origin.CONSTANT
    ) -> np.ndarray:
        """1/3 or √(2/π) was rounded before we saw it, so it stands for any number that near."""
        array = np.asarray(value, dtype)
        if array.dtype.kind in "cOSU":
            raise Unreplayable(f"{self.operation} takes {array.dtype.name} values")
        self.charge(array.size)
        numbers = array.astype(np.float64).ravel()
        doubt = np.zeros(numbers.size)
        if array.dtype.kind not in "biu" and self.settings.constants >= 0:
            info = finfo(array.dtype)
            short = np.ldexp(np.frexp(numbers)[0], min(SHORT_BITS, info.nmant // 2 + 1))
            exact = (short == np.rint(short)) | ((numbers == np.rint(numbers)) & (info.nmant > 20))
            share = CONSTANT_ULPS * max(float(info.eps), self.settings.constants)
            doubt = np.where(exact | np.isnan(numbers), 0, share * np.abs(numbers))
        if self.settings.shaken is not None:
            rng = np.random.default_rng([self.settings.shaken, self.size])
            numbers, doubt = numbers + doubt * rng.choice([-1, 1], len(doubt)), 0 * doubt
        with np.errstate(invalid="ignore"):
            return self.new(_around(numbers, doubt), origin).reshape(array.shape)

    @np.errstate(all="ignore")  # FLINT's own use of floats raises flags that mean nothing here
    def apply(self, name: str, *cells: np.ndarray) -> np.ndarray:
        """One of the `RULES`, entry by entry."""
        shape = np.broadcast_shapes(*(c.shape for c in cells))
        self.charge(CELLS_PER_STEP + math.prod(shape))
        rule, operands = RULES[name], [np.broadcast_to(c, shape).flatten() for c in cells]
        inputs = [self.values[operand] for operand in operands]
        values = self._widened(rule.value(*inputs), 1 if name != "negative" else 0)
        origins = np.max([self.origins[operand] for operand in operands], axis=0)
        if name in ("multiply", "divide"):  # what a mask has zeroed no longer varies
            for operand, factor in zip(operands, inputs, strict=True):
                if self.origins[operand].min(initial=Origin.VARIED) < Origin.VARIED:
                    fixed = self.origins[operand] < Origin.VARIED
                    origins[fixed & _is_zero(factor).astype(bool)] = Origin.DATA
        if name == "subtract":  # as on the diagonal of a table of distances
            same = operands[0] == operands[1]
            values[same], origins[same] = arb(0), np.minimum(origins[same], Origin.DATA)
        finite = _is_finite(values).astype(bool)
        odd = ~np.all([finite, *(self.finite[operand] for operand in operands)], axis=0)
        if odd.any():
            limits = in_floats(name, *(self.floats(operand[odd]) for operand in operands))
            poles = np.all([self.finite[operand[odd]] for operand in operands], axis=0)
            limits[poles & np.isfinite(limits)] = np.nan  # the ball was too wide to tell
            if (poles & np.isinf(limits) & (origins[odd] == Origin.VARIED)).any():
                self.ties.append(self.operation)
            values[odd], origins[odd], finite[odd] = balls(limits), Origin.DATA, np.isfinite(limits)

        def back(at: np.ndarray, outer: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for operand, slope in zip(operands, rule.slopes, strict=True):
                varied = self.origins[operand[at]] == Origin.VARIED
                k = at[varied]
                yield operand[k], outer[varied] * slope(*(x[k] for x in inputs), values[k])

        def sources(k: int) -> np.ndarray:
            return np.array([operand[k] for operand in operands])

        return self._step(values, origins, back, sources, finite).reshape(shape)

    @np.errstate(all="ignore")
    def collect(self, cells: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
        """`count` sums: each of `cells` is added to the one that `bins` names."""
        self.charge(CELLS_PER_STEP + count + cells.size / 4)
        sums, origins = np.full(count, arb(0)), np.zeros(count, np.int8)
        np.add.at(sums, bins, self._widened(self.values[cells], _most_repeats(bins)))
        np.maximum.at(origins, bins, self.origins[cells])
        if (odd := ~self.finite[cells]).any():
            limits = np.bincount(bins[odd], self.floats(cells[odd]), count)
            sums[bins[odd]], origins[bins[odd]] = balls(limits[bins[odd]]), Origin.DATA

        def back(at: np.ndarray, outer: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            position = np.full(count, -1)
            position[at] = np.arange(len(at))
            used = (position[bins] >= 0) & (self.origins[cells] == Origin.VARIED)
            yield cells[used], outer[position[bins[used]]]

        return self._step(sums, origins, back, lambda k: cells[bins == k])

    def product(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Of two matrices."""
        (n, inner), m, a, b = a.shape, b.shape[1], a.copy(), b.copy()
        self.charge(CELLS_PER_STEP + n * m + n * inner * m / PRODUCTS_PER_CELL)

        def matrix(values: np.ndarray, terms: int = 0) -> arb_mat:
            return arb_mat(*values.shape, self._widened(values, terms).ravel().tolist())

        def entries(of: arb_mat) -> np.ndarray:
            return np.fromiter(of.entries(), object, of.nrows() * of.ncols())

        def back(at: np.ndarray, outer: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            whole = np.full((n, m), arb(0))
            whole.flat[at] = outer
            if (varied := self.origins[a.ravel()] == Origin.VARIED).any():
                slopes = matrix(whole, m) * matrix(self.values[b.T])
                yield a.ravel()[varied], entries(slopes)[varied]
            if (varied := self.origins[b.ravel()] == Origin.VARIED).any():
                slopes = matrix(self.values[a.T]) * matrix(whole, n)
                yield b.ravel()[varied], entries(slopes)[varied]

        values = entries(matrix(self.values[a], inner) * matrix(self.values[b]))
        origins = np.maximum.outer(
            self.origins[a].max(axis=1, initial=0), self.origins[b].max(axis=0, initial=0)
        )
        cells = self._step(values, origins.ravel(), back, lambda k: np.r_[a[k // m], b[:, k % m]])
        return cells.reshape(n, m)

    def opaque(self, values: np.ndarray) -> np.ndarray:
        """Results whose own derivative is not known."""
        operation = self.operation

        def back(_at: np.ndarray, _outer: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            raise Unreplayable(f"there is no rule for the derivative of {operation}")

        self.charge(len(values))
        return self._step(values, Origin.VARIED, back, lambda k: np.zeros(0, int))

    @np.errstate(all="ignore")
    def order(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The sign of a − b in exact arithmetic, or NaN. Close calls go by the midpoints."""
        shape = np.broadcast_shapes(a.shape, b.shape)
        self.charge(CELLS_PER_STEP + math.prod(shape) / 4)
        a, b = (np.broadcast_to(cells, shape).ravel() for cells in (a, b))
        left, right, finite = self.values[a], self.values[b], self.finite[a] & self.finite[b]
        signs = (left > right).astype(float) - (left < right)
        varied = finite & (a != b) & (np.maximum(self.origins[a], self.origins[b]) == Origin.VARIED)
        noise = arb(2) ** -(self.settings.bits * 3 // 4)
        for k in np.flatnonzero((signs == 0) & finite & (a != b)):
            gap = left[k] - right[k]
            if abs(gap.mid()) > (1 + left[k].abs_upper()) * noise:
                signs[k] = 1 if gap.mid() > 0 else -1
            if varied[k]:
                (self.near_ties if signs[k] else self.ties).append(self.operation)
        x, y = self.floats(a[~finite]), self.floats(b[~finite])
        signs[~finite] = np.where(x == y, 0, np.sign(x - y))
        self.comparisons += 1
        if varied.any():
            self.branches[self.operation, self.comparisons].update(np.unique(signs[varied]))
            if self.origins[b[0]] == Origin.CONSTANT and (b == b[0]).all():
                limit = float(right[0])
                beyond = -1 if 0 < limit <= GUARD else 1 if 0 < 1 - limit <= GUARD else None
                if beyond in signs[varied].tolist():
                    self.guards.append(self.operation)
        return signs.reshape(shape)

    def floats(self, cells: np.ndarray) -> np.ndarray:
        """The nearest float64, where only a cell that is not finite becomes NaN or infinite."""
        numbers = np.asarray(self.values[cells], object).astype(float)
        largest = np.finfo(float).max
        lost = np.where(np.isinf(numbers), numbers, np.nan)
        return np.where(self.finite[cells], numbers.clip(-largest, largest), lost)

    @np.errstate(all="ignore")
    def derivative(self, outputs: np.ndarray, weights: np.ndarray, by: np.ndarray) -> np.ndarray:
        """Of Σ weights·outputs, by the cells `by`: the chain rule, from the last step back."""
        slopes, reached = np.full(self.size, arb(0)), np.zeros(self.size, bool)

        def receive(cells: np.ndarray, shares: np.ndarray) -> None:
            np.add.at(slopes, cells, self._widened(shares, 1 + _most_repeats(cells)))
            reached[cells] = True

        receive(outputs, weights)
        start = by.min(initial=self.size)
        for step in reversed(self.steps):
            if step.first < start:
                break
            made = slice(step.first, step.first + step.count)
            at = np.flatnonzero(reached[made] & (self.origins[made] == Origin.VARIED))
            if len(at):
                for cells, shares in step.back(at, slopes[step.first + at]):
                    receive(cells, shares)
        return slopes[by]

    def _step(
        self,
        values: np.ndarray,
        origins: Any,
        back: Callable,
        sources: Callable,
        finite: Any = None,
    ) -> np.ndarray:
        self.steps.append(Step(self.size, len(values), back, sources))
        return self.new(values, origins, finite)

    def _widened(self, values: np.ndarray, roundings: int) -> np.ndarray:
        """Long sums are added up in float32 at least, whatever their terms are stored in."""
        if not (self.settings.roundoff and roundings):
            return values
        u = self.settings.roundoff
        return values * arb(1, u + (roundings - 1) * min(u, 2.0**-24))


def _most_repeats(cells: np.ndarray) -> int:
    return int(np.bincount(cells - cells.min()).max()) if len(cells) else 0
