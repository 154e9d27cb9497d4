"""From one explicit call to its verdict: each claim is measured, decided, and then explained."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from study.check.frameworks import Library
from study.check.gradients import contracts, custom_rules, modes
from study.check.gradients.call import Call, Returns
from study.check.gradients.claim import Claim, Mode
from study.check.gradients.decision import Decision, decide
from study.check.gradients.evidence import gather
from study.check.gradients.explain.explanation import explained
from study.check.gradients.finding import Finding, WrongRule
from study.check.gradients.least_squares.probing import probed
from study.check.gradients.least_squares.trials import Probing
from study.check.gradients.measurement import Measurement
from study.check.gradients.solver_tolerance import tolerance_for
from study.check.gradients.wording import verdicts
from study.check.mistakes import Diagnosis
from study.check.verdict import Outcome, Verdict
from study.errors import BadInput, CallFailed


def check(call: Call) -> Verdict:
    """The verdict on the first claim, unless a later one is worse."""
    findings: list[Finding] = []
    try:
        for finding in _findings(call):
            findings.append(explained(finding, call))
            if finding.outcome is Outcome.FAIL:
                break
    except CallFailed as failure:
        raise BadInput(
            f"It failed at {call.example}: {str(failure).rstrip('.')}."
        ) from failure.__cause__
    return verdicts.of_call(call, findings)


def verdict_on(claim: Claim) -> Verdict:
    """The verdict on a single claim."""
    return verdicts.of_finding(explained(_finding_on(claim)))


def judge(measurements: Sequence[Measurement], claim: Claim | None = None) -> Verdict:
    """The verdict on measurements that have been made already, with no tolerance."""
    return verdicts.of_finding(explained(Finding(claim, decide(measurements))))


def _findings(call: Call) -> Iterator[Finding]:
    claim = modes.first_order(call)
    contracts.refuse_if_random(claim)
    yield from _of_autodiff(claim) if claim.autodiff else _of_hand_written(call, claim)


def _of_autodiff(claim: Claim) -> Iterator[Finding]:
    # JAX can't go back through a while loop, and a rule may be written for forward mode alone.
    may_lack_reverse_mode = claim.graph.may_never_end or claim.graph.has_forward_rules
    if may_lack_reverse_mode and (failure := claim.failure):
        yield _without_reverse_mode(claim, failure)
        return
    yield _finding_on(claim)
    if claim.graph.has_forward_rules:
        yield from _of_forward_rules(claim)
    if claim.options.order > 1:
        yield _of_second_order(modes.second_order(claim))


def _of_hand_written(call: Call, claim: Claim) -> Iterator[Finding]:
    yield _finding_on(claim, call.probing)
    if claim.graph.has_rules:
        yield from _of_losses_rules(claim)
    if call.returns is Returns.GRADIENT_AND_DIAGONAL:
        yield from map(_finding_on, modes.diagonals(call, claim))
    if call.options.order > 1:
        yield _of_second_order(modes.second_order_by_hand(call))


def _finding_on(claim: Claim, probing: Probing | None = None) -> Finding:
    trials, skipped = probed(claim, probing) if probing else ([], [])
    claim.function.surroundings.put_back()
    if any(trial.misbehaviour for trial in trials):
        return Finding(None, decide(trials))
    is_by_hand = claim.mode in (Mode.GRADIENT, Mode.JACOBIAN) and not claim.autodiff
    if is_by_hand and (breach := contracts.of_gradient(claim)):
        return _in_breach(claim, breach)
    measurements = [*gather(claim, go_further=not trials), *trials]
    decision = decide(measurements, tolerance_for(claim, measurements))
    if decision.failed:
        contracts.refuse_if_random(claim)  # two draws may have been alike by chance
    elif claim.autodiff and claim.mode is Mode.GRADIENT and claim.graph.has_rules:
        if slip := custom_rules.hidden_slip(claim, decision):
            return slip
        if breach := contracts.of_rules(claim, decision):
            return _in_breach(claim, breach)
    return Finding(claim, decision, skipped=tuple(probe.name for probe in skipped))


def _in_breach(claim: Claim, breach: Diagnosis) -> Finding:
    return Finding(claim, Decision(Outcome.FAIL), breach)


def _without_reverse_mode(claim: Claim, failure: CallFailed) -> Finding:
    """The finding on forward mode. A backward rule that is there, and raises, is not excused."""
    forward = modes.forward_mode(claim)
    is_lacking = claim.function.library is Library.JAX or isinstance(
        failure.__cause__, NotImplementedError
    )
    if claim.options.order > 1 or not is_lacking or forward.failure:
        raise failure
    return replace(_finding_on(forward), no_reverse_mode=str(failure).rstrip("."))


def _of_forward_rules(claim: Claim) -> Iterator[Finding]:
    """Each rule is checked alone where the whole function has no forward mode.

    PyTorch lacks it for many operations, and in JAX one custom_vjp rules it out.
    """
    is_jax = claim.function.library is Library.JAX
    if is_jax and not (whole := modes.forward_mode(claim)).failure:
        yield _finding_on(whole)
        return
    for call, alone in custom_rules.of_each_kind(claim, only_users=is_jax):
        if call.forward_place is None:
            continue
        with alone.function.surroundings:
            forward = modes.forward_mode(alone)
            if is_jax and forward.failure:  # the custom_vjp is inside this very rule
                continue
            finding = _finding_on(forward)
        if finding.outcome is not Outcome.PASS:
            harmed = (
                custom_rules.harmed(claim, [call], finding.wrong_by) if finding.wrong_by else ()
            )
            finding = replace(finding, rule=WrongRule(call.name, call.forward_place, harmed))
        yield finding


def _of_second_order(claim: Claim) -> Finding:
    if failure := claim.failure:
        raise BadInput(
            f"Autodiff has no second derivative of it: {str(failure).rstrip('.')}. "
            "Leave out the order to check only the first."
        ) from failure.__cause__
    return _finding_on(claim)


def _of_losses_rules(claim: Claim) -> Iterator[Finding]:
    """The failure of a backward rule in the loss, which its gradient asks only about a 1."""
    own = modes.reverse_mode(
        claim.names, claim.values, claim.function, claim.options, claim.example
    )
    with suppress(CallFailed):
        if (finding := _finding_on(own)).outcome is Outcome.FAIL:
            yield replace(finding, is_of_losses_rule=True)
