"""Findings in words."""

import re
from collections import defaultdict

import numpy as np

from study.check import cures
from study.check.finding import Evidence, Finding, length
from study.check.least_squares.bound import SHARP
from study.check.least_squares.diagnosis import Diagnosis
from study.check.subject import Subject
from study.check.trace.places import Place
from study.check.verdict import Outcome, Verdict
from study.text import number, tenths

SHOWN = 6
_BRANCHING = re.compile(r"[<>]|\b(where|clip|clamp|abs|relu|sign|m(ax|in)imum)\b")


def _verdict(
    outcome: Outcome, finding: Finding, headline: str, *lines: str, **more: object
) -> Verdict:
    proved = finding.evidence is Evidence.PROOF and outcome is not Outcome.INCONCLUSIVE
    return Verdict(outcome, headline, lines, proved, finding.subject.dtype.name, **more)  # type: ignore[arg-type]


def _evidence(sharp: list[Finding]) -> list[str]:
    """The weakest kind counts, so that nothing is claimed for a point that it doesn't hold for."""
    weakest = next((f for f in sharp if f.evidence is not Evidence.PROOF), sharp[0])
    points = "1 point" if len(sharp) == 1 else f"{len(sharp)} points"
    resolution = max(sharp[0].resolution, 1e-16)
    shown = f"An error of {number(resolution, 1)} of its size would have shown."
    if weakest.evidence is Evidence.PROOF:
        return [f"In exact arithmetic it equals the true derivative, at {points}. {shown}"]
    return [_unproved(weakest), f"They agree at {points}. {shown}"]


def _unproved(finding: Finding) -> str:
    if finding.evidence is Evidence.OUTPUT:
        return (
            f"The gradient can't be replayed, as {finding.why_not}. Its output was held to the "
            "true gradient, with room for rounding."
        )
    return (
        f"This is an estimate, not a proof. The function can't be replayed, as {finding.why_not}. "
        "The gradient was held to SciPy's finite differences and their error estimate."
    )


def right(findings: list[Finding], sharp: list[Finding]) -> Verdict:
    weakest = next((f for f in sharp if f.evidence is not Evidence.PROOF), sharp[0])
    if weakest.evidence is Evidence.ESTIMATE:
        headline = "the gradient agrees with an estimate of the derivative."
        return _verdict(Outcome.PASS, weakest, headline, *_evidence(sharp))
    shown = next(finding for finding in findings if not finding.at_kink)
    claim = "the formula is right" if weakest.evidence is Evidence.PROOF else "the output is right"
    dtype, digits, lines = shown.subject.dtype.name, tenths(shown.digits), _evidence(sharp)
    result = f"the {dtype} result has {digits:g} correct digits"
    if not shown.true.any() or (shown.digits < 1 and shown.allowed < 1):
        result = f"the gradient is zero, as nearly as {dtype} can tell,"
    elif shown.digits < shown.subject.most_digits * 2 / 3:
        if shown.allowed - shown.digits < 2:
            lines.append(
                "No method could keep many more there: the inputs' own rounding is as bad."
            )
        elif shown.culprit:
            lines += cures.explain(shown.culprit)
    headline = f"{claim}, and {result} at {shown.point.name}."
    return _verdict(Outcome.PASS, weakest, headline, *lines, digits=digits)


def unstable(finding: Finding, sharp: list[Finding]) -> Verdict:
    dtype, harm = finding.subject.dtype.name, "gives NaN or infinity"
    if finding.finite:
        kept, allowed = tenths(finding.digits), tenths(finding.allowed)
        harm = f"keeps {kept:g} of the {allowed:g} digits that the problem allows"
    lines = cures.explain(finding.culprit) if finding.culprit else []
    lines += _evidence(sharp)
    if not finding.at_kink:
        lines += [
            "",
            *_table(finding, np.nan_to_num(abs(finding.received - finding.true), nan=np.inf)),
        ]
    headline = f"the formula is right, but in {dtype} it {harm} at {finding.point.name}."
    return _verdict(Outcome.UNSTABLE, sharp[0], headline, *lines, digits=tenths(finding.digits))


def never_finite(finding: Finding) -> Verdict:
    if finding.culprit is None:
        return misbehaves(finding.subject, "NaN everywhere", "It is not finite at any point tried.")
    headline = "it gives NaN or infinity at every point tried, so the formula can't be checked yet."
    lines = tuple(cures.explain(finding.culprit))
    return Verdict(Outcome.UNSTABLE, headline, lines, dtype=finding.subject.dtype.name, digits=0)


def wrong(finding: Finding, mistake: Diagnosis) -> Verdict:
    subject, lines = finding.subject, [mistake.advice]
    if finding.evidence is not Evidence.PROOF:
        lines.append(_unproved(finding))
    for k in dict.fromkeys(subject.owners[finding.wrong]):
        own = subject.owners == k
        off, size = length(np.nan_to_num(finding.error[own])), length(finding.true[own])
        amount = f"{number(off / size, 2)} of the true gradient's size" if size else number(off, 2)
        count = f"{finding.wrong[own].sum():,} of {own.sum():,} entries"
        lines.append(
            f"By {subject.names[k]}, at {finding.point.name}: wrong in {count}, by {amount}."
        )
    lines += ["", *_table(finding, np.where(finding.wrong, np.abs(finding.error), -1))]
    headline = f"the gradient is wrong: {mistake.name}."
    return _verdict(Outcome.FAIL, finding, headline, *lines, mistake=mistake.name)


def misbehaves(subject: Subject, name: str, advice: str) -> Verdict:
    headline = f"the gradient is wrong: {name}."
    return Verdict(Outcome.FAIL, headline, (advice,), dtype=subject.dtype.name, mistake=name)


def inconclusive(finding: Finding) -> Verdict:
    headline = f"nothing failed, but no check could have seen an error of {SHARP:.0%}."
    lines = [] if finding.evidence is Evidence.PROOF else [_unproved(finding)]
    advice = "Try float64, or an example away from the optimum and from any corners."
    return _verdict(Outcome.INCONCLUSIVE, finding, headline, *lines, advice)


def _table(finding: Finding, badness: np.ndarray) -> list[str]:
    subject, inputs = finding.subject, finding.subject.flat(finding.point)
    shown = sorted(np.argsort(-badness, kind="stable")[:SHOWN])
    width = max(len(subject.entry(j)) for j in shown) + 2
    true = "estimate" if finding.evidence is Evidence.ESTIMATE else "true gradient"
    lines = [f"  {'':<{width}}{'at':>10} {true:>24} {'received':>24}"]
    for j in shown:
        values = (
            f"{inputs[j]:>10.4g} {float(finding.true[j])!r:>24} {float(finding.received[j])!r:>24}"
        )
        lines.append(f"  {subject.entry(j):<{width}}{values}{'  ←' if finding.wrong[j] else ''}")
    weights = finding.point.weights
    if (weights != 1).any():
        which = (
            "a random incoming gradient"
            if len(weights) > 1
            else f"an incoming gradient of {float(weights[0]):.6g}"
        )
        lines.append(f"  with {which}")
    return lines


def untaken(findings: list[Finding]) -> list[Place]:
    """The lines with a comparison that came out the same way at every point."""
    seen: dict[tuple, set] = defaultdict(set)
    for finding in findings:
        for key, outcomes in finding.branches.items():
            seen[key] |= outcomes
    choices = [(operation, signs) for (operation, _), signs in seen.items() if operation.place]
    return sorted(
        {
            operation.place
            for operation, signs in choices
            if len(signs & {-1, 1}) == 1
            and re.fullmatch(
                "[lg][te]|(less|greater).*|max(imum)?|min(imum)?|clamp.*|abs.*|relu", operation.name
            )
            and _BRANCHING.search(operation.place.code)
        }
    )


def remarks(findings: list[Finding]) -> list[str]:
    first, lines = findings[0], []
    if first.point.given and first.truth and first.at_kink:
        where = f", from {first.ties[0]}" if first.ties else ""
        lines.append(f"At {first.point.name} there is a kink{where}. That is no fault.")
        lines += [
            f"  By {first.subject.entry(j)}, any slope from {low:.6g} to {high:.6g} will do."
            for j, low, high in first.truth.kinks[:3]
            if j >= 0 and low < high
        ]
    said = first.point.given and first.unstable
    for finding in (finding for finding in findings if not finding.point.given):
        if finding.excuse:
            lines.append(
                f"At a point of ours, {finding.point.name}, it is wrong: {finding.excuse}."
            )
        elif not said and finding.unstable:
            said = True
            harm = "loses most digits" if finding.finite else "gives NaN or infinity"
            cause = f", through {finding.culprit.operation}" if finding.culprit else ""
            lines.append(
                f"At a point of ours, {finding.point.name}, it is unstable: it {harm}{cause}."
            )
    lines += [
        f"One branch on {place} was never taken, and so is not checked: `{place.code}`"
        for place in untaken(findings)[:3]
    ]
    return lines
