"""Which columns add nothing: those that earlier ones reproduce up to the rounding of the data.

Regress column j on the columns kept so far. If the residual is no larger than what the rounding
of those columns could leave, Σₖ |βₖ|·noiseₖ, then its coefficient would be fitted to that rounding.
An ill-conditioned column has a small residual too, but one far above the noise, and it stays.
"""

import flint
import numpy as np

from study.reference.moments import Moments, working_precision

FLOAT64_NOISE = 2 * float(np.finfo(np.float64).eps)  # a few operations' worth
FLOAT32_NOISE = 2 * float(np.finfo(np.float32).eps)
DECIMAL_NOISE_CAP = 1e-7  # of the column's spread: the tolerance of R's lm
NOISE_FLOOR = 2.0**-64  # for exact data; far above the error of the elimination
ELIMINATION_BITS = 256


def redundant_columns(features: np.ndarray, moments: Moments) -> dict[int, list[int]]:
    """Each column to set aside, with the columns that reproduce it (none, if it is constant)."""
    spreads, means = moments.spreads[:-1], moments.means[:-1]
    size_to_spread = np.hypot(1, means / np.where(spreads > 0, spreads, 1))
    if moments.least_correlation > np.sum((FLOAT32_NOISE * size_to_spread) ** 2):
        return {}  # no residual can be as small as the coarsest noise
    noise = np.array([_noise(*pair) for pair in zip(features.T, size_to_spread, strict=True)])
    if moments.least_correlation > np.sum(noise**2):
        return {}
    redundant: dict[int, list[int]] = {}
    with working_precision(ELIMINATION_BITS):
        identity = np.eye(moments.d, dtype=int).astype(object)
        rows = np.hstack([np.array(moments.exact_correlations().mid().tolist()), identity])
        _eliminate(dict(enumerate(rows)), noise, redundant)
    return redundant


def _noise(column: np.ndarray, size_to_spread: float) -> float:
    """How much rounding the column carries, as a share of its spread."""
    values = np.abs(column[column != 0])
    if np.all((values == np.rint(values)) & (values < 2 / np.finfo(values.dtype).eps)):
        return NOISE_FLOOR  # whole numbers that the dtype holds exactly
    sample = values[:: max(1, len(values) // 100)].astype(np.float64)
    digits = max(len(np.format_float_scientific(value).split("e")[0]) - 1 for value in sample)
    with np.errstate(over="ignore"):
        was_float32 = digits > 9 and np.all(values == values.astype(np.float32))
    if was_float32 or values.dtype == np.float32:
        return FLOAT32_NOISE * size_to_spread
    if digits < 8:  # short decimals are taken as typed; long ones were computed, then rounded
        return FLOAT64_NOISE * size_to_spread
    half_units = 0.5 * 10.0 ** (np.floor(np.log10(sample)) - digits + 1)
    decimal = np.hypot.reduce(half_units) / np.hypot.reduce(sample) * size_to_spread
    return max(FLOAT64_NOISE * size_to_spread, min(decimal, DECIMAL_NOISE_CAP))


def _eliminate(
    rows: dict[int, np.ndarray], noise: np.ndarray, redundant: dict[int, list[int]]
) -> dict[int, np.ndarray]:
    """Gaussian elimination on [correlations | I], in order; returns the rows that were kept.

    Once the earlier columns are eliminated, row j holds its squared residual at j, and −β on the
    right. Halving the rows puts nearly all of the work into matrix products.
    """
    if len(rows) == 1:
        ((j, row),) = rows.items()
        beta = np.abs(row[len(noise) :].astype(np.float64))
        if float(row[j]) > (beta @ noise) ** 2:
            return rows
        redundant[j] = [k for k in range(j) if beta[k] > np.sqrt(beta @ noise) and noise[j] < 1]
        return {}
    order = list(rows)
    early, late = order[: len(order) // 2], order[len(order) // 2 :]
    kept = _eliminate({j: rows[j] for j in early}, noise, redundant)
    rest = np.array([rows[j] for j in late])
    if kept:
        multipliers = flint.arb_mat([[row[j] / row[k] for k, row in kept.items()] for j in late])
        pivots = flint.arb_mat([row.tolist() for row in kept.values()])
        rest = np.array((flint.arb_mat(rest.tolist()) - multipliers * pivots).mid().tolist())
    return kept | _eliminate(dict(zip(late, rest, strict=True)), noise, redundant)
