"""The three conventions of least squares, as three losses with one optimum."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from study.check.gradients.least_squares.bound import magnitudes
from study.check.gradients.least_squares.exact import SumOfSquares
from study.check.gradients.least_squares.gram import Gram
from study.check.gradients.least_squares.method import Method
from study.check.gradients.least_squares.probe import Probe, Reference
from study.errors import BadInput
from study.results.agreement import Quantity

References = list[dict[Quantity, Reference]]

_half_means: WeakKeyDictionary[Probe, References] = (
    WeakKeyDictionary()
)  # many methods try each probe


@dataclass(frozen=True)
class SquaredError:
    """One convention for the loss of least squares, such as half the mean."""

    name: str
    formula: str
    constant: int
    power: int  # of n

    def scale(self, n: int) -> int:
        """This loss as a multiple of mean(r²)/2."""
        return self.constant * n**self.power

    def references(self, probe: Probe) -> References:
        if probe not in _half_means:
            _half_means[probe] = _of_half_mean(probe)
        scale = self.scale(probe.shape[0])
        return [
            {q: reference.times(scale) for q, reference in at.items()} for at in _half_means[probe]
        ]


HALF_MEAN = SquaredError("half-mean", "mean(r²)/2", 1, 0)
MEAN = SquaredError("mean", "mean(r²)", 2, 0)
SUM = SquaredError("sum", "sum(r²)", 2, 1)
LOSSES = (HALF_MEAN, MEAN, SUM)


class Subject(NamedTuple):
    """A method, and the loss whose gradient it is meant to be."""

    method: Method
    loss: SquaredError = HALF_MEAN


def named(name: str) -> SquaredError:
    for loss in LOSSES:
        if loss.name == name:
            return loss
    names = ", ".join(loss.name for loss in LOSSES)
    raise BadInput(f"The loss must be one of {names}, not {name!r}.")


def _of_half_mean(probe: Probe) -> References:
    (X, y), points = probe.args, list(probe.points.values())
    squares = SumOfSquares(X, y, probe.known if isinstance(probe.known, Gram) else None)
    sizes = magnitudes(np.array(points), X, y)
    return [
        {
            Quantity.GRADIENT: Reference(exact.gradient, size.gradient),
            Quantity.LOSS: Reference(np.asarray(exact.loss), size.loss),
        }
        for exact, size in zip(map(squares.at, points), sizes, strict=True)
    ]
