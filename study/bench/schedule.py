"""Who runs when. One process works at a time, and they take turns so that drift hits all alike."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np

from study import SEED
from study.bench import stopwatch
from study.bench.contestant import Contestant, Dropped, ask
from study.bench.fits import DIRECT
from study.bench.plans import Plan, Shape
from study.bench.worker import Variant, has_compiler
from study.child import Child
from study.data.problem import Problem
from study.descent.landscape import Landscape
from study.results import Finish, Race, Timing

RACE_DIGITS = 10
NEIGHBOUR_CORRELATION = 0.83  # gives κ near 100 at 32 columns
SOLVERS = partial(import_module, "study.bench.fits")  # for a child to hold

Entry = tuple[Contestant, Variant]


def time_shape(entries: list[Entry], shape: Shape, plan: Plan) -> list[Timing]:
    rows = {variant: _start(contestant, variant, shape, plan) for contestant, variant in entries}
    times: dict[Variant, list[tuple[list[float], list[float]]]] = {variant: [] for variant in rows}
    for contestant, variant in entries * plan.rounds:
        try:
            if rows[variant].status == "timed":
                times[variant].append(contestant.ask("sample", variant, plan.seconds))
        except Dropped as reason:
            rows[variant] = variant.row(shape, "crashed", str(reason))
    for variant in (variant for variant in rows if rows[variant].status == "timed"):
        gradient, loss = (
            np.concatenate(each).tolist() for each in zip(*times[variant], strict=True)
        )
        multiple = round(float(np.median(gradient) / np.median(loss)), 2) if loss else None
        rows[variant] = replace(
            rows[variant], call=stopwatch.summary(gradient), multiple_of_loss=multiple
        )
    return list(rows.values())


def _start(contestant: Contestant, variant: Variant, shape: Shape, plan: Plan) -> Timing:
    n, d = shape
    if "needs a compiler" in variant.traits and not has_compiler():
        return variant.row(shape, "skipped", "it needs a C++ compiler, and there is none")
    if "quadratic in d" in variant.traits and max(n, d) * d**2 > plan.most_quadratic_work:
        return variant.row(shape, "skipped", "its work grows as n·d²")
    try:
        return contestant.ask("start", variant, shape)
    except Dropped as reason:
        return variant.row(shape, "crashed", str(reason))


def race(entries: list[Entry], shape: Shape, new_child: Callable[[Callable], Child]) -> Race:
    """The same descent for all, for the steps that ten digits need; then the direct solvers."""
    problem = _correlated(shape)
    landscape, optimum = Landscape.raw(problem), problem.closed_form
    rate, distance = (
        landscape.curvature.best_rate,
        10.0**-RACE_DIGITS * np.abs(optimum).min() / landscape.unit,
    )
    steps = int(landscape.steps_needed(rate, 0 * optimum, distance))
    stopwatch.settle()

    def finish(label: str, kind: str, run: Callable, *arguments: object) -> Finish:
        try:
            seconds, w = run(*arguments)
        except Dropped as reason:
            return Finish(label, kind, None, None, str(reason))
        return Finish(label, kind, seconds, problem.digits(w))

    data, finishes = (problem.features, problem.y), []
    for contestant, variant in entries:
        for whole_loop in (False, True)[: 1 + variant.repeats]:
            label = variant.label + ", whole loop compiled" * whole_loop
            finishes.append(
                finish(
                    label,
                    variant.kind,
                    contestant.ask,
                    "race",
                    variant,
                    *data,
                    rate,
                    steps,
                    whole_loop,
                )
            )
    for name in DIRECT:
        with new_child(SOLVERS) as child:
            finishes.append(finish(name, "direct", ask, child, "solve", name, *data))

    def best(*kinds: str) -> float | None:
        arrived = [
            f.seconds
            for f in finishes
            if f.kind in kinds and f.seconds and (f.digits or 0) >= RACE_DIGITS
        ]
        return min(arrived, default=None)

    hand, autodiff = best("hand", "tuned", "prepared"), best("autodiff")
    return Race(
        shape, landscape.curvature.condition, steps, finishes, hand and autodiff and autodiff / hand
    )


def _correlated(shape: Shape) -> Problem:
    rng, rho = np.random.default_rng(SEED), NEIGHBOUR_CORRELATION
    lags = np.abs(np.subtract.outer(range(shape[1]), range(shape[1])))
    X = rng.normal(size=shape) @ np.linalg.cholesky(rho**lags).T
    w = rng.uniform(1, 2, shape[1]) * rng.choice([-1, 1], shape[1])
    return Problem.of(X, X @ w + rng.normal(size=shape[0]), intercept=False)
