"""Every layer through `assert_same`, and through float32. These are findings, and fail nothing."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import TypeVar

import jax
import torch

from study.experiments.compiling import compiling_in_a_hurry
from study.experiments.disagreements.snippets import names_in
from study.experiments.layers import initial, programs
from study.experiments.layers.catalogue import FAST_VARIANCE, LAYERS, SIZES, Layer
from study.experiments.layers.initial import NEW_LAYERS, NewLayer
from study.experiments.layers.programs import JaxProgram, TorchProgram
from study.experiments.layers.training import JaxStep, in_float32
from study.experiments.layers.verdicts import PairFinding, compare
from study.results.float32 import Condition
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
    usual = JaxStep(JaxProgram(layer, layer.jax, layer.weights))
    found = _in_float64(layer, usual, layer.torch)
    is_same = found.match is LayerMatch.SAME
    trials = in_float32(usual, layer.torch) if is_same else []
    difference = None if is_same else layer.difference
    lines = []
    if difference:
        as_torch, as_jax = difference.of_torch.filled().jax, difference.of_jax.filled().torch
        lines += [_line(layer, usual, "JAX", as_torch)] if as_torch else []
        lines += [_line(layer, usual, "PyTorch", as_jax)] if as_jax else []
    of_usual = trials + [t for line in lines if line.framework == "PyTorch" for t in line.trials]
    cancels = layer.has_fast_variance and any(
        trial.condition is Condition.OFFSET and "JAX" in trial.at_fault for trial in of_usual
    )
    needs_line = cancels and layer.float32_line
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
        trials=trials,
        float32_cause=FAST_VARIANCE if cancels else "",
        float32_line=_line(layer, usual, "JAX", layer.float32_line) if needs_line else None,
    )


def _line(layer: Layer, usual: JaxStep, framework: str, code: str) -> LayerLine:
    """It must be the same in float64, and in a training step at both shapes in float32.

    How it fares at an offset and under a mask is recorded, and the guide says so beside it.
    """
    is_jax = framework == "JAX"
    weights, call = (layer.weights_for_line, layer.jax) if is_jax else ("", layer.torch)
    shown = f"layer = {call}\n{code}" if "layer" in names_in(code) else code
    try:
        in_jax = JaxStep(JaxProgram(layer, code, weights or layer.weights)) if is_jax else usual
        in_torch = layer.torch if is_jax else code
        if _in_float64(layer, in_jax, in_torch).match is not LayerMatch.SAME:
            return LayerLine(framework, shown, False, weights)
        trials = in_float32(in_jax, in_torch)
    except Exception:  # a line that the installed release refuses is not passed on
        return LayerLine(framework, shown, False, weights)
    plain = [t for t in trials if t.condition in (Condition.ORDINARY, Condition.SHAPE)]
    return LayerLine(framework, shown, all(t.agree for t in plain), weights, trials)


def _in_float64(layer: Layer, in_jax: JaxStep, in_torch: str) -> PairFinding:
    pair = programs.at_example(in_jax.program, TorchProgram(layer, in_torch))
    return compare(*pair, programs.example(layer), layer.with_slopes)
