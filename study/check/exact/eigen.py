"""Balls that are sure to hold the eigenvalues and eigenvectors of a Hermitian matrix."""

import numpy as np
from flint import acb, acb_mat, arb

_complex = np.frompyfunc(acb, 2, 1)


def enclosures(real: np.ndarray, imaginary: np.ndarray | int = 0) -> np.ndarray:
    """Rows of balls: the rising eigenvalues, then the unit eigenvectors' real and imaginary parts.

    Each vector is a column, and its largest entry is real. All is NaN unless the eigenvalues can
    be told apart, since only then has each its own vector.
    """
    n, unknown = len(real), np.full((2 * len(real) + 1, len(real)), arb("nan"))
    matrix = acb_mat(_complex(real, imaginary).tolist())
    if not all(entry.is_finite() for entry in matrix.entries()):
        return unknown
    try:
        values, vectors = matrix.eig(right=True)
    except ValueError:
        return unknown
    rows = []
    for k in sorted(range(n), key=lambda k: values[k].real.mid()):
        vector = _unit([vectors[row, k] for row in range(n)])
        rows.append([values[k].real, *(z.real for z in vector), *(z.imag for z in vector)])
    found = np.array(rows, object).T
    return found if (found[0, :-1] < found[0, 1:]).all() else unknown


def _unit(vector: list[acb]) -> list[acb]:
    largest = max(vector, key=lambda z: abs(z).mid())
    turned = [z / largest for z in vector]
    length = sum((z.real * z.real + z.imag * z.imag for z in turned), arb(0)).sqrt()
    return [z / length for z in turned]
