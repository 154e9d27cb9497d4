"""What `assert_same` says of two functions, as the record holds it."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
import torch

from study.check.ports.compare import compare as verdict_of_assert_same
from study.results.layers import LayerMatch


class Undecided(Exception):
    """The verdict is neither that the two are the same nor that they differ."""


@dataclass(frozen=True)
class PairFinding:
    match: LayerMatch
    shapes: list[tuple[int, ...]]
    digits: int | None = None
    gap: float | None = None


def compare(in_jax: Callable, in_torch: Callable, x: np.ndarray, with_slopes: bool) -> PairFinding:
    """Raises `Undecided` rather than call two functions the same on less than was asked."""
    verdict = verdict_of_assert_same(in_jax, in_torch, x, gradients=with_slopes)
    # Only now, as a call of ours moves a batch norm's running averages.
    shapes = [jax.eval_shape(in_jax, x).shape, tuple(in_torch(torch.tensor(x)).shape)]
    if shapes[0] != shapes[1]:
        return PairFinding(LayerMatch.OTHER_SHAPE, shapes)
    if verdict.differences:
        values_differ = not all(each.in_gradient for each in verdict.differences)
        return PairFinding(LayerMatch.DIFFERENT, shapes, gap=verdict.gap if values_differ else None)
    if not verdict.passed or (with_slopes and verdict.gradient_gap is None):
        raise Undecided(str(verdict))
    return PairFinding(LayerMatch.SAME, shapes, int(verdict.digits or 0))
