"""An input to try a gradient on, and what is true there."""

from dataclasses import dataclass, field

import numpy as np

from study.check.gradients.least_squares.bound import Magnitude

DTYPES = ("float64", "float32")
LIVE_ROWS = 8  # in a probe whose other rows are zeros, so that it is sharp at any size


@dataclass(frozen=True)
class Reference:
    """An exact value, and what rounding could do to it."""

    exact: np.ndarray  # of Fractions
    magnitude: Magnitude

    def times(self, factor: int) -> "Reference":
        return Reference(np.asarray(self.exact * factor), self.magnitude.times(factor))


@dataclass(frozen=True, eq=False)
class Probe:
    """A table, and the weights at which a gradient of least squares is tried on it."""

    name: str
    args: tuple[np.ndarray, ...]  # the first has a row for each example
    points: dict[str, np.ndarray]
    nothing_rounds: bool = False
    known: object = field(default=None, repr=False)  # whatever saves its loss's reference some work

    @property
    def shape(self) -> tuple[int, ...]:
        return self.args[0].shape

    @property
    def dtype(self) -> np.dtype:
        return self.args[0].dtype

    def rounded_to(self, dtype: str) -> list["Probe"]:
        """The probe with its numbers rounded, as a new exact problem; none, if they overflow."""
        if self.dtype == dtype:
            return [self]
        with np.errstate(over="ignore"):
            args = tuple(a.astype(dtype) for a in self.args)
            points = {name: w.astype(dtype) for name, w in self.points.items()}
        if not all(np.isfinite(a).all() for a in (*args, *points.values())):
            return []
        return [Probe(self.name, args, points, self.nothing_rounds)]
