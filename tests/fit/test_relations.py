"""Exact relations among the columns take the quick way, to the exact way's very result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study import LinearRegression
from study.fit.exact.closed_form import closed_form
from study.fit.exact.moments import Moments
from study.fit.exact.quick import quick_solution
from study.fit.exact.rank import redundant_columns
from study.fit.exact.relations import PIECE_ENTRIES
from study.fit.exact.survey import pieces


def exactly(X, y, intercept):
    moments = Moments.of(X, y, intercept)
    redundant = redundant_columns(X, y, moments)
    kept = [j for j in range(X.shape[1]) if j not in redundant]
    return closed_form(moments.keeping(kept)).tolist(), redundant


def quickly(X, y, intercept):
    solution = quick_solution(X, y, intercept)
    return solution and (solution.w.tolist(), solution.redundant)


def one_hot(rng, n, categories=4):
    return np.eye(categories)[rng.integers(categories, size=n)]


def with_sum(parts, weights):
    return np.column_stack([parts, parts @ weights])


RELATED = {
    "two one-hot groups": lambda rng, n: np.hstack([one_hot(rng, n), one_hot(rng, n, 7)]),
    "an unseen category": lambda rng, n: np.insert(one_hot(rng, n), 1, 0, axis=1),
    "a constant": lambda rng, n: np.full((n, 2), [0.1, 0]),
    "a copy": lambda rng, n: rng.lognormal(0, 3, (n, 1)) * [1, -2],
    "a total": lambda rng, n: with_sum(rng.integers(10**6, size=(n, 3)) / 4, [1, 1, 2]),
    "minutes before hours": lambda rng, n: rng.integers(24, size=(n, 1)) * [60.0, 1],
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("n", "order"), [(70, "C"), (70, "F"), (20_001, "C")])
@pytest.mark.parametrize("related", RELATED.values(), ids=RELATED)
def test_a_redundant_column_is_proved_the_quick_way(related, n, order, intercept):
    rng = np.random.default_rng(0)
    X = np.insert(related(rng, n), 1, rng.normal(size=n), axis=1).copy(order)
    y = rng.normal(size=n)
    expected = exactly(X, y, intercept)
    assert expected[1]
    assert quickly(X, y, intercept) == expected


SECOND_PIECE = pieces(range(25_000), PIECE_ENTRIES // 4)[1].start


@pytest.mark.parametrize("row", [0, SECOND_PIECE, -1])
@pytest.mark.parametrize("flaw", [2.0**-30, 2.0**-70, 5e-324])
def test_a_relation_that_fails_in_one_cell_is_not_proved(row, flaw):
    rng = np.random.default_rng(0)
    X, y = one_hot(rng, 25_000), rng.normal(size=25_000)
    X[row, X[row].argmin()] = flaw
    assert quickly(X, y, True) is None


def test_a_relation_must_give_the_same_constant_in_every_piece():
    rng = np.random.default_rng(0)
    X, y = one_hot(rng, 25_000), rng.normal(size=25_000)
    X[SECOND_PIECE:] *= 1 + 2.0**-40
    assert quickly(X, y, True) is None


@pytest.mark.parametrize("constant", [None, 0, 0.25])
def test_true_zeros_of_a_perfect_fit_are_proved_the_quick_way(constant):
    rng = np.random.default_rng(0)
    whole = rng.integers(-99, 99, (500, 3))
    X = np.column_stack([3 * whole, rng.normal(size=500)])
    y = whole @ [1.0, 0, -6] + (constant or 0)
    w = [1 / 3, 0, -2, 0] + ([] if constant is None else [constant])
    assert quickly(X, y, constant is not None) == (w, {})


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([*RELATED]), min_size=1, max_size=3),
    st.sampled_from([12, 40, 300]),
    st.sampled_from([np.float64, np.float32]),
    st.sampled_from([0, 1]),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_any_mixture_gives_the_same_result_or_none(kinds, n, dtype, noise, intercept, seed):
    rng = np.random.default_rng(seed)
    X = rng.permutation(np.hstack([RELATED[kind](rng, n) for kind in kinds]), axis=1)
    d = X.shape[1]
    X = (X * 2.0 ** rng.choice([0, 0, 0, -9, 12], d) + rng.choice([0, 0, 2024], d)).astype(dtype)
    y = X @ rng.integers(-1, 2, d).astype(float) + noise * rng.normal(size=n)
    assert quickly(X, y, intercept) in (None, exactly(X, y, intercept))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_frame_of_dummies_is_fitted_as_its_array(dtype):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60).astype(dtype), "g": rng.choice([*"abc"], 60)})
    frame, y = pd.get_dummies(frame), pd.Series(rng.integers(9, size=60))
    model = LinearRegression().fit(frame, y)
    w, _ = exactly(frame.to_numpy(dtype), y.to_numpy(float), True)
    assert [*model.coef_, model.intercept_] == [*w[:3], 0, w[3]]
    assert model.set_aside_ == {"g_c": "reproduced by g_a, g_b"}
