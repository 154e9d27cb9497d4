"""A layer's source text as two functions of one input, which hold the same weights."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
import torch

from study import SEED
from study.experiments.disagreements.snippets import names_in, result_of
from study.experiments.layers.catalogue import RESIZED, SIZES, Layer


def has_flax() -> bool:
    return find_spec("flax") is not None


def example(layer: Layer) -> np.ndarray:
    return np.random.default_rng(SEED).normal(size=layer.shape).astype(np.float32)


def example_mask(shape: tuple[int, ...]) -> np.ndarray:
    """For attention over sequences of this shape. It is mixed in every row."""
    return np.eye(shape[1], dtype=bool)


class TorchProgram:
    """The function of x that some code gives. It may be the call, or a line to write instead."""

    def __init__(self, layer: Layer, code: str, dtype: torch.dtype = torch.float32) -> None:
        self.names: dict[str, Any] = SIZES | {
            "size": RESIZED,
            "torch": torch,
            "F": torch.nn.functional,
        }
        state = {name: torch.tensor(values) for name, values in weights_of(layer).items()}
        making, self.use = _making_and_use(code, layer.torch, layer.torch_use)
        self.module: torch.nn.Module | None = None
        if making is None:
            self.weights = {name: torch.nn.Parameter(w.to(dtype)) for name, w in state.items()}
            self.names |= self.weights
        else:
            self.module = self.names["layer"] = module = result_of(making, self.names).to(dtype)
            module.load_state_dict(state)
            self.weights = dict(module.named_parameters())

    def __call__(self, x: torch.Tensor, mask: np.ndarray) -> torch.Tensor:
        return result_of(self.use, self.names | {"x": x, "mask": torch.tensor(mask)})


class JaxProgram:
    """The same for JAX. It takes x and the weights, and gives its result, in PyTorch's layout."""

    def __init__(self, layer: Layer, code: str, weights: str) -> None:
        self.layer, self.weights = layer, weights
        self.names: dict[str, Any] = SIZES | {"jax": jax, "jnp": jax.numpy, "np": np}
        if layer.needs_flax:
            from flax import linen

            self.names["nn"] = linen
        making, self.use = _making_and_use(code, layer.jax, layer.jax_use)
        if making is not None:
            self.names["layer"] = result_of(making, self.names)

    def variables(self, w: dict[str, Any]) -> Any:
        return result_of(f"{self.weights}\nvariables", SIZES | {"w": w}) if self.weights else {}

    def __call__(self, x: Any, mask: Any, variables: Any) -> Any:
        x = jax.numpy.asarray(x)  # or source text that NumPy can run too is taken for NumPy's
        shape = len(x), *RESIZED, SIZES["features"]
        names = self.names | {"shape": shape, "mask": mask, "variables": variables}
        if not self.layer.has_channels:
            return result_of(self.use, names | {"x": x})
        y = result_of(self.use, names | {"x": jax.numpy.moveaxis(x, 1, -1)})
        return jax.numpy.moveaxis(y, -1, 1) if y.ndim > 2 else y


def at_example(in_jax: JaxProgram, in_torch: TorchProgram) -> tuple[Callable, Callable]:
    """Two functions of x alone, each with its own weights, as a user's would be."""
    mask = example_mask(in_jax.layer.shape)
    variables = jax.device_put(in_jax.variables(weights_of(in_jax.layer)))
    return lambda x: in_jax(x, mask, variables), lambda x: in_torch(x, mask)


def _making_and_use(code: str, usual_making: str, usual_use: str) -> tuple[str | None, str]:
    """Code may make a layer, use the usual layer in its own way, or work on x with no layer."""
    if "layer" in names_in(code):
        return usual_making, code
    return (None, code) if "x" in names_in(code) else (code, usual_use)


def weights_of(layer: Layer) -> dict[str, np.ndarray]:
    """Random numbers for PyTorch's state dict, since biases of 0 and scales of 1 hide things."""
    if "x" in names_in(layer.torch):
        return {}
    rng, weights = np.random.default_rng([SEED, 1]), {}
    for name, usual in result_of(layer.torch, SIZES | {"torch": torch}).state_dict().items():
        drawn = rng.uniform(0.2 if name == "running_var" else -1, 1, usual.shape)
        weights[name] = drawn.astype(np.float32) if usual.is_floating_point() else usual.numpy()
    return weights
