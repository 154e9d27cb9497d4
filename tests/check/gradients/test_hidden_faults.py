"""Faults that a loop, a scale, a name or a size could hide. Each has a right twin that passes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax
from jax.experimental.ode import odeint
from torch import nn

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer, holds, tensor, with_rule

both = pytest.mark.parametrize(("is_right", "outcome"), [(True, "PASS"), (False, "FAIL")])
x = np.array([0.4, 0.9, 1.3])


def jax_rule(forward, backward):
    ruled = jax.custom_vjp(forward)
    ruled.defvjp(lambda *args: (forward(*args), args), lambda args, g: backward(g, *args))
    return ruled


def fixed_point(step, start):
    def goes_on(state):
        return (abs(state[0] - state[1]).max() > 1e-12) & (state[2] < 300)

    first = step(start), start, 0
    return lax.while_loop(goes_on, lambda s: (step(s[0]), s[0], s[2] + 1), first)[0]


def newton_root(a):
    root = a + 1
    while (abs(root * root - a) > 1e-7).any():
        root = (root + a / root) / 2
    return root


@both
def test_a_solver_that_has_converged_at_our_point_excuses_no_forgotten_sign(is_right, outcome):
    def backward(a, root, g):
        return g / (2 * root) * (a.sign() if is_right else 1)

    ruled = with_rule(lambda a: newton_root(a.abs()), backward)
    holds(answer(assert_autodiff, ruled, tensor(x)), outcome)


@both
def test_a_jax_while_loop_is_tried_on_its_other_branch(is_right, outcome):
    def solve(a):
        return fixed_point(lambda z: jnp.where(a > 0, a, a / 2) + jnp.cos(z) / 2, a)

    def backward(g, a):
        return (g * jnp.where(a > 0, 1, 0.5 if is_right else 0.47) / (1 + jnp.sin(solve(a)) / 2),)

    holds(answer(assert_autodiff, jax_rule(solve, backward), x), outcome)


@both
def test_a_loop_whose_test_turns_on_rounding_is_still_tried_off_its_ones(is_right, outcome):
    def solve(a, c):
        return fixed_point(lambda z: a + 0.3 * jnp.cos(c * z), a)

    def backward(g, a, c):
        z = solve(a, c)
        adjoint = g / (1 + 0.3 * (c if is_right else 1) * jnp.sin(c * z))
        return adjoint, -0.3 * adjoint * z * jnp.sin(c * z)

    holds(answer(assert_autodiff, jax_rule(solve, backward), x, np.ones(3)), outcome)


@both
def test_compiled_code_is_tried_on_its_other_branch(is_right, outcome):
    @pytest.importorskip("numba").njit
    def loss(w):
        return np.abs(w).sum()

    holds(answer(assert_gradient, np.sign if is_right else np.ones_like, x, loss=loss), outcome)


@both
def test_a_rule_behind_a_small_layer_scale_is_checked_alone(is_right, outcome):
    def backward(h, g):
        return g * h.sigmoid() * (1 + is_right * h * (-h).sigmoid())

    torch.manual_seed(0)
    silu, first, last = (
        with_rule(nn.functional.silu, backward),
        nn.Linear(600, 600),
        nn.Linear(600, 4),
    )
    scale = nn.Parameter(torch.full((600,), 1e-5))

    def model(inputs):
        hidden = first(inputs)
        return last(hidden + scale * silu(hidden))

    holds(answer(assert_autodiff, model, torch.randn(2, 600)), outcome)


@both
def test_a_small_entry_beside_large_ones_gets_no_solvers_tolerance(is_right, outcome):
    units = torch.tensor([1e6, 1e6, 1], dtype=torch.float64)
    slip = torch.tensor([1, 1, 1 if is_right else 2])
    ruled = with_rule(
        lambda a: units * newton_root(a), lambda a, g: g * slip * units / (2 * a**0.5)
    )
    holds(answer(assert_autodiff, ruled, tensor(x)), outcome)


@both
def test_a_norm_that_forgets_its_weight_fails_at_any_size(is_right, outcome):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, inputs, weight):
            ctx.save_for_backward(inputs, weight)
            return inputs * weight

        @staticmethod
        def backward(ctx, g):
            inputs, weight = ctx.saved_tensors
            return g * weight if is_right else g, (g * inputs).sum(0)

    torch.manual_seed(0)
    inputs, weight = torch.randn(512, 512, requires_grad=True), torch.ones(512, requires_grad=True)
    holds(answer(assert_autodiff, Scale.apply, inputs, weight), outcome)


@both
def test_float32_labels_beside_float64_weights_are_no_fault_of_the_formula(is_right, outcome):
    labels = np.array([0.1, 0.2, 0.7], np.float32)

    def loss(z):
        return -(labels * (z - np.log(np.exp(z).sum()))).sum()

    def gradient(z):
        return np.exp(z) / np.exp(z).sum() - labels * (1 if is_right else 1.001)

    holds(answer(assert_gradient, gradient, x, loss=loss), outcome)


@pytest.mark.parametrize("spoil", [lambda g: g.clamp(-100, 100), lambda g: g * (g.abs() > 1e-6)])
def test_a_rule_must_be_linear_in_a_large_and_in_a_small_incoming_gradient(spoil):
    verdict = answer(
        assert_autodiff, with_rule(torch.sin, lambda a, g: spoil(g) * a.cos()), tensor(x)
    )
    holds(verdict, "FAIL", mistake="the incoming gradient is clipped")


def test_a_result_that_rounding_holds_still_accuses_no_jacobian():
    def softmax(z):
        powers = np.exp((z - z.max()) / 0.07)
        return powers / powers.sum()

    def jacobian(z):
        return (np.diag(p := softmax(z)) - np.outer(p, p)) / 0.07

    verdict = answer(assert_gradient, jacobian, np.array([3, -1, 0.2]), loss=softmax)
    assert verdict.outcome.value != "FAIL", verdict


@both
def test_a_copy_in_half_precision_for_the_way_back_lowers_no_standard(is_right, outcome):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x if is_right else x.half())
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0].to(g.dtype).cos()

    holds(answer(assert_autodiff, Sine.apply, tensor(x)), outcome)


@both
def test_a_rule_by_defjvps_inside_one_of_jaxs_own_is_checked_alone(is_right, outcome):
    @jax.custom_jvp
    def sine(x):
        return jnp.sin(x)

    sine.defjvps(lambda t, _, x: t * (jnp.cos(x) if is_right else 1 - x * x / 2))

    def pendulum(start):
        return odeint(lambda y, _: -sine(y), start, jnp.arange(2.0), rtol=1e-11, atol=1e-11)

    with jax.enable_x64(True):
        found = answer(assert_autodiff, pendulum, jnp.array([0.1, 0.2]))
    holds(found, outcome)
    assert is_right or "The fault is in the rule sine" in str(found)


def test_a_rule_that_returns_what_its_caller_worked_out_is_not_accused_alone():
    class Stitch(torch.autograd.Function):
        forward = staticmethod(lambda _ctx, _x, value: value)
        backward = staticmethod(lambda _ctx, g: (g, None))

    def wrong_elsewhere(x):
        return Stitch.apply(x, x.detach().clone()) + with_rule(torch.sin, lambda x, g: g * x)(x)

    assert "The fault is in the rule Rule" in str(
        answer(assert_autodiff, wrong_elsewhere, tensor(x))
    )


@both
@pytest.mark.parametrize("is_replayed", [True, False])
def test_entries_of_one_array_may_be_in_any_units(is_right, outcome, is_replayed):
    k = 1 / 3.3e-12

    def loss(p):
        ohms, farads = p if is_replayed else np.frombuffer(p.tobytes())
        return ohms**2 + 1 / (1 + (k * farads) ** 2)

    def gradient(p):
        slope = -2 * k * k * p[1] / (1 + (k * p[1]) ** 2) ** 2
        return np.array([2 * p[0], slope if is_right else slope / 2])

    holds(answer(assert_gradient, gradient, np.array([21, 1 / k]), loss=loss), outcome)


def test_an_untaken_tail_of_a_hand_written_gradient_is_remarked():
    def gradient(x):
        return np.where(x > 30, 0, 1 / (1 + np.exp(-x)))

    verdict = assert_gradient(gradient, x, loss=lambda x: np.logaddexp(0, x).sum())
    assert "was never taken" in "".join(verdict.remarks)


def test_a_rule_that_a_library_wraps_is_named():
    @jax.custom_gradient
    def square(x):
        return x * x, lambda g: g * x

    found = answer(assert_autodiff, lambda x: jnp.sin(square(x)), jnp.array(x))
    assert "The fault is in the rule square" in str(found)


def test_a_clip_of_the_cotangents_norm_is_not_taken_for_ignoring_it():
    clipped = jax_rule(lambda x: x, lambda g, _: (g / jnp.maximum(1, jnp.linalg.norm(g)),))
    found = answer(assert_autodiff, clipped, jnp.array(x))
    holds(found, "FAIL", mistake="the incoming gradient is clipped")
