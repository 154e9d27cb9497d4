"""Two layers in float32, through the forward and the backward pass of a training step."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import torch

from study import SEED
from study.experiments.layers.catalogue import SECOND_SHAPES, Layer
from study.experiments.layers.programs import JaxProgram, TorchProgram, example_mask, weights_of
from study.results.disagreements import FRAMEWORKS
from study.results.float32 import Condition, Float32Trial

OFFSET, SPREAD = 2000, 3  # as in a column of years
ROUNDING = 1e-5  # the gap that float32 leaves on ordinary inputs is well under this
SPARE = 30  # times what the input's own rounding does, for the roundings inside a layer
NEGLIGIBLE = 1e-3  # inputs and weights are near 1, so smaller results are measured against this

Outputs = list[np.ndarray]  # the result, and then the slopes by x and by the weights


@dataclass(frozen=True)
class LayerInput:
    x: np.ndarray
    mask: np.ndarray  # for attention


class JaxStep:
    """A program's step, which is compiled once for each shape and dtype."""

    def __init__(self, program: JaxProgram) -> None:
        self.program, self._compiled = program, jax.jit(self._passes)

    def __call__(self, given: LayerInput, trained: list[str]) -> Outputs:
        dtype = given.x.dtype
        w = {name: each.astype(dtype) for name, each in weights_of(self.program.layer).items()}
        with jax.enable_x64(dtype == np.float64):
            y, *slopes = jax.device_get(self._compiled(given.x, given.mask, w))
        return _outputs(y, slopes[0], [slopes[1][name] for name in trained]) if slopes else [y]

    def _passes(self, x: Any, mask: Any, w: dict) -> tuple:
        y, backward = jax.vjp(lambda x, w: self.program(x, mask, self.program.variables(w)), x, w)
        if not self.program.layer.with_slopes:
            return (y,)
        return y, *backward(_cotangent(y.shape).astype(y.dtype))


def in_float32(in_jax: JaxStep, in_torch: str) -> list[Float32Trial]:
    """A trial for each condition, at inputs that no line was written for."""
    layer = in_jax.program.layer
    return [_trial(condition, given, in_jax, in_torch) for condition, given in _inputs(layer)]


def _inputs(layer: Layer) -> Iterator[tuple[Condition, LayerInput]]:
    rng, second = np.random.default_rng([SEED, 2]), SECOND_SHAPES[layer.shape]
    x, other = (rng.standard_normal(shape, np.float32) for shape in (layer.shape, second))
    mask = example_mask(x.shape)
    yield Condition.ORDINARY, LayerInput(x, mask)
    yield Condition.OFFSET, LayerInput(OFFSET + SPREAD * x, mask)
    padded, whole_rows = x.copy(), mask.copy()
    padded[-1] = 0  # an example that is all padding
    whole_rows[0], whole_rows[-1] = True, False  # so one position sees nothing, by either custom
    yield Condition.MASK, LayerInput(padded, whole_rows)
    yield Condition.SHAPE, LayerInput(other, example_mask(second))


def _trial(condition: Condition, given: LayerInput, in_jax: JaxStep, code: str) -> Float32Trial:
    layer = in_jax.program.layer
    trained = sorted(TorchProgram(layer, code).weights)

    def both(given: LayerInput) -> list[Outputs]:
        return [in_jax(given, trained), _in_torch(layer, code, given)]

    pair = both(given)
    if broken := [name for name, each in zip(FRAMEWORKS, pair, strict=True) if _has_nan(each)]:
        return Float32Trial(condition, len(broken) == len(pair), np.nan, broken)
    if (gap := _gap(*pair)) <= ROUNDING:
        return Float32Trial(condition, True, gap)
    wide = replace(given, x=given.x.astype(float))
    last_place = np.spacing(given.x) * np.random.default_rng(SEED).uniform(-0.5, 0.5, wide.x.shape)
    nearby = _in_torch(layer, code, replace(given, x=wide.x + last_place))
    allowed = max(ROUNDING, SPARE * _gap(nearby, _in_torch(layer, code, wide)))
    if gap <= allowed:
        return Float32Trial(condition, True, gap)
    sides = zip(FRAMEWORKS, pair, both(wide), strict=True)
    at_fault = [name for name, got, better in sides if _gap(got, better) > allowed / 2]
    return Float32Trial(condition, False, gap, at_fault)


def _in_torch(layer: Layer, code: str, given: LayerInput) -> Outputs:
    x = torch.tensor(given.x, requires_grad=True)
    program, outputs = TorchProgram(layer, code, x.dtype), list[torch.Tensor]()
    if program.module and not layer.with_slopes:
        program.module.register_forward_hook(lambda _, __, output: outputs.append(output))
    y = program(x, given.mask)
    # A running average has no slope, but code that sets it must not spoil the layer's own.
    for output in [y] if layer.with_slopes else outputs:
        output.backward(torch.tensor(_cotangent(output.shape), dtype=x.dtype))
    if not layer.with_slopes:
        return [y.detach().numpy()]
    by_weights = [np.asarray(w.grad) for _, w in sorted(program.weights.items())]
    return _outputs(y.detach().numpy(), np.asarray(x.grad), by_weights)


def _cotangent(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng([SEED, 3]).standard_normal(shape, np.float32)


def _outputs(y: np.ndarray, by_x: np.ndarray, by_weights: list[np.ndarray]) -> Outputs:
    return [y, by_x, np.concatenate([[0], *map(np.ravel, by_weights)])]


def _has_nan(outputs: Outputs) -> bool:
    return not all(np.isfinite(each).all() for each in outputs)


def _gap(first: Outputs, second: Outputs) -> float:
    """The widest, as a share of the largest entry of the same array."""
    return max(
        float(abs(a - b).max() / max(abs(b).max(), NEGLIGIBLE)) if a.shape == b.shape else np.inf
        for a, b in zip(first, second, strict=True)
    )
