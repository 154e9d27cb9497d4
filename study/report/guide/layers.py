"""The guide's entries for layers."""

from collections.abc import Sequence

from study.report.guide import float32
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
    notes = [_about_sameness(layer) if layer.match is LayerMatch.SAME else _about_gap(layer)]
    if layer.float32_cause or not float32.all_agree(layer.trials):
        notes.append(_about_float32(layer))
    if layer.weights:
        snippets = [Snippet(CARRYING_OVER, layer.weights)]
        snippets += [
            Snippet("For the code above that does as PyTorch does", line.weights)
            for line in layer.lines
            if line.confirmed and line.weights
        ]
        notes.append(Note("", "", fold=Fold("How the weights carry over", snippets)))
    return GuideEntry(layer.name, both_calls(layer.calls), notes)


def _given(layer: ComparedLayer) -> str:
    return "Given the same weights" if layer.weights else "Given the same input"


def _compared(layer: ComparedLayer) -> str:
    return "outputs and slopes" if layer.with_slopes else "results"


def _about_sameness(layer: ComparedLayer) -> Note:
    lead = (
        "The same." if layer.trials and float32.all_agree(layer.trials) else "The same in float64."
    )
    agree = f"{_given(layer)}, the {_compared(layer)} agree, to {layer.digits} digits in float64."
    return Note("", led(lead, agree, float32.agreement(layer.trials)))


def _about_gap(layer: ComparedLayer) -> Note:
    if layer.match is LayerMatch.OTHER_SHAPE:
        x, in_jax, in_torch = map(_image, (layer.input_shape, *layer.output_shapes))
        tag = "different shape"
        effect = f"An image of {x} comes out as {in_jax} in JAX, and {in_torch} in PyTorch."
    elif layer.gap:
        tag = "different results" if layer.gap > SLIGHT else "slightly different results"
        effect = f"{_given(layer)}, the results differed by {share(layer.gap)} of their size."
    else:
        tag = "different slopes"
        effect = f"{_given(layer)}, the outputs agree and the slopes don't."
    text = led(f"{tag.capitalize()}.", layer.cause, effect)
    return _with_lines(tag, text, layer.lines, _confirmed(layer))


def _about_float32(layer: ComparedLayer) -> Note:
    """With no line of its own, the cure is in the line for JAX that the entry has shown."""
    tag = "JAX loses digits in float32" if layer.float32_cause else "different in float32"
    lead = f"{tag[0].upper()}{tag[1:]}."
    text = led(lead, float32.disagreement(layer.trials), layer.float32_cause)
    if (line := layer.float32_line) and line.confirmed:
        evidence = f"{_confirmed(layer)} {float32.of_lines({line.framework: line.trials})}"
        return Note(tag, text, [to_do_as_the_other(line.framework, line.code)], evidence)
    is_cured = any(
        line.framework == "JAX" and line.confirmed and float32.all_agree(line.trials)
        for line in layer.lines
    )
    cure = "The code above for JAX keeps them." if is_cured else "We know of no cure."
    return Note(tag, text, evidence=cure)


def _confirmed(layer: ComparedLayer) -> str:
    return f"This run confirmed that with this code the {_compared(layer)} are the same in float64."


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
    trials = {line.framework: line.trials for line in lines if line.confirmed}
    evidence = [confirmed, float32.of_lines(trials)] if shown else []
    evidence += [
        f"We know of no code that makes {framework} do as {other} does."
        for framework, other in (FRAMEWORKS, FRAMEWORKS[::-1])
        if framework not in shown
    ]
    snippets = [to_do_as_the_other(framework, code) for framework, code in shown.items()]
    return Note(tag, text, snippets, " ".join(filter(None, evidence)), is_common=True)
