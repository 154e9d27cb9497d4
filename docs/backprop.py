"""Backpropagation by hand, with the commonest slip: the activation's slope is left out."""

import numpy as np
from scipy.special import expit as sigmoid


def loss(B, C, X, y):
    z = X @ B
    h = sigmoid(z)
    return np.sum((h @ C - y) ** 2) / 2


def gradient(B, C, X, y):
    h = sigmoid(X @ B)
    dout = h @ C - y
    dh = dout @ C.T
    return X.T @ dh, h.T @ dout


normal = np.random.default_rng(0).standard_normal
example = {"B": normal((3, 4)), "C": normal((4, 2)), "X": normal((5, 3)), "y": normal((5, 2))}
