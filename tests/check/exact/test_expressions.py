"""No right gradient is accused and no planted error is missed, on expressions built at random."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st

from study import assert_autodiff, assert_gradient
from study.check.exact.arithmetic import ELEMENTARY
from study.check.exact.derivative import derivative
from study.check.exact.evaluation import Assumptions
from study.check.exact.steps import Origin
from study.check.exact.tape import Tape
from tests.check.answers import answer, holds

UNARY = [
    *(f"xp.{name}({{}})" for name in ("sin", "cos", "tanh", "arctan", "arcsinh", "abs", "square")),
    "xp.exp(xp.sin({}))",
    "xp.expm1(xp.tanh({}))",
    "xp.log1p(xp.square({}))",
    "xp.sqrt(xp.square({}) + 0.1)",
    "xp.clip({}, -0.7, 0.9)",
    "xp.cumsum({}, 0)",
    "xp.roll({}, 1)",
    "({}).T",
    "({} / 3)",
    "({} ** 3 / 7)",
    "({} * x.mean())",
    "({} - x.max())",
]
BINARY = [
    *(f"({{}} {sign} {{}})" for sign in "+-*@"),
    "({} / (2 + xp.cos({})))",
    "xp.maximum({}, 0.3 + {})",
    "xp.logaddexp({}, {})",
    "xp.where(x > 0.1, {}, {})",
]
expressions = st.recursive(
    st.sampled_from(["x", "y", "(x * y)"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY), inner)
        | st.builds(str.format, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=5,
)
PLANTED = {"float64": 1e-11, "float32": 1e-4}


def case(expression, xp, dtype, seed):
    """The sine keeps the gradient from being zero, where no factor would be an error."""
    x, y = np.random.default_rng(seed).normal(size=(2, 3, 3)).astype(dtype)
    return eval(f"lambda x, y: xp.tanh({expression} / 4) + xp.sin(x)", {"xp": xp}), x, y


def is_caught(gradient, x, y, loss):
    holds(answer(assert_gradient, gradient, x, y, loss=loss, wrt=0), "FAIL")


@settings(max_examples=25)
@given(expressions, st.sampled_from(list(PLANTED)), st.integers(0, 999))
def test_torch(expression, dtype, seed):
    function, x, y = case(expression, torch, dtype, seed)
    x, y = torch.tensor(x, requires_grad=True), torch.tensor(y, requires_grad=True)
    assert assert_autodiff(function, x, y).proved

    def loss(x, y):
        return function(x, y).sum()

    is_caught(lambda x, y: torch.func.grad(loss)(x, y) * (1 + PLANTED[dtype]), x, y, loss)


@settings(max_examples=4)
@given(expressions, st.sampled_from(list(PLANTED)), st.integers(0, 999))
def test_jax_and_its_port_to_numpy(expression, dtype, seed):
    function, x, y = case(expression, jnp, dtype, seed)
    in_numpy = case(expression, np, dtype, seed)[0]
    gradient = jax.jit(jax.grad(lambda x, y: function(x, y).sum()))

    def loss(x, y):
        return in_numpy(x, y).sum()

    with jax.enable_x64(dtype == "float64"):
        assert assert_autodiff(jax.jit(function), x, y).proved
        assert assert_gradient(gradient, x, y, loss=loss, wrt=0).proved
        is_caught(lambda x, y: gradient(x, y) * (1 + PLANTED[dtype]), x, y, loss)


@pytest.mark.parametrize("name", ELEMENTARY)
@settings(max_examples=5)
@given(st.floats(0.05, 0.95), st.floats(0.05, 3))
def test_each_derivative_is_the_limit_of_its_differences(name, a, b):
    """The first and the second, as a slope is made of steps like any others."""
    rule, step = ELEMENTARY[name], arb(2) ** -100
    point = [{"arccosh": a + 1, "polygamma": 1.0}.get(name, a), b][: len(rule.slopes)]
    with ctx.workprec(600):
        for k in range(name == "polygamma", len(point)):
            ahead, here, behind = (
                rule.value(*(np.array([x + sign * step * (j == k)]) for j, x in enumerate(point)))
                for sign in (1, 0, -1)
            )
            tape = Tape(Assumptions(600))
            cells = [
                tape.input(j, np.array([x]), Origin(1 + (j == k))) for j, x in enumerate(point)
            ]
            first = derivative(tape, tape.apply(name, *cells), tape.constant([1]), cells[k])
            second = derivative(tape, first, tape.constant([1]), cells[k])
            slopes = tape.balls.values[[first[0], second[0]]]
            assert abs((ahead - behind)[0] / (2 * step) - slopes[0]) < 1e-45
            assert abs((ahead - 2 * here + behind)[0] / step**2 - slopes[1]) < 1e-45
