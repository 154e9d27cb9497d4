"""A least-squares problem with one solution: its columns, its target and its closed form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from study.errors import BadInput
from study.fit.exact.closed_form import closed_form
from study.fit.exact.moments import Moments
from study.fit.exact.rank import redundant_columns
from study.fit.exact.refinement import refined_closed_form
from study.fit.exact.uncertainty import standard_errors
from study.text import tenths

MOST_FEATURES = 1000
MOST_DIGITS = 15.0  # that float64 always holds, and where NIST stops counting
NEGLIGIBLE = 1e-13  # a term this small beside y is the rounding of the data, in place of a zero


def refuse_too_many(features: int) -> None:
    if features > MOST_FEATURES:
        raise BadInput(f"There are {features:,} features, and the limit is {MOST_FEATURES:,}.")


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
        d = features.shape[1]
        refuse_too_many(d)
        names = [f"x{j}" for j in range(d)] if feature_names is None else list(feature_names)
        moments, kept, set_aside = None, list(range(d)), dict[str, str]()
        w = refined_closed_form(features, y, intercept)
        if w is None:
            offered = Moments.of(features, y, intercept)
            redundant = redundant_columns(features, y, offered)
            kept = [j for j in kept if j not in redundant]
            set_aside = {
                names[j]: _reason(j, [names[k] for k in sources], kept, offered)
                for j, sources in redundant.items()
            }
            moments = offered.keeping(kept)
            w = closed_form(moments) if kept or intercept else np.zeros(0)
        return cls(
            name=name,
            feature_names=[names[j] for j in kept],
            target_name=target_name,
            features=features[:, kept] if set_aside else features,
            y=y,
            intercept=intercept,
            closed_form=w,
            known_moments=moments,
            kept=kept,
            set_aside=set_aside,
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


def _reason(j: int, sources: list[str], kept: list[int], moments: Moments) -> str:
    if not sources and moments.spreads[j] == 0:
        return "constant" if moments.intercept else "all zeros"
    if sum(k < j for k in kept) + moments.intercept >= moments.n:
        return f"more columns than rows: the earlier ones already fit all {moments.n}"
    if not sources:
        return "constant, up to rounding"
    return "reproduced by " + ", ".join(sources)
