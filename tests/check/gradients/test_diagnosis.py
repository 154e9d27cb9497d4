"""A mistake is named only if undoing it closes the gap, and a rule's manners are checked too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer, holds, tensor, with_rule

x = np.array([0.5, -1.25, 2.0])


def test_of_several_stops_only_the_harmful_ones_are_named():
    def function(x):
        unit = F.normalize(x - x.max().detach() + x.max().detach(), dim=0)
        first = unit * unit.detach()
        return first * x.detach()

    verdict = answer(assert_autodiff, function, tensor(x))
    holds(verdict, "FAIL", mistake="a stopped gradient", line="unit.detach()")


def test_a_softmax_is_not_blamed_for_a_fault_beside_it():
    wrong = jax.custom_vjp(jnp.sin)
    wrong.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jnp.cos(1.1 * x),))
    verdict = answer(assert_autodiff, lambda x: jax.nn.softmax(wrong(x)), jnp.asarray(x))
    holds(verdict, "FAIL", mistake="no known pattern", line="wrong.defvjp")


def test_a_smooth_error_of_float32s_size_is_not_called_float32():
    def gradient(w):
        w = np.fromiter(w, float)
        return np.cos(w) + 1e-7 * np.exp(w / 3)

    holds(answer(assert_gradient, gradient, x, loss=np.sin), "FAIL", mistake="no known pattern")


def test_a_cast_in_the_gradient_alone_is_named_with_its_line():
    def gradient(w):
        single = w.astype(np.float32)
        return np.cos(single.astype(float))

    verdict = answer(assert_gradient, gradient, x / 3, loss=np.sin)
    holds(verdict, "FAIL", mistake="float32 inside", line="single =")


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return 2 * x, 3 * x

    @staticmethod
    def backward(ctx, a, b):
        return None if a is None and b is None else 2 * a + 3 * b


class Overwrites(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.y = x.exp()
        return ctx.y.clone()

    @staticmethod
    def backward(ctx, g):
        return ctx.y.mul_(g)


def with_value(value):
    sine = jax.custom_vjp(jnp.sin)
    sine.defvjp(lambda x: (value(x), x), lambda x, g: (g * jnp.cos(x),))
    return sine


@pytest.mark.parametrize(
    ("function", "mistake"),
    [
        (Twice.apply, "a missing incoming gradient"),
        (Overwrites.apply, "state kept between calls"),
        (with_rule(torch.neg, lambda g: -g / g.norm() * g.norm()), "a zero incoming gradient"),
        (
            lambda x: with_rule(torch.neg, lambda g: g.neg_())(x).sin(),
            "the incoming gradient is changed",
        ),
        (with_value(jnp.cos), "the rule's own value is wrong"),
    ],
)
def test_a_rule_with_the_right_formula_and_bad_manners(function, mistake):
    given = jnp.asarray(x) if isinstance(function, jax.custom_vjp) else tensor(x)
    holds(answer(assert_autodiff, function, given), "FAIL", mistake=mistake)


@pytest.mark.parametrize(("slope", "outcome"), [(0, "PASS"), (0.5, "PASS"), (7, "FAIL")])
def test_the_slope_at_a_kink_is_near_those_of_its_sides(slope, outcome):
    relu = with_rule(torch.relu, lambda x, g: g * ((x > 0) + slope * (x == 0)))
    holds(answer(assert_autodiff, relu, tensor([1.0, 0, -1])), outcome)


def test_n_is_named_only_where_the_code_has_it():
    verdict = answer(assert_gradient, lambda w: 3 * w, x, loss=lambda w: w @ w)
    holds(verdict, "FAIL", mistake="a constant factor")


def test_a_branch_that_takes_two_comparisons_to_reach():
    def huber(r):
        return np.where(np.abs(r) <= 1, r**2 / 2, np.abs(r) - 0.5).sum()

    r = np.array([0.5, 1.5, 0.75, 1.75])
    verdict = answer(assert_gradient, lambda r: np.minimum(r, 1), r, loss=huber)
    holds(verdict, "FAIL", mistake="one branch wrong")
