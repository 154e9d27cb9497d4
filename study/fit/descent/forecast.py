"""What descent will do, from the eigenvalues of the Hessian H = XᵀX/n, before it runs.

A step multiplies the error's part along eigenvector i by 1 − rate·λᵢ.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import flint
import numpy as np

from study.check.exact.precision import working_precision
from study.fit.exact.moments import Moments

INVERSE_BITS = 512


@dataclass(frozen=True)
class Curvature:
    hessian: np.ndarray
    eigenvalues: np.ndarray  # rising
    eigenvectors: np.ndarray

    @classmethod
    def raw(cls, moments: Moments) -> "Curvature":
        with working_precision(64):
            return cls._of(_floats(moments.exact_hessian()), moments.exact_hessian)

    @classmethod
    def standardised(cls, moments: Moments) -> "Curvature":
        """The correlations; the ones are at right angles to centred columns."""
        hessian = np.eye(moments.d + moments.intercept)
        hessian[: moments.d, : moments.d] = moments.correlations
        return cls._of(hessian, moments.exact_correlations)

    @classmethod
    def _of(cls, hessian: np.ndarray, exact: Callable[[], flint.arb_mat]) -> "Curvature":
        values, vectors = np.linalg.eigh(hessian)
        if values[0] < 1e-10 * values[-1]:  # lost in the rounding of λmax: it is 1/λmax of H⁻¹
            with working_precision(INVERSE_BITS):
                matrix = exact()
                identity = flint.arb_mat(np.eye(matrix.nrows()).tolist())
                inverse = _floats(matrix.solve(identity, algorithm="approx"))
            values[0] = 1 / np.linalg.eigvalsh(inverse)[-1] if np.isfinite(inverse).all() else 0
        return cls(hessian, np.maximum(values, values[0]), vectors)

    def times(self, factor: float) -> "Curvature":
        return Curvature(self.hessian * factor, self.eigenvalues * factor, self.eigenvectors)

    @property
    def condition(self) -> float:
        smallest, largest = map(float, self.eigenvalues[[0, -1]])
        return largest / smallest if smallest else math.inf

    @property
    def rate_limit(self) -> float:
        return float(2 / self.eigenvalues[-1])

    @property
    def best_rate(self) -> float:
        return float(2 / (self.eigenvalues[-1] + self.eigenvalues[0]))

    def steps_needed(self, rate: float, error: np.ndarray, distance: float) -> float:
        """To bring the length of `error` down to `distance`; infinite at an unstable rate."""
        if rate > self.best_rate and rate >= self.rate_limit:
            return math.inf
        shrink = np.minimum(rate * self.eigenvalues, 2 - rate * self.eigenvalues)
        if rate <= self.best_rate:  # no part is slower than the flattest, whatever rounding says
            shrink = shrink.clip(shrink[0])
        with np.errstate(divide="ignore"):
            decay = np.log1p(-shrink)
        parts = self.eigenvectors.T @ error

        def arrived(steps: float) -> bool:
            return math.hypot(*(parts * np.exp(steps * decay) if steps else parts)) <= distance

        doublings = bisect_left(range(1000), True, key=lambda k: arrived(2.0**k))
        if doublings == 1000:
            return math.inf
        unit = 2.0 ** max(0, doublings - 40)  # a count past 2⁴⁰ needs no more digits than that
        return unit * bisect_left(range(2**40), True, key=lambda k: arrived(k * unit))


def _floats(matrix: flint.arb_mat) -> np.ndarray:
    return np.array(matrix.tolist(), np.float64)
