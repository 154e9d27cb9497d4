"""A slip in backpropagation is placed at its line, and no other line is ever blamed alone."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer, holds, tensor, with_rule

rng = np.random.default_rng(0)
A, B, C = rng.normal(size=(3, 4)), rng.normal(size=(4, 4)), rng.normal(size=(4, 2))
X, Y = rng.normal(size=(5, 3)), rng.normal(size=(5, 2))
KEPT = rng.random((5, 4)) < 0.7


def blamed(verdict):
    """The line of the gradient up to which it is right, and the function's lines that are named."""
    text = str(verdict)
    right = re.findall(r"Right as far as .*?`(.*)`", text)
    return right, re.findall(r"`(.*?)`", "".join(re.findall(r"The step back through .*", text)))


def loss(A, B, C):
    z1 = X @ A
    h1 = np.maximum(z1, 0)
    z2 = h1 @ B
    h2 = np.tanh(z2)
    dropped = h2 * KEPT
    both = dropped + h1
    out = both @ C
    fit = np.mean((out - Y) ** 2)
    return fit + 0.05 * np.sum(A * A)


def backprop(slip, late=1):
    """`late` is a factor that it leaves until the end."""

    def gradient(A, B, C):
        h1 = np.maximum(X @ A, 0)
        h2 = np.tanh(h1 @ B)
        both = h2 * KEPT + h1
        dout = 2 * (both @ C - Y) * late / Y.size
        dboth = dout @ (C[::-1] if slip == "weights" else C).T
        dh2 = dboth if slip == "dropout" else dboth * KEPT
        dz2 = dh2 * {"no slope": 1, "other slope": h2 * (1 - h2)}.get(slip, 1 - h2**2)
        dz2 = dz2 * {"twice": 2, "thrice": 3, "sign": -1}.get(slip, 1)
        dh1 = dz2 @ (B if slip == "transpose" else B.T) + (0 if slip == "skip" else dboth)
        dz1 = dh1 if slip == "mask" else dh1 * (h1 > 0)
        dA = X.T @ dz1 / (1 if slip == "mean" else late) + 0.1 * A
        return dA, h1.T @ dz2 / late, both.T @ dout / late

    return gradient


SLIPS = {
    "no slope": "h2 = np.tanh(z2)",
    "other slope": "h2 = np.tanh(z2)",
    "weights": "out = both @ C",
    "dropout": "dropped = h2 * KEPT",
    "skip": "both = dropped + h1",
    "mask": "h1 = np.maximum(z1, 0)",
}


@pytest.mark.parametrize("late", [1, Y.size])
@pytest.mark.parametrize("slip", SLIPS)
def test_the_line_is_named_wherever_the_mean_is_taken(slip, late):
    verdict = answer(assert_gradient, backprop(slip, late), A, B, C, loss=loss)
    holds(verdict, "FAIL", line=SLIPS[slip])
    assert blamed(verdict)[1] == [SLIPS[slip]], verdict


def test_two_branches_that_meet_are_both_named():
    verdict = answer(assert_gradient, backprop("transpose"), A, B, C, loss=loss)
    assert blamed(verdict)[1] == ["z2 = h1 @ B", "both = dropped + h1"]


def test_it_says_how_far_the_code_is_right():
    verdict = answer(assert_gradient, backprop("no slope"), A, B, C, loss=loss)
    assert blamed(verdict)[0][0].startswith(("dh2 = ", "dboth = ")), verdict


@pytest.mark.parametrize("slip", ["twice", "thrice", "sign", "mean"])
def test_a_wrong_factor_in_one_branch_is_not_blamed_on_another(slip):
    verdict = answer(assert_gradient, backprop(slip, Y.size), A, B, C, loss=loss)
    holds(verdict, "FAIL")
    assert blamed(verdict)[1] in ([], ["h2 = np.tanh(z2)"] * (slip != "mean")), verdict


def test_code_that_goes_row_by_row():
    def loss(A, C):
        z = X @ A
        h = np.sin(z)
        return np.sum((h @ C - Y) ** 2) / 2

    def gradient(A, C):
        dA, dC = np.zeros_like(A), np.zeros_like(C)
        for x, y in zip(X, Y, strict=True):
            h = np.sin(x @ A)
            dh = C @ (h @ C - y)
            dA, dC = dA + np.outer(x, dh * np.cos(h)), dC + np.outer(h, h @ C - y)
        return dA, dC

    verdict = answer(assert_gradient, gradient, A, C, loss=loss)
    assert blamed(verdict) == (["dh = C @ (h @ C - y)"], ["h = np.sin(z)"]), verdict


def test_steps_that_the_code_takes_in_one_are_named_together():
    labels = np.eye(4)[[0, 2, 1, 3, 2]]

    def loss(A):
        z = X @ A
        p = np.exp(z) / np.exp(z).sum(1, keepdims=True)
        return -np.sum(labels * np.log(p))

    def gradient(A):
        p = np.exp(X @ A) / np.exp(X @ A).sum(1, keepdims=True)
        return X.T @ (p - labels * p)

    named = blamed(answer(assert_gradient, gradient, A, loss=loss))[1]
    assert [line.split()[0] for line in named] == ["p", "return"]


def test_a_repeated_index_is_not_blamed_on_the_next_line_alone():
    words = [0, 2, 2, 1]

    def loss(A):
        rows = A[words]
        z = rows.sum(0)
        return np.sum(np.sin(z))

    def gradient(A):
        dA = np.zeros_like(A)
        dA[words] += np.cos(A[words].sum(0))
        return dA

    assert "or through the indexing before it" in str(
        answer(assert_gradient, gradient, A, loss=loss)
    )


def layer(library, x):
    z = x @ library.asarray(A)
    h = library.tanh(z)
    return h @ library.asarray(C)


def layer_backward(library, x, incoming):
    h = library.tanh(x @ library.asarray(A))
    dh = incoming @ library.asarray(C).T
    return (dh * (1 - h)) @ library.asarray(A).T


@pytest.mark.parametrize("library", [torch, jnp])
def test_inside_a_custom_rule(library):
    if library is torch:
        rule = with_rule(lambda x: layer(torch, x), lambda x, g: layer_backward(torch, x, g))
    else:
        rule = jax.custom_vjp(lambda x: layer(jnp, x))
        rule.defvjp(lambda x: (rule(x), x), lambda x, g: (layer_backward(jnp, x, g),))
    x = tensor(X) if library is torch else jnp.asarray(X)
    verdict = answer(assert_autodiff, lambda x: library.sin(rule(2 * x)).sum(), x)
    right = ["dh = incoming @ library.asarray(C).T"] * (library is torch)
    assert blamed(verdict) == (right, ["h = library.tanh(z)"])


@pytest.mark.parametrize(
    ("pick", "says"), [(lambda g: g[0], "reads only 1 of 5"), (torch.mean, "its own entry.\n")]
)
def test_an_incoming_gradient_that_is_taken_for_one_number(pick, says):
    def backward(x, incoming):
        slopes = torch.cos(x)
        return slopes * pick(incoming)

    verdict = answer(assert_autodiff, with_rule(lambda x: x.sin().sum(1), backward), tensor(X))
    holds(verdict, "FAIL", mistake="the incoming gradient's entries are mixed up")
    assert says in str(verdict)
    assert ("slopes * pick" in verdict.line.code) == ("only" in says)
