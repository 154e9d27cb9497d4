"""The second witness: the real run. Where it doesn't bear a replay out, there is no proof."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from study.check.exact import audit, iteration
from study.check.exact.steps import Step
from study.check.gradients.by_differences.directions import Direction, random_moves
from study.check.gradients.by_differences.slopes import QUICK_STEP, STEPS, RealFunction
from study.check.gradients.by_replay.formula import Comparison
from study.check.gradients.by_replay.recording import Replay, replay_claim
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Point
from study.check.running.trees import length, roundoff_of
from study.check.tolerances import BLUNT_SLOPE, ORDINARY_ROUNDINGS, ROUNDED_CONSTANTS, SAME_SLOPE
from study.errors import Unreplayable


class Misread(Unreplayable):
    """The real run is not the run that was replayed."""


def slope_borne_out(
    claim: Claim, point: Point, found: Comparison, dtype: np.dtype, noise: float
) -> bool:
    """Whether differences of the real function, along one direction, confirm the true gradient.

    Raises Misread if they refute it. `noise` is how far the real value is from the exact one.
    """
    replay, is_narrow = found.truth.replay, dtype != np.float64
    moves = random_moves(claim, point, found.true, abs(replay.value))
    direction = Direction.along(claim.restricted(moves))
    function = RealFunction(claim, point, widen=is_narrow)
    expected, usual = direction.slope_of(found.true), direction.usual_slope_of(found.true)
    allowed = (ROUNDED_CONSTANTS if is_narrow else SAME_SLOPE) * usual
    is_staircase = iteration.narrows_down(replay.tape, replay.function_steps)
    if not is_staircase and abs(function.difference(direction, QUICK_STEP) - expected) <= allowed:
        return True
    noise = 0 if function.is_widened and claim.dtype != np.float64 else noise
    # A narrow step would stay on one stair, and a corner close by fools every wide one.
    is_refuted = False
    for steps in [STEPS[:3]] if is_staircase else [STEPS, STEPS[3:], STEPS[5:]]:
        slope = function.slope(direction, steps, usual, expected, allowed, noise)
        if abs(slope.value - expected) > slope.doubt + allowed:
            is_refuted = True
        elif slope.doubt <= BLUNT_SLOPE * usual:
            return True
    if is_refuted:
        raise Misread("the slope of its replay is not that of its real values")
    return False


def is_ordinary(
    real: np.ndarray, exact: np.ndarray, size: float, dtype: np.dtype, replay: Replay
) -> bool:
    """Whether the two differ by no more than a few roundings of something of that size.

    A long program rounds more often, so each of its steps may add a rounding of float64's.
    """
    if real.shape != exact.shape:
        return False
    with np.errstate(invalid="ignore"):
        gaps = np.where(real == exact, 0, real - exact)
    share = ORDINARY_ROUNDINGS * roundoff_of(dtype) + len(replay.tape.steps) * roundoff_of(float)
    return length(gaps) <= share * size


class Audit:
    """A replay with each operation's real result beside it."""

    def __init__(self, claim: Claim, point: Point, found: Comparison, dtype: np.dtype) -> None:
        assumed = replace(found.assumptions, constants=None, rounded=())
        self.replay: Replay = replay_claim(claim, point, assumed, np.inf, audited=True)
        self.dtype, self.is_of_autodiff = dtype, claim.autodiff is not None

    def hold_function(self, results: np.ndarray, kernel_error: float) -> None:
        """Raises Misread unless each operation, and the whole function, bears the replay out."""
        self._hold(self.replay.function_steps, self.replay.results, results, kernel_error)

    def hold_gradient(self, received: np.ndarray, kernel_error: float) -> None:
        if self.replay.formula is None:
            raise Misread(self.replay.obstacle)
        self._hold(self.replay.gradient_steps, self.replay.formula, received, kernel_error)

    def culprit(self, entry: int) -> audit.Culprit | None:
        """The operation that cost this entry of the gradient the most digits."""
        tape, formula = self.replay.tape, self.replay.formula
        assert formula is not None
        found = audit.culprit(tape, int(formula[entry]), roundoff_of(self.dtype))
        if found is None:
            return None
        line = [x for x in self.replay.function_steps if x.operation.place == found.operation.place]
        # JAX's gradient runs the function again, so a step back is told by its value.
        is_forward = any(
            np.isclose(tape.floats(x.first + np.arange(x.count)), found.exact, 1e-14, 0, True).any()
            for x in line
            if x.operation == found.operation
        )
        is_back = self.is_of_autodiff and bool(line) and not is_forward
        edge = None if np.isfinite(found.real) else audit.edge_among(tape, line)
        return replace(found, is_step_back=is_back, edge=edge)

    @np.errstate(all="ignore")
    def _hold(
        self, steps: Sequence[Step], cells: np.ndarray, real: np.ndarray, kernel_error: float
    ) -> None:
        tape = self.replay.tape
        assert tape.real_run is not None
        if operation := audit.misread(tape, steps, kernel_error):
            raise Misread(f"{operation} does not return what our rule for it gives")
        exact, piecemeal = tape.floats(cells), tape.real_run.reals(cells)
        if real.shape != exact.shape:
            raise Misread("its replay returns other things than its real run")
        finite = np.isfinite(exact) & np.isfinite(piecemeal)
        last_place = roundoff_of(self.dtype) * length(exact[finite])
        rounding = length((piecemeal - exact)[finite]) + last_place
        if not length((real - exact)[finite]) <= ORDINARY_ROUNDINGS * rounding:
            raise Misread("its replay differs from its real result")


Audited = Callable[[], Audit]  # an audit costs another replay, so it is made only on demand
