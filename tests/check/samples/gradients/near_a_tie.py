# PASS: the runner-up is nearer than a finite-difference step, so both peers reject it.
import numpy as np

example = dict(
    w=np.array([1.0, 0]), X=np.array([[1, 0.5], [1, -2], [1, 3]]), y=np.array([0, 1, 2e-7])
)


def loss(w, X, y):
    return np.max(X @ w - y)


def gradient(w, X, y):
    return X[np.argmax(X @ w - y)].copy()
