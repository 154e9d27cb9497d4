"""The hand derivative, tuned: one read of X, in Numba.

Autodiff reads X twice, forward for r and back for Xᵀr. On paper the gradient is Σᵢ rᵢ·xᵢ / n, and
rᵢ needs only row i, so each row can serve both purposes while it is still in cache.
"""

import numba
import numpy as np
from numpy import ndarray

from implementations import by_hand
from implementations.fused.simd import LINE_BYTES, compiled, itemsize
from implementations.fused.team import SEAT, job, ready, run, without_gil
from implementations.fused.vectors import by_columns, by_rows, by_short_rows

PARALLEL_BYTES = 250_000  # below this, calling on the other cores costs more than they save
VERY_WIDE, FEW_ROWS = 8192, 128
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


@compiled
def plain_loop(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """The whole idea: g += rᵢ·xᵢ, row by row. `vectors.py` does the same, many entries at once."""
    for i in range(start, stop):
        r = -y[i]
        for j in range(len(w)):
            r += X[i, j] * w[j]
        for j in range(len(w)):
            g[j] += r * X[i, j]


def gradient(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    if not (w.dtype is X.dtype is y.dtype and X.dtype in FLOATS and y.ndim == 1):
        dtype = np.result_type(w, X, y, np.float32)
        w, X, y = (np.asarray(a, dtype) for a in (w, X, y.reshape(len(X))))
    g, w = np.empty(len(w), X.dtype), np.ascontiguousarray(w)
    if X.nbytes < PARALLEL_BYTES:
        _on_one_core(g, w, X, y)
    elif len(w) >= VERY_WIDE and len(X) < FEW_ROWS:  # w and the sums outweigh what fusing saves
        return by_hand.gradient(w, X, y)
    else:
        _on_all_cores(g, w, X, y, ready())
    return g


@numba.njit(cache=True)
def _on_one_core(g: ndarray, w: ndarray, X: ndarray, y: ndarray) -> None:
    first, shares = np.intp(0), np.intp(1)  # literal numbers would compile it all again
    sums = _empty_sums(w, X, y, shares)
    _add_share(first, shares, sums, w, X, y)
    _mean(g, sums, len(X))


@without_gil
def _on_all_cores(g: ndarray, w: ndarray, X: ndarray, y: ndarray, board: ndarray) -> None:
    sums = _empty_sums(w, X, y, len(board) // SEAT)
    run(board, job(_add_share, (sums, w, X, y)))
    _mean(g, sums, len(X))


@numba.njit(cache=True)
def _empty_sums(w: ndarray, X: ndarray, y: ndarray, shares: int) -> ndarray:
    """A row for each share. They start on a cache line, and far enough apart for a core each."""
    if X.shape != (len(y), len(w)):
        raise ValueError("X must have a row for each entry of y and a column for each entry of w.")
    lanes = LINE_BYTES // itemsize(X)
    width = (len(w) // lanes + 4) * lanes
    spare = np.empty(shares * width + lanes, X.dtype)
    skip = -np.intp(spare.ctypes.data) % LINE_BYTES // itemsize(X)
    return spare[skip : skip + shares * width].reshape(shares, width)


@compiled
def _mean(g: ndarray, sums: ndarray, n: int) -> None:
    """Fixed shares, added in a fixed order: the same bits on every call."""
    for j in range(len(g)):
        g[j] = sums[0, j]
    for k in range(1, len(sums)):
        for j in range(len(g)):
            g[j] += sums[k, j]
    for j in range(len(g)):
        g[j] *= g.dtype.type(1 / n)


@compiled
def _add_share(k: int, shares: int, sums: ndarray, w: ndarray, X: ndarray, y: ndarray) -> None:
    """sums[k] = Σ rᵢ·xᵢ over the kth share of the rows."""
    g, start, stop = sums[k], len(X) * k // shares, len(X) * (k + 1) // shares
    g[:] = 0
    row_step, column_step = X.strides
    if start == stop or len(w) == 0:
        return
    if row_step == itemsize(X) and column_step % itemsize(X) == 0:
        by_columns(g, w, X, y, start, stop)
    elif column_step != itemsize(X) or row_step % itemsize(X) != 0:
        plain_loop(g, w, X, y, start, stop)  # no two neighbours are side by side in memory
    elif len(w) * itemsize(X) <= 2 * LINE_BYTES:
        by_short_rows(g, w, X, y, start, stop)
    else:
        by_rows(g, w, X, y, start, stop)
