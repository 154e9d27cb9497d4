"""A pass covers each entry, the gradients and the state, and warns of what it leaves out."""

import copy
import threading
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import study
from study.check.ports.advise import recognise
from study.check.ports.compare import compare
from study.check.ports.verdict import Cause, Caveat, NotCompared
from study.check.verdict import Outcome
from tests.check.ports.helpers import (
    caveats,
    import_nnx,
    marks,
    normal,
    passing,
    plain,
    the_difference,
)

torch.manual_seed(0)
X, LABELS = normal(6, 8), np.arange(6)
MLP = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))


@pytest.mark.parametrize("small", [6.674e-11, 1.602e-19])
@pytest.mark.parametrize("factor", [10, 1.001, 0])
def test_a_small_entry_is_held_to_its_own_size(small, factor):
    def forces(x, constant):
        return np.array([x[0] * 2e30, x[1] * 1.5e11, x[2] * 3e4, x[0] * constant])

    first, second = partial(forces, constant=small), partial(forces, constant=small * factor)
    assert compare(first, second, np.array([1.1, 1.2, 1.3])).outcome is Outcome.FAIL


def test_the_tail_of_a_kernel_is_no_difference():
    verdict = passing(F.gelu, partial(jax.nn.gelu, approximate=False), 5 * X)
    assert caveats(verdict) == {Caveat.NOT_COMPARED}


def test_a_saturated_gradient_is_no_difference():
    passing(lambda x: torch.tanh(30 * x), lambda x: jnp.tanh(30 * x), X)
    passing(lambda x: (20 * x).softmax(-1), lambda x: jax.nn.softmax(20 * x), X)


def test_a_weight_that_is_one_number_passes_against_that_constant():
    gain = nn.Parameter(torch.tensor(0.37))
    passing(lambda x: gain * x, lambda x: 0.37 * jnp.asarray(x), X)


def loss(x, y):
    return F.cross_entropy(MLP(x), y)


def detached(x, y):
    return loss(x, y).detach()  # stop


def through_a_number(x, y):
    halves = zip(x.split(3), y.split(3), strict=True)
    return torch.tensor(sum(loss(a, b).item() for a, b in halves) / 2)  # stop


def ending_without_grad(x, y):
    logits = MLP(x)
    with torch.no_grad():
        return F.cross_entropy(logits, y)  # stop


def with_data(x, y):
    return F.cross_entropy(MLP[:2](x) @ MLP[2].weight.data.T + MLP[2].bias, y)  # stop


def checkpointed(x, y, reentrant, stop=True):
    def block(h):
        return MLP[2](h.tanh().detach() if stop else h.tanh())  # stop

    return F.cross_entropy(checkpoint(block, MLP[0](x), use_reentrant=reentrant), y)


@pytest.mark.parametrize(
    "refactor",
    [
        *(detached, through_a_number, ending_without_grad, with_data),
        *(partial(checkpointed, reentrant=each) for each in (False, True)),
    ],
)
def test_a_refactor_that_cannot_train_fails_at_its_stop(refactor):
    found = the_difference(loss, refactor, X, LABELS)
    assert found.cause is Cause.STOPPED and found.second.place.code.endswith("# stop")
    assert compare(loss, refactor, X, LABELS, gradients=False).passed


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_right_checkpoint_has_its_gradients_compared(reentrant):
    right = partial(checkpointed, reentrant=reentrant, stop=False)
    assert passing(loss, right, X, LABELS).gradient_gap < 1e-13
    assert all(weight.grad is None for weight in MLP.parameters())


def test_a_reentrant_checkpoint_after_a_frozen_layer_trains_nothing():
    table = nn.Embedding(6, 8).requires_grad_(False)

    def refactor(i):
        return MLP[2](checkpoint(MLP[0], table(i), use_reentrant=True))  # checkpoint

    found = the_difference(lambda i: MLP[2](MLP[0](table(i))), refactor, LABELS)
    assert (found.cause, marks(found)[1]) == (Cause.STOPPED, "checkpoint")


def test_a_gradient_that_is_nan_as_written_is_unstable():
    x = np.float32([-100, 1, 3])
    for pair in (
        (torch.sigmoid, lambda x: 1 / (1 + jnp.exp(-x))),
        (lambda x: 1 / (1 + (-x).exp()), jax.nn.sigmoid),
    ):
        verdict = compare(*pair, torch.tensor(x))
        assert verdict.outcome is Outcome.UNSTABLE and "gradient by argument 1" in verdict.headline


def averaging(rate, library):
    """A function that keeps a running mean, by assignment or in place."""
    if library == "nnx":
        mean = import_nnx().Variable(jnp.zeros(8))

        def in_jax(x):
            mean[...] += rate * (x.mean(0) - mean[...])
            return jnp.sin(x)

        return in_jax
    held = {"mean": torch.zeros(8) if library == "torch" else np.zeros(8, np.float32)}

    def assigning(x):
        held["mean"] = held["mean"] + rate * (x.detach().mean(0) - held["mean"])
        return torch.sin(x)

    def in_place(x):
        held["mean"] += rate * (x.mean(0) - held["mean"])
        return np.sin(x)

    return assigning if library == "torch" else in_place


@pytest.mark.parametrize("library", ["torch", "nnx", "numpy"])
def test_the_state_that_a_call_leaves_is_compared(library):
    assert "the state" in str(passing(averaging(0.1, "torch"), averaging(0.1, library), X))
    found = the_difference(averaging(0.1, "torch"), averaging(0.3, library), X)
    assert found.second.constants == (0.3,)


def test_a_wrong_momentum_fails_though_the_outputs_agree():
    found = the_difference(nn.BatchNorm1d(8), nn.BatchNorm1d(8, momentum=0.9), X)
    assert found.second.advice == "momentum=0.1"


def test_the_gradients_that_a_call_accumulates_are_compared():
    def whole(x, y):
        (total := loss(x, y)).backward()
        return total.detach()

    def accumulated(x, y, parts):
        losses = [loss(a, b) for a, b in zip(x.split(3), y.split(3), strict=True)]
        for each in losses:
            (each / parts).backward()
        return sum(losses).detach() / 2

    passing(whole, partial(accumulated, parts=2), X, LABELS)
    assert compare(whole, partial(accumulated, parts=1), X, LABELS).outcome is Outcome.FAIL


def frozen():
    model = copy.deepcopy(MLP)
    model[0].requires_grad_(False)
    return model


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (MLP, frozen(), "frozen `0.weight`"),
        (torch.sin, np.sin, "NumPy"),
        (MLP, torch.no_grad()(lambda x: MLP(x)), "no_grad"),
        (averaging(0.1, "torch"), jnp.sin, "changes"),
    ],
)
def test_what_a_pass_leaves_out_is_a_warning(first, second, words):
    with pytest.warns(NotCompared, match=words) as caught:
        study.assert_same(first, second, X)
    assert caught[0].filename == __file__


def test_a_whole_pass_warns_of_nothing():
    with warnings.catch_warnings(action="error"):
        study.assert_same(MLP, copy.deepcopy(MLP), X)
        study.assert_same(torch.sin, np.sin, X, gradients=False)


def test_a_kink_is_a_remark_but_a_wrong_slope_at_one_point_is_not():
    padded = np.float32([[1, -2], [0, 0]])
    assert caveats(passing(F.leaky_relu, jax.nn.leaky_relu, padded)) == {Caveat.KINK}

    def guarded(x, at_zero):
        return torch.where(x == 0, at_zero(x), torch.expm1(x) / torch.where(x == 0, 1, x))

    right, flat = (
        partial(guarded, at_zero=lambda x: 1 + x / 2),
        partial(guarded, at_zero=lambda x: 1),
    )
    assert compare(right, flat, padded).outcome is Outcome.FAIL
    assert not compare(torch.linalg.norm, jnp.linalg.norm, 0 * padded).passed


def test_a_mask_and_one_hot_labels_are_remarks():
    mask, hot = (X > 0).astype(np.float32), np.eye(8, dtype=np.float32)[LABELS]
    masked = passing(lambda x, m: torch.mul(x, m), lambda x, m: x.masked_fill(m == 0, 0), X, mask)
    labelled = passing(F.cross_entropy, lambda x, y: F.cross_entropy(x, y.argmax(1)), X, hot)
    assert caveats(masked) == caveats(labelled) == {Caveat.MASK}
    assert the_difference(torch.mul, lambda x, m: x * m.detach(), X, mask).cause is Cause.STOPPED


def folded(depth):
    net, fused = nn.Sequential(), nn.Sequential()
    for _ in range(depth):
        layer, norm = nn.Conv2d(3, 3, 3, padding=1).eval(), nn.BatchNorm2d(3).eval()
        for vector in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
            vector.uniform_(0.5, 2)
        net.extend([layer, norm, nn.Tanh()])
        fused.extend([nn.utils.fuse_conv_bn_eval(layer, norm), nn.Tanh()])
    return net, fused


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_folded_batch_norms_pass_and_hide_no_slip(depth):
    net, fused = folded(depth)
    assert Caveat.ROUNDED in caveats(passing(net, fused, normal(2, 3, 8, 8)))
    fused[-2].bias.data[0] += 1e-4
    assert compare(net, fused, normal(2, 3, 8, 8)).outcome is Outcome.FAIL


def test_the_allowance_for_tables_hides_no_epsilon():
    def normed(model, eps):
        return lambda x: F.layer_norm(100 * model(x), (8, 8), eps=eps)

    net, fused = folded(1)
    passing(normed(net, 1e-3), normed(fused, 1e-3), normal(2, 3, 8, 8))
    assert (
        compare(normed(net, 1e-3), normed(fused, 1e-5), normal(2, 3, 8, 8)).outcome is Outcome.FAIL
    )


@pytest.mark.parametrize("calls", [1, 2])
def test_a_rotary_embedding_passes_however_often_it_is_called(calls):
    frequencies = 1 / 1e5 ** (torch.arange(0, 8, 2) / 8)

    def first(*xs):
        angles = torch.arange(6.0)[:, None] * frequencies.repeat(2)
        return [x * angles.cos() + torch.cat([-x[:, 4:], x[:, :4]], 1) * angles.sin() for x in xs]

    def rotated(x):
        angles = jnp.arange(6)[:, None] / 1e5 ** (jnp.arange(0, 8, 2) / 8)
        (a, b), cos, sin = jnp.split(x, 2, 1), jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], 1)

    passing(first, lambda *xs: [rotated(x) for x in xs], *[X, X[::-1].copy()][:calls])


def test_a_long_table_of_sines_is_allowed_the_rounding_of_its_angles():
    angles = np.arange(512)[:, None] / 10 ** (np.arange(8) / 8)
    narrow = np.sin(angles.astype(np.float32))
    passing(lambda x: x + np.sin(angles), lambda x: x + narrow, normal(512, 8))


def test_rtol_accepts_the_gap_between_two_clippings():
    def first(x):
        weight = torch.zeros_like(x, requires_grad=True)
        weight.grad = x.clone()
        nn.utils.clip_grad_norm_([weight], 0.5)
        return weight.grad

    def second(x):
        return optax.clip_by_global_norm(0.5).update(x, None)[0]

    strict = compare(first, second, X)
    assert strict.differences[0].known is recognise.CLIPPING and "rtol of 1e-5" in str(strict)
    assert "within rtol" in study.assert_same(first, second, X, gradients=False, rtol=1e-5).headline
    assert compare(first, second, X, rtol=1e-8).outcome is Outcome.FAIL
    with pytest.raises(ValueError, match="rtol"):
        compare(first, second, X, rtol=-1)


def test_another_threads_draws_are_not_taken_for_the_functions():
    def port(x):
        loader = threading.Thread(target=np.random.random)
        loader.start()
        loader.join()
        return torch.sin(x)

    passing(torch.sin, port, X)


def test_a_copy_that_trains_is_followed():
    def step(x, rate):
        model = copy.deepcopy(MLP)
        model(x).square().mean().backward()
        torch.optim.SGD(model.parameters(), rate).step()
        return model[0].weight.detach()

    passing(partial(step, rate=0.1), partial(step, rate=0.1), X)
    assert (
        the_difference(partial(step, rate=0.1), partial(step, rate=0.2), X).known is recognise.RATE
    )


def test_a_fault_in_locating_does_not_cost_the_verdict(monkeypatch):
    monkeypatch.setattr("study.check.ports.advise.explain.differences_at", lambda _: 1 / 0)
    verdict = compare(np.sin, np.cos, X)
    assert (verdict.outcome, verdict.complete) == (Outcome.FAIL, False)
    assert "fault of gradstudy's" in str(verdict)


def test_a_longer_scan_compiles_no_more():
    weight, compiles = plain(MLP[0].weight), []

    def recurrent(xs, scale=1.0):
        def step(h, x):
            h = jnp.tanh(h @ weight + scale * x)  # step
            return h, h

        return jax.lax.scan(step, jnp.zeros(8), xs)[1]

    def count(length):
        compiles.clear()
        assert passing(recurrent, lambda xs: recurrent(xs) + 0, normal(length, 8)).gradient_gap == 0
        return sum("backend_compile" in event for event in compiles)

    jax.monitoring.register_event_duration_secs_listener(
        listener := lambda event, *_, **__: compiles.append(event)
    )
    try:
        assert count(5) >= count(100) > 0
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    found = the_difference(
        partial(recurrent, scale=0.7), partial(recurrent, scale=0.8), normal(100, 8)
    )
    assert (marks(found), found.times) == (("step", "step"), 100)
