"""Which points a claim is tried at, and by which evidence. The user's own point decides."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np

from study.check.exact import branches
from study.check.exact.iteration import has_arrived
from study.check.exact.tape import MOST_WORK, Unaffordable
from study.check.gradients import degenerate, points
from study.check.gradients.by_differences.conventions import by_conventions
from study.check.gradients.by_differences.measure import by_differences
from study.check.gradients.by_differences.screen import Look, look_at
from study.check.gradients.by_replay.measure import MUCH_WORK, by_replay, by_replay_after
from study.check.gradients.by_replay.real_run import Misread
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Entries, Measurement, Point, Whose
from study.check.gradients.points import limited
from study.check.running import progress
from study.check.running.loop_limit import Endless
from study.check.running.trees import length
from study.check.tolerances import ESTIMATE_MARGIN, LARGE_MODEL, SOLVER_GAP
from study.check.verdict import Evidence
from study.errors import BadInput, CallFailed, Degenerate, Unreplayable


def gather(claim: Claim, go_further: bool = True) -> list[Measurement]:
    """The measurements at the example, beside it if need be, and then at further points."""
    found = near(claim, claim.start)
    if len(found) == 1 and not found[0].gap and _may_hide_all(claim, found[0]):
        found += _one_of_ours(claim, points.beside(claim, claim.start), found[0])
    if not go_further or _fails_at_great_cost(claim, found[0]):
        return found
    return found + _further(claim, found)


def _fails_at_great_cost(claim: Claim, first: Measurement) -> bool:
    """Whether further points could only help to name the mistake, and would take seconds."""
    is_large = first.replay is not None and first.replay.tape.work > MOST_WORK / 8
    return is_large and first.gap > max(SOLVER_GAP, claim.options.rtol)


def near(claim: Claim, point: Point) -> list[Measurement]:
    """The measurements at the point and, if it tells too little, just beside it."""
    progress.report(f"replaying it in exact arithmetic at {point.name}")
    try:
        found = _near_by_replay(claim, point)
    except Degenerate as obstacle:
        found = _around_degenerate(claim, point, str(obstacle))
    except Unreplayable as obstacle:
        found = _near_by_differences(claim, point, str(obstacle))
        if isinstance(obstacle, Misread) and any(each.gap for each in found):
            degenerate.refuse_if_arbitrary(claim, point)
    if not found:
        raise _without_value(claim, point)
    return found


def _without_value(claim: Claim, point: Point) -> BadInput:
    results, at = claim.results(point), f"at {point.name}"
    if not len(results):
        return BadInput(
            f"The function's result is empty {at}, so there is no derivative to check. "
            "Give an example at which it returns some numbers."
        )
    what = f"The function has no finite value {at}"
    if np.isfinite(results).any() and len(nan := np.flatnonzero(np.isnan(results))):
        names = [f"results[{k}]" for k in range(len(point.incoming))]
        first = Entries.of(names if names[1:] else ["result"], point.incoming).label(nan[0])
        what = f"The function is NaN {at} in {len(nan)} of {len(results)} entries, first in {first}"
    return BadInput(f"{what}. Give an example inside its domain.")


def _near_by_replay(claim: Claim, point: Point) -> list[Measurement]:
    if (first := by_replay(claim, point)) is None:
        if np.isfinite(claim.results(point)).all():
            raise Unreplayable("exact arithmetic can't pin its slope down here")
        return []
    if first.is_telling or first.gap:
        return [first]
    found = [first, *_one_of_ours(claim, points.beside(claim, point), first)]
    if not any(each.is_telling or each.gap or each.is_unstable() for each in found):
        raise Unreplayable("its replay is too blunt to tell")
    return found


def _near_by_differences(claim: Claim, point: Point, obstacle: str) -> list[Measurement]:
    if (first := _by_differences(claim, point, obstacle)) is None:
        return []
    if first.gap or (first.is_telling and first.finite):
        return [first]
    return [first, *_one_of_ours(claim, points.beside(claim, point), first)]


def _by_differences(claim: Claim, point: Point, obstacle: str) -> Measurement | None:
    """A documented convention is no fault, so it is the truth where the plain one is not met."""
    groups = 1 if point.whose is Whose.FURTHER and claim.has_loop else None  # it may be stiff there
    found = None if claim.graph.frozen_rows else by_differences(claim, point, obstacle, groups)
    is_in_doubt = claim.graph.frozen_rows or (found and (found.gap or not found.finite))
    if is_in_doubt:
        documented = by_conventions(claim, point)
        return (
            by_differences(documented or claim, point, obstacle)
            if documented or not found
            else found
        )
    return found


def _may_hide_all(claim: Claim, measured: Measurement) -> bool:
    """At zeros, or where the gradient is zero, nearly any formula is right."""
    return not measured.true.any() or not any(claim.values[k].any() for k in claim.varied)


def _around_degenerate(claim: Claim, point: Point, obstacle: str) -> list[Measurement]:
    """Differences at the point, and a replay beside it, which may accuse but proves nothing."""
    estimated, beside = by_conventions(claim, point) or claim, None
    first = by_differences(estimated, point, obstacle)
    with suppress(CallFailed, Endless, Degenerate), limited(claim):
        try:
            beside = by_replay(claim, degenerate.beside(claim, point))
        except Degenerate:
            raise
        except Unreplayable:  # as when kernels of two precisions choose other signs
            beside = by_differences(estimated, degenerate.beside(estimated, point), obstacle)
    if first is None or beside is None:
        return _near_by_differences(claim, point, obstacle)
    if first.gap and degenerate.is_kink(claim, first, beside.size):
        first = replace(first, kinks=(), doubt=first.doubt + np.inf)
    if beside.evidence is Evidence.PROOF and not beside.gap:
        beside = replace(beside, evidence=Evidence.OUTPUT, obstacle=obstacle)
    return [first, beside]


def _further(claim: Claim, known: list[Measurement]) -> list[Measurement]:
    first, found = next((each for each in known if each.replay), known[0]), list[Measurement]()
    on_ties = first.replay is not None and (bool(first.replay.ties) or first is not known[0])
    has_second_look = False
    for point in filter(claim.is_made_at, _further_points(claim, first)):
        if on_ties and claim.flat(point).any():  # a multiple is on the same ties
            point = points.beside(claim, point)
        if (look := _quick_look(claim, point, first)) is Look.ODD:
            found += _one_of_ours(claim, point, first)
        has_second_look |= look is Look.RIGHT or any(x.is_telling or x.gap for x in found)
        if has_second_look and not _more_to_learn(known + found):
            break
    return found


def _quick_look(claim: Claim, point: Point, first: Measurement) -> Look:
    """A rule that someone wrote is measured at every point; a framework's, where it looks odd."""
    if claim.graph.may_never_end:  # a compiled loop, which only a replay can break off
        return Look.ODD
    with suppress(CallFailed, Endless):
        if claim.is_frameworks_own and claim.dtype == np.float64 and not first.gap:
            with limited(claim):
                return look_at(claim, point)
        if first.replay and first.replay.tape.work > MUCH_WORK:  # a solver that diverges is slow
            with limited(claim):
                return Look.BLANK if np.isnan(claim.results(point)).any() else Look.ODD
    return Look.ODD


def _further_points(claim: Claim, first: Measurement) -> Iterable[Point]:
    """None where one could set off a loop that we can't interrupt. A large model gets just one."""
    is_unseen = first.replay is None
    if is_unseen and claim.function.surroundings.has_numba and claim.may_never_end:
        return []
    if is_unseen and claim.entries.size > LARGE_MODEL:
        return filter(None, [points.at_random(claim)])
    return points.further(claim)


def _one_of_ours(claim: Claim, point: Point, first: Measurement) -> list[Measurement]:
    """Its measurement; none, if it is outside the function's domain or a loop never ends there."""
    progress.report(f"trying {point.name}")
    is_straight = first.evidence is Evidence.PROOF and not _has_branches(first)
    with (
        suppress(CallFailed, Endless, Unaffordable, Degenerate),
        nullcontext() if is_straight else limited(claim),
    ):
        return _like(first, claim, point)
    return []


def _like(first: Measurement, claim: Claim, point: Point) -> list[Measurement]:
    """The measurement by the evidence that `first` had, or else by differences."""
    obstacle, replayed = first.obstacle, None
    if first.replay is not None:
        try:
            replayed = by_replay_after(first, claim, point)
        except (Unaffordable, Degenerate):
            raise
        except Unreplayable as error:
            obstacle = str(error)
        else:
            if replayed is None or not _is_inside_domain(replayed, first):
                return []
            if not (point.whose is Whose.FURTHER and replayed.kinks == () and replayed.at.any()):
                return [_noting_convergence(replayed, replayed, first)]
            obstacle = "its replay is too blunt to tell"
    if (found := _by_differences(claim, point, obstacle)) is None:
        return []
    if found.gap and point.whose is Whose.FURTHER:
        found = replace(found, guarded=_is_singular(claim, found))
    # Where only this point can't be replayed, it may accuse but takes no proof away.
    if first.replay is None or point.whose is Whose.BESIDE or found.gap:
        return [_noting_convergence(found, replayed, first)]
    return [replayed] if replayed else []


def _is_singular(claim: Claim, found: Measurement) -> bool:
    """Whether a gap by differences comes of a corner or of rounding, as a replay would have shown.

    A wrong branch is wrong beside the point too. And a framework's own rules are linear in the
    incoming gradient, so what changes when that is tripled is rounding.
    """
    if claim.is_frameworks_own:
        tripled = found.point.with_incoming([3 * each for each in found.point.incoming])
        noise = claim.received(tripled) / 3 - claim.received(found.point)
        if ESTIMATE_MARGIN * length(noise) > length(found.error[found.off]):
            return True
    beside = _by_differences(claim, points.beside(claim, found.point), found.obstacle)
    return beside is not None and not beside.gap and (beside.is_telling or claim.is_frameworks_own)


def _noting_convergence(
    found: Measurement, replayed: Measurement | None, first: Measurement
) -> Measurement:
    """`found`, with whether a loop has converged there, if one has there or at `first`."""
    if not (found.gap and replayed):
        return found
    here, usually = (
        each.replay is not None and has_arrived(each.replay.tape, each.replay.function_steps)
        for each in (replayed, first)
    )
    return replace(found, has_converged=here) if here or usually else found


def _is_inside_domain(measurement: Measurement, first: Measurement) -> bool:
    """Outside its domain a function may return infinity, or a huge constant in its place."""
    assert measurement.replay is not None and first.replay is not None
    here, usual = (each.tape.floats(each.results) for each in (measurement.replay, first.replay))
    is_wall = not measurement.true.any() and np.abs(here).max() > 1e6 * (1 + np.abs(usual).max())
    return not (is_wall or (np.isinf(here) & np.isfinite(usual)).any())


def _more_to_learn(measurements: list[Measurement]) -> bool:
    """A formula with no branch that is right at two points of unlike size needs no third."""
    first = measurements[0]
    if first.replay is None:
        return True
    if first.replay.tape.work > MUCH_WORK:
        return bool(one_sided(measurements)) and not any(each.wrong.any() for each in measurements)
    is_unseen = first.evidence is not Evidence.PROOF
    return is_unseen or any(x.gap or x.replay is None or _has_branches(x) for x in measurements)


def _has_branches(measurement: Measurement) -> bool:
    assert measurement.replay is not None
    return any(branches.comparisons(measurement.replay.tape.steps))


def one_sided(measurements: Sequence[Measurement]) -> list[branches.Site]:
    """The comparisons on the user's lines that have always come out one way, guards apart."""
    seen: dict[branches.Site, set[float]] = defaultdict(set)
    for replay in (measurement.replay for measurement in measurements if measurement.replay):
        for step in branches.comparisons(replay.tape.steps):
            if branches.is_choice(step.operation):
                is_guard = branches.may_be_guard(replay.tape, step)
                seen[step.operation, step.turn] |= (
                    {-1, 1} if is_guard else set(np.unique(step.signs))
                )
    return [site for site, signs in seen.items() if len(signs & {-1, 1}) == 1]
