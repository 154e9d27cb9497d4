"""The derivative worked out on paper, in NumPy."""

import numpy as np

NAME = "By hand"
KIND = "hand"


def loss(w: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.floating:
    return np.mean((X @ w - y.reshape(len(X))) ** 2) / 2


def gradient(w: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """∇L = Xᵀr / n, where r = Xw − y."""
    r = X @ w - y.reshape(len(X))
    return X.T @ r / len(X)


def gradient_by_coordinate(w: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """∂L/∂wⱼ = Σᵢ rᵢ·Xᵢⱼ / n, by the chain rule, for one weight after another."""
    r = X @ w - y.reshape(len(X))
    return np.array([r @ column / len(X) for column in X.T])
