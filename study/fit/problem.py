"""A least-squares problem with one solution: its columns, its target and its closed form."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from study.fit.exact.moments import Moments
from study.fit.exact.solution import Solution, solve
from study.fit.exact.uncertainty import standard_errors
from study.text import tenths

MOST_DIGITS = 15.0  # that float64 always holds, and where NIST stops counting
NEGLIGIBLE = 1e-13  # a term this small beside y is the rounding of the data, in place of a zero


@dataclass(frozen=True)
class Problem:
    name: str
    feature_names: list[str]
    target_name: str
    features: np.ndarray
    y: np.ndarray
    intercept: bool
    closed_form: np.ndarray  # one weight for each of `columns`
    known_moments: Moments | None  # if the closed form needed them
    kept: list[int]  # where the features stand among the columns that were offered
    set_aside: dict[str, str]  # name: reason
    notes: list[str] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)  # line of the file: reason

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        y: np.ndarray,
        *,
        intercept: bool = True,
        name: str = "",
        feature_names: Sequence[str] | None = None,
        target_name: str = "y",
    ) -> "Problem":
        """Sets aside the columns that add nothing, so that w* is unique."""
        solution = solve(features, y, intercept, feature_names)
        problem = cls.solved(features, y, intercept, solution)
        return replace(problem, name=name, target_name=target_name)

    @classmethod
    def solved(
        cls, features: np.ndarray, y: np.ndarray, intercept: bool, solution: Solution
    ) -> "Problem":
        """With no name, from a solution that is already at hand."""
        return cls(
            name="",
            feature_names=solution.names,
            target_name="y",
            features=features[:, solution.kept] if solution.set_aside else features,
            y=y,
            intercept=intercept,
            closed_form=solution.w,
            known_moments=solution.moments,
            kept=solution.kept,
            set_aside=solution.set_aside,
        )

    @cached_property
    def moments(self) -> Moments:
        return self.known_moments or Moments.of(self.features, self.y, self.intercept)

    @property
    def columns(self) -> list[str]:
        return self.feature_names + ["intercept"] * self.intercept

    @cached_property
    def standard_errors(self) -> np.ndarray:
        """One for each of `columns`; NaN, if there are no more rows than columns."""
        return standard_errors(self.moments, self.closed_form)

    def design(self) -> np.ndarray:
        """A new X: the features, and then a column of ones if there is an intercept."""
        X = np.ones((len(self.y), len(self.columns)))
        X[:, : len(self.kept)] = self.features
        return X

    @property
    def typical_weights(self) -> np.ndarray:
        """For each column, the weight at which its term is as large as y."""
        *sizes, target = np.hypot(self.moments.means, self.moments.spreads)
        return (target or 1.0) / np.array(sizes + [1.0] * self.intercept)

    def digits(self, w: np.ndarray) -> float:
        """Correct digits of the worst coefficient, rounded down to a tenth.

        A zero is measured against its typical size.
        """
        exact, typical = np.abs(self.closed_form), self.typical_weights
        scale = np.where(exact > NEGLIGIBLE * typical, exact, typical)
        with np.errstate(all="ignore"):
            digits = -np.log10(np.max(np.abs(w - self.closed_form) / scale))
        return tenths(min(digits, MOST_DIGITS)) if digits > 0 else 0.0
