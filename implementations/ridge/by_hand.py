"""The derivative worked out on paper, in NumPy."""

import numpy as np
from numpy import ndarray


def loss(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> np.floating:
    """L = mean(r²)/2 + λ‖w‖²/2."""
    r = X @ w - y
    return np.mean(r**2) / 2 + penalty * np.sum(w**2) / 2


def gradient(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> ndarray:
    """∇L = Xᵀr / n + λw."""
    r = X @ w - y
    return X.T @ r / len(X) + penalty * w
