"""Gradients that are wrong on purpose, and right ones that only round differently."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

Candidate = Callable[[ndarray, ndarray, ndarray], ndarray]


def right(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    """Its own copy, so that a fault in an implementation is not blamed on a checker."""
    return X.T @ (X @ w - y) / len(y)


def faults() -> dict[str, tuple[Candidate, str]]:
    """Each with the name that the checker should give it. Made afresh, as some keep state."""
    sums: dict[int, ndarray] = {}

    def accumulating(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
        sums[len(w)] = sums.get(len(w), 0) + right(w, X, y)
        return sums[len(w)]

    def in_place(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
        y -= X @ w
        return -X.T @ y / len(y)

    def through_norm(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
        norm = np.linalg.norm(X @ w - y)
        return norm * (X.T @ ((X @ w - y) / norm)) / len(y)

    def decaying(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
        return right(w, X, y) + 1e-4 * w

    def broadcast(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
        return X.T @ (X @ w - y[:, None]).mean(axis=0) / len(y)

    return {
        "r = y − Xw, sign not carried": (_times(-1), "sign flipped"),
        "the ½ forgotten": (_times(2), "a factor of 2"),
        "the ½ kept": (_times(0.5), "a factor of 2"),
        "the 1/n forgotten": (lambda w, X, y: X.T @ (X @ w - y), "sum for mean"),
        "divided by n twice": (lambda w, X, y: right(w, X, y) / len(y), "mean for sum"),
        "divided by n − 1": (lambda w, X, y: X.T @ (X @ w - y) / (len(y) - 1), "n − 1 for n"),
        "the rate folded in": (_times(0.01), "a constant factor"),
        "all entries × (1 + 1e-9)": (_times(1 + 1e-9), "a constant factor"),
        "one entry × (1 + 1e-12)": (last_entry_times(1 + 1e-12), "one entry wrong"),
        "the intercept's entry left at 0": (last_entry_times(0), "one entry missing"),
        "weight decay": (decaying, "an extra term proportional to w"),
        "y as a column": (broadcast, "broadcasting to n × n"),
        "cast to float32 and back": (lambda *wXy: _single(*wXy).astype(float), "float32 inside"),
        "the loss as a squared norm": (through_norm, "NaN at a zero residual"),
        "the residual written over y": (in_place, "inputs changed"),
        "a sum that is never reset": (accumulating, "state kept between calls"),
        "the last row dropped if n is odd": (_in_pairs, "the last rows left out"),
        "clipped at 1e6": (lambda w, X, y: right(w, X, y).clip(-1e6, 1e6), "no known pattern"),
    }


def _times(factor: float) -> Candidate:
    return lambda w, X, y: factor * right(w, X, y)


def last_entry_times(factor: float) -> Candidate:
    return lambda w, X, y: right(w, X, y) * np.append(np.ones(len(w) - 1), factor)


def _single(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    return right(w.astype(np.float32), X.astype(np.float32), y.astype(np.float32))


def _in_pairs(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    even = len(y) // 2 * 2
    return X[:even].T @ (X[:even] @ w - y[:even]) / len(y)


def _row_by_row(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    return sum(((x @ w - target) * x for x, target in zip(X, y, strict=True)), 0 * w) / len(y)


def _in_batches(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    batches = [(X[i : i + 100], y[i : i + 100]) for i in range(0, len(y), 100)]
    return sum((A.T @ (A @ w - b) for A, b in batches), 0 * w) / len(y)


# name: (the gradient, the dtype that it works in)
REWRITINGS: dict[str, tuple[Candidate, str]] = {
    "Xᵀr/n": (right, "float64"),
    "the Gram form": (lambda w, X, y: (X.T @ X @ w - X.T @ y) / len(y), "float64"),
    "einsum": (
        lambda w, X, y: np.einsum("ij,i->j", X, np.einsum("ij,j", X, w) - y) / len(y),
        "float64",
    ),
    "a loop over rows": (_row_by_row, "float64"),
    "rows in reverse": (lambda w, X, y: right(w, X[::-1], y[::-1]), "float64"),
    "in batches of 100": (_in_batches, "float64"),
    "the mean of r·x": (lambda w, X, y: np.mean((X @ w - y)[:, None] * X, axis=0), "float64"),
    "1/n taken first": (lambda w, X, y: (X / len(y)).T @ (X @ w - y), "float64"),
    "exact summation": (
        lambda w, X, y: np.array([math.fsum(x) for x in X.T * (X @ w - y)]) / len(y),
        "float64",
    ),
    "honest float32": (_single, "float32"),
}
