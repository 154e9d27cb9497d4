"""What do a new layer's random weights look like, and what makes them look like the other's?"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import torch
from scipy.stats import ks_2samp

from study import SEED
from study.experiments.disagreements.snippets import result_of
from study.results.layers import InitialScale, LayerLine

SIZES = {"inputs": 32, "features": 512}
UNLIKELY = 1e-4  # a chance under which two samples are not taken to be of one distribution

Sample = dict[str, np.ndarray]  # a layer's weights, and its biases if it has any


@dataclass(frozen=True)
class NewLayer:
    """Each piece of code leaves a new layer in `layer`."""

    name: str
    x: np.ndarray  # from which Flax learns the size of the input
    flax: str
    torch: str
    cause: str
    flax_as_torch: str
    torch_as_flax: str
    needs_flax = True


def _with_fan_in(name: str, x: np.ndarray, flax: str, in_torch: str, fan_in: str) -> NewLayer:
    return NewLayer(
        name,
        x,
        f"layer = {flax})",
        f"layer = {in_torch}",
        "With n inputs to each output, PyTorch draws weights and biases evenly from within ±1/√n. "
        "Flax draws weights from a bell curve whose standard deviation is 1/√n, and sets the "
        "biases to 0.",
        f"bound = {fan_in} ** -0.5\n"
        "def uniform(key, shape, dtype):\n"
        "    return jax.random.uniform(key, shape, dtype, -bound, bound)\n"
        f"layer = {flax}, kernel_init=uniform, bias_init=uniform)",
        f"layer = {in_torch}\n"
        f"std = {fan_in} ** -0.5 / 0.8796  # before its tails are cut\n"
        "torch.nn.init.trunc_normal_(layer.weight, 0, std, -2 * std, 2 * std)\n"
        "torch.nn.init.zeros_(layer.bias)",
    )


NEW_LAYERS = (
    _with_fan_in(
        "linear layer's initial weights",
        np.zeros(SIZES["inputs"], np.float32),
        "nn.Dense(features",
        "torch.nn.Linear(inputs, features)",
        "inputs",
    ),
    _with_fan_in(
        "convolution's initial weights",
        np.zeros((3, 3, SIZES["inputs"]), np.float32),
        "nn.Conv(features, (3, 3)",
        "torch.nn.Conv2d(inputs, features, 3)",
        "(inputs * 3 * 3)",
    ),
    NewLayer(
        "embedding's initial weights",
        np.zeros(1, np.int32),
        "layer = nn.Embed(inputs, features)",
        "layer = torch.nn.Embedding(inputs, features)",
        "Both draw from a bell curve. Its standard deviation is 1 in PyTorch, and 1/√features in "
        "Flax.",
        "layer = nn.Embed(inputs, features, embedding_init=nn.initializers.normal(1))",
        "layer = torch.nn.Embedding(inputs, features)\n"
        "torch.nn.init.normal_(layer.weight, std=features**-0.5)",
    ),
)


def initial_scale(new: NewLayer) -> InitialScale:
    in_flax, as_torch = (_drawn_by_flax(code, new.x) for code in (new.flax, new.flax_as_torch))
    in_torch, as_flax = map(_drawn_by_torch, (new.torch, new.torch_as_flax))
    differ = not _look_alike(in_flax, in_torch)
    lines = [
        LayerLine("JAX", new.flax_as_torch, _look_alike(as_torch, in_torch)),
        LayerLine("PyTorch", new.torch_as_flax, _look_alike(as_flax, in_flax)),
    ]
    return InitialScale(
        name=new.name,
        calls=[new.flax, new.torch],
        spreads={
            part: [float(each[part].std()) for each in (in_flax, in_torch)] for part in in_flax
        },
        differ=differ,
        cause=new.cause if differ else "",
        lines=lines if differ else [],
    )


def _look_alike(first: Sample, second: Sample) -> bool:
    """By the Kolmogorov–Smirnov test, which sees a distribution's shape as well as its spread."""
    return all(ks_2samp(first[p], second[p], method="asymp").pvalue > UNLIKELY for p in first)


def _drawn_by_flax(code: str, x: np.ndarray) -> Sample:
    from flax import linen

    layer = result_of(f"{code}\nlayer", SIZES | {"jax": jax, "nn": linen})
    key = jax.random.key(SEED, impl="unsafe_rbg")  # the generator that compiles quickest
    return _sample(jax.jit(layer.init)(key, x)["params"])


def _drawn_by_torch(code: str) -> Sample:
    torch.manual_seed(SEED)
    return _sample(result_of(f"{code}\nlayer", SIZES | {"torch": torch}).state_dict())


def _sample(parameters: dict[str, Any]) -> Sample:
    return {
        "biases" if name == "bias" else "weights": np.asarray(values).ravel()
        for name, values in parameters.items()
    }
