"""Logistic regression with a slip in its gradient. To find it, run: gradstudy check logistic.py"""

import numpy as np


def loss(w, X, y):
    z = X @ w
    return np.mean(np.logaddexp(0, z) - y * z) + 0.05 * np.sum(w[1:] ** 2)


def gradient(w, X, y):
    p = 1 / (1 + np.exp(-X @ w))
    return X.T @ (p - y) / len(y) + 0.1 * w
