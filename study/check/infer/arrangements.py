"""The usual shapes in which people hand a linear model its weights and its data."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from study.check.gradients.least_squares.probe import Probe
from study.check.infer.roles import Role

CLASSES = 4


class Ones(Enum):
    """Where the intercept's column of ones is."""

    IN_TABLE = ""  # or there is no intercept
    APART = "b"
    ADDED_FIRST = "first"
    ADDED_LAST = "last"


@dataclass(frozen=True)
class Arrangement:
    """Takes the study's own w, X and y, with any intercept last, to a function's shapes."""

    ones: Ones = Ones.IN_TABLE
    one_feature: bool = False
    w_column: bool = False
    y_column: bool = False
    transposed: bool = False  # an example in each column
    classes: bool = False  # a column of weights for each class

    def arguments(self, w: Any, X: Any, y: Any) -> dict[Role, Any]:
        """In any framework. They are views where they can be, so that writes to them show."""
        found = {Role.ROWS: len(y)}
        if self.ones is not Ones.IN_TABLE:
            X = X[:, :-1]
        if self.ones is Ones.APART:
            w, found[Role.BIAS] = w[:-1], w[-1]
        if self.ones is Ones.ADDED_FIRST:
            w = w[np.roll(np.arange(len(w)), 1)]
        if self.one_feature:
            X, w = X[:, 0], w if len(w) > 1 else w[0]
        w, y = w[:, None] if self.w_column else w, y[:, None] if self.y_column else y
        if self.transposed:
            X, y = X.T, y.T
        return found | {Role.WEIGHTS: w, Role.TABLE: X, Role.TARGET: y}

    def order(self, d: int) -> np.ndarray:
        """Where each of the study's weights is among the function's."""
        return np.roll(np.arange(d), -1 if self.ones is Ones.ADDED_FIRST else 0)

    def fitted(self, probe: Probe) -> Probe:
        """The probe with as many columns as the function takes, and the ones that it implies."""
        X, y = probe.args
        has_ones = X.shape[1] > 1 and (X[:, -1] == 1).all()
        columns = [0] if self.one_feature else list(range(X.shape[1] - has_ones))
        if self.ones is not Ones.IN_TABLE:
            X, columns = np.column_stack([X[:, columns], np.ones_like(y)]), [*columns, -1]
        elif self.one_feature:
            X = X[:, columns]
        else:
            return probe
        points = {name: w[columns] for name, w in probe.points.items()}
        return Probe(probe.name, (X, y), points, probe.nothing_rounds)


def arrangements(separate_bias: bool) -> list[Arrangement]:
    """The likeliest first."""
    kinds = [Ones.APART] if separate_bias else [Ones.IN_TABLE, Ones.ADDED_FIRST, Ones.ADDED_LAST]
    shapes = [
        Arrangement(),
        Arrangement(w_column=True, y_column=True),
        Arrangement(w_column=True),
        Arrangement(w_column=True, y_column=True, transposed=True),
        Arrangement(one_feature=True),
        Arrangement(y_column=True),
    ]
    found = [replace(shape, ones=ones) for shape in shapes for ones in kinds]
    return [*found, *(Arrangement(kinds[0], classes=True, y_column=wide) for wide in (False, True))]
