"""No proof unless the real run bears the replay out, and then the real function decides."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from study import assert_autodiff, assert_gradient
from study.check.frameworks.in_torch import replay, rules
from tests.check.answers import answer, holds, tensor, with_rule

x = np.array([0.5, -1.25, 2.0])


@pytest.fixture
def misread(monkeypatch):
    """Gives one of PyTorch's operations a wrong rule."""
    replay._kernel.cache_clear()
    yield lambda name, rule: monkeypatch.setitem(rules.RULES, name, rule)
    replay._kernel.cache_clear()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_a_wrong_rule_of_ours_neither_proves_nor_accuses(misread, dtype):
    misread("sin", lambda x: x.then("sin") * 1.001)
    holds(answer(assert_autodiff, torch.sin, tensor(x, dtype)), "PASS", proved=False)
    right_for_the_replay = with_rule(torch.sin, lambda x, g: g * x.cos() * 1.001)
    holds(answer(assert_autodiff, right_for_the_replay, tensor(x, dtype)), "FAIL", proved=False)


def test_a_wrong_rule_of_ours_in_the_gradient_alone(misread):
    misread("tan", lambda x: x.then("cos"))
    holds(
        answer(assert_autodiff, with_rule(torch.sin, lambda x, g: g * x.tan()), tensor(x)), "FAIL"
    )


def test_a_value_that_escapes_the_replay():
    def loss(w):
        return np.sin(w).sum() + 1e-4 * sum(eval(repr(list(w.ravel().tolist()))))

    holds(answer(assert_gradient, np.cos, x, loss=loss), "FAIL", proved=False)
    holds(answer(assert_gradient, lambda w: np.cos(w) + 1e-4, x, loss=loss), "PASS", proved=False)


def test_code_that_takes_another_way_for_our_numbers():
    def gradient(w):
        return np.cos(w) * (1 if type(w) is not np.ndarray else 1.01)

    holds(answer(assert_gradient, gradient, x, loss=lambda w: np.sin(w).sum()), "FAIL")


def test_a_compiled_gradient_is_judged_by_what_runs_and_stays_compiled():
    graphs = []

    def doubling(graph, _inputs):
        graphs.append(graph)
        return lambda *args: [2 * each for each in graph(*args)]

    compiled = torch.compile(lambda w: w.cos(), backend=doubling)
    verdict = answer(assert_gradient, lambda w: compiled(w), torch.tensor(x), loss=torch.sin)
    holds(verdict, "FAIL", mistake="a factor of 2", proved=False)
    assert torch.equal(compiled(torch.tensor(x)), 2 * torch.tensor(x).cos())


def test_a_backward_kernel_is_followed_with_the_arguments_that_it_got():
    torch.manual_seed(0)
    kernel, image = torch.randn(1, 1, 3, 3).double(), tensor(torch.randn(1, 1, 4, 4))

    def convolution(turned):
        return with_rule(
            lambda x: F.conv2d(x, kernel),
            lambda x, g: torch.nn.grad.conv2d_input(x.shape, turned, g),
        )

    holds(answer(assert_autodiff, convolution(kernel), image), "PASS", proved=True)
    holds(answer(assert_autodiff, convolution(kernel.flip(2)), image), "FAIL", proved=True)


def test_an_operations_name_means_nothing():
    @torch.library.custom_op("tests::new_like", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        return x * x

    square.register_autograd(lambda _, g: 0 * g)
    holds(answer(assert_autodiff, lambda x: x + square(x), tensor(x)), "FAIL")


@pytest.mark.parametrize(
    ("gradient", "loss"),
    [
        (lambda x: 2 * (x % math.tau), lambda x: sum(math.remainder(t, math.tau) ** 2 for t in x)),
        (lambda x: 2 * x, lambda x: np.copysign(x * x, -np.zeros(3)).sum()),
        (lambda x: 2 * x, lambda x: (x * np.multiply(x, 1, dtype=int, casting="unsafe")).sum()),
    ],
)
def test_an_operation_is_not_taken_for_its_lookalike(gradient, loss):
    holds(answer(assert_gradient, gradient, x + 4.125, loss=loss), "FAIL")


def test_an_index_out_of_bounds_is_clamped_forward_and_dropped_back():
    holds(answer(assert_autodiff, lambda w: w[jnp.array([0, 7])] ** 2, jnp.asarray(x)), "FAIL")


@pytest.mark.parametrize("entry", [0, 99])
@pytest.mark.parametrize("hidden", [np.sinc, np.i0])
def test_the_error_that_would_have_shown_does_show_in_any_entry(hidden, entry):
    w = np.linspace(0.1, 1, 100)

    def loss(w):
        return (w**3).sum() + 0 * hidden(w).sum()

    size = assert_gradient(lambda w: 3 * w * w, w, loss=loss).resolution * np.linalg.norm(3 * w * w)
    off = 2 * size * np.eye(100)[entry]
    holds(answer(assert_gradient, lambda w: 3 * w * w + off, w, loss=loss), "FAIL")


def test_noise_from_terms_that_cancel_accuses_nobody():
    def loss(z):
        return (np.logaddexp(0, np.fromiter(z, float)) - z).sum()

    verdict = answer(assert_gradient, lambda z: -1 / (1 + np.exp(z)), 28 + x, loss=loss)
    assert verdict.outcome.value in ("PASS", "INCONCLUSIVE")
