"""A quick look at a point of ours, which tells whether a replay there could show anything."""

from enum import Enum, auto

import numpy as np

from study.check.gradients.by_differences.directions import directions, random_moves
from study.check.gradients.by_differences.slopes import QUICK_STEP, RealFunction
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Point
from study.check.running.trees import length
from study.check.tolerances import BLUNT_SLOPE, SAME_SLOPE

# A wider step rises above rounding, and a narrower one finds a smooth stretch among many corners.
STEPS = QUICK_STEP, 16 * QUICK_STEP, QUICK_STEP / 64


class Look(Enum):
    RIGHT = auto()  # to SAME_SLOPE in each array: a hundredth of any gap that could fail there
    BLANK = auto()  # the function has no slope there, or none but zero
    ODD = auto()


def look_at(claim: Claim, point: Point) -> Look:
    """How the real gradient compares with one difference of the real function."""
    results, gradient = claim.returned(point)
    if np.isnan(results).any():
        return Look.BLANK
    if results.shape != point.weights.shape or not np.isfinite(gradient).all():
        return Look.ODD
    function = RealFunction(claim, point, widen=False)
    moves = random_moves(claim, point, gradient, length(results * point.weights))
    for _, direction in directions(claim, moves, gradient, groups=1):
        claimed, usual = direction.slope_of(gradient), direction.usual_slope_of(gradient)
        slopes = (function.difference(direction, step) for step in STEPS)
        if not any(abs(slope - claimed) <= SAME_SLOPE * usual for slope in slopes):
            if claim.flat(point).any():  # a corner there is near the point, and not on it
                return Look.ODD
            ahead, behind = (function.one_sided(direction, k * QUICK_STEP) for k in (1, -1))
            is_kink = abs(ahead - behind) > BLUNT_SLOPE * max(abs(ahead), abs(behind), usual)
            return Look.BLANK if is_kink else Look.ODD
    return Look.RIGHT if gradient.any() else Look.BLANK
