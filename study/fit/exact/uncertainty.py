"""Standard errors: how far each coefficient would move with another draw of the noise in y.

Their squares are the diagonal of s²(XᵀX)⁻¹, where s² is the residuals' sum of squares over the
degrees of freedom. The work is on the correlations, so no offset or scale costs a digit.
"""

import math

import flint
import numpy as np

from study.check.exact.precision import working_precision
from study.check.gradients.least_squares.gram import as_integers
from study.fit.exact.moments import Moments

INVERSE_BITS = 512
FEW_FEATURES = 50  # up to here the long arithmetic takes no time


def standard_errors(moments: Moments, w: np.ndarray) -> np.ndarray:
    """For the closed form w, the intercept last. NaN, if there are no more rows than weights."""
    d, freedom = moments.d, moments.n - len(w)
    if freedom < 1:
        return np.full(len(w), np.nan)
    spreads = moments.spreads[:d]
    noise = _residual_spread(moments, w[:d]) / math.sqrt(freedom)
    *slopes, at_origin = _inverse_form(
        moments, np.column_stack([np.eye(d), moments.means[:d] / spreads])
    )
    with np.errstate(over="ignore"):
        return np.append(noise * np.sqrt(slopes) / spreads, noise * np.sqrt(1 + at_origin))[
            : len(w)
        ]


def _residual_spread(moments: Moments, slopes: np.ndarray) -> float:
    """The root mean square of the residuals, whose sum of squares is taken in whole numbers."""
    centred = moments.centred
    v, exponent = as_integers(np.append(slopes, -1.0))
    lowest = int(centred.exponents.min())
    v <<= (centred.exponents - lowest).astype(object)
    with working_precision(64):
        root = flint.arb(v @ centred.integers @ v).sqrt()
        return float(root * flint.arb(2) ** (exponent + lowest) / moments.n)


def _inverse_form(moments: Moments, vectors: np.ndarray) -> np.ndarray:
    """bᵀC⁻¹b for each column b of `vectors`, where C holds the correlations."""
    if not moments.d or (moments.d > FEW_FEATURES and moments.least_correlation):
        return np.sum(vectors * np.linalg.solve(moments.correlations, vectors), axis=0)
    with working_precision(INVERSE_BITS):
        b = flint.arb_mat(vectors.tolist())
        solved = moments.exact_correlations().solve(b, algorithm="approx")
        return np.sum(vectors * np.array(solved.tolist()), axis=0).astype(np.float64)
