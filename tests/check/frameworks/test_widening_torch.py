"""PyTorch code that was written for float32 gives float64's digits."""

import math

import pytest
import torch

from study.check.frameworks.in_torch.widening import widened
from study.errors import CannotWiden

THIRD = torch.tensor([1 / 3, 2 / 3], dtype=torch.float64)
HALVES = torch.full((2, 2), 0.5)


class Narrowing(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.half()

    @staticmethod
    def backward(_context, outer):
        return outer.bfloat16()


def filled(x):
    out = torch.zeros(2)
    out[:1], out[1] = x[:1], x[1]
    return out


def under_autocast(x):
    with torch.autocast("cpu"):
        return x.float() @ torch.eye(2)


@pytest.mark.parametrize(
    "identity",
    [
        lambda x: x.float(),
        lambda x: x.type_as(HALVES),
        lambda x: x @ (HALVES.T * torch.tensor([[2.0, 0], [0, 2]])),
        lambda x: x * (torch.arange(1, 3) / 3) / THIRD,
        lambda x: x * torch.linspace(1 / 3, 2 / 3, 2) / THIRD,
        lambda x: torch.fft.ifft(torch.fft.fft(x.to(torch.complex64))).real,
        Narrowing.apply,
        filled,
        under_autocast,
    ],
)
def test_nothing_is_rounded_forward_or_backward(identity):
    x = THIRD.clone().requires_grad_()
    with widened():
        y = identity(x)
        (slope,) = torch.autograd.grad(y, x, THIRD)
    for found in (y, slope):
        torch.testing.assert_close(found, THIRD, rtol=1e-15, atol=0)


def test_a_narrow_tensor_is_written_as_the_code_asks_and_read_back_unrounded():
    cache, untouched = torch.zeros(2, 2), HALVES.clone()
    with widened():
        row = cache[1]
        assert row.add_(THIRD) is row
        read = cache.sum(0) + 0 * untouched[0]
    assert torch.equal(read, THIRD)
    assert cache.dtype == torch.float32 and torch.equal(cache[1], THIRD.float())
    assert torch.equal(untouched, HALVES) and untouched._version == 0


def test_inference_mode_is_widened_too():
    with widened(), torch.inference_mode():
        assert THIRD.float().exp()[0].item() == pytest.approx(math.exp(1 / 3), rel=1e-15)


def test_a_seed_draws_the_same_numbers():
    def draw():
        return torch.randn(3, generator=torch.Generator().manual_seed(0))

    with widened():
        wide = draw()
    assert wide.dtype == torch.float64 and torch.equal(wide.float(), draw())


def test_reading_bits_is_refused():
    with pytest.raises(CannotWiden), widened():
        THIRD.float().view(torch.int32)
    assert torch.ones(1).dtype == torch.float32
