"""One contract for every implementation, and for every variant that the benchmark times."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from study.bench.worker import Worker
from study.check import frameworks
from study.check.gradients.least_squares.loss import HALF_MEAN, MEAN, SUM
from study.check.gradients.least_squares.method import to_numpy
from study.check.gradients.least_squares.probe import Probe
from study.check.gradients.least_squares.probes import probes_for, whole_number_probes
from study.check.gradients.least_squares.trials import trials_on
from study.fit import ways
from study.results.agreement import Quantity
from tests.oracle import BASE_X, BASE_Y, on_probes, problems

ALL = (*ways.STUDIED, ways.FUSED, ways.GRAM_FORM, *ways.BY_COORDINATE.values())
METHODS = {each.name: each.load() for each in ALL}
DTYPES = ["float64", "float32"]

each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


@each_method
@each_dtype
def test_passes_every_probe(method, dtype):
    verdict = on_probes(method, HALF_MEAN, probes_for(dtype))
    assert verdict.passed, verdict


@each_method
@each_dtype
def test_exact_to_the_bit_where_nothing_rounds(method, dtype):
    for probe in probes_for(dtype, chosen=whole_number_probes()):
        assert all(trial.same_bits for trial in trials_on(method, HALF_MEAN, probe))


@each_method
@settings(max_examples=25)
@given(
    problem=problems(rows=(1, 7, 33), columns=(1, 3, 19), decades=5), dtype=st.sampled_from(DTYPES)
)
def test_within_the_bound_at_any_shape_and_scale(method, problem, dtype):
    w, X, y = problem
    (probe,) = Probe("", (X, y), {"": w}).rounded_to(dtype)
    assert [
        trial.complaint for trial in trials_on(method, HALF_MEAN, probe) if trial.complaint
    ] == []


@each_method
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
def test_right_on_awkward_arrays(method, w, X, y, expected):
    w, *args = (np.asarray(a, float) for a in (w, X, y))
    received = method.bind(args)(w)
    assert received.dtype == np.float64
    assert received == pytest.approx(expected, rel=1e-15, abs=1e-14)


@pytest.mark.parametrize("each", ways.STUDIED, ids=lambda each: each.name)
def test_called_directly_on_its_own_arrays_with_a_column_of_targets(each):
    framework = each.framework()
    with framework.precision():
        arrays = [framework.array(a, "cpu") for a in (np.array([1.0, 2]), BASE_X, BASE_Y[:, None])]
        assert float(each.function("loss")(*arrays)) == 0
        assert to_numpy(each.function("gradient")(*arrays)).tolist() == [0, 0]


@pytest.mark.parametrize("each", ways.STUDIED, ids=lambda each: each.name)
def test_every_timed_variant_passes(each, monkeypatch):
    # torch.compile traces and differentiates as ever. Only its C++, which takes 20 s, is left out,
    # and the benchmark checks that before it times it.
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    worker = Worker()
    with worker.settings:
        rows = [worker.start(entry, (7, 3)) for entry in worker.load(each, "cpu")[1]]
    assert len(rows) >= len(each.framework().variants)
    assert {row.status for row in rows} == {"timed"}


@pytest.mark.parametrize("framework", [frameworks.jax, frameworks.torch])
def test_variants_are_made_from_any_loss(framework):
    framework = framework()
    with framework.precision():
        w, shift = (framework.array(np.array([1.0, 2]) + k, "cpu") for k in (0, 1))
        for variant in (each for each in framework.variants if not each.needs_compiler):
            loss, gradient = variant.make(lambda w, shift, power: ((w + shift) ** power).sum())
            assert float(loss(w, shift, 3)) == 152
            assert to_numpy(gradient(w, shift, 3)).tolist() == [27, 75]


def test_the_three_conventions_are_three_losses():
    probe = Probe("", (BASE_X, BASE_Y), {"": np.zeros(2)})
    truths = [loss.references(probe)[0][Quantity.LOSS] for loss in (HALF_MEAN, MEAN, SUM)]
    assert [6 * truth.exact for truth in truths] == [83, 166, 498]


def test_importing_and_calling_change_no_global_setting():
    script = """
import jax, numpy, torch
def settings():
    of_torch = torch.get_default_dtype(), torch.get_num_threads(), torch.is_grad_enabled()
    return dict(jax.config.values), of_torch
before = settings()
import study.compare
from study.fit.ways import STUDIED
for each in STUDIED:
    each.load().bind((numpy.ones((1, 1)), numpy.ones(1)))(numpy.ones(1))
after = settings()
assert all(after[0][key] == value for key, value in before[0].items()) and after[1:] == before[1:]
assert jax.numpy.ones(1).dtype == "float32"
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
