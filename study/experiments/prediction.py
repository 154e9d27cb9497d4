"""How well does the closed form predict?"""

from fractions import Fraction

import numpy as np

from study import SEED
from study.data.problem import Problem
from study.reference.exact import SumOfSquares
from study.results import Validation

HELD_OUT = 5  # one row in so many
FEWEST_HELD_OUT = 3
CHART_POINTS = 400


def fit_on_all_rows(problem: Problem) -> tuple[float, float | None]:
    """MSE and R². Without an intercept, R² is against predicting zero, as in R's lm."""
    squares = SumOfSquares(problem.features, problem.y, problem.moments.design)
    mse, spread = 2 * squares.at(problem.closed_form).loss, Fraction(problem.moments.spreads[-1])
    return float(mse), float(1 - mse / spread**2) if spread else None


def validate(problem: Problem) -> Validation | None:
    """None, if there are too few rows to hold some out and still have more rows than weights."""
    n = len(problem.y)
    held_out, fitted = np.split(np.random.default_rng(SEED).permutation(n), [n // HELD_OUT])
    if len(held_out) < FEWEST_HELD_OUT or len(fitted) <= len(problem.columns):
        return None
    fitted.sort()
    fit = Problem.of(problem.features[fitted], problem.y[fitted], intercept=problem.intercept)
    slopes, intercept = np.split(fit.closed_form, [len(fit.kept)])
    actual = problem.y[held_out]
    predicted = problem.features[held_out][:, fit.kept] @ slopes + intercept.sum()
    mse = float(np.mean((predicted - actual) ** 2))
    r2 = float(1 - mse / actual.var()) if np.ptp(actual) else None
    sample = slice(CHART_POINTS)
    return Validation(
        len(fitted), len(held_out), mse, r2, actual[sample].tolist(), predicted[sample].tolist()
    )
