"""What one point shows by differences of the real function. They estimate, and prove nothing."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from study import SEED
from study.check import differences, progress
from study.check.claim import Claim
from study.check.conduct import may_be_compiled
from study.check.differences import Direction, EstimatedSlope, RealFunction
from study.check.margins import ESTIMATE_MARGIN, ROUNDED_CONSTANTS, cancellation
from study.check.measurement import Entries, Measurement, Point, Stability, Whose, correct_digits
from study.check.rerun import CannotWiden
from study.check.trees import end_to_end, is_float, length, roundoff_of
from study.check.verdict import Evidence
from study.errors import CallFailed

MOST_ENTRIES = 64  # that are moved one by one. More than that move together, in a few groups.
GROUPS = 6
LARGE = 200_000  # entries, from which on there is a single direction until that shows a gap
RERUN_DIGITS = 4  # that a rerun can ask for: in a lower precision some corners go the other way


@np.errstate(all="ignore")
def estimate(
    claim: Claim, point: Point, obstacle: str, groups: int | None = None
) -> Measurement | None:
    """None where the function has no finite value. `groups` limits the number of directions."""
    is_large = claim.entries.size > LARGE
    function = RealFunction(claim, point, widen=claim.dtype != np.float64 or is_large)
    if np.isnan(function.centre).any() or not np.isfinite(function.centre).any():
        return None
    gradient, share, stability, finite = _gradient(claim, point, function)
    moves = differences.random_moves(claim, point)
    spans = _spans(claim, groups or (1 if is_large else GROUPS if claim.has_loop else None))
    directions = [_direction(claim, moves, span) for span in spans]
    steps = differences.NARROW_STEPS if is_large else differences.USUAL_STEPS
    if not is_large and claim.has_loop:
        steps = (*differences.WIDE_STEPS, *steps[1:])

    def measured() -> np.ndarray:
        rows = []
        for k, (span, direction) in enumerate(zip(spans, directions, strict=True)):
            progress.report(f"differences of the real function, direction {k + 1} of {len(spans)}")
            rows.append(_along(function, direction, steps, gradient, share, moves[span]))
        return np.array(rows).T

    true, received, least_doubt, doubt, bluntness = measured()
    everywhere = _direction(claim, moves, slice(0, len(moves)))
    accuses = (np.abs(received - true) > doubt).any() and (
        point.whose is not Whose.GIVEN or not is_large
    )
    if accuses and function.is_noisier_than_assumed(everywhere):
        true, received, least_doubt, doubt, bluntness = measured()

    by_entry = len(spans) == claim.entries.size
    entries = claim.entries if by_entry else _directions_as_entries(claim, spans)
    at = claim.flat(point) if by_entry else np.full(len(spans), np.nan)
    error, shown = received - true, received if finite else received * np.nan
    measurement = Measurement(
        point, entries, Evidence.DIFFERENCES, claim.dtype, at, true, shown, error, doubt
    )
    measurement.obstacle, measurement.stability = obstacle, stability
    measurement.suspect = stability is not None and bool((np.abs(error) > least_doubt).any())
    if not by_entry:
        measurement.whole_size, measurement.bluntness = length(gradient), bluntness.max()
    return measurement


def _along(
    function: RealFunction,
    direction: Direction,
    steps: tuple[float, ...],
    gradient: np.ndarray,
    share: float,
    moves: np.ndarray,
) -> tuple[float, ...]:
    """The two slopes, the doubt without and with the `share` for rounding, and the bluntness.

    They are for moves of size 1, so that the slope along a single entry is that entry.
    """
    claimed, usual = direction.slope_of(gradient), np.nan_to_num(direction.usual_slope_of(gradient))
    slope = (
        function.slope(direction, steps, usual)
        if direction.moves.any()
        else EstimatedSlope(0, 0, 0)
    )
    if len(gradient) <= LARGE:  # a large one has a single slope, which the point beside confirms
        slope = _confirmed(function, direction, slope, claimed, usual)
    unit = float(moves[0] if len(moves) == 1 else length(moves) / len(moves) ** 0.5) or 1
    largest = max(np.fmax.reduce(gradient), -np.fmin.reduce(gradient))
    doubt = slope.doubt / abs(unit) + np.nan_to_num(cancellation(function.roundoff) * largest)
    room = share * np.fmax(usual, abs(slope.value)) / abs(unit)
    least_move = np.abs(moves).min(where=moves != 0, initial=np.inf)
    return slope.value / unit, claimed / unit, doubt, doubt + room, abs(unit) / least_move


def _gradient(
    claim: Claim, point: Point, function: RealFunction
) -> tuple[np.ndarray, float, Stability | None, bool]:
    """The gradient to hold to the differences, and the share of it that rounding may explain.

    It is rerun in float64 if the function is, and then it gives the real one's digits too. Last
    comes whether the real one is finite.
    """
    real = claim.restricted(claim.received(point))
    finite = bool(np.isfinite(real).all())
    is_compiled = may_be_compiled() and claim.gradient_conduct.compiled
    wide = _rerun(claim, point) if function.is_widened and not is_compiled else None
    if wide is None:  # with half of its digits right, differences can't tell formula from rounding
        return real, claim.roundoff**0.5, None, finite
    size = length(wide)
    real -= wide
    stability = Stability(correct_digits(real, size, claim.dtype))
    del real
    if stability.digits < RERUN_DIGITS / 2 and point.whose is not Whose.FURTHER:
        stability.allowed = min(_allowed_digits(claim, point, wide), RERUN_DIGITS)
    share = roundoff_of(float) ** 0.5 if claim.dtype == np.float64 else ROUNDED_CONSTANTS
    return wide, share, stability, finite


def _rerun(claim: Claim, point: Point) -> np.ndarray | None:
    """The gradient in float64; None if its code can't be made to give that."""
    progress.report("the gradient, again in float64")
    values = claim.for_gradient(point)
    try:
        if not claim.autodiff:  # the gradient may use what the function has kept
            function = differences.in_float64(claim.function, point.values)
            function.results(differences.widened(point.values))
        gradient = differences.in_float64(claim.gradient, values)
        wide = differences.widened(values)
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


def _spans(claim: Claim, groups: int | None) -> list[slice]:
    """One for each entry if they are few, and otherwise about `groups` of whole arrays."""
    size, blocks = claim.entries.size, claim.entries.blocks
    if size <= (groups or MOST_ENTRIES):
        return [slice(j, j + 1) for j in range(size)]
    if len(blocks) == 1 and groups != 1:  # two slopes can tell a factor from any other mistake
        return [slice(0, size // 2), slice(size // 2, size)]
    firsts = np.unique(np.linspace(0, len(blocks), (groups or GROUPS) + 1).astype(int))
    return [slice(blocks[a].start, blocks[b - 1].stop) for a, b in pairwise(firsts)]


def _direction(claim: Claim, moves: np.ndarray, span: slice) -> Direction:
    if claim.restrict is None:
        return Direction(span, moves[span])
    whole = np.zeros_like(moves)
    whole[span] = moves[span]
    return Direction(slice(0, len(moves)), claim.restrict(whole))


def _confirmed(
    function: RealFunction,
    direction: Direction,
    slope: EstimatedSlope,
    claimed: float,
    usual: float,
) -> EstimatedSlope:
    """An error estimate may be small by luck, so one that accuses must hold at other steps too."""
    for share in (0.71, 0.43):
        if abs(slope.value - claimed) > slope.doubt:
            other = function.slope_at(direction, slope.step * share, usual)
            apart = ESTIMATE_MARGIN * abs(other.value - slope.value)
            slope = slope._replace(
                doubt=np.nan_to_num(max(apart, other.doubt, slope.doubt), nan=np.inf)
            )
    return slope


def _directions_as_entries(claim: Claim, spans: list[slice]) -> Entries:
    names = []
    for span in spans:
        pairs = zip(claim.entries.names, claim.entries.blocks, strict=True)
        inside = [
            name for name, block in pairs if block.start < span.stop and span.start < block.stop
        ]
        names.append(inside[0] if len(inside) == 1 else f"{inside[0]} to {inside[-1]}")
    counts = {name: names.count(name) for name in names}
    shapes = tuple((count,) for count in counts.values())
    return Entries(tuple(counts), shapes, (False,) * len(counts), are_directions=True)


def by_conventions(claim: Claim, point: Point) -> Claim | None:
    """The claim for the moves that the documentation allows; None if it allows all.

    A symmetric matrix with a symmetric gradient stays symmetric, and a `padding_idx` stays still.
    """
    gradient, symmetric, frozen = claim.received(point), [], []
    for k, block, shape in zip(
        claim.varied, claim.entries.blocks, claim.entries.shapes, strict=True
    ):
        if (row := claim.graph.frozen_rows.get(k)) is not None:
            frozen.append(slice(block.start + row * shape[1], block.start + (row + 1) * shape[1]))
        value = point.values[k]
        if value.ndim >= 2 and value.shape[-1] == value.shape[-2] > 1:
            mirror, signs = _mirror(value)
            numbers, slopes = point.flat([k]), gradient[block]
            if not any(  # so a gradient of NaN counts as symmetric
                length(x - signs * x[mirror]) > claim.roundoff**0.5 * length(x)
                for x in (numbers, slopes)
            ):
                symmetric.append((block, mirror, signs))

    def restrict(vector: np.ndarray) -> np.ndarray:
        vector = claim.restricted(vector).copy()
        for block, mirror, signs in symmetric:
            vector[block] = (vector[block] + signs * vector[block][mirror]) / 2
        for row in frozen:
            vector[row] = 0
        return vector

    return replace(claim, restrict=restrict) if symmetric or frozen else None


def _mirror(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each real number, where its twin is in the conjugate transpose, and with which sign."""
    parts = 2 if matrix.dtype.kind == "c" else 1
    positions = np.arange(matrix.size * parts).reshape(*matrix.shape, parts)
    return positions.swapaxes(-2, -3).ravel(), np.tile([1, -1][:parts], matrix.size)
