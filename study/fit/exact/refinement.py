"""Solve in float64, correct with a sharper gradient, and prove the rounding.

Let C be the Gram matrix of the columns scaled to length 1, and M a computed inverse. If
α = ‖I − MC‖∞ < 1, then C is invertible and C⁻¹g = Mg + (I − MC)C⁻¹g, so the correction Mg is right
to within α/(1 − α) of its largest entry. With the error of g itself, that traps each coefficient in
an interval. If both ends round to the same float64, it is the one that exact arithmetic would give.
"""

import math
from collections.abc import Collection

import numpy as np

from study.fit.exact.floats import exact_products, rounded_sums
from study.fit.exact.rank import surely_independent
from study.fit.exact.sliced import DigitCounts, ResidualSize, Slicing
from study.fit.exact.survey import SLACK, Survey

# For each round, the most digits that are worth their cost, and the risk of needing another round
# that makes fewer good enough.
ROUNDS = ((4, 0.1), (8, 1e-3), (8, 1e-3), (8, 1e-3))


class NormalEquation:
    """For y on the other columns of a survey, but for those that are left out.

    Every vector has an entry for each column of the survey: 0 for y, and for those left out.
    """

    def __init__(self, A: Survey, left_out: Collection[int] = ()) -> None:
        self.A, unused = A, [*left_out, A.width - 1]
        self.columns = np.array([j for j in range(A.width - 1) if j not in left_out])
        cosines = A.cosines.copy()
        for j in unused:
            cosines[j], cosines[:, j], cosines[j, j] = 0, 0, 1
        try:
            self.inverse = np.linalg.inv(cosines)
        except np.linalg.LinAlgError:
            self.inverse = np.full_like(cosines, np.nan)
        defect = self.inverse @ cosines
        defect.flat[:: A.width + 1] -= 1
        self.per_length = 1 / A.lengths  # from columns of length 1 to those of A
        for j in unused:
            self.inverse[j], self.inverse[:, j], self.per_length[j] = 0, 0, 0
        self.sizes = np.abs(self.inverse)
        self.row_sums = self.sizes.sum(axis=1)
        self.norm = self.row_sums.max()
        self.alpha = np.abs(defect, defect).sum(axis=1).max() + A.width * A.blur * self.norm
        self.guess = self.inverse @ A.cosines[-1]  # for columns of length 1
        self.unexplained = A.cosines[-1, -1] - self.guess @ A.cosines[-1]  # of y's sum of squares

    def is_sound(self) -> bool:
        """Whether the inverse is good enough, and no column can be a rounded copy of others."""
        A, features = self.A, self.columns[self.A.ones :]
        if not self.alpha < 0.5:
            return False
        offsets = np.abs(A.origin * self.per_length)[features] * math.sqrt(len(A.y))
        return surely_independent(A.features, features - A.ones, 1 + offsets, 0.4 / self.norm)

    def solve(self) -> np.ndarray | None:
        """w* for these columns, the intercept last, if its rounding can be proved."""
        A, per_length = self.A, self.per_length
        v = (self.guess * per_length * A.lengths[-1])[None]  # it gains a row with each step
        v[0, -1] = -1
        w = self._weights(v[0], A.origin)
        r = ResidualSize(math.sqrt(abs(self.unexplained)) * A.lengths[-1])
        # How far the solution moves with each of the three errors of the sliced product.
        per_residual = np.sqrt(self.sizes.diagonal() + 2 * self.alpha * self.norm)
        moves = np.array([per_residual, self.row_sums, self.sizes @ per_length])
        for most, risk in ROUNDS:
            slicing = Slicing(A, v)
            risks = self._radii(moves) @ (1 / np.spacing(np.abs(w)))
            counts = _fewest_digits(slicing, r, (risks / risk).tolist(), most)
            product, r = slicing.product(counts)
            gradient = rounded_sums(product) * per_length
            step = self.inverse @ gradient
            error = slicing.errors(counts, r) @ moves + A.blur * (self.sizes @ np.abs(gradient))
            error += 2 * self.alpha * (np.abs(step) + error).max()
            v = np.concatenate([v, [-step * per_length]])
            low, w = self._ends(v, SLACK**2 * self._radii(error))
            if (low == w).all():
                w[: len(self.columns) - A.ones] *= A.scales[self.columns[A.ones :]]
                return w / A.scales[-1]
            if (low * w <= 0).any():
                break  # perhaps a true zero, which no interval settles
        return None

    def _weights(self, v: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Up to their scales. The intercept goes last, and is the prediction at the origin."""
        if not self.A.ones:
            return v[..., self.columns]
        return np.concatenate([v[..., self.columns[1:]], v @ origin[:, None]], axis=-1)

    def _radii(self, error: np.ndarray) -> np.ndarray:
        """Of the weights, for this error in the solution for columns of length 1."""
        return self._weights(error * self.per_length, np.abs(self.A.origin))

    def _ends(self, v: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """The lower and the upper ends of the intervals, each rounded once."""
        terms = v.T[self.columns[self.A.ones :]].tolist()
        if self.A.ones:
            terms.append(exact_products(self.A.origin, v))
        intervals = zip(terms, radii.tolist(), strict=True)
        return np.array([(math.fsum([*t, -r]), math.fsum([*t, r])) for t, r in intervals]).T


def _fewest_digits(slicing: Slicing, r: ResidualSize, costs: list[float], most: int) -> DigitCounts:
    """Adds digits until each error, times its cost, is under 1."""
    counts = DigitCounts(2, 2)
    while True:
        errors = zip(slicing.errors(counts, r), costs, strict=True)
        of_v, *of_r = (error * cost for error, cost in errors)
        if of_v > 1 and counts.v < most:
            counts = DigitCounts(counts.v + 1, counts.r)
        elif sum(of_r) > 1 and counts.r < most:
            counts = DigitCounts(counts.v, counts.r + 1)
        else:
            return counts
