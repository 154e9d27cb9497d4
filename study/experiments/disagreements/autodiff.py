"""Each framework's values and slopes for a piece of code, and a program that repeats them."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from textwrap import indent
from typing import Any, TypeVar

import jax
import numpy as np
import optax
import torch

from study.experiments.disagreements.cases import Case, Point
from study.experiments.disagreements.snippets import names_in

Key = TypeVar("Key", bound=Hashable)

NAMES = {"jax": jax, "jnp": jax.numpy, "lax": jax.lax, "optax": optax, "math": math}
NAMES |= {"torch": torch, "F": torch.nn.functional}
IMPORTS = {"jnp": "jax.numpy as jnp", "lax": "jax.lax as lax", "F": "torch.nn.functional as F"}


@dataclass(frozen=True)
class SlopeRequest:
    code: str  # its last line is the result
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | float = 1.0  # the slopes are those of the sum of weights × result
    one_by_one: bool = False  # the code gets x[0] and y[0], then x[1] and y[1], and so on


@dataclass(frozen=True)
class SlopeAnswer:
    values: np.ndarray  # as the code returned them
    slopes: np.ndarray  # a row for each point in x


def answers(
    framework: str, requests: Mapping[Key, SlopeRequest], dtype: str, refusals: list[str]
) -> dict[Key, SlopeAnswer]:
    """Code that the installed release can't run has no answer, and is added to `refusals`."""
    keys = list(requests)
    differentiate = _in_jax if framework == "JAX" else _in_torch

    def all_that_run(arguments: list[list]) -> dict[int, tuple]:
        results = {}
        for k, request in enumerate(requests.values()):
            try:
                results[k] = differentiate(request, *arguments[k])
            except Exception as error:
                refusals.append(f"{request.code} raises {type(error).__name__}")
        return results

    arguments = [[_cast(each, dtype) for each in (r.x, r.y, r.weights)] for r in requests.values()]
    with jax.enable_x64(dtype == "float64"), jax.default_device("cpu"):
        # One program for them all. Each has inputs of its own, so XLA can't mix one with another.
        results = (jax.jit(all_that_run) if framework == "JAX" else all_that_run)(arguments)
    return {
        keys[k]: SlopeAnswer(
            np.asarray(y, float), np.asarray(slopes, float).reshape(len(slopes), -1)
        )
        for k, (y, slopes) in results.items()
    }


def _cast(argument: np.ndarray | float, dtype: str) -> np.ndarray:
    array = np.asarray(argument)
    return array.astype(dtype) if array.dtype.kind == "f" else array


def _in_jax(request: SlopeRequest, x: Any, y: Any, weights: Any) -> tuple:
    function = jax.vmap(_function(request.code)) if request.one_by_one else _function(request.code)
    values, backward = jax.vjp(lambda x: function(x, y), x)
    return values, *backward(jax.numpy.broadcast_to(weights, values.shape))


def _in_torch(request: SlopeRequest, *arguments: np.ndarray) -> tuple:
    function, (x, y, weights) = _function(request.code), map(torch.tensor, arguments)
    x.requires_grad_()
    values = torch.stack(list(map(function, x, y))) if request.one_by_one else function(x, y)
    (slopes,) = torch.autograd.grad(values, x, weights.expand(values.shape))
    return values.detach().numpy(), slopes.numpy()


def _function(code: str) -> Callable:
    names: dict[str, Any] = dict(NAMES)
    exec(_definition("function", code), names)
    return names["function"]


def _definition(name: str, code: str) -> str:
    *steps, result = code.splitlines()
    columns = ["a, b = x.T"] if "a" in names_in(code) else []
    return f"def {name}(x, y):\n" + indent(
        "\n".join([*columns, *steps, f"return {result}"]), " " * 4
    )


def program(framework: str, dtype: str, case: Case, x: Point, y: Point, rewritten: str) -> str:
    """It prints the slope at one point, by the usual call and by the rewritten one."""
    # A batch, as in the run: one number alone may get another kernel.
    xs, ys = (f"{each.tolist()} * 64" for each in (np.array([x], float), np.array([y])))
    total = f"f(x, y)[:, {y}].sum()" if case.returns_rows else "f(x, y).sum()"
    if framework == "JAX":
        start = ["jax.config.update('jax_enable_x64', True)"] if dtype == "float64" else []
        start += [f"x, y = jnp.array({xs}), jnp.array({ys})"]
        gradient = f"jax.jit(jax.grad(lambda x: {total}))(x)"
    else:
        start = ["torch.set_default_dtype(torch.float64)"] if dtype == "float64" else []
        start += [f"x = torch.tensor({xs}, requires_grad=True)", f"y = torch.tensor({ys})"]
        gradient = f"torch.autograd.grad({total}, x)[0]"
    parts = [
        "\n".join(start),
        _definition("usual", case.call(framework)),
        _definition("rewritten", rewritten),
        f"for f in usual, rewritten:\n    print({gradient}[0].tolist())",
    ]
    used = names_in("\n".join(parts))
    imports = ", ".join(IMPORTS.get(name, name) for name in NAMES if name in used)
    return "\n\n".join([f"import {imports}", *parts])
