"""Ports that differ where it is hard to see. None of them may pass."""

from collections import namedtuple
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from study.check.ports import known
from study.check.ports.compare import compare
from study.check.ports.verdict import Cause, Caveat
from study.check.verdict import Outcome
from tests.check.ports.helpers import caveats, normal, passing, the_difference

X, W = normal(6, 8), normal(8, 8)
TORCH_W = torch.tensor(W)
ANGLES = np.arange(6)[:, None] / 10 ** (np.arange(8) / 8)


@pytest.mark.parametrize("fill", [-1e30, -1e8, 1e30])
def test_small_entries_are_not_hidden_by_a_mask(fill):
    def masked(x, scale):
        return np.where(x > 1, scale * x, fill)

    found = the_difference(partial(masked, scale=0.3), partial(masked, scale=0.30001), X)
    assert found.second.constants == (0.30001,)


def test_whole_numbers_are_compared_in_all_their_digits():
    the_difference(lambda i: i * 2**60 + 1, lambda i: i * 2**60, np.arange(1, 4))


def test_outputs_go_by_the_keys_that_they_share():
    found = the_difference(
        lambda x: {"a": np.sin(x), "b": np.cos(x), "c": x},
        lambda x: {"b": np.sin(x), "a": np.cos(x), "d": x},
        X,
    )
    assert found.cause is Cause.SWAPPED


def test_a_branch_that_a_weight_of_zero_shuts_off_shows_in_that_weights_gradient():
    gate, ported_gate = torch.nn.Parameter(torch.zeros(())), jnp.zeros(())

    def original(x):
        return x + gate * F.gelu(x)

    def port(x, approximate=False, stop=lambda x: x):
        return x + stop(ported_gate) * jax.nn.gelu(x, approximate)

    assert the_difference(original, partial(port, approximate=True), X).known is known.GELU
    stopped = partial(port, stop=jax.lax.stop_gradient)
    assert the_difference(original, stopped, X).cause is Cause.STOPPED
    assert caveats(passing(original, port, X)) == {Caveat.BLANK_WEIGHTS}


def test_a_spare_table_of_a_weights_size_does_not_hide_its_gradient():
    table = normal(64)

    def port(x):
        return x @ jax.lax.stop_gradient(jnp.asarray(W)) + 0 * jnp.sum(table)

    assert the_difference(lambda x: x @ TORCH_W, port, X).cause is Cause.STOPPED


def test_a_small_bias_is_not_taken_for_rounding():
    bias = 1e-7 * normal(8)
    assert the_difference(lambda x: x @ W + bias, lambda x: x @ W, X).cause is Cause.WEIGHT


def test_a_long_table_is_not_excused_an_error_near_its_start():
    table = normal(4096, 8).clip(-1, 1)
    other = table.copy()
    other[2] *= 0.999
    assert the_difference(lambda x: x + table[:6], lambda x: x + other[:6], X).cause is Cause.WEIGHT


def test_a_rounded_table_in_one_layer_does_not_excuse_another_table_in_the_next():
    def layers(x, tables):
        for table in tables:
            x = np.tanh(x) + table
        return x

    exact = [np.sin(ANGLES + k) for k in range(3)]
    rounded = [np.sin((ANGLES + k).astype(np.float32)) for k in (0, 1, 2.001)]
    verdict = compare(partial(layers, tables=exact), partial(layers, tables=rounded), X)
    assert [each.cause for each in verdict.differences] == [Cause.WEIGHT]


def test_weights_in_16_bits_on_one_side_are_no_pass():
    half = W.astype(np.float16)
    assert compare(lambda x: x @ W, lambda x: x @ half, X).outcome is Outcome.UNSTABLE


@pytest.mark.parametrize(
    ("first", "second", "x"),
    [
        (np.sin, lambda x: np.sin(x) * (1.001 if x.dtype == np.float32 else 1), X),
        (
            lambda x: x / (x.abs() + torch.finfo(x.dtype).eps),
            lambda x: x / (np.abs(x) + 2.0**-52),
            X / 100,
        ),
        (
            lambda i: np.mod(i * 10**5 * 10**5, 7),
            lambda i: jnp.mod(i * 10**5 * 10**5, 7),
            np.arange(6),
        ),
        (lambda x: x[x > 99] * 2, lambda x: x[x > 99] * 3, X),
    ],
    ids=["a look at the dtype", "another ε", "an overflow of whole numbers", "nothing returned"],
)
def test_agreement_in_float64_is_not_always_a_pass(first, second, x):
    assert compare(first, second, x).outcome is Outcome.INCONCLUSIVE


def test_a_complex_output_whose_gradient_is_left_out_is_named():
    verdict = passing(lambda x: (torch.fft.fft(x), x * 2), lambda x: (jnp.fft.fft(x), x * 2), X)
    assert Caveat.NO_GRADIENT in caveats(verdict)


Waves = namedtuple("Waves", "odd even")


@pytest.mark.parametrize("nested", [lambda y: y, lambda y: {"waves": y}])
def test_a_named_tuple_goes_by_its_places_against_a_plain_one(nested):
    def plain(x):
        return nested((np.sin(x), np.cos(x)))

    def swapped(x):
        return nested(Waves(np.cos(x), np.sin(x)))

    assert the_difference(plain, swapped, X).cause is Cause.SWAPPED
    assert the_difference(swapped, plain, X).cause is Cause.SWAPPED
    passing(plain, lambda x: nested(Waves(np.sin(x), np.cos(x))), X)


@pytest.mark.parametrize("stopped", [lambda x: x.sin().detach(), torch.no_grad()(torch.sin)])
def test_one_output_that_is_stopped_beside_one_that_is_not(stopped):
    def original(x):
        return stopped(x), 2 * x

    assert the_difference(original, lambda x: (jnp.sin(x), 2 * x), X).cause is Cause.STOPPED
    assert the_difference(lambda x: (torch.sin(x), 2 * x), original, X).cause is Cause.STOPPED
    assert not passing(original, lambda x: (jax.lax.stop_gradient(jnp.sin(x)), 2 * x), X).caveats


def test_an_output_that_is_no_tensor_stops_no_gradient():
    verdict = passing(
        lambda x: (x.sin(), x.detach().sum().item()), lambda x: (jnp.sin(x), x.sum()), X
    )
    assert verdict.gradient_gap is not None and Caveat.NO_GRADIENT in caveats(verdict)


def test_a_complex_weight_whose_gradient_is_left_out_is_named():
    weight = (W[0] + 1j * W[1]).astype(np.complex64)
    ours, theirs = torch.nn.Parameter(torch.tensor(weight)), jnp.array(weight)
    verdict = passing(
        lambda x: torch.abs(x * ours), lambda x: jnp.abs(x * jax.lax.stop_gradient(theirs)), X
    )
    assert any(x.kind is Caveat.NO_GRADIENT and "`theirs`" in x.text for x in verdict.caveats)


def test_a_complex_input_is_not_taken_for_no_grad():
    verdict = passing(torch.abs, jnp.abs, X + np.complex64(1j))
    assert Caveat.NO_GRADIENT in caveats(verdict) and "no_grad" not in str(verdict)


@pytest.mark.parametrize(
    ("sin", "ours", "theirs"), [(torch.sin, 3, 4), (torch.sin, 0.5, 0.25), (np.sin, 3, 4)]
)
def test_a_plain_number_that_differs_is_named(sin, ours, theirs):
    found = the_difference(lambda x: (sin(x), ours), lambda x: (jnp.sin(x), theirs), X)
    assert found.subject == "output[1]"
