"""The true gradient at a point. On a tie or a pole, that is its limit from all sides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from flint import arb

from study import SEED
from study.check.exact import branches
from study.check.exact.evaluation import Assumptions, Balls, are_finite, evaluated, midpoints
from study.check.exact.precision import working_precision
from study.check.gradients.by_replay.recording import Replay, replay_function
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Kink, Point
from study.check.running.trees import as_real
from study.check.tolerances import OFF_TIE_SLACK

FINE_BITS = 768
STEP = 2.0**-256  # off a tie: nothing to a slope, and plenty to a comparison at FINE_BITS

_union = np.frompyfunc(arb.union, 2, 1)


@dataclass(frozen=True)
class Truth:
    """The replays that the true gradient is read from."""

    replay: Replay
    sides: tuple[Replay, ...] = ()  # a hair's breadth away, if the point is on a tie
    kinks: tuple[Kink, ...] | None = None  # empty, if they can't be measured

    def slopes(self, balls: Balls) -> np.ndarray:
        """Its balls. `balls` are those of the replay's cells, under any assumptions."""
        if not self.sides:
            return balls.values[self.replay.slopes]
        is_own = balls is self.replay.tape.balls
        return _union.reduce(_from_sides(self.sides, None if is_own else balls.assumptions))


def truth_of(claim: Claim, point: Point, replay: Replay, sides: int) -> Truth | None:
    """None where the function has no value or no slope. `sides` is how many to look from."""
    balls = replay.tape.balls
    if not replay.defined:
        return None
    if not replay.ties and balls.finite[replay.slopes].all():
        return Truth(replay)
    if not sides or branches.turns_on_rounding(replay.function_steps):  # no step settles those
        return Truth(replay, kinks=())
    around = []
    for moves in islice(_steps(claim, point), sides):
        fine = replace(balls.assumptions, bits=FINE_BITS, moves=moves)
        inputs = point.values, fine, point.incoming, replay.tape.most_work
        around.append(replay_function(claim.function, *inputs))
    if not np.allclose(
        [side.value for side in around if side.defined], replay.value, 1e-12, OFF_TIE_SLACK
    ):
        return Truth(replay, kinks=())  # a jump
    defined = tuple(side for side in around if side.defined)
    if not (defined and are_finite(slopes := _from_sides(defined, None)).all()):
        return None
    apart = (slopes[:, None] > slopes[None]).any(axis=(0, 1)) | (len(defined) < sides)
    middles = midpoints(slopes)
    lows, highs = middles.min(axis=0), middles.max(axis=0)
    kinks = tuple(Kink(j, lows[j], highs[j]) for j in np.flatnonzero(apart).tolist())
    return Truth(replay, defined, kinks or None)


def _from_sides(sides: tuple[Replay, ...], assumptions: Assumptions | None) -> np.ndarray:
    """A row of balls for each side."""
    rows = []
    for side in sides:
        balls = side.tape.balls
        if assumptions is not None:
            moved = replace(assumptions, bits=FINE_BITS, moves=balls.assumptions.moves)
            balls = evaluated(side.tape.steps, moved)
        rows.append(balls.values[side.slopes])
    with working_precision(FINE_BITS), np.errstate(all="ignore"):
        return np.array(rows) * arb(1, OFF_TIE_SLACK) + arb(0, OFF_TIE_SLACK)


def _steps(claim: Claim, point: Point) -> Iterator[dict[int, np.ndarray]]:
    """In opposite pairs. In the first, all entries move the same way."""
    rng, least = np.random.default_rng(SEED), 0.5
    while True:
        shapes = {k: as_real(point.values[k]).shape for k in claim.varied}
        step = {k: STEP * rng.uniform(least, 1, shape) for k, shape in shapes.items()}
        yield from (step, {k: -move for k, move in step.items()})
        least = -1
