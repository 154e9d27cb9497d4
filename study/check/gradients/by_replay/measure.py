"""What one point shows, by a replay that the real run has borne out."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from study.check.exact import branches
from study.check.exact.tape import MOST_WORK
from study.check.gradients.by_replay import formula, real_run
from study.check.gradients.by_replay.digits import with_stability, working_dtype
from study.check.gradients.by_replay.formula import Comparison
from study.check.gradients.by_replay.real_run import Audit, Audited, Misread
from study.check.gradients.by_replay.recording import Replay, replay_claim
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Measurement, Point, Whose
from study.check.gradients.points import PATIENCE
from study.check.running.trees import length, roundoff_of
from study.check.tolerances import KERNEL_ERROR, cancellation
from study.check.verdict import Evidence

MUCH_WORK = 50_000  # cells. Past this, further points are tried only for a branch not yet taken.
MOST_TIES = 16  # at one point, that are looked at one by one


def by_replay(claim: Claim, point: Point) -> Measurement | None:
    """None where the function has no value. Raises Unreplayable if it can't be followed."""
    return _measure(claim, point, replay_claim(claim, point, formula.assumptions_for(claim)))


def by_replay_after(first: Measurement, claim: Claim, point: Point) -> Measurement | None:
    """At a point of ours, with the work and the size of the `first` measurement to go by."""
    assert first.replay is not None
    work = first.replay.tape.work
    sides = 2 if work < MUCH_WORK else 0
    if first.evidence is Evidence.PROOF and not first.gap and (again := first.replay.at(point)):
        with suppress(Misread):
            measurement = _measure(claim, point, again, sides, first.size)
            if measurement and _is_borne_out(measurement, again, first.size):
                return measurement
    # The replay comes before the real call, as its limit on work ends a loop that never would.
    most_work = min(2 * MOST_WORK, MUCH_WORK + PATIENCE * work)
    replay = replay_claim(claim, point, formula.assumptions_for(claim), most_work)
    return _measure(claim, point, replay, sides, first.size)


def _is_borne_out(measurement: Measurement, replay: Replay, scale: float) -> bool:
    """Steps from another point stand for this one only if the real gradient here is theirs."""
    size = max(measurement.size, scale)
    is_ordinary = real_run.is_ordinary(
        measurement.received, measurement.true, size, measurement.dtype, replay
    )
    return measurement.evidence is Evidence.PROOF and not measurement.off.any() and is_ordinary


def _measure(
    claim: Claim, point: Point, replay: Replay, sides: int = 2, scale: float = 0
) -> Measurement | None:
    """An error counts as small beside the gradient here or beside `scale`, whichever is larger."""
    if (plain := formula.compare_formula(claim, point, replay, sides)) is None:
        return None
    results, received = claim.returned(point)
    received, dtype = claim.restricted(received), working_dtype(claim, replay)
    found = _with_conventions(claim, plain, received)
    replay = found.truth.replay
    audit, kinks = cache(lambda: Audit(claim, point, found, dtype)), found.truth.kinks
    size = max(length(found.true), scale)
    is_ordinary = real_run.is_ordinary(received, found.true, size, claim.dtype, replay)
    measured = Measurement(
        *(point, claim.entries, Evidence.PROOF, claim.dtype if is_ordinary else dtype),
        *(claim.flat(point), found.true, received, found.error, found.doubt),
        sizes=claim.entries.lengths(found.true),
        replay=replay,
        kinks=kinks,
        has_residue=_has_residue(claim, found.error, found.true),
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
    return with_stability(claim, measured, found, size, audit)


def _with_conventions(claim: Claim, plain: Comparison, received: np.ndarray) -> Comparison:
    """A documented convention is no fault, so it is the truth where the gradient keeps to it."""
    if plain.truth.replay.formula is not None and not plain.differs:
        return plain
    documented = formula.as_documented(claim, plain)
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
    size = length(exact[np.isfinite(exact)])
    same_value = real_run.is_ordinary(results, exact, size, dtype, replay)
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(results - exact, posinf=0, neginf=0) if not same_value else 0
    noise = length(errors * point.weights)
    if not (real_run.slope_borne_out(claim, point, plain, dtype, noise) and same_value):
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
        has_residue=_has_residue(claim, errors, measured.true),
        doubt=formula.room_for_rounding(claim, found, roundoff_of(measured.dtype)),
    )


def _has_residue(claim: Claim, error: np.ndarray, true: np.ndarray) -> bool:
    lengths = claim.entries.lengths
    return bool((lengths(error) > cancellation(roundoff_of(float)) * lengths(true)).any())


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
