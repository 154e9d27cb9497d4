"""The derivative worked out on paper, in NumPy."""

import numpy as np
from numpy import ndarray


def loss(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> np.floating:
    """L = mean(r²)/2 + λ‖w‖²/2."""
    U, v = w[:-1], w[-1]
    r = np.tanh(X @ U) @ v - y
    return np.mean(r**2) / 2 + penalty * np.sum(w**2) / 2


def gradient(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> ndarray:
    """Backpropagation: the chain rule, from the residuals back to each layer."""
    U, v = w[:-1], w[-1]
    a = X @ U
    h = np.tanh(a)
    r = h @ v - y
    e = np.exp(-2 * np.abs(a))
    slope = 4 * e / (1 + e) ** 2  # of tanh: 1 − h² would cancel, and this doesn't
    back = np.outer(r, v) * slope
    return np.vstack([X.T @ back, r @ h]) / len(X) + penalty * w
