"""The quick way to w*: solve in float64, correct with a sharper gradient, and prove the rounding.

Let C be the Gram matrix of the columns scaled to length 1, and M a computed inverse. If
α = ‖I − MC‖∞ < 1, then C is invertible and C⁻¹g = Mg + (I − MC)C⁻¹g, so the correction Mg is right
to within α/(1 − α) of its largest entry. With the error of g itself, that traps each coefficient in
an interval. If both ends round to the same float64, it is the one that exact arithmetic would give.
"""

import math

import numpy as np

from study.fit.exact.rank import surely_independent
from study.fit.exact.sliced import POINT, Slicing, integers
from study.fit.exact.survey import ORIGIN_BITS, Survey

SLACK = 1.001  # for the rounding of the bounds themselves
# For each round, the deepest slicing that is worth its cost, and the risk of needing another round
# that makes a shallower one good enough.
ROUNDS = ((2, 0.1), (4, 1e-3), (4, 1e-3), (4, 1e-3))


@np.errstate(all="ignore")
def refined_closed_form(features: np.ndarray, y: np.ndarray, intercept: bool) -> np.ndarray | None:
    """w*, the intercept last, if it can be proved and no column is redundant; otherwise None."""
    n, d = features.shape
    if not d or n < d + intercept:
        return None
    np.setbufsize(64)  # until we return; or NumPy copies short columns to string them together
    A = Survey(features, y, intercept)
    if not A.usable:
        return None
    try:
        inverse = np.linalg.inv(A.cosines[:-1, :-1])
    except np.linalg.LinAlgError:
        return None
    defect = inverse @ A.cosines[:-1, :-1]
    defect.flat[:: len(defect) + 1] -= 1
    sizes = np.abs(inverse)
    norm = sizes.sum(axis=1).max()
    alpha = np.abs(defect, out=defect).sum(axis=1).max() + len(inverse) * A.blur * norm
    offsets = np.abs(A.origin / A.lengths)[A.ones : -1] * (math.sqrt(n) / 2**ORIGIN_BITS)
    if not (alpha < 0.5 and surely_independent(features, 1 + offsets, 0.4 / norm)):
        return None

    lengths, origin = A.lengths[:-1], integers(A.origin)
    # How far the solution moves with an error in Av, by its length, and in each entry of AᵀAv.
    per_residual, per_entry = np.sqrt(sizes.diagonal() + 2 * alpha * norm), sizes @ (1 / lengths)
    to_v = 2.0**POINT / lengths
    v = integers(np.append(inverse @ A.cosines[:-1, -1] * A.lengths[-1] * to_v, -(2.0**POINT)))
    w = _weights(v, origin, A).astype(float)
    for deepest, risk in ROUNDS:
        for depth in range(1, deepest + 1):
            slicing = Slicing(A, v, depth)
            in_r, in_entries = slicing.errors()
            error = in_r * per_residual + in_entries * per_entry
            if (_radii(error * to_v, A) / np.spacing(np.abs(w))).sum() < risk:
                break
        gradient = slicing.product()[:-1].astype(float) / 2.0**POINT / lengths
        step = inverse @ gradient
        error += A.blur * (sizes @ np.abs(gradient))
        error += 2 * alpha * (np.abs(step) + error).max()
        v = v - integers(np.append(step * to_v, 0))
        centres, radii = _weights(v, origin, A), integers(SLACK * _radii(error * to_v, A))
        low, w = (centres - radii).astype(float), (centres + radii).astype(float)
        if (low == w).all():
            tops = np.append(A.tops[A.ones : -1], ORIGIN_BITS)[: len(w)]
            return np.ldexp(w, A.tops[-1] - tops - POINT)
        if (low * w <= 0).any():
            break  # perhaps a true zero, which no interval settles
    return None


def _weights(v: np.ndarray, origin: np.ndarray, A: Survey) -> np.ndarray:
    """Up to their powers of two. The intercept is what the fit predicts at the origin."""
    w = v[A.ones :].copy()
    w[-1] = origin @ v
    return w[: len(v) - 1]


def _radii(errors: np.ndarray, A: Survey) -> np.ndarray:
    """Of the weights, for these errors in v."""
    return _weights(np.append(errors, 0), np.abs(A.origin), A)
