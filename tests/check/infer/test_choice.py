"""All that was handed over is checked, or else there is a question."""
# ruff: noqa: E501  (each case is one line)

import weakref
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.distributions import Normal
from torch.utils.checkpoint import checkpoint

from study import assert_autodiff, assert_gradient
from study.check.files.file import UserFile
from study.check.gradients.call import Options
from tests.check.answers import answer, holds, tensor, with_rule

wrong = with_rule(torch.sin, lambda x, g: 2 * g * x.cos())
x, w = tensor([0.3, -0.7, 1.2]), tensor([0.5, 0.2, -1])
hidden, doubled = weakref.ref(w), 2 * w


class Report:
    def __init__(self, steps):
        self.steps = steps


BY_AUTODIFF = {
    "a plain tensor": (lambda x: x * wrong(w), "FAIL", {"wrong_by": ("w",)}),
    "a detached one": (lambda x: x * w.detach(), "FAIL", {"wrong_by": ("w",)}),
    "one with no name": (lambda x: x * wrong(hidden()), "FAIL", {"varied": ("x", "parameter 0 of shape (3,)")}),
    "one that the run makes": (lambda x: x * torch.ones(3, requires_grad=True), "PASS", {"varied": ("x",)}),
    "one that was computed before": (lambda x: x * wrong(doubled), "FAIL", {"wrong_by": ("doubled",)}),
    "that one and its source": (lambda x: x * doubled * wrong(w), "Error", {"says": "before the call"}),
    "a distribution": (lambda x: (x.sin(), Normal(wrong(x), 1)), "Error", {"says": "result[1] is a Normal"}),
    "an object with a tensor": (lambda x: (x.sin(), Report(wrong(x))), "Error", {"says": "is a Report"}),
    "an object with none": (lambda x: (x.sin(), Report(3), "done", None), "PASS", {"proved": True}),
    "a namespace": (lambda x: (x.sin(), SimpleNamespace(y=wrong(x))), "FAIL", {"wrong_by": ("x",)}),
    "a checkpoint": (lambda x: checkpoint(wrong, x, use_reentrant=False), "FAIL", {"mistake": "a factor of 2"}),
    "a reentrant one": (lambda x: checkpoint(wrong, x, use_reentrant=True), "Error", {"says": "Give the checkpoint"}),
    "arguments with no names": (lambda *given: wrong(*given), "FAIL", {"wrong_by": ("args[0]",)}),
}  # fmt: skip


@pytest.mark.parametrize("kind", BY_AUTODIFF)
def test_what_a_function_reaches_and_returns(kind):
    function, outcome, fields = BY_AUTODIFF[kind]
    holds(answer(assert_autodiff, function, x), outcome, **fields)
    assert w.grad is None and w.tolist() == [0.5, 0.2, -1]


def test_wrt_holds_the_rest_still():
    holds(answer(assert_autodiff, lambda x: x * wrong(w), x, wrt="x"), "PASS", held_still=("w",))


def test_a_result_of_jax_that_we_cannot_look_into():
    verdict = answer(assert_autodiff, lambda x: (x, Report(jnp.sin(x))), jnp.ones(2))
    holds(verdict, "Error", says="is a Report")


def test_a_lazy_module_is_left_lazy():
    layer = torch.nn.LazyLinear(2)
    holds(answer(assert_autodiff, layer, torch.ones(3)), "Error", says="Call it once")
    assert layer.has_uninitialized_params()


u, v = np.array([1.0, 2, 3]), np.array([0.5, 0.2])


def of_tree(params):
    return np.sum(params["W"] ** 2) + np.sum(params["b"] ** 3)


def of_two(w, b):
    return of_tree({"W": w, "b": b})


def of_list(layers):
    return of_two(*layers)


TREE, MISSING = {"W": u, "b": v}, "a missing gradient"
LEFT_OUT = {
    "a key": (lambda params: {"W": 2 * params["W"]}, (TREE,), of_tree, None, "FAIL", {"mistake": MISSING, "wrong_by": ("params['b']",)}),
    "a key, by wrt too": (lambda params: {"W": 2 * params["W"]}, (TREE,), of_tree, 'params["W"]', "PASS", {"held_still": ("params['b']",)}),
    "a key of data": (lambda params: {"W": 2 * params["W"]}, ({"W": u, "X": u},), lambda params: params["W"] @ params["W"] + params["X"].sum(), None, "PASS", {}),
    "an argument's key": (lambda w, b: {"dw": 2 * w}, (u, v), of_two, None, "FAIL", {"mistake": MISSING, "wrong_by": ("b",)}),
    "an argument's key, by wrt too": (lambda w, b: {"dw": 2 * w}, (u, v), of_two, "w", "PASS", {"held_still": ("b",)}),
    "nothing, with no keys": (lambda w, b: 2 * w, (u, v), of_two, None, "PASS", {"held_still": ("b",)}),
    "a layer": (lambda layers: [2 * layers[0]], ([u, v],), of_list, None, "FAIL", {"wrong_by": ("layers[1]",)}),
    "what wrt does not know": (lambda params: params, (TREE,), of_tree, "params['c']", "Error", {"says": "wrt must"}),
}  # fmt: skip


@pytest.mark.parametrize("kind", LEFT_OUT)
def test_a_gradient_that_leaves_out(kind):
    gradient, args, loss, wrt, outcome, fields = LEFT_OUT[kind]
    holds(answer(assert_gradient, gradient, *args, loss=loss, wrt=wrt), outcome, **fields)


PARTLY = """
import numpy as np
example = dict(params={"W": np.array([1.0, 2]), "b": 0.5})
def loss(params): return params["W"][0] * params["b"]
def gradient(params): return {"b": params["W"][0]}
"""


def test_a_file_takes_the_wrt_that_its_verdict_advises(tmp_path):
    def verdict(source):
        (path := tmp_path / "partly.py").write_text(source)
        return UserFile.parse(str(path), None, 600, "cpu").check_here(Options())

    first = verdict(PARTLY)
    holds(first, "FAIL", mistake=MISSING)
    advice = str(first).partition("meant, give ")[2].partition(".\n")[0]
    holds(verdict(PARTLY + advice), "PASS", varied=("params['b']",))


def test_a_loss_that_writes_to_its_input():
    def loss(w, y):
        y -= np.sin(w)
        return y @ y

    def slope(w, y):
        return -2 * y * np.cos(w)

    target = u**2 / 7
    holds(
        answer(assert_gradient, lambda w, y: slope(w, y - np.sin(w)), u, target, loss=loss), "PASS"
    )
    relying = answer(assert_gradient, slope, u, target, loss=loss)
    holds(relying, "FAIL", mistake="inputs changed")
    assert np.array_equal(target, u**2 / 7)
