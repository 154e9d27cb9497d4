"""A model that is too large for a proof gets an answer, from a rerun in float64."""

import io
import time

import pytest
import torch
from torch import nn

from study import assert_autodiff, assert_gradient
from study.check.gradients.by_differences import slopes
from study.check.running import progress
from tests.check.answers import answer, holds, with_rule


def model_with(activation):
    """Over a million weights, in float32."""
    torch.manual_seed(0)
    layers = nn.ModuleList([nn.Linear(700, 700) for _ in range(3)])
    return lambda x: layers[2](activation(layers[1](layers[0](x).relu())))


def tanh_times(factor):
    return with_rule(torch.tanh, lambda _, y, g: g * (1 - factor * y * y))


X = torch.randn(4, 700, generator=torch.Generator().manual_seed(0))


def test_a_right_model_passes_with_its_digits():
    verdict = assert_autodiff(model_with(tanh_times(1)), X)
    assert (verdict.proved, verdict.dtype, len(verdict.varied)) == (False, "float32", 7)
    assert verdict.digits > 5 and verdict.resolution < 0.01


def test_no_difference_is_taken_at_a_step_that_rounding_would_spoil(monkeypatch):
    """A slope that rounding keeps from settling is not tried again at every narrower step."""
    steps, slope_at = [], slopes.RealFunction._slope_at

    def noted(function, direction, step, *others):
        steps.append(step)
        return slope_at(function, direction, step, *others)

    monkeypatch.setattr(slopes.RealFunction, "_slope_at", noted)
    torch.manual_seed(0)
    layers = (nn.TransformerEncoderLayer(256, 4, 1024, 0, "gelu") for _ in range(2))
    assert_autodiff(nn.Sequential(*layers), torch.randn(32, 2, 256))
    assert steps and min(steps) > slopes.STEPS[-2]


@pytest.mark.parametrize("factor", [1.001, -1])
def test_a_wrong_rule_gets_its_line_and_the_parameters_that_it_harms(factor):
    verdict = answer(assert_autodiff, model_with(tanh_times(factor)), X)
    holds(verdict, "FAIL", line="def backward")
    assert {name.rpartition(".")[0] for name in verdict.wrong_by} == {"", "layers.0", "layers.1"}


def test_a_large_gradient_by_hand_says_which_array_is_wrong():
    A, B = torch.randn(2, 800, 800, generator=torch.Generator().manual_seed(0))

    def loss(A, B):
        return (A * B.sin()).sum()

    verdict = answer(
        assert_gradient, lambda A, B: (B.sin(), A * B.sin()), A, B, loss=loss, wrt=(0, 1)
    )
    holds(verdict, "FAIL", wrong_by=("B",), evidence="differences")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_check_shows_progress_only_at_a_terminal(monkeypatch, is_terminal):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    with progress.shown(stream):
        deadline = time.monotonic() + 5 * is_terminal
        while not stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert ("Checking" in stream.getvalue()) == is_terminal
