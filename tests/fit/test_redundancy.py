"""Which columns are set aside, and which must stay."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study import LinearRegression
from study.fit.problem import Problem

NOISE = np.random.default_rng(0).normal(size=(50, 4))

each_precision = pytest.mark.parametrize(
    "saved",
    [
        lambda x: x,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.float32).astype(float),
        lambda x: np.char.mod("%.15g", x).astype(float),
        lambda x: np.char.mod("%.10g", x).astype(float),
    ],
    ids=["float64", "float32", "widened float32", "15 digits", "10 digits"],
)


@each_precision
def test_fahrenheit_beside_celsius_is_set_aside(saved):
    celsius = 20 + 5 * NOISE[:, 0]
    frame = pd.DataFrame({"C": saved(celsius), "wind": NOISE[:, 1], "F": saved(1.8 * celsius + 32)})
    model = LinearRegression().fit(frame, NOISE[:, 2])
    assert model.set_aside_ == {"F": "reproduced by C"}
    assert model.coef_[2] == 0


def test_fahrenheit_goes_from_a_float32_table_that_was_saved_as_text():
    celsius = (20 + 5 * NOISE[:, 0]).astype(np.float32)
    X = np.column_stack([celsius, 1.8 * celsius + 32]).astype(str).astype(float)
    assert Problem.of(X, NOISE[:, 1]).kept == [0]


def test_a_column_that_differs_by_more_than_rounding_stays():
    X = np.column_stack([NOISE[:, 0], NOISE[:, 0] + 1e-13 * NOISE[:, 1]])
    assert LinearRegression().fit(X, NOISE[:, 2]).set_aside_ == {}


def test_a_few_cents_on_a_large_price_are_a_real_feature():
    price, fee = np.round(5e5 + 1e5 * NOISE[:, 0], 2), np.arange(50) % 10 / 100
    model = LinearRegression().fit(np.column_stack([price, np.round(price + fee, 2)]), fee)
    assert model.coef_ == pytest.approx([-1, 1])


def test_a_float32_sum_of_large_numbers_is_set_aside():
    a, b = (5e7 + 1e7 * NOISE[:, :2]).astype(np.float32).T
    model = LinearRegression().fit(np.column_stack([a, b, a + b]), NOISE[:, 2])
    assert list(model.set_aside_) == ["x2"]


def test_the_last_dummy_and_a_nearly_constant_column_are_set_aside():
    X = np.column_stack([np.eye(3)[np.arange(50) % 3], np.where(NOISE[:, 0] > 0, 0.3, 0.1 + 0.2)])
    assert LinearRegression().fit(X, NOISE[:, 1]).set_aside_ == {
        "x2": "reproduced by x0, x1",
        "x3": "constant, up to rounding",
    }


@each_precision
def test_luck_keeps_no_converted_column(saved):
    rng = np.random.default_rng(1)
    for n in [4, 5, 8, 30, 300] * 6:
        celsius, area, noise = rng.normal(20, 5, n), rng.lognormal(5, 1.5, n), rng.normal(size=n)
        for x, converted, y in [
            (celsius, 1.8 * celsius + 32, celsius + noise),
            (celsius, 1.8 * celsius + 32, 3 * celsius + 1),  # two roundings do average out
            (area, 10.7639 * area, area * (5 + noise)),  # the noise is where the rounding is
        ]:
            problem = Problem.of(np.column_stack([saved(x), saved(converted)]), y)
            assert problem.kept == [0]


def sixteenths(rng, n):
    k = np.arange(n) % 8.0
    return [1e6 + k / 16], k


def bid_and_ask(rng, n):
    bid = 20_000 + rng.integers(-6400, 6400, n) / 64
    ask = bid + (1 + np.arange(n) % 2) / 64
    return [bid, ask], ask - bid


def gross_and_net(rng, n):
    cents, fee = rng.integers(10**7, 10**8, n), np.arange(n) % 3
    return [cents / 100, (cents - fee) / 100], fee / 100


def float32_clock(rng, n):
    k = np.arange(n) % 5.0
    return [(2**24 + 2 * k).astype(np.float32)], k


def last_bits(rng, n):
    k = np.arange(n) % 3.0
    return [1 + k * 2.0**-52], k


LIKE_ROUNDING = [sixteenths, bid_and_ask, gross_and_net, float32_clock]


@pytest.mark.parametrize("n", [8, 200])
@pytest.mark.parametrize("kind", [*LIKE_ROUNDING, last_bits])
def test_what_looks_like_rounding_stays_if_y_follows_it(kind, n):
    columns, y = kind(np.random.default_rng(0), n)
    model = LinearRegression().fit(np.column_stack(columns), y)
    assert model.set_aside_ == {}
    if kind is not last_bits:  # whose predictions float64 can't add up
        assert model.score(np.column_stack(columns), y) == pytest.approx(1, abs=1e-12)


def test_sixty_fourths_need_no_proof_from_a_short_noisy_y():
    columns, spread = bid_and_ask(np.random.default_rng(0), 10)
    assert Problem.of(np.column_stack(columns), spread + 0.005 * NOISE[:10, 0]).kept == [0, 1]


def test_the_column_that_y_needs_stays_while_its_copy_and_fahrenheit_go():
    (bid, ask), spread = bid_and_ask(np.random.default_rng(0), 50)
    celsius, wind = 20 + 5 * NOISE[:, 0], NOISE[:, 1]
    X = np.column_stack([celsius, 1.8 * celsius + 32, bid, ask, ask, wind])
    assert Problem.of(X, spread + 100 * wind + 1e-3 * NOISE[:, 2]).kept == [0, 2, 3, 5]


def test_columns_that_matter_only_together_stay():
    k = np.random.default_rng(0).integers(0, 8, (400, 40))
    y = k.sum(axis=1) + np.random.default_rng(1).normal(0, 15, 400)
    assert LinearRegression().fit(1e6 + k / 16, y).score(1e6 + k / 16, y) > 0.3


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from(LIKE_ROUNDING), min_size=1, max_size=3, unique=True),
    st.sampled_from([30, 100, 1000]),
    st.sampled_from([0, 0.01, 1, 10]),
    st.sampled_from([0, 1, 1e4]),
    st.integers(0, 2**32),
)
def test_the_fit_is_no_worse_than_that_of_lstsq_beyond_chance(kinds, n, noise, signal, seed):
    rng = np.random.default_rng(seed)
    columns = [rng.normal(size=n)]
    y = signal * columns[0] + noise * rng.normal(size=n)
    for kind in kinds:
        (more, hidden), order = kind(rng, n), rng.permutation(n)
        columns += [column[order] for column in more]
        y += rng.integers(2) * hidden[order] / hidden.std()
    X = np.column_stack(columns)
    model = LinearRegression().fit(X, y)
    X, y = X - X.mean(axis=0), y - y.mean()
    scaled = np.column_stack([X / X.std(axis=0), np.ones(n)])
    ours = np.var(y - X @ model.coef_)
    best = np.var(y - scaled @ np.linalg.lstsq(scaled, y)[0])
    assert ours <= best * (1 + 80 / (n - X.shape[1] - 1)) + 1e-14 * np.var(y)
