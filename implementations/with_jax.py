"""The loss in JAX, differentiated by `jax.grad`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np

NAME = "JAX"


@contextmanager
def precision() -> Iterator[None]:
    """Left alone, JAX turns float64 into float32 and, on a GPU, float32 products into TF32."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


@precision()
@jax.jit
def loss(w: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((jnp.dot(X, w) - y.reshape(len(X))) ** 2) / 2


@precision()
@jax.jit
def gradient(w: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
    return jax.grad(loss)(w, X, y)


@precision()
def array(values: np.ndarray, device: str = "cpu") -> jax.Array:
    return jax.device_put(values, jax.devices(device)[0])


parameter = np.asarray  # jit takes in a new w several times quicker than device_put does


def wait(result: jax.Array) -> None:
    result.block_until_ready()


def repeat(step: Callable, times: int) -> Callable:
    """Compile `times` rounds of w ← step(w, X, y) into one program."""
    return jax.jit(lambda w, X, y: jax.lax.fori_loop(0, times, lambda _, w: step(w, X, y), w))


def _loss_by_rows(w: jax.Array, X: jax.Array, y: jax.Array) -> jax.Array:
    """XLA fuses a product and a sum into its own loop, which beats `dot` on tall tables."""
    return jnp.mean((jnp.sum(X * w, axis=1) - y.reshape(len(X))) ** 2) / 2


_loss = inspect.unwrap(loss)  # at JAX's defaults, or the caller's
VARIANTS = {
    "grad": lambda: (_loss, jax.grad(_loss)),
    "jit(grad)": lambda: (jax.jit(_loss), jax.jit(jax.grad(_loss))),
    "jit(grad) by rows": lambda: (jax.jit(_loss_by_rows), jax.jit(jax.grad(_loss_by_rows))),
    "jit(jacfwd)": lambda: (jax.jit(_loss), jax.jit(jax.jacfwd(_loss))),
}
TRAITS = {"jit(jacfwd)": ("forward mode", "quadratic in d")}
gradient_at_defaults = jax.jit(jax.grad(_loss))
FULL_PRECISION = 'jax.config.update("jax_default_matmul_precision", "highest")'
