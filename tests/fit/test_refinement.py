"""The quick way to the closed form gives the exact way's bits, or nothing."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.fit.exact.closed_form import closed_form
from study.fit.exact.moments import Moments
from study.fit.exact.quick import quick_solution
from study.fit.exact.sliced import DigitCounts, Slicing
from study.fit.exact.survey import Survey
from study.fit.problem import Problem
from tests import oracle


def table(n, d, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + noise * rng.normal(size=n)


def quick(X, y, intercept=True):
    solution = quick_solution(X, y, intercept)
    return solution and solution.w.tolist()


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
    assert quick(X, y, intercept) == exact(X, y, intercept)


@pytest.mark.parametrize("offset", [2000, 1e6, 1.7e9, 1e13])
def test_a_large_offset_is_no_obstacle(offset):
    X, y = table(500, 5)
    X, y = X + offset, y - offset
    assert quick(X, y) == exact(X, y)


@settings(max_examples=150)
@given(oracle.problems(rows=(8, 33, 200), columns=(1, 2, 5)), st.integers(0, 9), st.booleans())
def test_any_conditioning_gives_the_same_bits_or_none(problem, closeness, intercept):
    w, X, noise = problem
    X = X[:, :1] + X * 10.0**-closeness
    y = X @ w + noise
    found = quick(X, y, intercept)
    assert found is None or found == exact(X, y, intercept)


@pytest.mark.parametrize("side", [-1, 0, 1])
@pytest.mark.parametrize("bits", [60, 75, 90, 105, 130, 200, 400])
def test_a_coefficient_next_to_a_tie_is_never_misrounded(bits, side):
    X, y = np.ones((4, 1)), np.array([3, 2.0**-52, side * 2.0**-bits, 0])
    assert Problem.of(X, y, intercept=False).closed_form.tolist() == [0.75 + (side > 0) * 2.0**-53]


def test_what_it_cannot_prove_is_handed_over():
    X, y = table(100, 3)
    whole = np.rint(10 * X)
    assert quick(np.column_stack([X, X.sum(axis=1)]), y) is None
    assert quick(X * 1e-200, y) is None
    assert quick(1e6 + whole / 160, y) is not None
    assert quick((1e6 + whole / 160).astype(np.float32), y) is None


@pytest.mark.parametrize("counts", [(2, 1), (2, 2), (3, 2), (2, 3), (4, 4), (7, 4)], ids=str)
@pytest.mark.parametrize("extreme", [False, True], ids=["normal", "every sum at its largest"])
@pytest.mark.parametrize(
    ("n", "d", "intercept"), [(300, 2, True), (64, 15, False), (3, 255, False)]
)
def test_the_sliced_product_is_within_its_bound(n, d, intercept, extreme, counts):
    rng, counts = np.random.default_rng(counts), DigitCounts(*counts)
    size = (n + 1, d + 1 + intercept)
    values = 0.98 - rng.random(size) / 2**14 if extreme else rng.normal(size=size)
    X, y = values[1:, :d], values[1:, d]
    v = np.array([values[0], rng.random(size[1]) / 2**50])
    A = Survey(X, y, intercept)
    slicing = Slicing(A, v)
    product, r = slicing.product(counts)
    rows = oracle.fractions(np.column_stack([X, y])) - oracle.fractions(A.shifts)
    rows = np.hstack([np.ones((n, A.ones), object), rows]) * oracle.fractions(A.scales)
    expected = rows.T @ (rows @ oracle.fractions(v).sum(axis=0))
    in_r, per_length, in_entries = slicing.errors(counts, r)
    bound = (in_r + per_length) * A.lengths + in_entries
    assert np.all(abs(oracle.fractions(product).sum(axis=0) - expected) <= bound)
    scale = A.lengths * (np.abs(v[0]) @ A.lengths)
    bits_per_digit = min(13, 17 - d.bit_length())
    assert np.all(bound < scale * 2.0 ** (-42 - bits_per_digit * min(counts)))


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
