"""The loss regrouped, with A = XᵀX/n and b = Xᵀy/n. Another algorithm, open to autodiff too.

The two products cost n·d² once. After that a step costs d², whatever n is.
"""

from numpy import ndarray


def prepare(X: ndarray, y: ndarray) -> tuple[ndarray, ndarray]:
    return X.T @ X / len(X), y.reshape(len(X)) @ X / len(X)


def prepare_transposed(XT: ndarray, y: ndarray) -> tuple[ndarray, ndarray]:
    return XT @ XT.T / len(y), XT @ y / len(y)


def loss(w: ndarray, A: ndarray, b: ndarray) -> ndarray:
    """The loss but for a constant, from A = XᵀX/n and b = Xᵀy/n."""
    return w @ (A @ w / 2 - b)


def gradient(w: ndarray, A: ndarray, b: ndarray) -> ndarray:
    """∇L from A = XᵀX/n and b = Xᵀy/n."""
    return A @ w - b
