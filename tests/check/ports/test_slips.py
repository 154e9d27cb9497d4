"""Each slip that porters make gets its line, and its mended form passes."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import torch.nn.functional as F
from scipy import special

import study
from study.check.ports import known
from study.check.ports.advise import recognise
from study.check.ports.compare import compare
from study.check.ports.verdict import Cause, Caveat
from study.check.verdict import Outcome
from tests.check.ports.helpers import caveats, marks, normal, passing, plain, the_difference

torch.manual_seed(0)
X, IMAGES, SQUARE, SCALE = normal(6, 8), normal(2, 3, 8, 8), normal(8, 8), normal(8)
LINEAR, TORCH_SCALE = torch.nn.Linear(8, 8), torch.tensor(SCALE)
WEIGHT, BIAS = jnp.array(plain(LINEAR.weight)), jnp.array(plain(LINEAR.bias))


def block(x):
    for _ in range(2):
        h = LINEAR(x)  # linear
        h = F.layer_norm(h, (8,), TORCH_SCALE)  # norm
        x = x + F.gelu(h)  # gelu
    return x


def ported_block(x, transposed=True, ddof=0, eps=1e-5, approximate=False, stop=lambda x: x):
    for _ in range(2):
        h = x @ (WEIGHT.T if transposed else WEIGHT) + BIAS  # linear
        centred = h - stop(h.mean(-1, keepdims=True))  # mean
        variance = h.var(-1, keepdims=True, ddof=ddof)  # variance
        h = centred / jnp.sqrt(variance + eps) * SCALE  # epsilon
        x = x + jax.nn.gelu(h, approximate)  # gelu
    return x


def test_a_right_port_passes_with_its_digits():
    verdict = study.assert_same(block, ported_block, X)
    assert verdict.digits >= 14 and verdict.gradient_gap < 1e-13 and 1e-8 < verdict.own_gap < 1e-5
    assert not verdict.caveats


@pytest.mark.parametrize(
    ("slip", "cause", "which", "lines"),
    [
        ({"approximate": True}, Cause.OPERATION, known.GELU, ("gelu", "gelu")),
        ({"eps": 1e-6}, Cause.CONSTANT, known.LAYER_NORM, ("norm", "epsilon")),
        ({"ddof": 1}, Cause.OPERATION, known.VARIANCE, ("norm", "variance")),
        ({"transposed": False}, Cause.TRANSPOSED, None, ("linear", "linear")),
        ({"stop": jax.lax.stop_gradient}, Cause.STOPPED, None, ("norm", "mean")),
    ],
)
def test_a_slip_in_a_block_is_named_once_from_either_side(slip, cause, which, lines):
    port = partial(ported_block, **slip)
    for step, found in (1, the_difference(block, port, X)), (-1, the_difference(port, block, X)):
        assert (found.cause, found.known, marks(found)[::step]) == (cause, which, lines)
        assert found.in_gradient == (cause is Cause.STOPPED) and found.moves > 1e-7


def test_two_slips_in_a_row_are_both_named_with_what_each_moves():
    def alone(**slip):
        return compare(block, partial(ported_block, **slip), X).gap

    verdict = compare(block, partial(ported_block, eps=1e-6, approximate=True), X)
    epsilon, gelu = verdict.differences
    assert (epsilon.known, gelu.known, verdict.complete) == (known.LAYER_NORM, known.GELU, True)
    assert (epsilon.first.constants, epsilon.second.constants) == ((1e-5,), (1e-6,))
    assert (epsilon.times, gelu.times) == (2, 2)
    assert epsilon.moves == pytest.approx(alone(eps=1e-6), rel=0.01)
    assert gelu.moves == pytest.approx(alone(approximate=True), rel=0.01)


def test_a_failure_raises_and_gradients_can_be_left_out():
    stopped = partial(ported_block, stop=jax.lax.stop_gradient)
    with pytest.raises(AssertionError) as raised:
        study.assert_same(block, stopped, X)
    assert raised.value.verdict.differences[0].cause is Cause.STOPPED
    assert study.assert_same(block, stopped, X, gradients=False).gradient_gap is None


def test_a_difference_in_one_layer_alone_is_not_lost_among_the_repeats_of_another():
    def layers(x, gelu, last):
        for scale in (0.5, 0.7, last):
            h = x * scale  # scale
            x = x + gelu(h)  # gelu
        return x

    first, second = (
        partial(layers, gelu=F.gelu, last=0.9),
        partial(layers, gelu=jax.nn.gelu, last=0.91),
    )
    found = compare(first, lambda x: second(jnp.asarray(x)), torch.tensor(X)).differences
    assert [marks(each) for each in found] == [("gelu", "gelu"), ("scale", "scale")]


@pytest.mark.parametrize(("last", "times"), [(0.9, [8]), (0.91, [8, 1])])
def test_a_difference_in_many_layers_is_counted_in_each(last, times):
    def layers(x, gelu, last):
        for scale in (*[0.5] * 7, last):
            h = x * scale
            x = x + gelu(h)
        return x

    second = partial(layers, gelu=partial(F.gelu, approximate="tanh"), last=last)
    verdict = compare(partial(layers, gelu=F.gelu, last=0.9), second, torch.tensor(X))
    assert [each.times for each in verdict.differences] == times and verdict.complete


def test_a_slip_just_before_a_known_one_is_not_taken_for_it():
    found = compare(lambda x: F.gelu(x * 0.9), lambda x: jax.nn.gelu(x * 0.91), X).differences
    assert [(each.known, each.second.constants) for each in found] == [
        (None, (0.91,)),
        (known.GELU, ()),
    ]


def test_a_slip_in_each_layer_is_counted_in_each_though_another_comes_between():
    def layers(x, first, second):
        for _ in range(3):
            x = x + np.sin(x * first)  # first
            x = np.tanh(x * second) + x[::-1]  # second
        return x

    found = compare(*(partial(layers, first=a, second=3 * a) for a in (0.3, 0.31)), X).differences
    assert [marks(each)[0] for each in found] == ["first", "second"]


def advised(function, advice):
    """The function with the arguments that the advice names."""
    return partial(function, **eval(f"dict({advice})"))


def resized(method):
    in_torch = partial(F.interpolate, size=(5, 5), mode=method)
    return in_torch, partial(jax.image.resize, shape=(2, 3, 5, 5), method=method)


@pytest.mark.parametrize(
    ("which", "first", "second"),
    [
        (known.GELU, F.gelu, jax.nn.gelu),
        (known.BICUBIC, *resized("bicubic")),
        (known.BILINEAR, *resized("bilinear")),
        (known.NEAREST, *resized("nearest")),
        (known.VARIANCE, partial(torch.std, dim=0), partial(jnp.std, axis=0)),
        (known.VARIANCE, partial(torch.var, dim=(2, 3)), partial(np.var, axis=(2, 3))),
    ],
    ids=["GELU", "bicubic", "bilinear", "nearest", "std", "var in NumPy"],
)
def test_the_advice_for_a_function_mends_the_call_that_ran(which, first, second):
    found = the_difference(first, second, IMAGES)
    assert found.known is which
    passing(advised(first, found.first.advice), second, IMAGES)
    assert bool(found.second.advice) == (which not in (known.NEAREST, known.BICUBIC))
    if found.second.advice:
        passing(first, advised(second, found.second.advice), IMAGES)


def test_a_gelu_that_is_written_out_gets_the_other_formula():
    def run(code):
        return eval(f"lambda x: np.copy({code})", {"np": np, "special": special})

    for approximate, convention in ("none", known.GELU.of_jax), ("tanh", known.GELU.of_torch):
        first = partial(F.gelu, approximate=approximate)
        found = the_difference(first, run(convention.numpy), X)
        assert found.known is known.GELU
        passing(first, run(found.second.advice), X)


def test_bicubic_resizing_gets_its_line_among_others():
    def original(x):
        h = F.interpolate(x.sin(), (5, 5), mode="bicubic")  # resize
        return h.tanh()

    def port(x):
        h = jax.image.resize(jnp.sin(x), (2, 3, 5, 5), "bicubic")  # resize
        return jnp.tanh(h)

    found = the_difference(original, port, IMAGES)
    assert (found.known, marks(found)) == (known.BICUBIC, ("resize", "resize"))


def in_flax(layer, kernel, bias):
    def port(x):
        x = x.transpose(0, 2, 3, 1)
        x = layer.apply({"params": {"kernel": kernel, "bias": bias}}, x)  # layer
        return jnp.tanh(x).transpose(0, 3, 1, 2)

    return port


def in_torch(layer):
    def original(x):
        x = layer(x)  # layer
        return x.tanh()

    return original


@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 2, 1), (7, 2, 3), (5, 1, 0)])
def test_the_advice_for_padding_fits_the_kernel(size, stride, padding):
    layer = torch.nn.Conv2d(3, 3, size, stride, padding)
    weights = plain(layer.weight).transpose(2, 3, 1, 0), plain(layer.bias)
    flax = partial(nn.Conv, 3, (size, size), stride)
    found = the_difference(in_torch(layer), in_flax(flax(), *weights), IMAGES)
    which = known.SAME_PADDING if padding else known.CONVOLUTION
    assert (found.known, marks(found)) == (which, ("layer", "layer"))
    passing(in_torch(layer), in_flax(advised(flax, found.second.advice)(), *weights), IMAGES)


@pytest.mark.parametrize(
    ("layer", "settings"),
    [
        (torch.nn.MaxPool2d(3, 2, 1), {"strides": (2, 2), "padding": "SAME"}),
        (torch.nn.MaxPool2d(3), {}),
    ],
)
def test_the_advice_for_pooling_fits_the_window(layer, settings):
    def port(x, **more):
        return nn.max_pool(x.transpose(0, 2, 3, 1), (3, 3), **settings | more).transpose(0, 3, 1, 2)

    passing(layer, advised(port, the_difference(layer, port, IMAGES).second.advice), IMAGES)


def test_results_of_other_shapes_get_their_line_and_a_warning():
    layer = torch.nn.Conv2d(3, 3, 3)
    port = in_flax(nn.Conv(3, (3, 3)), plain(layer.weight).transpose(2, 3, 1, 0), plain(layer.bias))
    verdict = compare(in_torch(layer), port, IMAGES)
    assert [each.known for each in verdict.differences] == [known.CONVOLUTION]
    assert marks(verdict.differences[0]) == ("layer", "layer") and not verdict.complete


def test_a_transposed_convolution():
    layer = torch.nn.ConvTranspose2d(3, 3, 3, stride=2)
    flax = partial(nn.ConvTranspose, 3, (3, 3), (2, 2), padding="VALID")
    kernel, bias = plain(layer.weight).transpose(2, 3, 0, 1), plain(layer.bias)
    found = the_difference(in_torch(layer), in_flax(flax(), kernel, bias), IMAGES)
    assert (found.cause, found.known) == (Cause.FLIPPED, known.TRANSPOSED_CONVOLUTION)
    assert marks(found) == ("layer", "layer")
    flipped = eval(found.second.advice, {"np": np, "w": kernel})
    passing(in_torch(layer), in_flax(flax(), flipped, bias), IMAGES)


def test_batch_norms_momentum():
    layer = torch.nn.BatchNorm1d(8)
    variables = {"batch_stats": {"mean": jnp.zeros(8), "var": jnp.ones(8)}}

    def original(x):
        return layer(x), layer.running_mean  # norm

    def port(x, momentum):
        flax = nn.BatchNorm(False, momentum=momentum, use_bias=False, use_scale=False)
        y, state = flax.apply(variables, x, mutable="batch_stats")  # norm
        return y, state["batch_stats"]["mean"]

    found = the_difference(original, partial(port, momentum=0.99), X)
    assert (found.known, marks(found)) == (known.MOMENTUM, ("norm", "norm"))
    assert found.second.advice == "momentum=0.9"
    assert Caveat.BLANK_WEIGHTS in caveats(passing(original, partial(port, momentum=0.9), X))


def attention(x):
    heads = LINEAR(x).view(6, 2, 4).transpose(0, 1)  # split
    mixed = F.scaled_dot_product_attention(heads[None], heads[None], heads[None])[0]
    return LINEAR(mixed.transpose(0, 1).reshape(6, 8))  # merge


def ported_attention(x, split=lambda h: h.reshape(6, 2, 4).swapaxes(0, 1), axes=(1, 0, 2)):  # split
    heads = split(x @ WEIGHT.T + BIAS)
    mixed = jax.nn.softmax(heads @ heads.mT / 2) @ heads
    return mixed.transpose(axes).reshape(6, 8) @ WEIGHT.T + BIAS  # merge


def without_transposing(h):
    return h.reshape(2, 6, 4)  # split


def into_four(h):
    return h.reshape(6, 4, 2).swapaxes(0, 1)  # split


@pytest.mark.parametrize(
    ("slip", "line"),
    [
        ({"split": without_transposing}, "split"),
        ({"split": into_four}, "split"),
        ({"axes": (0, 1, 2)}, "merge"),
    ],
)
def test_a_wrong_split_into_heads_gets_the_line_of_the_reshape(slip, line):
    found = compare(attention, partial(ported_attention, **slip), X).differences
    assert [(each.cause, marks(each)[1]) for each in found] == [(Cause.ORDER, line)]


def test_the_right_split_passes():
    passing(attention, ported_attention, X)


def test_a_slip_inside_a_recurrent_layer_is_named_once():
    lstm = torch.nn.LSTM(8, 8, bias=False)
    outer, inner = plain(lstm.weight_ih_l0), plain(lstm.weight_hh_l0)

    def port(x):
        h, c, sigmoid = np.zeros(8, np.float32), 0, special.expit
        for row in x:
            i, f, g, o = np.split(outer @ row + inner @ h, 4)
            c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(g)  # forget
            h = sigmoid(o) * np.tanh(c)
        return h

    assert marks(the_difference(lambda x: lstm(x)[0][-1], port, X))[1] == "forget"


def train(x, make):
    optimiser = make(LINEAR.parameters(), 0.01)
    for _ in range(3):
        optimiser.zero_grad()
        LINEAR(x).tanh().sum().backward()
        optimiser.step()  # step
    return LINEAR(x)


def ported_training(x, optimiser):
    weights = WEIGHT, BIAS
    state = optimiser.init(weights)
    for _ in range(3):
        gradients = jax.grad(lambda w: jnp.tanh(x @ w[0].T + w[1]).sum())(weights)
        updates, state = optimiser.update(gradients, state, weights)  # step
        weights = optax.apply_updates(weights, updates)
    return x @ weights[0].T + weights[1]


@pytest.mark.parametrize(
    ("which", "make", "optimiser"),
    [
        (known.ADAMW, torch.optim.AdamW, optax.adamw),
        (known.RMSPROP, torch.optim.RMSprop, optax.rmsprop),
    ],
    ids=["AdamW", "RMSprop"],
)
def test_an_optimisers_default_gets_its_line(which, make, optimiser):
    original = partial(train, make=make)
    verdict = compare(original, partial(ported_training, optimiser=optimiser(0.01)), X)
    (found,) = verdict.differences
    assert (found.known, marks(found), verdict.complete) == (which, ("step", "step"), True)
    mended = advised(optimiser, found.second.advice)(0.01)
    passing(original, partial(ported_training, optimiser=mended), X)


def test_a_weight_with_no_counterpart_is_named():
    found = the_difference(LINEAR, lambda x: jnp.tanh(0) + x @ WEIGHT.T, X)
    assert (found.cause, found.first.weights) == (Cause.WEIGHT, ("`bias`",))


def test_weights_that_were_never_copied_are_one_difference():
    first, second = (torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in "abc")) for _ in "12")
    found = the_difference(first, second, X)
    assert found.cause is Cause.WEIGHT and len(found.second.weights) == 6


def test_outputs_in_another_order():
    def channels_last(x):
        return np.sin(x).transpose(0, 2, 3, 1)

    found = the_difference(torch.sin, channels_last, IMAGES)
    assert found.cause is Cause.OUTPUT_ORDER
    passing(torch.sin, lambda x: eval(found.second.advice, {"y": channels_last(x)}), IMAGES)
    swapped = the_difference(lambda x: (np.sin(x), x + 1), lambda x: (x + 1, np.sin(x)), X)
    assert swapped.cause is Cause.SWAPPED


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, outer):
        return 2.5 * outer * context.saved_tensors[0]  # rule


@jax.custom_vjp
def square(x):
    return x * x


square.defvjp(
    lambda x: (x * x, x),
    lambda x, outer: (3 * outer * x,),  # rule
)


def test_wrong_backward_rules_get_their_own_lines():
    found = the_difference(lambda x: Square.apply(x).tanh(), lambda x: jnp.tanh(square(x)), X)
    assert found.in_gradient and marks(found) == ("rule", "rule")


def test_a_gradient_that_no_grad_stops():
    def original(x):
        with torch.no_grad():
            scale = x.abs().sum()  # stop
        return LINEAR(x) / scale

    found = the_difference(original, lambda x: (x @ WEIGHT.T + BIAS) / jnp.abs(x).sum(), X)
    assert (found.cause, marks(found)[0]) == (Cause.STOPPED, "stop")


def test_a_wrong_gradient_by_equal_weights_alone_is_seen():
    """The padding's row is all zeros, and its gradient sums to 0 as a norm follows."""
    table = torch.nn.Embedding(6, 8, padding_idx=0)
    copy = jnp.array(plain(table.weight))

    def centred(h):
        return h - h.mean(1)[:, None]

    found = the_difference(lambda i: centred(table(i)), lambda i: centred(copy[i]), np.arange(6))
    assert found.in_gradient and found.known is recognise.PADDING_ROW


def test_a_cast_that_changes_the_result_is_named():
    def port(x):
        h = x.astype(jnp.bfloat16)  # cast
        return jnp.tanh(h.astype(x.dtype))

    verdict = compare(torch.tanh, port, X)
    (cast,) = verdict.caveats
    assert (verdict.outcome, cast.kind) == (Outcome.UNSTABLE, Caveat.CAST)
    assert cast.place.code.endswith("# cast")


@pytest.mark.parametrize("factor", [1 + 1e-9, 1 + 1e-11])
def test_the_last_digits_of_float64_count(factor):
    found = the_difference(np.sin, lambda x: np.sin(x) * factor, X.astype(float))
    assert found.second.constants == (factor,)


def test_the_gradient_checker_points_here_when_it_has_two_frameworks():
    def loss(w):
        return F.gelu(w).sum()

    with pytest.raises(AssertionError, match="assert_same"):
        study.assert_gradient(jax.grad(lambda w: jax.nn.gelu(w).sum()), SCALE, loss=loss)
