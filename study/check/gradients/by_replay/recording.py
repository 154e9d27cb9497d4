"""One tape for one point of a claim: the function, its true gradient and the claimed formula."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from study.check.exact import branches
from study.check.exact.arithmetic import AS_USUALLY_WRITTEN, ELEMENTARY
from study.check.exact.cells import Cells
from study.check.exact.derivative import Follows, derivative
from study.check.exact.evaluation import Assumptions
from study.check.exact.precision import working_precision
from study.check.exact.steps import Apply, Origin, Step
from study.check.exact.tape import MOST_WORK, Tape, Unaffordable
from study.check.frameworks.program import Program
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Point
from study.check.running.loop_limit import may_be_compiled
from study.check.running.trees import as_real, is_float
from study.errors import Unreplayable


@dataclass(eq=False)
class Replay:
    """Its arrays hold cell numbers, and are flat."""

    tape: Tape
    varied: np.ndarray
    weights: np.ndarray
    results: np.ndarray
    function_steps: Sequence[Step]
    slopes: np.ndarray  # the true gradient, along the branches that were taken
    formula: np.ndarray | None = None
    gradient_steps: Sequence[Step] = ()
    obstacle: str = ""  # to replaying the gradient

    @property
    def defined(self) -> bool:
        """Whether the function has a value here."""
        finite = self.tape.balls.finite[self.results]
        return bool(finite.any() and not np.isnan(self.tape.floats(self.results[~finite])).any())

    @property
    def value(self) -> float:
        """Σ weights·results, over those that are finite."""
        finite = self.tape.balls.finite[self.results]
        return float(
            self.tape.floats(self.results[finite]) @ self.tape.floats(self.weights[finite])
        )

    @property
    def gradient(self) -> np.ndarray:
        """The balls of the true gradient."""
        return self.tape.balls.values[self.slopes]

    @cached_property
    def ties(self) -> list[branches.Caught]:
        return branches.ties(self.tape, self.function_steps)

    def divisors(self) -> Iterator[float]:
        """The constants that the code divides by, or by whose reciprocals it multiplies."""
        for step in (*self.function_steps, *self.gradient_steps):
            if isinstance(step, Apply) and step.function in ("divide", "multiply") and step.count:
                is_division = step.function == "divide"
                for cells in step.inputs[is_division:]:
                    if self.tape.origins[cells[0]] <= Origin.CONSTANT:
                        (value,) = self.tape.floats(cells[:1])
                        yield value if is_division else 1 / value

    def at(self, point: Point) -> "Replay | None":
        """The same steps at another point, if the code has no branch that could go another way."""
        if not self.tape.balls.all_finite or any(branches.comparisons(self.tape.steps)):
            return None
        inputs = [as_real(x) if is_float(x) else x for x in (*point.values, *point.incoming)]
        tape = self.tape.with_inputs(inputs)
        return replace(self, tape=tape) if tape.balls.all_finite else None

    def slopes_following(self, follows: Follows, as_usually_written: bool = False) -> np.ndarray:
        """The derivative that autodiff would find, if it took those detours."""
        self.tape.most_work = np.inf  # it is no more than was afforded once
        with working_precision(self.tape.balls.assumptions.bits), np.errstate(all="ignore"):
            rules = AS_USUALLY_WRITTEN if as_usually_written else ELEMENTARY
            return derivative(self.tape, self.results, self.weights, self.varied, follows, rules)


def replay_function(
    function: Program,
    values: Sequence[Any],
    assumptions: Assumptions,
    incoming: Sequence[np.ndarray] = (np.ones(1),),
    most_work: float = MOST_WORK,
    audited: bool = False,
) -> Replay:
    """Raises Unreplayable if the function can't be followed."""
    with working_precision(assumptions.bits), np.errstate(all="ignore"):
        try:
            tape = Tape(assumptions, most_work, audited)
            return _function(tape, function, values, _enter(tape, function, [*values, *incoming]))
        finally:
            function.surroundings.put_back()


def replay_claim(
    claim: Claim,
    point: Point,
    assumptions: Assumptions,
    most_work: float = MOST_WORK,
    audited: bool = False,
) -> Replay:
    """Raises Unreplayable if the function can't be followed. The gradient need not be."""

    def without_gradient(obstacle: str) -> Replay:
        inputs = point.values, assumptions, point.incoming, most_work, audited
        replay = replay_function(claim.function, *inputs)
        replay.obstacle = obstacle
        return replay

    if may_be_compiled() and claim.gradient_cost.compiled:
        return without_gradient("torch.compile rewrites it before it runs")
    at_once = bool(claim.autodiff and claim.autodiff.runs_function_itself)
    with working_precision(assumptions.bits), np.errstate(all="ignore"):
        try:
            tape = Tape(assumptions, most_work, audited)
            cells = _enter(tape, claim.function, [*point.values, *point.incoming])
            return (_both_at_once if at_once else _one_after_other)(tape, claim, point, cells)
        except Unreplayable as error:
            if isinstance(error, Unaffordable) or tape.function_ends is None:
                raise
            obstacle = str(error)
        finally:
            claim.function.surroundings.put_back()
    return without_gradient(obstacle)


def _enter(tape: Tape, function: Program, values: Sequence[Any]) -> list[Cells | None]:
    if 4 * sum(value.size for value in values if is_float(value)) > tape.most_work:
        raise Unaffordable
    cells: list[Cells | None] = [None] * len(values)
    for k, value in enumerate(values):
        if is_float(value):
            origin = Origin.VARIED if k in function.varied else Origin.DATA
            cells[k] = Cells(tape, tape.input(k, as_real(value), origin))
    return cells


def _joined(cells: Sequence[Cells | None]) -> np.ndarray:
    return np.concatenate([each.ids.ravel() for each in cells if each is not None])


def _copied(cells: Sequence[Cells | None]) -> list[Cells | None]:
    return [None if each is None else each.moved(np.copy) for each in cells]


def _differentiated(
    tape: Tape, function: Program, count: int, cells: list, results: np.ndarray, ends: int
) -> Replay:
    varied, weights = _joined([cells[k] for k in function.varied]), _joined(cells[count:])
    if len(results) != len(weights):
        raise Unreplayable("its replay returns other things than its real run")
    slopes = derivative(tape, results, weights, varied)
    return Replay(tape, varied, weights, results, tape.steps[:ends], slopes)


def _function(tape: Tape, function: Program, values: Sequence[Any], cells: list) -> Replay:
    results = function.replay(tape, values, _copied(cells[: len(values)]))
    tape.function_ends = len(tape.steps)
    return _differentiated(tape, function, len(values), cells, results, len(tape.steps))


def _one_after_other(tape: Tape, claim: Claim, point: Point, cells: list) -> Replay:
    """On one tape, so that the gradient may use what the function has kept."""
    replay, values = _function(tape, claim.function, point.values, cells), claim.for_gradient(point)
    start = len(tape.steps)
    try:
        found = claim.gradient.replay(tape, values, _copied(cells[: len(values)]))
    except Unreplayable as error:
        replay.obstacle = str(error)
    else:
        replay.formula, replay.gradient_steps = found[-len(replay.varied) :], tape.steps[start:]
    return replay


def _both_at_once(tape: Tape, claim: Claim, point: Point, cells: list) -> Replay:
    """The gradient's own forward pass is the function, so that is replayed only once."""
    found = claim.gradient.replay(tape, claim.for_gradient(point), _copied(cells))
    results, formula = np.split(found, [-claim.entries.size])
    assert tape.function_ends is not None
    gradient_steps = tape.steps[tape.function_ends :]
    count, ends = len(point.values), tape.function_ends
    replay = _differentiated(tape, claim.function, count, cells, results, ends)
    replay.formula, replay.gradient_steps = formula, gradient_steps
    return replay
