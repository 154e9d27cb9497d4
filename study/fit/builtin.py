"""The data sets of the committed study."""

import numpy as np

from study import SEED
from study.fit.problem import Problem

HEIGHT_WAIST_WEIGHT = np.array(
    [
        [172.5, 80.3, 70.2],
        [171.0, 74.2, 62.1],
        [165.5, 74.2, 58.1],
        [169.9, 75.6, 60.4],
        [170.2, 78.2, 64.1],
    ]
)


def worked_example(name: str = "worked example", features: int = 2) -> Problem:
    X, y = HEIGHT_WAIST_WEIGHT[:, :features], HEIGHT_WAIST_WEIGHT[:, 2]
    names = ["height", "waist"][:features]
    return Problem.of(X, y, name=name, feature_names=names, target_name="weight")


def height_alone() -> Problem:
    return worked_example("height alone", features=1)


def diabetes() -> Problem:
    """Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn ships it, unscaled."""
    from sklearn.datasets import load_diabetes  # slow to import, and a table needs none of it

    data = load_diabetes(scaled=False)
    X, y, names = data.data, data.target, data.feature_names
    return Problem.of(X, y, name="diabetes", feature_names=names, target_name="progression")


def polynomial() -> Problem:
    powers = np.arange(21.0)[:, None] ** np.arange(1, 6)
    names = ["x", "x²", "x³", "x⁴", "x⁵"]
    return Problem.of(powers, 1 + powers.sum(axis=1), name="polynomial", feature_names=names)


def synthetic(n: int = 10_000, d: int = 20) -> Problem:
    """Features that share one factor, each with a scale and an offset of its own."""
    rng = np.random.default_rng(SEED)
    standard = rng.normal(size=(n, d)) + 0.5 * rng.normal(size=(n, 1))
    features = (standard + rng.uniform(-3, 3, d)) * 2.0 ** rng.integers(-6, 7, d)
    y = np.sum(standard * rng.uniform(0.5, 2, d), axis=1) + rng.normal(size=n)
    return Problem.of(features, y, name="synthetic")


def all_problems() -> list[Problem]:
    return [worked_example(), height_alone(), diabetes(), polynomial(), synthetic()]
