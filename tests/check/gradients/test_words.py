"""A message blames what is on the line, and gives a cure only where it applies."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from study import assert_autodiff, assert_gradient
from study.check.files.file import UserFile
from study.check.gradients.call import Options
from tests.check.answers import answer, holds, tensor


def in_float64(library, function, values):
    with jax.enable_x64(True):
        x = tensor(values) if library is torch else jnp.array(values)
        return answer(assert_autodiff, function, x)


@pytest.mark.parametrize("library", [torch, jnp])
@pytest.mark.parametrize(("name", "edge"), [("acos", 1.0), ("asin", -1.0), ("acosh", 1.0)])
def test_an_infinite_slope_is_named(library, name, edge):
    def function(x):
        angle = getattr(library, name)(edge * library.cos(x) ** (-1 if name == "acosh" else 1))
        return angle * x * x

    verdict = in_float64(library, function, [0.0, 0.5])
    holds(verdict, "UNSTABLE", line="angle = ")
    assert f"`{name}` has an infinite slope at {edge:g}" in str(verdict)
    assert "Autodiff's step back through line" in str(verdict)


@pytest.mark.parametrize("library", [torch, jnp])
def test_digits_that_a_quotients_derivative_loses_get_no_cure_for_exp(library):
    def shares(x):
        weights = library.exp(-x * x)
        return weights / (weights.sum() + 1e-11)

    verdict = in_float64(library, shares, [0.9])
    holds(verdict, "UNSTABLE", line="weights.sum()")
    assert "Autodiff's step back" in str(verdict) and "expm1" not in str(verdict)


@pytest.mark.parametrize(("other", "has_cure"), [(0, True), (2, False)])
def test_expm1_is_advised_only_where_one_is_subtracted(other, has_cure):
    def loss(x):
        return np.sum(np.exp(x + other) - x * np.exp(x * 0 + other))

    def gradient(x):
        return np.exp(x + other) - np.exp(x * 0 + other)

    verdict = answer(assert_gradient, gradient, np.array([1e-11, 3e-11]), loss=loss)
    assert "The subtraction on line" in str(verdict)
    assert ("expm1" in str(verdict)) == has_cure


@pytest.mark.parametrize("function", [lambda x: x[x > 1], lambda x: (x[:0], x[:0].sin())])
def test_an_empty_result_is_called_so(function):
    holds(answer(assert_autodiff, function, tensor([0.3, 0.5])), "Error", says="result is empty")


@pytest.mark.parametrize("library", [torch, jnp])
def test_the_entry_that_is_nan_is_named(library):
    verdict = in_float64(library, lambda x: (x, library.asin(x)), [0.1, 1.2, -0.5])
    holds(verdict, "Error", says="in 1 of 6 entries, first in results[1][1]")


FIT = """
import numpy as np
def {function}(p, t):
    return p[0] * np.exp(p[1] * t)
def {jacobian}(p, t):
    return np.array([np.exp(p[1] * t), p[0] * t * np.exp(p[1] * t)]){turn}
example = dict(p=np.array([1.5, -0.5]), t=np.arange(5.0))
"""


@pytest.mark.parametrize(("function", "jacobian"), [("residuals", "jacobian"), ("model", "jac")])
def test_a_jacobian_finds_its_function_and_one_by_columns_is_told_so(tmp_path, function, jacobian):
    def checked(turn):
        source = FIT.format(function=function, jacobian=jacobian, turn=turn)
        (path := tmp_path / "fit.py").write_text(source)
        return answer(UserFile.parse(str(path), None, 600, "cpu").check_here, Options())

    holds(checked(""), "Error", says=f"results of {function}. A Jacobian has a row for each")
    holds(checked(".T"), "PASS", proved=True)
