"""Every layer through `assert_same`. These are findings, and fail nothing."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import TypeVar

import jax
import torch

from study.experiments.compiling import compiling_in_a_hurry
from study.experiments.disagreements.snippets import names_in
from study.experiments.layers import initial, programs
from study.experiments.layers.catalogue import LAYERS, SIZES, Layer
from study.experiments.layers.initial import NEW_LAYERS, NewLayer
from study.experiments.layers.verdicts import compare
from study.results.layers import ComparedLayer, LayerLine, LayerMatch, Layers

Subject = TypeVar("Subject", Layer, NewLayer)
Finding = TypeVar("Finding")

NO_FLAX = "Flax is not installed"


def survey(layers: Sequence[Layer] = LAYERS, new_layers: Sequence[NewLayer] = NEW_LAYERS) -> Layers:
    flax = version("flax") if programs.has_flax() else None
    left_out: dict[str, str] = {}

    def studied(study: Callable[[Subject], Finding], subjects: Sequence[Subject]) -> list[Finding]:
        findings = []
        for subject in subjects:
            if subject.needs_flax and flax is None:
                left_out[subject.name] = NO_FLAX
                continue
            try:
                findings.append(study(subject))
            except Exception as error:  # another release may lack a layer, or have changed it
                message = str(error).partition("\n")[0]
                left_out[subject.name] = f"trying it raised {type(error).__name__} ({message})"
        return findings

    with jax.default_device("cpu"), torch.random.fork_rng(devices=[]), compiling_in_a_hurry():
        compared = studied(compared_layer, layers)
        scales = studied(initial.initial_scale, new_layers)
    return Layers(flax, SIZES, compared, initial.SIZES, scales, left_out)


def compared_layer(layer: Layer) -> ComparedLayer:
    in_jax = programs.in_jax(layer, layer.jax, layer.weights)
    found = compare(
        in_jax, programs.in_torch(layer, layer.torch), programs.example(layer), layer.with_slopes
    )
    difference = layer.difference if found.match is not LayerMatch.SAME else None
    lines = []
    if difference:
        as_torch, as_jax = difference.of_torch.filled().jax, difference.of_jax.filled().torch
        lines += [_line_in_jax(layer, as_torch)] if as_torch else []
        lines += [_line_in_torch(layer, as_jax)] if as_jax else []
    return ComparedLayer(
        name=layer.name,
        calls=layer.as_shown,
        weights=layer.weights,
        input_shape=layer.shape,
        output_shapes=found.shapes,
        with_slopes=layer.with_slopes,
        match=found.match,
        digits=found.digits,
        gap=found.gap,
        cause=difference.why if difference else "",
        lines=lines,
    )


def _line_in_jax(layer: Layer, code: str) -> LayerLine:
    weights = layer.weights_for_line or layer.weights
    confirmed = _are_the_same(layer, code, weights, layer.torch)
    return LayerLine("JAX", _as_shown(code, layer.jax), confirmed, layer.weights_for_line)


def _line_in_torch(layer: Layer, code: str) -> LayerLine:
    confirmed = _are_the_same(layer, layer.jax, layer.weights, code)
    return LayerLine("PyTorch", _as_shown(code, layer.torch), confirmed)


def _as_shown(line: str, call: str) -> str:
    return f"layer = {call}\n{line}" if "layer" in names_in(line) else line


def _are_the_same(layer: Layer, in_jax: str, weights: str, in_torch: str) -> bool:
    try:
        pair = programs.in_jax(layer, in_jax, weights), programs.in_torch(layer, in_torch)
        return compare(*pair, programs.example(layer), layer.with_slopes).match is LayerMatch.SAME
    except Exception:  # a line that the installed release refuses is not passed on
        return False
