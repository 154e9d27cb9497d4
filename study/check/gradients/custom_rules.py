"""Which hand-written rule is at fault in a wrong derivative."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from study.check.frameworks.autodiff import RuleCall
from study.check.gradients import modes
from study.check.gradients.by_differences.measure import by_differences
from study.check.gradients.claim import Claim, Mode
from study.check.gradients.decision import Decision, decide
from study.check.gradients.evidence import gather
from study.check.gradients.finding import Finding, WrongRule
from study.check.gradients.measurement import Point, Whose
from study.check.gradients.solver_tolerance import tolerance_for
from study.check.running import progress
from study.check.running.loop_limit import Endless
from study.check.running.source_lines import is_editable
from study.check.running.trees import is_float
from study.errors import BadInput, CallFailed

MOST_CALLS = 64  # of rules, that are looked at alone
MOST_KINDS = 4  # of calls of one rule, that are checked although the whole passes
SCREENED = 2000  # entries, from which on a rule must look wrong by differences to be replayed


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


def hidden_slip(claim: Claim, whole: Decision) -> Finding | None:
    """The failure of one of the user's rules alone, which the whole shows only as a small error.

    Where the whole has no error at the example, a rule may rely on its callers, which is no fault.
    """
    near = [each for each in whole.measurements if each.point.whose is not Whose.FURTHER]
    shows = any(each.gap or each.has_residue for each in near)
    if not (claim.graph.has_users_rules and shows):
        return None
    for call, own in of_each_kind(claim, only_users=True):
        with suppress(BadInput, CallFailed, Endless), own.function.surroundings:
            results = own.results(own.start)
            is_whole = np.array_equal(results, claim.results(claim.start)) and (
                own.entries.size == claim.entries.size
            )
            # A deep equilibrium layer hands on what a loop found, to give that its gradient.
            hands_on = whole.tolerance and np.array_equal(results, own.flat(own.start))
            if not (is_whole or hands_on) and (found := _failure_of(own)):
                return _blaming(claim, [call], own, found)
    return None


def wrong_rule(claim: Claim, point: Point) -> Finding | None:
    """The failure of the first rule that is wrong by itself, at a point where the whole fails."""
    calls = alone(claim, point)
    for call, own in calls:
        progress.report(f"the rule {call.name} alone")
        with suppress(BadInput, CallFailed, Endless), own.function.surroundings:
            if _failure_of(own):
                measurements = gather(own)
                decision = decide(measurements, tolerance_for(own, measurements))
                again = [x for x, one in calls if x.place == call.place and _failure_of(one)]
                return _blaming(claim, [call, *again], own, decision)
    return None


def wrong_in_mode(claim: Claim) -> WrongRule | None:
    """For a forward rule or a second derivative: the first rule that fails in that mode alone."""
    first, is_forward = claim.first_order, claim.mode is Mode.FORWARD
    for call, own in of_each_kind(first) if first and first.graph.has_rules else ():
        with suppress(BadInput, CallFailed, Endless), own.function.surroundings:
            if _failure_of((modes.forward_mode if is_forward else modes.second_order)(own)):
                return WrongRule(call.name, call.forward_place if is_forward else call.place)
    return None


def _failure_of(claim: Claim) -> Decision | None:
    """The decision at its example alone, if that is a FAIL.

    A rule that returns an argument which is held still means nothing without its caller.
    """
    results, held = claim.results(claim.start), np.delete(range(len(claim.values)), claim.varied)
    floats = (claim.start.flat([k]) for k in held if is_float(claim.values[k]))
    if any(np.array_equal(results, each) for each in floats):
        return None
    if claim.entries.size >= SCREENED:
        rough = by_differences(claim, claim.start, "", groups=1)
        if rough is None or not (rough.gap or rough.has_residue):
            return None
    measurements = gather(claim, go_further=False)
    decision = decide(measurements, tolerance_for(claim, measurements))
    return decision if decision.failed else None


def _blaming(whole: Claim, calls: list[RuleCall], own: Claim, decision: Decision) -> Finding:
    finding = Finding(own, decision)
    rule = WrongRule(calls[0].name, calls[0].place, harmed(whole, calls, finding.wrong_by))
    return replace(finding, rule=rule)


def harmed(claim: Claim, calls: list[RuleCall], wrong_by: Sequence[str]) -> tuple[str, ...]:
    """All that feeds the arguments by which these calls of one rule are wrong."""
    sources = set[int]()
    for call in calls:
        wrong = [k for k in call.fed_by if call.names[k] in wrong_by] or list(call.fed_by)
        sources.update(*(call.fed_by[k] for k in wrong))
    return tuple(claim.names[k] for k in sorted(sources))
