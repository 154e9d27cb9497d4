"""Whether a function is smooth where eigenvalues meet. A matrix's exponential is, and λₘᵢₙ is not.

The point itself can't be replayed, so the true gradient is taken from several sides of it.
"""

import numpy as np

from study import SEED
from study.check.claim import Claim
from study.check.differences import random_moves
from study.check.exact.derivative import conventions
from study.check.exact.evaluation import Assumptions
from study.check.finding import Finding, Point
from study.check.margins import KINK_MARGIN, SHARP
from study.check.replay import replay_function
from study.check.trees import as_real, length
from study.errors import CallFailed, Unreplayable

STEP = 2.0**-30  # as a share of the values: enough for a float64 kernel to tell the vectors apart


def is_kink(claim: Claim, finding: Finding, size: float) -> bool:
    """Whether the slopes around the point differ, beside a gradient's `size` or its error."""
    moves = STEP * random_moves(claim, finding.point).astype(float)
    # The middle one of three equal eigenvalues has the same slope on opposite sides.
    across = moves * np.random.default_rng([SEED, 1]).uniform(-1, 1, len(moves))
    try:
        first, *others = (_slopes(claim, finding.point, each) for each in (moves, -moves, across))
    except (CallFailed, Unreplayable):
        return True
    spread = length(np.concatenate([other - first for other in others]))
    return not spread < min(SHARP * size, length(finding.error[finding.off]) / KINK_MARGIN)


def _slopes(claim: Claim, point: Point, moves: np.ndarray) -> np.ndarray:
    pairs = zip(claim.varied, claim.entries.blocks, strict=True)
    shaped = {k: moves[block].reshape(as_real(point.values[k]).shape) for k, block in pairs}
    assumed = Assumptions(constants=None, moves=shaped)
    side = replay_function(claim.function, point.values, assumed, point.incoming)
    return side.tape.floats(side.slopes_following(conventions))
