"""w* and the columns to set aside: by the quick way where it can prove them, or else the exact."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from study.errors import BadInput
from study.fit.exact.closed_form import closed_form
from study.fit.exact.moments import Moments
from study.fit.exact.quick import quick_solution
from study.fit.exact.rank import redundant_columns

MOST_FEATURES = 1000


class Solution(NamedTuple):
    w: np.ndarray  # for the features that are kept, and then the intercept
    names: list[str]  # of those features
    kept: list[int]  # where they stand among the columns that were offered
    set_aside: dict[str, str]  # name: reason
    moments: Moments | None  # of the kept columns, if the exact way was needed


def refuse_too_many(features: int) -> None:
    if features > MOST_FEATURES:
        raise BadInput(f"There are {features:,} features, and the limit is {MOST_FEATURES:,}.")


def solve(
    features: np.ndarray, y: np.ndarray, intercept: bool, feature_names: Sequence[str] | None
) -> Solution:
    """Sets aside the columns that add nothing, so that w* is unique."""
    n, d = features.shape
    refuse_too_many(d)
    names = [f"x{j}" for j in range(d)] if feature_names is None else list(feature_names)
    if quick := quick_solution(features, y, intercept):
        (w, redundant), moments = quick, None
        kept = [j for j in range(d) if j not in redundant]
        constant = [j for j in redundant if not redundant[j]]
    else:
        offered = Moments.of(features, y, intercept)
        redundant = redundant_columns(features, y, offered)
        kept = [j for j in range(d) if j not in redundant]
        constant = [j for j in redundant if offered.spreads[j] == 0]
        moments = offered.keeping(kept)
        w = closed_form(moments) if kept or intercept else np.zeros(0)

    def reason(j: int) -> str:
        if j in constant and not redundant[j]:
            return "constant" if intercept else "all zeros"
        if sum(k < j for k in kept) + intercept >= n:
            return f"more columns than rows: the earlier ones already fit all {n}"
        if not redundant[j]:
            return "constant, up to rounding"
        return "reproduced by " + ", ".join(names[k] for k in redundant[j])

    set_aside = {names[j]: reason(j) for j in redundant}
    return Solution(w, [names[j] for j in kept], kept, set_aside, moments)
