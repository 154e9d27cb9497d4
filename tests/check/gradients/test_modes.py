"""Forward rules and second derivatives, right and wrong, in both frameworks."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax
from torch import nn
from torch.autograd.function import once_differentiable

from study import assert_autodiff, assert_gradient
from tests.check.answers import answer, holds, tensor

a = np.array([0.3, -0.7, 1.2])
rng = np.random.default_rng(0)


def right(x, factor):
    return 3 * x * x * factor


def torch_cube(backward=right, forward=None, wrap=lambda rule: rule):
    """Each rule takes x, and the incoming gradient or the tangent."""

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return x**3

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

    def own_backward(ctx, incoming):
        return backward(*ctx.saved_tensors, incoming)

    def own_jvp(ctx, tangent):
        return forward(*ctx.saved_tensors, tangent)

    if backward:
        Cube.backward = staticmethod(wrap(own_backward))
    if forward:
        Cube.jvp = staticmethod(own_jvp)
    return Cube.apply


def with_jvp(rule):
    cube = jax.custom_jvp(lambda x: x**3)
    cube.defjvp(lambda primals, tangents: (cube(*primals), rule(*primals, *tangents)))
    return cube


def with_vjp(rule):
    cube = jax.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (cube(x), x), lambda x, incoming: (rule(x, incoming),))
    return cube


def in_a_while_loop(function):
    """JAX has no reverse mode for this."""
    return lambda x: lax.while_loop(
        lambda state: state[0] < 1, lambda state: (state[0] + 1, function(state[1])), (0, x)
    )[1]


FORWARD_RULES = {
    "right": (right, "PASS", {"proved": True}),
    "twice": (lambda x, t: 6 * x * x * t, "FAIL", {"mistake": "a factor of 2"}),
    "the tangent's size": (
        lambda x, t: 3 * x * x * abs(t),
        "FAIL",
        {"mistake": "not linear in the tangent"},
    ),
}
WITH_FORWARD_RULE = {
    "PyTorch": lambda rule: (torch_cube(forward=rule), tensor(a)),
    "PyTorch, with no backward": lambda rule: (torch_cube(None, rule), tensor(a)),
    "JAX, with no reverse mode": lambda rule: (in_a_while_loop(with_jvp(rule)), a),
}


@pytest.mark.parametrize("rule", FORWARD_RULES)
@pytest.mark.parametrize("where", WITH_FORWARD_RULE)
def test_a_forward_rule_is_checked_by_default(where, rule):
    formula, outcome, fields = FORWARD_RULES[rule]
    holds(answer(assert_autodiff, *WITH_FORWARD_RULE[where](formula)), outcome, **fields)


@pytest.mark.parametrize("excess, outcome", [(0, "PASS"), (1, "FAIL")])
def test_a_term_that_reverse_mode_drops_is_found_beside_a_backward_rule(excess, outcome):
    inner, outer = with_jvp(lambda x, t: right(x, t) + excess), with_vjp(right)
    verdict = answer(assert_autodiff, lambda x: outer(inner(x)), a)
    holds(verdict, outcome, proved=True, mistake="not linear in the tangent" if excess else "")


def test_a_wrong_forward_rule_in_a_model_is_named_with_what_it_harms():
    layer, cube = nn.Linear(3, 4), torch_cube(forward=lambda x, t: 3.01 * x * x * t)
    verdict = answer(assert_autodiff, lambda rows: cube(layer(rows)), torch.ones(3))
    holds(verdict, "FAIL", line="def own_jvp", wrong_by=("rows", "layer.weight", "layer.bias"))


@pytest.mark.parametrize("excess, outcome", [(0, "PASS"), (1e-6, "FAIL")])
def test_one_wrong_entry_of_many_shows_in_forward_mode(excess, outcome):
    factors = torch.ones(40, dtype=torch.float64)
    factors[17] += excess
    cube = torch_cube(forward=lambda x, t: right(x, t) * factors)
    holds(answer(assert_autodiff, cube, tensor(rng.uniform(1, 2, 40))), outcome)


def test_a_right_forward_rule_does_not_excuse_a_backward_rule_that_raises():
    cube = torch_cube(lambda x, g: x.nonesuch, right)
    holds(answer(assert_autodiff, cube, tensor(a)), "Error", says="nonesuch")


WRONG_ONLY_IN_SECOND_ORDER = {
    "x detached": (torch_cube(lambda x, g: right(x.detach(), g)), tensor(a), ("x",)),
    "the incoming gradient detached": (
        torch_cube(lambda x, g: right(x, g.detach())),
        tensor(a),
        ("the incoming gradient",),
    ),
    "once_differentiable": (
        torch_cube(wrap=once_differentiable),
        tensor(a),
        ("x", "the incoming gradient"),
    ),
    "custom_vjp": (with_vjp(lambda x, g: right(lax.stop_gradient(x), g)), a, ("x",)),
    "custom_jvp": (with_jvp(lambda x, t: 3 * x * lax.stop_gradient(x) * t), a, ("x",)),
}


@pytest.mark.parametrize("kind", WRONG_ONLY_IN_SECOND_ORDER)
def test_a_rule_that_is_right_only_once(kind):
    function, x, wrong_by = WRONG_ONLY_IN_SECOND_ORDER[kind]
    holds(answer(assert_autodiff, function, x), "PASS", proved=True)
    verdict = answer(assert_autodiff, function, x, order=2)
    holds(verdict, "FAIL", proved=True, wrong_by=wrong_by)
    assert verdict.line.file == __file__


@pytest.mark.parametrize("pool", [nn.MaxPool2d(2), nn.AvgPool2d(2)], ids=["max", "mean"])
def test_second_derivatives_through_convolution_and_pooling_in_pytorch(pool):
    torch.manual_seed(0)
    convolve, image = nn.Conv2d(1, 2, 2), torch.randn(1, 1, 3, 3)

    def verdict(cube):
        return answer(assert_autodiff, lambda x: pool(cube(convolve(x))), image, order=2)

    holds(verdict(torch_cube()), "PASS", proved=True)
    holds(verdict(torch_cube(lambda x, g: right(x.detach(), g))), "FAIL", line="def own_backward")


@pytest.mark.parametrize(
    "start, reduce, rule, outcome",
    [
        (-jnp.inf, lax.max, right, "PASS"),
        (0.0, lax.add, lambda x, g: right(lax.stop_gradient(x), g), "FAIL"),
    ],
    ids=["max, right", "sum, wrong"],
)
def test_second_derivatives_through_convolution_and_pooling_in_jax(start, reduce, rule, outcome):
    cube, window = with_vjp(rule), (1, 1, 2)

    def layer(kernel, x):
        hidden = cube(lax.conv(x, kernel, (1,), "VALID"))
        return lax.reduce_window(hidden, start, reduce, window, window, "VALID")

    kernel, x = a[:2].reshape(1, 1, 2), np.sin(np.arange(1.0, 6)).reshape(1, 1, 5)
    holds(answer(assert_autodiff, layer, kernel, x, order=2), outcome, proved=True)


def test_where_there_is_no_second_derivative_it_says_so():
    holds(answer(assert_autodiff, nn.Hardsigmoid(), tensor(a), order=2), "Error", says="no second")
    in_numpy = answer(assert_gradient, np.cos, a, loss=np.sin, order=2)
    holds(in_numpy, "Error", says="NumPy has none")
    holds(answer(assert_autodiff, torch.sin, tensor(a), order=3), "Error", says="1 or 2")


@pytest.mark.parametrize("keeps_graph, outcome", [(True, "PASS"), (False, "FAIL")])
def test_second_derivatives_of_a_gradient_that_was_written_by_hand(keeps_graph, outcome):
    def loss(w):
        return torch.sum(w**3)

    def gradient(w):
        return torch.autograd.grad(loss(w.requires_grad_()), w, create_graph=keeps_graph)[0]

    holds(answer(assert_gradient, gradient, tensor(a), loss=loss, order=2), outcome, proved=True)


ONCE = """
import torch
example = dict(x=torch.tensor([0.3, -0.7]))

class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x.exp()
        return ctx.result.clone()

    @staticmethod
    def backward(ctx, incoming):
        return incoming * ctx.result

def loss(x):
    return Exp.apply(x).sum()
"""


def test_the_order_on_the_command_line(cli, tmp_path):
    """The mistake is one that only a second derivative has."""
    (tmp_path / "once.py").write_text(ONCE)
    result = cli("check", "once.py", "--order", 2, "--json")
    (found,) = json.loads(result.stdout)
    assert (result.exit_code, found["mistake"]) == (1, "a missing gradient")
