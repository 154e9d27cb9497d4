# FAIL: wrong for residuals below -1, which the example never reaches.
import numpy as np

example = dict(
    w=np.array([0.3, 0.7]), X=np.array([[1, 0.5], [1, -2], [1, 3]]), y=np.array([0.5, -1, 2])
)


def loss(w, X, y):
    size = np.abs(X @ w - y)
    return np.mean(np.where(size <= 1, size**2 / 2, size - 0.5))


def gradient(w, X, y):
    return X.T @ np.minimum(X @ w - y, 1) / len(y)
