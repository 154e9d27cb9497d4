"""The record of one replay: a list of steps, evaluated as they come so that code can branch."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from flint import arb

from study.check.exact.evaluation import Assumptions, Balls, evaluated
from study.check.exact.real_run import RealRun
from study.check.exact.steps import (
    ZERO,
    Apply,
    Collect,
    Compare,
    Constant,
    Copy,
    Detour,
    Eigen,
    Input,
    Origin,
    Product,
    Reason,
    Step,
)
from study.check.running.source_lines import Operation
from study.errors import Unreplayable

MOST_WORK = 4_000_000  # in cells, each of about 100 bytes and half a microsecond
PRODUCTS_PER_CELL, CELLS_PER_STEP = 25, 50  # what costs as much time as what
CELLS_PER_CUBE = 40  # an eigendecomposition costs this many times the cube of its size

_is_zero = np.frompyfunc(arb.is_zero, 1, 1)


class Unaffordable(Unreplayable):
    """The replay would take more work than it is allowed."""

    def __init__(self, *_: str) -> None:
        super().__init__("it is too much work for exact arithmetic")


class Tape:
    """Use it inside `working_precision`. Its methods take and return arrays of cell numbers."""

    def __init__(
        self, assumptions: Assumptions, most_work: float = MOST_WORK, audited: bool = False
    ) -> None:
        self.steps: list[Step] = []
        self.balls, self.origins = Balls(assumptions), np.zeros(1024, np.int8)
        self.size, self.work, self.most_work = 0, 0.0, most_work
        self._owed = 0  # the work that two derivatives of the steps so far will take
        self.real_run = RealRun(self.balls) if audited else None
        self.function_ends: int | None = None  # the steps from here on are its gradient's
        self.complex_factors: list[tuple[int, Operation]] = []  # each with its product's first cell
        self.operation, self._comparisons, self._operation_starts = Operation("", None), 0, 0
        self._whole_numbers: dict[int, np.ndarray] = {}
        self.constant(0)  # which gets the cell ZERO

    def with_inputs(self, inputs: Sequence[Any]) -> "Tape":
        """The same steps, evaluated at other numbers. `inputs` are by their steps' positions."""
        other = copy(self)
        other.steps = [
            replace(step, numbers=inputs[step.position].ravel())
            if isinstance(step, Input)
            else step
            for step in self.steps
        ]
        other.balls, other.origins = (
            evaluated(other.steps, self.balls.assumptions),
            self.origins.copy(),
        )
        other._whole_numbers = dict(self._whole_numbers)
        return other

    def begin(self, operation: Operation) -> None:
        """The steps that follow belong to this operation of the framework."""
        self.operation, self._comparisons, self._operation_starts = operation, 0, self.size

    def charge(self, work: float) -> None:
        """Raises Unaffordable as soon as the function shows that the whole replay won't fit."""
        self.work += work
        if self.work + self._owed * (self.function_ends is None) > self.most_work:
            raise Unaffordable

    def step_of(self, cell: int) -> int:
        """The position of the step that filled `cell`."""
        return bisect_right(self.steps, cell, key=lambda step: step.first + step.count)

    def floats(self, cells: np.ndarray) -> np.ndarray:
        return self.balls.floats(cells)

    def observe(self, inputs: list[np.ndarray], output: np.ndarray, real: np.ndarray) -> None:
        """In an audit, notes what the present operation really returned."""
        assert self.real_run is not None
        self.real_run.add(self.operation, inputs, output, real, self._operation_starts)

    def input(self, position: int, numbers: np.ndarray, origin: Origin) -> np.ndarray:
        step = Input(self.operation, (), self.size, numbers.size, numbers.ravel(), position)
        return self.record(step, origin).reshape(numbers.shape)

    def constant(self, value: Any, dtype: Any = None) -> np.ndarray:
        whole = type(value) is int and dtype is None
        if whole and value in self._whole_numbers:
            return self._whole_numbers[value].copy()
        array = np.asarray(value, dtype)
        if array.dtype.kind == "c":
            real, imaginary = (
                np.where(x == 0, ZERO, self.constant(x)) for x in (array.real, array.imag)
            )
            return np.asarray(real + 1j * imaginary)
        if array.dtype.kind in "OSU":
            raise Unreplayable(f"{self.operation} takes {array.dtype.name} values")
        step = Constant(self.operation, (), self.size, array.size, array.flatten())
        cells = self.record(step, Origin.CONSTANT).reshape(array.shape)
        if whole:
            self._whole_numbers[value] = cells.copy()
        return cells

    def apply(self, function: str, *cells: np.ndarray) -> np.ndarray:
        """One of the `ELEMENTARY` functions, entry by entry."""
        shape, operands = self._broadcast(cells)
        origins = self.origins[operands[0]]
        if len(operands) == 2:
            other = self.origins[operands[1]]
            mixed, origins = origins != other, np.maximum(origins, other)
            if function in ("multiply", "divide") and mixed.any():
                origins[self._masked(cells, shape)] = Origin.DATA
            if function == "subtract" and (same := operands[0] == operands[1]).any():
                origins[same] = np.minimum(origins[same], Origin.DATA)
        step = Apply(self.operation, operands, self.size, len(origins), function)
        made = self.record(step, origins)
        if not self.balls.all_finite:  # an infinity has no slope, nor has what comes of one
            finite = np.logical_and.reduce([self.balls.finite[each] for each in (made, *operands)])
            self.origins[made[~finite]] = Origin.DATA
        return made.reshape(shape)

    def copy(self, cells: np.ndarray, roundoff: float = 0, varied: bool = False) -> np.ndarray:
        """New cells with the same values. If `varied`, a derivative can be taken by them."""
        step = Copy(self.operation, (cells.flatten(),), self.size, cells.size, roundoff)
        origins = Origin.VARIED if varied else self.origins[step.inputs[0]]
        return self.record(step, origins).reshape(cells.shape)

    def detour(self, cells: np.ndarray, taken_for: np.ndarray, reason: Reason) -> np.ndarray:
        shape, inputs = self._broadcast((cells, taken_for))
        step = Detour(self.operation, inputs, self.size, cells.size, reason)
        return self.record(step, np.maximum(*(self.origins[x] for x in inputs))).reshape(shape)

    def collect(self, cells: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
        """`count` sums: each of `cells` is added to the one that `bins` names."""
        self.charge(cells.size / 4)
        origins = np.zeros(count, np.int8)
        np.maximum.at(origins, bins, self.origins[cells])
        made = self.record(Collect(self.operation, (cells,), self.size, count, bins), origins)
        if not self.balls.all_finite:
            self.origins[made[~self.balls.finite[made]]] = Origin.DATA
        return made

    def product(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The matrix products of two stacks of matrices."""
        shape = len(a), a.shape[1], b.shape[2]
        self.charge(a.size * shape[2] / PRODUCTS_PER_CELL + (a.size + b.size) / 8)
        rows, columns = self.origins[a].max(2, initial=0), self.origins[b].max(1, initial=0)
        step = Product(self.operation, (a.copy(), b.copy()), self.size, math.prod(shape))
        origins = np.maximum(rows[:, :, None], columns[:, None, :])
        return self.record(step, origins.ravel()).reshape(shape)

    def eigen(self, *parts: np.ndarray) -> np.ndarray:
        """The cells of an `Eigen` step, for the real and any imaginary parts of a stack."""
        count, n, _ = parts[0].shape
        self.charge(CELLS_PER_CUBE * count * n**3)
        size = n * (1 + n * len(parts))
        step = Eigen(self.operation, tuple(map(np.copy, parts)), self.size, count * size)
        return self.record(step, self.origins[np.stack(parts)].max((0, 2, 3)).repeat(size))

    def order(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The sign of a − b in exact arithmetic, or NaN. Close calls go by the midpoints."""
        shape, (a, b) = self._broadcast((a, b))
        self.charge(CELLS_PER_STEP + len(a) / 4)
        balls = self.balls
        left, right, finite = balls.values[a], balls.values[b], balls.finite[a] & balls.finite[b]
        signs = (left > right).astype(float) - (left < right)
        close = (signs == 0) & finite & (a != b)
        for k in np.flatnonzero(close):
            gap, noise = (left[k] - right[k]).mid(), 2.0 ** -(balls.assumptions.bits * 3 // 4)
            if abs(gap) > (1 + left[k].abs_upper()) * noise:
                signs[k] = 1 if gap > 0 else -1
        if not finite.all():
            x, y = self.floats(a[~finite]), self.floats(b[~finite])
            signs[~finite] = np.where(x == y, 0, np.sign(x - y))
        self._comparisons += 1
        varied = finite & (a != b) & (np.maximum(self.origins[a], self.origins[b]) == Origin.VARIED)
        decided = self._comparisons, signs[varied], close[varied]
        if len(a):
            self.steps.append(
                Compare(self.operation, (a[varied], b[varied]), self.size, 0, *decided)
            )
        return signs.reshape(shape)

    def record(self, step: Step, origins: Any) -> np.ndarray:
        """Appends and evaluates a step that starts at `size`, and returns its cells."""
        if self.function_ends is None and step.count and np.ravel(origins)[0] == Origin.VARIED:
            self._owed += _steps_back(step) * (CELLS_PER_STEP + step.count)
        self.charge(CELLS_PER_STEP + step.count)
        self.size += step.count
        if self.size > len(self.origins):
            self.origins = np.concatenate([self.origins, np.zeros(self.size, np.int8)])
        self.origins[step.cells] = origins
        self.steps.append(step)
        self.balls.evaluate(step)
        return np.arange(step.first, self.size)

    def _broadcast(self, cells: tuple[np.ndarray, ...]) -> tuple[tuple[int, ...], tuple]:
        """Their common shape, and each of them in that shape, flat."""
        shape = cells[0].shape
        if cells[-1].shape != shape:
            shape = np.broadcast(*cells).shape
            if math.prod(shape) > self.most_work:
                raise Unaffordable
        return shape, tuple(_spread(each, shape) for each in cells)

    def _masked(self, factors: tuple[np.ndarray, ...], shape: tuple[int, ...]) -> np.ndarray:
        """Where a factor is a fixed zero: what a mask has zeroed no longer varies."""
        masked = np.zeros(shape, bool)
        for factor in factors:
            if (fixed := self.origins[factor] < Origin.VARIED).any():
                masked |= fixed & np.asarray(_is_zero(self.balls.values[factor]), bool)
        return masked.ravel()


def _steps_back(step: Step) -> int:
    """About how many like it the true gradient and the claimed one take between them."""
    if isinstance(step, Apply):
        return 0 if step.function in ("add", "subtract") else 3
    return 2 * isinstance(step, Input | Product)


def _spread(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    spread = np.empty(shape, cells.dtype)
    spread[...] = cells
    return spread.ravel()
