"""Mistakes that can be undone on the tape: a stopped gradient, or a missing conjugate."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from study.check.exact.evaluation import midpoints
from study.check.exact.precision import working_precision
from study.check.exact.steps import Detour, Reason
from study.check.exact.tape import MOST_WORK
from study.check.gradients.by_replay import formula
from study.check.gradients.by_replay.recording import Replay, replay_claim
from study.check.gradients.by_replay.true_gradient import Truth
from study.check.gradients.claim import Claim
from study.check.gradients.constants import MOST_SUSPECTS, closes, replayed
from study.check.gradients.measurement import Measurement
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.source_lines import Place
from study.errors import CallFailed, Unreplayable

MOST_FACTORS = 32  # that are tried in a replay each


def stopped(measurements: list[Measurement]) -> Diagnosis | None:
    """It is the gradient with some of the stops taken at their word. Those are named."""
    pairs = replayed(measurements)
    steps = pairs[0][1].tape.steps if pairs else ()
    stops = [step for step in steps if isinstance(step, Detour) and step.reason is Reason.STOP]
    places = sorted({step.operation.place for step in stops if step.operation.place})

    def mends(stopping: list[Place]) -> bool:
        for measurement, replay in pairs:
            slopes = replay.slopes_following(lambda step: step.operation.place in stopping)
            with working_precision(replay.tape.balls.assumptions.bits):
                values = replay.tape.balls.values
                change = midpoints(values[slopes] - values[replay.slopes])
            if not closes(measurement, measurement.error - change):
                return False
        return True

    return stops_to_blame(places, mends)


def stops_to_blame(places: list[Place], mends: Callable[[list[Place]], bool]) -> Diagnosis | None:
    """The fewest of these stops that account for the gap, if any do."""
    if not places or len(places) > MOST_SUSPECTS:
        return None
    if not mends(places):
        places = next(([place] for place in places if mends([place])), [])
    for place in list(places):
        if len(places) > 1 and mends(fewer := [each for each in places if each != place]):
            places = fewer
    lines = " and ".join(f"{place} (`{place.code}`)" for place in places[:3])
    return Mistake.STOPPED.told(places[0], lines=lines) if places else None


def factor_not_conjugated(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """As in Aᵀr for Aᴴr: it is right once a single factor in the gradient is conjugated."""
    pairs = replayed(measurements)
    if not pairs or not (steps := pairs[0][1].gradient_steps):
        return None

    def mends(factor: int, measurement: Measurement, replay: Replay) -> bool:
        assumed = replace(replay.tape.balls.assumptions, conjugated=factor)
        with suppress(CallFailed, Unreplayable):
            other = replay_claim(claim, measurement.point, assumed)
            found = formula.compare(claim, Truth(other), other.tape.balls)
            return other.formula is not None and closes(measurement, found.error)
        return False

    tape = pairs[0][1].tape
    suspects = [k for k, (cell, _) in enumerate(tape.complex_factors) if cell >= steps[0].first]
    for k in suspects[: min(MOST_FACTORS, int(MOST_WORK / tape.work))]:
        if all(mends(k, *pair) for pair in pairs):
            operation = tape.complex_factors[k][1]
            sign = f"It is right once one factor of {operation} is conjugated."
            return Mistake.CONJUGATE.told(operation.place, sign=sign)
    return None
