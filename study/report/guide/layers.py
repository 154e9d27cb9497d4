"""The guide's entries for layers."""

from collections.abc import Sequence

from study.report.guide.entry import (
    Fold,
    GuideEntry,
    Note,
    Snippet,
    both_calls,
    in_order,
    led,
    share,
    to_do_as_the_other,
)
from study.report.words import listed, number
from study.results.disagreements import FRAMEWORKS
from study.results.layers import ComparedLayer, InitialScale, LayerLine, LayerMatch, Layers

SLIGHT = 1e-3
CARRYING_OVER = "Flax's variables, where w is PyTorch's state_dict() in NumPy"


def entries(found: Layers) -> list[GuideEntry]:
    return in_order(
        [*map(_of_layer, found.compared), *map(_of_initial_scale, found.initial_scales)]
    )


def left_out(found: Layers) -> dict[str, str]:
    """For each reason, the entries that are missing because of it."""
    return {
        reason: listed(name for name, why in found.left_out.items() if why == reason)
        for reason in found.left_out.values()
    }


def _of_layer(layer: ComparedLayer) -> GuideEntry:
    given = "Given the same weights" if layer.weights else "Given the same input"
    compared = "outputs and slopes" if layer.with_slopes else "results"
    if layer.match is LayerMatch.SAME:
        agree = f"{given}, the {compared} agree, to {layer.digits} digits in float64."
        note = Note("", led("The same.", agree))
    else:
        if layer.match is LayerMatch.OTHER_SHAPE:
            x, in_jax, in_torch = map(_image, (layer.input_shape, *layer.output_shapes))
            tag = "different shape"
            effect = f"An image of {x} comes out as {in_jax} in JAX, and {in_torch} in PyTorch."
        elif layer.gap:
            tag = "different results" if layer.gap > SLIGHT else "slightly different results"
            effect = f"{given}, the results differed by {share(layer.gap)} of their size."
        else:
            tag, effect = "different slopes", f"{given}, the outputs agree and the slopes don't."
        text = led(f"{tag.capitalize()}.", layer.cause, effect)
        confirmed = f"This run confirmed that with this code the {compared} are the same."
        note = _with_lines(tag, text, layer.lines, confirmed)
    notes = [note]
    if layer.weights:
        snippets = [Snippet(CARRYING_OVER, layer.weights)]
        snippets += [
            Snippet("For the code above that does as PyTorch does", line.weights)
            for line in layer.lines
            if line.confirmed and line.weights
        ]
        notes.append(Note("", "", fold=Fold("How the weights carry over", snippets)))
    return GuideEntry(layer.name, both_calls(layer.calls), notes)


def _image(shape: Sequence[int]) -> str:
    return "\N{NO-BREAK SPACE}×\N{NO-BREAK SPACE}".join(map(str, shape[-2:]))


def _of_initial_scale(scale: InitialScale) -> GuideEntry:
    measured = " and ".join(
        f"{number(jax)} against {number(torch)} for the {part}"
        for part, (jax, torch) in sorted(scale.spreads.items(), reverse=True)
    )
    spreads = f"In this run, Flax's standard deviation against PyTorch's was {measured}."
    if not scale.differ:
        return GuideEntry(
            scale.name, both_calls(scale.calls), [Note("", led("The same.", spreads))]
        )
    matters = "This matters if you train from scratch, and not if you load weights."
    text = led("Different random weights.", scale.cause, spreads, matters)
    confirmed = "With this code, a statistical test could not tell the two libraries' draws apart."
    note = _with_lines("different random weights", text, scale.lines, confirmed)
    return GuideEntry(scale.name, both_calls(scale.calls), [note])


def _with_lines(tag: str, text: str, lines: Sequence[LayerLine], confirmed: str) -> Note:
    shown = {line.framework: line.code for line in lines if line.confirmed}
    evidence = [confirmed] if shown else []
    evidence += [
        f"We know of no code that makes {framework} do as {other} does."
        for framework, other in (FRAMEWORKS, FRAMEWORKS[::-1])
        if framework not in shown
    ]
    snippets = [to_do_as_the_other(framework, code) for framework, code in shown.items()]
    return Note(tag, text, snippets, " ".join(evidence), is_common=True)
