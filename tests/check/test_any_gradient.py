"""Losses and gradients as students and engineers write them, from Python."""
# ruff: noqa: E501  (each case is one line)

import builtins
import math
from collections import namedtuple
from dataclasses import dataclass
from math import exp

import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import expit, j0, j1, softmax

from study import assert_autodiff, assert_gradient
from study.check.trace import torch_rules
from study.experiments.other_losses import CASES, gelu, gelu_back

rng = np.random.default_rng(1)
w, X, y = rng.normal(size=3) / 2, rng.normal(size=(8, 3)), rng.normal(size=8)
labels = (y > 0) * 1.0


def said(check, *args, **options):
    try:
        return str(check(*args, **options))
    except AssertionError as error:
        return str(error)
    except ValueError as error:
        return f"Error: {error}"


def holds(text, verdict, *phrases):
    assert text.startswith(verdict), text
    assert [phrase for phrase in phrases if phrase not in text] == [], text


def logistic(w, X, y):
    return np.mean(np.logaddexp(0, X @ w) - y * (X @ w))


def slope(w, X, y):
    return X.T @ (expit(X @ w) - y) / len(y)


def in_loops(w, X, y):
    total = 0.0
    for row, label in zip(X, y, strict=True):
        p = 1 / (1 + exp(-float(row @ w)))
        total -= math.log(p) if label == 1 else math.log(1 - p)
    return float(total / len(y))


def with_guard(w, X, y):
    p = expit(X @ w)
    return -np.mean(y * np.log(p + 1e-9) + (1 - y) * np.log(1 - p + 1e-9))


def both(X, theta, y, reg=0):
    return logistic(theta, X, y) + reg * theta @ theta, slope(theta, X, y) + 2 * reg * theta


def by_columns(w, b, X, Y):
    A, m = expit(w.T @ X + b), X.shape[1]
    cost = -np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A)) / m
    return {"db": np.sum(A - Y) / m, "dw": X @ (A - Y).T / m}, cost


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def softmax_loss(W, X, y):
    p = np.exp(X @ W - (X @ W).max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    value = -np.log(p[range(len(y)), y]).mean()
    p[range(len(y)), y] -= 1
    return value, X.T @ p / len(y)


def hinge(w, X, y):
    return np.maximum(0, 1 - y * (X @ w)).mean()


def ridge(w, X, y, lam=0.0):
    return np.mean((X @ w - y) ** 2) / 2 + lam / 2 * w @ w


def least_squares(w, X, y):
    return X.T @ (X @ w - y) / len(y)


def via_tensors(w, X, y):
    w = torch.tensor(w, requires_grad=True)
    F.binary_cross_entropy_with_logits(torch.from_numpy(X) @ w, torch.from_numpy(y)).backward()
    return w.grad.numpy()


WITHOUT_EXAMPLE = {
    "logistic": (slope, logistic, "PASS", "labels 0 and 1", "exact arithmetic"),
    "loops, math and float": (slope, in_loops, "PASS", "exact arithmetic"),
    "a guard in the loss alone": (slope, with_guard, "FAIL", "a small constant left out", "1e-9"),
    "sum for mean": (lambda w, X, y: slope(w, X, y) * len(y), logistic, "FAIL", "sum for mean"),
    "ascent": (lambda w, X, y: -slope(w, X, y), logistic, "FAIL", "sign flipped"),
    "rows of label 0 skipped": (lambda w, X, y: X.T @ (y * (expit(X @ w) - y)) / len(y), logistic, "FAIL"),
    "one function for both": (both, None, "PASS", "reg = 0.375"),
    "examples in columns": (by_columns, None, "PASS", "w of shape (3, 1)", "X of shape (3, 9)"),
    "classes": (softmax_loss, None, "PASS", "W of shape (3, 4)"),
    "labels of ±1": (lambda w, X, y: -X.T @ (y * (y * (X @ w) < 1)) / len(y), hinge, "PASS", "labels -1 and 1"),
    "ones added inside": (lambda w, X, y: least_squares(w, with_ones(X), y), None, "PASS", "intercept first"),
    "ones added last": (lambda w, X, y: least_squares(w, with_ones(X)[:, [*range(1, len(w)), 0]], y), None, "PASS", "intercept last"),
    "columns": (lambda w, X, y: least_squares(w, X, y.reshape(-1, 1)), None, "PASS", "w of shape (3, 1)"),
    "a line, with b first": (lambda m, c, x, y: (np.mean(m * x + c - y), np.mean((m * x + c - y) * x)), None, "PASS", "by c, m"),
    "b from the first row": (lambda x, y, w, b: (np.mean((w * x + b - y) * x), (w * x + b - y)[0]), None, "FAIL: with no loss given", "one entry wrong"),
    "three features, by name": (lambda w, X, y: np.array([np.mean((X @ w - y) * X[:, j]) for j in range(3)]), ridge, "PASS"),
    "half the sum": (lambda a, X, y: X.T @ (X @ a - y), lambda a, X, y: np.sum((X @ a - y) ** 2) / 2, "PASS"),
    "a penalty hidden by its default": (lambda w, X, y, lam=0.0: least_squares(w, X, y) + 2 * lam * w, ridge, "FAIL", "0.375 times its own weight"),
    "a tiny penalty is not least squares": (lambda w, X, y: least_squares(w, X, y) + 1e-7 * w, lambda w, X, y: ridge(w, X, y, 1e-7), "PASS"),
    "zero targets skipped": (lambda w, X, y: X.T @ ((y != 0) * (X @ w - y)) / len(y), None, "FAIL", "zeros in y"),
    "zeros in X skipped": (lambda w, X, y: X.T @ (X.all(1) * (X @ w - y)) / len(y), None, "FAIL", "zeros in X"),
    "zero weights skipped": (lambda w, X, y: least_squares(w, X, y) * ((w != 0) | (not w.any())), None, "FAIL", "zeros in w"),
    "JAX as it comes": (jax.jit(jax.value_and_grad(lambda w, X, y: jnp.mean(jnp.logaddexp(0, -y * (X @ w))))), None, "PASS", "float32"),
    "a port through tensors": (via_tensors, logistic, "PASS", "exact arithmetic"),
    "a port to another GELU": (jax.grad(lambda w, X, y: jnp.mean(y * jax.nn.gelu(X @ w))), lambda w, X, y: (y * F.gelu(X @ w)).mean(), "FAIL", "different frameworks"),
    "a loss of predictions": (slope, lambda y_true, y_pred: 0.0, "Error", "example = dict("),
    "a loss for each row": (slope, lambda w, X, y: (X @ w - y) ** 2, "Error", "one number"),
}  # fmt: skip


@pytest.mark.parametrize("kind", WITHOUT_EXAMPLE)
def test_with_our_inputs(kind):
    gradient, loss, *expected = WITHOUT_EXAMPLE[kind]
    holds(said(assert_gradient, gradient, loss=loss), *expected)


def test_a_running_mean_passes_by_replay_unless_it_is_wrong():
    def running(w, X, y, excess=0.0):
        g = np.zeros_like(w)
        for count, (row, target) in enumerate(zip(X, y, strict=True), 1):
            g += ((row @ w - target) * row - g) / count
        return g * (1 + excess)

    holds(said(assert_gradient, lambda w, X, y: running(w, X, y)), "PASS", "exact arithmetic")
    holds(said(assert_gradient, lambda w, X, y: running(w, X, y, 1e-13)), "FAIL")


def test_the_report_sets_it_beside_both_peers(study):
    rows = study.results["faults"]["other_losses"]
    assert [row["verdict"] for row in rows] == [case.due.value for case in CASES]
    for row in (row for row in rows if row["name"] in ("GELU", "the slope of the other GELU")):
        assert set(row["accepted_by"].values()) == {row["due"] == "PASS"}  # they are used fairly
    assert all(case.name in study.markdown for case in CASES)


def compiled(rounded):
    @numba.njit
    def gradient(w, X, y):
        p = 1 / (1 + np.exp(-(X * w).sum(1)))
        return (X.T * (p.astype(rounded) - y)).sum(1) / len(y)

    return gradient


Layer = namedtuple("Layer", "W b")
LAYERS = [Layer(rng.normal(size=(3, 3)), rng.normal(size=3)), {"top": rng.normal(size=3)}]


def network(layers, X):
    return jnp.sum(jnp.tanh(X @ layers[0].W + layers[0].b) @ layers[1]["top"])


def backpropagation(layers, X, turned=False):
    h = np.tanh(X @ layers[0].W + layers[0].b)
    below = layers[1]["top"] / np.cosh(X @ layers[0].W + layers[0].b) ** 2
    return [Layer(below.T @ X if turned else X.T @ below, below.sum(0)), {"top": h.sum(0)}]


def one_minus_square(x):
    t = np.tanh(x)
    return 1 - t * t


def doubles(x):
    x *= 2
    return x


def squares(x):
    return np.sum(x * x)


def bessel(x):
    return j0(x).sum()


@dataclass
class Line:
    slope: np.ndarray


def with_noise(w):
    return squares(w * np.random.default_rng(0).random(w.shape))


def clipped(z):
    return -np.log(np.clip(expit(z), 1e-15, 1 - 1e-15)).sum()


GAPS = np.array([1, np.nan, 3])
FAR = np.array([20.0, -21])
WITH_EXAMPLE = {
    "Numba": (compiled(np.float64), (w, X, labels), logistic, "PASS: the output", "Numba"),
    "float32 in Numba": (compiled(np.float32), (w, X, labels), logistic, "FAIL", "float32 inside"),
    "a tree, and two frameworks": (backpropagation, (LAYERS, X), network, "PASS", "layers[1]['top']"),
    "transposed": (lambda p, X: backpropagation(p, X, True), (LAYERS, X), network, "FAIL", "transposed", "By layers[0]['W']"),
    "saturated": (one_minus_square, (FAR,), np.tanh, "UNSTABLE", "return 1 - t * t", "cosh"),
    "saturated only at ours": (one_minus_square, (FAR / 4,), np.tanh, "PASS"),
    "saturated and unseen": (lambda x: one_minus_square(np.fromiter(x, float)), (FAR,), np.tanh, "UNSTABLE"),
    "unseen, and cancelling a little": (lambda x: gelu_back(0.134145)(np.fromiter(x, float), 1), (np.linspace(-1.5, 1.5, 99),), gelu, "PASS: the output"),
    "at the optimum": (least_squares, (np.linalg.lstsq(X, y)[0], X, y), ridge, "PASS"),
    "data from outside": (lambda w: (X.T @ X) @ w - X.T @ y, (w,), lambda w: squares(X @ w - y) / 2, "PASS"),
    "a kink": (np.sign, (np.array([1.0, 0]),), lambda x: abs(x).sum(), "PASS", "x[1], any slope from -1 to 1"),
    "a branch not taken": (lambda x: 2 * x, (w,), lambda x: np.where(x < 99, x * x, 0).sum(), "PASS", "never taken"),
    "whole numbers": (lambda w: 2 * w, ([1, 2],), lambda w: squares(w), "PASS"),
    "a plain float": (math.cos, (0.3,), lambda x: np.sin(x), "PASS"),
    "no rule": (lambda x: -j1(x), (w,), bessel, "PASS", "an estimate, not a proof", "`j0`"),
    "no rule, and wrong": (lambda x: -j1(x) * (1 + 1e-6), (w,), bessel, "FAIL", "an estimate"),
    "no rule, and many entries": (lambda x: -j1(x) * (x < 3), (np.linspace(1, 3, 999),), bessel, "FAIL"),
    "seeded noise": (lambda w: 2 * w * np.random.default_rng(0).random(3) ** 2, (w,), with_noise, "PASS", "exact arithmetic"),
    "a guard that only we reach": (lambda z: -expit(-z), (np.array([10.0, -1]),), clipped, "PASS"),
    "a guard at the example": (lambda z: -expit(-z), (np.array([-40.0, 1]),), clipped, "FAIL"),
    "gaps in the data": (lambda w, y: 2 * np.nan_to_num(w - y), (w, GAPS), lambda w, y: np.nansum((w - y) ** 2), "PASS", "exact arithmetic"),
    "labels that nearly sum to 1": (lambda z, y: softmax(z) - y, (w, np.float32([0.1, 0.2, 0.7])), lambda z, y: -y @ np.log(softmax(z)), "PASS"),
    "by the wrong argument": (lambda x, w: w, (X[0], w), lambda x, w: x @ w, "Error", "right as the gradient by x"),
    "a dataclass": (lambda p: Line(2 * p.slope), (Line(w),), lambda p: squares(p.slope), "PASS"),
    "one array for two numbers": (lambda x, y: np.array([2 * x * y, x * x]), (1, 2), lambda x, y: x * x * y, "PASS"),
    "extras beside the loss": (jax.value_and_grad(lambda w: (w @ w, {"top": w.max()}), has_aux=True), (w,), lambda w: w @ w, "PASS"),
    "in place": (doubles, (w,), squares, "FAIL", "inputs changed"),
    "least squares at an example": (least_squares, (w, X, y), None, "PASS"),
    "outside the domain": (lambda x: 1 / x, (-abs(w),), lambda x: np.log(x).sum(), "Error", "domain"),
    "random": (lambda x: 2 * x, (w,), lambda x: squares(x) * rng.random(), "Error", "each time"),
    "the wrong shape": (lambda x: x[1:], (w,), squares, "Error", "same shape"),
    "too large": (lambda x: 2 * x, (np.ones(2_000_000),), squares, "PASS"),
    "too much work": (lambda x: x, (np.ones(3000),), lambda x: squares(x[:, None] * x), "FAIL"),
}  # fmt: skip


@pytest.mark.parametrize("kind", WITH_EXAMPLE)
def test_with_an_example(kind):
    gradient, args, loss, *expected = WITH_EXAMPLE[kind]
    holds(said(assert_gradient, gradient, *args, loss=loss), *expected)


def test_a_loop_that_never_ends_at_a_point_of_ours():
    def root(a):
        x = 1.0
        while abs(x * x - a) > 1e-3:
            x = (x + a / x) / 2
        return x

    holds(said(assert_gradient, lambda a: 0.5 / root(a), 2.0, loss=root), "FAIL")


def test_a_model_keeps_none_of_our_numbers():
    kept = {}

    def loss(w):
        kept["h"] = np.tanh(w)
        return kept["h"].sum()

    assert_gradient(lambda w: np.cosh(w) ** -2, w, loss=loss)
    assert_gradient(lambda w: 1 - kept["h"] ** 2, w, loss=loss)
    assert kept == {}


def test_wrt_and_the_verdict():
    def loss(a, b):
        return a @ b**2

    verdict = assert_gradient(lambda a, b: (2 * a * b, b**2), w, X[0], loss=loss, wrt=("b", 0))
    assert (verdict.proved, verdict.dtype, verdict.digits > 15) == (True, "float64", True)
    holds(said(assert_gradient, lambda a, b: 2 * a * b, w, X[0], loss=loss), "Error", "wrt='b'")
    holds(said(assert_gradient, lambda a, b: a * b, w, X[0], loss=loss), "FAIL", "by a")
    holds(said(assert_gradient, lambda a, b: a, w, w, loss=loss, wrt="c"), "Error", "wrt")
    assert not assert_gradient(lambda x: -j1(x), w, loss=bessel).proved


def custom(backward):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, incoming):
            return backward(*ctx.saved_tensors, incoming)

    return Cube.apply


def with_vjp(backward):
    cube = jax.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, incoming: (backward(x, incoming),))
    return cube


def with_jvp(factor):
    cube = jax.custom_jvp(lambda x: x**3)
    cube.defjvps(lambda tangent, _, x: factor * x**2 * tangent)
    return cube


def tensor(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def discards_an_overflow(x):
    below = x.exp()
    return torch.where(x > 0, x, below)


def softplus_from_corners(z):
    return z.clamp(min=0) + torch.log1p(torch.exp(-z.abs()))


def in_python(x):
    return x * x if x[0] > 0 else -x


AUTODIFF = {
    "a Function": (custom(lambda x, g: 3 * x * x * g), tensor(w), "PASS"),
    "in bfloat16": (custom(lambda x, g: 3 * x * x * g), tensor(w, torch.bfloat16), "PASS", "bfloat16"),
    "wrong in bfloat16": (custom(lambda x, g: 3.01 * x * x * g), tensor(w, torch.bfloat16), "FAIL"),
    "incoming ignored": (custom(lambda x, g: 3 * x * x), tensor(0.5), "FAIL", "incoming gradient"),
    "through NumPy": (custom(lambda x, g: g * torch.from_numpy(3 * x.detach().numpy() ** 2)), tensor(w), "PASS", "exact arithmetic"),
    "a backward that raises": (custom(lambda x, g: x.nonesuch), tensor(w), "Error", "nonesuch"),
    "custom_vjp": (with_vjp(lambda x, g: 3 * x * x * g), w, "PASS", "float32"),
    "custom_vjp, wrong": (with_vjp(lambda x, g: 2 * x * x * g), w, "FAIL", "0.666667"),
    "custom_jvp": (with_jvp(3), 0.7, "PASS"),
    "custom_jvp, wrong": (with_jvp(-3), w, "FAIL", "sign flipped"),
    "JAX in bfloat16": (jax.nn.gelu, jnp.asarray(w, jnp.bfloat16), "PASS", "bfloat16"),
    "a tree in and out": (lambda p: {"a": p[0].W @ p[0].b, "k": jnp.argmax(p[1]["top"])}, LAYERS, "PASS"),
    "detach": (lambda x: x * x.detach(), tensor(w), "FAIL", "a stopped gradient", "x.detach()"),
    "stop_gradient": (lambda x: x * jax.lax.stop_gradient(x), w, "FAIL", "a stopped gradient"),
    "a new tensor from old ones": (lambda x: x * torch.tensor(list(x)), tensor(w), "FAIL", "a stopped gradient"),
    "an old constructor": (lambda x: x * torch.DoubleTensor(list(x)), tensor(w), "FAIL"),
    "no_grad": (lambda x: x / torch.no_grad()(torch.norm)(x), tensor(w), "FAIL", "a stopped gradient"),
    "complex": (torch.sin, torch.ones(2, dtype=torch.cfloat), "PASS"),
    "item": (lambda x: x.sum() + x.norm().item(), tensor(w), "FAIL"),
    "distances to itself": (lambda x: jnp.sqrt(((x[:, None] - x) ** 2).sum(-1)), X, "UNSTABLE", "root"),
    "a harmless detach": (lambda x: (x - x.max().detach()).softmax(0), tensor(w), "PASS"),
    "an unused branch": (discards_an_overflow, tensor([1.0, 800]), "UNSTABLE", "below = x.exp()"),
    "a norm at zero": (jnp.linalg.norm, np.zeros(3), "UNSTABLE", "NaN", "root"),
    "corners that cancel": (softplus_from_corners, tensor([0.0, 1]), "FAIL", "corners that cancel"),
    "corners at our zero": (softplus_from_corners, tensor(w), "PASS", "ours, zero, it is wrong"),
    "a tie of three": (torch.median, tensor([1.0, 1, 1]), "PASS", "kink"),
    "always zero": (lambda x: x.softmax(0).sum(), tensor(w), "PASS", "zero"),
    "an if in PyTorch": (in_python, tensor(w), "PASS", "exact arithmetic"),
    "an if in JAX": (in_python, jnp.asarray(w), "PASS", "estimate"),
    "no rule": (lambda x: torch.fft.rfft(x).abs(), tensor(w), "PASS", "estimate"),
    "dropout": (torch.nn.Dropout(), tensor(X), "Error", "eval()"),
    "NumPy": (squares, w, "Error", "no autodiff"),
}  # fmt: skip


@pytest.mark.parametrize("kind", AUTODIFF)
def test_autodiff(kind):
    function, x, *expected = AUTODIFF[kind]
    holds(said(assert_autodiff, function, x), *expected)


def test_a_backward_rule_inside_a_loss_gets_other_incoming_gradients():
    def loss(w, X, y):
        return custom(lambda x, g: 3 * x * x)(((X @ w - y) ** 2).mean())

    def gradient(w, X, y):
        return torch.autograd.grad(loss(w.requires_grad_(), X, y), w)[0]

    holds(said(assert_gradient, gradient, loss=loss), "FAIL", "incoming gradient")


def test_a_module_is_checked_by_its_parameters_and_left_as_it_was():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    before = {name: value.clone() for name, value in model.state_dict().items()}
    inputs = torch.tensor(X, dtype=torch.float32)
    holds(said(assert_autodiff, model, inputs), "PASS", "0.weight", "float32")
    holds(said(assert_autodiff, lambda net, x: net(x).sum(0), model, inputs), "PASS", "0.weight")
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_arguments_in_a_tuple_as_gradcheck_takes_them():
    assert assert_autodiff(torch.matmul, (tensor(X), tensor(w))).proved


def test_a_rule_of_ours_that_is_wrong_accuses_nobody(monkeypatch):
    monkeypatch.setitem(torch_rules.RULES, "sin", lambda x: x * 1.001)
    holds(said(assert_autodiff, torch.sin, tensor(w)), "PASS", "an estimate")


def test_nothing_stays_patched():
    def names():
        homes = np, math, torch, torch.Tensor, builtins
        return [dict(vars(home)) for home in homes] + [dict(globals())]

    checks = [
        (slope, in_loops),
        (via_tensors, logistic),
        (slope, lambda w, X, y: bessel(X @ w - y)),
    ]
    [said(assert_gradient, gradient, loss=loss) for gradient, loss in checks]  # what imports lazily
    before = names()
    [said(assert_gradient, gradient, loss=loss) for gradient, loss in checks]
    for old, new in zip(before, names(), strict=True):
        assert old.keys() == new.keys()
        assert all(new[name] is value for name, value in old.items())
    assert np.zeros.__module__ == "numpy" and "float" not in globals()
    assert not hasattr(math.exp, "__wrapped__") and "numpy" not in vars(torch.Tensor)
