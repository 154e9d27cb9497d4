"""Drive a method over a quadratic loss, where the forecast can say why a run ended as it did."""

import math
from dataclasses import dataclass

import numpy as np

from study.check.gradients.least_squares.method import Method
from study.fit.descent.landscape import Landscape
from study.fit.descent.optimisers import EPSILON, conjugate_gradients, gradient_descent
from study.fit.descent.trajectory import SIX_DIGITS, Trajectory, follow
from study.results.descent import Ending, Optimiser
from study.text import number

MOST_STEPS = 20_000
MOST_WORK = 1e9  # entries of X read, over all the steps of one run


@dataclass(frozen=True)
class FinishedDescent:
    trajectory: Trajectory
    ending: Ending
    reason: str
    as_promised: bool  # false where a right gradient would have done better


def step_budget(landscape: Landscape) -> int:
    return int(min(MOST_STEPS, MOST_WORK / landscape.X.size))


def steps_to_last_digit(landscape: Landscape) -> float:
    start = np.zeros_like(landscape.optimum)
    return landscape.steps_needed(landscape.curvature.best_rate, start, EPSILON / 4)


def reach_optimum(method: Method, landscape: Landscape, budget: int) -> FinishedDescent:
    """From zero: by descent at the best fixed rate, or past `budget` by conjugate gradients."""
    start, needed = np.zeros_like(landscape.optimum), steps_to_last_digit(landscape)
    gradient, curvature = method.bind((landscape.X, landscape.y)), landscape.curvature
    if needed <= budget:
        optimiser = Optimiser.DESCENT
        iterates = gradient_descent(gradient, start, curvature.best_rate, int(needed))
    else:
        optimiser = Optimiser.CONJUGATE_GRADIENTS
        hessian_times = method.bind((landscape.X, np.zeros_like(landscape.y)))
        iterates = conjugate_gradients(gradient, hessian_times, start, curvature.eigenvalues[0])
    run = follow(optimiser, start, iterates, landscape.distance)
    distance, floor = run.distances[-1], landscape.rounding_floor
    ending, where = run.ending(floor), f"it ended {number(distance, 1)} from the best fit"
    if ending is Ending.DIVERGED:
        reason = run.error or "it moved away from the best fit where a right gradient would not"
    elif ending is Ending.CONVERGED:
        reason = f"{where}, and rounding allows {number(floor, 1)}"
    elif distance <= floor:
        reason = f"{where}, and float64 can promise no better at κ = {number(curvature.condition)}"
    else:
        reason = f"{where}, and rounding explains only {number(floor, 1)}"
    return FinishedDescent(run, ending, reason, not run.error and distance <= floor)


def try_settings(
    method: Method, landscape: Landscape, start: np.ndarray, rate: float, steps: int
) -> FinishedDescent:
    """Plain descent as someone set it up. Any end is a finding."""
    iterates = gradient_descent(method.bind((landscape.X, landscape.y)), start, rate, steps)
    run = follow(Optimiser.DESCENT, start, iterates, landscape.distance)
    limit = landscape.curvature.rate_limit
    ending = run.ending(stable=rate <= limit)
    if ending is Ending.CONVERGED:
        reason = f"it had six digits after {run.six_digits_at:,} steps"
    elif ending is Ending.TOO_SLOW:
        need = _need(landscape.steps_needed(rate, start, SIX_DIGITS))
        reason = f"at this rate six digits {need}, and it stopped after {run.steps[-1]:,}"
    elif rate > limit and not run.error:
        excess = f"{number(rate, 6)} is {number(rate / limit, 4)} times that"
        reason = f"the rate must be under {number(limit)}, and {excess}"
    else:
        return FinishedDescent(
            run, ending, run.error or "it moved away from the best fit at a stable rate", False
        )
    return FinishedDescent(run, ending, reason, True)


def _need(steps: float) -> str:
    if math.isinf(steps):
        return "would never come"
    return f"need {number(steps)} steps"
