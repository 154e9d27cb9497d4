"""The derivative worked out on paper, in NumPy."""

import numpy as np
from numpy import ndarray
from scipy.special import log_softmax, softmax


def loss(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> np.floating:
    """L = mean(−log of the chance given to the right class) + λ‖w‖²/2."""
    surprise = -log_softmax(X @ w, axis=1)[np.arange(len(X)), y]
    return np.mean(surprise) + penalty * np.sum(w**2) / 2


def gradient(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> ndarray:
    """∇L = Xᵀr / n + λw, where r is the chances, less 1 at the right class."""
    r, right = softmax(X @ w, axis=1), (np.arange(len(X)), y)
    r[right] = 0
    r[right] = -r.sum(axis=1)  # p − 1 would cancel, and the sum of the others doesn't
    return X.T @ r / len(X) + penalty * w
