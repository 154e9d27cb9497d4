"""Complex numbers and Fourier transforms are proved, in each framework's own convention."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft
import torch

from study.check.verdict import Outcome
from tests.check.answers import with_rule
from tests.check.exact.trials import assert_proved, assert_replayed, complex_normal, verdict_on

rng = np.random.default_rng(0)
Z, W, SQUARE = (complex_normal(rng, shape) for shape in [(2, 3), (2, 3), (3, 3)])
X = rng.normal(size=(3, 6))
CONJUGATE = "a missing conjugate"

# Each takes the framework's module, and then its arguments.
OPERATIONS = {
    "arithmetic": (lambda n, z, w: [z * w / (z + 2) - 1j * z, z**3, z**-2, w**z, 2**z], Z, W),
    "exponentials": (lambda n, z: [n.exp(z), n.log(z), n.sqrt(z), n.log1p(z), n.expm1(z)], Z),
    "trigonometry": (lambda n, z: [n.sin(z), n.cos(z), n.tan(z), n.sinh(z), n.tanh(z)], Z),
    "inverses": (lambda n, z: [n.arcsin(z), n.arccos(z), n.arctan(z), n.arccosh(z * z + 9)], Z),
    "parts": (lambda n, z: [n.abs(z), n.angle(z), z.real * z.imag, z.conj().imag], Z),
    "sums": (lambda n, z: [z.mean(0), n.cumsum(z, 1), n.var(z), n.linalg.norm(z)], Z),
    "products": (lambda n, z, w: [z @ w.conj().T, n.vdot(z[0], w[1]), z[0].prod()], Z, W),
    "moves": (lambda n, z: [n.concatenate([z, z.real]), n.where(z.real > 0, z, 0.5j)], Z),
    "matrices": (lambda n, A: [n.linalg.inv(A), n.linalg.cholesky(A @ A.conj().T)], SQUARE),
    "fft": (lambda n, z: [n.fft.fft(z), n.fft.ifft2(z, norm="ortho"), n.fft.fft(z[0], 20)], Z),
    "fft of reals": (lambda n, x: [n.fft.rfft(x), n.fft.rfft2(x), n.fft.ihfft(x)], X),
    "fft to reals": (lambda n, z: [n.fft.irfft2(z), n.fft.irfft(z, 5, norm="forward")], Z),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_pytorch(name):
    assert_proved(torch, *OPERATIONS[name])


@pytest.mark.parametrize("name", ["parts", "fft to reals"])
def test_jax(name):
    assert_proved(jnp, *OPERATIONS[name])


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_replay_has_numpys_values(name):
    assert_replayed(np, *OPERATIONS[name])


@pytest.mark.parametrize("name", ["arithmetic", "moves", "fft", "fft of reals"])
def test_the_replay_has_jaxs_values(name):
    assert_replayed(jnp, *OPERATIONS[name])


def test_second_derivatives():
    function, z = OPERATIONS["fft to reals"]
    assert_proved(torch, lambda n, z: [y**2 for y in function(n, z)], z, order=2)


def test_views_and_bits_of_a_tensor():
    def through_views(_, z):
        y = z.clone()
        y.imag.mul_(z.real)
        y.conj()[0] = torch.polar(z[1].real.exp(), z[1].imag)
        return [torch.view_as_complex(torch.view_as_real(y) ** 2), y.mH @ z, y.conj().imag]

    assert_proved(torch, through_views, Z)


def test_single_precision():
    assert_proved(torch, lambda n, z: [n.fft.ifft(z * z).abs()], Z.astype(np.complex64))


@pytest.mark.parametrize("mistaken", [False, True])
def test_a_backward_rule_of_pytorch_conjugates_the_slope(mistaken):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z.sin()

        @staticmethod
        def backward(ctx, outer):
            slope = ctx.saved_tensors[0].cos()
            return outer * (slope if mistaken else slope.conj())

    verdict = verdict_on(lambda z: Sine.apply(z), Z, module=torch)
    assert (verdict.proved, verdict.mistake) == (True, CONJUGATE if mistaken else "")
    assert verdict.passed != mistaken


@pytest.mark.parametrize("mistaken", [False, True])
def test_a_backward_rule_of_jax_does_not(mistaken):
    sine = jax.custom_vjp(lambda z: jnp.sin(z))
    sine.defvjp(
        lambda z: (jnp.sin(z), jnp.cos(z)),
        lambda slope, outer: (outer * (slope.conj() if mistaken else slope),),
    )
    verdict = verdict_on(lambda z: sine(z), Z, module=jnp)
    assert (verdict.proved, verdict.mistake) == (True, CONJUGATE if mistaken else "")
    assert verdict.passed != mistaken


@pytest.mark.parametrize("mistaken", [False, True])
def test_a_gradient_by_hand(mistaken):
    def loss(z):
        return np.sum(np.abs(SQUARE @ z - W[0]) ** 2)

    def gradient(z):
        right = 2 * SQUARE.conj().T @ (SQUARE @ z - W[0])
        return right.conj() if mistaken else right

    verdict = verdict_on(gradient, Z[0], loss=loss)
    assert (verdict.proved, verdict.mistake) == (True, CONJUGATE if mistaken else "")
    assert verdict.passed != mistaken


@pytest.mark.parametrize("fft", [np.fft, scipy.fft], ids=["NumPy", "SciPy"])
@pytest.mark.parametrize(("factor", "outcome"), [(12, Outcome.PASS), (2, Outcome.FAIL)])
def test_a_gradient_through_a_transform(fft, factor, outcome):
    def loss(x):
        return np.sum(np.abs(fft.fft(x) - 1j) ** 2)

    verdict = verdict_on(lambda x: factor * fft.ifft(fft.fft(x) - 1j).real, X[0], loss=loss)
    assert (verdict.outcome, verdict.proved) == (outcome, True)


def test_a_zero_and_a_branch_cut_accuse_nobody():
    z = np.array([0, -2, 1j])
    assert verdict_on(torch.abs, z, module=torch).passed
    assert verdict_on(torch.log, z[1:], module=torch).passed


def test_a_rerun_in_double_precision_keeps_the_conjugates_inside_a_kernel():
    verdict = verdict_on(lambda A: torch.linalg.pinv(A), Z.astype(np.complex64), module=torch)
    assert verdict.passed and verdict.digits > 5


def test_a_complex_result_in_numpy_has_its_plain_derivative():
    verdict = verdict_on(lambda z: 2 * z, Z, loss=lambda z: np.sum(z * z))
    assert verdict.passed and verdict.proved


def test_a_transpose_without_its_conjugate_is_found_on_its_line():
    def gradient(z):
        residuals = SQUARE @ z - W[0]
        return 2 * SQUARE.T @ residuals

    verdict = verdict_on(gradient, Z[0], loss=lambda z: np.sum(np.abs(SQUARE @ z - W[0]) ** 2))
    assert verdict.mistake == CONJUGATE and "SQUARE.T" in verdict.line.code


@pytest.mark.parametrize(
    ("forward", "backward", "at", "is_named"),
    [
        (lambda x: (1j * x).exp(), lambda x, y, g: (g * 1j * y).real, X[0], True),
        (torch.log, lambda z, g: g / z, Z, True),
        (torch.sin, lambda z, g: g * z.cos(), X[0] + 0j, True),
        (torch.sin, lambda z, g: g * (z.cos() + 0 * torch.special.i1(z.real)), Z[0, :2], True),
        (torch.sin, lambda z, g: g * z.cos() * (1 + 1e-9), Z, False),
        (torch.sin, lambda z, g: (g * z.cos().conj()).conj() * (1 + 1e-9), Z, False),
    ],
    ids=["real input", "divisor", "on the real axis", "no replay", "and a factor", "of the whole"],
)
def test_a_conjugate_is_named_only_if_it_closes_the_gap(forward, backward, at, is_named):
    rule = with_rule(forward, backward)
    verdict = verdict_on(lambda x: rule(x), at, module=torch)
    assert verdict.outcome is Outcome.FAIL and (verdict.mistake == CONJUGATE) == is_named
