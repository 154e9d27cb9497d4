"""Right code passes however it is written, and what can't be judged gets no verdict."""

import copy
import queue
import random
import threading

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from study.check.frameworks.in_jax.shortcuts import in_numpy
from study.check.ports.compare import compare
from study.check.ports.verdict import Caveat
from study.check.verdict import Outcome
from tests.check.ports.helpers import caveats, import_nnx, normal, passing, plain

torch.manual_seed(0)
X, LINEAR = normal(6, 8), torch.nn.Linear(8, 8)
W, B = plain(LINEAR.weight), plain(LINEAR.bias)
GENERATOR = np.random.default_rng(1)
DOUBLES = GENERATOR.normal(size=(8, 8))
ROUNDED, PARAMS = torch.tensor(DOUBLES).float(), {"params": {"kernel": W.T, "bias": B}}


def in_nnx():
    nnx = import_nnx()
    layer = nnx.Linear(
        8,
        8,
        kernel_init=lambda *_: jnp.array(W.T),
        bias_init=lambda *_: jnp.array(B),
        rngs=nnx.Rngs(0),
    )
    return lambda x: layer(x)


class Affine(eqx.Module):
    weight: jax.Array
    bias: jax.Array

    def __call__(self, x):
        return self.weight @ x + self.bias


def in_halves(x):
    halves = [jnp.dot(x, W[:4].T), jnp.dot(x, W[4:].T)]
    return jnp.concatenate(halves, 1) + B


def with_a_branch(x):
    y = jnp.dot(x, W.T) + B
    return y if (x * x).sum() > 0 else -y


def by_loops(x):
    y = np.zeros((6, 8), dtype=np.float32)
    for i, row in enumerate(np.asarray(x)):
        total = 0
        for k in range(8):
            total += row[k] * W[:, k]
        y[i] = total + B
    return y


def in_place(x):
    y = x.new_empty(6, 8)
    y[:3], y[3:] = (x @ LINEAR.weight.T).chunk(2)
    return y.add_(LINEAR.bias)


WITH_GRADIENTS = {
    "linen, bound": nn.Dense(8).bind(PARAMS),
    "linen, applied": lambda x: nn.Dense(8).apply(PARAMS, x),
    "nnx": None,  # which is made only when its test runs
    "equinox": jax.vmap(Affine(jnp.array(W), jnp.array(B))),
    "jit": jax.jit(lambda x: x @ W.T + B),
    "scan": lambda x: jax.lax.scan(lambda _, row: (None, W @ row + B), None, x)[1],
    "cond": lambda x: jax.lax.cond(x[0, 0] < 9, lambda: x @ W.T + B, lambda: x),
    "a split weight": in_halves,
    "a branch": with_a_branch,
    "to NumPy at the end": lambda x: np.asarray(jnp.dot(x, W.T) + B),
    "in place": in_place,
    "a copy in float64": copy.deepcopy(LINEAR).double(),
}
WITHOUT_GRADIENTS = {
    "NumPy": lambda x: x @ W.T + B,
    "loops": by_loops,
    "PyTorch's weights in NumPy": lambda x: np.dot(x, plain(LINEAR.weight).T) + B,
    "from NumPy and back": lambda x: LINEAR(torch.from_numpy(x)).detach().numpy(),
    "no_grad": torch.no_grad()(lambda x: LINEAR(x)),
    "inference_mode": torch.inference_mode()(lambda x: LINEAR(x)),
}


def written_in(style):
    return (WITH_GRADIENTS | WITHOUT_GRADIENTS)[style] or in_nnx()


@pytest.mark.parametrize("style", WITH_GRADIENTS)
def test_a_linear_layer_in_any_style(style):
    verdict = passing(LINEAR, written_in(style), X)
    assert verdict.gradient_gap is not None and not verdict.caveats


@pytest.mark.parametrize("style", WITH_GRADIENTS | WITHOUT_GRADIENTS)
def test_and_each_style_fails_against_another_bias(style):
    other = copy.deepcopy(LINEAR)
    other.bias.data[3] += 1e-5
    assert compare(other, written_in(style), X).outcome is Outcome.FAIL


@pytest.mark.parametrize("style", WITHOUT_GRADIENTS)
def test_a_pass_without_gradients_says_so(style):
    verdict = passing(LINEAR, WITHOUT_GRADIENTS[style], X)
    assert verdict.gradient_gap is None and Caveat.NO_GRADIENT in caveats(verdict)


ANGLES = np.arange(6)[:, None] / 10 ** (np.arange(8) / 8)
SINES = np.sin(ANGLES.astype(np.float32))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: x @ ROUNDED, lambda x: np.dot(x, DOUBLES)),
        (lambda x: 0.1 * (x @ LINEAR.weight), lambda x: jnp.dot(x, 0.1 * W)),
        (lambda x: x * torch.tensor(0.123456789), lambda x: np.multiply(x, 0.123456789)),
        (lambda x: x * torch.tensor(ANGLES).sin(), lambda x: np.multiply(x, SINES)),
        (
            lambda x: F.gelu(x, approximate="tanh"),
            lambda x: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
        ),
    ],
    ids=["weight", "folded weight", "constant", "table", "constant cut short"],
)
def test_rounding_to_float32_is_a_remark(first, second):
    assert Caveat.ROUNDED in caveats(passing(first, second, X))


def test_a_rounded_table_excuses_nothing_else():
    def norm(x, table, eps):
        h = x * table
        return h / np.sqrt((h * h).mean() + eps)

    verdict = compare(lambda x: norm(x, np.sin(ANGLES), 1e-8), lambda x: norm(x, SINES, 2e-8), X)
    assert [each.second.constants for each in verdict.differences] == [(2e-8,)]


def test_a_rounded_table_in_every_layer_is_one_remark_and_the_gradients_are_compared():
    frequencies = torch.tensor(ANGLES[1]).float()

    def first(x):
        sines = (torch.arange(6)[:, None] * frequencies).sin()
        for _ in range(4):
            x = LINEAR(x * sines)
        return x

    def second(x):
        for _ in range(4):
            x = (x * jnp.tile(SINES.copy(), (2, 1, 1))) @ W.T + B
        return x

    verdict = passing(first, second, np.stack([X, X[::-1]]))
    assert Caveat.ROUNDED in caveats(verdict) and verdict.gradient_gap < 1e-13


def test_two_biases_against_their_rounded_sum():
    cell = torch.nn.RNNCell(8, 8)
    inner, outer, bias = map(plain, (cell.weight_hh, cell.weight_ih, cell.bias_ih + cell.bias_hh))
    passing(
        lambda x: cell(x, cell(x)),
        lambda x: np.tanh(x @ outer.T + np.tanh(x @ outer.T + bias) @ inner.T + bias),
        X,
    )


def test_the_epsilon_of_float32_is_kept_in_float64():
    def norm(eps):
        return lambda x: x / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)

    passing(torch.nn.RMSNorm(8), norm(2.0**-23), X)
    assert not compare(torch.nn.RMSNorm(8), norm(2.0**-30), X).passed


def test_masks_of_any_depth_mean_the_same():
    def second(x):
        weights = np.exp(np.where(x > -1, x, -1e9))
        return weights / weights.sum(-1, keepdims=True)

    passing(lambda x: x.masked_fill(x <= -1, -torch.inf).softmax(-1), second, torch.tensor(X))


def test_cancellation_is_no_difference():
    x = X.astype(float) + 1e3 + 1 / 3
    assert passing(lambda x: np.var(x), lambda x: np.mean(x * x) - np.mean(x) ** 2, x).digits < 12


def test_arguments_may_be_trees_and_plain_values():
    def first(p, x, name):
        return {"y": torch.tanh(x @ p["w"]), "mean": getattr(x, name)()}

    def second(p, x, name):
        return {"mean": getattr(x, name)(), "y": jnp.tanh(x @ p["w"])}

    assert passing(first, second, {"w": jnp.array(W)}, X.tolist(), "mean").gradient_gap < 1e-13


def logistic_map(step):
    def run(x):
        x = np.sin(x) ** 2
        for _ in range(80):
            x = step(x)
        return x

    return run


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (torch.log, np.log),
        (logistic_map(lambda x: 3.9 * x * (1 - x)), logistic_map(lambda x: 3.9 * (x - x * x))),
    ],
    ids=["NaN", "chaos"],
)
def test_agreement_that_means_nothing_is_no_pass(first, second):
    assert compare(first, second, X.astype(float)).outcome is Outcome.INCONCLUSIVE


def test_an_overflow_as_written_is_unstable():
    verdict = compare(
        lambda x: F.softmax(x, -1), lambda x: np.exp(x) / np.exp(x).sum(-1)[:, None], 100 * X
    )
    assert verdict.outcome is Outcome.UNSTABLE


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (torch.nn.Dropout(), "random numbers"),
        (lambda x: x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape), "random numbers"),
        (lambda x: np.sin(x) * (np.random.random(x.shape) > 0.5), "random numbers"),
        (lambda x, own=GENERATOR: np.sin(x) * (own.random(x.shape) > 0.5), "random numbers"),
        (lambda x: x + 1e-6 * random.random(), "other numbers each time"),
        (lambda x: torch.from_numpy(np.cos(x.numpy())), "can't be followed"),
        (lambda x: np.cos(np.asarray(jnp.asarray(x))), "can't be followed"),
        (lambda x: (x, x), "returns 1"),
        (lambda x: x @ x, "could not be run"),
        (lambda x: (np.sin(x), object()), "only arrays and numbers"),
        (lambda x: None, "no arrays"),
        (3, "must be a function"),
    ],
)
def test_what_cannot_be_judged_is_refused(second, words):
    with pytest.raises(ValueError, match=words):
        compare(np.sin, second, X)


def test_a_lazy_module_is_refused_and_left_as_it_was():
    lazy = torch.nn.LazyLinear(2)
    with pytest.raises(ValueError, match="lazy module"):
        compare(lazy, np.sin, X)
    assert lazy.has_uninitialized_params() and lazy(torch.ones(3)).shape == (2,)


def test_random_numbers_that_reach_no_output_do_no_harm():
    def built_inside(x):
        layer = torch.nn.Linear(8, 8)
        layer.load_state_dict(LINEAR.state_dict())
        return F.dropout(layer(x), training=False)

    passing(LINEAR, built_inside, X)


def test_weights_from_a_seed_that_the_code_sets_are_not_random():
    def seeded(x):
        np.random.seed(0)
        return x @ np.random.normal(size=8)

    passing(seeded, lambda x: x @ np.random.RandomState(0).normal(size=8), X)


def test_nothing_is_left_behind():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    model(torch.tensor(X)).square().sum().backward()
    counter, velocity, x = (
        import_nnx().Variable(jnp.zeros(())),
        np.zeros(8, np.float32),
        torch.tensor(X),
    )

    def trains(x):
        model(x.mul_(2)).sin().sum().backward()
        optimiser.step()
        return model(x)

    def counts(x):
        counter[...] += 1
        return jnp.sin(x)

    def accumulates(x):
        np.add(velocity, x[0], out=velocity)
        return x + velocity

    def state():
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters()), x]
        arrays = [*map(plain, [*tensors, torch.get_rng_state()]), velocity, np.array(counter[...])]
        return (
            [(each.dtype, each.tobytes()) for each in arrays],
            random.getstate(),
            len(optimiser.state),
        )

    before = state()
    for function in (trains, counts, accumulates):
        assert compare(function, np.cos, x).outcome is Outcome.FAIL
    assert state() == before and globals()["np"].__class__ is random.__class__
    assert not jax.enable_x64.value and torch.is_grad_enabled()


def test_a_large_array_that_is_written_in_place_is_put_back(monkeypatch):
    monkeypatch.setattr("study.check.running.state.LARGE", 0)
    weights = W.copy()

    def trains(x):
        np.multiply(weights, 2, out=weights)
        return x @ weights

    passing(trains, lambda x: np.dot(2 * x, W), X)
    assert np.array_equal(weights, W)


def test_jax_still_takes_the_numpy_arrays_that_it_traced_in_float64():
    rows = np.array([0, 0, 2])
    port = jax.jit(lambda x: x[rows] * DOUBLES[0])
    passing(lambda x: np.multiply(x[rows], DOUBLES[0]), port, X)
    assert port(X).dtype == np.float32 and jnp.array(X)[rows].shape == (3, 8)


def test_another_thread_is_not_watched():
    seen = queue.SimpleQueue()

    def port(x):
        thread = threading.Thread(target=lambda: seen.put(np.zeros(2, np.float32)))
        thread.start()
        thread.join()
        return np.sin(x)

    passing(np.sin, port, X)
    arrays = [seen.get() for _ in range(seen.qsize())]
    assert {(type(each), each.dtype.name) for each in arrays} == {(np.ndarray, "float32")}


def test_the_shortcuts_give_what_jax_gives():
    def many(x):
        cube = jnp.stack([x, -x]).transpose(1, 0, 2)
        product = jnp.einsum("abc,dbc->bda", cube, cube[::2] ** 3)
        chosen = jnp.where(x > 0, jnp.sqrt(jnp.abs(x)), jax.lax.rsqrt(1 + jnp.square(x)))
        return product.max(0).sum(1), jnp.minimum(jnp.tanh(chosen) / jnp.exp(x), jnp.cos(x)).ravel()

    x, tried = X.astype(float), set()
    with jax.enable_x64(True), jax.disable_jit():
        jaxpr = jax.make_jaxpr(many)(x).jaxpr
        known = {jaxpr.invars[0]: x}
        for equation in jaxpr.eqns:
            inputs = [np.asarray(a.val) if hasattr(a, "val") else known[a] for a in equation.invars]
            known[equation.outvars[0]] = real = equation.primitive.bind(*inputs, **equation.params)
            if (quick := in_numpy(equation.primitive.name, inputs, equation.params)) is not None:
                np.testing.assert_allclose(quick, real, rtol=1e-13, strict=True)
                tried.add(equation.primitive.name)
    assert {"dot_general", "select_n", "reduce_max", "transpose", "rsqrt"} <= tried


def test_a_mask_filled_with_the_least_number_of_the_inputs_dtype():
    def masked(x):
        mask = torch.full((8,), torch.finfo(x.dtype).min).masked_fill(torch.arange(8) < 4, 0)
        return (x + mask.to(x.dtype)).softmax(-1)

    def cut(x):
        return F.pad(x[:, :4].softmax(-1), (0, 4))

    passing(masked, cut, normal(6, 8))
