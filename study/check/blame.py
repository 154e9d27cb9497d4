"""Which hand-written rule is at fault in a wrong derivative."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from study.check import leniency, modes, progress
from study.check.claim import Claim
from study.check.conduct import Endless
from study.check.estimate import estimate
from study.check.frameworks.autodiff import RuleCall
from study.check.gather import gather, near
from study.check.margins import SHARP
from study.check.measurement import Measurement, Point, Whose
from study.check.trace.places import is_editable
from study.check.trees import is_float
from study.errors import BadInput, CallFailed

MOST_CALLS = 64  # of rules, that are looked at alone
MOST_KINDS = 4  # of calls of one rule, that are checked in a further mode
SCREENED = 2000  # entries, from which on a rule must look wrong by differences to be replayed


@dataclass(frozen=True)
class WrongRule:
    call: RuleCall
    claim: Claim  # about the rule alone
    measurements: list[Measurement]
    harmed: tuple[str, ...]  # the arguments and parameters of the whole whose gradients it spoils


def alone(claim: Claim, point: Point, only_users: bool = False) -> Iterator[tuple[RuleCall, Claim]]:
    """Each call of a hand-written rule, on the inputs that it got. Unlike calls come first."""
    assert claim.autodiff is not None
    try:
        calls = claim.autodiff.rule_calls(claim.function, point.values)
    except CallFailed:  # which loses only the blame
        calls = []
    finally:
        claim.function.surroundings.put_back()
    calls = [call for call in calls if not only_users or is_editable(call.place)]
    seen = Counter[Any]()

    def likes_before(call: RuleCall) -> tuple[int, int]:
        seen.update([kind_of(call), call.name])
        return seen[kind_of(call)], seen[call.name]

    for call in sorted(calls, key=likes_before)[:MOST_CALLS]:
        program = replace(call.program, guard=claim.function.guard)
        where = f"the values that reach it from {point.name}"
        yield call, modes.reverse_mode(call.names, call.values, program, claim.options, where)


def of_each_kind(claim: Claim, only_users: bool = False) -> Iterator[tuple[RuleCall, Claim]]:
    """A few unlike calls of each rule at the example."""
    kinds: dict[tuple, set[tuple]] = defaultdict(set)
    for call, own in alone(claim, claim.start, only_users):
        known = kinds[call.name, call.place]
        if kind_of(call) not in known and len(known) < MOST_KINDS:
            known.add(kind_of(call))
            yield call, own


def kind_of(call: RuleCall) -> tuple:
    """Calls of one kind have the same rule, shapes and settings."""
    forms = (x.shape if is_float(x) else repr(x)[:80] for x in call.values)
    return call.name, call.place, *forms


def wrong_rule(claim: Claim, whole: Measurement, is_slight: bool) -> WrongRule | None:
    """The first rule that is wrong by itself, at a point where the `whole` has a gap.

    A library's rule may rely on its callers, so it is not blamed for a gap that `is_slight`.
    """
    if is_slight and not claim.graph.has_users_rules:
        return None
    point = whole.point
    calls = alone(claim, point, only_users=is_slight)
    for call, own in calls:
        progress.report(f"the rule {call.name} alone")
        with suppress(BadInput, CallFailed, Endless), own.function.surroundings:
            if not looks_wrong(own):
                continue
            measurements = gather(own)
            leniency.allow_rtol(own, measurements)
            leniency.allow_for_solver(own, measurements)
            wrong = [f for f in measurements if f.fails and f.point.whose is not Whose.FURTHER]
            is_far_solver = point.whose is Whose.FURTHER and leniency.iterates(own, measurements[0])
            if wrong and not is_far_solver and not _stands_for_loop(claim, whole, own, wrong[0]):
                again = [
                    each for each, one in calls if each.place == call.place and looks_wrong(one)
                ]
                return WrongRule(
                    call, own, measurements, harmed(claim, [call, *again], wrong[0].wrong_by)
                )
    return None


def _stands_for_loop(claim: Claim, whole: Measurement, own: Claim, wrong: Measurement) -> bool:
    """Whether the rule only hands on what a loop outside it found, to give that its gradient.

    A deep equilibrium layer does so. Such a rule is far off alone, and the whole is not.
    """
    if wrong.gap <= max(SHARP, whole.gap / SHARP) or not leniency.iterates(claim, whole):
        return False
    arguments = list(filter(is_float, own.values))
    results = own.function.results(own.values)
    return all(any(np.array_equal(y, x) for x in arguments) for y in results)


def looks_wrong(claim: Claim) -> bool:
    if claim.entries.size < SCREENED:
        measurements = near(claim, claim.start)
        if not any(measurement.fails for measurement in measurements):
            return False
        return measurements[0].replay is not None or not leniency.is_solvers_gap(
            claim, measurements
        )
    measurement = estimate(claim, claim.start, "", groups=1)
    return bool(measurement and (measurement.fails or measurement.suspect))


def harmed(claim: Claim, calls: list[RuleCall], wrong_by: Sequence[str]) -> tuple[str, ...]:
    """All that feeds the arguments by which these calls of one rule are wrong."""
    sources = set[int]()
    for call in calls:
        wrong = [k for k in call.fed_by if call.names[k] in wrong_by] or list(call.fed_by)
        sources.update(*(call.fed_by[k] for k in wrong))
    return tuple(claim.names[k] for k in sorted(sources))
