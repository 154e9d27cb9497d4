"""Whole solvers against the clock. Each function runs in a process of its own."""

from collections.abc import Callable
from functools import partial

import numpy as np

from study import SEED
from study.bench import stopwatch
from study.fit.direct import SOLVERS
from study.fit.problem import Problem
from study.results.cost import FitTiming

DIRECT: dict[str, Callable] = {
    **SOLVERS,
    "exact": lambda X, y, intercept: Problem.of(X, y, intercept=intercept).closed_form,
}


def solve(name: str, X: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The first solve at this shape, as in the race of descents; imports are off the clock."""
    DIRECT[name](np.eye(2), np.ones(2), False)
    found = []
    seconds = stopwatch.once(lambda: found.append(DIRECT[name](X, y, False)))
    return seconds, found[0]


def fit(shape: tuple[int, int], rounds: int) -> FitTiming:
    from sklearn import linear_model

    from study.fit.estimator import LinearRegression

    rng = np.random.default_rng(SEED)
    X = rng.normal(size=shape)
    y = X @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])
    times: dict[type, list[float]] = {LinearRegression: [], linear_model.LinearRegression: []}
    for _ in range(rounds):
        for estimator, found in times.items():
            stopwatch.settle()
            found += stopwatch.samples(partial(estimator().fit, X, y), 0.1)
    return FitTiming(shape, *map(stopwatch.summary, times.values()))
