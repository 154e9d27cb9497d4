"""A failure, with the rule, the block or the mistake that a further look finds at fault."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from study.check import blame, wording
from study.check.blocks import is_transposed, wrong_blocks
from study.check.call import Call
from study.check.claim import Claim, Mode
from study.check.conduct import Endless
from study.check.mistakes import Diagnosis, Mistake
from study.check.trace.places import Place
from study.check.verdict import Outcome, Verdict
from study.errors import BadInput, CallFailed


def with_rule_found(verdict: Verdict, first: Claim, mode: Callable[[Claim], Claim]) -> Verdict:
    """For a failure in another `mode`: with the first rule that fails in that mode by itself."""
    if verdict.outcome is not Outcome.FAIL or not first.graph.has_rules:
        return verdict
    for call, alone in blame.of_each_kind(first):
        with suppress(BadInput, CallFailed, Endless), alone.function.surroundings:
            if blame.looks_wrong(own := mode(alone)):
                place = call.forward_place if own.mode is Mode.FORWARD else call.place
                return with_rule(verdict, call.name, place)
    return verdict


def with_rule(verdict: Verdict, rule: str, place: Place | None, more: str = "") -> Verdict:
    where = f", on {place}" if place else ""
    line = f"The fault is in the rule {rule}{where}. {more}".strip()
    return replace(_with_second(verdict, line), line=place)


def with_blocks(verdict: Verdict, call: Call, claim: Claim) -> Verdict:
    if is_transposed(call, claim):
        verdict = with_mistake(verdict, claim, Mistake.TRANSPOSED.told())
        return _with_second(verdict, "A Jacobian has a row for each result.")
    blocks = wrong_blocks(claim, call.result_names)
    verdict = _with_second(verdict, *(block.described() for block in blocks[: wording.SHOWN]))
    return replace(verdict, wrong_blocks=tuple((block.result, block.by) for block in blocks))


def with_half(verdict: Verdict, claim: Claim) -> Verdict:
    """Of a pair: the gradient, or the diagonal."""
    return replace(verdict, wrong_blocks=tuple((claim.mode.value, by) for by in verdict.wrong_by))


def with_writing(verdict: Verdict, claim: Claim, name: str) -> Verdict:
    if verdict.mistake == Mistake.UNKNOWN.label:
        verdict = with_mistake(verdict, claim, Mistake.INPUTS_CHANGED.told(name=name))
    return _with_second(
        verdict,
        f"The loss writes to {name}. The true gradient is by the arguments as they were before "
        "that, and the gradient was called with those.",
    )


def with_mistake(verdict: Verdict, claim: Claim, diagnosis: Diagnosis) -> Verdict:
    """The same failure, under another name."""
    named = wording.misbehaves(diagnosis, claim.dtype, claim.mode.value)
    lines = (*named.lines, *verdict.lines[1:])
    return replace(verdict, headline=named.headline, mistake=named.mistake, lines=lines)


def _with_second(verdict: Verdict, *lines: str) -> Verdict:
    """With these lines after its first, which is the advice."""
    return replace(verdict, lines=(*verdict.lines[:1], *lines, *verdict.lines[1:]))
