"""A framework's slopes, held to the truth: across the tails, and at the special points."""

import numpy as np
from scipy.optimize import nnls

from study.experiments.disagreements import truth
from study.experiments.disagreements.batches import Batch, as_tuple
from study.experiments.disagreements.cases import Case
from study.results.disagreements import Grade, Slope

SPARE_DIGITS = 2  # that a few roundings may cost
SAME = 1e-12  # two slopes in float64, away from any tail


class Grader:
    """Grades slopes at the rows of one batch. It works each true slope out once, when asked."""

    def __init__(self, case: Case, batch: Batch) -> None:
        self.case, self.batch = case, batch
        self._true: dict[int, np.ndarray] = {}
        self._allowed: dict[tuple[int, str], float] = {}

    def in_tails(
        self, framework: str, dtype: str, slopes: np.ndarray, rows: np.ndarray
    ) -> list[Slope]:
        got, true = slopes[rows], self._true_slopes(rows)
        digits, all_digits = correct_digits(got, true, dtype), -np.log10(np.finfo(dtype).epsneg)
        # What an input allows is costly to find, and matters only where digits are missing.
        doubtful = _is_judged(true, dtype) & (digits < all_digits - SPARE_DIGITS)
        allowed = np.full(len(rows), all_digits)
        allowed[doubtful] = self._allowed_digits(rows[doubtful], dtype)
        grades = map(grade_in_tail, got, true, allowed, [dtype] * len(rows))
        return [
            self._slope(framework, dtype, row, slopes[row], exact[None], *grade)
            for row, exact, grade in zip(rows, true, grades, strict=True)
        ]

    def at_special_point(self, framework: str, slopes: np.ndarray, row: int) -> Slope:
        x, y, got = self.batch.x[[row]], self.batch.y[[row]], slopes[row]
        around = truth.slopes_around(self.case.definition, x, y, got)
        return self._slope(framework, "float64", row, got, around, grade_among(got, around))

    def point(self, row: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The x and the y of a row, as the record holds them."""
        y = as_tuple(self.batch.y[row]) if self.case.has_labels else ()
        return as_tuple(self.batch.x[row]), y

    def _slope(
        self,
        framework: str,
        dtype: str,
        row: int,
        got: np.ndarray,
        true: np.ndarray,
        grade: Grade,
        digits: int | None = None,
    ) -> Slope:
        x, y = self.point(row)
        numbers = got.tolist(), true.min(0).tolist(), true.max(0).tolist()
        return Slope(self.case.name, framework, dtype, x, *numbers, grade, digits, y)

    def _true_slopes(self, rows: np.ndarray) -> np.ndarray:
        if new := [row for row in rows if row not in self._true]:
            slopes = truth.true_slopes(self.case.definition, self.batch.x[new], self.batch.y[new])
            self._true.update(zip(new, slopes, strict=True))
        return np.array([self._true[row] for row in rows])

    def _allowed_digits(self, rows: np.ndarray, dtype: str) -> list[float]:
        """How many digits of each true slope survive a change of x in its last place."""
        if new := [row for row in rows if (row, dtype) not in self._allowed]:
            x, y = self.batch.x[new], self.batch.y[new]
            nearby = np.array(truth.slopes_nearby(self.case.definition, x, y, dtype))
            digits = correct_digits(nearby, self._true_slopes(np.array(new)), dtype).min(0)
            self._allowed.update({(row, dtype): d for row, d in zip(new, digits, strict=True)})
        return [self._allowed[row, dtype] for row in rows]


def _is_judged(true: np.ndarray, dtype: str) -> np.ndarray:
    """Whether each row neither overflows the dtype nor may underflow on the way."""
    info, size = np.finfo(dtype), abs(true).max(-1)
    return (info.tiny / info.eps <= size) & (size <= float(info.max))


def grade_in_tail(
    got: np.ndarray, true: np.ndarray, allowed: float, dtype: str
) -> tuple[Grade, int | None]:
    info = np.finfo(dtype)
    if abs(true).max() > float(info.max):
        return Grade.UNJUDGED, None
    if not np.isfinite(got).all():
        return Grade.NAN, 0
    if not _is_judged(true, dtype):  # it may underflow on the way, so anything small will do
        return (Grade.UNJUDGED, None) if abs(got).max() < info.eps else (Grade.LOST, 0)
    digits = correct_digits(got, true, dtype).item()
    if digits < allowed / 2 and digits < allowed - 1:  # as the checker's UNSTABLE
        return Grade.LOST, int(digits)
    return Grade.SHORT if digits < allowed - SPARE_DIGITS else Grade.RIGHT, int(digits)


def grade_among(got: np.ndarray, around: np.ndarray) -> Grade:
    """A valid slope is a weighted mean of those around. Entry by entry won't do: see max."""
    if not np.isfinite(got).all():
        return Grade.NAN
    scale = max(1, abs(around).max())
    _, miss = nnls(np.vstack([around.T / scale, np.ones(len(around))]), np.append(got / scale, 1))
    if miss > SAME:
        return Grade.WRONG
    return Grade.FREE if np.ptp(around, axis=0).max() > SAME * scale else Grade.RIGHT


@np.errstate(all="ignore")
def correct_digits(got: np.ndarray, true: np.ndarray, dtype: str) -> np.ndarray:
    """Of each row, against its largest entry."""
    error = np.fmin(abs(got - true).max(-1) / abs(true).max(-1), 1)
    return -np.log10(np.maximum(error, float(np.finfo(dtype).epsneg)))
