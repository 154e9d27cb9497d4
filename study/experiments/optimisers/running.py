"""Run an optimiser in NumPy, Optax or PyTorch, and get its path back as one array."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import jax
import numpy as np
import optax
import torch

from study.check import frameworks
from study.check.trees import to_array
from study.experiments.compiling import compiling_in_a_hurry
from study.experiments.disagreements.snippets import result_of
from study.fit.implementation import Implementation
from study.results.cost import Kind

PACKAGE = "implementations.optimisers"
BY_HAND = Implementation("By hand", f"{PACKAGE}.by_hand", frameworks.numpy, Kind.HAND)
OPTAX = Implementation("Optax", f"{PACKAGE}.with_optax", frameworks.jax)
TORCH = Implementation("PyTorch", f"{PACKAGE}.with_torch", frameworks.torch)

Gradient = Callable[[np.ndarray], np.ndarray]
# From a gradient and a start, both in its own framework's arrays, to w after each step.
Rule = Callable[[Callable, Any], Iterator]


@contextmanager
def in_precision(dtype: str) -> Iterator[None]:
    """Both libraries in this dtype on the CPU, and as they were afterwards.

    PyTorch keeps some of an optimiser's state in its default dtype, whatever that of the weights.
    """
    usual = torch.get_default_dtype()
    torch.set_default_dtype(getattr(torch, dtype))
    try:
        with jax.enable_x64(dtype == "float64"), jax.default_device("cpu"), compiling_in_a_hurry():
            yield
    finally:
        torch.set_default_dtype(usual)


def rule_of(way: Implementation, code: str, rate: float) -> Rule:
    """The text itself is run, so what the report prints is what was tried."""
    names = {"torch": torch, "optax": optax, "jax": jax, "jnp": jax.numpy, "rate": rate}
    steps = way.function("steps")
    if way is TORCH:
        return lambda gradient, w: steps(gradient, w, result_of(code, names | {"params": [w]}))
    optimiser = result_of(code, names)  # just once, as JAX compiles each new one afresh
    return lambda gradient, w: steps(gradient, w, optimiser)


def follow(
    way: Implementation, rule: Rule, gradient: Gradient, start: np.ndarray, steps: int
) -> np.ndarray:
    """The start, and then w after each step."""
    framework, path = way.framework(), [start]
    array = framework.parameter or framework.arrays_on("cpu")

    def gradient_in_framework(w: Any) -> Any:
        if to_array(w).tobytes() != path[-1].tobytes():  # `feed` would hide this
            raise ValueError("it asked for the gradient at a point other than its latest")
        return array(gradient(path[-1]))

    for w in islice(rule(gradient_in_framework, array(start.copy())), steps):
        path.append(to_array(w).copy())
        if path[-1].shape != start.shape:
            raise ValueError(f"it gave weights of shape {path[-1].shape}, not {start.shape}")
    if len(path) <= steps:
        raise ValueError(f"it stopped after {len(path) - 1} of {steps} steps")
    return np.array(path)


def feed(
    way: Implementation, rule: Rule, gradients: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    """The path of a rule that is handed these gradients in turn. By default it starts at zero."""
    waiting = iter(gradients.copy())
    start = np.zeros_like(gradients[0]) if start is None else start
    return follow(way, rule, lambda _: next(waiting), start, len(gradients))


@np.errstate(all="ignore")
def shares(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Zero is no share of anything, even of zero. NaN counts as infinite, so it can't pass."""
    return np.where(parts == 0, 0, np.nan_to_num(parts / wholes, nan=np.inf, posinf=np.inf))
