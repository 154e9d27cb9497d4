"""The guide's entries for functions and losses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import isnan

import numpy as np
from markupsafe import Markup

from study.report.guide import float32
from study.report.guide.entry import (
    Fold,
    GuideEntry,
    Note,
    Snippet,
    both_calls,
    in_order,
    led,
    quoted,
    to_do_as_the_other,
)
from study.report.words import count, listed, number
from study.results.disagreements import (
    FRAMEWORKS,
    ComparedOperation,
    Default,
    Disagreements,
    Explanation,
    Float32Gap,
    Grade,
    Imitation,
    Rewriting,
    Slope,
    ValueGap,
)

JUMPS = "the slope jumps, so it has more than one valid value"
EVERYDAY_DIGITS = 3
# What a fault is called, of one framework and of both.
FAULTS = {
    Grade.SHORT: ("loses some digits", "lose some digits"),
    Grade.LOST: ("loses digits", "lose digits"),
    Grade.WRONG: ("has a wrong slope", "have a wrong slope"),
    Grade.NAN: ("gives NaN", "give NaN"),
}


def entries(found: Disagreements) -> list[GuideEntry]:
    defaults = {default.name: default for default in found.defaults}
    operations = {operation.name: operation for operation in found.operations}
    return in_order(
        _entry(name, defaults.get(name), operations.get(name), found)
        for name in defaults | operations
    )


def _entry(
    name: str, default: Default | None, operation: ComparedOperation | None, found: Disagreements
) -> GuideEntry:
    calls = default.calls if default else operation.calls if operation else []
    notes = [_about_defaults(default)] if default else []
    if operation:
        if operation.calls != calls:
            notes.append(Note("", Markup(f"What follows compares {quoted(*operation.calls)}.")))
        if operation.returns_rows:
            notes.append(Note("", "The result is a row. A slope below is that of its entry y."))
        lead = "Otherwise the same." if default else "The same."
        notes += _differences(operation, found) or [_about_agreement(lead, operation, found)]
    return GuideEntry(name, both_calls(calls), notes)


def _about_defaults(default: Default) -> Note:
    x, in_jax, in_torch = (_in_rows(each, default.rows) for each in (default.x, *default.gradients))
    at = f"At x = {x}" + (f", with every y = {value(default.y)}" if default.y else "")
    if not default.differ:
        is_same = float32.all_agree(default.trials)
        text = led(
            "The same." if is_same else "The same in float64.",
            f"{at}, both have the slope {in_jax}.",
            float32.agreement(default.trials),
            float32.disagreement(default.trials),
        )
        return Note("" if is_same else "different in float32", text)
    jax, torch = (each or "does none of the things that we tried" for each in default.meanings)
    text = led(
        "Different defaults.",
        f"JAX's call {jax}, and PyTorch's {torch}.",
        f"{at}, the slope is {in_jax} in JAX and {in_torch} in PyTorch.",
        default.caution,
    )
    return replace(_with_imitations("different defaults", text, default.imitations), is_common=True)


def _in_rows(entries: Sequence[float], rows: int) -> str:
    if rows == 1:
        return value(entries)
    return f"({', '.join(value(row.tolist()) for row in np.reshape(entries, (rows, -1)))})"


def _with_imitations(tag: str, text: str, imitations: Sequence[Imitation]) -> Note:
    """Code that this run did not confirm is left out."""
    confirmed = [each for each in imitations if each.confirmed]
    if not confirmed:
        return Note(tag, text, evidence="This run confirmed no code that makes them agree.")
    inputs = count(min(each.inputs for each in confirmed), "input")
    sentences = [
        f"Tried at {inputs} in float64, this code gave the other library's values and slopes.",
        float32.of_lines({each.framework: each.trials for each in confirmed}),
    ]
    evidence = " ".join(filter(None, sentences))
    return Note(tag, text, [to_do_as_the_other(i.framework, i.code) for i in confirmed], evidence)


def _differences(operation: ComparedOperation, found: Disagreements) -> list[Note]:
    explanations = [each for each in found.explanations if each.slopes[0].case == operation.name]
    notes = [_about_kinks(operation)] if operation.at_kinks else []
    notes += [_about_parting(operation)] if operation.elsewhere else []
    notes += [_about_fault(explanation, found) for explanation in explanations]
    explained = {r.before.framework for each in explanations for r in each.rewritings}
    for framework in sorted(set(FRAMEWORKS) - explained):
        notes += _about_unexplained(operation.name, framework, found)
    for _, gaps in groupby(operation.float32_gaps, lambda gap: (gap.at_fault, gap.lines)):
        shown = [snippet.code for note in notes for snippet in note.snippets]
        notes.append(_about_float32(list(gaps), shown))
    if (reshaped := operation.second_shape) and not reshaped.agree:
        text = led("Different on a second shape.", float32.disagreement([reshaped]))
        notes.append(Note("different on a second shape", text, is_common=True))
    return notes


def _about_float32(gaps: list[Float32Gap], shown: list[str]) -> Note:
    """Of gaps with one cure. Code that the entry has `shown` already is not shown again."""
    first = gaps[0]
    of_one, of_both = FAULTS[Grade.LOST]
    tag = f"both {of_both}" if len(first.at_fault) > 1 else f"{listed(first.at_fault)} {of_one}"
    what = "value" if _differ(first.values) else "slope"
    text = led(
        f"{tag[0].upper()}{tag[1:]} of the {what} in float32.", *map(_gap, gaps), first.cause
    )
    lines = [line for line in first.lines if line.confirmed]
    new = [line for line in lines if line.code not in shown]
    evidence = "We know of no replacement."
    if lines:
        code, whose = "This code" if new else "The code above", [line.framework for line in lines]
        trials = count(lines[0].inputs, "trial")
        evidence = f"{code} for {listed(whose)} mends that, and passed all {trials}."
    snippets = [Snippet(f"In {line.framework}, write instead", line.code) for line in new]
    return Note(tag, text, snippets, evidence)


def _gap(gap: Float32Gap) -> str:
    what, numbers = ("value", gap.values) if _differ(gap.values) else ("slope", gap.gradients)
    in_jax, in_torch, wide = (value(each, EVERYDAY_DIGITS + 1) for each in numbers)
    return (
        f"At {_at(gap, 7)}, the {what} is {in_jax} in JAX and {in_torch} in PyTorch, where in "
        f"float64 both give {wide}."
    )


def _differ(numbers: list[list[float]]) -> bool:
    return value(numbers[0], EVERYDAY_DIGITS + 1) != value(numbers[1], EVERYDAY_DIGITS + 1)


def _about_agreement(lead: str, operation: ComparedOperation, found: Disagreements) -> Note:
    inputs = "inputs" if operation.width == 1 else f"rows of {operation.width} numbers"
    how = "in float64"
    if operation.second_shape:
        how += " and float32: from tiny to huge, with a large offset or a mask if its domain "
        how += "allows, and on a second shape"
    choices = [
        f"{value(slope.returned)} at {_at(slope)}"
        for slope, _ in found.special_points
        if slope.case == operation.name and slope.grade is Grade.FREE
    ]
    text = led(
        lead,
        f"The values and slopes agree at all {operation.inputs} {inputs} that were tried, {how}.",
        "Neither loses digits of the slope in the tails.",
        f"Where the slope jumps, both take {listed(choices)}." if choices else "",
    )
    return Note("", text)


def _about_kinks(operation: ComparedOperation) -> Note:
    first, *others = operation.at_kinks
    in_jax, in_torch = map(value, first.gradients)
    text = led(
        "Different slopes where it jumps.",
        f"At {_at(first)}, {JUMPS}.",
        f"JAX takes {in_jax} and PyTorch takes {in_torch}, and neither is a bug.",
        f"They also choose differently at {listed(map(_at, others))}." if others else "",
    )
    return _with_imitations(f"different slope at {value(first.x)}", text, operation.imitations)


def _about_parting(operation: ComparedOperation) -> Note:
    first = operation.elsewhere[0]
    in_jax, in_torch = (
        f"{value(result, 6)} with the slope {value(gradient, 6)}"
        for result, gradient in zip(first.values, first.gradients, strict=True)
    )
    text = led(
        "Different results.", f"At {_at(first)}, JAX returns {in_jax}, and PyTorch {in_torch}."
    )
    return _with_imitations(f"different result at {value(first.x)}", text, operation.imitations)


def _about_fault(explanation: Explanation, found: Disagreements) -> Note:
    rewritings = explanation.rewritings
    worst = max((each.before for each in rewritings), key=lambda slope: slope.grade.is_trouble)
    frameworks, digits = [each.before.framework for each in rewritings], _digits_that_show(worst)
    returned = {s.framework: s.returned for s in explanation.slopes if s.dtype == worst.dtype}
    in_jax, in_torch = (value(returned[name], digits) for name in FRAMEWORKS)
    give = (
        f"both give {in_jax}"
        if in_jax == in_torch
        else f"JAX gives {in_jax} and PyTorch {in_torch}"
    )
    tag = _fault(frameworks, worst)
    text = led(
        f"{tag[0].upper()}{tag[1:]}.",
        _true_slope(worst, digits),
        f"In {worst.dtype}, {give}.",
        explanation.cause,
        _where_digits_go(worst.case, frameworks, found),
    )
    confirmed = [each for each in rewritings if each.confirmed]
    snippets = [
        Snippet(f"In {r.before.framework}, write instead", r.replacement) for r in confirmed
    ]
    programs = [Snippet(each.before.framework, each.code) for each in confirmed]
    fold = Fold("A program that prints the slope both ways", programs) if programs else None
    return Note(tag, text, snippets, _evidence(rewritings, digits), fold)


def _fault(frameworks: Sequence[str], slope: Slope) -> str:
    is_slight = slope.grade is Grade.WRONG and _digits_that_show(slope) > EVERYDAY_DIGITS
    of_one, of_both = FAULTS[Grade.SHORT if is_slight else slope.grade]
    return f"both {of_both}" if len(frameworks) > 1 else f"{frameworks[0]} {of_one}"


def _digits_that_show(slope: Slope) -> int:
    """The fewest at which the slope reads otherwise than the truth."""
    showing = (
        k for k in range(EVERYDAY_DIGITS, 17) if value(slope.returned, k) != value(slope.least, k)
    )
    return next(showing, EVERYDAY_DIGITS)


def _true_slope(slope: Slope, digits: int) -> str:
    if value(slope.least, digits) != value(slope.greatest, digits):
        return f"At {_at(slope)}, {JUMPS}."
    return f"At {_at(slope)}, the true slope is {value(slope.least, digits)}."


def _where_digits_go(case: str, frameworks: Sequence[str], found: Disagreements) -> str:
    """In any of these frameworks, and in either dtype."""
    tails = [tail for tail in found.tails if tail.case == case and tail.framework in frameworks]
    faults = [(low, high) for t in tails for grade, low, high in t.stretches if grade.is_fault]
    stretches = groupby(found.inputs, lambda x: any(low <= x <= high for low, high in faults))
    spans = [
        f"at {number(xs[0])}" if len(xs) == 1 else f"from {number(xs[0])} to {number(xs[-1])}"
        for xs in (list(stretch) for is_lost, stretch in stretches if is_lost)
    ]
    takes_rows = any(each.name == case and each.width > 1 for each in found.operations)
    what = "x's first entry" if takes_rows else "x"
    return f"This run saw digits lost with {what} {' and '.join(spans)}." if spans else ""


def _evidence(rewritings: list[Rewriting], digits: int) -> str:
    trials = count(rewritings[0].inputs, "trial")
    sentences = []
    if confirmed := [each for each in rewritings if each.confirmed]:
        there = listed(value(each.after.returned, digits) for each in confirmed)
        sentences.append(f"This code gives {there} at that point, and passed all {trials}.")
    for each in rewritings:
        framework = each.before.framework
        if not each.confirmed:
            failed = f"failed {each.still_in_trouble} of {trials}"
            sentences.append(f"Our replacement for {framework} {failed}, so it is not shown.")
        elif each.still_short:
            sentences.append(f"In {framework} it still loses some digits in {each.still_short}.")
    return " ".join(sentences)


def _about_unexplained(case: str, framework: str, found: Disagreements) -> Iterator[Note]:
    """Another release may have a fault that we have no words for."""
    unknown = "We know of no replacement."
    if where := _where_digits_go(case, [framework], found):
        tag = f"{framework} loses digits"
        yield Note(tag, led(f"{tag}.", where), evidence=unknown)
    for slope in (slope for pair in found.special_points for slope in pair):
        if (slope.case, slope.framework) == (case, framework) and slope.grade.is_trouble:
            tag, digits = _fault([framework], slope), _digits_that_show(slope)
            gives = f"{framework} gives {value(slope.returned, digits)}."
            yield Note(tag, led(f"{tag}.", _true_slope(slope, digits), gives), evidence=unknown)


def _at(point: Slope | ValueGap | Float32Gap, digits: int = EVERYDAY_DIGITS) -> str:
    return f"x = {value(point.x, digits)}" + (
        f" with y = {value(point.y, digits)}" if point.y else ""
    )


def value(entries: Sequence[float], digits: int = EVERYDAY_DIGITS) -> str:
    """One number, or several in brackets."""
    if any(map(isnan, entries)):
        return "NaN"
    texts = [number(entry + 0, digits) for entry in entries]  # + 0 turns -0 into 0
    return texts[0] if len(texts) == 1 else f"({', '.join(t.replace(',', '') for t in texts)})"
