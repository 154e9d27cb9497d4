"""A program's exact results, and its true gradient, at one point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from flint import arb

from study import SEED
from study.check.exact.precision import working_precision
from study.check.trace.cells import Cells
from study.check.trace.places import Operation
from study.check.trace.program import Program
from study.check.trace.tape import Origin, Settings, Tape, balls
from study.check.trees import is_float

FINE_BITS = 768
STEP = 2.0**-256  # off a tie: nothing to a slope, and plenty to a comparison at FINE_BITS
SLACK = 2.0**-100  # what such a step can do to a slope that is continuous
UNMEASURED = ((-1, np.nan, np.nan),)  # a kink whose entries and slopes are not known

_union, _is_finite = np.frompyfunc(arb.union, 2, 1), np.frompyfunc(arb.is_finite, 1, 1)


@dataclass(frozen=True)
class Truth:
    slopes: np.ndarray  # balls: the varied arrays, flat and end to end
    tape: Tape
    value: float  # of Σ weights·results
    defined: bool = True  # the function is finite here
    ties: tuple[Operation, ...] = ()
    kinks: tuple[tuple[int, float, float], ...] = ()  # an entry, its least and its greatest slope

    @cached_property
    @np.errstate(all="ignore")
    def floats(self) -> np.ndarray:
        """The nearest float64s, with 0 for a slope that is only the noise of the arithmetic."""
        zero, middles = arb(0), self.slopes.astype(float)
        signed = (self.slopes > zero) | (self.slopes < zero) | ~_is_finite(self.slopes).astype(bool)
        noise = np.abs(middles[signed]).max() * SLACK if signed.any() else np.inf
        return np.where(~signed & (np.abs(middles) <= noise), 0, middles)


def replayed(
    program: Program, values: Sequence[Any], tape: Tape, moves: dict[int, np.ndarray] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The cells of the results and of the varied values. `moves` are added to values exactly."""
    tape.charge(sum(value.size for value in values if is_float(value)))
    cells: list[Any] = [None] * len(values)
    with working_precision(tape.settings.bits), np.errstate(all="ignore"):
        for k, value in enumerate(values):
            if is_float(value) and k in tape.settings.rounded:
                cells[k] = Cells(tape, tape.constant(value, origin=Origin.DATA))
            elif is_float(value):
                exact = balls(value.astype(np.float64).ravel())
                if moves and k in moves:
                    exact = np.where(np.isfinite(value).ravel(), exact + moves[k].ravel(), exact)
                origin = Origin.VARIED if k in program.varied else Origin.DATA
                ids = tape.new(exact, origin, np.isfinite(value).ravel())
                cells[k] = Cells(tape, ids.reshape(value.shape))
        varied = _end_to_end([cells[k] for k in program.varied])
        return _end_to_end(program.replay(tape, values, cells)), varied


def _end_to_end(arrays: list[Cells]) -> np.ndarray:
    return np.concatenate([array.ids.ravel() for array in arrays])


@np.errstate(all="ignore")
def slopes_at(
    function: Program,
    values: Sequence[Any],
    weights: np.ndarray,
    settings: Settings,
    moves: dict[int, np.ndarray] | None = None,
) -> Truth:
    """Of Σ weights·results, along the branches that were taken."""
    tape = Tape(settings)
    results, varied = replayed(function, values, tape, moves)
    with working_precision(settings.bits):
        slopes = tape.derivative(results, balls(weights.astype(np.float64)), varied)
    tape.steps.clear()  # they refer to the tape, and would keep it in memory
    defined = tape.finite[results].any() and not np.isnan(tape.floats(results)).any()
    value = float(np.where(tape.finite[results], tape.floats(results), 0) @ weights.astype(float))
    return Truth(slopes, tape, value, bool(defined))


def true_gradient(
    function: Program,
    values: Sequence[Any],
    weights: np.ndarray | None = None,
    settings: Settings | None = None,
    sides: int = 2,
) -> Truth:
    """At a tie or a pole, it is the limit of the gradient from so many `sides`, if they agree."""
    weights, settings = np.ones(1) if weights is None else weights, settings or Settings()
    truth = slopes_at(function, values, weights, settings)
    tape = truth.tape
    if not truth.defined or (not (tape.ties or tape.near_ties) and _is_finite(truth.slopes).all()):
        return truth
    ties = tuple(dict.fromkeys(tape.ties + tape.near_ties))
    if tape.near_ties or not sides:  # no step of ours settles those
        return replace(truth, ties=ties, kinks=UNMEASURED)
    fine = replace(settings, bits=FINE_BITS)
    around = [
        slopes_at(function, values, weights, fine, moves)
        for moves in islice(_steps(function, values), sides)
    ]
    if not np.allclose([side.value for side in around], truth.value, 1e-12, SLACK):  # a jump
        return replace(truth, ties=ties, kinks=UNMEASURED)
    slopes = np.array([side.slopes for side in around if side.defined])
    if not (len(slopes) and _is_finite(slopes).all()):
        return replace(truth, defined=False)
    with working_precision(FINE_BITS), np.errstate(all="ignore"):
        slopes = slopes * arb(1, SLACK) + arb(0, SLACK)
        apart = (slopes[:, None] > slopes[None]).any(axis=(0, 1)) | (len(slopes) < sides)
        middles = slopes.astype(float)
        kinks = [
            (j, middles[:, j].min(), middles[:, j].max()) for j in np.flatnonzero(apart).tolist()
        ]
        return Truth(_union.reduce(slopes), tape, truth.value, ties=ties, kinks=tuple(kinks))


def _steps(function: Program, values: Sequence[Any]) -> Iterator[dict[int, np.ndarray]]:
    """In opposite pairs. In the first, all entries move the same way."""
    rng, least = np.random.default_rng(SEED), 0.5
    while True:
        step = {k: STEP * rng.uniform(least, 1, values[k].shape) for k in function.varied}
        yield from (step, {k: -move for k, move in step.items()})
        least = -1
