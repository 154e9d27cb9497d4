"""One contract for every implementation, and for every variant that the benchmark times."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.checker.judge import judge
from study.checker.probes import Probe, uncancelled, whole_number_probes
from study.checker.verdict import check, probes_for
from study.methods import STUDIED, from_module, implementation, to_numpy
from tests.oracle import BASE_X, BASE_Y, problems

MODULES = (*STUDIED, "fused", "gram_form")
METHODS = {name: from_module(implementation(name)) for name in MODULES}
METHODS["by_coordinate"] = from_module(implementation("by_hand"), gradient="gradient_by_coordinate")
DTYPES = ["float64", "float32"]

each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


@each_method
@each_dtype
def test_passes_every_probe(method, dtype):
    verdict = check(method, probes_for(dtype))
    assert verdict.passed, verdict.describe()


@each_method
@each_dtype
def test_exact_to_the_bit_where_nothing_rounds(method, dtype):
    for probe in probes_for(dtype, chosen=whole_number_probes()):
        assert all(trial.same_bits for trial in judge(method, probe))


@each_method
@settings(max_examples=25)
@given(
    problem=problems(rows=(1, 7, 33), columns=(1, 3, 19), decades=5), dtype=st.sampled_from(DTYPES)
)
def test_within_the_bound_at_any_shape_and_scale(method, problem, dtype):
    w, X, y = problem
    (probe,) = Probe("", X, y, {"": w}).rounded_to(dtype)
    assert [trial.fault for trial in judge(method, probe) if trial.fault] == []


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.parametrize(
    ("w", "X", "y", "expected"),
    [
        pytest.param([0, 0], BASE_X, BASE_Y, [-5, -34 / 3], id="at zero"),
        pytest.param([1, 2], BASE_X, BASE_Y, [0, 0], id="zero residual"),
        pytest.param([1, 2], BASE_X, BASE_Y[:, None], [0, 0], id="y as a column"),
        pytest.param([16777216], [[1]], [16777217], [-1], id="needs float64"),
        pytest.param([0, 0], BASE_X[::-1], BASE_Y[::-1], [-5, -34 / 3], id="negative strides"),
    ],
)
def test_right_when_called_directly_with_numpy_arrays(name, w, X, y, expected):
    received = to_numpy(implementation(name).gradient(*(np.asarray(a, float) for a in (w, X, y))))
    assert received.dtype == np.float64
    assert received == pytest.approx(expected, rel=1e-15, abs=1e-14)


@pytest.mark.parametrize("name", STUDIED)
def test_a_column_of_targets_does_not_broadcast_in_the_loss(name):
    assert float(implementation(name).loss(np.array([1.0, 2]), BASE_X, BASE_Y[:, None])) == 0


VARIANTS = [
    (name, key)
    for name in STUDIED
    for key in getattr(implementation(name), "VARIANTS", {})
    if "needs a compiler" not in implementation(name).TRAITS.get(key, ())
]


@pytest.mark.parametrize(("name", "key"), VARIANTS)
def test_every_variant_passes(name, key):
    method, calls = METHODS[name], implementation(name).VARIANTS[key]()
    functions = {
        q: replace(f, call=call)
        for (q, f), call in zip(method.functions.items(), calls, strict=True)
    }
    assert check(replace(method, functions=functions), [uncancelled("", 7, 3)]).passed


def test_importing_and_calling_change_no_global_setting():
    script = """
import jax, numpy, torch
def settings():
    of_torch = torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()
    return dict(jax.config.values), of_torch
before = settings()
import study.compare
from implementations import with_jax, with_torch
for module in (with_jax, with_torch):
    module.gradient(numpy.ones(1), numpy.ones((1, 1)), numpy.ones(1))
after = settings()
assert all(after[0][key] == value for key, value in before[0].items()) and after[1:] == before[1:]
assert jax.numpy.ones(1).dtype == "float32"
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
