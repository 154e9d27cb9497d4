"""One case with all that the frameworks answered for it, graded against the truth."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from study.experiments.disagreements import likeness
from study.experiments.disagreements.autodiff import SlopeAnswer, SlopeRequest
from study.experiments.disagreements.batches import Purpose, batch_for, second_shape
from study.experiments.disagreements.cases import Case
from study.experiments.disagreements.grading import Grader
from study.experiments.disagreements.remedies import Remedy
from study.results.disagreements import DTYPES, FRAMEWORKS, Slope
from study.results.float32 import Condition, Float32Trial


class CaseTrial:
    """Put its `requests` to the frameworks, and fill in the answers, before all else."""

    def __init__(
        self, case: Case, remedies: Sequence[Remedy], other_choices: Sequence[str]
    ) -> None:
        self.case, self.remedies = case, remedies
        self.other_choices = dict(zip(FRAMEWORKS, other_choices, strict=False))
        rewritings = [remedy.call(framework) for remedy in remedies for framework in FRAMEWORKS]
        self.batch = batch_for(case, [*rewritings, *other_choices])
        self.grader = Grader(case, self.batch)
        self.answers: dict[tuple[str, str, str], SlopeAnswer] = {}  # by framework, dtype and code
        self.at_second_shape: dict[tuple[str, str], SlopeAnswer] = {}  # in float32

    def requests(self, framework: str, reshaped: bool = False) -> list[SlopeRequest]:
        """For the usual call and all advice: at the batch, or else at the second shape."""
        codes = [self.case.call(framework), *(remedy.call(framework) for remedy in self.remedies)]
        codes.append(self.other_choices.get(framework, ""))
        x, y = second_shape(self.case) if reshaped else (self.batch.x, self.batch.y)
        weights = np.eye(x.shape[1])[y] if self.case.returns_rows else 1.0
        return [SlopeRequest(code, x, y, weights) for code in codes if code]

    def ran(self, framework: str, code: str) -> bool:
        return all((framework, dtype, code) in self.answers for dtype in DTYPES)

    def usual(self, framework: str, dtype: str = "float64") -> SlopeAnswer:
        return self.answers[framework, dtype, self.case.call(framework)]

    def reshaped(self, first: tuple[str, str], second: tuple[str, str]) -> Float32Trial:
        """Two pieces of code, each after its framework, held to each other at the second shape."""
        one, other = map(self.at_second_shape.get, (first, second))
        if one is None or other is None:
            return Float32Trial(Condition.SHAPE, False, np.nan)
        return likeness.in_float32(Condition.SHAPE, likeness.gaps(one, other))

    @property
    def count(self) -> int:
        """Of the trials of a replacement: each input in each dtype, and the second shape."""
        return len(self.batch.x) * len(DTYPES) + 1

    @cached_property
    def tails(self) -> dict[str, list[Slope]]:
        """Of each framework's usual call."""
        return {
            name: self.in_tails(name, self.case.call(name), Purpose.TAIL) for name in FRAMEWORKS
        }

    @property
    def loses_digits(self) -> bool:
        return any(slope.grade.is_fault for each in self.tails.values() for slope in each)

    @cached_property
    def special_points(self) -> list[tuple[Slope, Slope]]:
        in_jax, in_torch = (
            self.at_special_points(name, self.case.call(name)) for name in FRAMEWORKS
        )
        return list(zip(in_jax, in_torch, strict=True))

    def in_tails(self, framework: str, code: str, *purposes: Purpose) -> list[Slope]:
        rows = self.batch.rows(*purposes)
        return [
            slope
            for dtype in DTYPES
            for slope in self.grader.in_tails(
                framework, dtype, self.answers[framework, dtype, code].slopes, rows
            )
        ]

    def at_special_points(self, framework: str, code: str) -> list[Slope]:
        slopes = self.answers[framework, "float64", code].slopes
        rows = self.batch.rows(Purpose.SPECIAL)
        return [self.grader.at_special_point(framework, slopes, row) for row in rows]

    @property
    def graded(self) -> list[Slope]:
        """Every slope of the usual calls, those at special points first."""
        return [slope for each in (*self.special_points, *self.tails.values()) for slope in each]
