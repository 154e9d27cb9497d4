"""The loss in JAX, differentiated by `jax.grad`."""

import jax
import jax.numpy as jnp
from jax import Array


def loss(w: Array, X: Array, y: Array, penalty: float) -> Array:
    r = X @ w - y
    return jnp.mean(r**2) / 2 + penalty * jnp.sum(w**2) / 2


def gradient(w: Array, X: Array, y: Array, penalty: float) -> Array:
    return jax.grad(loss)(w, X, y, penalty)
