"""What the exact Gram matrix says about a table: means, spreads, correlations and curvature."""

import math
from dataclasses import dataclass
from functools import cached_property

import flint
import numpy as np

from study.check.gradients.least_squares.gram import Gram, gram


@dataclass(frozen=True)
class Moments:
    """The exact sums of products of the columns [features, ones, target]."""

    gram: Gram
    n: int
    intercept: bool

    @classmethod
    def of(cls, features: np.ndarray, y: np.ndarray, intercept: bool) -> "Moments":
        ones = np.broadcast_to(1.0, (len(y), 1))
        d = features.shape[1]  # the ones go in last, where their one slice splits no run of others
        return cls(gram(features, y[:, None], ones).of([*range(d), d + 1, d]), len(y), intercept)

    def keeping(self, features: list[int]) -> "Moments":
        if len(features) == self.d:
            return self
        return Moments(self.gram.of([*features, self.d, self.d + 1]), self.n, self.intercept)

    @property
    def d(self) -> int:
        return len(self.gram.exponents) - 2

    @property
    def design(self) -> Gram:
        """The Gram matrix of [X, y], where X has the ones if there is an intercept."""
        return self.gram if self.intercept else self._without_ones

    @cached_property
    def _without_ones(self) -> Gram:
        return self.gram.of([*range(self.d), self.d + 1])

    @cached_property
    def sums(self) -> np.ndarray:
        """Σ of each of [features, target] in its own unit; zeros, if nothing is to be centred."""
        with_ones = np.delete(self.gram.integers[self.d], self.d)
        return (with_ones >> -int(self.gram.exponents[self.d])) * int(self.intercept)

    @cached_property
    def centred(self) -> Gram:
        """n times the Gram matrix of [features, target] after centring."""
        raw = self._without_ones
        return Gram(raw.integers * self.n - np.outer(self.sums, self.sums), raw.exponents)

    @cached_property
    def means(self) -> np.ndarray:
        return self._per_row(self.sums, extra_bits=0)

    @cached_property
    def spreads(self) -> np.ndarray:
        """The root mean square of each of [features, target] after centring."""
        roots = [math.isqrt(square << 128) for square in self.centred.integers.diagonal()]
        return self._per_row(np.array(roots, object), extra_bits=64)

    def _per_row(self, totals: np.ndarray, extra_bits: int) -> np.ndarray:
        pairs = zip(totals, (self.centred.exponents - extra_bits).tolist(), strict=True)
        return np.array([(total << max(e, 0)) / (self.n << max(-e, 0)) for total, e in pairs])

    @cached_property
    def correlations(self) -> np.ndarray:
        """Of the features, each right to a few roundings. A constant feature has zeros."""
        products = self.centred.integers[:-1, :-1]
        units = np.array(
            [1 << (square.bit_length() // 2) for square in products.diagonal()], object
        )
        scaled = (products / np.outer(units, units)).astype(np.float64)
        norms = np.sqrt(np.where(scaled.diagonal() > 0, scaled.diagonal(), 1))
        return scaled / np.outer(norms, norms)

    @cached_property
    def least_correlation(self) -> float:
        """A lower bound on the smallest eigenvalue of `correlations`; 0 if float64 can't tell.

        Rounding the entries, and LAPACK's backward error, move an eigenvalue by a small multiple
        of d²·u (Weyl). The margin is a hundred times that.
        """
        smallest = np.linalg.eigvalsh(self.correlations).min(initial=1.0)
        return max(0.0, float(smallest) - 100 * self.d**2 * 2.0**-53)

    def exact_correlations(self, with_target: bool = False) -> flint.arb_mat:
        """`correlations` at FLINT's working precision."""
        products = self.centred.integers if with_target else self.centred.integers[:-1, :-1]
        scales = np.array([flint.arb(square or 1).rsqrt() for square in products.diagonal()])
        return flint.arb_mat((products * np.outer(scales, scales)).tolist())

    def exact_hessian(self) -> flint.arb_mat:
        """XᵀX/n on the raw columns, at FLINT's working precision."""
        units = np.array([flint.arb(2) ** e for e in self.design.exponents[:-1].tolist()])
        return (
            flint.arb_mat((self.design.integers[:-1, :-1] * np.outer(units, units)).tolist())
            / self.n
        )
