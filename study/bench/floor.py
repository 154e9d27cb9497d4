"""One read of X and y and nothing else, dressed as an implementation: the time to beat."""

import numpy as np
from numpy import ndarray

from implementations.fused import PARALLEL_BYTES
from implementations.fused.simd import (
    LINE_BYTES,
    compiled,
    itemsize,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    total,
)
from implementations.fused.team import SEAT, job, ready, run, without_gil


def gradient(w: ndarray, X: ndarray, y: ndarray) -> float:
    """The sum of all entries, in the order in which they lie in memory."""
    entries, targets = X.ravel("K"), y.ravel("K")  # no copy, by rows or by columns
    if X.nbytes < 2 * PARALLEL_BYTES:  # half the work of a gradient, so twice the size
        return _on_one_core(entries, targets)
    return _on_all_cores(entries, targets, ready())


@compiled
def _on_one_core(X: ndarray, y: ndarray) -> float:
    return _sum(X) + _sum(y)


@without_gil
def _on_all_cores(X: ndarray, y: ndarray, board: ndarray) -> float:
    sums = np.empty(len(board) // SEAT)
    run(board, job(_sum_share, (sums, X, y)))
    return sums.sum()


@compiled
def _sum_share(k: int, shares: int, sums: ndarray, X: ndarray, y: ndarray) -> None:
    sums[k] = _on_one_core(
        X[len(X) * k // shares : len(X) * (k + 1) // shares],
        y[len(y) * k // shares : len(y) * (k + 1) // shares],
    )


@compiled
def _sum(values: ndarray) -> float:
    """Whole cache lines, in four streams that are fetched ahead: one stream leaves memory idle."""
    lanes, ones = LINE_BYTES // itemsize(values), splat(values, 1)
    head = min(-np.intp(values.ctypes.data) % LINE_BYTES // itemsize(values), len(values))
    quarter = (len(values) - head) // (4 * lanes) * lanes
    a = b = c = e = splat(values, 0)
    for at in range(head, head + quarter, lanes):
        for k in range(4):
            prefetch(values, at + k * quarter + 32 * lanes)
        a = multiply_add(load(values, at), ones, a)
        b = multiply_add(load(values, at + quarter), ones, b)
        c = multiply_add(load(values, at + 2 * quarter), ones, c)
        e = multiply_add(load(values, at + 3 * quarter), ones, e)
    for at in range(head + 4 * quarter, len(values), lanes):
        a = multiply_add(load_first(values, at, len(values) - at), ones, a)
    return total(a) + total(b) + total(c) + total(e) + total(load_first(values, 0, head))
