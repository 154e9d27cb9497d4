"""Where a decomposition is not unique: at eigenvalues that meet, and in the phases of vectors.

A function of it may have a derivative all the same, and only then can its gradient be wrong.
"""

import numpy as np

from study import SEED
from study.check.claim import BESIDE, Claim
from study.check.differences import random_moves
from study.check.exact.derivative import conventions
from study.check.exact.evaluation import Assumptions
from study.check.margins import KINK_MARGIN, SHARP
from study.check.measurement import Measurement, Point
from study.check.replay import replay_function
from study.check.trees import as_real, length
from study.errors import BadInput, CallFailed, Unreplayable


def beside(claim: Claim, point: Point) -> Point:
    """Near enough to stand for the point, with eigenvalues that its dtype tells well apart."""
    usual, step = claim.beside(point), max(BESIDE, claim.roundoff**0.25)
    moved = claim.flat(point) + step * claim.restricted(random_moves(claim, point).astype(float))
    return claim.moved(point, usual.name, moved, usual.whose)


def is_kink(claim: Claim, measurement: Measurement, size: float) -> bool:
    """Whether the slopes around the point differ, beside a gradient's `size` or its error.

    A matrix's exponential is smooth where eigenvalues meet, and its least eigenvalue is not.
    """
    moves = claim.roundoff**0.5 * random_moves(claim, measurement.point).astype(float)
    # The middle one of three equal eigenvalues has the same slope on opposite sides.
    across = moves * np.random.default_rng([SEED, 1]).uniform(-1, 1, len(moves))
    try:
        first, *others = (
            _slopes(claim, measurement.point, each) for each in (moves, -moves, across)
        )
    except (CallFailed, Unreplayable):
        return True
    spread = length(np.concatenate([other - first for other in others]))
    return not spread < min(SHARP * size, length(measurement.error[measurement.off]) / KINK_MARGIN)


def refuse_if_arbitrary(claim: Claim, point: Point) -> None:
    """Raises BadInput if the results change with a choice that a kernel is free to make."""
    try:
        usual, other = (_results(claim, point, other_gauge) for other_gauge in (False, True))
    except (CallFailed, Unreplayable):
        return
    if length(other - usual) > claim.roundoff**0.5 * length(usual):
        raise BadInput(
            "Its result depends on the phase of a complex eigenvector or singular vector, or on "
            "the further vectors of a full svd. Those are arbitrary, so it has no derivative to "
            "check. Check a result that is the same for every choice."
        )


def _results(claim: Claim, point: Point, other_gauge: bool) -> np.ndarray:
    assumed = Assumptions(constants=None, other_gauge=other_gauge)
    replay = replay_function(claim.function, point.values, assumed, point.incoming)
    return replay.tape.floats(replay.results)


def _slopes(claim: Claim, point: Point, moves: np.ndarray) -> np.ndarray:
    pairs = zip(claim.varied, claim.entries.blocks, strict=True)
    shaped = {k: moves[block].reshape(as_real(point.values[k]).shape) for k, block in pairs}
    assumed = Assumptions(constants=None, moves=shaped)
    side = replay_function(claim.function, point.values, assumed, point.incoming)
    return side.tape.floats(side.slopes_following(conventions))
