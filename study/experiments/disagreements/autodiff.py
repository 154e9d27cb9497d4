"""Each framework's gradient of the sum of an expression in x, and a program that repeats it."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
import optax
import torch

Call = tuple[str, np.ndarray]  # an expression, and its x

NAMES = {"jax": jax, "jnp": jax.numpy, "optax": optax, "torch": torch, "F": torch.nn.functional}


def gradients(framework: str, calls: Sequence[Call], dtype: str) -> list[np.ndarray]:
    """For each call, a row for each point in its x."""
    functions = [_function(expression) for expression, _ in calls]
    inputs = [x.astype(dtype) for _, x in calls]
    with jax.enable_x64(dtype == "float64"), jax.default_device("cpu"):
        results = (_in_jax if framework == "JAX" else _in_torch)(functions, inputs)
    return [np.asarray(slopes, float).reshape(len(slopes), -1) for slopes in results]


def refusal(framework: str, expression: str, x: np.ndarray) -> str:
    """Why the installed release can't run this, if it can't."""
    try:
        if framework == "JAX":
            jax.eval_shape(_function(expression), x.astype(np.float32))
        else:
            _function(expression)(torch.tensor(x))
    except Exception as error:
        return f"{expression} raises {type(error).__name__}"
    return ""


def _function(expression: str) -> Callable:
    return eval(f"lambda x: ({expression}).sum()", NAMES)


def _in_jax(functions: list[Callable], inputs: list[np.ndarray]) -> list:
    """Jitted, as one program. Each has an input of its own, so XLA can't mix one with another."""
    return jax.jit(lambda xs: [jax.grad(f)(x) for f, x in zip(functions, xs, strict=True)])(inputs)


def _in_torch(functions: list[Callable], inputs: list[np.ndarray]) -> list:
    xs = [torch.tensor(x, requires_grad=True) for x in inputs]
    return [torch.autograd.grad(f(x), x)[0].numpy() for f, x in zip(functions, xs, strict=True)]


def program(framework: str, dtype: str, x: np.ndarray, usual: str, rewritten: str) -> str:
    batch = f"{x.tolist()} * 64"  # as in the run: one number alone may get another kernel
    if framework == "JAX":
        start = "import jax, jax.numpy as jnp" + (", optax" if "optax" in usual + rewritten else "")
        if dtype == "float64":
            start += '\njax.config.update("jax_enable_x64", True)'
        array, gradient = f"jnp.array({batch})", "jax.jit(jax.grad(lambda x: f(x).sum()))(x)"
    else:
        start = "import torch, torch.nn.functional as F"
        array = f"torch.tensor({batch}, dtype=torch.{dtype}, requires_grad=True)"
        gradient = "torch.autograd.grad(f(x).sum(), x)[0]"
    return (
        f"{start}\nx = {array}\nusual = lambda x: {usual}\nrewritten = lambda x: {rewritten}\n"
        f"for f in usual, rewritten:\n    print({gradient}[0].tolist())"
    )
