"""Drive a method over a landscape, watch its distance to w*, and say how it ended and why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from study.descent.landscape import Landscape
from study.descent.optimisers import EPSILON, conjugate_gradients, gradient_descent
from study.methods import CallFailed, Method

SIX_DIGITS = 1e-6  # no run further off is called converged, however little float64 promises
MOST_STEPS = 20_000
MOST_WORK = 1e9  # entries of X read, over all the steps of one run


@dataclass
class Path:
    """Where a run went. Only some steps are kept: all the first, then ever fewer."""

    optimiser: str
    steps: list[int] = field(default_factory=list)
    points: list[np.ndarray] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)
    six_digits_at: int | None = None
    error: str = ""


@dataclass(frozen=True)
class Outcome:
    path: Path
    status: str  # converged, too slow or diverged
    reason: str
    as_promised: bool = True  # false where a right gradient would have done better


def step_budget(landscape: Landscape) -> int:
    return int(min(MOST_STEPS, MOST_WORK / landscape.X.size))


def steps_to_last_digit(landscape: Landscape) -> float:
    start = np.zeros_like(landscape.optimum)
    return landscape.steps_needed(landscape.curvature.best_rate, start, EPSILON / 4)


def reach_optimum(method: Method, landscape: Landscape, budget: int) -> Outcome:
    """From zero: by descent at the best fixed rate, or past `budget` by conjugate gradients."""
    start, needed = np.zeros_like(landscape.optimum), steps_to_last_digit(landscape)
    gradient = method.bind(landscape.X, landscape.y)
    if needed <= budget:
        iterates = gradient_descent(gradient, start, landscape.curvature.best_rate, int(needed))
        path = _follow("descent", landscape, start, iterates)
    else:
        hessian_times = method.bind(landscape.X, np.zeros_like(landscape.y))
        iterates = conjugate_gradients(
            gradient, hessian_times, start, landscape.curvature.eigenvalues[0]
        )
        path = _follow("conjugate gradients", landscape, start, iterates)
    distance, floor = path.distances[-1], landscape.rounding_floor
    where = f"it ended {distance:.0e} from w*"
    if path.error:
        return Outcome(path, "diverged", path.error, as_promised=False)
    if distance <= min(floor, SIX_DIGITS):
        return Outcome(path, "converged", f"{where}, and rounding allows {floor:.0e}")
    if distance <= floor:
        condition = landscape.curvature.condition
        return Outcome(
            path, "too slow", f"{where}, and at κ = {condition:.1e} float64 can promise no better"
        )
    if not distance <= max(path.distances[0], SIX_DIGITS):
        return Outcome(
            path,
            "diverged",
            "it moved away from w* where a right gradient would not",
            as_promised=False,
        )
    return Outcome(
        path, "too slow", f"{where}, and rounding explains only {floor:.0e}", as_promised=False
    )


def try_settings(
    method: Method,
    landscape: Landscape,
    start: np.ndarray,
    rate: float,
    steps: int,
    loss_scale: float = 1,
) -> Outcome:
    """Plain descent as someone set it up, on `loss_scale` times the loss. Any end is a finding."""
    gradient, limit = (
        method.bind(landscape.X, landscape.y),
        landscape.curvature.rate_limit / loss_scale,
    )
    iterates = gradient_descent(lambda w: loss_scale * gradient(w), start, rate, steps)
    path = _follow("descent", landscape, start, iterates)
    distance, needed = (
        path.distances[-1],
        landscape.steps_needed(rate * loss_scale, start, SIX_DIGITS),
    )
    if path.error:
        return Outcome(path, "diverged", path.error, as_promised=False)
    if distance <= SIX_DIGITS:
        return Outcome(path, "converged", f"it had six digits after {path.six_digits_at:,} steps")
    if rate > limit:
        return Outcome(
            path,
            "diverged",
            f"the rate must be under {limit:.3g}, and {rate:g} is {rate / limit:.4g} times that",
        )
    if not distance <= path.distances[0] + SIX_DIGITS:  # a right gradient never moves away
        return Outcome(
            path, "diverged", "it moved away from w* at a stable rate", as_promised=False
        )
    need = (
        "would never come"
        if math.isinf(needed)
        else f"need {needed:,.0f} steps"
        if needed < 1e6
        else f"need {needed:.3g} steps"
    )
    return Outcome(
        path, "too slow", f"at this rate six digits {need}, and it stopped after {path.steps[-1]:,}"
    )


def _follow(
    optimiser: str, landscape: Landscape, start: np.ndarray, iterates: Iterator[np.ndarray]
) -> Path:
    path = Path(optimiser)

    def keep(step: int, w: np.ndarray) -> None:
        path.steps.append(step)
        path.points.append(w)
        path.distances.append(landscape.distance(w))

    step, w = 0, start
    keep(step, w)
    path.six_digits_at = 0 if path.distances[0] <= SIX_DIGITS else None
    try:
        with np.errstate(all="ignore"):
            for step, w in enumerate(iterates, 1):
                if step >= 1.05 * path.steps[-1]:
                    keep(step, w)
                if path.six_digits_at is None and landscape.distance(w) <= SIX_DIGITS:
                    path.six_digits_at = step
    except CallFailed as failure:
        path.error = str(failure)
    if step > path.steps[-1]:
        keep(step, w)
    return path
