"""From one explicit call to its verdict: each claim in turn, with its evidence and its judge."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from study.check import behaviour, blame, leniency, modes, wording
from study.check.blame import WrongRule
from study.check.call import Call, Returns
from study.check.claim import Claim, Mode
from study.check.diagnosis import diagnose
from study.check.finding import Finding
from study.check.frameworks import Library
from study.check.gather import gather
from study.check.judge import judge
from study.check.least_squares.second_look import probed
from study.check.least_squares.trials import Probing
from study.check.mistakes import Mistake
from study.check.verdict import Outcome, Verdict
from study.errors import BadInput, CallFailed

MOST_FORWARD_RULES = 8
WORST_FIRST = [Outcome.FAIL, Outcome.UNSTABLE, Outcome.INCONCLUSIVE, Outcome.PASS]


def check(call: Call) -> Verdict:
    """The verdict on the first claim, unless a later one is worse."""
    verdicts: list[tuple[Mode, Verdict]] = []
    try:
        for mode, verdict in _verdicts(call):
            verdicts.append((mode, verdict))
            if verdict.outcome is Outcome.FAIL:
                break
    except CallFailed as failure:
        raise BadInput(
            f"It failed at {call.example}: {str(failure).rstrip('.')}."
        ) from failure.__cause__
    _, verdict = min(verdicts, key=lambda each: WORST_FIRST.index(each[1].outcome))
    if verdict.passed:
        for mode in dict.fromkeys(mode for mode, _ in verdicts[1:]):
            proved = all(each.proved for own, each in verdicts if own is mode)
            how = "in exact arithmetic" if proved else "though that is not proved"
            verdict = verdict.adding(f"The {mode.value} is right too, {how}.")
        verdict = replace(verdict, proved=all(each.proved for _, each in verdicts))
    return _with_how(verdict, call)


def _with_how(verdict: Verdict, call: Call) -> Verdict:
    """Every verdict ends by saying how the function was called, and what was varied."""
    if call.assumes_least_squares and verdict.outcome is Outcome.FAIL:
        headline = f"with no loss given, it is held to least squares, and {verdict.headline}"
        verdict = replace(verdict, headline=headline).adding(
            "If it is the gradient of something else, give that function as the loss, or for "
            "least squares with no ½ give --loss mean or --loss sum."
        )
    varied = tuple(call.names[k] for k in call.function.varied)
    how = [call.description, f"Varied: {wording.listed(varied)}."]
    if call.held_still:
        how.append(f"Held still: {wording.listed(call.held_still)}.")
    verdict = verdict.adding(*call.notes, " ".join(how).strip())
    assumed = call.assumes_least_squares
    return replace(
        verdict, varied=varied, held_still=call.held_still, assumes_least_squares=assumed
    )


def _verdicts(call: Call) -> Iterator[tuple[Mode, Verdict]]:
    claim = modes.first_order(call)
    behaviour.refuse_if_random(claim)
    if claim.autodiff and (failure := _reverse_mode_fails(claim)):
        forward = list(_of_forward_rules(claim, is_only_way=True))
        if not forward or call.options.order > 1:
            raise failure
        note = f"Only forward mode was checked, as reverse mode fails: {failure}."
        yield from ((Mode.FORWARD, verdict.adding(note)) for verdict in forward)
        return
    yield claim.mode, verdict_on(claim, call.probing)
    if claim.autodiff:
        yield from ((Mode.FORWARD, verdict) for verdict in _of_forward_rules(claim))
    elif claim.graph.has_rules and (verdict := _of_own_backward(claim)):
        yield Mode.GRADIENT, verdict
    if call.returns is Returns.GRADIENT_AND_DIAGONAL:
        yield from ((Mode.DIAGONAL, verdict_on(each)) for each in modes.diagonals(call, claim))
    if call.options.order > 1:
        yield Mode.SECOND, verdict_on(modes.second_order(claim))


def verdict_on(claim: Claim, probing: Probing | None = None) -> Verdict:
    trials, skipped = probed(claim, probing) if probing else ([], [])
    claim.function.surroundings.put_back()
    if any(trial.misbehaviour for trial in trials):
        return judge(trials)
    is_by_hand = claim.mode in (Mode.GRADIENT, Mode.JACOBIAN) and not claim.autodiff
    if is_by_hand and (misbehaviour := behaviour.of_gradient(claim)):
        return wording.misbehaves(misbehaviour, claim.dtype, claim.mode.value)
    findings = [*gather(claim, go_further=not trials), *trials]
    leniency.allow_rtol(claim, findings)
    gaps = [f for f in findings if f.fails or (f.suspect and not f.tolerated)]
    has_rules = claim.autodiff is not None and claim.mode is Mode.GRADIENT and claim.graph.has_rules
    if gaps:
        behaviour.refuse_if_random(claim)  # two draws may have been alike by chance
    if gaps and has_rules:
        is_slight = not any(f.fails for f in gaps) or leniency.is_solvers_gap(claim, findings)
        if rule := blame.wrong_rule(claim, gaps[0].point, is_slight):
            return _blaming(rule, claim, findings)
    leniency.allow_for_solver(claim, findings)
    verdict = judge(findings, claim)
    if verdict.outcome is Outcome.FAIL:
        return _explained_further(verdict, claim, findings)
    if has_rules and (misuse := behaviour.of_backward_rules(claim)):
        return wording.misbehaves(misuse, claim.dtype, "backward rule")
    return verdict.adding(*(f"Not tried, as it would be too slow: {p.name}." for p in skipped))


def _reverse_mode_fails(claim: Claim) -> CallFailed | None:
    """JAX can't go back through a while loop, and a rule may be written for forward mode alone."""
    if not (claim.graph.may_never_end or claim.graph.has_forward_rules):
        return None
    try:
        claim.received(claim.start)
    except CallFailed as failure:
        return failure
    return None


def _of_forward_rules(claim: Claim, is_only_way: bool = False) -> Iterator[Verdict]:
    """PyTorch lacks forward mode for many operations, so there each rule is checked alone."""
    if claim.function.library is Library.JAX:
        if is_only_way or claim.graph.has_forward_rules:
            with suppress(CallFailed):  # a custom_vjp in it rules forward mode out
                yield verdict_on(modes.forward_mode(claim))
        return
    calls = blame.alone(claim, claim.start) if claim.graph.has_forward_rules else ()
    distinct = {blame.kind_of(call): (call, alone) for call, alone in calls if call.forward_place}
    for call, alone in list(distinct.values())[:MOST_FORWARD_RULES]:
        with alone.function.surroundings:
            verdict = verdict_on(modes.forward_mode(alone))
        if not verdict.passed:
            where = f"That is the forward rule of {call.name}, on {call.forward_place}."
            verdict = replace(_with_second(verdict, where), line=call.forward_place)
        yield verdict


def _with_second(verdict: Verdict, *lines: str) -> Verdict:
    """With these lines after its first, which is the advice."""
    return replace(verdict, lines=(*verdict.lines[:1], *lines, *verdict.lines[1:]))


def _of_own_backward(claim: Claim) -> Verdict | None:
    """A gradient asks a backward rule in its loss only for an incoming gradient of 1."""
    own = modes.reverse_mode(
        claim.names, claim.values, claim.function, claim.options, claim.example
    )
    with suppress(CallFailed):
        if (verdict := verdict_on(own)).outcome is Outcome.FAIL:
            return verdict.adding(
                "The gradient itself passes; the fault is in a backward rule of the loss."
            )
    return None


def _blaming(rule: WrongRule, claim: Claim, findings: list[Finding]) -> Verdict:
    """The whole is shown if its gap is beyond doubt. The mistake is clearest in the rule alone."""
    diagnosis = diagnose(rule.findings, rule.claim)
    if any(finding.fails for finding in findings):
        is_known = diagnosis.mistake is not Mistake.UNKNOWN
        verdict = judge(findings, claim, diagnosis if is_known else None)
    else:
        verdict = judge(rule.findings, rule.claim, diagnosis)
    place = rule.call.place
    where = f", on {place}" if place else ""
    line = (
        f"The fault is in the rule {rule.call.name}{where}. "
        f"It harms the gradient by {wording.listed(rule.harmed)}."
    )
    return replace(_with_second(verdict, line), line=place, wrong_by=rule.harmed)


def _explained_further(verdict: Verdict, claim: Claim, findings: list[Finding]) -> Verdict:
    if claim.mode is Mode.JACOBIAN:
        point = next((finding.point for finding in findings if finding.fails), claim.start)
        return _with_second(verdict, *blame.wrong_blocks(claim, point))
    libraries = {claim.function.library, claim.gradient.library} - {Library.NUMPY}
    if len(libraries) > 1 and verdict.mistake == Mistake.UNKNOWN.label:
        return verdict.adding(
            "The loss and the gradient are in different frameworks, where one name can mean two "
            "functions. To find the line where two losses part, call study.assert_same or run "
            "gradstudy diff."
        )
    return verdict
