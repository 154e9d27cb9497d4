"""Factorisations and solves, as a textbook writes them. Leading axes are a batch."""

import numpy as np

from study.check.exact.cells import Cells, lifted, where
from study.check.exact.functions.operations import absolute, log, product, sign, sqrt


def lu(A: Cells) -> tuple[Cells, np.ndarray, np.ndarray]:
    """L and U in one matrix, the row that each step swapped in, and the final order of the rows."""
    *batch, n, m = A.shape
    A = A.moved(np.copy).reshape((-1, n, m))
    each, order = np.arange(len(A)), np.tile(np.arange(n), (len(A), 1))
    swaps = np.zeros((len(A), min(n, m)), int)
    for k in range(min(n, m)):
        column = A[:, k:, k].floats()
        swaps[:, k] = pivot = k + (np.abs(column.real) + np.abs(column.imag)).argmax(axis=1)
        for rows in (A.ids, order):
            rows[each, k], rows[each, pivot] = rows[each, pivot], rows[each, k]
        A[:, k + 1 :, k] /= A[:, k, k, None]
        A[:, k + 1 :, k + 1 :] -= A[:, k + 1 :, k, None] * A[:, None, k, k + 1 :]
    return A.reshape((*batch, n, m)), swaps.reshape(*batch, -1), order.reshape(*batch, n)


def solve_triangular(A: Cells, B: Cells, lower: bool, unit: bool, left: bool = True) -> Cells:
    """X with AX = B, or with XA = B. A `unit` diagonal is taken as ones."""
    A, B = lifted(A, B)
    if not left:
        return solve_triangular(A.mT, B.mT, not lower, unit).mT
    if not lower:
        return solve_triangular(A[..., ::-1, ::-1], B[..., ::-1, :], True, unit)[..., ::-1, :]
    batch = np.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    X = B.moved(np.broadcast_to, batch + B.shape[-2:]).moved(np.copy)
    for k in range(A.shape[-1]):
        row = X[..., k : k + 1, :] - A[..., k : k + 1, :k] @ X[..., :k, :]
        X[..., k : k + 1, :] = row if unit else row / A[..., k, k, None, None]
    return X


def solve(A: Cells, B: Cells) -> Cells:
    A, B = lifted(A, B)
    if B.ndim == 1:
        return solve(A, B[:, None])[..., 0]
    factors, _, order = lu(A)
    permuted = np.eye(A.shape[-1], dtype=int)[order] @ B
    return solve_triangular(factors, solve_triangular(factors, permuted, True, True), False, False)


def inverse(A: Cells) -> Cells:
    return solve(A, A.lift(np.eye(A.shape[-1])))


def determinant(A: Cells) -> Cells:
    factors, swaps, _ = lu(A)
    flips = (swaps != np.arange(A.shape[-1])).sum(axis=-1)
    return product(factors.moved(np.diagonal, 0, -2, -1), -1) * (-1) ** flips


def signed_log_determinant(A: Cells) -> tuple[Cells, Cells]:
    value = determinant(A)
    return sign(value), log(absolute(value))


def symmetric(A: Cells) -> Cells:
    """The matrix that its lower triangle stands for. Autodiff splits the slope between both."""
    mirrored = where(np.tri(A.shape[-1], dtype=bool), A, A.mH)
    if A.is_complex:
        mirrored = where(np.eye(A.shape[-1], dtype=bool), A.real, mirrored)
    return mirrored.documented_as((A + A.mH) / 2)


def cholesky(A: Cells) -> Cells:
    """From the lower triangle."""
    L = where(np.tri(A.shape[-1], dtype=bool), symmetric(A), 0)
    for k in range(A.shape[-1]):
        column = L[..., k:, k] - (L[..., k:, :k] @ L[..., k, :k, None].conj())[..., 0]
        L[..., k:, k] = column / sqrt(column[..., :1].real)
    return L
