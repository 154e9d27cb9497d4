"""Gaps that are no fault: those within the user's `rtol`, and those of a solver's tolerance."""

from study.check import undoing
from study.check.claim import Claim
from study.check.exact import iteration
from study.check.margins import SHARP, SOLVER_GAP
from study.check.measurement import Measurement, Whose
from study.check.verdict import Evidence


def iterates(claim: Claim, measurement: Measurement) -> bool:
    """A replay shows whether a loop settles. Without one, a loop may always be a solver's."""
    if measurement.replay is not None:
        return iteration.iterates(measurement.replay.tape, measurement.replay.function_steps)
    return claim.has_loop


def allow_rtol(claim: Claim, measurements: list[Measurement]) -> None:
    rtol = claim.options.rtol
    for measurement in measurements if rtol else ():
        stability = measurement.stability
        if (
            (measurement.fault or measurement.unstable)
            and stability
            and 10**-stability.digits <= rtol
        ):
            measurement.fault, measurement.tolerated, stability.allowed = None, True, None
    wrong = [measurement for measurement in measurements if rtol and measurement.wrong.any()]
    if wrong and (wrong[0].point.whose is not Whose.FURTHER or all(f.gap <= rtol for f in wrong)):
        _allow(measurements, rtol)


def is_solvers_gap(claim: Claim, measurements: list[Measurement]) -> bool:
    """An implicit rule is the slope of the solution, and a replay's that of the iterations."""
    if not (_is_within(measurements, SOLVER_GAP) and iterates(claim, measurements[0])):
        return False
    if _is_wrong_only_further_off(measurements):
        return False
    # Closed-form code has loops too. If one constant accounts for the whole gap, no solver does.
    replay = measurements[0].replay
    if replay is None or undoing.constant_to_correct(claim, measurements):
        return replay is None
    is_converged = iteration.converges(replay.tape, replay.function_steps)
    return is_converged or not undoing.constant_left_out(claim, measurements)


def allow_for_solver(claim: Claim, measurements: list[Measurement]) -> None:
    first, has_gap = measurements[0], any(measurement.wrong.any() for measurement in measurements)
    has_no_digits = first.evidence is Evidence.DIFFERENCES and first.stability is None
    if (has_gap or has_no_digits) and is_solvers_gap(claim, measurements):
        _allow(measurements, SOLVER_GAP)


def _is_wrong_only_further_off(measurements: list[Measurement]) -> bool:
    """A solver shows at the example, by a gap or by converging. Any other loop excuses nothing."""
    near = [
        measurement for measurement in measurements if measurement.point.whose is not Whose.FURTHER
    ]
    replays = [measurement.replay for measurement in near if measurement.replay]
    if not replays or any(measurement.wrong.any() for measurement in near):
        return False
    if any(iteration.converges(replay.tape, replay.function_steps) for replay in replays):
        return False
    return any(measurement.gap > SHARP for measurement in measurements if measurement.wrong.any())


def _is_within(measurements: list[Measurement], share: float) -> bool:
    """The user's point decides: further off, an approximation need not hold."""
    near = [
        measurement for measurement in measurements if measurement.point.whose is not Whose.FURTHER
    ]
    return all(measurement.gap <= share for measurement in near if measurement.wrong.any())


def _allow(measurements: list[Measurement], share: float) -> None:
    for measurement in measurements if _is_within(measurements, share) else ():
        measurement.excused, measurement.tolerated = True, True
