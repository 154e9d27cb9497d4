"""Columns that others reproduce exactly, as the last of a one-hot group: guessed, then proved.

The float64 Gram matrix shows which columns these may be, and with what weights. Where those are
close to simple fractions, one pass over the rows tells whether the relation holds to the last bit.
"""

from fractions import Fraction

import numpy as np

from study.fit.exact.floats import power_above, round_to
from study.fit.exact.survey import BATCH_ROWS, SLACK, Survey, pieces

RIDGE = 1e-13  # more than the rounding of the cosines usually takes from an eigenvalue
SUSPECT = 1e-6  # a column with less than this share of its own may have none
TOLERANCE = 1e-9  # of a guessed weight, where the columns have length 1
LARGEST_DENOMINATOR = 10_000
LARGEST_RELATION = 2**30  # the sum of the sizes of its whole numbers
PIECE_ENTRIES = 50_000  # checked at a time, to stay in cache

# By the column of the survey that is reproduced: whole numbers p, one for each feature and for y,
# such that p · row is the same in every row. Without an intercept it is 0.
Relations = dict[int, np.ndarray]


def redundant_features(A: Survey) -> Relations:
    """The features that earlier ones are proved to reproduce."""
    try:  # with a small ridge, Cholesky's method passes over such a column and leaves a tiny pivot
        factor = np.linalg.cholesky(A.cosines[:-1, :-1] + RIDGE * np.eye(A.width - 1))
        suspect = factor.diagonal() ** 2 < SUSPECT
        suspects, others = np.flatnonzero(suspect), np.flatnonzero(~suspect)
        cosines = A.cosines[others]
        weights = np.linalg.solve(cosines[:, others], cosines[:, suspects])
    except np.linalg.LinAlgError:
        return {}
    return proved_relations(A, others, dict(zip(suspects.tolist(), weights.T, strict=True)))


def proved_relations(A: Survey, columns: np.ndarray, weights: dict[int, np.ndarray]) -> Relations:
    """Tries each column of `weights`, which has its weights on `columns`, all of length 1."""
    guesses = {j: _whole_numbers(A, j, columns, weights[j]) for j in weights}
    earlier = {j: p for j, p in guesses.items() if p is not None and not p[j - A.ones + 1 :].any()}
    if not earlier:
        return {}
    holds = _hold_in_every_row(A, np.array([*earlier.values()]))
    return {j: p for (j, p), proved in zip(earlier.items(), holds, strict=True) if proved}


def _whole_numbers(
    A: Survey, j: int, columns: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """The relation with the smallest whole numbers that is close to these weights, if any is."""
    lengths, features = A.lengths / A.scales, columns[A.ones :]
    ratios = lengths[j] / lengths[features]
    slopes, denominator = weights[A.ones :] * ratios, 1
    while np.abs(scaled := slopes * denominator).sum() + denominator < LARGEST_RELATION:
        off = np.abs(scaled - np.rint(scaled)) > TOLERANCE * denominator * ratios
        if not off.any():
            relation = np.zeros(A.width)
            relation[features], relation[j] = -np.rint(scaled), denominator
            return relation[A.ones :]
        factor = Fraction(scaled[off][0]).limit_denominator(LARGEST_DENOMINATOR).denominator
        if factor == 1:
            break
        denominator *= factor
    return None


def _hold_in_every_row(A: Survey, relations: np.ndarray) -> np.ndarray:
    """For each relation, whether it is exactly true: in slices so short that nothing rounds."""
    involved = np.count_nonzero(relations, axis=0) > 0
    step = power_above(np.abs(relations).sum(axis=1).max()) / 2.0**51  # from one unit to the next
    first_unit = power_above(SLACK * A.sizes[involved].max()) * step
    # Copying a span of columns, in the table's own layout, is quicker than picking them out.
    first, last = np.flatnonzero(involved)[[0, -1]]
    span = slice(first, last + 1)
    relations, features = relations[:, span], A.features[:, span]
    idle = np.flatnonzero(~involved[span])
    holds = np.ones(len(relations), bool)
    for piece in pieces(range(len(A.y)), max(BATCH_ROWS, PIECE_ENTRIES // relations.shape[1])):
        rows = slice(max(0, piece.start - 1), piece.stop)  # from the last row of the piece before
        shape = (rows.stop - rows.start, relations.shape[1])
        rest = np.empty(shape, order="C" if A.row_major else "F")
        rest[:, : features.shape[1]] = features[rows]
        rest[:, features.shape[1] :] = A.y[rows, None]
        rest[:, idle] = 0
        holds &= _hold_in(rest, relations, first_unit, step, to_a_constant=bool(A.ones))
        if not holds.any():
            break
    return holds


def _hold_in(
    rest: np.ndarray, relations: np.ndarray, unit: float, step: float, to_a_constant: bool
) -> np.ndarray:
    """Cuts these rows into slices, and uses them up. Whole numbers make only one slice.

    A total can only round once it is too large for the later slices to bring it back to 0.
    """
    totals = None
    while True:
        whole = round_to(rest, unit)
        sums = relations @ whole.T
        if to_a_constant:
            sums -= sums[:, :1].copy()
        totals = sums if totals is None else totals + sums
        if (rest == whole).all():
            return (totals == 0).all(axis=1)
        rest -= whole
        unit *= step
