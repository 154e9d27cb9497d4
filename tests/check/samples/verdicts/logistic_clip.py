# PASS: textbook logistic regression with np.clip(z, -30, 30), which the example never reaches
import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-np.clip(z, -30, 30)))


def loss(w, X, y):
    p = sigmoid(X @ w)
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def gradient(w, X, y):
    return X.T @ (sigmoid(X @ w) - y) / len(y)


example = dict(
    w=np.array([1.0, -0.5]), X=np.array([[1.0, 2], [9, 1], [3, 5]]), y=np.array([0.0, 1, 1])
)
