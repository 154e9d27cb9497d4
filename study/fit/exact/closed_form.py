"""w*, the exact solution of the normal equation, rounded once.

A fraction for w* has thousands of digits and is slow to find. It is enough to trap each
coefficient in an interval whose two ends round to the same float64.
"""

from fractions import Fraction

import flint
import numpy as np

from study.check.exact.precision import working_precision
from study.errors import BadInput
from study.fit.exact.moments import Moments

# The last is enough to pin a true zero below the smallest float64.
PRECISIONS = (160, 400, 1500)


def closed_form(moments: Moments) -> np.ndarray:
    """w* for independent features, the intercept last."""
    products = moments.centred.integers
    A = flint.fmpz_mat(products[:-1, :-1].tolist())
    b = flint.fmpz_mat(moments.d, 1, products[:-1, -1].tolist())
    for bits in PRECISIONS:
        with working_precision(bits):
            balls = _in_data_units(_enclose(A, b, moments), moments, flint.arb)
            low, high = np.array([(float(w.lower()), float(w.upper())) for w in balls]).T
        if np.array_equal(low, high):
            break
    else:  # halfway between two floats, where only the fraction itself can decide
        slopes = [Fraction(int(w.p), int(w.q)) for w in A.solve(b).entries()] if moments.d else []
        high = np.array([float(w) for w in _in_data_units(slopes, moments, Fraction)])
    if not np.isfinite(high).all():
        raise BadInput("A coefficient is too large for float64. Rescale the columns.")
    return high + 0.0  # no negative zeros


def _enclose(A: flint.fmpz_mat, b: flint.fmpz_mat, moments: Moments) -> list[flint.arb]:
    """Balls that are sure to hold A⁻¹b."""
    A, b = flint.arb_mat(A), flint.arb_mat(b)
    if not moments.least_correlation:
        return A.solve(b, nonstop=True).entries()
    # Several times quicker: with the diagonal scaled to 1, ‖error‖ ≤ ‖residual‖ / λmin.
    guess = A.solve(b, algorithm="approx").mid()
    scales = [A[j, j].rsqrt() for j in range(moments.d)]
    residual = sum(abs(r) * s for r, s in zip((b - A * guess).entries(), scales, strict=True))
    error = residual / moments.least_correlation
    return [flint.arb(w, (error * s).upper()) for w, s in zip(guess.entries(), scales, strict=True)]


def _in_data_units(slopes: list, moments: Moments, number: type) -> list:
    """Undo each column's power of two, and add the intercept ȳ − Σ x̄ⱼwⱼ."""
    *exponents, target = moments.centred.exponents.tolist()
    w = [slope * number(2) ** (target - e) for slope, e in zip(slopes, exponents, strict=True)]
    if moments.intercept:
        total = moments.sums[-1] - sum(s * x for s, x in zip(slopes, moments.sums, strict=False))
        w.append(number(total) * number(2) ** target / moments.n)
    return w
