"""What a verdict on two programs should not leave unsaid."""

from collections.abc import Iterator, Sequence

from study.check.ports.difference import Aside, Caveat
from study.check.ports.pairs import Pair
from study.check.ports.record.journal import Intermediate, Journal
from study.check.ports.weights import Weights, array_of, name_of
from study.check.ports.wording import SIDES, listed


def of_rounded_weights(weights: Weights) -> Iterator[Aside]:
    for k, dtype in dict.fromkeys((k, dtype) for k, _, dtype in weights.rounded_to):
        steps = [
            step
            for *key, step in ((n, d, x) for n, x, d in weights.rounded_to)
            if key == [k, dtype]
        ]
        text = f"The {SIDES[k]} holds {_names(steps)} rounded to {dtype}. We gave both the same."
        yield Aside(Caveat.ROUNDED, text, steps[0].site.place)


def of_rounded_constants(k: int, meant: dict[float, float]) -> Iterator[Aside]:
    if meant:
        swaps = listed([f"{rounded!r} for {exact!r}" for rounded, exact in meant.items()])
        text = (
            f"The {SIDES[k]} has {swaps}, which is the same in float32. We gave it all the digits."
        )
        yield Aside(Caveat.ROUNDED, text)


def of_blank_weights(weights: Weights) -> Iterator[Aside]:
    def could_hide(step: Intermediate) -> bool:
        is_named = bool(step.source and step.source.name)
        return is_named and step.fingerprint.mean in ((0, 1) if step.size > 1 else (0,))

    blank = [list(filter(could_hide, side)) for side in weights.blank]
    if longest := max(blank, key=len):
        yield Aside(
            Caveat.BLANK_WEIGHTS,
            f"Weights that are all 0 or all 1 can hide a difference, such as a missing bias: the "
            f"{SIDES[blank.index(longest)]} has {_names(longest)}. Give them random values.",
        )


def of_lonely_weights(weights: Weights) -> Iterator[Aside]:
    for side, lonely in zip(SIDES, weights.lonely, strict=True):
        if named := [step for step in lonely if step.source and step.source.name]:
            text = f"The {side} has {_names(named)}, with no counterpart in the other."
            yield Aside(Caveat.NO_COUNTERPART, text)


def of_blunt_outputs(pairs: Sequence[Pair]) -> Iterator[Aside]:
    first = [pair.values[0] for pair in pairs]
    if all(value.dtype.kind in "biu" or not value.any() for value in first):
        text = "The outputs are only zeros or whole numbers, which hide small differences."
        yield Aside(Caveat.BLUNT_OUTPUT, text)


def of_gradients_left_out(left_out: Sequence[list[Intermediate]]) -> Iterator[Aside]:
    for side, steps in zip(SIDES, left_out, strict=True):
        if steps:
            text = f"The {side}'s gradient by {_names(steps)} has nothing to be compared with."
            yield Aside(Caveat.NO_GRADIENT, text)


def of_complex_sources(journals: Sequence[Journal]) -> Iterator[Aside]:
    compared = journals[0].gradients.keys() & journals[1].gradients.keys()
    for side, journal in zip(SIDES, journals, strict=True):
        found = {key: x for key, x in journal.sources.items() if array_of(x).dtype.kind == "c"}
        if steps := [x for key, x in found.items() if key[0] != "input" or key not in compared]:
            text = f"The {side}'s gradient by {_names(steps)} is complex, and was not compared."
            yield Aside(Caveat.NO_GRADIENT, text)


def _names(steps: Sequence[Intermediate]) -> str:
    return listed(list(dict.fromkeys(map(name_of, steps))))
