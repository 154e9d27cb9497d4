"""A Jacobian, a Hessian or a boosting pair, and which part of it is wrong."""
# ruff: noqa: E501  (each case is one line)

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import rosen, rosen_der, rosen_hess
from scipy.special import expit, softmax

from study import assert_gradient
from study.check import blocks
from tests.check.answers import answer, holds, tensor

rng = np.random.default_rng(0)
w, X, y = rng.normal(size=3), rng.normal(size=(5, 3)), rng.normal(size=5)
labels = (y > 0) * 1.0


def residuals(w, X, y):
    return np.tanh(X @ w) - y


def jacobian(w, X, y):
    return X / np.cosh(X @ w)[:, None] ** 2


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def of_decay(sign):
    return lambda t, height, rate: np.stack(
        [decay(t, 1, rate), sign * t * decay(t, height, rate)], 1
    )


JACOBIANS = {
    "a Hessian": (rosen_hess, (w,), rosen_der, "PASS", {"proved": True}),
    "a Hessian beside the loss": (rosen_hess, (w,), rosen, "Error", {"says": "give the gradient"}),
    "by the weights": (jacobian, (w, X, y), residuals, "PASS", {"varied": ("w",)}),
    "on our inputs": (jacobian, (), residuals, "PASS", {"proved": True}),
    "rows out of order": (lambda *a: jacobian(*a)[::-1], (w, X, y), residuals, "FAIL", {}),
    "transposed": (lambda *a: jacobian(*a).T, (w, X[:3], y[:3]), residuals, "FAIL", {"mistake": "transposed"}),
    "a column for each number": (of_decay(-1), (y, 1.5, 0.3), decay, "PASS", {"varied": ("height", "rate")}),
    "one column wrong": (of_decay(1), (y, 1.5, 0.3), decay, "FAIL", {"wrong_blocks": (("", "rate"),)}),
}  # fmt: skip


@pytest.mark.parametrize("kind", JACOBIANS)
def test_where_the_loss_is_a_vector(kind):
    function, args, loss, outcome, fields = JACOBIANS[kind]
    holds(answer(assert_gradient, function, *args, loss=loss), outcome, **fields)


@pytest.mark.parametrize("size, has_all_rows", [(4, True), (blocks.MOST_ROWS + 1, False)])
def test_the_wrong_entry_is_found(size, has_all_rows):
    def hessian(x):
        matrix = np.diag(2 * x)
        matrix[2, 1] += 1e-3
        return matrix

    verdict = answer(assert_gradient, hessian, np.linspace(1, 2, size), loss=lambda x: x * x)
    later = "" if has_all_rows else " (and perhaps later ones)"
    assert f"is wrong in row 2{later} and column 1," in str(verdict)


def test_a_block_for_each_result_and_argument():
    def function(u, v):
        return u.sin() * v.sum(), v**2 * u[0]

    def verdict(factor):
        def by_blocks(u, v):
            first, second = torch.autograd.functional.jacobian(function, (u, v))
            return first, (factor * second[0], second[1])

        return answer(assert_gradient, by_blocks, tensor(w), tensor(y[:2]), loss=function)

    holds(verdict(1), "PASS", proved=True, varied=("u", "v"))
    holds(verdict(2), "FAIL", wrong_blocks=(("result[1]", "u"),))


@pytest.mark.parametrize(
    "factor, outcome, wrong", [(1, "PASS", ()), (2, "FAIL", (("result['b']", "p['a']"),))]
)
def test_a_hessian_of_jax_by_its_keys(factor, outcome, wrong):
    def gradient(p):
        return {"b": p["a"] ** 2, "a": 2 * p["a"] * p["b"]}

    def hessian(p):
        mixed = 2 * p["a"]
        return {"a": {"a": 2 * p["b"], "b": mixed}, "b": {"a": factor * mixed, "b": 0 * mixed}}

    verdict = answer(
        assert_gradient, hessian, {"b": jnp.array(0.3), "a": jnp.array(0.7)}, loss=gradient
    )
    holds(verdict, outcome, proved=True, wrong_blocks=wrong)


LOGISTIC = {
    "NumPy": (np.asarray, expit, lambda z, t: np.sum(np.logaddexp(0, z) - t * z)),
    "JAX": (jnp.asarray, jax.nn.sigmoid, lambda z, t: jnp.sum(jnp.logaddexp(0, z) - t * z)),
    "PyTorch, as a mean": (torch.tensor, torch.sigmoid, F.binary_cross_entropy_with_logits),
}
PAIRS = {
    "right": (lambda p, t: (p - t, p * (1 - p)), "PASS", ()),
    "the gradient": (lambda p, t: (t - p, p * (1 - p)), "FAIL", (("gradient", "preds"),)),
    "the diagonal": (lambda p, t: (p - t, p), "FAIL", (("diagonal of the Hessian", "preds"),)),
}


@pytest.mark.parametrize(
    "library, kind", [each for each in product(LOGISTIC, PAIRS) if each != ("JAX", "the gradient")]
)
def test_a_pair_for_boosting(library, kind):
    (convert, sigmoid, loss), (pair, outcome, wrong) = LOGISTIC[library], PAIRS[kind]
    verdict = answer(
        assert_gradient,
        lambda preds, labels: pair(sigmoid(preds), labels),
        convert(X[:, 0]),
        convert(labels),
        loss=lambda preds, labels: loss(preds, labels),
    )
    holds(verdict, outcome, proved=True, wrong_blocks=wrong)


@pytest.mark.parametrize("factor, outcome", [(1, "PASS"), (2, "FAIL")])
def test_a_pair_whose_classes_affect_each_other(factor, outcome):
    def pair(y_true, y_pred):
        p = softmax(y_pred, 1)
        return p - y_true, factor * p * (1 - p)

    def loss(y_true, y_pred):
        return -np.sum(y_true * np.log(softmax(y_pred, 1)))

    verdict = answer(assert_gradient, pair, np.eye(3)[[0, 1, 2, 1, 0]], X, loss=loss)
    holds(verdict, outcome, proved=True, varied=("y_pred",))


@pytest.mark.parametrize(("factor", "outcome"), [(1, "PASS"), (2, "FAIL")])
def test_a_jacobian_by_a_dict_comes_in_blocks_under_its_keys(factor, outcome):
    def jacobian(p):
        return {"a": np.diag(p["b"]), "b": factor * np.diag(p["a"])}

    p = {"a": np.array([0.3, -1.2, 2]), "b": np.array([0.5, 0.7, -1])}
    holds(answer(assert_gradient, jacobian, p, loss=lambda p: p["a"] * p["b"]), outcome)
