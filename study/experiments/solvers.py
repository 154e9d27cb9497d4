"""How good are the usual closed forms?"""

import warnings

import numpy as np

from study.fit.direct import SOLVERS
from study.fit.problem import Problem

QUICK_WORK = 1e10  # n·d². Beyond it, the libraries' solvers run only on request.


def are_quick(problem: Problem) -> bool:
    return len(problem.y) * len(problem.columns) ** 2 <= QUICK_WORK


def correct_digits(problem: Problem) -> dict[str, float]:
    X, digits = problem.design(), {}
    for name, solve in SOLVERS.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                digits[name] = problem.digits(solve(X, problem.y, problem.intercept))
        except np.linalg.LinAlgError:  # singular, as far as float64 can tell
            digits[name] = 0.0
    return digits
