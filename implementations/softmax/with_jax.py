"""The loss in JAX, differentiated by `jax.grad`."""

import jax
import jax.numpy as jnp
import optax
from jax import Array


def loss(w: Array, X: Array, y: Array, penalty: float) -> Array:
    surprise = optax.losses.softmax_cross_entropy_with_integer_labels(X @ w, y)
    return jnp.mean(surprise) + penalty * jnp.sum(w**2) / 2


def gradient(w: Array, X: Array, y: Array, penalty: float) -> Array:
    return jax.grad(loss)(w, X, y, penalty)
