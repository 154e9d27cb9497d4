"""Whether a constant that is left out, or cut short, accounts for a whole gap."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from study.check.exact.evaluation import evaluated
from study.check.exact.steps import Apply, Constant
from study.check.gradients.by_replay import formula
from study.check.gradients.by_replay.recording import Replay
from study.check.gradients.by_replay.true_gradient import Truth
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Measurement
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.source_lines import Place
from study.check.running.trees import length, roundoff_of
from study.check.tolerances import CLOSED, LAST_BITS
from study.check.verdict import Evidence
from study.text import number

SMALL = 1e-3  # an added constant under this is a guard, such as the ε under a root
WRITTEN_DIGITS = range(3, 13)  # of a constant that may have been cut short
MOST_SUSPECTS = 12


def replayed(measurements: list[Measurement]) -> list[tuple[Measurement, Replay]]:
    """The first two that are wrong, with their replays; none, if they have none."""
    wrong = [measurement for measurement in measurements if measurement.wrong.any()][:2]
    pairs = [(measurement, measurement.replay) for measurement in wrong if measurement.replay]
    return pairs if len(pairs) == len(wrong) else []


def closes(measurement: Measurement, error: np.ndarray) -> bool:
    """Whether `error`, which is what remains once a suspect is undone, is as good as none."""
    left = np.where(measurement.guarded, 0, error)
    if (np.abs(left) <= measurement.doubt).all():
        return True
    is_proof = measurement.evidence is Evidence.PROOF
    last_bits = LAST_BITS * 2 * min(roundoff_of(measurement.dtype), 2.0**-24)
    return is_proof and length(left) <= min(
        CLOSED * length(measurement.error), last_bits * measurement.size
    )


def constant_left_out(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """The diagnosis, if the gap closes once a small added constant is 0 on both sides."""
    pairs = replayed(measurements)
    suspects = dict(_small_terms(pairs[0][1])) if pairs else {}
    for value, place in list(suspects.items())[:MOST_SUSPECTS]:
        if all(closes(f, _error_with((value, 0), claim, f, replay)) for f, replay in pairs):
            return Mistake.SMALL_CONSTANT.told(place, value=number(value, 6), where=_on(place))
    return None


class Correction(NamedTuple):
    written: Decimal
    place: Place | None
    better: Decimal  # to two more digits


def constant_to_correct(claim: Claim, measurements: list[Measurement]) -> Correction | None:
    """A typed constant that closes the gap if it is moved by up to one in its last place."""
    pairs = [(f, f.replay) for f in measurements if f.replay and f.off.any() and not f.replay.ties][
        :2
    ]
    if not pairs or sum(measurement.off.sum() for measurement, _ in pairs) < 3:
        return None  # one constant can be fitted to one or two numbers by chance

    def errors(value: float, instead: float) -> np.ndarray:
        return np.concatenate([_error_with((value, instead), claim, *pair) for pair in pairs])

    gap = np.concatenate([measurement.error for measurement, _ in pairs])
    for value, (written, place) in list(dict(_decimals(pairs[0][1])).items())[:MOST_SUSPECTS]:
        last_place = 10.0 ** int(written.as_tuple().exponent)
        slope = (errors(value, value + last_place / 64) - gap) * 64
        places = -(gap @ slope) / (slope @ slope)
        better = value + places * last_place
        if abs(places) < 1.01 and length(errors(value, better)) < length(gap) / 100:
            return Correction(written, place, Decimal(f"{better:.{_digits(written) + 2}g}"))
    return None


def constant_cut_short(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """The right constant has more digits than were typed, as 1 has not beside 1.0001."""
    found = constant_to_correct(claim, measurements)
    if found is None or _digits(found.better) <= _digits(found.written):
        return None
    written, place, better = found
    return Mistake.SHORT_CONSTANT.told(place, value=written, where=_on(place), fitted=better)


def _digits(constant: Decimal) -> int:
    return len(constant.as_tuple().digits)


def _on(place: Place | None) -> str:
    return f" on {place}" if place else ""


def _small_terms(replay: Replay) -> Iterator[tuple[float, Place | None]]:
    tape = replay.tape
    for step in (*replay.function_steps, *replay.gradient_steps):
        if isinstance(step, Apply) and step.function in ("add", "subtract") and step.count:
            for source in (tape.steps[tape.step_of(cells[0])] for cells in step.inputs):
                if (
                    isinstance(source, Constant)
                    and source.count == 1
                    and 0 < source.numbers < SMALL
                ):
                    yield float(source.numbers[0]), step.operation.place


def _decimals(replay: Replay) -> Iterator[tuple[float, tuple[Decimal, Place | None]]]:
    """The constants that were typed with a few digits after the point, the gradient's first."""
    for step in (*replay.gradient_steps, *replay.function_steps):
        if isinstance(step, Constant) and step.count == 1 and step.numbers.dtype.kind == "f":
            written, value = Decimal(str(step.numbers[0])), float(step.numbers[0])
            if written.is_finite() and value % 1 and _digits(written) in WRITTEN_DIGITS:
                yield value, (written, step.operation.place)


def _error_with(
    replaced: tuple[float, float], claim: Claim, measurement: Measurement, replay: Replay
) -> np.ndarray:
    assumed = replace(replay.tape.balls.assumptions, replaced=replaced)
    found = formula.compare(claim, Truth(replay), evaluated(replay.tape.steps, assumed))
    return (
        found.error if measurement.evidence is Evidence.PROOF else measurement.received - found.true
    )
