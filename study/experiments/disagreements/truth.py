"""True slopes, from replaying a definition in ball arithmetic. Neither framework takes part."""

from itertools import product

import numpy as np
from scipy import special

from study.check.exact.evaluation import Assumptions
from study.check.frameworks import Library
from study.check.frameworks.program import Program
from study.check.gradients.by_replay.recording import Replay, replay_function
from study.check.gradients.by_replay.true_gradient import STEP

NAMES = vars(special) | vars(np)
BITS = (192, 1536)  # the last resolves the least float64 beside 1
LAST_PLACE = (-1, 0.3, 0.7)


def true_slopes(
    definition: str, x: np.ndarray, y: np.ndarray, moves: np.ndarray | None = None
) -> np.ndarray:
    """Of the sum of its results, as float64s: a row for each point in x, after its exact move."""
    for bits in BITS:
        truth = _replayed(definition, x, y, bits, moves)
        settled = (b.rel_accuracy_bits() > 60 or float(b.abs_upper()) == 0 for b in truth.gradient)
        if truth.defined and all(settled):
            return truth.gradient.astype(float).reshape(len(x), -1)
    raise ArithmeticError(f"{definition} has no certain slope at some input: is its domain given?")


def slopes_nearby(definition: str, x: np.ndarray, y: np.ndarray, dtype: str) -> list[np.ndarray]:
    """With x changed in its last place, in ways that no period of the function undoes at once."""
    moves = np.concatenate([x * share * float(np.finfo(dtype).eps) for share in LAST_PLACE])
    xs, ys = (np.concatenate([each] * len(LAST_PLACE)) for each in (x, y))
    return np.split(true_slopes(definition, xs, ys, moves), len(LAST_PLACE))


def slopes_around(definition: str, x: np.ndarray, y: np.ndarray, towards: np.ndarray) -> np.ndarray:
    """A row for each side of the one point in x: along the axes, the diagonals and `towards`."""
    towards = np.nan_to_num(towards).clip(-1, 1)
    sides = np.array([*product((-1, 0, 1), repeat=x.size), towards, -towards])
    sides += 2.0**-40 * np.arange(1, x.size + 1)  # which settles every tie
    xs, ys = (np.repeat(each, len(sides), axis=0) for each in (x, y))
    truth = _replayed(definition, xs, ys, BITS[-1], STEP * sides)
    if not truth.defined:
        raise ArithmeticError(f"{definition} isn't defined on every side of {x[0]}")
    slopes = truth.gradient.astype(float).reshape(sides.shape)
    return np.where(abs(slopes) < STEP**0.5, 0, slopes)  # what the step itself made of a zero


def _replayed(
    definition: str, x: np.ndarray, y: np.ndarray, bits: int, moves: np.ndarray | None
) -> Replay:
    function = eval(f"lambda x: ({definition}).sum()", NAMES | {"y": y})
    assumptions = Assumptions(bits, constants=None, moves={} if moves is None else {0: moves})
    return replay_function(Program.of(function, Library.NUMPY), [x], assumptions)
