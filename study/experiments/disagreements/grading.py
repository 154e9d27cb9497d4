"""A framework's slopes, held to the truth: across the tails, and at the special points."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from study.experiments.disagreements import autodiff, truth
from study.experiments.disagreements.cases import Case
from study.results.disagreements import DTYPES, Grade, Slope

SIZES = (1e-7, 1e-4, 0.01, 0.1, 0.5, 0.9, 1.5, 2.5, 4, 5, 7, 10, 13, 17, 21, 30, 60, 100, 1e4, 1e8)
INPUTS = np.sort(np.outer([-1, 1], SIZES).astype(np.float32), None).astype(float)  # exact in both
SPARE_DIGITS = 2  # that a few roundings may cost
SAME = 1e-12  # two slopes in float64, away from any tail


class Sweep(NamedTuple):
    definition: str
    domain: tuple[float, float]
    beside: tuple[float, ...]

    @property
    def x(self) -> np.ndarray:
        low, high = self.domain
        return np.array([(x, *self.beside) if self.beside else x for x in INPUTS if low < x < high])


@cache  # both frameworks and the rewritings share it
def _truth(sweep: Sweep, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """The slopes, and how many of their digits survive a change of x in its last place."""
    true = truth.true_slopes(sweep.definition, sweep.x)
    nearby = truth.slopes_nearby(sweep.definition, sweep.x, dtype)
    return true, correct_digits(np.array(nearby), true, dtype).min(0)


def in_tails(framework: str, cases: Sequence[Case]) -> Iterator[Slope]:
    sweeps = [(c, Sweep(c.definition, c.domain, c.beside)) for c in cases if c.domain]
    calls = [(case.call(framework), sweep.x) for case, sweep in sweeps]
    for dtype in DTYPES:
        results = autodiff.gradients(framework, calls, dtype)
        for (case, sweep), result in zip(sweeps, results, strict=True):
            for x, got, true, allowed in zip(sweep.x, result, *_truth(sweep, dtype), strict=True):
                grade, digits = grade_in_tail(got, true, allowed, dtype)
                numbers = got.tolist(), true.tolist(), true.tolist()
                yield Slope(case.name, framework, dtype, as_tuple(x), *numbers, grade, digits)


def at_special_points(framework: str, cases: Sequence[Case]) -> Iterator[Slope]:
    points = [(case, np.array([point], float)) for case in cases for point in case.special]
    results = autodiff.gradients(framework, [(c.call(framework), x) for c, x in points], "float64")
    for (case, x), (got,) in zip(points, results, strict=True):
        around = truth.slopes_around(case.definition, x, got)
        numbers = got.tolist(), around.min(0).tolist(), around.max(0).tolist()
        yield Slope(
            case.name, framework, "float64", as_tuple(x), *numbers, grade_among(got, around)
        )


def grade_in_tail(
    got: np.ndarray, true: np.ndarray, allowed: float, dtype: str
) -> tuple[Grade, int | None]:
    info, size = np.finfo(dtype), abs(true).max()
    if size > float(info.max):
        return Grade.UNJUDGED, None
    if not np.isfinite(got).all():
        return Grade.NAN, 0
    if size < info.tiny / info.eps:  # it may underflow on the way, so anything small will do
        return (Grade.UNJUDGED, None) if abs(got).max() < info.eps else (Grade.LOST, 0)
    digits = correct_digits(got, true, dtype).item()
    if digits < allowed / 2 and digits < allowed - 1:  # as the checker's UNSTABLE
        return Grade.LOST, int(digits)
    return Grade.SHORT if digits < allowed - SPARE_DIGITS else Grade.RIGHT, int(digits)


def grade_among(got: np.ndarray, around: np.ndarray) -> Grade:
    """A valid slope is a weighted mean of those around. Entry by entry won't do: see max."""
    if not np.isfinite(got).all():
        return Grade.NAN
    _, miss = nnls(np.vstack([around.T, np.ones(len(around))]), np.append(got, 1))
    if miss > SAME:
        return Grade.WRONG
    return Grade.FREE if np.ptp(around, axis=0).max() > SAME else Grade.RIGHT


@np.errstate(all="ignore")
def correct_digits(got: np.ndarray, true: np.ndarray, dtype: str) -> np.ndarray:
    """Of each row, against its largest entry."""
    error = np.fmin(abs(got - true).max(-1) / abs(true).max(-1), 1)
    return -np.log10(np.maximum(error, float(np.finfo(dtype).epsneg)))


def as_tuple(point: object) -> tuple[float, ...]:
    return tuple(np.asarray(point, float).ravel().tolist())
