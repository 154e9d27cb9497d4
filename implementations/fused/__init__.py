"""The hand derivative, tuned: one read of X, in Numba.

Autodiff reads X twice, forward for r and back for Xᵀr. On paper the gradient is Σᵢ rᵢ·xᵢ / n, and
rᵢ needs only row i, so each row can serve both purposes while it is still in cache.
"""

import numba
import numpy as np
from numpy import ndarray

from implementations import by_hand
from implementations.fused.simd import LINE_BYTES
from implementations.fused.vectors import aligned, by_columns, by_rows, by_short_rows, compiled

NAME = "Fused"
KIND = "tuned"

THREADS = numba.config.NUMBA_NUM_THREADS
PARALLEL_BYTES = 250_000  # below this, waking the other cores costs more than they save
VERY_WIDE, FEW_ROWS = 8192, 32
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
    if X.nbytes < PARALLEL_BYTES:
        return _on_one_core(w, X, y)
    if len(w) >= VERY_WIDE and (len(X) < FEW_ROWS or X.strides[0] < X.strides[1]):
        # No block of rows stays in cache, or w and the sums outweigh it: fusing saves no reading.
        return by_hand.gradient(w, X, y)
    return _on_all_cores(w, X, y, THREADS)


@compiled
def _on_one_core(w: ndarray, X: ndarray, y: ndarray) -> ndarray:
    sums = _empty_sums(w, X, y, 1)
    _add_share(sums[0], w, X, y, np.intp(0), len(X))  # a literal 0 would compile it all again
    return _mean(sums, X)


@numba.njit(cache=True, parallel=True)
def _on_all_cores(w: ndarray, X: ndarray, y: ndarray, threads: int) -> ndarray:
    """Fixed shares, added in a fixed order: the same bits on every call."""
    sums = _empty_sums(w, X, y, threads)
    for k in numba.prange(threads):
        _add_share(sums[k], w, X, y, len(X) * k // threads, len(X) * (k + 1) // threads)
    return _mean(sums, X)


@compiled
def _empty_sums(w: ndarray, X: ndarray, y: ndarray, shares: int) -> ndarray:
    if X.shape != (len(y), len(w)):
        raise ValueError("X must have a row for each entry of y and a column for each entry of w.")
    return aligned(X, shares, len(w))


@compiled
def _mean(sums: ndarray, X: ndarray) -> ndarray:
    g, scale = sums[0][: X.shape[1]], X.dtype.type(1 / len(X))
    for k in range(1, len(sums)):
        for j in range(len(g)):
            g[j] += sums[k, j]
    for j in range(len(g)):
        g[j] *= scale
    return g


@compiled
def _add_share(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """g = Σ rᵢ·xᵢ over the rows from `start` to `stop`."""
    g[:] = 0
    row_step, column_step = X.strides
    if row_step == X.itemsize and column_step % X.itemsize == 0:
        by_columns(g, w, X, y, start, stop)
    elif column_step == X.itemsize and row_step % X.itemsize == 0:
        if len(w) * X.itemsize <= 2 * LINE_BYTES:
            by_short_rows(g, np.ascontiguousarray(w), X, y, start, stop)
        else:
            by_rows(g, np.ascontiguousarray(w), X, y, start, stop)
    else:  # no two neighbours are side by side in memory
        plain_loop(g, w, X, y, start, stop)
