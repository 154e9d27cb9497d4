"""Findings in words: the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from study.check.frameworks import Library
from study.check.gradients.call import Call, Returns
from study.check.gradients.claim import Mode
from study.check.gradients.decision import Decision
from study.check.gradients.finding import Finding, WrongBlock
from study.check.gradients.least_squares.trials import Trial
from study.check.gradients.measurement import Measurement, Whose, correct_digits
from study.check.gradients.wording import cures, remarks
from study.check.gradients.wording import probes as of_trials
from study.check.mistakes import Mistake
from study.check.running.trees import length
from study.check.tolerances import SHARP
from study.check.verdict import Evidence, Outcome, Verdict
from study.results.agreement import Quantity
from study.text import number, rounded_up, tenths

SHOWN = 6  # entries in a table, and arguments in a list
WORST_FIRST = [Outcome.FAIL, Outcome.UNSTABLE, Outcome.INCONCLUSIVE, Outcome.PASS]


def of_call(call: Call, findings: Sequence[Finding]) -> Verdict:
    """The verdict on the worst finding, ending with how the function was called."""
    worst = min(findings, key=lambda each: WORST_FIRST.index(each.outcome))
    verdict = of_finding(worst)
    if verdict.passed:
        for mode in dict.fromkeys(each.mode for each in findings[1:]):
            proved = all(each.decision.is_proved for each in findings if each.mode is mode)
            how = "in exact arithmetic" if proved else "though that is not proved"
            verdict = verdict.adding(f"The {mode.value} is right too, {how}.")
        verdict = replace(verdict, proved=all(each.decision.is_proved for each in findings))
    if call.returns is Returns.GRADIENT_AND_DIAGONAL:
        halves = tuple((worst.mode.value, by) for by in verdict.wrong_by)
        verdict = replace(verdict, wrong_blocks=halves)
    if call.assumes_least_squares and verdict.outcome is Outcome.FAIL:
        headline = f"with no loss given, it is held to least squares, and {verdict.headline}"
        verdict = replace(verdict, headline=headline).adding(
            "If it is the gradient of something else, give that function as the loss, or for "
            "least squares with no ½ give --loss mean or --loss sum."
        )
    varied = tuple(call.names[k] for k in call.function.varied)
    how_called = [call.description, f"Varied: {listed(varied)}."]
    if call.held_still:
        how_called.append(f"Held still: {listed(call.held_still)}.")
    verdict = verdict.adding(*call.notes, " ".join(how_called).strip())
    assumed = call.assumes_least_squares
    return replace(
        verdict, varied=varied, held_still=call.held_still, assumes_least_squares=assumed
    )


def of_finding(finding: Finding) -> Verdict:
    """The verdict on one claim."""
    decision = finding.decision
    if finding.outcome is Outcome.FAIL:
        verdict = _wrong(finding)
    else:
        describe = {Outcome.PASS: _right, Outcome.UNSTABLE: _unstable}.get(finding.outcome)
        said = remarks.of(finding)
        verdict = (describe or _inconclusive)(finding).adding(*_rule(finding), *said)
        verdict = replace(verdict, remarks=tuple(said))
    if finding.rule and not (verdict.line and finding.mistake is Mistake.INCOMING_MIXED):
        verdict = replace(verdict, line=finding.rule.place)
    if decision.measurements:
        by = decision.failed[0] if decision.failed else _weakest(decision)
        dtype = verdict.dtype or by.dtype.name
        verdict = replace(verdict, proved=decision.is_proved, evidence=by.evidence, dtype=dtype)
    return verdict.adding(*_hints(finding))


def _hints(finding: Finding) -> Iterator[str]:
    claim, mistake = finding.claim, finding.mistake
    libraries = {claim.function.library, claim.gradient.library} if claim else set()
    if finding.has_loop:
        yield (
            "The function has a loop. If that is a solver's, it may have stopped too early for "
            "this check: tighten its tolerance, or allow it more iterations, and check again."
        )
    if mistake in (Mistake.UNKNOWN, Mistake.STEP) and libraries == {Library.JAX, Library.TORCH}:
        yield (
            "The loss and the gradient are in different frameworks, where one name can mean two "
            "functions. To find the line where two losses part, call study.assert_same or run "
            "gradstudy diff."
        )
    if finding.mode is Mode.FORWARD and claim and claim.restrict:
        yield (
            "Forward mode gives one slope at a time, so each array was moved along one random "
            "direction. Any entries shown are of the part of the gradient that lies along it."
        )
    if finding.mode is Mode.SECOND and mistake is Mistake.MISSING and Library.TORCH in libraries:
        yield (
            "Autodiff sees no graph behind the gradient. Look for once_differentiable, a tensor "
            "kept outside save_for_backward, or autograd.grad without create_graph=True."
        )
    if finding.mode is Mode.DIAGONAL and mistake in (Mistake.TWO, Mistake.FACTOR):
        yield (
            "Some objectives return a multiple of the diagonal on purpose, to take shorter steps. "
            "If yours does, check it without that factor."
        )
    if finding.no_reverse_mode:
        yield f"Only forward mode was checked, as reverse mode fails: {finding.no_reverse_mode}."
    if finding.is_of_losses_rule:
        yield "The gradient itself passes; the fault is in a backward rule of the loss."
    if finding.outcome is not Outcome.FAIL:
        yield from (f"Not tried, as it would be too slow: {name}." for name in finding.skipped)
    if finding.trouble:
        yield f"A fault of gradstudy's cut the explanation short: {finding.trouble}."


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
    return ", ".join(names[:SHOWN]) + more


def _weakest(decision: Decision) -> Measurement:
    """Nothing is claimed for a point that it doesn't hold for. Probes only add to the others."""
    agreeing = decision.agreeing or decision.measurements[:1]
    points = [each for each in agreeing if not isinstance(each, Trial)] or agreeing
    return max(points, key=lambda each: list(Evidence).index(each.evidence))


def _resolution(decision: Decision) -> float:
    """At the first point that counts, which for a pass is the user's or one beside it."""
    return rounded_up(max(decision.agreeing[0].resolution(decision.tolerance), 1e-16))


def _evidence(decision: Decision) -> list[str]:
    weakest, count = _weakest(decision), sum(not isinstance(x, Trial) for x in decision.agreeing)
    if not count:
        return []
    points = "1 point" if count == 1 else f"{count} points"
    share = number(_resolution(decision), 1)
    shown = f"An error of {share} of its size, in any entry, would have shown."
    if decision.is_proved:
        return [f"In exact arithmetic it agrees with the true derivative, at {points}. {shown}"]
    lines = [] if weakest.evidence is Evidence.PROOF else [_unproved(weakest)]
    if decision.is_approximate:
        lines.insert(0, "That is no proof: with a solver or an rtol it is enough to be near.")
    return [*lines, f"They agree at {points}. {shown}"]


def _unproved(measurement: Measurement) -> str:
    if measurement.evidence is Evidence.OUTPUT:
        return (
            f"The gradient's formula is not proved, as {measurement.obstacle}. Its output was "
            "held to the true gradient, with room for rounding."
        )
    way = "along random directions" if measurement.entries.are_directions else "entry by entry"
    return (
        f"This is an estimate, not a proof, as {measurement.obstacle}. The gradient was held to "
        f"differences of the function's real values, {way}."
    )


def _right(finding: Finding) -> Verdict:
    decision, what = finding.decision, finding.mode.value
    shown = next(each for each in decision.measurements if each.kinks is None)
    lines, digits, stability = _evidence(decision), None, shown.stability
    headline = {
        Evidence.PROOF: "the formula is right",
        Evidence.BOUND: "any difference from the exact gradient is rounding",
        Evidence.OUTPUT: "the output is right",
        Evidence.DIFFERENCES: f"the {what} agrees with an estimate of the derivative",
    }[_weakest(decision).evidence]
    is_estimate_of_solver = decision.tolerance and stability is None and shown.replay is None
    if decision.is_approximate or is_estimate_of_solver:
        shown = decision.agreeing[0]
        digits = _digits_in_agreement(shown)
        headline = (
            f"the {what} agrees with the derivative to {digits:g} digits at {shown.point.name}"
        )
    elif stability:
        digits, dtype = tenths(stability.digits), shown.dtype.name
        result = f"the {dtype} result has {digits:g} correct digits"
        if not shown.true.any() or (
            stability.allowed is not None and max(digits, stability.allowed) < 1
        ):
            result = f"the {what} is zero, as nearly as {dtype} can tell,"
        elif stability.allowed is not None and stability.allowed - digits < 2:
            lines.append(
                "No method could keep many more there: the inputs' own rounding is as bad."
            )
        elif stability.allowed is not None and stability.culprit:
            lines += cures.explain(stability.culprit)
        headline += f", and {result} at {shown.point.name}"
    lines += of_trials.evidence([x for x in decision.measurements if isinstance(x, Trial)])
    verdict = Verdict(Outcome.PASS, f"{headline}.", tuple(lines), dtype=shown.dtype.name)
    return replace(verdict, digits=digits, resolution=_resolution(decision))


def _digits_in_agreement(measured: Measurement) -> float:
    errors = np.maximum(np.abs(measured.received - measured.true), np.abs(measured.error))
    if measured.evidence is Evidence.DIFFERENCES:
        errors = errors + measured.doubt
    return tenths(correct_digits(errors, measured.size, measured.dtype))


def _unstable(finding: Finding) -> Verdict:
    decision = finding.decision
    first, harm = decision.measurements[0], "gives NaN or infinity"
    stability = first.stability
    digits, culprit = (
        tenths(stability.digits) if stability else 0.0,
        stability and stability.culprit,
    )
    if first.finite and stability and stability.allowed:
        harm = (
            f"keeps {digits:g} of the {tenths(stability.allowed):g} digits that the problem allows"
        )
    headline = f"in {first.dtype} it {harm} at {first.point.name}"
    lines = [*(cures.explain(culprit) if culprit else []), *_evidence(decision)]
    if first.kinks is None and not first.entries.are_directions:
        errors = np.nan_to_num(abs(first.received - first.true), nan=np.inf)
        lines += ["", *_table(first, errors)]
    if not decision.agreeing:
        headline += ", and no point that we tried shows whether the formula is right"
    elif first.finite and first.evidence is Evidence.OUTPUT:
        lines.insert(0, "Rounding could do that, and so could a small mistake in the formula.")
    else:
        headline = f"the formula is right, but {headline}"
    verdict = Verdict(Outcome.UNSTABLE, f"{headline}.", tuple(lines), dtype=first.dtype.name)
    return replace(verdict, digits=digits, line=culprit.operation.place if culprit else None)


def _inconclusive(finding: Finding) -> Verdict:
    first = finding.decision.measurements[0]
    unseen = f"an error of {SHARP:.0%}"
    if (hidden := first.hidden) and len(hidden) < len(first.entries.names):
        unseen = f"the gradient by {listed(hidden)} to be missing"
    is_unproved = first.evidence in (Evidence.OUTPUT, Evidence.DIFFERENCES)
    wider = "" if first.dtype == np.float64 else "float64, or "
    advice = f"Try {wider}an example away from the optimum and from any corners."
    lines = (_unproved(first), advice) if is_unproved else (advice,)
    headline = f"nothing failed, but no check could have seen {unseen}."
    return Verdict(Outcome.INCONCLUSIVE, headline, lines)


def _wrong(finding: Finding) -> Verdict:
    """It shows the smallest probe that fails, or else the first point."""
    diagnosis, failed, what = finding.diagnosis, finding.decision.failed, finding.mode.value
    assert diagnosis is not None
    if not failed and finding.claim and finding.claim.autodiff:
        what = "backward rule"
    headline = f"the {what} is wrong: {diagnosis.mistake.label}."
    lines = [diagnosis.advice, *_rule(finding), *_parts(finding)]
    if trials := [each for each in failed if isinstance(each, Trial)]:
        trial = min(trials, key=lambda each: each.quantity is Quantity.LOSS)
        lines += ["", *of_trials.failure(trial)]
        if trial.quantity is Quantity.LOSS:
            headline = f"the loss does not match: {diagnosis.mistake.label}."
    elif failed:
        badness = np.where(failed[0].wrong, np.abs(failed[0].error), -1)
        lines += [*_extent(failed[0], finding.decision.tolerance), "", *_table(failed[0], badness)]
    near = [each for each in failed if each.point.whose is not Whose.FURTHER]
    if failed and not (near or trials) and finding.decision.agreeing:
        lines.append(f"At {finding.decision.agreeing[0].point.name} it shows no error.")
    return Verdict(
        *(Outcome.FAIL, headline, tuple(lines)),
        dtype=finding.claim.dtype.name if finding.claim and not failed else "",
        cause=diagnosis.mistake,
        gap=max((each.gap for each in near or failed), default=None),
        wrong_by=finding.wrong_by,
        wrong_blocks=tuple((block.result, block.by) for block in finding.blocks),
        line=diagnosis.place,
    )


def _rule(finding: Finding) -> Iterator[str]:
    if rule := finding.rule:
        where = f", on {rule.place}" if rule.place else ""
        harm = f" It harms the gradient by {listed(rule.harmed)}." if rule.harmed else ""
        yield f"The fault is in the rule {rule.name}{where}.{harm}"


def _parts(finding: Finding) -> Iterator[str]:
    if finding.mode is Mode.JACOBIAN and finding.mistake is Mistake.TRANSPOSED:
        yield "A Jacobian has a row for each result."
    yield from map(_block, finding.blocks[:SHOWN])
    if finding.written_to:
        yield (
            f"The loss writes to {finding.written_to}. The true gradient is by the arguments as "
            "they were before that, and the gradient was called with those."
        )


def _extent(measured: Measurement, tolerance: float) -> list[str]:
    lines = [] if measured.evidence is Evidence.PROOF else [_unproved(measured)]
    wrong_by, entries = measured.wrong_by(tolerance), measured.entries
    for name in wrong_by[:SHOWN]:
        own, size = entries.blocks[k := entries.names.index(name)], measured.sizes[k]
        off = length(np.nan_to_num(measured.error[own]))
        how = f"wrong in {measured.wrong[own].sum():,} of {own.stop - own.start:,} entries"
        if entries.are_directions:
            how = "wrong along a random direction"
        amount = f"{number(off / size, 2)} of the true gradient's size" if size else number(off, 2)
        lines.append(f"By {name}, at {measured.point.name}: {how}, by {amount}.")
    if others := wrong_by[SHOWN:]:
        lines.append(f"It is wrong by {listed(others)} too.")
    return lines


def _table(measurement: Measurement, badness: np.ndarray) -> list[str]:
    shown = sorted(np.argsort(-badness, kind="stable")[:SHOWN])
    labels = {
        j: "along " * measurement.entries.are_directions + measurement.entries.label(j)
        for j in shown
    }
    width, wrong = max(map(len, labels.values())) + 2, measurement.wrong
    true = "estimate" if measurement.evidence is Evidence.DIFFERENCES else "true gradient"
    at = "" if measurement.entries.are_directions else "at"
    lines = [f"  {'':<{width}}{at:>10} {true:>24} {'received':>24}"]
    for j, label in labels.items():
        values = f"{float(measurement.true[j])!r:>24} {float(measurement.received[j])!r:>24}"
        where = f"{measurement.at[j]:.4g}" if at else ""
        lines.append(f"  {label:<{width}}{where:>10} {values}{'  ←' if wrong[j] else ''}")
    weights = measurement.point.weights
    if len(weights) == 1 and weights[0] != 1:
        lines.append(f"  with an incoming gradient of {weights[0]:.6g}")
    elif (weights != 1).any():
        lines.append("  with a random incoming gradient")
    return lines


def _block(block: WrongBlock) -> str:
    of = f" of {block.result}" if block.result else ""
    rows = _runs("row", block.rows) + ("" if block.has_all_rows else " (and perhaps later ones)")
    where = f"{rows} and {_runs('column', block.columns)}"
    return f"The block{of} by {block.by} is wrong in {where}, counting from 0."


def _runs(noun: str, at: np.ndarray) -> str:
    """As in "row 2", or "rows 0 to 3, 7"."""
    runs = np.split(at, np.flatnonzero(np.diff(at) > 1) + 1)
    texts = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return f"{noun}{'s' * (len(at) > 1)} {', '.join(texts)}"
