"""The fused loop in vector instructions, once for each way that X can lie in memory."""

import numba
import numpy as np
from numpy import ndarray

from implementations.fused.simd import (
    LINE_BYTES,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    total,
)

CACHE_BYTES = 4_000_000  # what one core can count on finding in cache again
LONG_RUN_BYTES = 1024

compiled = numba.njit(cache=True, error_model="numpy")
inlined = numba.njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)


@compiled
def by_short_rows(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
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
def by_rows(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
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
def by_columns(g: ndarray, w: ndarray, X: ndarray, y: ndarray, start: int, stop: int) -> None:
    """The same two steps with the roles exchanged, on a block of rows that stays in cache."""
    d, step = len(w), X.strides[1] // X.itemsize
    fours, zero = d - d % 4, X.dtype.type(0)
    block = min(max(CACHE_BYTES // (d + 1), 2048), 8192) // X.itemsize
    r = aligned(X, 1, block)[0]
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


@compiled
def aligned(like: ndarray, rows: int, length: int) -> ndarray:
    """Room for rows that start on a cache line, and far enough apart for a core each."""
    lanes = LINE_BYTES // like.itemsize
    width = (length // lanes + 4) * lanes
    spare = np.empty(rows * width + lanes, like.dtype)
    skip = -np.intp(spare.ctypes.data) % LINE_BYTES // like.itemsize
    return spare[skip : skip + rows * width].reshape(rows, width)
