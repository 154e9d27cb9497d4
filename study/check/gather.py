"""Which points a claim is tried at, and by which evidence. The user's own point decides."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

import numpy as np

from study.check import degenerate, progress
from study.check.claim import Claim
from study.check.conduct import Endless, at_most, may_be_compiled
from study.check.estimate import LARGE, by_conventions, estimate
from study.check.exact import branches
from study.check.examine import MUCH_WORK, PATIENCE, examine, examine_after
from study.check.frameworks import Library
from study.check.margins import FAR_GAP, SOLVER_GAP, cancellation
from study.check.measurement import Measurement, Point, Whose
from study.check.trace.tape import Unaffordable
from study.check.trees import length, roundoff_of
from study.check.verdict import Evidence
from study.check.witness import Misread
from study.errors import BadInput, CallFailed, Degenerate, Unreplayable

FEWEST_LINES = 200_000  # of Python, that a point of ours may take in any case
FURTHER_ESTIMATES = 3
SECOND_LOOKS = 3  # beside a point with a gap, since a solver is noisier at some points than others
MOST_GROUPS = 8  # of arrays, among which a large model's fault is looked for


def gather(claim: Claim, go_further: bool = True) -> list[Measurement]:
    """The measurements at the example, beside it if need be, and then at further points."""
    measurements = near(claim, claim.start)
    if (
        len(measurements) == 1
        and not measurements[0].fails
        and _may_hide_all(claim, measurements[0])
    ):
        measurements += _one_of_ours(claim, claim.beside(claim.start), measurements[0])
    if go_further and not _stays_near(claim, measurements[0]):
        measurements += _further(claim, measurements)
    _leave_room_for_cancelling(measurements)
    size = max(
        measurement.size
        for measurement in measurements
        if measurement.point.whose is not Whose.FURTHER
    )
    for measurement in measurements:
        if measurement.point.whose is Whose.FURTHER and measurement.wrong.any():
            gap = length(measurement.error[measurement.wrong])
            measurement.excused = measurement.excused | (
                gap < FAR_GAP * np.fmax(measurement.size, size)
            )
    return measurements


def near(claim: Claim, point: Point) -> list[Measurement]:
    """At the point and, if it shows too little, just beside it."""
    progress.report(f"replaying it in exact arithmetic at {point.name}")
    try:
        first = examine(claim, point)
        if first is None and np.isfinite(claim.results(point)).all():
            raise Unreplayable("it is finite in floats, and has no slope in exact arithmetic")
    except Degenerate as obstacle:
        measurements = _around_degenerate(claim, point, str(obstacle))
    except Unreplayable as obstacle:
        measurements = _estimates(claim, point, str(obstacle))
        if isinstance(obstacle, Misread) and any(measurement.fails for measurement in measurements):
            degenerate.refuse_if_arbitrary(claim, point)
    else:
        measurements = [first] if first else []
        if first and not first.sharp and not (first.fails and first.evidence is Evidence.PROOF):
            measurements += _one_of_ours(claim, claim.beside(point), first)
        if first and not any(
            measurement.sharp or measurement.fails for measurement in measurements
        ):
            measurements = _if_they_tell_more(claim, measurements)
    if not measurements:
        raise BadInput(
            f"The function has no finite value at {point.name}. Give an example inside its domain."
        )
    return measurements


def _may_hide_all(claim: Claim, measurement: Measurement) -> bool:
    """At zeros, or where the gradient is zero, nearly any formula is right."""
    return not measurement.true.any() or not any(claim.values[k].any() for k in claim.varied)


def _if_they_tell_more(claim: Claim, blunt: list[Measurement]) -> list[Measurement]:
    """Estimates in place of replays that are too blunt, as they are inside a long bisection."""
    obstacle = "its replay turns on the last bits of a constant"
    estimates = _estimates(claim, blunt[0].point, obstacle) if blunt[0].finite else []
    return estimates if any(measurement.sharp for measurement in estimates) else blunt


def _around_degenerate(claim: Claim, point: Point, obstacle: str) -> list[Measurement]:
    """Differences at the point, and a replay beside it, which may accuse but proves nothing."""
    estimated, beside = by_conventions(claim, point) or claim, None
    first = estimate(estimated, point, obstacle)
    with suppress(CallFailed, Endless, Degenerate), limited(claim):
        try:
            beside = examine(claim, degenerate.beside(claim, point))
        except Degenerate:
            raise
        except Unreplayable:  # as when kernels of two precisions choose other signs
            beside = estimate(estimated, degenerate.beside(estimated, point), obstacle)
    if first is None or beside is None:
        return _estimates(claim, point, obstacle)
    if first.fails and degenerate.is_kink(claim, first, beside.size):
        first.kinks = []
    if beside.evidence is Evidence.PROOF and not beside.fails:
        beside.evidence, beside.obstacle = Evidence.OUTPUT, obstacle
    return [first, beside]


def _estimates(claim: Claim, point: Point, obstacle: str) -> list[Measurement]:
    """A difference across a kink looks like a slope, so a gap must show beside the point too."""
    if claim.graph.frozen_rows:
        claim = by_conventions(claim, point) or claim
    first = estimate(claim, point, obstacle)
    is_in_doubt = first is not None and (first.fails or not first.finite)
    if is_in_doubt and (documented := by_conventions(claim, point)):
        claim, first = documented, estimate(documented, point, obstacle)
    if first is None or (first.sharp and not first.fails and first.finite):
        return [first] if first else []
    second, is_cleared = _second_look(claim, first, obstacle)
    if second and first.fails and not second.fails and (is_cleared or point.whose is Whose.FURTHER):
        first.kinks = []
    elif second and second.fails and _needs_locating(claim, second):
        first = estimate(claim, point, obstacle, MOST_GROUPS) or first
        return [first, second] if first.fails else [second]
    return [first, second] if second else [first]


def _second_look(
    claim: Claim, first: Measurement, obstacle: str
) -> tuple[Measurement | None, bool]:
    """The measurement beside the `first`, and whether it is sharp enough to show that one's gaps.

    It need not show a gap that is as small as a solver's.
    """
    point, gaps = first.point, np.fmax(np.abs(first.error), SOLVER_GAP * first.size)
    second = None
    for _ in range(SECOND_LOOKS):
        point = replace(claim.beside(point), name=f"a point just beside {first.point.name}")
        with suppress(CallFailed, Endless), limited(claim):
            second = estimate(claim, point, obstacle)
        if not second or not second.sharp or second.fails:
            break
        if (second.doubt < gaps)[first.wrong].all():
            return second, True
    return second, False


def _needs_locating(claim: Claim, measurement: Measurement) -> bool:
    """A single direction doesn't tell which arrays are wrong, unless a rule can be blamed."""
    has_rules = claim.autodiff is not None and claim.graph.has_rules
    return len(measurement.true) == 1 and len(claim.entries.blocks) > 1 and not has_rules


def _further(claim: Claim, known: list[Measurement]) -> list[Measurement]:
    first, found = next((f for f in known if f.replay), known[0]), list[Measurement]()
    on_ties = first.replay is not None and (bool(first.replay.ties) or first is not known[0])
    for point in filter(claim.is_made_at, claim.further()):
        if on_ties and claim.flat(point).any():  # a multiple is on the same ties
            point = claim.beside(point)
        found += _one_of_ours(claim, point, first)
        if not _more_to_learn(known + found):
            break
    return found


def _one_of_ours(claim: Claim, point: Point, first: Measurement) -> list[Measurement]:
    """Nothing, if the point is outside the function's domain or its loop never ends there."""
    progress.report(f"trying {point.name}")
    obstacle = first.obstacle
    is_straight = first.evidence is Evidence.PROOF and not _has_branches(first)
    with (
        suppress(CallFailed, Endless, Unaffordable, Degenerate),
        nullcontext() if is_straight else limited(claim),
    ):
        if first.replay is not None:
            try:
                measurement = examine_after(first, claim, point)
                return (
                    [measurement] if measurement and _is_inside_domain(measurement, first) else []
                )
            except (Unaffordable, Degenerate):
                raise
            except Unreplayable as error:
                obstacle = str(error)
        measurements = _estimates(claim, point, obstacle)
        # Where only this point can't be replayed, it may accuse but takes no proof away.
        counts = first.replay is None or point.whose is Whose.BESIDE
        return [
            f
            for f in measurements
            if f.kinks is None and (counts or all(f.fails for f in measurements))
        ]
    return []


def _is_inside_domain(measurement: Measurement, first: Measurement) -> bool:
    """Outside its domain a function may return infinity, or a huge constant in its place."""
    assert measurement.replay is not None and first.replay is not None
    here, usual = (each.tape.floats(each.results) for each in (measurement.replay, first.replay))
    is_wall = not measurement.true.any() and np.abs(here).max() > 1e6 * (1 + np.abs(usual).max())
    return not (is_wall or (np.isinf(here) & np.isfinite(usual)).any())


def limited(claim: Claim) -> AbstractContextManager:
    """Python code at a point of ours may run far longer than at the example, but not for ever."""
    if may_be_compiled() and claim.gradient_conduct.compiled:  # it would compile our counting too
        return nullcontext()
    return at_most(FEWEST_LINES + PATIENCE * claim.gradient_conduct.lines)


def _stays_near(claim: Claim, first: Measurement) -> bool:
    """Whether a far point could set off a loop that we can't interrupt, or would decide nothing."""
    is_unseen, has_numba = first.replay is None, claim.function.surroundings.has_numba
    if is_unseen and (has_numba or claim.entries.size > LARGE or claim.has_loop):
        return True
    return claim.function.library is Library.JAX and claim.graph.may_never_end


def _more_to_learn(measurements: list[Measurement]) -> bool:
    """A formula with no branch that is right at two points of unlike size needs no third."""
    first = measurements[0]
    further = [f for f in measurements if f.point.whose is Whose.FURTHER and (f.sharp or f.fails)]
    if first.replay is None:
        return len(further) < FURTHER_ESTIMATES
    if not further:
        return True
    if first.replay.tape.work > MUCH_WORK:
        return bool(one_sided(measurements)) and not any(
            measurement.fails for measurement in measurements
        )
    is_unseen = first.evidence is not Evidence.PROOF
    return is_unseen or any(f.fails or f.replay is None or _has_branches(f) for f in measurements)


def _has_branches(measurement: Measurement) -> bool:
    assert measurement.replay is not None
    return any(branches.comparisons(measurement.replay.tape.steps))


def one_sided(measurements: Sequence[Measurement]) -> list[branches.Site]:
    """The comparisons on the user's lines that have always come out one way, guards apart."""
    seen: dict[branches.Site, set[float]] = defaultdict(set)
    for replay in (measurement.replay for measurement in measurements if measurement.replay):
        for step in branches.comparisons(replay.tape.steps):
            if branches.is_choice(step.operation):
                is_guard = branches.beyond_guard(replay.tape, step)
                seen[step.operation, step.turn] |= (
                    {-1, 1} if is_guard else set(np.unique(step.signs))
                )
    return [site for site, signs in seen.items() if len(signs & {-1, 1}) == 1]


def _leave_room_for_cancelling(measurements: list[Measurement]) -> None:
    """Unseen code may cancel terms as large as the gradient ever gets, as 1 − tanh² does."""
    unseen = [
        measurement
        for measurement in measurements
        if measurement.evidence is Evidence.OUTPUT and measurement.off.any()
    ]
    sizes = [np.abs(f.true).max() for f in measurements if unseen and np.isfinite(f.true).all()]
    for measurement in unseen:
        floor = cancellation(roundoff_of(measurement.dtype)) * max(sizes, default=0)
        measurement.doubt = measurement.doubt + floor
