"""What one point shows by differences of the real function. They estimate, and prove nothing."""

from typing import NamedTuple

import numpy as np

from study import SEED
from study.check.gradients.by_differences.directions import (
    Direction,
    affordable_groups,
    as_entries,
    directions,
    random_moves,
)
from study.check.gradients.by_differences.slopes import STEPS, RealFunction, in_float64, widened
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Measurement, Point, Stability, Whose, correct_digits
from study.check.running import progress
from study.check.running.loop_limit import may_be_compiled
from study.check.running.trees import end_to_end, is_float, length, roundoff_of
from study.check.tolerances import LARGE_MODEL, RERUN_DIGITS, ROUNDED_CONSTANTS, cancellation
from study.check.verdict import Evidence
from study.errors import CallFailed, CannotWiden


class _Row(NamedTuple):
    """What one direction shows, for moves of size 1, so that a single entry's is that entry."""

    true: float
    claimed: float
    doubt: float
    size: float  # of the slope by each of its arrays
    bluntness: float
    is_kink: bool
    is_flat: bool  # nothing is to be seen but the results' last place
    is_constant: bool  # and not even that changes
    has_residue: bool = False


@np.errstate(all="ignore")
def by_differences(
    claim: Claim, point: Point, obstacle: str, groups: int | None = None
) -> Measurement | None:
    """The gradient beside differences of the function; None where that has no finite value.

    `groups` limits the number of directions.
    """
    is_large = claim.entries.size > LARGE_MODEL
    function = RealFunction(claim, point, widen=claim.dtype != np.float64 or is_large)
    if np.isnan(function.centre).any() or not np.isfinite(function.centre).any():
        return None
    gradient, share, stability, finite = _gradient(claim, point, function)
    moves = random_moves(claim, point, gradient, function.size)
    effect = np.nan_to_num(Direction.along(moves).usual_slope_of(gradient))
    named = list(directions(claim, moves, gradient, groups or affordable_groups(claim)))
    rows = []
    for k, (_, direction) in enumerate(named):
        progress.report(f"differences of the real function, direction {k + 1} of {len(named)}")
        rows.append(_along(function, direction, gradient, share, effect))
    true, received, doubt, sizes, bluntness, kinks, flat, constant, residues = map(
        np.array, zip(*rows, strict=True)
    )

    by_entry = len(named) == claim.entries.size and not any(name for name, _ in named)
    entries = claim.entries if by_entry else as_entries([name for name, _ in named])
    doubt += cancellation(function.roundoff) * entries.peaks(received)
    sizes = entries.lengths(true if by_entry else sizes)
    for k, block in enumerate(entries.blocks):
        if flat[block].all() and sizes[k] <= 2 * length(doubt[block]):
            sizes[k] = 0
    if constant.all() and not received.any():  # as for a step function
        doubt *= 0
    return Measurement(
        *(point, entries, Evidence.DIFFERENCES, claim.dtype),
        at=claim.flat(point) if by_entry else np.full(len(named), np.nan),
        true=true,
        received=received if finite else received * np.nan,
        error=received - true,
        doubt=doubt,
        sizes=sizes,
        obstacle=obstacle,
        stability=stability,
        kinks=() if kinks.any() else None,
        has_residue=bool(residues.any()),
        whole_size=0 if by_entry else length(gradient),
        bluntness=claim.bluntness * (1 if by_entry else bluntness.max()),
    )


def _along(
    function: RealFunction, direction: Direction, gradient: np.ndarray, share: float, effect: float
) -> _Row:
    """`share` of a slope may be rounding. `effect` is the usual slope by all arrays together."""
    parts = [(factor, direction.moves[span]) for span, factor in direction.spans]
    count = sum(np.count_nonzero(moves) for _, moves in parts)
    if not count:
        return _Row(0, 0, 0, 0, 1, False, True, True)
    claimed, usual = direction.slope_of(gradient), np.nan_to_num(direction.usual_slope_of(gradient))
    steps = STEPS
    if len(gradient) > LARGE_MODEL:  # from the narrowest that rounding leaves six digits at
        quiet = [k for k, step in enumerate(STEPS[:5]) if function.noise_at(step) <= 1e-6 * usual]
        steps = STEPS[max(quiet, default=0) :]
    slope = function.slope(direction, steps, usual, claimed, share * usual)
    doubt = slope.doubt + share * np.fmax(usual, abs(slope.value))
    is_flat = slope.is_noise_limited and bool(usual or slope.is_constant)
    if abs(slope.value) <= slope.doubt and usual <= 64 * function.claim.roundoff * effect:
        # The slope is 0, as by a bias before a norm, and terms that cancel leave their rounding.
        doubt, is_flat = doubt + abs(claimed), bool(usual or slope.is_constant)
    unit = length(np.array([factor * length(moves) for factor, moves in parts])) / count**0.5
    least = min(k * np.abs(x).min(where=x != 0, initial=np.inf) for k, x in parts)
    signed = float(parts[0][1][0]) if len(parts) == len(parts[0][1]) == 1 else unit
    size = usual / len(parts) ** 0.5 if usual else abs(slope.value)
    numbers = slope.value / signed, claimed / signed, doubt / unit, size / unit, unit / least
    has_residue = abs(slope.value - claimed) > slope.doubt
    return _Row(*numbers, slope.is_kink, is_flat, slope.is_constant, has_residue)


def _gradient(
    claim: Claim, point: Point, function: RealFunction
) -> tuple[np.ndarray, float, Stability | None, bool]:
    """The gradient to hold to the differences, and the share of it that rounding may explain.

    It is rerun in float64 if the function is, and then it gives the real one's digits too. Last
    comes whether the real one is finite.
    """
    real = claim.restricted(claim.received(point))
    finite = bool(np.isfinite(real).all())
    is_compiled = may_be_compiled() and claim.gradient_cost.compiled
    wide = _rerun(claim, point) if function.is_widened and not is_compiled else None
    if wide is None:  # with half of its digits right, differences can't tell formula from rounding
        return real, max(claim.roundoff**0.5, _share_for_data(claim)), None, finite
    size = length(wide)
    real -= wide
    digits, allowed = correct_digits(real, size, claim.dtype), None
    del real
    if digits < RERUN_DIGITS / 2 and point.whose is not Whose.FURTHER:
        allowed = min(_allowed_digits(claim, point, wide), RERUN_DIGITS)
    share = roundoff_of(float) ** 0.5 if claim.dtype == np.float64 else ROUNDED_CONSTANTS
    return wide, max(share, _share_for_data(claim)), Stability(digits, allowed), finite


def _share_for_data(claim: Claim) -> float:
    """What arithmetic on data in float32 may do to a gradient, if there are such data."""
    dtypes = [claim.data_dtype, *(x.dtype for x in claim.values if is_float(x))]
    return ROUNDED_CONSTANTS * (max(map(roundoff_of, dtypes)) > claim.roundoff)


def _rerun(claim: Claim, point: Point) -> np.ndarray | None:
    """The gradient in float64; None if its code can't be made to give that."""
    progress.report("the gradient, again in float64")
    values = claim.for_gradient(point)
    try:
        if not claim.autodiff:  # the gradient may use what the function has kept
            function = in_float64(claim.function, point.values)
            function.results(widened(point.values))
        gradient = in_float64(claim.gradient, values)
        wide = widened(values)
        results = gradient.results(wide, own=claim.dtype != np.float64 and _all_narrow(claim))
        del wide
        if any(is_float(y) and roundoff_of(y.dtype) > roundoff_of(float) for y in results):
            return None
        return claim.restricted(end_to_end(results)[-claim.entries.size :])
    except (CallFailed, CannotWiden):
        return None
    finally:
        claim.function.surroundings.put_back()


def _all_narrow(claim: Claim) -> bool:
    """Whether widening the varied values has copied them already."""
    return all(roundoff_of(claim.values[k].dtype) > roundoff_of(float) for k in claim.varied)


def _allowed_digits(claim: Claim, point: Point, gradient: np.ndarray) -> float:
    """The digits that survive a change of the inputs in their last place."""
    w = claim.flat(point)
    w *= 1 + 4 * claim.roundoff * np.random.default_rng(SEED).uniform(-1, 1, len(w))
    near = _rerun(claim, claim.moved(point, "", w, point.whose))
    return 0 if near is None else correct_digits(near - gradient, length(gradient), claim.dtype)
