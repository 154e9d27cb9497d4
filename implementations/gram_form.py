"""The hand derivative, regrouped: ∇L = Aw − b, with A = XᵀX/n and b = Xᵀy/n.

The two products cost n·d² once. After that a step costs d², whatever n is.
"""

from numpy import ndarray


def prepare(X: ndarray, y: ndarray) -> tuple[ndarray, ndarray]:
    return X.T @ X / len(X), X.T @ y.reshape(len(X)) / len(X)


def gradient(w: ndarray, A: ndarray, b: ndarray) -> ndarray:
    return A @ w - b
