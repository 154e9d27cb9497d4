"""From one explicit call to its verdict: each claim in turn, with its evidence and its judge."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from study.check import behaviour, blame, closer_look, leniency, modes, wording
from study.check.blame import WrongRule
from study.check.call import Call, Returns
from study.check.claim import Claim, Mode
from study.check.diagnosis import diagnose
from study.check.frameworks import Library
from study.check.gather import gather
from study.check.judge import judge
from study.check.least_squares.second_look import probed
from study.check.least_squares.trials import Probing
from study.check.measurement import Measurement
from study.check.mistakes import Mistake
from study.check.verdict import Evidence, Outcome, Verdict
from study.errors import BadInput, CallFailed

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
    yield from _of_autodiff(claim) if claim.autodiff else _of_hand_written(call, claim)


def _of_autodiff(claim: Claim) -> Iterator[tuple[Mode, Verdict]]:
    # JAX can't go back through a while loop, and a rule may be written for forward mode alone.
    may_lack_reverse_mode = claim.graph.may_never_end or claim.graph.has_forward_rules
    if may_lack_reverse_mode and (failure := _failure_of(claim)):
        yield Mode.FORWARD, _without_reverse_mode(claim, failure)
        return
    yield Mode.GRADIENT, verdict_on(claim)
    if claim.graph.has_forward_rules:
        yield from ((Mode.FORWARD, verdict) for verdict in _of_forward_rules(claim))
    if claim.options.order > 1:
        verdict = _of_second_order(modes.second_order(claim))
        yield Mode.SECOND, closer_look.with_rule_found(verdict, claim, modes.second_order)


def _of_hand_written(call: Call, claim: Claim) -> Iterator[tuple[Mode, Verdict]]:
    verdict = verdict_on(claim, call.probing)
    if claim.mode is Mode.JACOBIAN and verdict.wrong_by:
        verdict = closer_look.with_blocks(verdict, call, claim)
    if verdict.wrong_by and (name := behaviour.written_by_function(claim)):
        verdict = closer_look.with_writing(verdict, claim, name)
    is_pair = call.returns is Returns.GRADIENT_AND_DIAGONAL
    yield claim.mode, closer_look.with_half(verdict, claim) if is_pair else verdict
    if claim.graph.has_rules and (of_rule := _of_own_backward(claim)):
        yield Mode.GRADIENT, of_rule
    if is_pair:
        yield from ((Mode.DIAGONAL, _of_diagonal(each)) for each in modes.diagonals(call, claim))
    if call.options.order > 1:
        yield Mode.SECOND, _of_second_order(modes.second_order_by_hand(call))


def verdict_on(claim: Claim, probing: Probing | None = None) -> Verdict:
    trials, skipped = probed(claim, probing) if probing else ([], [])
    claim.function.surroundings.put_back()
    if any(trial.misbehaviour for trial in trials):
        return judge(trials)
    is_by_hand = claim.mode in (Mode.GRADIENT, Mode.JACOBIAN) and not claim.autodiff
    if is_by_hand and (misbehaviour := behaviour.of_gradient(claim)):
        return wording.misbehaves(misbehaviour, claim.dtype, claim.mode.value)
    measurements = [*gather(claim, go_further=not trials), *trials]
    for measurement in measurements:
        measurement.bluntness *= claim.bluntness
    leniency.allow_rtol(claim, measurements)
    gaps = [f for f in measurements if f.fails or (f.suspect and not f.tolerated)]
    has_rules = claim.autodiff is not None and claim.mode is Mode.GRADIENT and claim.graph.has_rules
    if gaps:
        behaviour.refuse_if_random(claim)  # two draws may have been alike by chance
    if gaps and has_rules:
        is_slight = not any(f.fails for f in gaps) or leniency.is_solvers_gap(claim, measurements)
        if rule := blame.wrong_rule(claim, gaps[0], is_slight):
            verdict = _blaming(rule, claim, measurements)
            return _with_word_on_solvers(verdict, rule.claim, rule.measurements[0])
    leniency.allow_for_solver(claim, measurements)
    verdict = _with_word_on_solvers(judge(measurements, claim), claim, measurements[0])
    if verdict.outcome is Outcome.FAIL:
        return _explained_further(verdict, claim)
    if has_rules and (misuse := behaviour.of_backward_rules(claim)):
        return wording.misbehaves(misuse, claim.dtype, "backward rule")
    return verdict.adding(*(f"Not tried, as it would be too slow: {p.name}." for p in skipped))


def _with_word_on_solvers(verdict: Verdict, claim: Claim, first: Measurement) -> Verdict:
    """A solver that stops early fails with a right rule, or is too coarse for differences."""
    is_unexplained = verdict.mistake == Mistake.UNKNOWN.label
    if not (is_unexplained or verdict.outcome is Outcome.INCONCLUSIVE):
        return verdict
    if first.evidence is Evidence.BOUND or not leniency.iterates(claim, first):
        return verdict
    return verdict.adding(
        "The function has a loop. If that is a solver's, it may have stopped too early for this "
        "check: tighten its tolerance, or allow it more iterations, and check again."
    )


def _failure_of(claim: Claim) -> CallFailed | None:
    """What goes wrong when its derivative is asked for at the example, if anything does."""
    try:
        claim.received(claim.start)
    except CallFailed as failure:
        return failure
    return None


def _without_reverse_mode(claim: Claim, failure: CallFailed) -> Verdict:
    """A backward rule that is there, and raises an error, is not excused."""
    forward = modes.forward_mode(claim)
    is_lacking = claim.function.library is Library.JAX or isinstance(
        failure.__cause__, NotImplementedError
    )
    if claim.options.order > 1 or not is_lacking or _failure_of(forward):
        raise failure
    verdict = closer_look.with_rule_found(
        _of_forward_mode(forward, claim), claim, modes.forward_mode
    )
    reason = str(failure).rstrip(".")
    return verdict.adding(f"Only forward mode was checked, as reverse mode fails: {reason}.")


def _of_forward_rules(claim: Claim) -> Iterator[Verdict]:
    """Each rule is checked alone where the whole function has no forward mode.

    PyTorch lacks it for many operations, and in JAX one custom_vjp rules it out.
    """
    is_jax = claim.function.library is Library.JAX
    if is_jax and not _failure_of(whole := modes.forward_mode(claim)):
        yield closer_look.with_rule_found(_of_forward_mode(whole, claim), claim, modes.forward_mode)
        return
    for call, alone in blame.of_each_kind(claim, only_users=is_jax):
        if call.forward_place is None:
            continue
        with alone.function.surroundings:
            forward = modes.forward_mode(alone)
            if is_jax and _failure_of(forward):  # the custom_vjp is inside this very rule
                continue
            verdict = _of_forward_mode(forward, alone)
        if verdict.wrong_by:
            verdict = replace(verdict, wrong_by=blame.harmed(claim, [call], verdict.wrong_by))
        yield (
            verdict
            if verdict.passed
            else closer_look.with_rule(verdict, call.name, call.forward_place)
        )


def _of_forward_mode(claim: Claim, reverse: Claim) -> Verdict:
    verdict = verdict_on(claim)
    if verdict.wrong_by and (misuse := behaviour.of_forward_rules(reverse)):
        verdict = closer_look.with_mistake(verdict, claim, misuse)
    if claim.restrict is None:
        return verdict
    return verdict.adding(
        "Forward mode gives one slope at a time, so each array was moved along one random "
        "direction. Any entries shown are of the part of the gradient that lies along it."
    )


def _of_second_order(claim: Claim) -> Verdict:
    if failure := _failure_of(claim):
        raise BadInput(
            f"Autodiff has no second derivative of it: {str(failure).rstrip('.')}. "
            "Leave out the order to check only the first."
        ) from failure.__cause__
    verdict = verdict_on(claim)
    if verdict.mistake != Mistake.MISSING.label or claim.function.library is not Library.TORCH:
        return verdict
    return verdict.adding(
        "Autodiff sees no graph behind the gradient. Look for once_differentiable, a tensor kept "
        "outside save_for_backward, or autograd.grad without create_graph=True."
    )


def _of_diagonal(claim: Claim) -> Verdict:
    verdict = closer_look.with_half(verdict_on(claim), claim)
    if verdict.mistake not in (Mistake.TWO.label, Mistake.FACTOR.label):
        return verdict
    return verdict.adding(
        "Some objectives return a multiple of the diagonal on purpose, to take shorter steps. "
        "If yours does, check it without that factor."
    )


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


def _blaming(rule: WrongRule, claim: Claim, measurements: list[Measurement]) -> Verdict:
    """The whole is shown if its gap is beyond doubt. The mistake is clearest in the rule alone."""
    diagnosis = diagnose(rule.measurements, rule.claim)
    if any(measurement.fails for measurement in measurements):
        is_known = diagnosis.mistake is not Mistake.UNKNOWN
        verdict = judge(measurements, claim, diagnosis if is_known else None)
    else:
        verdict = judge(rule.measurements, rule.claim, diagnosis)
    harm = f"It harms the gradient by {wording.listed(rule.harmed)}."
    return replace(
        closer_look.with_rule(verdict, rule.call.name, rule.call.place, harm), wrong_by=rule.harmed
    )


def _explained_further(verdict: Verdict, claim: Claim) -> Verdict:
    libraries = {claim.function.library, claim.gradient.library} - {Library.NUMPY}
    if len(libraries) > 1 and verdict.mistake == Mistake.UNKNOWN.label:
        return verdict.adding(
            "The loss and the gradient are in different frameworks, where one name can mean two "
            "functions. To find the line where two losses part, call study.assert_same or run "
            "gradstudy diff."
        )
    return verdict
