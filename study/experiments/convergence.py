"""Does descent reach the closed form: at the study's settings, and at someone else's?"""

import numpy as np

from study.data.problem import Problem
from study.descent.landscape import Landscape, in_original_units, standardise
from study.descent.run import (
    SIX_DIGITS,
    Outcome,
    reach_optimum,
    step_budget,
    steps_to_last_digit,
    try_settings,
)
from study.methods import Method
from study.results import Convergence, Dataset, Forecast, Recipe, Run

WAYPOINTS = (1, 3, 10)
USUAL_STEPS = 1000


def converge(methods: list[Method], problem: Problem) -> tuple[Convergence, dict[str, np.ndarray]]:
    """The runs, and some points along a descent, in the original units, to check gradients at."""
    landscape = standardise(problem)
    forecast = _forecast(landscape, landscape.curvature.best_rate, np.zeros_like(landscape.optimum))
    budget = step_budget(landscape)
    outcomes = [reach_optimum(method, landscape, budget) for method in methods]
    with np.errstate(all="ignore"):
        runs = [
            _row(method, outcome, problem, in_original_units(problem, outcome.path.points[-1]))
            for method, outcome in zip(methods, outcomes, strict=True)
        ]
    # Those runs start with the intercept right, where its zero slope would blunt every check.
    start = np.ones_like(landscape.optimum)
    path = try_settings(methods[0], landscape, start, forecast.rate / 4, max(WAYPOINTS)).path
    waypoints = {
        f"step {step}": in_original_units(problem, v)
        for step, v, distance in zip(path.steps, path.points, path.distances, strict=True)
        if step in WAYPOINTS and distance < 1e6
    }
    return Convergence(forecast, steps_to_last_digit(landscape), budget, runs), waypoints


def follow_recipe(
    methods: list[Method],
    problem: Problem,
    start: float,
    rate: float | None,
    steps: int | None,
    loss_scale: float = 1,
) -> Recipe:
    """On the raw columns. The rate, if not given, is the best fixed one."""
    landscape, w = Landscape.raw(problem), np.full(len(problem.columns), start)
    best = landscape.curvature.best_rate
    rate, steps = rate or best / loss_scale, steps or USUAL_STEPS
    outcomes = [try_settings(method, landscape, w, rate, steps, loss_scale) for method in methods]
    return Recipe(
        steps=steps,
        closed_form=problem.closed_form.tolist(),
        forecast=_forecast(landscape, rate, w, loss_scale),
        steps_at_best_rate=landscape.steps_needed(best, w, SIX_DIGITS),
        runs=[
            _row(m, o, problem, o.path.points[-1]) for m, o in zip(methods, outcomes, strict=True)
        ],
    )


def failures(datasets: list[Dataset]) -> list[str]:
    short: dict[str, str] = {}  # the first of each method
    for dataset in datasets:
        for run in dataset.convergence.runs:
            if not run.as_promised:
                short.setdefault(
                    run.method,
                    f"{run.method} misses the closed form on {dataset.name}: {run.reason}.",
                )
    return list(short.values())


def _forecast(
    landscape: Landscape, rate: float, start: np.ndarray, loss_scale: float = 1
) -> Forecast:
    needed = landscape.steps_needed(rate * loss_scale, start, SIX_DIGITS)
    return Forecast(
        landscape.curvature.condition, landscape.curvature.rate_limit / loss_scale, rate, needed
    )


def _row(method: Method, outcome: Outcome, problem: Problem, w: np.ndarray) -> Run:
    path = outcome.path
    return Run(
        method=method.about.name,
        optimiser=path.optimiser,
        status=outcome.status,
        reason=outcome.reason,
        as_promised=outcome.as_promised,
        six_digits_at=path.six_digits_at,
        w=w.tolist(),
        digits=problem.digits(w),
        steps=path.steps,
        distances=[float(f"{distance:.3g}") for distance in path.distances],
    )
