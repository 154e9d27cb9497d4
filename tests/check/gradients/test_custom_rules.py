"""A rule is judged alone, on what it was given and by the results that were used."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from study import assert_autodiff
from tests.check.answers import answer, holds, tensor, with_rule

a = np.array([0.3, 1.7])


def iterated(a):
    """The root of t³ + t = a to about six digits, and the iterate that it started from."""
    t = start = a / 2
    for _ in range(6):
        t = (a + 3.5 * t - t**3) / 4.5
    return t, start


class Root(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        t, start = iterated(a)
        ctx.save_for_backward(t)
        return t, start

    @staticmethod
    def backward(ctx, incoming, _):
        return incoming / (3 * ctx.saved_tensors[0] ** 2 + 1)


root = jax.custom_vjp(iterated)
root.defvjp(lambda a: (iterated(a),) * 2, lambda kept, g: (g[0] / (3 * kept[0] ** 2 + 1),))


@pytest.mark.parametrize("solve", [Root.apply, jax.jit(root)], ids=["torch", "jax"])
def test_a_rule_owes_no_gradient_for_a_result_that_is_not_used(solve):
    with jax.enable_x64(True):
        given = tensor(2.1) if solve == Root.apply else jnp.asarray(2.1)
        holds(answer(assert_autodiff, lambda a: solve(a)[0], given), "PASS", proved=False)
        holds(answer(assert_autodiff, lambda a: sum(solve(a)), given), "FAIL")


@pytest.mark.parametrize("is_weight", [True, False], ids=["a weight", "a result"])
def test_a_rule_may_read_an_argument_through_a_closure(is_weight):
    class Adjoint(torch.autograd.Function):
        @staticmethod
        def forward(ctx, right_side, _):
            ctx.save_for_backward(t := iterated(right_side())[0])
            return t

        @staticmethod
        def backward(ctx, incoming):
            return None, incoming / (3 * ctx.saved_tensors[0] ** 2 + 1)

    weight = torch.nn.Parameter(tensor(2.1))

    def solve(x):
        a = weight if is_weight else weight * x
        return Adjoint.apply(lambda: a, a) * x

    holds(answer(assert_autodiff, solve, tensor(1.0)), "PASS", proved=False)


@pytest.mark.parametrize(("factor", "outcome"), [(1, "PASS"), (1.01, "FAIL")])
def test_a_rule_may_supply_the_gradient_of_a_loop_outside_it(factor, outcome):
    implicit = with_rule(torch.clone, lambda t, g: factor * g * 4.5 / (3 * t * t + 1))

    def equilibrium(a):
        t = iterated(a.detach())[0]
        return implicit((a + 3.5 * t - t**3) / 4.5)

    holds(answer(assert_autodiff, equilibrium, tensor(2.1)), outcome)


def scaled_backward(factor):
    same = jax.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, g: (g * factor,))
    return same


@pytest.mark.parametrize("eagerly", [lambda x: x.at[...].mul(2), None], ids=["on arrays", "never"])
def test_a_primitive_of_a_library_need_not_run_alone_on_numpy_arrays(eagerly):
    double, wrong = Primitive("double"), scaled_backward(2)
    double.def_abstract_eval(lambda x: x)
    mlir.register_lowering(double, mlir.lower_fun(lambda x: 2 * x, multiple_results=False))
    ad.deflinear(double, lambda g: [2 * g])
    if eagerly:
        double.def_impl(eagerly)
    verdict = answer(assert_autodiff, jax.jit(lambda x: wrong(double.bind(x))), a)
    holds(verdict, "FAIL", **({"line": "g * factor"} if eagerly else {}))


def test_a_wrong_rule_does_not_hide_in_the_rounding_of_the_rest():
    def verdict(factor):
        unseen = with_rule(
            torch.clone, lambda _, g: torch.tensor(g.tolist(), dtype=g.dtype) * factor
        )
        return answer(assert_autodiff, lambda x: (unseen(x) + 1e11 - 1e11).sin(), tensor(a))

    holds(verdict(1 + 1e-6), "FAIL", line="def backward")
    holds(verdict(1), "UNSTABLE", evidence="output")
