"""A verdict, in words."""

import math
from collections.abc import Iterator, Sequence
from textwrap import indent

from study.check.ports.advise.explain import Explanation
from study.check.ports.decide.decision import Decision, Measurements, Reason
from study.check.ports.decide.pairs import Kind, Pair, largest_gap
from study.check.ports.verdict import (
    SIDES,
    Cause,
    Caveat,
    Difference,
    Entry,
    Location,
    Observation,
    PortVerdict,
    Remark,
    Topic,
)
from study.check.running.source_lines import Place
from study.check.verdict import Outcome
from study.text import number, printable

_MOST_NAMED = 3
_SMALL = 1e-6  # a gap that a user may well want to accept

_HEADLINES = {
    Reason.SAME: "the two are the same mathematics at these inputs.",
    Reason.WITHIN_RTOL: "the two differ by {gap} of their size at these inputs, within rtol.",
    Reason.VALUES_DIFFER: "the two part{places}.",
    Reason.GRADIENTS_DIFFER: "the values agree, but the gradients part{places}.",
    Reason.ROUNDING_PARTS_THEM: "the mathematics is the same, but as they are written rounding "
    "parts them.",
    Reason.GRADIENT_IS_RUINED: "the mathematics is the same, but as they are written rounding "
    "ruins the gradient by {subject}.",
    Reason.EMPTY: "both return only empty arrays, which is no agreement. Try other inputs.",
    Reason.BOTH_NAN: "{subject} is NaN in both, which is no agreement. Try other inputs.",
    Reason.BOTH_INFINITE: "{subject} is infinite in both, which is no agreement. Try other inputs.",
    Reason.SWAMPED: "{subject} differs by {gap} of its size, but rounding alone moves it that "
    "much. Try fewer steps, or other inputs.",
    Reason.DIFFER_AS_WRITTEN: "in float64 the two agree, but as they are written {subject} differs "
    "by {gap} of its size. Look for code that depends on its dtype, for whole numbers that "
    "overflow, or for a near tie.",
}
_TITLES = {
    Cause.CONSTANT: "A constant differs",
    Cause.WEIGHT: "A weight or table has no counterpart",
    Cause.TRANSPOSED: "A weight is transposed",
    Cause.FLIPPED: "A weight is flipped",
    Cause.SWAPPED_WEIGHTS: "Weights are swapped",
    Cause.ORDER: "The same numbers are put in another order",
    Cause.OUTPUT_ORDER: "The same numbers come out in another order",
    Cause.SWAPPED: "Outputs have changed places",
    Cause.SHAPE: "The results have other shapes",
    Cause.STOPPED: "One stops a gradient that the other lets through",
}
_OPERATIONS = {  # whose names in the frameworks' insides would tell a user little
    **dict.fromkeys(["dot_general", "mm", "bmm", "addmm", "matmul", "dot"], "a matrix product"),
    **dict.fromkeys(["convolution", "conv_general_dilated"], "a convolution"),
    **dict.fromkeys(["_softmax", "_safe_softmax"], "`softmax`"),
    "_scaled_dot_product_flash_attention_for_cpu": "attention",
}
_NO_GRADIENTS = "Gradients were not compared: "
_REMARKS = {
    Caveat.ROUNDED: {
        Topic.ROUNDED_TABLE: "The {side} holds {names} rounded to {detail}. We gave both the same.",
        Topic.ROUNDED_CONSTANT: "The {side} has {names}, which is the same in float32. We gave it "
        "all the digits.",
        Topic.ALLOWANCE: "The {side} has {names} in float32, with no exact counterpart in the "
        "other. Such rounding explains a gap of {size}, and would hide a smaller slip.",
    },
    Caveat.BLANK_WEIGHTS: {
        Topic.BLANK_WEIGHTS: "Weights that are all 0 or all 1 can hide a difference, such as a "
        "missing bias: the {side} has {names}. Give them random values."
    },
    Caveat.BLUNT_OUTPUT: {
        Topic.BLUNT_OUTPUT: "The outputs are only zeros or whole numbers, which hide small "
        "differences."
    },
    Caveat.NO_COUNTERPART: {
        Topic.UNPAIRED_WEIGHTS: "The {side} has {names}, with no counterpart in the other."
    },
    Caveat.NOT_COMPARED: {
        Topic.UNPAIRED_STATE: "The {side} changes {names}, and the other leaves nothing to compare "
        "that with. Return it from both to have it compared.",
        Topic.TINY_ENTRIES: "Some entries of {names} differ, but are too small beside the others "
        "to be told from rounding.",
    },
    Caveat.FROZEN: {Topic.FROZEN: "The {side} has frozen {names}, which the other trains."},
    Caveat.KINK: {
        Topic.KINK: "These inputs lie on a kink, where the two choose other slopes for {names}. "
        "A little to either side they agree."
    },
    Caveat.MASK: {
        Topic.MASK: "We left out {names}: it holds only 0 and 1, as masks and one-hot labels do, "
        "and the two are the same only while it does."
    },
    Caveat.CAST: {
        Topic.CAST: "The {side} casts to {detail}{where}, and its output is off by {size} of its "
        "size."
    },
    Caveat.NO_GRADIENT: {
        Topic.NUMPY: _NO_GRADIENTS + "the {side} is NumPy, which has none.",
        Topic.UNDIFFERENTIABLE: _NO_GRADIENTS + "the {side} {detail}.",
        Topic.UNTRACKED: _NO_GRADIENTS + "the {side}'s output carries none, as under `no_grad`.",
        Topic.NO_FLOATS: _NO_GRADIENTS + "the two share no real floats to differentiate.",
        Topic.UNTRACKED_OUTPUT: "In the {side}, {names} carries no gradient to compare.",
        Topic.COMPLEX_OUTPUT: "No gradient was sent into {names}, which is complex.",
        Topic.COMPLEX_SOURCE: "The {side}'s gradient by {names} is complex, and was not compared.",
        Topic.UNPAIRED_GRADIENT: "The {side}'s gradient by {names} has nothing to be compared "
        "with.",
        Topic.NOT_AS_WRITTEN: "The {side}'s gradients were compared only in float64: as it is "
        "written, they raise {detail}.",
    },
}


def worded(found: Measurements, decision: Decision, explanation: Explanation) -> PortVerdict:
    """The verdict, with its numbers and its text."""
    is_fail = decision.outcome is Outcome.FAIL
    said = [x for x in found.observations if not is_fail or x.topic in _REMARKS[Caveat.ROUNDED]]
    remarks = tuple(dict.fromkeys(map(_remark, said)))
    gap = _gap(found.values.outputs)
    gradient_gap = None
    if found.gradients:
        tolerance = found.gradients.tolerance
        gradient_gap = _gap([x for x in found.gradients.pairs if tolerance(x).rtol < math.inf])
    count = len(explanation.differences)
    headline = _HEADLINES[decision.reason].format(
        subject=decision.subject,
        gap=number(decision.gap, 2),
        places={0: "", 1: " in one place"}.get(count, f" in {count} places"),
    )
    in_state = {pair.kind for pair in found.values.wrong} == {Kind.STATE}
    if in_state:
        headline += f" The outputs agree, but {decision.subject} that a call leaves does not."
    elif decision.reason is Reason.VALUES_DIFFER and gap:
        headline += f" The outputs differ by {number(gap, 2)} of their size."
    if is_fail:
        lines = [
            *_explained(explanation, decision, "state" if in_state else "output"),
            *[""] * bool(remarks),
        ]
    else:
        lines = list(_digits_shared(found, gap, gradient_gap))
    return PortVerdict(
        decision.outcome,
        headline,
        (*lines, *(each.text for each in remarks)),
        dtype=" and ".join(dict.fromkeys(each.dtype for each in found.own)),
        digits=None if gap is None else _digits(gap),
        remarks=tuple(each.text for each in remarks),
        differences=explanation.differences,
        complete=explanation.is_complete,
        gap=gap,
        gradient_gap=gradient_gap,
        own_gap=_gap(found.as_written),
        caveats=remarks,
    )


def _explained(explanation: Explanation, decision: Decision, outputs: str) -> Iterator[str]:
    differences = explanation.differences
    for position, difference in enumerate(differences, 1):
        yield from ("", f"{position}. " * (len(differences) > 1) + _title(difference, outputs))
        yield from _described(difference)
    if explanation.failure:
        yield (
            f"The verdict holds, but a fault of gradstudy's kept it from finding the lines: "
            f"{explanation.failure}."
        )
    elif not explanation.is_complete:
        yield from ("", "Other differences may be hidden behind these. Mend them, and run again.")
    if decision.gap and 1e-14 < decision.gap < _SMALL:
        yield from ("", f"To accept a gap of this size, give an rtol of {_above(decision.gap)}.")
    if any(each.cause is Cause.STOPPED for each in differences):
        yield from ("", "If that is meant, compare the values alone, with gradients=False.")


def _title(difference: Difference, outputs: str) -> str:
    title = _TITLES.get(difference.cause) or _what_each_does(*difference.locations)
    if difference.known:
        title = f"They differ in {difference.known.name}"
        if difference.cause is Cause.FLIPPED:
            title = f"The kernel of a {difference.known.name} is flipped"
    elif difference.in_gradient and difference.cause in (Cause.OPERATION, Cause.CONSTANT):
        title = "The backward passes part"
    if difference.subject and difference.subject != "the output":
        title += f": {printable(difference.subject)}"
    if difference.gradients:
        title += f", in the gradient by {_listed(difference.gradients)}"
    if difference.times > 1:
        title += f", {difference.times} times"
    if difference.moves is None:
        return f"{title}."
    moved, its = ("gradients", "their") if difference.in_gradient else (outputs, "its")
    return f"{title}. That moves the {moved} by {number(difference.moves, 2)} of {its} size."


def _what_each_does(first: Location, second: Location) -> str:
    if first.masked:
        return "They mask other entries"
    ours, theirs = (_OPERATIONS.get(x.operation, f"`{x.operation}`") for x in (first, second))
    if not (first.operation and second.operation):
        side, does = (SIDES[0], ours) if first.operation else (SIDES[1], theirs)
        return f"Only the {side} applies {does}" if does != "``" else "The results differ"
    if ours != theirs:
        return f"The first applies {ours} where the second applies {theirs}"
    is_set = first.settings or second.settings or first.constants or second.constants
    return f"Both apply {ours}, but {'in other ways' if is_set else 'to other entries'}"


def _described(difference: Difference) -> Iterator[str]:
    for side, location in zip(SIDES, difference.locations, strict=True):
        if difference.cause is not Cause.SWAPPED:
            yield from _located(side, location, difference)
    if difference.entries:
        yield f"  Where they can next be compared: {'; '.join(map(_entry, difference.entries))}"
    if difference.known:
        yield f"  {difference.known.why}"
    for side, other, location in zip(SIDES[::-1], SIDES, difference.locations[::-1], strict=True):
        if advice := location.advice:
            subject = ", with w for that weight," if location.weights else ""
            if difference.cause is Cause.OUTPUT_ORDER:
                subject = ", with y for its output,"
            code = f"\n{indent(advice, '    ')}" if "\n" in advice else f" {advice}"
            yield f"  To do as the {other}, the {side}{subject} needs:{code}"
            break


def _located(side: str, location: Location, difference: Difference) -> Iterator[str]:
    label = f"  {side + ':':8}"
    margin, facts = " " * len(label), _facts(location)
    if location.place:
        yield label + _line(location.place)
    if facts or not location.place:
        yield (margin if location.place else label) + printable(facts or "has no such step")
    if location.also:
        is_vague = difference.cause in (Cause.OPERATION, Cause.ORDER, Cause.SHAPE)
        if difference.cause is Cause.WEIGHT:  # if both have their own, they may be folded rightly
            is_vague = bool(difference.first.weights and difference.second.weights)
        is_vague &= not difference.known
        yield margin + ("No one line can be told. It may also be:" if is_vague else "See also:")
        yield from (f"{margin}  {_line(place)}" for place in location.also)
    if location.agreed:
        yield f"{margin}The last module that agrees is `{printable(location.agreed)}`."


def _facts(location: Location) -> str:
    within = location.within not in ("", location.operation)
    step = f"`{location.operation}`" + f" in {location.within}" * within
    if location.ran_on and location.ran_on != location.place:
        step += f" on {location.ran_on}"
    facts = [step] * bool(location.operation)
    if location.does:
        facts = [f"{''.join(facts)} {location.does}"]
    elif location.constants:
        facts.append("with " + _listed([f"{each:.12g}" for each in location.constants]))
    facts += location.settings
    facts += [f"with {location.masked:,} masked"] if location.masked else []
    facts += [f"of {_listed(location.weights)}"] if location.weights else []
    facts += [f"shape {location.shape}"] if location.shape else []
    return ", ".join(facts)


def _line(place: Place) -> str:
    return f"{place}: {place.code}" if place.code else str(place)


def _entry(entry: Entry) -> str:
    """With enough digits to show that the two differ."""
    texts = ((f"{entry.first:.{n}g}", f"{entry.second:.{n}g}") for n in (4, 7, 10, 13, 17))
    first, second = next((pair for pair in texts if pair[0] != pair[1]), ("", ""))
    return f"{list(entry.at)} is {first} against {second}"


def _remark(each: Observation) -> Remark:
    kind = next(kind for kind, texts in _REMARKS.items() if each.topic in texts)
    text = _REMARKS[kind][each.topic].format(
        side=SIDES[each.side],
        names=_listed(each.names),
        detail=each.detail,
        size=number(each.size, 2),
        where=f" on {each.place} (`{each.place.code}`)" if each.place else "",
    )
    return Remark(kind, text, each.place)


def _digits_shared(
    found: Measurements, gap: float | None, gradients: float | None
) -> Iterator[str]:
    def off(error: float) -> str:
        return f"off by {number(error, 1)}" if math.isfinite(error) else "not finite"

    if gap is not None:
        states = [pair for pair in found.values.pairs if pair.kind is Kind.STATE]
        more = f", the state that a call leaves to {_digits(largest_gap(states))}" if states else ""
        more += "" if gradients is None else f", and the gradients to {_digits(gradients)}"
        yield f"In float64 the outputs agree to {_digits(gap)} digits{more}."
    sides = list(zip(SIDES, found.values.sides, found.own, strict=True))
    errors = [
        f"the {name} ({x.library.value}, {own.dtype}) is {off(own.error)}" for name, x, own in sides
    ]
    yield f"As they are written, {' and '.join(errors)}."
    for name, _, own in sides:
        if own.gradient_error > own.ruin:
            yield f"The {name}'s gradient by {own.gradient_by} is {off(own.gradient_error)}."


def _listed(names: Sequence[str]) -> str:
    """The first few, and how many more."""
    shown, more = list(names[:_MOST_NAMED]), len(names) - _MOST_NAMED
    shown += [f"{more} more"] * (more > 0)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _gap(pairs: Sequence[Pair]) -> float | None:
    return gap if math.isfinite(gap := largest_gap(list(pairs))) else None


def _digits(gap: float) -> int:
    return max(0, math.floor(-math.log10(max(gap, 1e-16))))


def _above(gap: float) -> str:
    """A power of ten with room to spare, as the gradients may be further apart than the values."""
    return f"1e{math.ceil(math.log10(gap)) + 1}"
