"""The hand derivative, regrouped: ∇L = (XᵀX/n)·w − Xᵀy/n.

The two products cost n·d² once. After that a step costs d², whatever n is.
"""

import numpy as np

NAME = "Gram form"
KIND = "prepared"


def prepare(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return X.T @ X / len(X), X.T @ y.reshape(len(X)) / len(X)


def step(w: np.ndarray, A: np.ndarray, b: np.ndarray) -> np.ndarray:
    return A @ w - b


def gradient(w: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return step(w, *prepare(X, y))


VARIANTS = {"": lambda: (None, step)}
TRAITS = {"": ("quadratic in d",)}
