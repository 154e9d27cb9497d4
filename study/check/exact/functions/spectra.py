"""Eigenvalues, singular values and QR, of real or complex matrices. Leading axes are a batch.

A vector's sign, or its complex phase, is the real kernel's to choose. So each rule is given that
kernel, as a function of floats, and turns its own exact vectors to face the same way.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from study.check.exact.cells import Cells, join, where
from study.check.exact.complex_numbers import modulus, squared_modulus
from study.check.exact.functions import matrices
from study.check.exact.functions.operations import sqrt
from study.check.tolerances import EIGENVALUES_APART
from study.errors import Degenerate

Kernel = Callable[[np.ndarray], Any]


def eigh(A: Cells, lower: bool, kernel: Kernel | None) -> tuple[Cells, Cells]:
    """From one triangle. Without a `kernel` the vectors may face any way."""
    values, vectors = _eigen(matrices.symmetric(A if lower else A.mH))
    _require_apart(values, "repeated eigenvalues")
    if kernel is not None:
        vectors = vectors * _turns(vectors, kernel(A.floats())[1])
    return values, vectors


def singular_values(A: Cells) -> Cells:
    return _right_vectors(A if A.shape[-2] >= A.shape[-1] else A.mH)[0]


def svd(A: Cells, kernel: Kernel) -> tuple[Cells, Cells, Cells]:
    """U, the singular values and Vᴴ, in the shapes that the `kernel` gives them."""
    real_U, _, real_Vh = map(np.asarray, kernel(A.floats()))
    if A.shape[-2] < A.shape[-1]:
        V, values, Uh = svd(A.mH, lambda _: (real_Vh.conj().mT, 0, real_U.conj().mT))
        return Uh.mH, values, V.mH
    values, V = _right_vectors(A)
    V = V * _turns(V, real_Vh.conj().mT)
    return _completed(A @ V / values[..., None, :], real_U), values, V.mH


def qr(A: Cells, complete: bool) -> tuple[Cells, Cells]:
    """By Householder's reflections, with LAPACK's signs."""
    *batch, m, n = A.shape
    R, count, reflections = A.moved(np.copy), min(m, n), []
    for k in range(count):
        v, strength = _reflection(R[..., k:, k : k + 1])
        R[..., k:, k:] -= v @ (strength.conj() * (v.mH @ R[..., k:, k:]))
        reflections.append((v, strength))
    diagonal = np.abs(R.moved(np.diagonal, 0, -2, -1).floats())
    if not (diagonal > _least_gap(A) * np.abs(A.floats()[..., :count]).max(-2)).all():
        raise Degenerate(f"{A.tape.operation} meets columns that depend on each other")
    width = m if complete else count
    Q = A.lift(np.eye(m, width, dtype=int)).moved(np.tile, (*batch, 1, 1))
    for k, (v, strength) in reversed(list(enumerate(reflections))):
        Q[..., k:, k:] -= v @ (strength * (v.mH @ Q[..., k:, k:]))
    return Q, where(np.eye(m, n, dtype=bool), R.real, R.moved(np.triu))[..., :width, :]


def _reflection(column: Cells) -> tuple[Cells, Cells]:
    """v and τ, where I − τ·v·vᴴ takes a real multiple of the first axis to the column."""
    head, tail = column[..., :1, :], column[..., 1:, :]
    if not tail.shape[-2] and not column.is_complex:
        return column, column.lift(0)
    rest = squared_modulus(join([head.imag, tail], -2)).sum(-2, keep=True)
    length = sqrt(head.real * head.real + rest)
    target = where(head.real < 0, length, -length)
    v = join([np.ones(head.shape, int), tail / (head - target)], -2)
    return v, where(rest == 0, 0, (target - head) / target)  # LAPACK leaves such a column alone


def _eigen(A: Cells) -> tuple[Cells, Cells]:
    *batch, n, _ = A.shape
    stack = A.reshape((-1, n, n))
    parts = (stack.real.ids, stack.imag.ids) if A.is_complex else (stack.ids,)
    rows = Cells(A.tape, A.tape.eigen(*parts)).reshape((*batch, -1, n))
    vectors = rows[..., 1 : n + 1, :]
    return rows[..., 0, :], vectors.plus_i(rows[..., n + 1 :, :]) if A.is_complex else vectors


def _right_vectors(tall: Cells) -> tuple[Cells, Cells]:
    """The falling singular values, and V. Balls have digits enough to go by way of AᴴA."""
    squares, V = _eigen(tall.mH @ tall)
    values = sqrt(squares)
    zero = np.zeros((*values.shape[:-1], 1), int)
    _require_apart(join([zero, values], -1), "singular values that are repeated or zero")
    return values[..., ::-1], V[..., ::-1]


def _require_apart(rising: Cells, what: str) -> None:
    """Their order is a comparison like any other: these steps hold only while it stands."""
    values = rising.floats()
    if not (np.diff(values) > _least_gap(rising) * np.abs(values).max(-1, keepdims=True)).all():
        raise Degenerate(f"{rising.tape.operation} meets {what}")
    rising.tape.order(rising.ids[..., :-1], rising.ids[..., 1:])


def _least_gap(like: Cells) -> float:
    """The doubt in a constant is the epsilon of the dtype that the code runs in."""
    return EIGENVALUES_APART * (like.tape.balls.assumptions.constants or float(np.finfo(float).eps))


def _exactly(like: Cells, vectors: Any) -> Cells:
    """A multiple of a kernel's unit vectors in whole numbers, which carry no doubt."""
    vectors = np.asarray(vectors)
    if like.is_complex and like.tape.balls.assumptions.other_gauge:
        vectors = vectors * np.exp(1j * np.sqrt(2 + np.arange(vectors.shape[-1])))
    return like.lift(np.rint(vectors * 2.0**52))


def _turns(vectors: Cells, real_vectors: Any) -> Cells:
    """For each column, the factor of size 1 that makes it face as the real one does."""
    overlap = (vectors.conj() * _exactly(vectors, real_vectors)).sum(-2, keep=True)
    return overlap / modulus(overlap)


def _completed(U: Cells, real_U: np.ndarray) -> Cells:
    """With any further columns that the kernel has, made exactly orthonormal."""
    if real_U.shape == U.shape:
        return U
    further = _exactly(U, real_U[..., U.shape[-1] :])
    if U.tape.balls.assumptions.other_gauge:
        further = further @ np.tri(further.shape[-1], dtype=int)
    further = further - U @ (U.mH @ further)
    L = matrices.cholesky(further.mH @ further)
    return join([U, matrices.solve_triangular(L, further.mH, lower=True, unit=False).mH], -1)
