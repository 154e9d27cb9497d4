"""A problem in the units where descent works, and the way back to the original ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from study.check.gradients.least_squares.bound import magnitudes
from study.fit.descent.forecast import Curvature
from study.fit.descent.optimisers import EPSILON
from study.fit.problem import Problem


@dataclass(frozen=True)
class Landscape:
    """Data to descend on, with what is known about its loss beforehand."""

    X: np.ndarray
    y: np.ndarray
    optimum: np.ndarray
    curvature: Curvature
    unit: float  # distances are shares of this
    scale: float = 1  # the loss is this multiple of mean(r²)/2

    @classmethod
    def raw(cls, problem: Problem) -> "Landscape":
        optimum, curvature = problem.closed_form, Curvature.raw(problem.moments)
        return cls(problem.design(), problem.y, optimum, curvature, _length(optimum) or 1.0)

    def times(self, factor: float) -> "Landscape":
        """For a multiple of the loss, which has the same optimum and another curvature."""
        if factor == 1:
            return self
        return replace(self, curvature=self.curvature.times(factor), scale=self.scale * factor)

    def distance(self, w: np.ndarray) -> float:
        return _length(w - self.optimum) / self.unit

    def steps_needed(self, rate: float, start: np.ndarray, distance: float) -> float:
        return self.curvature.steps_needed(rate, (start - self.optimum) / self.unit, distance)

    @cached_property
    def rounding_floor(self) -> float:
        """The distance within which rounding can hide the slope: the gradient's bound over λmin.

        Twice that, since standardising and each step round as well; and never under the last digit,
        where every run stops.
        """
        (at_optimum,) = magnitudes(self.optimum[None], self.X, self.y)
        noise = self.scale * _length(at_optimum.gradient.bound(np.float64))
        with np.errstate(divide="ignore", over="ignore"):
            return float(2 * noise / self.curvature.eigenvalues[0] / self.unit) + EPSILON


def standardise(problem: Problem) -> Landscape:
    """Every feature, and y, with mean 0 and spread 1. Without an intercept they are only scaled."""
    d, means, spreads = problem.moments.d, problem.moments.means, _spreads(problem)
    X, y = problem.design(), problem.y.astype(np.float64)
    for columns, which in ((X[:, :d], slice(d)), (y, d)):
        columns -= means[which]
        columns /= spreads[which]
        if problem.intercept:  # a huge offset's own rounding is left over
            columns -= columns.mean(axis=0)
    optimum = np.zeros(X.shape[1])
    optimum[:d] = problem.closed_form[:d] * spreads[:d] / spreads[d]
    curvature = Curvature.standardised(problem.moments)
    return Landscape(X, y, optimum, curvature, max(_length(optimum), 1.0))


def in_original_units(problem: Problem, v: np.ndarray) -> np.ndarray:
    d, means, spreads = problem.moments.d, problem.moments.means, _spreads(problem)
    w = v[:d] * spreads[d] / spreads[:d]
    return np.append(w, means[d] + v[d:] * spreads[d] - w @ means[:d])


def _spreads(problem: Problem) -> np.ndarray:
    spreads = problem.moments.spreads
    return np.where(spreads > 0, spreads, 1.0)  # a constant target has none


def _length(vector: np.ndarray) -> float:
    return float(np.hypot.reduce(vector, initial=0.0))  # squares would overflow on the way to 1e308
