"""The same rules, as Optax is asked for them."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import optax
from jax import Array

Gradient = Callable[[Array], Array]
Steps = Iterator[Array]


def momentum(gradient: Gradient, w: Array, rate: float, beta: float) -> Steps:
    return steps(gradient, w, optax.sgd(rate, momentum=beta))


def adagrad(gradient: Gradient, w: Array, rate: float, eps: float) -> Steps:
    return steps(gradient, w, optax.adagrad(rate, initial_accumulator_value=0.0, eps=eps))


def rmsprop(gradient: Gradient, w: Array, rate: float, beta: float, eps: float) -> Steps:
    return steps(gradient, w, optax.rmsprop(rate, decay=beta, eps=eps, eps_in_sqrt=False))


def adam(
    gradient: Gradient, w: Array, rate: float, beta1: float, beta2: float, eps: float
) -> Steps:
    return steps(gradient, w, optax.adam(rate, beta1, beta2, eps))


def adamw(
    gradient: Gradient, w: Array, rate: float, beta1: float, beta2: float, eps: float, decay: float
) -> Steps:
    return steps(gradient, w, optax.adamw(rate, beta1, beta2, eps, weight_decay=decay))


def steps(gradient: Gradient, w: Array, optimiser: optax.GradientTransformation) -> Steps:
    """Optax changes nothing in place: it is handed its state, and hands back the next."""
    state = optimiser.init(w)
    while True:
        w, state = step(optimiser, state, w, gradient(w))
        yield w


@partial(jax.jit, static_argnames="optimiser")
def step(
    optimiser: optax.GradientTransformation, state: optax.OptState, w: Array, g: Array
) -> tuple[Array, optax.OptState]:
    update, state = optimiser.update(g, state, w)
    return w + update, state
