"""The checker in this process: verdicts, diagnoses, and functions as people write them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from study import assert_gradient
from study.check.gradients.least_squares.loss import HALF_MEAN
from study.check.gradients.least_squares.method import LocalMethod
from study.check.gradients.least_squares.probe import Probe
from study.check.gradients.least_squares.probes import few_live_rows, uncancelled
from study.check.gradients.least_squares.trials import run_probes, trials_on
from study.errors import BadInput
from study.experiments import catalogue, peers
from study.experiments.catalogue import right
from study.experiments.faults import on_least_squares
from tests.check.answers import answer, holds
from tests.oracle import BASE_X, BASE_Y, on_probes, problems


def trial(function, w, X, y):
    return next(
        trials_on(LocalMethod.of(function), HALF_MEAN, Probe("", (X, y), {"": np.array(w, float)}))
    )


def mistake(function, **options):
    verdict = answer(assert_gradient, function, **options)
    holds(verdict, "FAIL")
    return verdict.mistake


@pytest.mark.parametrize("fault", catalogue.faults())
def test_each_planted_fault_gets_its_name(fault):
    function, name = catalogue.faults()[fault]
    assert mistake(function) == name


@pytest.mark.parametrize("rewriting", catalogue.REWRITINGS)
def test_each_right_rewriting_passes(rewriting):
    function, dtype = catalogue.REWRITINGS[rewriting]
    assert assert_gradient(function, dtype=dtype).proved


@settings(max_examples=150)
@given(
    problems(rows=(1, 2, 7, 33, 300), decades=25),
    st.sampled_from(["float64", "float32"]),
    st.integers(0, 999),
    st.sampled_from(
        [name for name, (_, dtype) in catalogue.REWRITINGS.items() if dtype == "float64"]
    ),
)
def test_no_order_of_summation_is_rejected(problem, dtype, seed, rewriting):
    def shuffled(w, X, y):
        rows, columns = (np.random.default_rng(seed).permutation(size) for size in X.shape)
        g = catalogue.REWRITINGS[rewriting][0](w[columns], X[rows][:, columns], y[rows])
        return g[np.argsort(columns)].astype(dtype)

    w, X, y = problem
    probes = Probe("", (X, y), {"": w}).rounded_to(dtype)
    in_range = all(
        trial.in_range for trial in run_probes(LocalMethod.of(right), HALF_MEAN, probes)[0]
    )
    assume(in_range or rewriting != "exact summation")  # math.fsum raises where others overflow
    assert not any(
        each.fails for each in run_probes(LocalMethod.of(shuffled), HALF_MEAN, probes)[0]
    )


@pytest.mark.parametrize("j", [0, 1, 40, -1])
def test_one_part_in_a_trillion_in_any_entry(j):
    def gradient(w, X, y):
        g = right(w, X, y)
        g[j : j + 1 or None] *= 1 + 1e-12
        return g

    assert mistake(gradient) == "one entry wrong"


def cut_to_tf32(a):
    return (a.astype(np.float32).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def in_tf32(w, X, y):
    return cut_to_tf32(X).T @ cut_to_tf32(cut_to_tf32(X) @ cut_to_tf32(w) - y) / len(y)


def accumulates(w, X, y):
    w.requires_grad_()
    (torch.mean((X @ w - y) ** 2) / 2).backward()
    return w.grad


@jax.enable_x64(True)
@jax.jit
@jax.grad
def jax_norm(w, X, y):
    return jnp.linalg.norm(X @ w - y) ** 2 / (2 * len(y))


def remembers():
    answers = {}
    return lambda w, X, y: answers.setdefault(X.shape, right(w, X, y))


@pytest.mark.parametrize(
    ("function", "options", "name"),
    [
        (
            lambda w, X, y: np.array([np.mean(np.dot(X @ w - y, x)) for x in X.T]),
            {},
            "sum for mean",
        ),
        (lambda w, X, y: X.T @ (X @ w.ravel() - y.reshape(-1, 1)) / len(y), {}, "broadcasting"),
        (
            lambda w, X, y: np.array([g / (len(y) - 1) for g in (X.T @ (X @ w - y)).tolist()]),
            {},
            "n − 1",
        ),
        (lambda w, X, y: right(w, X, y)[1:], {}, "one entry missing"),
        (lambda w, X, y: np.r_[np.mean(X @ w - y), right(w, X, y)[1:]], {}, "one entry wrong"),
        (lambda w, X, y: right(w, X, y) + 0.1 * np.r_[0, w[1:]] / len(y), {}, "an extra term"),
        (lambda w, X, y: right(w, X, y)[:, None], {}, "wrong shape"),
        (lambda w, X, y: right(w, X, y).astype(float), {"dtype": "float32"}, "wrong dtype"),
        (lambda w, X, y: right(w, X, y) + 1e-9, {}, "a small constant"),
        (lambda w, X, y: right(w, X, y) * np.nan, {}, "no known pattern"),
        (lambda w, X, y: -right(w, X, y) + w, {}, "no known pattern"),
        (
            lambda w, X, y: right(w, X[:65536], y[:65536]),
            {"dtype": "float32"},
            "the last rows left out",
        ),
        (lambda w, X, y: X.T @ (X.squeeze() @ w - y) / len(y), {}, "an error on some inputs"),
        (
            lambda w, X, y: X.T @ (X @ w - y),
            {"loss": lambda w, X, y: np.sum((X @ w - y) ** 2) / 4},
            "a factor of 2",
        ),
        (lambda w, X, y: right(w, X[:1024], y[:1024]), {}, "the last rows left out"),
        (lambda w, X, y: right(w, X, y) * (np.arange(len(w)) < 256), {}, "no known pattern"),
        (lambda w, X, y: np.outer(X @ w - y, w) / len(y), {}, "wrong shape"),
        (
            lambda w, X, y: (in_tf32 if len(y) > 1000 else right)(w, X, y),
            {"dtype": "float32"},
            "reduced-precision products",
        ),
        (right, {"loss": "mean"}, "a factor of 2"),
        (right, {"loss": lambda w, X, y: np.abs(X @ w - y).mean()}, "no known pattern"),
        (
            jax.jit(jax.grad(lambda w, X, y: jnp.mean((X @ w - y) ** 2) / 2)),
            {"dtype": "float64"},
            "float32 inside",
        ),
        (
            lambda w, X, y: 2 * right(w, X, y).astype(np.float32),
            {"dtype": "float64"},
            "no known pattern",
        ),
        (jax_norm, {}, "NaN at a zero residual"),
        (accumulates, {}, "state kept between calls"),
        (remembers(), {}, "state kept between calls"),
        (in_tf32, {"dtype": "float32"}, "reduced-precision products"),
    ],
)
def test_diagnoses(function, options, name):
    assert mistake(function, **options).startswith(name)


def with_tensors(theta, inputs, targets):
    return torch.autograd.grad(torch.mean((inputs @ theta - targets) ** 2) / 2, theta)[0]


def from_arrays(X, y, w):
    w, X, y = map(torch.from_numpy, (w, X, y))
    return X.T @ (X @ w - y) / len(y)


@pytest.mark.parametrize(
    ("function", "loss"),
    [
        (lambda X, w, y: right(w, X, y).tolist(), "half-mean"),
        (lambda x_train, y_train, beta, ridge=0: right(beta, x_train, y_train), "half-mean"),
        (lambda A, b, x: right(x, A, b), "half-mean"),
        (lambda A, x, y: right(x, A, y), "half-mean"),
        (lambda y, tx, *, w: 2 * right(w, tx, y), "mean"),
        (lambda p, q, r: 2 * q.T @ (q @ p - r), "sum"),
        (lambda w, X, y: 2 * X.T @ (X @ w - y), lambda X, y, w: np.sum((X @ w - y) ** 2)),
        (with_tensors, "half-mean"),
        (from_arrays, "half-mean"),
    ],
)
def test_functions_as_people_write_them(function, loss):
    assert assert_gradient(function, loss=loss).proved


@pytest.mark.parametrize(
    ("function", "options", "said"),
    [
        (lambda w, q, X, y: w, {}, "example = dict"),
        (lambda w, X, y: None, {}, "returned NoneType"),
        (lambda w, X, y: (0.5, w), {}, "no number that depends on the weights"),
        (right, {"loss": "rms"}, "half-mean, mean, sum"),
        (right, {"dtype": "int32"}, "float64 or float32"),
    ],
)
def test_what_cannot_be_checked_says_why(function, options, said):
    with pytest.raises(BadInput, match=said):
        assert_gradient(function, **options)


def test_a_right_gradient_that_the_peers_reject():
    case = np.array([0.3, 0.7]), BASE_X, 1e6 * np.array([1.0, -2, 1])
    assert trial(right, *case).status == "pass"
    assert trial(right, *case).true == pytest.approx([1.7, 3.8666666666666667])
    assert [on_least_squares(accepts, right, *case) for accepts, _ in peers.PEERS.values()] == [
        False,
        False,
    ]


def test_a_wrong_gradient_that_the_peers_accept():
    case, flipped = (np.zeros(2), 1e-4 * BASE_X, 1e-4 * BASE_Y), lambda w, X, y: -right(w, X, y)
    assert trial(flipped, *case).status == "fail"
    assert [on_least_squares(accepts, flipped, *case) for accepts, _ in peers.PEERS.values()] == [
        True,
        True,
    ]


def test_a_blunt_check_is_inconclusive_and_no_pass():
    verdict = on_probes(
        LocalMethod.of(right),
        HALF_MEAN,
        [Probe("", (BASE_X, BASE_Y), {"optimum": np.array([1.0, 2])})],
    )
    assert verdict.outcome.value == "INCONCLUSIVE"


def test_rows_of_zeros_keep_float32_sharp_at_large_n():
    dense = uncancelled("", 400_000, 2)
    probes = dense.rounded_to("float32") + few_live_rows(dense).rounded_to("float32")
    off = LocalMethod.of(lambda w, X, y: right(w, X, y) * np.float32(1.0001))
    assert [each.status for each in run_probes(off, HALF_MEAN, probes)[0]] == [
        "inconclusive",
        "fail",
    ]


def through_float32(w, X, y):
    return X.T @ (X @ w - y).astype(np.float32) / len(y)


@pytest.mark.parametrize(
    ("function", "outcome", "fields"),
    [
        (through_float32, "FAIL", {"mistake": "float32 inside", "proved": True}),
        (lambda w, X, y: right(np.fromiter(w, float), X, y), "PASS", {"proved": False}),
        (lambda w, X, y: 2 * right(w, X, y), "FAIL", {"mistake": "a factor of 2"}),
    ],
)
def test_one_gradient_gets_one_verdict_however_it_is_handed_over(function, outcome, fields):
    example = np.array([0.3, 0.7]), BASE_X, BASE_Y + 0.1
    for args in ((), example):
        for loss in (None, "half-mean", lambda w, X, y: np.mean((X @ w - y) ** 2) / 2):
            holds(answer(assert_gradient, function, *args, loss=loss), outcome, **fields)
