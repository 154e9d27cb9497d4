"""Right code passes: solvers, approximations on purpose, conventions and low precision."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import linalg, optimize

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer, holds, tensor, with_rule

a = np.array([0.3, 1.7])


def bisection(rounds):
    def solve(a):
        low, step = torch.full_like(a, -4.0), 8.0
        for _ in range(rounds):
            step /= 2
            low = torch.where((low + step) ** 3 + low + step <= a, low + step, low)
        return low

    return solve


def fixed_point(a):
    t = torch.zeros_like(a)
    for _ in range(60):
        t = (a + 4 * t - t**3) / 5
    return t


def by_scipy(a):
    roots = [optimize.brentq(lambda t, v=v: t**3 + t - v, -4, 4, xtol=1e-9) for v in a.tolist()]
    return torch.tensor(roots, dtype=a.dtype)


@pytest.mark.parametrize("solve", [bisection(30), bisection(55), fixed_point, by_scipy])
def test_an_implicit_rule_passes_unproved_and_a_wrong_one_fails(solve):
    def scaled(factor):
        return with_rule(solve, lambda _, t, g: factor * g / (3 * t * t + 1))

    verdict = assert_autodiff(scaled(1), tensor(a))
    assert not verdict.proved and verdict.digits >= 4
    holds(answer(assert_autodiff, scaled(0), tensor(a)), "FAIL", mistake="a missing gradient")
    holds(answer(assert_autodiff, scaled(1.001), tensor(a)), "FAIL")


def test_a_loop_over_layers_or_rows_is_no_solver():
    slightly_wrong = with_rule(torch.sin, lambda x, g: g * x.cos() * (1 + 1e-8))

    def layers(x):
        for _ in range(12):
            x = x + 0.01 * slightly_wrong(x)
        return x

    def rows(w):
        total = 0.0
        for entry in w:
            total += np.sin(entry)
        return total

    holds(answer(assert_autodiff, layers, tensor(a)), "FAIL", line="def backward")
    w = np.linspace(1, 1.1, 9)
    holds(answer(assert_gradient, lambda w: np.cos(w) + 1e-8, w, loss=rows), "FAIL")


def test_rtol_is_for_a_gradient_that_is_approximate_on_purpose():
    def rough(w):
        return 1 - w**2 / 2 + w**4 / 24

    def loss(w):
        return np.sin(w).sum()

    verdict = answer(assert_gradient, rough, a / 4, loss=loss)
    holds(verdict, "FAIL", mistake="no known pattern")
    suggested = float(str(verdict).partition("rtol=")[2].split()[0])
    holds(answer(assert_gradient, rough, a / 4, loss=loss, rtol=suggested), "PASS", proved=False)
    holds(answer(assert_gradient, rough, a / 4, loss=loss, rtol=suggested / 10), "FAIL")
    holds(answer(assert_gradient, lambda w: 1 + 0 * w, a, loss=np.abs, rtol=0.1), "FAIL")


S = np.array([[2.0, 0.5, -1], [0.5, 3, 0.25], [-1, 0.25, 5]])
LABELS = torch.tensor([[1, 2]])


def test_a_symmetric_input():
    assert assert_autodiff(torch.linalg.cholesky, tensor(S)).proved

    def gradient(S, factor=1):
        return factor * np.linalg.inv(S)

    def loss(S):
        return 2 * np.log(np.diag(linalg.cho_factor(S)[0])).sum()

    holds(answer(assert_gradient, gradient, S, loss=loss), "PASS")
    holds(answer(assert_gradient, lambda S: gradient(S, 1.01), S, loss=loss), "FAIL")


@pytest.mark.parametrize("then", [torch.sin, torch.special.i1], ids=["replayed", "not"])
def test_padding_idx(then):
    table = torch.nn.Embedding(3, 2, padding_idx=1).double()
    holds(answer(assert_autodiff, lambda k: then(table(k) + 1), LABELS), "PASS")


def test_ctc_loss_on_log_probabilities():
    scores = tensor(torch.tensor(S)[:, None].log_softmax(2))
    assert assert_autodiff(lambda scores: F.ctc_loss(scores, LABELS, (3,), (2,)), scores).proved


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_a_mode_without_gradients_around_the_check(mode):
    with mode():
        assert assert_autodiff(torch.sin, torch.tensor(a)).proved
        assert not torch.is_grad_enabled()


def test_autocast_is_judged_in_its_own_precision():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    wrong = with_rule(torch.sin, lambda x, g: g * x.sin())
    mixed = torch.autocast("cpu", torch.bfloat16)
    holds(answer(assert_autodiff, mixed(lambda x: layer(x).sin()), x), "PASS", dtype="bfloat16")
    holds(answer(assert_autodiff, mixed(lambda x: wrong(layer(x))), x), "FAIL")
    with mixed:
        holds(answer(assert_autodiff, layer, x), "PASS", proved=True)


def test_a_short_constant_in_a_loop_is_named_and_fails():
    def series(x, factor):
        total = 0 * x
        for k in range(12, 0, -1):
            total = total * x + factor(k)
        return total

    def loss(x):
        return np.pi * x * series(x, lambda k: 1 / k)

    def gradient(x):
        return 3.14159 * series(x, lambda _: 1)

    verdict = answer(assert_gradient, gradient, np.array([0.1, 0.2, -0.15]), loss=loss)
    holds(verdict, "FAIL", mistake="a constant cut short", line="3.14159 *")


@pytest.mark.parametrize("solve", [fixed_point, by_scipy])
def test_a_solver_at_zero_hides_no_mistake(solve):
    wrong = with_rule(lambda a: solve(a) ** 2, lambda a, g: 7 * a * g)
    holds(answer(assert_autodiff, wrong, tensor([0.0, 0.0])), "FAIL")


def test_rtol_allows_lost_digits_as_it_does_a_gap():
    def rounded(w, X, y):
        return (X.T @ (X @ w - y) / len(y)).astype(np.float32).astype(float)

    holds(answer(assert_gradient, rounded, rtol=1e-6), "PASS", proved=False)
    holds(answer(assert_gradient, rounded, rtol=1e-9), "FAIL", mistake="float32 inside")


def test_a_solver_that_stops_too_early_is_told_so_and_closed_form_code_is_not():
    def rule(_, t, g):
        return g / (3 * t * t + 1)

    def early(a):
        t = a / 2
        for _ in range(5):
            t = (a + 4 * t - t**3) / 5
        return t

    for function, is_told in [(early, True), (torch.sin, False)]:
        verdict = answer(assert_autodiff, with_rule(function, rule), tensor(a))
        holds(verdict, "FAIL")
        assert ("tolerance" in str(verdict)) is is_told


def test_a_loop_that_is_no_solver_excuses_no_wrong_branch():
    def loss(x):
        for _ in range(3):
            x = x + x / 8
        return np.sum(np.where(x > 0, x * x, x))

    def gradient(x):
        return np.where(x > 0, 2 * 1.125**6 * x, -5.0)

    holds(answer(assert_gradient, gradient, a, loss=loss), "FAIL")


def test_what_rtol_excuses_further_off_is_a_remark():
    def loss(x):
        return np.sum(np.where(x > 0, x * x, x))

    verdict = answer(
        assert_gradient, lambda x: np.where(x > 0, 2.0001 * x, -5.0), a, loss=loss, rtol=1e-3
    )
    holds(verdict, "PASS", proved=False, remarks=1)
