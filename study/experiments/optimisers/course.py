"""The one problem that every optimiser is set, and the gradients that they are all handed."""

from dataclasses import dataclass

import numpy as np

from study.fit.descent.landscape import standardise
from study.fit.descent.optimisers import gradient_descent
from study.fit.problem import Problem

RATE = 0.01
SHARED_STEPS = 100
# Each weight's shared gradients are multiplied by one of these. An ε shows only on small
# gradients, and a division by zero only on a weight that the loss doesn't depend on.
SIZES = np.array([1, 1, 1, 1, 1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 0])


@dataclass(frozen=True)
class Course:
    """Least squares on standardised data, where the gradient is Hw − b.

    The intercept is left out: it is 0 from the start, so its gradient is nothing but rounding, and
    a rule that divides a gradient by its own size would blow that up into whole steps.
    """

    hessian: np.ndarray
    b: np.ndarray  # Xᵀy/n
    optimum: np.ndarray
    rate_limit: float  # of plain descent
    flattest: float  # the least eigenvalue of H

    @classmethod
    def of(cls, problem: Problem) -> "Course":
        landscape, d = standardise(problem), len(problem.feature_names)
        curvature, b = landscape.curvature, landscape.y @ landscape.X / len(landscape.y)
        hessian, optimum = curvature.hessian[:d, :d], landscape.optimum[:d]
        return cls(hessian, b[:d], optimum, curvature.rate_limit, float(curvature.eigenvalues[0]))

    @property
    def start(self) -> np.ndarray:
        return np.zeros_like(self.optimum)

    def gradient(self, w: np.ndarray) -> np.ndarray:
        """At one point, or at each row of a path."""
        return w @ self.hessian - self.b

    def distance(self, w: np.ndarray) -> np.ndarray:
        """From w*, as a share of its length: of one point, or of each row of a path."""
        return np.linalg.norm(w - self.optimum, axis=-1) / np.linalg.norm(self.optimum)

    def shared_gradients(self) -> np.ndarray:
        """Those that plain descent meets near its limit, where they change sign and then fade.

        Left to find their own gradients, two optimisers that differ in the last bit would meet
        different ones, and some rules magnify that without limit. Handed these, they can't.
        """
        path = gradient_descent(self.gradient, self.start, 0.95 * self.rate_limit, SHARED_STEPS)
        return self.gradient(np.array(list(path))) * SIZES
