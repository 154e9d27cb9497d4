"""Plain fractions on the raw rows: slow, obvious, and sharing no code with the study."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from study.check.checker import judge
from study.check.least_squares.trials import run_probes

BASE_X = np.array([[1.0, 1], [1, 2], [1, 3]])
BASE_Y = np.array([3.0, 5, 7])


def fractions(values):
    return np.vectorize(lambda value: Fraction(float(value)), otypes=[object])(values)


def loss_and_gradient(w, X, y):
    w, X, y = map(fractions, (w, X, y))
    r = X @ w - y
    return r @ r / (2 * len(y)), X.T @ r / len(y)


def closed_form(X, y):
    X, y = fractions(X), fractions(y)
    return solve(X.T @ X, X.T @ y)[:, 0].astype(float)


def standard_errors(X, y):
    X, y = fractions(X), fractions(y)
    inverse = solve(X.T @ X, fractions(np.eye(X.shape[1])))
    r = X @ (inverse @ (X.T @ y)) - y
    return np.sqrt((inverse.diagonal() * (r @ r) / (len(y) - X.shape[1])).astype(float))


def solve(A, b):
    rows = np.column_stack([A, b])
    for k in range(len(rows)):
        rows[k] /= rows[k, k]
        for i in set(range(len(rows))) - {k}:
            rows[i] -= rows[i, k] * rows[k]
    return rows[:, len(rows) :]


@st.composite
def problems(draw, rows=(1, 2, 3, 7, 33), columns=(1, 2, 5, 19), decades=8):
    """(w, X, y), with a scale and an offset for each column."""
    n, d = draw(st.sampled_from(rows)), draw(st.sampled_from(columns))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scales = 10.0 ** rng.integers(-(reach := draw(st.integers(0, decades))), reach + 1, d + 2)
    X = (rng.normal(size=(n, d)) + draw(st.sampled_from([0, 3, 1000]))) * scales[:d]
    return rng.normal(size=d) * scales[d], X, rng.normal(size=n) * scales[-1]


def on_probes(method, loss, probes):
    """The verdict on a least-squares gradient from these probes alone."""
    return judge(run_probes(method, loss, probes)[0])
