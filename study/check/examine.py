"""What one point shows, by a replay that the real run has borne out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from study import SEED
from study.check import proof, witness
from study.check.claim import Claim
from study.check.exact import branches
from study.check.exact.evaluation import evaluated, midpoints
from study.check.exact.precision import working_precision
from study.check.margins import KERNEL_ERROR, OTHER_WAY, cancellation
from study.check.measurement import Measurement, Point, Stability, Whose, correct_digits
from study.check.mistakes import Diagnosis, Mistake
from study.check.proof import Comparison
from study.check.replay import Replay, replay_claim
from study.check.trace.steps import Copy, Origin, Step
from study.check.trace.tape import MOST_WORK
from study.check.trees import as_real, finfo, is_float, length, roundoff_of
from study.check.verdict import Evidence
from study.check.witness import Audit, Misread

MUCH_WORK = 50_000  # cells. Past this, further points are tried only for a branch not yet taken.
PATIENCE = 30  # how many times the example's work a point of ours may take
MOST_TIES = 16  # at one point, that are looked at one by one
NARROW_DTYPES = ("float32", "float16", "bfloat16")

Audited = Callable[[], Audit]  # an audit costs another replay, so it is made only on demand


def examine(claim: Claim, point: Point) -> Measurement | None:
    """None where the function has no value. Raises Unreplayable if it can't be followed."""
    return _examine(claim, point, replay_claim(claim, point, proof.assumptions_for(claim)))


def examine_after(first: Measurement, claim: Claim, point: Point) -> Measurement | None:
    """At a point of ours, with the work and the size of the `first` measurement to go by."""
    assert first.replay is not None
    work = first.replay.tape.work
    sides = 2 if work < MUCH_WORK else 0
    if first.evidence is Evidence.PROOF and not first.fails and (again := first.replay.at(point)):
        with suppress(Misread):
            measurement = _examine(claim, point, again, sides, first.size)
            if measurement and _is_borne_out(measurement, max(measurement.size, first.size)):
                return measurement
    # The replay comes before the real call, as its limit on work ends a loop that never would.
    most_work = min(2 * MOST_WORK, MUCH_WORK + PATIENCE * work)
    replay = replay_claim(claim, point, proof.assumptions_for(claim), most_work)
    return _examine(claim, point, replay, sides, first.size)


def _is_borne_out(measurement: Measurement, size: float) -> bool:
    """Steps from another point stand for this one only if the real gradient here is theirs."""
    is_ordinary = witness.is_ordinary(
        measurement.received, measurement.true, size, measurement.dtype
    )
    return measurement.evidence is Evidence.PROOF and not measurement.off.any() and is_ordinary


def _examine(
    claim: Claim, point: Point, replay: Replay, sides: int = 2, scale: float = 0
) -> Measurement | None:
    """An error counts as small beside the gradient here or beside `scale`, whichever is larger."""
    if (plain := proof.compare_formula(claim, point, replay, sides)) is None:
        return None
    results, received = claim.returned(point)
    received, dtype = claim.restricted(received), _working_dtype(claim, replay)
    found = _with_conventions(claim, plain, received)
    numbers = claim.flat(point), found.true, received, found.error, found.doubt
    measurement = Measurement(point, claim.entries, Evidence.PROOF, claim.dtype, *numbers)
    measurement.replay, measurement.kinks = found.truth.replay, found.truth.kinks
    if measurement.kinks is not None:
        measurement.evidence = Evidence.OUTPUT if replay.formula is None else Evidence.PROOF
        measurement.obstacle = replay.obstacle

    audit = cache(lambda: Audit(claim, point, found, dtype))
    if measurement.kinks is None:
        _hold_function(claim, point, plain, results, dtype, audit)
    size = max(measurement.size, scale)
    is_ordinary = witness.is_ordinary(received, found.true, size, claim.dtype)
    if not is_ordinary:
        measurement.dtype = dtype
    if measurement.kinks is None:
        try:
            _hold_gradient(measurement, replay, is_ordinary, audit)
        except Misread as misread:
            _judge_output(claim, measurement, found, str(misread))
    if measurement.kinks and point.whose is Whose.GIVEN:
        measurement.fault = _slope_of_no_side(measurement, replay)
    if measurement.off.any():
        audit().hold_function(claim.results(point), kernel_error=0)
        _excuse_corners_and_guards(measurement, replay)
    is_formula_wrong = measurement.evidence is Evidence.PROOF and measurement.off.any()
    if not is_formula_wrong and (not is_ordinary or point.whose is not Whose.FURTHER):
        _add_stability(claim, measurement, found, is_ordinary, audit)
    return measurement


def _with_conventions(claim: Claim, plain: Comparison, received: np.ndarray) -> Comparison:
    """A documented convention is no fault, so it is the truth where the gradient keeps to it."""
    if plain.truth.replay.formula is not None and not plain.differs:
        return plain
    documented = proof.as_documented(claim, plain)
    if documented and length(received - documented.true) < length(received - plain.true):
        return documented
    return plain


def _hold_function(
    claim: Claim,
    point: Point,
    plain: Comparison,
    results: np.ndarray,
    dtype: np.dtype,
    audit: Audited,
) -> None:
    """Raises Misread unless the real function has the replay's value and its slope."""
    replay = plain.truth.replay
    exact = replay.tape.floats(replay.results)
    same_value = witness.is_ordinary(results, exact, length(exact[np.isfinite(exact)]), dtype)
    if not (witness.slope_borne_out(claim, point, plain, dtype) and same_value):
        audit().hold_function(claim.results(point), KERNEL_ERROR)


def _hold_gradient(
    measurement: Measurement, replay: Replay, is_ordinary: bool, audit: Audited
) -> None:
    """Raises Misread unless the real gradient is the replayed formula, but for rounding."""
    if replay.formula is None:
        raise Misread(replay.obstacle)
    if measurement.finite and np.isnan(measurement.error).any():
        raise Misread("it is finite only in floats")
    if measurement.off.any():
        audit().hold_gradient(measurement.received, kernel_error=0)
        if (
            length(measurement.received - measurement.true)
            < length(measurement.error[measurement.off]) / 16
        ):
            raise Misread("its replay differs from its real result")
    elif not is_ordinary:
        audit().hold_gradient(measurement.received, KERNEL_ERROR)


def _judge_output(claim: Claim, measurement: Measurement, found: Comparison, obstacle: str) -> None:
    measurement.evidence, measurement.obstacle = Evidence.OUTPUT, obstacle
    measurement.doubt = proof.room_for_rounding(claim, found, roundoff_of(measurement.dtype))
    with np.errstate(invalid="ignore"):
        gaps = measurement.received - measurement.true
    measurement.error = np.where(np.isfinite(measurement.received), gaps, np.nan)
    usual_loss = cancellation(roundoff_of(measurement.dtype)) * measurement.size
    measurement.suspect = length(measurement.error) > usual_loss
    is_formula_right = found.truth.replay.formula is not None and not found.differs
    if is_formula_right and measurement.off.any() and measurement.point.whose is Whose.FURTHER:
        measurement.doubt = measurement.doubt + OTHER_WAY * _jitter(claim, measurement)


def _jitter(claim: Claim, measurement: Measurement) -> np.ndarray:
    """How the real gradient jumps with the inputs' last bits: fused code rounds in its own way."""
    rng, jumps = np.random.default_rng(SEED), []
    for _ in range(8):
        flat = measurement.at * (1 + claim.roundoff * rng.uniform(-8, 8, len(measurement.at)))
        nudged = claim.moved(measurement.point, "", flat, measurement.point.whose)
        jumps.append(np.abs(claim.restricted(claim.received(nudged)) - measurement.received))
    return np.nan_to_num(np.max(jumps, axis=0), posinf=0)


def _excuse_corners_and_guards(measurement: Measurement, replay: Replay) -> None:
    """At a point of ours, they excuse the entries that lead to them and no others."""
    if measurement.point.whose is Whose.FURTHER:
        caught = replay.ties + branches.guards(replay.tape)
        measurement.excused = branches.feeding(replay.tape, caught, replay.varied)


def _slope_of_no_side(measurement: Measurement, replay: Replay) -> Diagnosis | None:
    """An entry that leads to one tie alone has just two sides, and may not be far from both."""
    tied = [pair for tie in replay.ties for pair in tie.one_by_one()]
    if not measurement.kinks or len(tied) > MOST_TIES:
        return None
    counts = np.sum([branches.feeding(replay.tape, [tie], replay.varied) for tie in tied], axis=0)
    for j, low, high in measurement.kinks if tied else ():
        if (
            counts[j] == 1
            and abs(measurement.received[j] - (low + high) / 2) > 2 * (high - low) > 0
        ):
            numbers = {"low": low, "high": high, "received": measurement.received[j]}
            shown = {name: f"{value:.6g}" for name, value in numbers.items()}
            return Mistake.SLOPE_AT_KINK.told(entry=measurement.entries.label(j), at=None, **shown)
    return None


def _casts(replay: Replay, steps: Sequence[Step], roundoff: float) -> list[Copy]:
    """Those of anything but constants, to a dtype that rounds by more than `roundoff`."""
    casts = [step for step in steps if isinstance(step, Copy) and step.roundoff > roundoff]
    return [step for step in casts if (replay.tape.origins[step.cells] > Origin.CONSTANT).any()]


def _dtype_of(cast: Copy) -> np.dtype:
    return next(np.dtype(finfo(n).dtype) for n in NARROW_DTYPES if roundoff_of(n) >= cast.roundoff)


def _working_dtype(claim: Claim, replay: Replay) -> np.dtype:
    """A function that rounds its own values, as under autocast, is judged in that precision."""
    casts = _casts(replay, replay.function_steps, claim.roundoff)
    if not casts or claim.options.dtype:
        return claim.dtype
    return _dtype_of(max(casts, key=lambda cast: cast.roundoff))


def _add_stability(
    claim: Claim, measurement: Measurement, found: Comparison, is_ordinary: bool, audit: Audited
) -> None:
    """Counts the digits and, if many are lost, finds out whose fault that is."""
    with np.errstate(invalid="ignore"):
        errors = measurement.received - measurement.true
    measurement.stability = Stability(correct_digits(errors, measurement.size, measurement.dtype))
    if is_ordinary or (measurement.kinks is not None and measurement.finite):
        return
    if measurement.evidence is Evidence.PROOF:
        badness = np.abs(errors) if measurement.finite else ~np.isfinite(measurement.received)
        measurement.stability.culprit = audit().culprit(int(np.argmax(badness)))
        measurement.fault = measurement.fault or _needless_cast(measurement, found.truth.replay)
    if measurement.stability.digits < measurement.most_digits * 2 / 3:
        measurement.stability.allowed = _allowed_digits(claim, measurement, found)


def _needless_cast(measurement: Measurement, replay: Replay) -> Diagnosis | None:
    """The formula is right without the cast, and the digits went in it: so undoing it mends all."""
    culprit = measurement.stability and measurement.stability.culprit
    steps = [*replay.function_steps, *replay.gradient_steps]
    for cast in _casts(replay, steps, roundoff_of(measurement.dtype)):
        if culprit and cast.operation == culprit.operation:
            dtype = _dtype_of(cast)
            mistake = Mistake.FLOAT32 if dtype == np.float32 else Mistake.LOW_PRECISION
            sign = f"The formula is right, but {cast.operation} rounds to {dtype.name}."
            return mistake.told(cast.operation.place, sign=sign)
    return None


def _allowed_digits(claim: Claim, measurement: Measurement, found: Comparison) -> float:
    """The digits that survive a change of the inputs in their last place."""
    replay, rng, digits = found.truth.replay, np.random.default_rng(SEED), []
    if not measurement.true.any():
        return 0.0  # it is zero, as far as anyone can tell
    assumed = replace(found.assumptions, rounded=())
    here = evaluated(replay.tape.steps, assumed).values[replay.slopes]
    for _ in range(3):
        moves = {}
        for k, value in enumerate(measurement.point.values):
            if is_float(value):  # labels and masks are whole numbers, and exact
                wide = np.nan_to_num(as_real(value).astype(np.float64), posinf=0, neginf=0)
                rounded = (wide != np.rint(wide)) | (k in claim.varied)
                last_place = roundoff_of(measurement.dtype) * rng.uniform(-2, 2, wide.shape)
                moves[k] = wide * rounded * last_place
        near = evaluated(replay.tape.steps, replace(assumed, moves=moves)).values[replay.slopes]
        with working_precision(assumed.bits):
            digits.append(
                correct_digits(midpoints(near - here), measurement.size, measurement.dtype)
            )
    return min(*digits, measurement.most_digits)
