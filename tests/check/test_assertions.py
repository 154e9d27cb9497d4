"""Losses and gradients as students and engineers write them, from Python."""
# ruff: noqa: E501  (each case is one line)

import math
from collections import namedtuple
from dataclasses import dataclass
from math import exp

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import expit, j0, j1, softmax

from study import assert_autodiff, assert_gradient
from study.experiments.other_losses import CASES, gelu, gelu_back
from tests.check.answers import answer, holds, tensor, with_rule

rng = np.random.default_rng(1)
w, X, y = rng.normal(size=3) / 2, rng.normal(size=(8, 3)), rng.normal(size=8)
labels = (y > 0) * 1.0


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
    "logistic": (slope, logistic, "PASS", {"proved": True}),
    "loops, math and float": (slope, in_loops, "PASS", {"proved": True}),
    "a guard in the loss alone": (slope, with_guard, "FAIL", {"mistake": "a small constant left out", "line": "1e-9"}),
    "sum for mean": (lambda w, X, y: slope(w, X, y) * len(y), logistic, "FAIL", {"mistake": "sum for mean"}),
    "ascent": (lambda w, X, y: -slope(w, X, y), logistic, "FAIL", {"mistake": "sign flipped"}),
    "rows of label 0 skipped": (lambda w, X, y: X.T @ (y * (expit(X @ w) - y)) / len(y), logistic, "FAIL", {"proved": True}),
    "one function for both": (both, None, "PASS", {"held_still": ("X", "y", "reg")}),
    "examples in columns": (by_columns, None, "PASS", {"varied": ("w", "b")}),
    "classes": (softmax_loss, None, "PASS", {"varied": ("W",)}),
    "labels of ±1": (lambda w, X, y: -X.T @ (y * (y * (X @ w) < 1)) / len(y), hinge, "PASS", {"proved": True}),
    "ones added inside": (lambda w, X, y: least_squares(w, with_ones(X), y), None, "PASS", {"proved": True}),
    "ones added last": (lambda w, X, y: least_squares(w, with_ones(X)[:, [*range(1, len(w)), 0]], y), None, "PASS", {"proved": True}),
    "columns": (lambda w, X, y: least_squares(w, X, y.reshape(-1, 1)), None, "PASS", {"proved": True}),
    "a line, with b first": (lambda m, c, x, y: (np.mean(m * x + c - y), np.mean((m * x + c - y) * x)), None, "PASS", {"varied": ("m", "c")}),
    "b from the first row": (lambda x, y, w, b: (np.mean((w * x + b - y) * x), (w * x + b - y)[0]), None, "FAIL", {"mistake": "one entry wrong", "assumes_least_squares": True}),
    "three features, by name": (lambda w, X, y: np.array([np.mean((X @ w - y) * X[:, j]) for j in range(3)]), ridge, "PASS", {"proved": True}),
    "half the sum": (lambda a, X, y: X.T @ (X @ a - y), lambda a, X, y: np.sum((X @ a - y) ** 2) / 2, "PASS", {"proved": True}),
    "a penalty hidden by its default": (lambda w, X, y, lam=0.0: least_squares(w, X, y) + 2 * lam * w, ridge, "FAIL", {"mistake": "an extra term proportional to w"}),
    "a tiny penalty is not least squares": (lambda w, X, y: least_squares(w, X, y) + 1e-7 * w, lambda w, X, y: ridge(w, X, y, 1e-7), "PASS", {"proved": True}),
    "zero targets skipped": (lambda w, X, y: X.T @ ((y != 0) * (X @ w - y)) / len(y), None, "FAIL", {"evidence": "proof"}),
    "zeros in X skipped": (lambda w, X, y: X.T @ (X.all(1) * (X @ w - y)) / len(y), None, "FAIL", {"evidence": "bound"}),
    "zero weights skipped": (lambda w, X, y: least_squares(w, X, y) * ((w != 0) | (not w.any())), None, "FAIL", {"evidence": "bound"}),
    "JAX as it comes": (jax.jit(jax.value_and_grad(lambda w, X, y: jnp.mean(jnp.logaddexp(0, -y * (X @ w))))), None, "PASS", {"dtype": "float32"}),
    "a port through tensors": (via_tensors, logistic, "PASS", {"proved": True}),
    "a port to another GELU": (jax.grad(lambda w, X, y: jnp.mean(y * jax.nn.gelu(X @ w))), lambda w, X, y: (y * F.gelu(X @ w)).mean(), "FAIL", {"mistake": "no known pattern"}),
    "a loss of predictions": (slope, lambda y_true, y_pred: 0.0, "Error", {"says": "example = dict("}),
    "a loss for each row": (slope, lambda w, X, y: (X @ w - y) ** 2, "Error", {"says": "one number"}),
}  # fmt: skip


@pytest.mark.parametrize("kind", WITHOUT_EXAMPLE)
def test_with_our_inputs(kind):
    gradient, loss, outcome, fields = WITHOUT_EXAMPLE[kind]
    holds(answer(assert_gradient, gradient, loss=loss), outcome, **fields)


def test_a_running_mean_passes_by_replay_unless_it_is_wrong():
    def running(w, X, y, excess=0.0):
        g = np.zeros_like(w)
        for count, (row, target) in enumerate(zip(X, y, strict=True), 1):
            g += ((row @ w - target) * row - g) / count
        return g * (1 + excess)

    holds(answer(assert_gradient, lambda w, X, y: running(w, X, y)), "PASS", proved=True)
    holds(answer(assert_gradient, lambda w, X, y: running(w, X, y, 1e-13)), "FAIL")


def test_the_report_sets_it_beside_both_peers(study):
    rows = study.results["faults"]["other_losses"]
    assert [row["verdict"] for row in rows] == [case.due.value for case in CASES]
    for row in (row for row in rows if row["name"] in ("GELU", "the slope of the other GELU")):
        assert set(row["accepted_by"].values()) == {row["due"] == "PASS"}  # they are used fairly
    assert all(case.name in study.markdown for case in CASES)
    mutants = study.results["faults"]["mutants"]
    assert len(mutants) > 30
    for checker in study.results["faults"]["checkers"]:
        caught = sum(mutant["caught_by"][checker] for mutant in mutants)
        assert caught > len(mutants) / 2 and f"{caught} of {len(mutants)}" in study.markdown


def compiled(rounded):
    @pytest.importorskip("numba").njit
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
    "Numba": (compiled(np.float64), (w, X, labels), logistic, "PASS", {"proved": False, "evidence": "output"}),
    "float32 in Numba": (compiled(np.float32), (w, X, labels), logistic, "FAIL", {"mistake": "float32 inside"}),
    "a tree, and two frameworks": (backpropagation, (LAYERS, X), network, "PASS", {"varied": ("layers[0]['W']", "layers[0]['b']", "layers[1]['top']")}),
    "transposed": (lambda p, X: backpropagation(p, X, True), (LAYERS, X), network, "FAIL", {"mistake": "transposed", "wrong_by": ("layers[0]['W']",)}),
    "saturated": (one_minus_square, (FAR,), np.tanh, "UNSTABLE", {"line": "return 1 - t * t", "digits": 0}),
    "saturated only at ours": (one_minus_square, (FAR / 4,), np.tanh, "PASS", {"remarks": 0}),
    "saturated and unseen": (lambda x: one_minus_square(np.fromiter(x, float)), (FAR,), np.tanh, "UNSTABLE", {"proved": False}),
    "unseen, and cancelling a little": (lambda x: gelu_back(0.134145)(np.fromiter(x, float), 1), (np.linspace(-1.5, 1.5, 99),), gelu, "PASS", {"evidence": "output"}),
    "at the optimum": (least_squares, (np.linalg.lstsq(X, y)[0], X, y), ridge, "PASS", {"proved": True}),
    "data from outside": (lambda w: (X.T @ X) @ w - X.T @ y, (w,), lambda w: squares(X @ w - y) / 2, "PASS", {"proved": True}),
    "a kink": (np.sign, (np.array([1.0, 0]),), lambda x: abs(x).sum(), "PASS", {"remarks": 2}),
    "a branch not taken": (lambda x: 2 * x, (w,), lambda x: np.where(x < 99, x * x, 0).sum(), "PASS", {"remarks": 1}),
    "whole numbers": (lambda w: 2 * w, ([1, 2],), lambda w: squares(w), "PASS", {"proved": True}),
    "a plain float": (math.cos, (0.3,), lambda x: np.sin(x), "PASS", {"proved": False}),
    "no rule": (lambda x: -j1(x), (w,), bessel, "PASS", {"evidence": "differences", "digits": None}),
    "no rule, and wrong": (lambda x: -j1(x) * (1 + 1e-6), (w,), bessel, "FAIL", {"evidence": "differences"}),
    "no rule, and many entries": (lambda x: -j1(x) * (x < 3), (np.linspace(1, 3, 999),), bessel, "FAIL", {"proved": False}),
    "seeded noise": (lambda w: 2 * w * np.random.default_rng(0).random(3) ** 2, (w,), with_noise, "PASS", {"proved": True}),
    "a guard that only we reach": (lambda z: -expit(-z), (np.array([10.0, -1]),), clipped, "PASS", {"remarks": 1}),
    "a guard at the example": (lambda z: -expit(-z), (np.array([-40.0, 1]),), clipped, "FAIL", {"proved": True}),
    "gaps in the data": (lambda w, y: 2 * np.nan_to_num(w - y), (w, GAPS), lambda w, y: np.nansum((w - y) ** 2), "PASS", {"proved": True}),
    "labels that nearly sum to 1": (lambda z, y: softmax(z) - y, (w, np.float32([0.1, 0.2, 0.7])), lambda z, y: -y @ np.log(softmax(z)), "PASS", {"proved": True}),
    "by the wrong argument": (lambda x, w: w, (X[0], w), lambda x, w: x @ w, "Error", {"says": "right as the gradient by x"}),
    "a dataclass": (lambda p: Line(2 * p.slope), (Line(w),), lambda p: squares(p.slope), "PASS", {"proved": True}),
    "one array for two numbers": (lambda x, y: np.array([2 * x * y, x * x]), (1, 2), lambda x, y: x * x * y, "PASS", {"proved": True}),
    "extras beside the loss": (jax.value_and_grad(lambda w: (w @ w, {"top": w.max()}), has_aux=True), (w,), lambda w: w @ w, "PASS", {"proved": True}),
    "in place": (doubles, (w,), squares, "FAIL", {"mistake": "inputs changed"}),
    "least squares at an example": (least_squares, (w, X, y), None, "PASS", {"proved": True}),
    "outside the domain": (lambda x: 1 / x, (-abs(w),), lambda x: np.log(x).sum(), "Error", {"says": "domain"}),
    "random": (lambda x: 2 * x, (w,), lambda x: squares(x) * rng.random(), "Error", {"says": "each time"}),
    "the wrong shape": (lambda x: x[1:], (w,), squares, "Error", {"says": "same shape"}),
    "too large": (lambda x: 2 * x, (np.ones(1_100_000),), squares, "PASS", {"evidence": "differences"}),
    "too much work": (lambda x: x, (np.ones(2100),), lambda x: np.sum(x[:, None] * x), "FAIL", {"evidence": "differences"}),
}  # fmt: skip


@pytest.mark.parametrize("kind", WITH_EXAMPLE)
def test_with_an_example(kind):
    gradient, args, loss, outcome, fields = WITH_EXAMPLE[kind]
    holds(answer(assert_gradient, gradient, *args, loss=loss), outcome, **fields)


def test_wrt_and_the_verdict():
    def loss(a, b):
        return a @ b**2

    verdict = assert_gradient(lambda a, b: (2 * a * b, b**2), w, X[0], loss=loss, wrt=("b", 0))
    assert (verdict.proved, verdict.dtype, verdict.digits > 15) == (True, "float64", True)
    holds(
        answer(assert_gradient, lambda a, b: 2 * a * b, w, X[0], loss=loss), "Error", says="wrt='b'"
    )
    holds(answer(assert_gradient, lambda a, b: a * b, w, X[0], loss=loss), "FAIL", wrong_by=("a",))
    holds(answer(assert_gradient, lambda a, b: a, w, w, loss=loss, wrt="c"), "Error", says="wrt")
    assert not assert_gradient(lambda x: -j1(x), w, loss=bessel).proved


def custom(backward):
    return with_rule(lambda x: x**3, backward)


def with_vjp(backward):
    cube = jax.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, incoming: (backward(x, incoming),))
    return cube


def with_jvp(factor):
    cube = jax.custom_jvp(lambda x: x**3)
    cube.defjvps(lambda tangent, _, x: factor * x**2 * tangent)
    return cube


def discards_an_overflow(x):
    below = x.exp()
    return torch.where(x > 0, x, below)


def softplus_from_corners(z):
    return z.clamp(min=0) + torch.log1p(torch.exp(-z.abs()))


def in_python(x):
    return x * x if x[0] > 0 else -x


AUTODIFF = {
    "a Function": (custom(lambda x, g: 3 * x * x * g), tensor(w), "PASS", {"proved": True}),
    "in bfloat16": (custom(lambda x, g: 3 * x * x * g), tensor(w, torch.bfloat16), "PASS", {"dtype": "bfloat16"}),
    "wrong in bfloat16": (custom(lambda x, g: 3.01 * x * x * g), tensor(w, torch.bfloat16), "FAIL", {"proved": True}),
    "incoming ignored": (custom(lambda x, g: 3 * x * x), tensor(0.5), "FAIL", {"mistake": "the incoming gradient is ignored"}),
    "through NumPy": (custom(lambda x, g: g * torch.from_numpy(3 * x.detach().numpy() ** 2)), tensor(w), "PASS", {"proved": True}),
    "a backward that raises": (custom(lambda x, g: x.nonesuch), tensor(w), "Error", {"says": "nonesuch"}),
    "custom_vjp": (with_vjp(lambda x, g: 3 * x * x * g), w, "PASS", {"dtype": "float32", "proved": True}),
    "custom_vjp, wrong": (with_vjp(lambda x, g: 2 * x * x * g), w, "FAIL", {"mistake": "a constant factor"}),
    "custom_jvp": (with_jvp(3), 0.7, "PASS", {"proved": True}),
    "custom_jvp, wrong": (with_jvp(-3), w, "FAIL", {"mistake": "sign flipped"}),
    "JAX in bfloat16": (jax.nn.gelu, jnp.asarray(w, jnp.bfloat16), "PASS", {"dtype": "bfloat16"}),
    "a tree in and out": (lambda p: {"a": p[0].W @ p[0].b, "k": jnp.argmax(p[1]["top"])}, LAYERS, "PASS", {"proved": True}),
    "detach": (lambda x: x * x.detach(), tensor(w), "FAIL", {"mistake": "a stopped gradient", "line": "x.detach()"}),
    "stop_gradient": (lambda x: x * jax.lax.stop_gradient(x), w, "FAIL", {"mistake": "a stopped gradient"}),
    "a new tensor from old ones": (lambda x: x * torch.tensor(list(x)), tensor(w), "FAIL", {"mistake": "a stopped gradient"}),
    "an old constructor": (lambda x: x * torch.DoubleTensor(list(x)), tensor(w), "FAIL", {}),
    "no_grad": (lambda x: x / torch.no_grad()(torch.norm)(x), tensor(w), "FAIL", {"mistake": "a stopped gradient"}),
    "complex": (torch.sin, torch.ones(2, dtype=torch.cfloat), "PASS", {"dtype": "float32"}),
    "item": (lambda x: x.sum() + x.norm().item(), tensor(w), "FAIL", {}),
    "distances to itself": (lambda x: jnp.sqrt(((x[:, None] - x) ** 2).sum(-1)), X, "UNSTABLE", {"line": "jnp.sqrt"}),
    "a harmless detach": (lambda x: (x - x.max().detach()).softmax(0), tensor(w), "PASS", {"proved": True}),
    "an unused branch": (discards_an_overflow, tensor([1.0, 800]), "UNSTABLE", {"line": "below = x.exp()"}),
    "a norm at zero": (jnp.linalg.norm, np.zeros(3), "UNSTABLE", {"digits": 0}),
    "corners that cancel": (softplus_from_corners, tensor([0.0, 1]), "FAIL", {"mistake": "corners that cancel"}),
    "corners at our zero": (softplus_from_corners, tensor(w), "PASS", {"remarks": 1}),
    "a tie of three": (torch.median, tensor([1.0, 1, 1]), "PASS", {"proved": True}),
    "always zero": (lambda x: x.softmax(0).sum(), tensor(w), "PASS", {"proved": True}),
    "an if in PyTorch": (in_python, tensor(w), "PASS", {"proved": True}),
    "an if in JAX": (in_python, jnp.asarray(w), "PASS", {"proved": True}),
    "no rule": (torch.special.i1, tensor(w), "PASS", {"evidence": "differences", "digits": None}),
    "dropout": (torch.nn.Dropout(), tensor(X), "Error", {"says": "eval()"}),
    "NumPy": (squares, w, "Error", {"says": "no autodiff"}),
}  # fmt: skip


@pytest.mark.parametrize("kind", AUTODIFF)
def test_autodiff(kind):
    function, x, outcome, fields = AUTODIFF[kind]
    holds(answer(assert_autodiff, function, x), outcome, **fields)


def test_a_backward_rule_inside_a_loss_gets_other_incoming_gradients():
    def loss(w, X, y):
        return custom(lambda x, g: 3 * x * x)(((X @ w - y) ** 2).mean())

    def gradient(w, X, y):
        return torch.autograd.grad(loss(w.requires_grad_(), X, y), w)[0]

    holds(
        answer(assert_gradient, gradient, loss=loss),
        "FAIL",
        mistake="the incoming gradient is ignored",
    )


def test_a_module_is_checked_by_its_parameters_and_left_as_it_was():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    before = {name: value.clone() for name, value in model.state_dict().items()}
    inputs = torch.tensor(X, dtype=torch.float32)
    assert "0.weight" in assert_autodiff(model, inputs).varied
    assert "net.0.weight" in assert_autodiff(lambda net, x: net(x).sum(0), model, inputs).varied
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_arguments_in_a_tuple_as_gradcheck_takes_them():
    assert assert_autodiff(torch.matmul, (tensor(X), tensor(w))).proved
