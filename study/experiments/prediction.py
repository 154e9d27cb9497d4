"""How well does the closed form predict?"""

from fractions import Fraction

import numpy as np

from study import SEED
from study.check.least_squares.exact import SumOfSquares
from study.fit.problem import Problem
from study.results.datasets import Validation

HELD_OUT = 5  # one row in so many
FEWEST_HELD_OUT = 3
CHART_POINTS = 400
WRITTEN_DIGITS = 1e-14  # a spreadsheet keeps 15 digits of each number


def fit_on_all_rows(problem: Problem) -> tuple[float, float | None]:
    """MSE and R². Without an intercept, R² is against predicting zero, as in R's lm."""
    squares = SumOfSquares(problem.features, problem.y, problem.moments.design)
    mse, spread = 2 * squares.at(problem.closed_form).loss, Fraction(problem.moments.spreads[-1])
    return float(mse), float(1 - mse / spread**2) if spread else None


def is_exact(problem: Problem, mse: float, r2: float | None) -> bool:
    """Whether the misses are only the rounding of the data, though there are rows to spare."""
    if r2 is None or r2 < 1 - WRITTEN_DIGITS or len(problem.y) <= len(problem.columns):
        return False
    terms = abs(problem.closed_form) / problem.typical_weights  # each as a share of y's size
    size = np.hypot(problem.moments.means[-1], problem.moments.spreads[-1])
    return bool(mse**0.5 <= WRITTEN_DIGITS * size * (1 + terms.sum()))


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
    misses = predicted - actual, problem.y[fitted].mean() - actual
    rmse, rmse_of_the_mean = (float(np.hypot.reduce(m)) / len(m) ** 0.5 for m in misses)
    return Validation(
        fitted_rows=len(fitted),
        held_out_rows=len(held_out),
        mse=mse,
        r2=r2,
        rmse=rmse,
        rmse_of_the_mean=rmse_of_the_mean,
        # Where the fit misses by rounding alone, it doesn't matter which rows do.
        dominant_rows=min(map(_dominant, misses[1:] if rmse < 1e-9 * rmse_of_the_mean else misses)),
        actual=actual[:CHART_POINTS].tolist(),
        predicted=predicted[:CHART_POINTS].tolist(),
    )


def _dominant(misses: np.ndarray) -> int:
    """The fewest rows that hold half of the sum of squares."""
    lengths = np.hypot.accumulate(np.sort(np.abs(misses))[::-1])
    return int(np.searchsorted(lengths, lengths[-1] / 2**0.5)) + 1
