"""Which columns add nothing: those that earlier ones reproduce up to the rounding of the data.

Regress column j on the columns kept so far. If the residual is no larger than what the rounding
of those columns could leave, Σₖ |βₖ|·noiseₖ, then its coefficient would be fitted to that rounding.
An ill-conditioned column has a small residual too, but one far above the noise, and it stays.

Cents on a large price look just like rounding, and X alone can't tell them apart. So a column that
looks like rounding is only doubtful, and it goes only if y can do without it.
"""

import flint
import numpy as np

from study.check.exact.precision import working_precision
from study.fit.exact import chance
from study.fit.exact.moments import Moments

FLOAT64_NOISE = 2 * float(np.finfo(np.float64).eps)  # a few operations' worth
FLOAT32_NOISE = 2 * float(np.finfo(np.float32).eps)
DECIMAL_NOISE_CAP = 1e-7  # of the column's spread: the tolerance of R's lm
PRINTED_FLOAT32_CAP = 1e-5  # likewise; a short decimal can pass for a float32 by accident
NOISE_FLOOR = 2.0**-64  # for exact data; far above the error of the elimination
ROUNDING_IN_Y_CAP = 1e-11  # of its sum of squares: beyond this, a better fit is worth having
ELIMINATION_BITS = 256

Rows = dict[int, np.ndarray]  # of [correlations | I], by the number of the column


def redundant_columns(
    features: np.ndarray, y: np.ndarray, moments: Moments
) -> dict[int, list[int]]:
    """Each column to set aside, with the columns that reproduce it (none, if it is constant)."""
    d, spreads = moments.d, np.where(moments.spreads > 0, moments.spreads, 1)
    size_to_spread = np.hypot(1, moments.means / spreads)
    if surely_independent(features, np.arange(d), size_to_spread[:d], moments.least_correlation):
        return {}
    noise = np.array([_noise(*pair) for pair in zip([*features.T, y], size_to_spread, strict=True)])
    doubtful: dict[int, list[int]] = {}
    with working_precision(ELIMINATION_BITS):
        correlations = np.array(moments.exact_correlations(with_target=True).mid().tolist())
        rows = np.hstack([correlations, np.eye(d + 1, dtype=int).astype(object)])
        kept = _eliminate(dict(enumerate(rows[:d])), noise, doubtful)
        left = _unexplained({j: rows[j] for j in [*doubtful, d]}, kept)

    inexact = [j for j in doubtful if float(left[j][j]) > NOISE_FLOOR**2]
    columns, freedom = [*inexact, d], moments.n - moments.intercept - len(kept)
    betas = np.array([left[j][d + 1 :] for j in columns], np.float64)
    products = np.array([left[j][columns] for j in columns], np.float64)
    perfect_fit = products[-1, -1] <= (FLOAT64_NOISE * np.abs(betas[-1]) @ size_to_spread) ** 2
    if perfect_fit or not inexact:
        return doubtful
    rounding = min((np.abs(betas[-1]) @ noise) ** 2, ROUNDING_IN_Y_CAP)
    if chance.needed(products, np.ones((1, len(columns))), freedom, rounding):  # worth reading rows
        table = np.column_stack([features, y])
        sizes = np.abs((table - moments.means) / spreads @ betas.T)
        sizes += FLOAT64_NOISE * (np.abs(table) / spreads @ np.abs(betas.T))  # that sum rounds too
        for k in chance.needed(products, sizes, freedom, rounding):
            del doubtful[inexact[k]]
    return doubtful


def surely_independent(
    features: np.ndarray, columns: np.ndarray, size_to_spread: np.ndarray, least: float
) -> bool:
    """A glance that settles most tables: a squared residual is at least `least`·‖β‖², and that is
    above the coarsest noise that each of these columns could carry."""
    noise = FLOAT32_NOISE * size_to_spread
    if least > noise @ noise:
        return True
    with np.errstate(over="ignore"):
        top = features[:100, columns]
        fits_float32 = (top == top.astype(np.float32)).all(axis=0)
    noise = np.maximum(FLOAT64_NOISE * size_to_spread, PRINTED_FLOAT32_CAP)
    for j in np.flatnonzero(fits_float32):
        noise[j] = _noise(features[:, columns[j]], size_to_spread[j])
    return least > noise @ noise


def surely_sources(betas: np.ndarray, size_to_spread: np.ndarray) -> bool:
    """Whether each term of an exact relation is well above the coarsest noise that it could carry.

    If so, `redundant_columns` names them all.
    """
    return betas.min() ** 2 > 2 * FLOAT32_NOISE * (betas @ size_to_spread)


def _noise(column: np.ndarray, size_to_spread: float) -> float:
    """How much rounding the column carries, as a share of its spread."""
    values = np.abs(column[column != 0])
    if np.all((values == np.rint(values)) & (values < 2 / np.finfo(values.dtype).eps)):
        return NOISE_FLOOR  # whole numbers that the dtype holds exactly
    sample = values[:: max(1, len(values) // 100)].astype(np.float64)
    digits = max(len(np.format_float_scientific(value).split("e")[0]) - 1 for value in sample)
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
        filled = np.any(single.view(np.uint32) % 8)  # rounding leaves no bits to spare; 64ths do
        was_float32 = digits > 9 and filled and np.all(values == single)
        printed_float32 = np.all(sample == sample.astype(np.float32).astype(str).astype(float))
    if was_float32 or values.dtype == np.float32:
        return FLOAT32_NOISE * size_to_spread
    if digits < 8:  # short decimals are taken as typed; long ones were computed, then rounded
        return FLOAT64_NOISE * size_to_spread
    if printed_float32:
        noise = min(FLOAT32_NOISE * size_to_spread, PRINTED_FLOAT32_CAP)
    else:
        half_units = 0.5 * 10.0 ** (np.floor(np.log10(sample)) - digits + 1)
        share = np.hypot.reduce(half_units) / np.hypot.reduce(sample)
        noise = min(share * size_to_spread, DECIMAL_NOISE_CAP)
    return max(FLOAT64_NOISE * size_to_spread, noise)


def _eliminate(rows: Rows, noise: np.ndarray, doubtful: dict[int, list[int]]) -> Rows:
    """Gaussian elimination, in order; returns the rows that were kept.

    Once the earlier columns are eliminated, row j holds its squared residual at j, and −β on the
    right. Halving the rows puts nearly all of the work into matrix products.
    """
    if len(rows) == 1:
        ((j, row),) = rows.items()
        beta = np.abs(row[len(noise) :].astype(np.float64))
        if float(row[j]) > (beta @ noise) ** 2:
            return rows
        doubtful[j] = [k for k in range(j) if beta[k] > np.sqrt(beta @ noise) and noise[j] < 1]
        return {}
    order = list(rows)
    early, late = order[: len(order) // 2], order[len(order) // 2 :]
    kept = _eliminate({j: rows[j] for j in early}, noise, doubtful)
    return kept | _eliminate(_unexplained({j: rows[j] for j in late}, kept), noise, doubtful)


def _unexplained(rows: Rows, kept: Rows) -> Rows:
    """`rows` with the kept columns eliminated."""
    if not kept:
        return rows
    multipliers = flint.arb_mat([[row[j] / row[k] for k, row in kept.items()] for j in rows])
    rest, pivots = (flint.arb_mat([row.tolist() for row in part.values()]) for part in (rows, kept))
    return dict(zip(rows, np.array((rest - multipliers * pivots).mid().tolist()), strict=True))
