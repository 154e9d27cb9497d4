"""A difference, in words."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from study.check.ports.difference import Cause, Difference, PortSpot
from study.text import number, printable

SIDES = ("first", "second")
_MOST_NAMED = 3

_TITLES = {
    Cause.OPERATION: "From the same numbers, the two work out something else",
    Cause.CONSTANT: "A constant differs",
    Cause.WEIGHT: "A weight or table has no counterpart",
    Cause.TRANSPOSED: "A weight is transposed",
    Cause.FLIPPED: "A weight is flipped",
    Cause.ORDER: "The same numbers are put in another order",
    Cause.OUTPUT_ORDER: "The same numbers come out in another order",
    Cause.SWAPPED: "Outputs have changed places",
    Cause.SHAPE: "The results have other shapes",
    Cause.STOPPED: "One stops a gradient that the other lets through",
}


def described(difference: Difference, position: int | None) -> Iterator[str]:
    """The lines for one difference, numbered if it is one of several."""
    yield ""
    yield ("" if position is None else f"{position}. ") + _title(difference)
    spots = difference.first, difference.second
    for side, spot in zip(SIDES, spots, strict=True):
        yield from _spot(side, spot) if difference.cause is not Cause.SWAPPED else ()
    if difference.known:
        yield f"  {difference.known.why}"
    for side, other, spot in zip(SIDES[::-1], SIDES, spots[::-1], strict=True):
        if spot.advice:
            subject = ", with w for that weight," if spot.weights else ""
            subject = (
                ", with y for its output," if difference.cause is Cause.OUTPUT_ORDER else subject
            )
            code = f"\n{indent(spot.advice, '    ')}" if "\n" in spot.advice else f" {spot.advice}"
            yield f"  To do as the {other}, the {side}{subject} needs:{code}"
            break


def listed(names: Sequence[str]) -> str:
    """The first few, and how many more."""
    shown, more = list(names[:_MOST_NAMED]), len(names) - _MOST_NAMED
    shown += [f"{more} more"] * (more > 0)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _title(difference: Difference) -> str:
    title = _TITLES[difference.cause]
    if difference.known:
        title = f"They differ in {difference.known.name}"
        if difference.cause is Cause.FLIPPED:
            title = f"The kernel of a {difference.known.name} is flipped"
    elif difference.in_gradient and difference.cause in (Cause.OPERATION, Cause.CONSTANT):
        title = "The backward passes part"
    if difference.subject and difference.subject != "the output":
        title += f": {printable(difference.subject)}"
    if difference.times > 1:
        title += f", {difference.times} times"
    if difference.moves is None:
        return f"{title}."
    moved = "gradients" if difference.in_gradient else "output"
    size = "their" if difference.in_gradient else "its"
    return f"{title}. That moves the {moved} by {number(difference.moves, 2)} of {size} size."


def _spot(side: str, spot: PortSpot) -> Iterator[str]:
    label = f"  {side + ':':8}"
    if spot.place:
        yield f"{label}{spot.place}" + (f": {spot.place.code}" if spot.place.code else "")
        label = " " * len(label)
    within = spot.within not in ("", spot.operation)
    facts = [f"`{spot.operation}`" + f" in {spot.within}" * within] * bool(spot.operation)
    if spot.habit:
        facts = [f"{''.join(facts)} {spot.habit.does}"]
    elif spot.constants:
        facts.append("with " + listed([f"{each:.12g}" for each in spot.constants]))
    facts += [*spot.settings, *([f"of {listed(spot.weights)}"] if spot.weights else [])]
    if spot.also:
        facts.append(("made on " if spot.habit else "see also ") + listed([*map(str, spot.also)]))
    if facts or not spot.place:
        yield label + printable(", ".join(facts) or "has no such step")
