"""The hand derivative, tuned: one read of X, in Numba.

Autodiff reads X twice, forward for r and back for Xᵀr. On paper the gradient is Σᵢ rᵢ·xᵢ / n, and
rᵢ needs only row i, so each row can serve both purposes while it is still in cache.
"""

import numba
import numpy as np
from numpy import ndarray

from implementations import by_hand
from implementations.simd import (
    LINE_BYTES,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
)

NAME = "Fused"
KIND = "tuned"

THREADS = numba.config.NUMBA_NUM_THREADS
PARALLEL_BYTES = 250_000  # below this, waking the other cores costs more than they save
CACHE_BYTES = 4_000_000  # what one core can count on finding in cache again
VERY_WIDE, FEW_ROWS = 8192, 32
LONG_RUN_BYTES = 1024
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))

compiled = numba.njit(cache=True, error_model="numpy")
inlined = numba.njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)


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
    return _aligned(X, shares, len(w))


@compiled
def _aligned(like: ndarray, rows: int, length: int) -> ndarray:
    """Room for rows that start on a cache line, and far enough apart for a core each."""
    lanes = LINE_BYTES // like.itemsize
    width = (length // lanes + 4) * lanes
    spare = np.empty(rows * width + lanes, like.dtype)
    skip = -np.intp(spare.ctypes.data) % LINE_BYTES // like.itemsize
    return spare[skip : skip + rows * width].reshape(rows, width)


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
        _by_columns(g, w, X, y, start, stop)
    elif column_step == X.itemsize and row_step % X.itemsize == 0:
        if len(w) * X.itemsize <= 2 * LINE_BYTES:
            _by_short_rows(g, np.ascontiguousarray(w), X, y, start, stop)
        else:
            _by_rows(g, np.ascontiguousarray(w), X, y, start, stop)
    else:  # no two neighbours are side by side in memory: the idea at its plainest
        for i in range(start, stop):
            r = -y[i]
            for j in range(len(w)):
                r += X[i, j] * w[j]
            for j in range(len(w)):
                g[j] += r * X[i, j]


@compiled
def _by_short_rows(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """A row of one or two lines stays in registers, and so do w and the sums."""
    d, step, lanes = len(w), X.strides[0] // X.itemsize, LINE_BYTES // X.itemsize
    w0, w1 = load_first(w, 0, d), load_first(w, lanes, d - lanes)
    g0 = g1 = zeros = splat(X, 0)
    targets = y[start:stop]
    for i in range(len(targets)):
        at = (start + i) * step
        prefetch(X, at + 64 * lanes)
        if d <= lanes:
            x0 = load_first(X, at, d)
            r = splat(X, total(multiply_add(x0, w0, zeros)) - targets[i])
            g0 = multiply_add(x0, r, g0)
        else:
            x0, x1 = load(X, at), load_first(X, at + lanes, d - lanes)
            r = splat(X, total(multiply_add(x0, w0, multiply_add(x1, w1, zeros))) - targets[i])
            g0, g1 = multiply_add(x0, r, g0), multiply_add(x1, r, g1)
    store(g, 0, g0)
    store(g, lanes, g1)


@compiled
def _by_rows(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """Four rows at a time, one from each quarter, so that memory is read in four steady streams."""
    d, step = len(w), X.strides[0] // X.itemsize
    quarter, zero = (stop - start) // 4, X.dtype.type(0)
    y0, y1, y2, y3 = [y[start + k * quarter :] for k in range(4)]
    for i in range(quarter):
        at = _four((start + i) * step, quarter * step)
        a, b, c, e = _dots(X, at, w, d, step)
        _add_multiples(g, X, at, (a - y0[i], b - y1[i], c - y2[i], e - y3[i]), d, step + d // 2)
    for i in range(start + 4 * quarter, stop):
        at = _four(i * step, 0)
        _add_multiples(g, X, at, (_dots(X, at, w, d, 0)[0] - y[i], zero, zero, zero), d, 0)


@compiled
def _by_columns(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """The same two steps with the roles exchanged, on a block of rows that stays in cache."""
    d, step = len(w), X.strides[1] // X.itemsize
    fours, zero = d - d % 4, X.dtype.type(0)
    block = min(max(CACHE_BYTES // (d + 1), 2048), 8192) // X.itemsize
    r = _aligned(X, 1, block)[0]
    for low in range(start, stop, block):
        targets = y[low : min(low + block, stop)]
        rows = len(targets)
        for i in range(rows):
            r[i] = -targets[i]
        for j in range(0, fours, 4):
            weights = (w[j], w[j + 1], w[j + 2], w[j + 3])
            _add_multiples(r, X, _four(low + j * step, step), weights, rows, 4 * step)
        for j in range(fours, d):
            _add_multiples(r, X, _four(low + j * step, 0), (w[j], zero, zero, zero), rows, 0)
        for j in range(d - 1, fours - 1, -1):  # backwards: the last read is the nearest in cache
            g[j] += _dots(X, _four(low + j * step, 0), r, rows, 0)[0]
        for j in range(fours - 4, -1, -4):
            for k, dot in enumerate(_dots(X, _four(low + j * step, step), r, rows, -4 * step)):
                g[j + k] += dot


@inlined
def _four(first: int, apart: int) -> tuple:
    return first, first + apart, first + 2 * apart, first + 3 * apart


@inlined
def _look_ahead(X: ndarray, at: tuple, offset: int, length: int) -> None:
    """Fetch the next runs, half in each step, so that memory never idles on long ones."""
    if length * X.itemsize >= LONG_RUN_BYTES and X.size * X.itemsize > CACHE_BYTES:
        for k in range(4):
            prefetch(X, at[k] + offset)


@inlined
def _dots(X: ndarray, at: tuple, v: ndarray, length: int, ahead: int) -> tuple:
    """The dot product of v with each of the four runs of X that start at the offsets `at`."""
    lanes = LINE_BYTES // X.itemsize
    a = b = c = e = splat(X, 0)
    j = 0
    while j + lanes < length:
        _look_ahead(X, at, ahead + j // 2, length)
        line = load(v, j)
        a = multiply_add(load(X, at[0] + j), line, a)
        b = multiply_add(load(X, at[1] + j), line, b)
        c = multiply_add(load(X, at[2] + j), line, c)
        e = multiply_add(load(X, at[3] + j), line, e)
        j += lanes
    line = load_first(v, j, length - j)
    return (
        total(multiply_add(load_first(X, at[0] + j, length - j), line, a)),
        total(multiply_add(load_first(X, at[1] + j, length - j), line, b)),
        total(multiply_add(load_first(X, at[2] + j, length - j), line, c)),
        total(multiply_add(load_first(X, at[3] + j, length - j), line, e)),
    )


@inlined
def _add_multiples(
    v: ndarray, X: ndarray, at: tuple, factors: tuple, length: int, ahead: int
) -> None:
    """v += each of the four runs times its factor. v must have room to the end of its last line."""
    lanes = LINE_BYTES // X.itemsize
    j = 0
    while j + lanes < length:
        _look_ahead(X, at, ahead + j // 2, length)
        line = load(v, j)
        for k in range(4):
            line = multiply_add(load(X, at[k] + j), splat(X, factors[k]), line)
        store(v, j, line)
        j += lanes
    line = load(v, j)
    for k in range(4):
        line = multiply_add(load_first(X, at[k] + j, length - j), splat(X, factors[k]), line)
    store(v, j, line)
