"""The user's point decides, and no point of ours hangs a check."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from scipy.special import expit, i0

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer, holds, tensor, with_rule

x = np.array([0.25, 0.5, 9.0])


@pytest.mark.parametrize("limit", [15, 30])
def test_a_clip_against_overflow_is_no_fault_until_the_example_reaches_it(limit):
    def loss(z):
        return np.log1p(np.exp(np.clip(z, -limit, limit))).sum()

    holds(answer(assert_gradient, expit, x, loss=loss), "PASS", proved=True, remarks=1)
    holds(answer(assert_gradient, expit, 4 * x, loss=loss), "FAIL")


def test_a_guard_excuses_only_the_entries_that_it_caught():
    def loss(w):
        return np.log(np.maximum(w[0], 1e-8)) + np.abs(w[1:]).sum()

    holds(answer(assert_gradient, lambda w: [1 / w[0], *np.sign(w[1:])], x, loss=loss), "PASS")
    verdict = answer(assert_gradient, lambda w: [1 / w[0], 1, 1], x, loss=loss)
    holds(verdict, "FAIL", mistake="one branch wrong")


@pytest.mark.parametrize(("slip", "outcome"), [(1e-8, "PASS"), (1e-4, "FAIL")])
def test_a_small_gap_further_off_is_a_remark(slip, outcome):
    def gradient(w):
        return np.where(w > 0, 1, slip - 1)

    verdict = answer(assert_gradient, gradient, x, loss=lambda w: abs(w).sum())
    holds(verdict, outcome, remarks=int(outcome == "PASS"))
    holds(answer(assert_gradient, gradient, -x, loss=lambda w: abs(w).sum()), "FAIL")


@pytest.mark.parametrize("wall", [np.inf, 1e10])
def test_a_point_outside_the_domain_is_skipped(wall):
    def loss(w):
        return np.log(w).sum() if w.min() > 0 else wall + 0 * w.sum()

    holds(answer(assert_gradient, lambda w: 1 / w, x, loss=loss), "PASS")


def test_a_pass_never_rests_on_a_far_point():
    def loss(w):
        return 1e14 + np.sum(np.maximum(w, 0) * 1e-6 * i0(0 * w))

    verdict = answer(assert_gradient, lambda w: -7e-6 * (w > 0), x, loss=loss)
    assert not verdict.passed


@pytest.mark.parametrize("start", [lambda a: 1.0, lambda a: i0(0 * a)], ids=["replayed", "not"])
def test_a_loop_that_would_never_end_at_a_point_of_ours(start):
    def root(a):
        x = start(a)
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x

    holds(answer(assert_gradient, lambda a: 0.5 / root(a), 2.0, loss=root), "PASS")
    holds(answer(assert_gradient, lambda a: 0.4 / root(a), 2.0, loss=root), "FAIL")


def test_a_loop_of_jax_that_would_never_end():
    @jax.custom_vjp
    def root(a):
        return jax.lax.while_loop(lambda x: abs(x * x - a) > 5e-7, lambda x: (x + a / x) / 2, 1.0)

    root.defvjp(lambda a: (root(a),) * 2, lambda x, g: (g / (2 * x),))
    holds(answer(assert_autodiff, root, jnp.array(2.0)), "PASS")


@pytest.mark.parametrize(("factor", "outcome"), [(1, "PASS"), (1.001, "FAIL")])
def test_a_noisy_point_beside_the_example_does_not_excuse_a_gap(factor, outcome):
    def loss(w):
        x = np.frombuffer(w.astype(float).tobytes())[0]  # which no replay can follow
        return np.sin(x) + (1.0001 < x < 1.0018) * 1e-8 * np.sin(1e12 * x)

    def gradient(w):
        return np.cos(w) * np.where(abs(w - 1) < 0.1, factor, 1)

    holds(answer(assert_gradient, gradient, np.ones(1), loss=loss), outcome)


@pytest.mark.parametrize(
    ("gradient", "loss", "x"),
    [
        (lambda x: x, lambda x: np.sqrt(x @ x), [0.6, 0.8]),
        (lambda x: 4 * x, lambda x: np.sum(x**4), [1.0, -1, 0]),
        (lambda x: 4 * x, lambda x: np.sum(x * x * x * x), [1.0, 1]),
        (lambda x: 4 * abs(x) ** 3, lambda x: np.sum(x * x * x * x), [1, 1.1]),
    ],
)
def test_an_example_of_size_one_hides_no_mistake(gradient, loss, x):
    holds(answer(assert_gradient, gradient, np.array(x), loss=loss), "FAIL")


@pytest.mark.parametrize("count", [1, 5, 6])
@pytest.mark.parametrize("spoil", [torch.relu, torch.abs])
def test_each_entry_of_the_incoming_gradient_takes_both_signs(spoil, count):
    rule = with_rule(torch.sin, lambda x, g: spoil(g) * x.cos())
    holds(answer(assert_autodiff, rule, tensor(np.linspace(0.2, 1, count))), "FAIL")
