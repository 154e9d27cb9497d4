"""The exact loss at w, and the exact gradient from the loss alone.

L is quadratic, so the central difference (L(w + h·eⱼ) − L(w − h·eⱼ)) / 2h is its slope for any h.
No derivative is taken here, and the reference cannot share a mistake with the formula it checks.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from study.check.gradients.least_squares.gram import Gram, as_integers, gram

FEW_ROWS = 16  # up to here it is quicker to square the residuals than to form the Gram matrix


@dataclass(frozen=True)
class Exact:
    """The loss and the gradient as fractions, to be rounded once by whoever needs a float."""

    loss: Fraction
    gradient: np.ndarray  # of Fractions


class SumOfSquares:
    """S(v) = ‖Av‖² in whole numbers, for A = [X, y]. At v = (w, −1) it is 2n·L(w)."""

    def __init__(self, X: np.ndarray, y: np.ndarray, known: Gram | None = None) -> None:
        self.n = len(y)
        self.gram = known
        if known is None:
            live = X.any(axis=1) | (y != 0)
            if live.sum() <= FEW_ROWS:
                self.rows, exponent = as_integers(np.column_stack([X[live], y[live]]))
                self.exponents = np.full(X.shape[1] + 1, exponent)
                return
            known = self.gram = gram(X, y[:, None], threaded=False)
        self.exponents = known.exponents

    def at(self, w: np.ndarray) -> Exact:
        v, exponent = as_integers(np.append(w, -1.0))
        lowest = int(self.exponents.min())
        shifts = (self.exponents - lowest).astype(object)
        here, ahead, behind = self._around(v << shifts)
        unit = Fraction(2) ** (exponent + lowest)  # of a residual
        steps = Fraction(2) ** exponent / (1 << shifts)  # what a step of 1 in v is to w
        to_loss = unit**2 / (2 * self.n)
        return Exact(here * to_loss, ((ahead - behind) * to_loss / (2 * steps))[:-1])

    def _around(self, v: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        """S at v, at each v + eⱼ and at each v − eⱼ."""
        if self.gram is None:
            r = (self.rows @ v)[:, None]
            ahead, behind = (((r + sign * self.rows) ** 2).sum(axis=0) for sign in (1, -1))
            return (r**2).sum(), ahead, behind
        G = self.gram.integers
        vG = v @ G
        here = vG @ v  # and (v ± eⱼ)ᵀG(v ± eⱼ), multiplied out, has these four terms
        return here, here + vG + vG + G.diagonal(), here - vG - vG + G.diagonal()
