"""The derivative worked out on paper, in NumPy."""

import numpy as np
from numpy import ndarray


def loss(w: ndarray, X: ndarray, y: ndarray) -> np.floating:
    """L = mean(r²)/2 for w (d,), X (n, d) and y (n,). The ½ cancels the 2 of the derivative."""
    r = X @ w - y.reshape(len(X))
    return np.mean(r**2) / 2


def gradient(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    """∇L = Xᵀr / n, of shape (d,)."""
    r = X @ w - y.reshape(len(X))
    return X.T @ r / len(X)


def gradient_by_coordinate(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    """∂L/∂wⱼ = Σᵢ rᵢ·Xᵢⱼ / n, by the chain rule, for one weight after another."""
    r = X @ w - y.reshape(len(X))
    return np.array([r @ column / len(X) for column in X.T])
