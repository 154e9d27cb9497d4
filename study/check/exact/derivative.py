"""The pass that applies the chain rule, from the last step back.

It does no arithmetic itself: it adds steps to the tape. So a derivative can be evaluated under
other assumptions, and differentiated again.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from study.check.exact.arithmetic import ELEMENTARY, Elementary
from study.check.exact.cells import Cells, where
from study.check.exact.steps import (
    ZERO,
    Apply,
    Collect,
    Copy,
    Detour,
    Eigen,
    Origin,
    Product,
    Reason,
    Step,
)
from study.check.exact.tape import Tape

Follows = Callable[[Detour], bool]  # whether to take a detour, as autodiff would
Shares = Iterator[tuple[np.ndarray, np.ndarray]]  # cells, and the cells of what each receives


def never(_: Detour) -> bool:
    """The choice of detours for the true derivative: none."""
    return False


def conventions(detour: Detour) -> bool:
    """The choice of detours that a framework's documentation promises."""
    return detour.reason is Reason.CONVENTION


def derivative(
    tape: Tape,
    outputs: np.ndarray,
    weights: np.ndarray,
    by: np.ndarray,
    follows: Follows = never,
    rules: Mapping[str, Elementary] = ELEMENTARY,
) -> np.ndarray:
    """The cells of the derivative of Σ weights·outputs by the cells `by`. All are flat."""
    slopes = _Slopes(tape)
    slopes.receive(outputs, weights)
    if len(outputs) and len(by):
        for step in reversed(tape.steps[tape.step_of(by.min()) : tape.step_of(outputs.max()) + 1]):
            if step.inputs and len(at := np.flatnonzero(slopes.of[step.cells])):
                outer = slopes.of[step.cells][at]
                if isinstance(step, Apply):
                    found = _back_through_function(tape, step, at, outer, rules[step.function])
                else:
                    found = _back(tape, step, at, outer, follows)
                for cells, shares in found:
                    slopes.receive(cells, shares)
    return slopes.of[by]


def pull_back(forward: Callable[..., Cells], inputs: list[Cells], outer: Cells) -> list[Cells]:
    """What a framework's own backward kernel stands for: the derivative of its forward one."""
    tape = outer.tape

    def like(x: Cells, ids: np.ndarray) -> Cells:
        return Cells(tape, ids).paired() if x.is_complex else Cells(tape, ids)

    fresh = [tape.copy(x.as_real().ids, varied=True) for x in inputs]
    result, outer = forward(*map(like, inputs, fresh)).as_real(), outer.as_real()
    every = np.concatenate([ids.ravel() for ids in fresh])
    slopes = derivative(tape, result.ids.ravel(), outer.ids.ravel(), every, conventions)
    return [like(x, slopes[ids - every[0]]) for x, ids in zip(inputs, fresh, strict=True)]


class _Slopes:
    """For each cell, the cell that holds the derivative by it so far."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.of, self._last = np.full(tape.size, ZERO), np.empty(tape.size, int)

    def receive(self, cells: np.ndarray, shares: np.ndarray) -> None:
        """The first share of a cell needs no arithmetic. Further ones are added to it."""
        if not (used := (self.tape.origins[cells] == Origin.VARIED) & (shares != ZERO)).all():
            cells, shares = cells[used], shares[used]
        turns = np.arange(len(cells))
        self._last[cells] = turns
        is_last, earlier = self._last[cells] == turns, self.of[cells]
        if not is_last.all():
            distinct, bins = cells[is_last], (np.cumsum(is_last) - 1)[self._last[cells]]
            self.receive(distinct, self.tape.collect(shares, bins, len(distinct)))
        elif earlier.any():
            self.of[cells] = self.tape.apply("add", earlier, shares)
        else:
            self.of[cells] = shares


def _back(tape: Tape, step: Step, at: np.ndarray, outer: np.ndarray, follows: Follows) -> Shares:
    """From the derivatives `outer` by the entries `at` of a step's result, those by its inputs."""
    if isinstance(step, Copy | Detour):
        yield step.inputs[isinstance(step, Detour) and follows(step)][at], outer
    else:
        whole = np.full(step.count, ZERO)
        whole[at] = outer
        if isinstance(step, Collect):
            yield step.inputs[0], whole[step.bins]
        elif isinstance(step, Product):
            a, b = step.inputs
            outers = whole.reshape(len(a), a.shape[1], b.shape[2])
            if (tape.origins[a] == Origin.VARIED).any():
                yield a.ravel(), tape.product(outers, b.mT).ravel()
            if (tape.origins[b] == Origin.VARIED).any():
                yield b.ravel(), tape.product(a.mT, outers).ravel()
        elif isinstance(step, Eigen):
            yield from _back_through_eigen(tape, step, whole)


def _back_through_eigen(tape: Tape, step: Eigen, outer: np.ndarray) -> Shares:
    """A small change dA moves λₖ by vₖᴴ·dA·vₖ, and vₖ by Σ vⱼ·(vⱼᴴ·dA·vₖ)/(λₖ − λⱼ) over j ≠ k."""
    count, n, _ = step.inputs[0].shape

    def unpacked(cells: np.ndarray) -> tuple[Cells, Cells]:
        rows = Cells(tape, cells.reshape(count, -1, n))
        real, imaginary = rows[:, 1 : n + 1], rows[:, n + 1 :]
        return rows[:, :1], real.plus_i(imaginary) if len(step.inputs) == 2 else real

    values, V = unpacked(step.first + np.arange(step.count))
    by_values, by_vectors = unpacked(outer)
    diagonal = np.eye(n, dtype=bool)
    inner = where(diagonal, by_values, 0)
    if by_vectors.ids.any():
        gaps = where(diagonal, 1, values - values.mT)
        inner = where(diagonal, by_values, V.mH @ by_vectors / gaps)
    slopes = V @ inner @ V.mH
    for cells, part in zip(step.inputs, (slopes.real, slopes.imag), strict=False):
        yield cells.ravel(), part.ids.ravel()


def _back_through_function(
    tape: Tape, step: Apply, at: np.ndarray, outer: np.ndarray, rule: Elementary
) -> Shares:
    for operand, slope_of in zip(step.inputs, rule.slopes, strict=True):
        varied = tape.origins[operand[at]] == Origin.VARIED
        if not varied.any():
            continue
        k, incoming = at[varied], Cells(tape, outer[varied])
        slope = slope_of(*(Cells(tape, x[k]) for x in step.inputs), Cells(tape, step.first + k))
        is_one = isinstance(slope, int) and slope == 1
        yield operand[k], (incoming if is_one else incoming * slope).ids
