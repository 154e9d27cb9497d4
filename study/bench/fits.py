"""Whole solvers against the clock. Each function runs in a process of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from study import SEED
from study.bench import stopwatch
from study.fit.direct import SOLVERS
from study.fit.problem import Problem
from study.results.cost import FitData, FitTiming

TEXT_COLUMNS = 3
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


def table(shape: tuple[int, int], data: FitData) -> tuple[Any, np.ndarray]:
    """X, and a y that follows it with noise."""
    rng = np.random.default_rng(SEED)
    if data is FitData.ONE_HOT:
        X = _one_hot(rng, *shape)
    else:
        X = rng.lognormal(0, 2, shape) if data is FitData.SKEWED else rng.normal(size=shape)
    return X, np.asarray(X, float) @ rng.normal(size=shape[1]) + rng.normal(size=shape[0])


def _one_hot(rng: np.random.Generator, n: int, d: int) -> Any:
    """A fifth of the d columns are normal, and the others are the categories of a few texts."""
    import pandas as pd

    frame = pd.DataFrame(rng.normal(size=(n, d // 5))).add_prefix("x")
    for k, categories in enumerate(np.array_split(range(d - d // 5), TEXT_COLUMNS)):
        frame[f"text{k}"] = pd.Categorical(rng.choice(categories, n), categories)
    return pd.get_dummies(frame)


def fit(shape: tuple[int, int], data: FitData, rounds: int) -> FitTiming:
    from sklearn import linear_model

    from study.fit.estimator import LinearRegression

    X, y = table(shape, data)
    times: dict[type, list[float]] = {LinearRegression: [], linear_model.LinearRegression: []}
    for _ in range(rounds):
        for estimator, found in times.items():
            stopwatch.settle()
            found += stopwatch.samples(partial(estimator().fit, X, y), 0.1)
    ours, theirs = map(stopwatch.summary, times.values())
    return FitTiming(shape, ours, theirs, data)
