"""Where does a descent end, and why there? The path alone decides, not the optimiser's name."""

from dataclasses import dataclass, replace

import numpy as np

from study.experiments.optimisers.course import Course
from study.fit.descent.trajectory import SIX_DIGITS
from study.results.optimisers import DecayBalance, Destination, Fate, RunOn

STEPS, LAST_STRETCH = 3000, 200
STEPS_RUN_ON = 10_000  # of a descent that has arrived, to see whether it stays
# The first steps, where two optimisers part, and then evenly to the end.
CHARTED_STEPS = [1, 2, 3, 4, 5, 6, 8, 10, 14, 20, 30, 40, 50, 70, *range(100, STEPS + 1, 50)]
NEAR_BALANCE = 0.1  # the most of an end's distance from w* that its decay may leave unexplained
LITTLE_HEADWAY = 0.1  # with no more than this, steps are said to undo one another
NEW_LOW = 0.99  # a distance counts as a new low if it is under this share of the last one
FEW_STEPS = 5  # a descent that hovers stays within this many steps' length of w*


@dataclass(frozen=True)
class Decay:
    """The settings of an AdamW that say where its decay balances the gradient."""

    strength: float
    beta2: float
    eps: float


@np.errstate(all="ignore")
def destination(course: Course, path: np.ndarray, decay: Decay | None) -> Destination:
    """Measures the last stretch of the path, and then reads the fate from those measures."""
    distances, stretch = course.distance(path), path[-LAST_STRETCH - 1 :]
    moves, gradients = np.diff(stretch, axis=0), course.gradient(stretch)
    travelled = np.linalg.norm(moves, axis=1).sum()
    effective_rate = travelled / np.linalg.norm(gradients[:-1], axis=1).sum()
    excess_losses = np.sum((stretch - course.optimum) * gradients, axis=1) / 2
    # In the flattest direction a step multiplies the error by this, and the loss by its square.
    shrinkage = 1 - effective_rate * course.flattest
    measured = Destination(
        fate=Fate.UNEXPLAINED,
        distances=rounded(distances[CHARTED_STEPS]),
        distance=float(distances[-1]),
        closest=float(distances.min()),
        closest_at=int(distances.argmin()),
        stride=float(np.sqrt(np.mean(moves**2))),
        step_length=float(travelled / LAST_STRETCH / np.linalg.norm(course.optimum)),
        effective_rate=float(effective_rate),
        headway=float(np.linalg.norm(stretch[-1] - stretch[0]) / travelled),
        loss_fall=float(1 - excess_losses[-1] / excess_losses[0]),
        valley_fall=float(1 - shrinkage ** (2 * LAST_STRETCH)),
        balance=_balance(course, path, decay) if decay else None,
    )
    gains_ground = measured.closest < NEW_LOW * distances[:-LAST_STRETCH].min()
    return replace(measured, fate=_fate(measured, gains_ground))


def run_on(course: Course, path: np.ndarray) -> RunOn:
    """What a descent that had arrived by the end of its STEPS does on a longer path."""
    later = course.distance(path[STEPS:])
    out = np.flatnonzero(~(later <= SIX_DIGITS))
    return RunOn(len(path) - 1, STEPS + int(out[0]) if len(out) else None, float(later.max()))


def _fate(end: Destination, gains_ground: bool) -> Fate:
    if end.distance <= SIX_DIGITS:
        return Fate.ARRIVES
    if end.balance and end.balance.miss <= NEAR_BALANCE:
        return Fate.HELD_OFF
    if end.headway <= LITTLE_HEADWAY and not gains_ground:
        return Fate.HOVERS if end.distance <= FEW_STEPS * end.step_length else Fate.STALLS
    return Fate.UNDER_WAY if end.loss_fall > 0 else Fate.UNEXPLAINED


def _balance(course: Course, path: np.ndarray, decay: Decay) -> DecayBalance:
    """AdamW stands still where g/(√v̂ + ε) + λw = 0, and g = Hw − b.

    That is ridge regression, with a penalty of λ(√v̂ + ε) on each weight. v̂ is the fading mean of
    the squared gradients along the path.
    """
    squares = course.gradient(path[:-1]) ** 2
    v_hat = np.average(squares, axis=0, weights=decay.beta2 ** np.arange(len(squares))[::-1])
    penalties = np.diag(decay.strength * (np.sqrt(v_hat) + decay.eps))
    w = np.linalg.solve(course.hessian + penalties, course.b)
    miss = np.linalg.norm(path[-1] - w) / np.linalg.norm(path[-1] - course.optimum)
    return DecayBalance(decay.strength, float(course.distance(w)), float(miss))


def rounded(values: np.ndarray) -> list[float]:
    """Three digits are enough for a chart."""
    return [float(f"{value:.3g}") for value in values]
