"""The precision that a function works in, the digits that its gradient keeps, and who lost them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from study import SEED
from study.check.exact import branches
from study.check.exact.evaluation import are_short, evaluated, midpoints
from study.check.exact.precision import working_precision
from study.check.exact.steps import Apply, Collect, Constant, Copy, Input, Origin, Product, Step
from study.check.gradients.by_replay import real_run
from study.check.gradients.by_replay.formula import Comparison
from study.check.gradients.by_replay.real_run import Audited
from study.check.gradients.by_replay.recording import Replay
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Measurement, Stability, correct_digits
from study.check.running.trees import as_real, finfo, is_float, roundoff_of
from study.check.tolerances import ORDINARY_ROUNDINGS
from study.check.verdict import Evidence

NARROW_DTYPES = ("float32", "float16", "bfloat16")


def _casts(replay: Replay, steps: Sequence[Step], roundoff: float) -> list[Copy]:
    """Those of anything but constants, to a dtype that rounds by more than `roundoff`."""
    casts = [step for step in steps if isinstance(step, Copy) and step.roundoff > roundoff]
    return [step for step in casts if (replay.tape.origins[step.cells] > Origin.CONSTANT).any()]


def _dtype_of(cast: Copy) -> np.dtype:
    return next(np.dtype(finfo(n).dtype) for n in NARROW_DTYPES if roundoff_of(n) >= cast.roundoff)


def working_dtype(claim: Claim, replay: Replay) -> np.dtype:
    """The precision to judge in: the inputs', unless the function itself rounds to a lower one.

    It does so under autocast, and where it works on data or constants in float32.
    """
    if claim.options.dtype:
        return claim.dtype
    return max([claim.data_dtype, *(x for x, _ in narrowings(claim, replay))], key=roundoff_of)


def narrowings(claim: Claim, replay: Replay) -> list[tuple[np.dtype, Step]]:
    """The casts, data and constants that have fewer digits than the inputs, each with its dtype."""
    tape = replay.tape
    if casts := _casts(replay, replay.function_steps, claim.roundoff):
        in_results = branches.upstream(tape, [replay.results])  # unlike a copy for the way back
        casts = [cast for cast in casts if in_results[cast.cells].any()]
    found: list[tuple[np.dtype, Step]] = [(_dtype_of(cast), cast) for cast in casts]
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
            found.append((each.numbers.dtype, each))
    return found


def with_stability(
    claim: Claim, measured: Measurement, found: Comparison, size: float, audit: Audited
) -> Measurement:
    """The measurement with its digits and, if many are lost, with the operation that lost them."""
    is_replayed, replay = measured.evidence is Evidence.PROOF, found.truth.replay
    meant = measured.true + measured.error if is_replayed and measured.gap else measured.true
    with np.errstate(invalid="ignore"):
        errors = measured.received - meant
    stability = Stability(correct_digits(errors, measured.size, measured.dtype))
    is_ordinary = real_run.is_ordinary(measured.received, meant, size, claim.dtype, replay)
    if is_ordinary or (measured.kinks is not None and measured.finite):
        return replace(measured, stability=stability)
    if is_replayed:
        badness = np.abs(errors) if measured.finite else ~np.isfinite(measured.received)
        stability = replace(stability, culprit=audit().culprit(int(np.argmax(badness))))
    if stability.digits < measured.most_digits * 2 / 3:
        stability = replace(stability, allowed=_allowed_digits(claim, measured, found))
    if not measured.gap and (cast := _needless_cast(measured, stability, replay)):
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
