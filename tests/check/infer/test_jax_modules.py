"""Modules of Flax and Equinox, with a rule that only one of their weights goes through."""

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from flax import linen

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer, holds

key = jax.random.key(0)
x, gain = jnp.array([0.4, -1.1]), jnp.array([0.3, 0.8])


def nnx():
    """A new JAX may come out before the Flax that works with it."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def sine(factor):
    function = jax.custom_vjp(jnp.sin)
    function.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (factor * g * jnp.cos(x),))
    return function


def in_linen(rule):
    class Gate(linen.Module):
        @linen.compact
        def __call__(self, x):
            return x * rule(self.param("gain", lambda _: gain))

    return Gate(), Gate().init(key, x)


def in_nnx(rule):
    class Gate(nnx().Module):
        def __init__(self):
            self.gain, self.calls = nnx().Param(gain + 0), nnx().BatchStat(jnp.zeros(()))

        def __call__(self, x):
            return x * rule(self.gain[...])

    return Gate()


def in_equinox(rule):
    class Gate(eqx.Module):
        gain: jax.Array

        def __call__(self, x):
            return x * rule(self.gain)

    return Gate(gain + 0)


def closing_over(model):
    return lambda x: model(x)


def closing_over_both(model, variables):
    return lambda x: model.apply(variables, x)


WAYS = {
    "linen": lambda rule: (*in_linen(rule), x),
    "linen, bound": lambda rule: (linen.Module.bind(*in_linen(rule)), x),
    "linen, closed over": lambda rule: (closing_over_both(*in_linen(rule)), x),
    "nnx": lambda rule: (in_nnx(rule), x),
    "nnx, as an argument": lambda rule: (nnx().jit(lambda model, x: model(x)), in_nnx(rule), x),
    "nnx, closed over": lambda rule: (closing_over(in_nnx(rule)), x),
    "Equinox": lambda rule: (in_equinox(rule), x),
    "Equinox, as an argument": lambda rule: (lambda model, x: model(x), in_equinox(rule), x),
    "Equinox, closed over": lambda rule: (eqx.filter_jit(closing_over(in_equinox(rule))), x),
}


@pytest.mark.parametrize("way", WAYS)
def test_its_weights_are_varied(way):
    right, wrong = (answer(assert_autodiff, *WAYS[way](sine(factor))) for factor in (1, 2))
    (weight,) = set(right.varied) - {"x"}
    assert "gain" in weight
    holds(right, "PASS", proved=True)
    holds(wrong, "FAIL", mistake="a factor of 2", wrong_by=(weight,), line="defvjp")


@pytest.mark.parametrize(
    "make, grad", [(in_nnx, lambda f: nnx().grad(f)), (in_equinox, eqx.filter_grad)]
)
def test_a_gradient_in_the_shape_of_a_module(make, grad):
    def loss(model, x):
        return model(x).sum()

    verdict = answer(assert_gradient, grad(loss), make(sine(1)), x, loss=loss)
    holds(verdict, "PASS", proved=True, varied=("model.gain",))
    verdict = answer(assert_gradient, grad(loss), make(sine(2)), x, loss=loss)
    holds(verdict, "FAIL", wrong_by=("model.gain",))


def test_running_statistics_are_held_still_and_left_as_they_were():
    norm, rows = nnx().BatchNorm(2, rngs=nnx().Rngs(0)), jnp.stack([x, gain, x * gain])
    holds(answer(assert_autodiff, norm, rows), "PASS", proved=True, held_still=("mean", "var"))
    holds(answer(assert_autodiff, closing_over(norm), rows), "Error", says="an argument")
    assert not norm.mean[...].any()


def test_weights_that_cannot_be_varied_get_a_question():
    model = in_equinox(sine(2))
    jitted = jax.jit(closing_over(model))
    for function in (lambda x: model(x) if x[0] > 0 else x, lambda x: jax.lax.map(jitted, x[None])):
        holds(answer(assert_autodiff, function, x), "Error", says="model.gain")
    holds(answer(assert_autodiff, jitted, x, wrt=0), "PASS", held_still=("model.gain",))


def test_a_module_of_linen_needs_its_variables():
    holds(answer(assert_autodiff, in_linen(jnp.sin)[0], x), "Error", says="model.init")


def test_compiled_attention_is_not_accused_of_its_rounding_at_a_far_point():
    attention = nnx().MultiHeadAttention(1, 3, decode=False, rngs=nnx().Rngs(0))
    holds(answer(assert_autodiff, attention, jax.random.normal(key, (4, 3))), "PASS")


@pytest.mark.parametrize(("factor", "outcome"), [(1, "PASS"), (2, "FAIL")])
def test_the_state_of_a_split_module_is_varied_too(factor, outcome):
    graph, state = nnx().split(in_nnx(sine(factor)))
    holds(answer(assert_autodiff, lambda x: nnx().merge(graph, state)(x), x), outcome)
