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
from study.check.exact.evaluation import are_short, evaluated, midpoints
from study.check.exact.precision import working_precision
from study.check.margins import KERNEL_ERROR, ORDINARY_ROUNDINGS
from study.check.measurement import Measurement, Point, Stability, Whose, correct_digits
from study.check.proof import Comparison
from study.check.replay import Replay, replay_claim
from study.check.trace.steps import Apply, Collect, Constant, Copy, Input, Origin, Product, Step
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
    if first.evidence is Evidence.PROOF and not first.gap and (again := first.replay.at(point)):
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
    replay = found.truth.replay
    audit, kinks = cache(lambda: Audit(claim, point, found, dtype)), found.truth.kinks
    size = max(length(found.true), scale)
    is_ordinary = witness.is_ordinary(received, found.true, size, claim.dtype)
    measured = Measurement(
        *(point, claim.entries, Evidence.PROOF, claim.dtype if is_ordinary else dtype),
        *(claim.flat(point), found.true, received, found.error, found.doubt),
        sizes=claim.entries.lengths(found.true),
        replay=replay,
        kinks=kinks,
        bluntness=claim.bluntness,
    )
    if kinks is not None:
        measured = _at_kink(measured, replay)
    else:
        _hold_function(claim, point, plain, results, dtype, audit)
        try:
            _hold_gradient(measured, replay, is_ordinary, audit)
        except Misread as misread:
            measured = _of_output(claim, measured, found, str(misread))
        if measured.gap:
            audit().hold_function(claim.results(point), kernel_error=0)
    if point.whose is Whose.FURTHER and measured.gap:
        caught = replay.ties + branches.guards(replay.tape, replay.function_steps, replay.results)
        measured = replace(measured, guarded=branches.feeding(replay.tape, caught, replay.varied))
    if is_ordinary and point.whose is Whose.FURTHER:
        return measured
    return _with_stability(claim, measured, found, size, audit)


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
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(results - exact, posinf=0, neginf=0) if not same_value else 0
    noise = length(errors * point.weights)
    if not (witness.slope_borne_out(claim, point, plain, dtype, noise) and same_value):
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


def _of_output(
    claim: Claim, measured: Measurement, found: Comparison, obstacle: str
) -> Measurement:
    """The measurement of the real result, for a gradient whose formula is not known."""
    with np.errstate(invalid="ignore"):
        errors = measured.received - measured.true
    return replace(
        measured,
        evidence=Evidence.OUTPUT,
        obstacle=obstacle,
        error=np.where(np.isfinite(measured.received), errors, np.nan),
        doubt=proof.room_for_rounding(claim, found, roundoff_of(measured.dtype)),
    )


def _at_kink(measured: Measurement, replay: Replay) -> Measurement:
    """The measurement with a doubt that allows any slope, unless an entry has just two sides."""
    error, doubt = np.zeros(len(measured.true)), np.full(len(measured.true), np.inf)
    tied = [pair for tie in replay.ties for pair in tie.one_by_one()]
    if measured.kinks and measured.point.whose is Whose.GIVEN and 0 < len(tied) <= MOST_TIES:
        counts = sum(branches.feeding(replay.tape, [tie], replay.varied) + 0 for tie in tied)
        for j, low, high in measured.kinks:
            if np.asarray(counts)[j] == 1 and low < high:
                error[j], doubt[j] = measured.received[j] - (low + high) / 2, 2 * (high - low)
    evidence = Evidence.OUTPUT if replay.formula is None else Evidence.PROOF
    return replace(measured, evidence=evidence, obstacle=replay.obstacle, error=error, doubt=doubt)


def _casts(replay: Replay, steps: Sequence[Step], roundoff: float) -> list[Copy]:
    """Those of anything but constants, to a dtype that rounds by more than `roundoff`."""
    casts = [step for step in steps if isinstance(step, Copy) and step.roundoff > roundoff]
    return [step for step in casts if (replay.tape.origins[step.cells] > Origin.CONSTANT).any()]


def _dtype_of(cast: Copy) -> np.dtype:
    return next(np.dtype(finfo(n).dtype) for n in NARROW_DTYPES if roundoff_of(n) >= cast.roundoff)


def _working_dtype(claim: Claim, replay: Replay) -> np.dtype:
    """The precision to judge in: the inputs', unless the function itself rounds to a lower one.

    It does so under autocast, and where it works on data or constants in float32.
    """
    if claim.options.dtype:
        return claim.dtype
    casts = _casts(replay, replay.function_steps, claim.roundoff)
    return max(
        [claim.data_dtype, *map(_dtype_of, casts), *_rounded_data(claim, replay)], key=roundoff_of
    )


def _rounded_data(claim: Claim, replay: Replay) -> set[np.dtype]:
    """The narrow dtypes of data and constants that have been rounded in, or will be."""
    tape, found = replay.tape, set[np.dtype]()
    narrow = [
        step
        for step in tape.steps
        if isinstance(step, Input | Constant) and is_float(step.numbers)
        if roundoff_of(step.numbers.dtype) > claim.roundoff
    ]
    if not narrow:
        return found
    worked_on = np.zeros(tape.size, bool)  # with no varied number, which would make them wide
    for step in (step for step in tape.steps if isinstance(step, Apply | Collect | Product)):
        if all((tape.origins[cells] < Origin.VARIED).all() for cells in step.inputs):
            worked_on[np.concatenate([cells.ravel() for cells in step.inputs])] = True
    for each in narrow:
        is_long = isinstance(each, Constant) and not are_short(each.numbers).all()
        if is_long or worked_on[each.cells].any():
            found.add(each.numbers.dtype)
    return found


def _with_stability(
    claim: Claim, measured: Measurement, found: Comparison, size: float, audit: Audited
) -> Measurement:
    """The measurement with its digits and, if many are lost, with the operation that lost them."""
    is_replayed = measured.evidence is Evidence.PROOF
    meant = measured.true + measured.error if is_replayed and measured.gap else measured.true
    with np.errstate(invalid="ignore"):
        errors = measured.received - meant
    stability = Stability(correct_digits(errors, measured.size, measured.dtype))
    is_ordinary = witness.is_ordinary(measured.received, meant, size, claim.dtype)
    if is_ordinary or (measured.kinks is not None and measured.finite):
        return replace(measured, stability=stability)
    if is_replayed:
        badness = np.abs(errors) if measured.finite else ~np.isfinite(measured.received)
        stability = replace(stability, culprit=audit().culprit(int(np.argmax(badness))))
    if stability.digits < measured.most_digits * 2 / 3:
        stability = replace(stability, allowed=_allowed_digits(claim, measured, found))
    if not measured.gap and (cast := _needless_cast(measured, stability, found.truth.replay)):
        # That is part of the formula and no mere rounding, so what it costs is a gap.
        ordinary = ORDINARY_ROUNDINGS * roundoff_of(measured.dtype) * np.abs(measured.true)
        measured = replace(measured, error=errors, doubt=ordinary)
        stability = replace(stability, cast=_dtype_of(cast))
    return replace(measured, stability=stability)


def _needless_cast(measured: Measurement, stability: Stability, replay: Replay) -> Copy | None:
    """The cast that the digits were lost in, if it is to less than the function's precision."""
    steps, culprit = [*replay.function_steps, *replay.gradient_steps], stability.culprit
    casts = _casts(replay, steps, roundoff_of(measured.dtype))
    return next((cast for cast in casts if culprit and cast.operation == culprit.operation), None)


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
