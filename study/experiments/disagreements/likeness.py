"""Two answers held to each other, where the question is not which is right."""

import numpy as np

from study.experiments.disagreements.autodiff import SlopeAnswer
from study.experiments.disagreements.batches import Batch, Purpose
from study.results.disagreements import Imitation
from study.results.float32 import Condition, Float32Trial

RELATIVE, ABSOLUTE = 1e-10, 1e-12  # by which two float64 results of one function may differ
SAME_FUNCTION = 1e-5  # by which a rewriting's value may differ, since the usual one may be poor
APART = 1e-3  # two float32 results that differ by more share under half of its digits


def alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each row. NaN is like NaN."""
    if first.shape != second.shape:
        return np.zeros(len(first), bool)
    return _in_all_entries(np.isclose(first, second, RELATIVE, ABSOLUTE, equal_nan=True))


@np.errstate(all="ignore")
def relative_gaps(first: np.ndarray, second: np.ndarray, least: float) -> np.ndarray:
    """For each row, as a share of its largest entry or of `least`. NaN is like only NaN."""
    if first.shape != second.shape:
        return np.full(len(first), np.inf)
    a, b = (each.reshape(len(each), -1) for each in (first, second))
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    sizes = np.nan_to_num(np.fmax(abs(a), abs(b)), posinf=0).max(1).clip(least)
    return np.where(same, 0, np.nan_to_num(abs(a - b), nan=np.inf, posinf=np.inf)).max(1) / sizes


def gaps(first: SlopeAnswer, second: SlopeAnswer) -> np.ndarray:
    """For each row, the wider of the gaps in values and in slopes. Small ones count for little."""
    in_values = relative_gaps(first.values, second.values, least=1e-2)
    return np.maximum(in_values, relative_gaps(first.slopes, second.slopes, least=1e-2))


def in_float32(condition: Condition, found: np.ndarray) -> Float32Trial:
    """The trial in which these gaps were found."""
    gap = float(found.max(initial=0))
    return Float32Trial(condition, gap <= APART, gap if np.isfinite(gap) else np.nan)


def is_finite(answer: SlopeAnswer) -> np.ndarray:
    """For each row. An infinite value counts if the slopes are finite, as at a masked class."""
    return _in_all_entries(~np.isnan(answer.values)) & _in_all_entries(np.isfinite(answer.slopes))


def imitation(
    framework: str, code: str, answer: SlopeAnswer, model: SlopeAnswer, rows: np.ndarray
) -> Imitation:
    """It must give the model's values and slopes, except that it need not copy a NaN."""
    rows = rows[is_finite(model)[rows]]
    same = alike(answer.values, model.values) & alike(answer.slopes, model.slopes)
    return Imitation(framework, code, len(rows), int((~same[rows]).sum()))


def stands_in(
    rewritten: SlopeAnswer, usual: SlopeAnswer, in_float64: SlopeAnswer, batch: Batch
) -> np.ndarray:
    """For each row, whether it does what the usual call does, wherever that is finite.

    It has the usual value, or the better one of float64. Its slope is finite, and at an edge,
    where no truth can judge it, it is the usual slope.
    """
    count = len(batch.x)
    if rewritten.values.shape != usual.values.shape:
        return np.zeros(count, bool)
    size = (
        abs(batch.x).reshape(count, -1).max(1, keepdims=True).clip(max=1)
    )  # small x, small values

    def close(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        new, old = new.reshape(count, -1), old.reshape(count, -1)
        return _in_all_entries(np.isclose(new, old, SAME_FUNCTION, SAME_FUNCTION * size))

    same = close(rewritten.values, usual.values) | close(rewritten.values, in_float64.values)
    same &= close(rewritten.slopes, usual.slopes) | (batch.purposes != Purpose.EDGE)
    return (same & is_finite(rewritten)) | ~is_finite(usual)


def _in_all_entries(holds: np.ndarray) -> np.ndarray:
    return np.asarray(holds.reshape(len(holds), -1).all(1))
