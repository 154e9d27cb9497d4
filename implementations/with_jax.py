"""The loss in JAX, differentiated by `jax.grad`."""

import jax
import jax.numpy as jnp
from jax import Array


def loss(w: Array, X: Array, y: Array) -> Array:
    """L = mean(r²)/2 for w (d,), X (n, d) and y (n,). The ½ cancels the 2 of the derivative."""
    r = X @ w - y.reshape(len(X))
    return jnp.mean(r**2) / 2


def gradient(w: Array, X: Array, y: Array) -> Array:
    """∇L, of shape (d,): JAX traces the loss, and runs the trace backwards."""
    return jax.grad(loss)(w, X, y)
