from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from study.check.gradients.least_squares import gram as gram_module
from study.check.gradients.least_squares.bound import magnitudes
from study.check.gradients.least_squares.exact import SumOfSquares
from study.check.gradients.least_squares.gram import gram
from study.errors import BadInput
from study.fit import builtin
from study.fit.problem import Problem
from tests import oracle


def assert_exact_gram(A):
    found, exact = gram(A), oracle.fractions(A)
    units = np.array([Fraction(2) ** int(e) for e in found.exponents])
    assert np.array_equal(found.integers * np.outer(units, units), exact.T @ exact)


@given(
    arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 3)), elements=st.floats(-1e6, 1e6))
)
def test_gram_is_exact_down_to_subnormals(A):
    assert_exact_gram(A)


def test_gram_is_exact_on_rows_that_the_sample_did_not_foresee():
    A = np.random.default_rng(0).normal(size=(9001, 2))
    A[[1, 2, 4000, 9000], 0] = 1e-200, 1e90, -1e9, 0
    assert_exact_gram(A)


def test_gram_of_a_wide_table_whose_columns_need_different_numbers_of_slices():
    A = np.random.default_rng(0).normal(size=(2100, 260))
    A[:, 1], A[7, 2], A[2099, 259] = np.rint(A[:, 1]), 1e-40, 1e9
    found, some = gram(A).of([0, 1, 2, 259]), oracle.fractions(A[:, [0, 1, 2, 259]])
    units = np.array([Fraction(2) ** int(e) for e in found.exponents])
    assert np.array_equal(found.integers * np.outer(units, units), some.T @ some)


def test_gram_does_not_overflow_int64_on_millions_of_largest_values():
    largest, n = 2**21 - 1, 2_500_001
    found = gram(np.broadcast_to(float(largest), (n, 1)))
    assert found.integers[0, 0] * Fraction(4) ** int(found.exponents[0]) == n * largest**2


def test_gram_takes_no_flag_from_blas_for_a_fact_about_the_data(monkeypatch):
    products = gram_module._block_products

    def with_a_stray_flag(*arguments):
        np.multiply(1e-300, 1e-300)
        return products(*arguments)

    monkeypatch.setattr(gram_module, "_block_products", with_a_stray_flag)
    assert_exact_gram(oracle.BASE_X)


def test_a_tiny_value_costs_only_its_own_column():
    A = np.random.default_rng(0).normal(size=(100, 3))
    A[7, 0] = 1e-300
    assert gram(A).exponents[1:].min() > -100


@pytest.mark.parametrize("column", [[1, np.nan], [1, np.inf], [1e300, 1e-300]])
def test_gram_refuses_what_it_cannot_hold(column):
    with pytest.raises(BadInput):
        gram(np.array(column)[:, None])


def test_hundreds_of_columns_with_endless_tails_are_refused_at_once():
    with pytest.raises(BadInput, match="orders of magnitude"):
        gram(np.tile([[1.0], [1e-300]], 300))


@given(oracle.problems(decades=40))
def test_loss_and_gradient_equal_plain_fractions(problem):
    w, X, y = problem
    loss, gradient = oracle.loss_and_gradient(w, X, y)
    found = SumOfSquares(X, y).at(w)
    assert found.loss == loss
    assert np.array_equal(found.gradient, gradient)


@given(oracle.problems(rows=(8, 33), columns=(1, 2, 5), decades=40), st.booleans())
def test_closed_form_is_the_exact_fraction_rounded_once(problem, intercept):
    _, X, y = problem
    found = Problem.of(X, y, intercept=intercept)
    assert found.closed_form.tolist() == oracle.closed_form(found.design(), y).tolist()


def test_closed_form_of_badly_conditioned_columns():
    x = np.linspace(-9, -3, 40)
    problem = Problem.of(x[:, None] ** np.arange(1, 11), np.sin(x))
    assert not problem.set_aside
    assert problem.closed_form.tolist() == oracle.closed_form(problem.design(), problem.y).tolist()


def test_a_coefficient_halfway_between_two_floats_rounds_to_even():
    X, y = np.full((6, 1), 1.0), np.array([1, 1 + 2.0**-52] * 3)
    assert Problem.of(X, y, intercept=False).closed_form.tolist() == [1.0]


@given(oracle.problems(rows=(8, 33), columns=(1, 2, 5), decades=40), st.booleans())
def test_standard_errors_equal_plain_fractions(problem, intercept):
    _, X, y = problem
    found = Problem.of(X, y, intercept=intercept)
    expected = oracle.standard_errors(found.design(), y)
    assert found.standard_errors == pytest.approx(expected, rel=1e-12, abs=0)


def test_standard_errors_of_many_columns():
    A = np.random.default_rng(0).normal(1, 2, size=(200, 61))
    problem = Problem.of(A[:, 1:], A[:, 0])
    X = problem.design()
    variances = np.linalg.inv(X.T @ X).diagonal() * np.linalg.lstsq(X, A[:, 0])[1] / (200 - 61)
    assert problem.standard_errors == pytest.approx(np.sqrt(variances), rel=1e-11)


def test_standard_errors_of_a_mean_and_of_a_fit_with_no_rows_to_spare():
    assert Problem.of(np.ones((3, 1)), oracle.BASE_Y).standard_errors == pytest.approx([2 / 3**0.5])
    assert np.isnan(Problem.of(np.eye(2), np.arange(2.0)).standard_errors).tolist() == [True, True]


def test_the_worked_example():
    expected = [0.7126542856536034, 1.117565318382599, -143.53669764596378]
    assert builtin.worked_example().closed_form.tolist() == expected


def test_the_bound_is_the_textbook_formula_and_ignores_rows_of_zeros():
    w, X, y = np.array([1.0, -2]), oracle.BASE_X, oracle.BASE_Y
    size = np.abs(X).T @ (np.abs(X) @ np.abs(w) + y)
    for zeros in (0, 1000):
        (found,) = magnitudes(w[None], np.pad(X, [(0, zeros), (0, 0)]), np.pad(y, (0, zeros)))
        expected = (3 + 2 + 8) * 2.0**-53 * size / (3 + zeros)
        assert found.gradient.bound("float64") == pytest.approx(expected, rel=1e-12, abs=0)


def test_the_bound_allows_for_subnormals_flushed_to_zero():
    (found,) = magnitudes(np.zeros((1, 1)), np.array([[1e-20]]), np.array([1e-20]))
    assert found.gradient.bound("float32") > 1e-40
