"""A jaxpr that was traced in float32 gives float64's digits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from study.check.frameworks.in_jax.widening import widened
from study.errors import CannotWiden

X = np.array([1 / 3, 2 / 3, 1 / 7])
PLACES = np.array([0, 0, 2], np.int32)

FUNCTIONS = {
    "jit": lambda x: jax.jit(jnp.sin)(x),
    "scan": lambda x: lax.scan(lambda c, v: (jnp.tanh(c * v), c), x[0], x)[1],
    "cond": lambda x: lax.cond(x[0] > 0, jnp.exp, jnp.cos, x),
    "remat": jax.checkpoint(lambda x: jax.nn.relu(x) * jax.nn.softplus(x)),
    "solve": lambda x: jnp.linalg.solve(jnp.outer(x, x) + jnp.diag(x), x),
    "scatter": lambda x: x.at[PLACES].add(x * x),
    "pool": lambda x: lax.reduce_window(x * x, -jnp.inf, lax.max, (2,), (1,), "SAME"),
    "fft": lambda x: jnp.abs(jnp.fft.fft(x)),
    "copysign": lambda x: jnp.copysign(x, -x),
}


def rerun(function):
    closed = jax.make_jaxpr(function)(X.astype(np.float32))
    with jax.enable_x64(True):
        return jax.jit(widened(closed))(X)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_are_those_of_a_float64_trace(name):
    def both(x):
        y, pull = jax.vjp(FUNCTIONS[name], x)
        return y, *pull(x)

    with jax.enable_x64(True):
        expected = jax.jit(both)(X)
    np.testing.assert_allclose(rerun(both), expected, rtol=1e-13, atol=1e-15)


def test_casts_in_a_loop_round_nothing():
    def halve(x):
        return (x.astype(jnp.bfloat16) / 2).astype(x.dtype)

    (found,) = rerun(lambda x: lax.while_loop(lambda x: x[0] > 0.125, halve, x))
    np.testing.assert_array_equal(found, X / 4)


def test_a_key_draws_the_same_numbers():
    (found,) = rerun(lambda x: jax.random.uniform(jax.random.key(0), (3,)))
    np.testing.assert_array_equal(found, jax.random.uniform(jax.random.key(0), (3,)))


def by_callback(x):
    return jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)


@pytest.mark.parametrize("function", [by_callback, lambda x: x.view(jnp.int32)])
def test_what_is_tied_to_float32_is_refused(function):
    with pytest.raises(CannotWiden):
        rerun(function)


def test_a_program_with_nothing_narrow_runs_as_it_is():
    with jax.enable_x64(True):
        closed = jax.make_jaxpr(lambda x: x.view(jnp.int64))(X)
    np.testing.assert_array_equal(widened(closed)(X)[0], X.view(np.int64))
