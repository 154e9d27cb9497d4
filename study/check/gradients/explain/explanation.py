"""What lies behind a decision: the mistake, the rule, the block. It never changes the outcome."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from study.check.gradients import contracts, custom_rules
from study.check.gradients.by_differences.measure import by_differences
from study.check.gradients.call import Call
from study.check.gradients.claim import Mode
from study.check.gradients.explain.diagnosis import diagnose
from study.check.gradients.explain.jacobian_blocks import is_transposed, wrong_blocks
from study.check.gradients.finding import Finding
from study.check.gradients.solver_tolerance import iterates
from study.check.mistakes import Mistake
from study.check.running.loop_limit import Endless
from study.check.verdict import Outcome
from study.errors import BadInput, CallFailed, described

MOST_GROUPS = 8  # of arrays, among which a large model's fault is looked for


def explained(finding: Finding, call: Call | None = None) -> Finding:
    """The finding with all that we can tell of its cause. An error of ours costs only that."""
    steps: list[Callable[[Finding], Finding]] = []
    if finding.decision.failed:
        finding = replace(finding, diagnosis=Mistake.UNKNOWN.told())
        steps = [_with_rule, _with_arrays, _with_mistake, _with_breach, partial(_with_blocks, call)]
    for step in [*steps, _with_loop]:
        try:
            finding = step(finding)
        except (BadInput, CallFailed, Endless):  # the user's code may refuse our further calls
            continue
        except Exception as error:
            finding = replace(finding, trouble=described(error))
    return finding


def _with_rule(finding: Finding) -> Finding:
    """With the hand-written rule that is wrong by itself, in which the mistake is clearest."""
    claim = finding.claim
    if claim is None or finding.rule:
        return finding
    if claim.mode is not Mode.GRADIENT:
        return replace(finding, rule=custom_rules.wrong_in_mode(claim))
    if not (claim.autodiff and claim.graph.has_rules):
        return finding
    if (alone := custom_rules.wrong_rule(claim, finding.decision.failed[0].point)) is None:
        return finding
    assert alone.claim is not None
    with alone.claim.function.surroundings:
        diagnosis = diagnose(alone.decision, alone.claim)
    return replace(finding, rule=alone.rule, diagnosis=diagnosis)


def _with_arrays(finding: Finding) -> Finding:
    """With more directions, if a large model's few don't tell which arrays are wrong."""
    claim, (first, *others) = finding.claim, finding.decision.failed
    if claim is None or finding.rule or not first.entries.are_directions:
        return finding
    if len(first.entries.names) >= min(MOST_GROUPS // 2, len(claim.entries.names)):
        return finding
    finer = by_differences(claim, first.point, first.obstacle, MOST_GROUPS)
    if finer is None or finer.gap <= finding.decision.tolerance:
        return finding
    shown = tuple(finer if each is first else each for each in finding.decision.measurements)
    decision = replace(finding.decision, measurements=shown, failed=(finer, *others))
    return replace(finding, decision=decision)


def _with_mistake(finding: Finding) -> Finding:
    if finding.mistake is not Mistake.UNKNOWN:
        return finding
    return replace(finding, diagnosis=diagnose(finding.decision, finding.claim))


def _with_breach(finding: Finding) -> Finding:
    """With any behaviour that accounts for the gap better than a formula does."""
    if (claim := finding.claim) is None:
        return finding
    if claim.mode is Mode.FORWARD and claim.first_order:
        breach = contracts.of_forward_rules(claim.first_order)
        return replace(finding, diagnosis=breach or finding.diagnosis)
    if claim.mode is Mode.GRADIENT and claim.autodiff and claim.graph.has_users_rules:
        if finding.mistake not in (Mistake.UNKNOWN, Mistake.STEP, Mistake.FACTOR):
            return finding
        breach = contracts.of_rules(claim, finding.decision)
        return replace(finding, diagnosis=breach or finding.diagnosis)
    is_by_hand = claim.mode in (Mode.GRADIENT, Mode.JACOBIAN) and not claim.autodiff
    if not (is_by_hand and (name := contracts.written_by_function(claim))):
        return finding
    if finding.mistake in (Mistake.UNKNOWN, Mistake.STEP):
        finding = replace(finding, diagnosis=Mistake.INPUTS_CHANGED.told(name=name))
    return replace(finding, written_to=name)


def _with_blocks(call: Call | None, finding: Finding) -> Finding:
    if call is None or finding.claim is None or finding.mode is not Mode.JACOBIAN:
        return finding
    if is_transposed(call, finding.claim):
        return replace(finding, diagnosis=Mistake.TRANSPOSED.told())
    point = finding.decision.failed[0].point
    return replace(finding, blocks=tuple(wrong_blocks(finding.claim, point, call.result_names)))


def _with_loop(finding: Finding) -> Finding:
    """A solver that stops early fails with a right rule, or is too coarse for differences."""
    is_open = finding.mistake is Mistake.UNKNOWN or finding.outcome is Outcome.INCONCLUSIVE
    is_wild = any(each.gap >= 1 for each in finding.decision.failed[:1])
    if finding.claim is None or is_wild or not is_open:
        return finding
    return replace(finding, has_loop=iterates(finding.claim, finding.decision.measurements[0]))
