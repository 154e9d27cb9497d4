"""The quick way to the closed form gives the exact way's bits, or nothing."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.fit.exact.closed_form import closed_form
from study.fit.exact.moments import Moments
from study.fit.exact.refinement import refined_closed_form
from study.fit.exact.sliced import POINT, Slicing, integers
from study.fit.exact.survey import Survey
from study.fit.problem import Problem
from tests import oracle


def table(n, d, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + noise * rng.normal(size=n)


def exact(X, y, intercept=True):
    return closed_form(Moments.of(X, y, intercept)).tolist()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(5, 2), (65, 1), (1000, 10), (70_001, 3), (9000, 20), (300, 70)])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda X, y: (X, y), id="plain"),
        pytest.param(lambda X, y: (np.asfortranarray(X), y), id="column-major"),
        pytest.param(lambda X, y: (X[::-1, ::-1], y[::-1]), id="backwards"),
        pytest.param(lambda X, y: (X.astype(np.float32), y), id="float32"),
        pytest.param(lambda X, y: (X * 1e60, y * 1e-60), id="scales"),
        pytest.param(lambda X, y: (np.exp(2 * X), y**3), id="heavy tails"),
        pytest.param(lambda X, y: (X + 100 * X[:, :1], y), id="correlated"),
        pytest.param(lambda X, y: (X, X @ np.sqrt(2 + np.arange(X.shape[1]))), id="no noise"),
    ],
)
def test_ordinary_tables_take_the_quick_way(change, shape, intercept):
    X, y = change(*table(*shape))
    assert refined_closed_form(X, y, intercept).tolist() == exact(X, y, intercept)


@pytest.mark.parametrize("offset", [2000, 1e6, 1.7e9, 1e13])
def test_a_large_offset_is_no_obstacle(offset):
    X, y = table(500, 5)
    X, y = X + offset, y - offset
    assert refined_closed_form(X, y, True).tolist() == exact(X, y)


@settings(max_examples=150)
@given(oracle.problems(rows=(8, 33, 200), columns=(1, 2, 5)), st.integers(0, 9), st.booleans())
def test_any_conditioning_gives_the_same_bits_or_none(problem, closeness, intercept):
    w, X, noise = problem
    X = X[:, :1] + X * 10.0**-closeness
    y = X @ w + noise
    found = refined_closed_form(X, y, intercept)
    assert found is None or found.tolist() == exact(X, y, intercept)


@pytest.mark.parametrize("side", [-1, 0, 1])
@pytest.mark.parametrize("bits", [60, 75, 90, 105, 130, 200, 400])
def test_a_coefficient_next_to_a_tie_is_never_misrounded(bits, side):
    X, y = np.ones((4, 1)), np.array([3, 2.0**-52, side * 2.0**-bits, 0])
    assert Problem.of(X, y, intercept=False).closed_form.tolist() == [0.75 + (side > 0) * 2.0**-53]


def test_what_it_cannot_prove_is_handed_over():
    X, y = table(100, 3)
    whole = np.rint(10 * X)
    assert refined_closed_form(whole, 2 * whole[:, 0] + 1, True) is None
    assert refined_closed_form(np.column_stack([X, X.sum(axis=1)]), y, True) is None
    assert refined_closed_form(X * 1e-200, y, True) is None
    assert refined_closed_form(1e6 + whole / 160, y, True) is not None
    assert refined_closed_form((1e6 + whole / 160).astype(np.float32), y, True) is None


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize("extreme", [False, True], ids=["normal", "every sum at its largest"])
@pytest.mark.parametrize(
    ("n", "d", "intercept"), [(130, 3, True), (64, 31, False), (3, 255, False)]
)
def test_the_sliced_product_is_within_its_bound(n, d, intercept, extreme, depth):
    rng = np.random.default_rng(depth)
    size = (n + 1, d + 1 + intercept)
    values = 1 - rng.random(size) / 2**14 if extreme else rng.normal(size=size)
    v, X, y = values[0], values[1:, :d], values[1:, d]
    A = Survey(X, y, intercept)
    slicing = Slicing(A, integers(v * 2.0**POINT), depth)
    rows = oracle.fractions(np.column_stack([X, y])) - oracle.fractions(A.shifts)
    rows = np.hstack([np.ones((n, A.ones), object), rows]) / oracle.fractions(2.0**A.tops)
    error = slicing.product() - rows.T @ (rows @ oracle.fractions(v)) * Fraction(2) ** POINT
    in_r, in_entries = slicing.errors()
    assert np.all(np.abs(error) / 2**POINT <= in_r * A.lengths + in_entries)
    assert in_r + in_entries < n * d * 2.0 ** (-35 - 26 * depth) * d


def fit(seed):
    X, y = table(20_000, 5, seed)
    if seed % 2:  # the exact way
        X[:, 1] = 1.8 * X[:, 0] + 32
    return Problem.of(X, y).closed_form.tolist()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_the_same_fits_and_numpy_keeps_its_settings():
    before, expected = np.getbufsize(), [fit(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(fit, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(fit, range(4)).get(60) == expected
    assert np.getbufsize() == before
