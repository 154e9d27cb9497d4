# PASS: one function gives the loss and the gradient; a matrix of weights; whole-number labels.
import numpy as np

rng = np.random.default_rng(0)
example = dict(
    W=rng.normal(size=(4, 3)), X=rng.normal(size=(6, 4)), labels=rng.integers(3, size=6), decay=0.01
)


def loss_and_gradient(W, X, labels, decay):
    rows = np.arange(len(X))
    p = X @ W
    p -= p.max(axis=1, keepdims=True)
    p = np.exp(p)
    p /= p.sum(axis=1, keepdims=True)
    value = -np.mean(np.log(p[rows, labels])) + decay * np.sum(W**2)
    p[rows, labels] -= 1
    return value, X.T @ p / len(X) + 2 * decay * W
