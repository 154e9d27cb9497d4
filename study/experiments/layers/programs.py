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


def in_torch(layer: Layer, code: str) -> Callable:
    """The function of x that the code gives. It may be the call, or a line to write instead."""
    names = _names(layer) | {"torch": torch, "F": torch.nn.functional}
    names |= {"mask": torch.tensor(names["mask"])}
    state = {name: torch.tensor(values) for name, values in _weights(layer).items()}
    making, use = _making_and_use(code, layer.torch, layer.torch_use)
    if making is None:
        names |= {name: torch.nn.Parameter(values) for name, values in state.items()}
    else:
        names["layer"] = result_of(making, names)
        names["layer"].load_state_dict(state)
    return lambda x: result_of(use, names | {"x": x})


def in_jax(layer: Layer, code: str, weights: str) -> Callable:
    """The same for JAX. It takes and returns images as PyTorch does, with the channels second."""
    names = _names(layer) | {"jax": jax, "jnp": jax.numpy}
    if layer.needs_flax:
        from flax import linen

        names["nn"] = linen
    making, use = _making_and_use(code, layer.jax, layer.jax_use)
    if making is not None:
        names["layer"] = result_of(making, names)
        variables = result_of(f"{weights}\nvariables", names | {"w": _weights(layer)})
        names["variables"] = jax.device_put(variables)

    def function(x: Any) -> Any:
        x = jax.numpy.asarray(x)  # or source text that NumPy can run too is taken for NumPy's
        if not layer.takes_images:
            return result_of(use, names | {"x": x})
        return result_of(use, names | {"x": x.transpose(0, 2, 3, 1)}).transpose(0, 3, 1, 2)

    return function


def _making_and_use(code: str, usual_making: str, usual_use: str) -> tuple[str | None, str]:
    """Code may make a layer, use the usual layer in its own way, or work on x with no layer."""
    if "layer" in names_in(code):
        return usual_making, code
    return (None, code) if "x" in names_in(code) else (code, usual_use)


def _names(layer: Layer) -> dict[str, Any]:
    shape = layer.shape[0], *RESIZED, SIZES["features"]
    return SIZES | {"size": RESIZED, "shape": shape, "mask": np.eye(layer.shape[1], dtype=bool)}


def _weights(layer: Layer) -> dict[str, np.ndarray]:
    """Random numbers for PyTorch's state dict, since biases of 0 and scales of 1 hide things."""
    if "x" in names_in(layer.torch):
        return {}
    rng, weights = np.random.default_rng([SEED, 1]), {}
    for name, usual in result_of(layer.torch, SIZES | {"torch": torch}).state_dict().items():
        drawn = rng.uniform(0.2 if name == "running_var" else -1, 1, usual.shape)
        weights[name] = drawn.astype(np.float32) if usual.is_floating_point() else usual.numpy()
    return weights
