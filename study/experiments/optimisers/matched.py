"""With matched settings, do the rules by hand, Optax and PyTorch take the same steps?

All three are handed the same gradients, so only rounding may come between them. As in any sum,

    |ŵ − w| ≤ γₖ·W,

where W is what the weight would have come to if nothing had cancelled, and k counts the roundings
that one term can pass through. Each of these rules divides by something that depends only on g², so
W needs no formula of its own: it is the size of the same rule's weight when it is handed |g|.
"""

import inspect
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from study.check.gradients.least_squares.bound import gamma
from study.experiments.models.blame import Broken, blaming
from study.experiments.optimisers.course import RATE
from study.experiments.optimisers.running import BY_HAND, OPTAX, TORCH, feed, shares
from study.results.optimisers import MatchedSteps
from study.text import number

WAYS = (BY_HAND, OPTAX, TORCH)
# None of these is a library's default, so a setting that isn't passed on shows.
BETA1, BETA2, EPS, DECAY = 0.8, 0.98, 1e-6, 0.1
SETTINGS = {
    "Momentum": {"rate": RATE, "beta": BETA1},
    "Adagrad": {"rate": RATE, "eps": EPS},
    "RMSprop": {"rate": RATE, "beta": BETA2, "eps": EPS},
    "Adam": {"rate": RATE, "beta1": BETA1, "beta2": BETA2, "eps": EPS},
    "AdamW": {"rate": RATE, "beta1": BETA1, "beta2": BETA2, "eps": EPS, "decay": DECAY},
}

# The roundings are counted for AdamW, which has the most. In every step, a term passes through five
# in the mean of g (as PyTorch's `lerp` has it), one in the root of the mean of g², and three in w.
ROUNDINGS_PER_STEP = 9
# These come once: squaring, the root, adding ε, the divisions, and the products with the rate.
SPARE_ROUNDINGS = 16
# The power in 1 − βᵗ may be off by two roundings, which the subtraction magnifies by 1/(1 − β).
BIAS_ROUNDINGS = round(2 / (1 - BETA1) + 2 / (1 - BETA2))


@dataclass(frozen=True)
class Footprints:
    """One implementation's weights after each step, and their sizes if nothing had cancelled."""

    path: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class StepGaps:
    """Between two implementations, with a row for each step and a column for each weight."""

    found: np.ndarray
    sizes: np.ndarray
    bound: np.ndarray  # as a share of the sizes

    @classmethod
    def between(cls, one: Footprints, other: Footprints) -> "StepGaps":
        """Either may be off by its bound. The smaller size counts, so a fault can't widen it."""
        once = SPARE_ROUNDINGS + BIAS_ROUNDINGS
        roundings = [ROUNDINGS_PER_STEP * step + once for step in range(len(one.path))]
        bound = np.array([[2 * gamma(k, np.float64)] for k in roundings])
        return cls(np.abs(one.path - other.path), np.fmin(one.sizes, other.sizes), bound)

    @property
    def shares_of_bound(self) -> np.ndarray:
        return shares(self.found, self.bound * self.sizes)

    def first_excess(self) -> str:
        step, weight = np.argwhere(self.shares_of_bound > 1)[0]
        found, allowed = self.found[step, weight], (self.bound * self.sizes)[step, weight]
        if not np.isfinite(found):
            return f"at step {step} a weight is no longer a finite number."
        return (
            f"at step {step} a weight is {number(found, 2)} away from the others', "
            f"and rounding explains only {number(allowed, 2)}."
        )


@np.errstate(all="ignore")
def check(name: str, gradients: np.ndarray) -> MatchedSteps:
    settings, sources, faults, footprints = SETTINGS[name], {}, {}, {}
    both = np.stack([gradients, np.abs(gradients)], axis=1)  # no weight affects another
    for way in WAYS:
        try:
            with blaming(way):
                function = way.function(name.lower())
                sources[way.name] = inspect.getsource(function)
                path = feed(way, partial(function, **settings), both)
                footprints[way.name] = Footprints(path[:, 0], np.abs(path[:, 1]))
        except Broken as broken:
            faults[way.name] = broken.args[1]
    pairs = {
        (one, other): StepGaps.between(footprints[one], footprints[other])
        for one, other in combinations(footprints, 2)
    }
    return MatchedSteps(
        name=name,
        settings=settings,
        sources=sources,
        faults=faults | _odd_ones_out(pairs),
        gap=_largest(shares(gaps.found, gaps.sizes) for gaps in pairs.values()),
        share_of_bound=_largest(gaps.shares_of_bound for gaps in pairs.values()),
        bound=_largest(gaps.bound for gaps in pairs.values()),
    )


def _odd_ones_out(pairs: dict[tuple[str, str], StepGaps]) -> dict[str, str]:
    """The blame goes to whichever implementations disagree with the most others."""
    apart = {pair: gaps for pair, gaps in pairs.items() if gaps.shares_of_bound.max() > 1}
    quarrels = Counter(method for pair in apart for method in pair)
    return {
        method: gaps.first_excess()
        for pair, gaps in apart.items()
        for method in pair
        if quarrels[method] == max(quarrels.values())
    }


def _largest(arrays: Iterable[np.ndarray]) -> float:
    """NaN, if too few implementations ran for any two to be compared."""
    return max((float(array.max()) for array in arrays), default=np.nan)
