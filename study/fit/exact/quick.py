"""The quick way to w*, with one float64 product of n·d²: the exact way's bits, or nothing."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from study.fit.exact.rank import surely_sources
from study.fit.exact.refinement import NormalEquation
from study.fit.exact.relations import proved_relations, redundant_features
from study.fit.exact.survey import Survey

PERFECT_FIT = 1e-10  # of y's sum of squares: float64 can't tell less than this from nothing


class QuickSolution(NamedTuple):
    w: np.ndarray  # for the features that are kept, and then the intercept
    redundant: dict[int, list[int]]  # each other feature, with those that reproduce it


@np.errstate(all="ignore")
def quick_solution(features: np.ndarray, y: np.ndarray, intercept: bool) -> QuickSolution | None:
    """None, unless both w* and the columns to set aside can be proved."""
    n, d = features.shape
    if not d or n < d + intercept:
        return None
    np.setbufsize(64)  # until we return; or NumPy copies short columns to string them together
    A = Survey(features, y, intercept)
    if not A.usable:
        return None
    equation, redundant = NormalEquation(A), dict[int, list[int]]()
    if not equation.is_sound():
        relations = redundant_features(A)
        if not 0 < len(relations) < d:
            return None
        equation = NormalEquation(A, left_out=relations)
        for j, relation in relations.items():
            if (sources := _sources(A, j - A.ones, relation)) is None:
                return None
            redundant[j - A.ones] = sources
        if not equation.is_sound():
            return None
    w = _perfect_fit(equation)
    if w is None:
        w = equation.solve()
    return None if w is None else QuickSolution(w, redundant)


def _sources(A: Survey, j: int, relation: np.ndarray) -> list[int] | None:
    """The features that reproduce feature j, if the exact way is sure to name the same ones."""
    involved = np.flatnonzero(relation)  # j is the last
    if len(involved) == 1:
        return []
    columns = involved + A.ones
    sizes = (A.lengths / A.scales)[columns] / math.sqrt(len(A.y))
    with_ones = A.cosines[0, columns] * A.ones
    if not np.abs(with_ones).max() < 0.9999:  # or the spreads would be mostly rounding
        return None
    means, spreads = A.shifts[involved] + sizes * with_ones, sizes * np.sqrt(1 - with_ones**2)
    betas = np.abs(relation[involved]) * spreads / (relation[j] * spreads[-1])
    return involved[:-1].tolist() if surely_sources(betas, np.hypot(1, means / spreads)) else None


def _perfect_fit(equation: NormalEquation) -> np.ndarray | None:
    """w*, if the features reproduce y exactly. This settles true zeros, which no interval can."""
    A, columns = equation.A, equation.columns
    if equation.unexplained > PERFECT_FIT:
        return None
    for relation in proved_relations(A, columns, {A.width - 1: equation.guess[columns]}).values():
        w = -relation[columns[A.ones :] - A.ones] / relation[-1]
        if A.ones:
            first_row = zip(relation.tolist(), [*A.features[0].tolist(), A.y[0]], strict=True)
            constant = sum(int(p) * Fraction(float(cell)) for p, cell in first_row if p)
            w = np.append(w, float(constant / int(relation[-1])))
        return w + 0.0  # no negative zeros
    return None
