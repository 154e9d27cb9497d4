"""Measurements in words."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from study.check import cures
from study.check.least_squares import wording as of_trials
from study.check.least_squares.trials import Trial
from study.check.margins import APPROXIMATE, SHARP
from study.check.measurement import Measurement, Whose, correct_digits
from study.check.mistakes import Diagnosis, Mistake
from study.check.trees import length
from study.check.verdict import Evidence, Outcome, Verdict
from study.results.agreement import Quantity
from study.text import number, tenths

SHOWN = 6  # entries in a table, and arguments in a list


def _verdict(outcome: Outcome, by: Measurement, headline: str, *lines: str, **more: Any) -> Verdict:
    """`by` is the measurement that it rests on."""
    proved = by.evidence is Evidence.PROOF and outcome is not Outcome.INCONCLUSIVE
    fields: dict[str, Any] = {
        "proved": proved and not by.tolerated,
        "dtype": by.dtype.name,
        "evidence": by.evidence,
    }
    return Verdict(outcome, headline, lines, **fields | more)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - SHOWN} more" if len(names) > SHOWN else ""
    return ", ".join(names[:SHOWN]) + more


def _rounded_up(share: float) -> float:
    """To one digit, so that a claim of what would have shown stays true."""
    unit = 10.0 ** math.floor(math.log10(share))
    return math.ceil(share / unit) * unit


def _weakest(sharp: list[Measurement]) -> Measurement:
    """Nothing is claimed for a point that it doesn't hold for. Probes only add to the others."""
    points = [measurement for measurement in sharp if not isinstance(measurement, Trial)] or sharp
    return max(points, key=lambda f: (f.tolerated, list(Evidence).index(f.evidence)))


def _resolution(sharp: list[Measurement]) -> float:
    """At the first point that counts, which for a pass is the user's or one beside it."""
    return _rounded_up(max(sharp[0].resolution, 1e-16))


def _evidence(sharp: list[Measurement]) -> list[str]:
    weakest, count = (
        _weakest(sharp),
        sum(not isinstance(measurement, Trial) for measurement in sharp),
    )
    points = "1 point" if count == 1 else f"{count} points"
    shown = (
        f"An error of {number(_resolution(sharp), 1)} of its size, in any entry, would have shown."
    )
    if isinstance(weakest, Trial):
        return []
    if weakest.evidence is Evidence.PROOF:
        return [f"In exact arithmetic it equals the true derivative, at {points}. {shown}"]
    return [_unproved(weakest), f"They agree at {points}. {shown}"]


def _unproved(measurement: Measurement) -> str:
    if measurement.evidence is Evidence.OUTPUT:
        return (
            f"The gradient's formula is not proved, as {measurement.obstacle}. Its output was held to "
            "the true gradient, with room for rounding."
        )
    way = "along random directions" if measurement.entries.are_directions else "entry by entry"
    return (
        f"This is an estimate, not a proof, as {measurement.obstacle}. The gradient was held to "
        f"differences of the function's real values, {way}."
    )


def right(measurements: Sequence[Measurement], sharp: list[Measurement], what: str) -> Verdict:
    weakest = _weakest(sharp)
    shown = next(measurement for measurement in measurements if measurement.kinks is None)
    on_probes = of_trials.evidence(
        [measurement for measurement in measurements if isinstance(measurement, Trial)]
    )
    if weakest.tolerated:
        return _approximately_right(
            next(f for f in sharp if f.point.whose is not Whose.FURTHER), what
        )
    lines, digits = _evidence(sharp), None
    headline = {
        Evidence.PROOF: "the formula is right",
        Evidence.BOUND: "any difference from the exact gradient is rounding",
        Evidence.OUTPUT: "the output is right",
        Evidence.DIFFERENCES: f"the {what} agrees with an estimate of the derivative",
    }[weakest.evidence]
    if stability := shown.stability:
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
    fields = {"digits": digits, "dtype": shown.dtype.name, "resolution": _resolution(sharp)}
    return _verdict(Outcome.PASS, weakest, f"{headline}.", *lines, *on_probes, **fields)


def _approximately_right(measurement: Measurement, what: str) -> Verdict:
    errors = np.maximum(np.abs(measurement.received - measurement.true), np.abs(measurement.error))
    if measurement.evidence is Evidence.DIFFERENCES:
        errors = errors + measurement.doubt
    digits = tenths(correct_digits(errors, measurement.size, measurement.dtype))
    headline = (
        f"the {what} agrees with the derivative to {digits:g} digits at {measurement.point.name}."
    )
    lines = ["That is no proof: where code iterates, or rtol is given, it is enough to be near."]
    if measurement.evidence is not Evidence.PROOF:
        lines.append(_unproved(measurement))
    return _verdict(Outcome.PASS, measurement, headline, *lines, digits=digits, proved=False)


def unstable(measurement: Measurement, sharp: list[Measurement]) -> Verdict:
    stability, harm, lines = measurement.stability, "gives NaN or infinity", []
    digits, culprit = (
        tenths(stability.digits) if stability else 0.0,
        stability and stability.culprit,
    )
    if measurement.finite and stability and stability.allowed:
        harm = (
            f"keeps {digits:g} of the {tenths(stability.allowed):g} digits that the problem allows"
        )
    lines = [*(cures.explain(culprit) if culprit else []), *_evidence(sharp)]
    if measurement.kinks is None and not measurement.entries.are_directions:
        errors = np.nan_to_num(abs(measurement.received - measurement.true), nan=np.inf)
        lines += ["", *_table(measurement, errors)]
    headline = f"in {measurement.dtype} it {harm} at {measurement.point.name}."
    if measurement.finite and measurement.evidence is Evidence.OUTPUT:
        lines.insert(0, "Rounding could do that, and so could a small mistake in the formula.")
    else:
        headline = f"the formula is right, but {headline}"
    place = culprit.operation.place if culprit else None
    fields = {"digits": digits, "line": place, "dtype": measurement.dtype.name}
    return _verdict(Outcome.UNSTABLE, _weakest(sharp), headline, *lines, **fields)


def never_finite(measurement: Measurement, what: str) -> Verdict:
    if not (culprit := measurement.stability and measurement.stability.culprit):
        return misbehaves(Mistake.NEVER_FINITE.told(), measurement.dtype, what)
    headline = "it gives NaN or infinity at every point tried, so the formula can't be checked yet."
    fields = {"digits": 0, "line": culprit.operation.place, "proved": False}
    return _verdict(Outcome.UNSTABLE, measurement, headline, *cures.explain(culprit), **fields)


def misbehaves(diagnosis: Diagnosis, dtype: np.dtype, what: str = "gradient") -> Verdict:
    label = diagnosis.mistake.label
    verdict = Verdict(Outcome.FAIL, f"the {what} is wrong: {label}.", (diagnosis.advice,))
    return replace(verdict, dtype=dtype.name, mistake=label, line=diagnosis.place)


def wrong(failed: list[Measurement], diagnosis: Diagnosis, what: str) -> Verdict:
    """It shows the smallest probe that fails, or else the first point."""
    first, verdict = failed[0], misbehaves(diagnosis, failed[0].dtype, what)
    if trials := [measurement for measurement in failed if isinstance(measurement, Trial)]:
        trial = min(trials, key=lambda each: each.quantity is Quantity.LOSS)
        lines = ["", *of_trials.failure(trial)]
        if trial.quantity is Quantity.LOSS:
            verdict = replace(verdict, headline=f"the loss does not match: {verdict.mistake}.")
    else:
        badness = np.where(first.wrong, np.abs(first.error), -1)
        if not first.wrong.any():
            badness = np.abs(first.received - first.true)
        lines = [*_extent(first), "", *_table(first, badness)]
    if (
        diagnosis.mistake is Mistake.UNKNOWN
        and 0
        < (gap := max(f.gap for f in failed if f.point.whose is first.point.whose))
        < APPROXIMATE
    ):
        rtol = number(_rounded_up(2 * gap), 1)
        verdict = verdict.adding(
            f"If it is approximate on purpose, give rtol={rtol} or --rtol {rtol}."
        )
    fields = {"mistake": verdict.mistake, "line": verdict.line, "wrong_by": first.wrong_by}
    return _verdict(Outcome.FAIL, first, verdict.headline, *verdict.lines, *lines, **fields)


def _extent(measurement: Measurement) -> list[str]:
    lines = [] if measurement.evidence is Evidence.PROOF else [_unproved(measurement)]
    blocks = dict(zip(measurement.entries.names, measurement.entries.blocks, strict=True))
    for name in measurement.wrong_by[:SHOWN]:
        own = blocks[name]
        off, size = length(np.nan_to_num(measurement.error[own])), length(measurement.true[own])
        how = f"wrong in {measurement.wrong[own].sum():,} of {own.stop - own.start:,} entries"
        if measurement.entries.are_directions:
            how, size = "wrong along a random direction", measurement.size
        amount = f"{number(off / size, 2)} of the true gradient's size" if size else number(off, 2)
        lines.append(f"By {name}, at {measurement.point.name}: {how}, by {amount}.")
    if others := measurement.wrong_by[SHOWN:]:
        lines.append(f"It is wrong by {listed(others)} too.")
    return lines


def inconclusive(measurement: Measurement) -> Verdict:
    headline = f"nothing failed, but no check could have seen an error of {SHARP:.0%}."
    is_unseen = measurement.evidence in (Evidence.OUTPUT, Evidence.DIFFERENCES)
    lines = [_unproved(measurement)] if is_unseen else []
    wider = "" if measurement.dtype == np.float64 else "float64, or "
    advice = f"Try {wider}an example away from the optimum and from any corners."
    return _verdict(Outcome.INCONCLUSIVE, measurement, headline, *lines, advice)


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
