"""How far rounding alone can take a computed loss or gradient. Each check is held to this.

For any order of summation, with or without fused multiply-adds, and for the Gram form too,

    |ĝ − g| ≤ γₖ·|X|ᵀ(|X||w| + |y|)/n,    γₖ = ku/(1 − ku),

where u is the unit roundoff and k counts the roundings that one term can pass through (Higham,
Accuracy and Stability of Numerical Algorithms, chapter 3). Rows of zeros add no rounding.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

# Beyond the two sums: subtracting y, 1/n and the product with it, the ½ and its 2, a convention's
# factor, rounding the reference, and taking the difference from it.
SPARE_ROUNDINGS = 8
TF32_ROUNDOFF = 2.0**-10  # ten bits of fraction, which hardware may truncate to
BLOCK_ENTRIES = 2**17


def gamma(k: int, dtype: Any) -> float:
    """Higham's γₖ: the most that k roundings in a row change a number by, as a share of it."""
    ku = k * float(np.finfo(dtype).eps) / 2
    return ku / (1 - ku) if ku < 1 else np.inf


@dataclass(frozen=True)
class Magnitude:
    """What a sum would come to if nothing cancelled, and how often its terms are rounded."""

    size: np.ndarray
    roundings: int
    underflow: np.ndarray  # what flushing subnormals to zero can cost, in smallest normal numbers
    peak: float  # no intermediate value is larger

    def times(self, factor: int) -> "Magnitude":
        with np.errstate(over="ignore"):
            return replace(self, size=self.size * factor, underflow=self.underflow * factor)

    def bound(self, dtype: Any) -> np.ndarray:
        """Infinite where right code may overflow, since nothing can be promised there."""
        info = np.finfo(dtype)
        if not self.peak < float(info.max) / 8:
            return np.full(np.shape(self.size), np.inf)
        size = self.size * (1 + gamma(2 * self.roundings, np.float64))  # it was rounded too
        return gamma(self.roundings, dtype) * size + float(info.tiny) * self.underflow

    def bound_with_tf32(self) -> np.ndarray:
        """Float32 sums, with both factors of both products first cut to TF32."""
        return self.bound(np.float32) + ((1 + TF32_ROUNDOFF) ** 4 - 1) * self.size


class Magnitudes(NamedTuple):
    gradient: Magnitude
    loss: Magnitude


@np.errstate(over="ignore", invalid="ignore")
def magnitudes(points: np.ndarray, X: np.ndarray, y: np.ndarray) -> list[Magnitudes]:
    """For each row w of `points`, the magnitudes of the loss and of the gradient."""
    (n, d), W = X.shape, np.abs(points, dtype=np.float64).T
    products, squares = np.zeros(W.shape), np.zeros(len(points))
    column_sums, live = np.zeros(d), 0
    step = max(1, BLOCK_ENTRIES // d)
    for start in range(0, n, step):
        A, b = (np.abs(a[start : start + step], dtype=np.float64) for a in (X, y))
        residuals = A @ W + b[:, None]
        products += A.T @ residuals
        squares += np.einsum("ik,ik->k", residuals, residuals)
        column_sums += np.ones(len(A)) @ A
        live += int(np.count_nonzero(A @ np.ones(d) + b))

    def at(w: np.ndarray, product: np.ndarray, square: float) -> Magnitudes:
        k = live + d + SPARE_ROUNDINGS
        # A flushed value is then multiplied by a weight, an entry of X or a residual, at most.
        reach = 1 + w.sum() + column_sums.max() + np.sqrt(square)
        lost = 2.0 * (n + d + SPARE_ROUNDINGS) * (1 + column_sums / n)
        peak = max(product.max(), square, column_sums.max() ** 2, w.max())
        return Magnitudes(
            Magnitude(product / n, k, lost * reach, peak),
            Magnitude(np.array(square / (2 * n)), k + d, lost.max() * reach**2, peak),
        )

    return [at(*each) for each in zip(W.T, products.T, squares, strict=True)]
