"""Copy this file, put your own derivative in it, and run: gradstudy check my_gradient.py"""

import numpy as np


def loss(w, X, y):
    return np.mean((X @ w - y) ** 2)


def gradient(w, X, y):
    return 2 * X.T @ (X @ w - y) / len(y)
