"""Does descent reach the closed form: at the study's settings, and at someone else's?"""

import numpy as np

from study.check.gradients.least_squares.loss import Subject
from study.fit.descent import quadratic
from study.fit.descent.landscape import Landscape, in_original_units, standardise
from study.fit.descent.trajectory import SIX_DIGITS
from study.fit.problem import Problem
from study.results.datasets import Dataset
from study.results.descent import Convergence, Forecast, Recipe, Run

WAYPOINTS = (1, 3, 10)
USUAL_STEPS = 1000


def converge(
    subjects: list[Subject], problem: Problem
) -> tuple[Convergence, dict[str, np.ndarray]]:
    """The runs, and some points along a descent, in the original units, to check gradients at."""
    landscape, runs = standardise(problem), []
    budget, zeros = quadratic.step_budget(landscape), np.zeros_like(landscape.optimum)
    for subject in subjects:
        own = landscape.times(subject.loss.scale(len(problem.y)))
        outcome = quadratic.reach_optimum(subject.method, own, budget)
        with np.errstate(all="ignore"):
            w = in_original_units(problem, outcome.trajectory.points[-1])
        runs.append(_row(subject, forecast_for(own, None, zeros), outcome, problem, w))
    # Those runs start with the intercept right, where its zero slope would blunt every check.
    forecast, method = runs[0].forecast, subjects[0].method
    short = quadratic.try_settings(method, landscape, zeros + 1, forecast.rate / 4, max(WAYPOINTS))
    along = short.trajectory
    waypoints = {
        f"step {step}": in_original_units(problem, v)
        for step, v, distance in zip(along.steps, along.points, along.distances, strict=True)
        if step in WAYPOINTS and distance < 1e6
    }
    return Convergence(forecast, quadratic.steps_to_last_digit(landscape), budget, runs), waypoints


def follow_recipe(
    subjects: list[Subject], problem: Problem, start: float, rate: float | None, steps: int | None
) -> Recipe:
    """On the raw columns. The rate, if not given, is the best fixed one for each one's loss."""
    landscape, w = Landscape.raw(problem), np.full(len(problem.columns), start)
    steps, runs = steps or USUAL_STEPS, []
    for subject in subjects:
        own = landscape.times(subject.loss.scale(len(problem.y)))
        forecast = forecast_for(own, rate, w)
        outcome = quadratic.try_settings(subject.method, own, w, forecast.rate, steps)
        runs.append(_row(subject, forecast, outcome, problem, outcome.trajectory.points[-1]))
    at_best_rate = forecast_for(landscape, None, w).steps_to_six_digits
    return Recipe(steps, problem.closed_form.tolist(), runs[0].forecast, at_best_rate, runs)


def failures(datasets: list[Dataset]) -> list[str]:
    short: dict[str, str] = {}  # the first of each method
    for dataset in datasets:
        for run in dataset.convergence.runs:
            if not run.as_promised:
                where = f"{run.method} misses the best fit on {dataset.name}"
                short.setdefault(run.method, f"{where}: {run.reason}.")
    return list(short.values())


def forecast_for(landscape: Landscape, rate: float | None, start: np.ndarray) -> Forecast:
    curvature = landscape.curvature
    rate = rate or curvature.best_rate
    needed = landscape.steps_needed(rate, start, SIX_DIGITS)
    return Forecast(curvature.condition, curvature.rate_limit, rate, needed)


def _row(
    subject: Subject,
    forecast: Forecast,
    end: quadratic.FinishedDescent,
    problem: Problem,
    w: np.ndarray,
) -> Run:
    return Run(
        method=subject.method.about.name,
        loss=subject.loss.formula,
        forecast=forecast,
        optimiser=end.trajectory.optimiser,
        status=end.ending,
        reason=end.reason,
        as_promised=end.as_promised,
        six_digits_at=end.trajectory.six_digits_at,
        w=w.tolist(),
        digits=problem.digits(w),
        steps=end.trajectory.steps,
        distances=[float(f"{distance:.3g}") for distance in end.trajectory.distances],
    )
