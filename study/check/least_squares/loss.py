"""The three conventions of least squares, as three losses with one optimum."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from study.check.frameworks.method import Method
from study.check.least_squares import diagnoses
from study.check.least_squares.bound import magnitudes
from study.check.least_squares.diagnosis import Hypothesis
from study.check.least_squares.exact import SumOfSquares
from study.check.least_squares.gram import Gram
from study.check.least_squares.probe import Probe, Truth
from study.errors import BadInput
from study.results.agreement import Quantity

Truths = list[dict[Quantity, Truth]]

_half_means: WeakKeyDictionary[Probe, Truths] = WeakKeyDictionary()  # many methods try each probe


@dataclass(frozen=True)
class SquaredError:
    name: str
    formula: str
    constant: int
    power: int  # of n
    arguments: tuple[str, ...] = ("w", "X", "y")

    def scale(self, n: int) -> int:
        """This loss as a multiple of mean(r²)/2."""
        return self.constant * n**self.power

    def truths(self, probe: Probe) -> Truths:
        if probe not in _half_means:
            _half_means[probe] = _of_half_mean(probe)
        scale = self.scale(probe.shape[0])
        return [{q: truth.times(scale) for q, truth in at.items()} for at in _half_means[probe]]

    def hypotheses(self) -> tuple[Hypothesis, ...]:
        return diagnoses.hypotheses(self.scale)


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


def _of_half_mean(probe: Probe) -> Truths:
    (X, y), points = probe.args, list(probe.points.values())
    squares = SumOfSquares(X, y, probe.known if isinstance(probe.known, Gram) else None)
    sizes = magnitudes(np.array(points), X, y)
    return [
        {
            Quantity.GRADIENT: Truth(exact.gradient, size.gradient),
            Quantity.LOSS: Truth(np.asarray(exact.loss), size.loss),
        }
        for exact, size in zip(map(squares.at, points), sizes, strict=True)
    ]
