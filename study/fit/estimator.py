"""The study's solvers behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from study.fit.descent.landscape import in_original_units, standardise
from study.fit.descent.quadratic import reach_optimum
from study.fit.exact.solution import solve
from study.fit.implementation import Implementation
from study.fit.problem import Problem
from study.fit.ways import STUDIED
from study.results.descent import Ending

FLOATS = [np.float64, np.float32]


class NotConverged(RuntimeError):
    """A gradient solver did not reach the closed form, so there is no fit."""


class LinearRegression(RegressorMixin, BaseEstimator):
    """Ordinary least squares, to every digit.

    Parameters
    ----------
    solver : "exact", "by_hand", "jax" or "torch"
        "exact" solves the normal equation in exact arithmetic and rounds once. The others run
        conjugate gradients on that implementation's gradient, and raise `NotConverged` if they
        fall short of the exact answer.
    fit_intercept : bool

    Attributes
    ----------
    coef_ : one weight for each feature, 0 for a feature that was set aside
    intercept_ : float
    set_aside_ : for each constant or redundant feature, its name and the reason
    """

    __module__ = "study"  # what a pickle names, wherever this file moves

    coef_: np.ndarray

    def __init__(self, solver: str = "exact", fit_intercept: bool = True) -> None:
        self.solver = solver
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any) -> Self:
        modules = {each.module.split(".")[-1].removeprefix("with_"): each for each in STUDIED}
        if self.solver not in ("exact", *modules):
            raise ValueError(
                f"solver must be one of exact, {', '.join(modules)}, not {self.solver!r}."
            )
        if self.fit_intercept not in (True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if hasattr(self, "coef_"):  # a fit that fails must not leave the last one standing
            del self.coef_
        X, y = self._validated(X, y)
        intercept = bool(self.fit_intercept)
        solution = solve(X, y, intercept, getattr(self, "feature_names_in_", None))
        w = solution.w
        if self.solver != "exact" and len(w):
            w = _by_gradients(Problem.solved(X, y, intercept, solution), modules[self.solver])
        self.coef_ = np.zeros(X.shape[1])
        self.coef_[solution.kept] = w[: len(solution.kept)]
        self.intercept_ = float(w[-1]) if intercept else 0.0
        self.set_aside_ = solution.set_aside
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_ + self.intercept_

    def _validated(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """X in floats, and y in float64. The exact arithmetic itself refuses NaN and infinity."""
        table, target = _as_floats(X), _as_floats(y)
        if table is None or target is None or table.ndim != 2 or target.shape != table.shape[:1]:
            checks = {"dtype": FLOATS, "y_numeric": True, "ensure_all_finite": False}
            table, target = map(np.asarray, validate_data(self, X, y, **checks))
        else:  # only the names are left to note; scikit-learn's conversion can cost half a fit
            validate_data(self, X, y, skip_check_array=True)
        return table, target.astype(np.float64, copy=False)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


def _as_floats(data: Any) -> np.ndarray | None:
    """An array, a series or a frame of plain numbers, in floats. None for anything else."""
    if type(data) is np.ndarray:
        types = {data.dtype}
    elif hasattr(data, "iloc"):  # pandas
        types = set(data.dtypes.tolist()) if data.ndim == 2 else {data.dtype}
    else:
        return None
    if not data.size or not all(isinstance(t, np.dtype) and t.kind in "biuf" for t in types):
        return None
    dtype = np.float32 if np.result_type(*types) == np.float32 else np.float64
    return data.astype(dtype, copy=False) if type(data) is np.ndarray else data.to_numpy(dtype)


def _by_gradients(problem: Problem, implementation: Implementation) -> np.ndarray:
    method = implementation.load()
    outcome = reach_optimum(method, standardise(problem), budget=0)
    if outcome.ending is not Ending.CONVERGED:
        raise NotConverged(f'{method.about.name} fell short: {outcome.reason}. Use solver="exact".')
    return in_original_units(problem, outcome.trajectory.points[-1])
