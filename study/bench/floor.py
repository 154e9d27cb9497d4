"""One read of X and nothing else, dressed as an implementation: no gradient can be quicker."""

import numba
import numpy as np

from implementations.fused import PARALLEL_BYTES, THREADS

NAME = "One read of X"
KIND = "floor"


def gradient(w: np.ndarray, X: np.ndarray, y: np.ndarray) -> float:
    return _sum(X) if X.nbytes < PARALLEL_BYTES else _sum_on_all_cores(X, THREADS)


@numba.njit(cache=True, fastmath=True)
def _sum(values: np.ndarray) -> float:
    entries, total = values.ravel(), 0.0
    for i in range(len(entries)):
        total += entries[i]
    return total


@numba.njit(cache=True, parallel=True)
def _sum_on_all_cores(X: np.ndarray, threads: int) -> float:
    total = 0.0
    for k in numba.prange(threads):
        total += _sum(X[len(X) * k // threads : len(X) * (k + 1) // threads])
    return total
