"""The derivative worked out on paper, in NumPy."""

import numpy as np
from numpy import ndarray
from scipy.special import expit


def loss(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> np.floating:
    """L = mean(−log of the chance given to the right answer) + λ‖w‖²/2."""
    surprise = np.logaddexp(0, (1 - 2 * y) * (X @ w))
    return np.mean(surprise) + penalty * np.sum(w**2) / 2


def gradient(w: ndarray, X: ndarray, y: ndarray, penalty: float) -> ndarray:
    """∇L = Xᵀr / n + λw, with r = σ(Xw) − y."""
    sign = 1 - 2 * y
    r = sign * expit(sign * (X @ w))  # σ(z) − 1 would cancel, and −σ(−z) doesn't
    return X.T @ r / len(X) + penalty * w
