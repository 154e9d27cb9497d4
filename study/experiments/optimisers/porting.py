"""Two optimisers as a port runs them: in float32, on a kernel in each library's own layout."""

from collections.abc import Iterator

import numpy as np

from study import SEED
from study.experiments.optimisers.running import OPTAX, TORCH, feed, in_precision, rule_of, shares
from study.results.float32 import Condition, Float32Trial
from study.results.optimisers import PortTrials

# A rate and a length at which a rule that caps the rate at 1/√t shows it.
TRIALS = PortTrials(kernel=(4, 2, 3, 5), rate=0.2, steps=60, offset=100, small=1e-5, within=1e-4)
TO_FLAX, TO_TORCH = (2, 3, 1, 0), (3, 2, 0, 1)


@in_precision("float32")
def in_float32(in_torch: str, in_optax: str) -> list[Float32Trial]:
    """A trial for each condition. Each side is handed the same gradients."""
    by_torch, by_optax = (
        rule_of(TORCH, in_torch, TRIALS.rate),
        rule_of(OPTAX, in_optax, TRIALS.rate),
    )
    trials = []
    for condition, start, gradients in _inputs():
        one = feed(TORCH, by_torch, gradients, start)
        laid_out = np.array([each.transpose(TO_FLAX) for each in (start, *gradients)])
        other = [w.transpose(TO_TORCH) for w in feed(OPTAX, by_optax, laid_out[1:], laid_out[0])]
        gap = _gap(one, np.array(other))
        trials.append(Float32Trial(condition, gap <= TRIALS.within, gap))
    return trials


def _inputs() -> Iterator[tuple[Condition, np.ndarray, np.ndarray]]:
    """The weights at the start, and a gradient for each step."""
    rng = np.random.default_rng(SEED)
    w = rng.standard_normal(TRIALS.kernel, np.float32)
    gradients = rng.standard_normal((TRIALS.steps, *TRIALS.kernel), np.float32)
    used = rng.random(gradients.shape) < 0.5
    used[:, 0] = False  # a channel that nothing depends on
    yield Condition.SHAPE, w, gradients
    yield Condition.OFFSET, w + TRIALS.offset, gradients
    yield Condition.MASK, w, gradients * used
    yield Condition.SMALL, w * TRIALS.small, gradients * TRIALS.small


def _gap(one: np.ndarray, other: np.ndarray) -> float:
    """Between the two paths' steps, as a share of the longest, beyond the weights' own rounding."""
    steps = np.diff(one, axis=0), np.diff(other, axis=0)
    rounding = np.spacing(np.maximum(abs(one), abs(other)))
    beyond = np.maximum(abs(steps[0] - steps[1]) - rounding[:-1] - rounding[1:], 0)
    return float(shares(beyond.max(), np.maximum(*map(abs, steps)).max()))
