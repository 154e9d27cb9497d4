"""Name the mistake: the first of the suspects whose undoing closes the gap."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from study.check.exact import branches
from study.check.gradients import constants
from study.check.gradients.by_differences.measure import by_differences
from study.check.gradients.claim import Claim, Mode
from study.check.gradients.decision import Decision
from study.check.gradients.evidence import near
from study.check.gradients.explain import patterns, undoing
from study.check.gradients.explain.least_squares import PATTERNS as OF_LEAST_SQUARES
from study.check.gradients.explain.patterns import Pattern
from study.check.gradients.explain.wrong_step import wrong_step
from study.check.gradients.measurement import Measurement
from study.check.gradients.solver_tolerance import iterates
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.source_lines import Place
from study.check.running.trees import length
from study.check.tolerances import SHARP
from study.check.verdict import Evidence
from study.errors import BadInput, CallFailed

MOST_OUTCOMES = 8  # of comparisons, that are tried in pairs


@np.errstate(all="ignore")
def diagnose(decision: Decision, claim: Claim | None = None) -> Diagnosis:
    """The mistake behind a FAIL. Measurements of one kind are read together."""
    failed, excused = decision.failed, [each for each, _ in decision.excused]
    ordered = [*failed, *(x for x in decision.measurements if x not in (*failed, *excused))]
    on_probes = [each for each in ordered if each.evidence is Evidence.BOUND]
    others = [x for x in ordered if x not in on_probes and (x in failed or x.is_telling)]
    for group, known in ((on_probes, OF_LEAST_SQUARES), (others, _patterns(claim))):
        tried = (pattern(group) for pattern in known if group and group[0] in failed)
        if diagnosis := next(filter(None, tried), None):
            return diagnosis
    return Mistake.UNKNOWN.told()


def _patterns(claim: Claim | None) -> list[Pattern]:
    def with_claim(*functions: Callable) -> list[Pattern]:
        return [partial(function, claim) for function in functions] if claim else []

    return [
        _slope_of_no_side,
        _cast,
        *with_claim(_incoming_ignored),
        undoing.stopped,
        *with_claim(_stopped_without_replay),
        _corners,
        *with_claim(constants.constant_left_out, constants.constant_cut_short),
        patterns.factor,
        patterns.conjugated,
        *with_claim(undoing.factor_not_conjugated, _incoming_not_conjugated),
        patterns.penalty,
        patterns.transposed,
        *with_claim(_single_precision),
        *with_claim(_incoming_mixed),
        partial(_where, claim),
    ]


def _where(claim: Claim | None, measurements: list[Measurement]) -> Diagnosis | None:
    """The step, the branch or the entry that is wrong.

    Deep in a network every entry leads to every branch, so there the step says the most.
    """
    step = wrong_step(claim, measurements[0]) if claim else None
    if step and step.right_until:
        return step.told()
    if claim and measurements[0].gap < SHARP and iterates(claim, measurements[0]):
        return None  # a solver's test for stopping is no branch to derive
    tried = (pattern(measurements) for pattern in (_branch, _two_branches, patterns.one_entry))
    return next(filter(None, tried), step.told() if step else None)


def _slope_of_no_side(measurements: list[Measurement]) -> Diagnosis | None:
    first = measurements[0]
    for j, low, high in (kink for kink in first.kinks or () if first.off[kink.entry]):
        numbers = {"low": low, "high": high, "received": first.received[j]}
        shown = {name: f"{value:.6g}" for name, value in numbers.items()}
        return Mistake.SLOPE_AT_KINK.told(entry=first.entries.label(j), at=None, **shown)
    return None


def _cast(measurements: list[Measurement]) -> Diagnosis | None:
    stability = measurements[0].stability
    if not (stability and stability.culprit and stability.cast is not None):
        return None
    operation = stability.culprit.operation
    mistake = Mistake.FLOAT32 if stability.cast == np.float32 else Mistake.LOW_PRECISION
    sign = f"The formula is right, but {operation} rounds to {stability.cast.name}."
    return mistake.told(operation.place, sign=sign)


def _stopped_without_replay(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """It is right once autodiff goes through the user's stops. Those are named."""
    first, autodiff = measurements[0], claim.autodiff
    if first.replay or autodiff is None or claim.mode is not Mode.GRADIENT:
        return None

    def mends(places: list[Place]) -> bool:
        function = autodiff.without_stops(claim.function, first.point.values, places)
        lifted = replace(claim, gradient=autodiff.pull_back(function, len(claim.values)))
        found = by_differences(lifted, first.point, "")
        return found is not None and found.is_telling and not found.gap

    return undoing.stops_to_blame(autodiff.stops(claim.function, first.point.values), mends)


def _incoming_ignored(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """What is wrong doesn't change when the incoming gradient does."""
    first = measurements[0]
    if not (claim.takes_incoming and first.finite):
        return None
    once = claim.received(first.point)
    other = first.point.with_incoming([-2 * each for each in first.point.incoming])
    fixed_part = (2 * once + claim.received(other)) / 3
    if first.entries.are_directions:
        is_ignored = length(fixed_part - once) <= claim.roundoff**0.5 * length(once)
    else:
        is_ignored = np.allclose(fixed_part[first.wrong], once[first.wrong], claim.roundoff**0.5, 0)
    return Mistake.INCOMING_IGNORED.told() if is_ignored and fixed_part.any() else None


def _incoming_mixed(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """It is right for an incoming gradient of ones. If one line reads only some, that is named."""
    point, replay = measurements[0].point, measurements[0].replay
    if not (claim.autodiff and len(point.weights) > 1):
        return None
    (even, *_) = near(claim, point.with_incoming([np.ones_like(x) for x in point.incoming]))
    is_sharp = even.resolution() < SHARP * measurements[0].gap
    if even.gap or not (is_sharp and even.true.any()):  # behind a softmax it is all zeros
        return None
    if replay and replay.formula is not None:
        is_read = branches.upstream(replay.tape, [replay.formula])[replay.weights]
        readers = (
            step.operation.place
            for step in replay.gradient_steps
            if any(np.isin(cells, replay.weights).any() for cells in step.inputs)
        )
        if not is_read.all() and (place := next(readers, None)):
            read = f" It reads only {is_read.sum()} of {len(is_read)}, on {place}, `{place.code}`."
            return Mistake.INCOMING_MIXED.told(place, read=read)
    return Mistake.INCOMING_MIXED.told(read="")


def _corners(measurements: list[Measurement]) -> Diagnosis | None:
    """It is wrong on a tie, and right at every point that has none."""
    wrong = [measurement for measurement in measurements if measurement.wrong.any()]
    if len(wrong) == len(measurements) or not all(f.replay and f.replay.ties for f in wrong):
        return None
    assert wrong[0].replay is not None
    operation = wrong[0].replay.ties[0].operation
    return Mistake.CORNERS.told(operation.place, operation=operation)


def _incoming_not_conjugated(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """A rule that multiplies by the slope, for its conjugate, is right between two conjugations."""
    point = measurements[0].point
    if not (claim.takes_incoming and any(measurements[0].entries.complex)):
        return None
    try:
        (other, *_) = near(claim, point.with_incoming([np.conj(x) for x in point.incoming]))
    except (BadInput, CallFailed):
        return None
    if other.entries.are_directions or measurements[0].entries.are_directions:
        return None
    true = patterns.conjugate_signs(other) * other.true
    if not patterns.explains(measurements[:1], lambda f: true - f.true, lambda _: other.doubt):
        return None
    return Mistake.CONJUGATE.told(sign="It is right but for a conjugate of the slope.")


def _single_precision(claim: Claim, measurements: list[Measurement]) -> Diagnosis | None:
    """Errors of float32's size in unseen code, which unlike a formula's jump with the last bits."""
    first = measurements[0]
    if first.evidence is not Evidence.OUTPUT or first.dtype != np.float64:
        return None
    if not 2.0**-32 < length(first.error) / first.size < 2.0**-18:
        return None
    nudged = claim.moved(first.point, "", first.at * (1 + 2.0**-17) + 2.0**-30, first.point.whose)
    try:
        (other, *_) = near(claim, nudged)
    except (BadInput, CallFailed):
        return None
    if other.error.shape != first.error.shape:
        return None
    if length(other.error - first.error) < length(first.error) / 10:
        return None
    return Mistake.FLOAT32.told(sign="The errors come and go as single precision's do.")


def _branch(measurements: list[Measurement]) -> Diagnosis | None:
    """Just the entries that lead to one outcome of the user's own comparison are wrong."""
    wrong = [(f, f.replay) for f in measurements if f.wrong.any()]
    right = [f.replay for f in measurements if not f.off.any() and f.true.any() and f.replay]
    if not right or not wrong[0][1]:
        return None
    harmless = [branches.outcomes(replay.tape.steps) for replay in right]
    for site, signs in branches.outcomes(wrong[0][1].tape.steps).items():
        for sign in signs.difference(*(each.get(site, ()) for each in harmless)):
            if branches.is_choice(site[0]) and all(
                replay
                and not (
                    f.wrong & ~branches.leading_to(replay.tape, site, sign, replay.varied)
                ).any()
                for f, replay in wrong
            ):
                return Mistake.BRANCH.told(site[0].place, operation=site[0])
    return None


def _two_branches(measurements: list[Measurement]) -> Diagnosis | None:
    """The wrong entries are those that meet two outcomes at once, as r < 0 and |r| > 1 are met."""
    replayed = [(f, f.replay) for f in measurements if f.replay and not f.replay.ties]
    if not replayed or not replayed[0][0].wrong.any():
        return None
    seen = branches.outcomes(replayed[0][1].tape.steps)
    outcomes = [(site, sign) for site in seen if branches.is_choice(site[0]) for sign in seen[site]]
    if len(outcomes) > MOST_OUTCOMES:
        return None
    wrong = np.concatenate([measurement.wrong for measurement, _ in replayed])
    meets = {
        outcome: np.concatenate(
            [branches.leading_to(replay.tape, *outcome, replay.varied) for _, replay in replayed]
        )
        for outcome in outcomes
    }
    for first, second in combinations(outcomes, 2):
        if not wrong.all() and np.array_equal(meets[first] & meets[second], wrong):
            (operation, _), _ = second
            return Mistake.BRANCH.told(operation.place, operation=operation)
    return None
