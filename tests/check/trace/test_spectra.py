"""Eigenvalues, singular values and QR are proved, and where they degenerate nobody is accused."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flint import arb

from study.check.exact.eigen import enclosures
from study.check.exact.precision import working_precision
from study.check.verdict import Outcome
from study.errors import BadInput
from tests.check.answers import with_rule
from tests.check.trace.trials import assert_proved, assert_replayed, complex_normal, verdict_on

rng = np.random.default_rng(1)
SQUARE, TALL = rng.normal(size=(3, 3)), rng.normal(size=(2, 3, 2))
COMPLEX, WIDE = complex_normal(rng, (3, 3)), complex_normal(rng, (2, 3))
SYMMETRIC, REPEATED = SQUARE @ SQUARE.T + np.eye(3), np.diag([1.0, 1, 2])


def polar_factor(n, A):
    U, _, Vh = n.linalg.svd(A, full_matrices=False)
    return [U @ Vh]


# Each takes the framework's module. No complex result turns on a phase, which autodiff forbids.
DECOMPOSITIONS = {
    "eigh": (lambda n, A: [*n.linalg.eigh(A)], SYMMETRIC),
    "upper triangle": (lambda n, A: [n.linalg.eigvalsh(A, "U")], SQUARE),
    "complex eigh": (lambda n, A: [n.abs(y) for y in n.linalg.eigh(A + A.conj().T)], COMPLEX),
    "svd": (lambda n, A: [*n.linalg.svd(A, full_matrices=False)], TALL),
    "complex svd": (polar_factor, WIDE),
    "norms": (lambda n, A: [n.linalg.norm(A, order) for order in (2, "nuc", 1)], WIDE),
    "qr": (lambda n, A: [*n.linalg.qr(A)], TALL),
    "complex qr": (lambda n, A: [*n.linalg.qr(A)], WIDE),
}


@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_pytorch(name):
    assert_proved(torch, *DECOMPOSITIONS[name])


@pytest.mark.parametrize("name", ["eigh", "complex svd", "qr"])
def test_jax(name):
    assert_proved(jnp, *DECOMPOSITIONS[name])


@pytest.mark.parametrize("name", ["eigh", "complex svd", "qr"])
def test_a_slightly_wrong_rule_is_proved_wrong(name):
    function, matrix = DECOMPOSITIONS[name]
    slip = with_rule(torch.clone, lambda A, g: g * (1 + 1e-9))
    verdict = verdict_on(lambda A: function(torch, slip(A)), matrix, module=torch)
    assert (verdict.outcome, verdict.proved) == (Outcome.FAIL, True)


def test_second_derivatives():
    assert_proved(torch, *DECOMPOSITIONS["eigh"], order=2)


@pytest.mark.parametrize("matrix", [TALL[0], WIDE], ids=["real", "complex"])
@pytest.mark.parametrize("module", [np, torch, jnp], ids=["NumPy", "PyTorch", "JAX"])
def test_signs_and_phases_are_the_real_kernels(module, matrix):
    def all_three(n, A):
        return [*n.linalg.eigh(A @ A.conj().T + 1), *n.linalg.svd(A), *n.linalg.qr(A, "complete")]

    assert_replayed(module, all_three, matrix)


def test_the_balls_hold_the_exact_eigenvalues_and_vectors():
    with working_precision(192):
        rows = enclosures(np.array([[arb(0), arb(1)], [arb(1), arb(1)]]))
        golden = (1 + arb(5).sqrt()) / 2
        exact = [1 - golden, golden, golden / (1 + golden**2).sqrt()]
    for ball, value in zip([*rows[0], rows[2, 1]], exact, strict=True):
        assert ball.overlaps(value) and ball.rad() < 1e-50


@pytest.mark.parametrize(("column", "outcome"), [(-1, Outcome.PASS), (0, Outcome.FAIL)])
def test_a_gradient_by_hand(column, outcome):
    def gradient(S):
        v = np.linalg.eigh(S).eigenvectors[:, column]
        return np.outer(v, v)

    verdict = verdict_on(gradient, SYMMETRIC, loss=lambda S: np.linalg.eigvalsh(S)[-1])
    assert (verdict.outcome, verdict.proved) == (outcome, True)


@pytest.mark.parametrize(
    ("function", "matrix"),
    [
        (lambda A: torch.linalg.eigvalsh(A)[0], REPEATED),
        (lambda A: torch.linalg.eigvalsh(A)[1], np.eye(3)),
        (lambda A: torch.linalg.eigvalsh(A)[0] + 1000 * A.sum(), REPEATED),
        (lambda A: torch.linalg.svdvals(A).sum(), np.outer([1.0, 2, 3], [1, -1])),
        (lambda A: torch.linalg.qr(A)[0], np.outer([1.0, 2, 3], [1, -1])),
    ],
)
def test_a_degenerate_matrix_passes_without_a_proof(function, matrix):
    verdict = verdict_on(function, matrix, module=torch)
    assert verdict.passed and not verdict.proved, str(verdict)


@pytest.mark.parametrize(
    ("part", "gap", "dtype"), [(0, 0, np.float32), (1, 0, np.float32), (1, 1e-9, np.float64)]
)
def test_eigenvalues_that_nearly_meet_accuse_nobody(part, gap, dtype):
    Q = np.linalg.qr(SQUARE).Q
    turned = (Q @ np.diag([1, 1 + gap, 2]) @ Q.T).astype(dtype)
    verdict = verdict_on(lambda A: torch.linalg.eigh(A)[part], turned, module=torch)
    assert verdict.outcome in (Outcome.PASS, Outcome.UNSTABLE), str(verdict)
    assert gap or not verdict.proved


@pytest.mark.parametrize(
    ("module", "function", "matrix"),
    [
        (jnp, lambda A: jnp.linalg.eigh(A)[1], COMPLEX),
        (torch, lambda A: torch.linalg.svd(A)[0], TALL.reshape(6, 2)),
    ],
    ids=["a phase", "further vectors"],
)
def test_a_result_that_the_kernel_is_free_to_choose_is_refused(module, function, matrix):
    with pytest.raises(BadInput, match="arbitrary"):
        verdict_on(function, matrix, module=module)


def test_a_nan_at_repeated_eigenvalues_is_unstable():
    verdict = verdict_on(lambda A: torch.linalg.eigh(A)[1][:, -1] ** 2, REPEATED, module=torch)
    assert verdict.outcome is Outcome.UNSTABLE


def test_a_rule_that_skips_repeated_eigenvalues_fails_where_the_function_is_smooth():
    def loss(S):
        values, V = np.linalg.eigh(S)
        return np.sum(SYMMETRIC * (V * values**2 @ V.T))

    def gradient(S):
        values, V = np.linalg.eigh(S)
        skipped = (values[:, None] == values) & ~np.eye(3, dtype=bool)
        return V @ (~skipped * (values[:, None] + values) * (V.T @ SYMMETRIC @ V)) @ V.T

    assert verdict_on(gradient, SYMMETRIC, loss=loss).proved
    assert verdict_on(gradient, REPEATED, loss=loss).outcome is Outcome.FAIL
