"""Who runs when. One process works at a time, and they take turns so that drift hits all alike."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from study import SEED
from study.bench import fits, stopwatch
from study.bench.contestant import Contestant, Dropped, dropping
from study.bench.plans import Plan, Shape
from study.bench.worker import Entry, Worker, has_compiler
from study.data.problem import Problem
from study.descent.landscape import Landscape
from study.host.child import Child
from study.results import Finish, Kind, Race, Timed, Timing

RACE_DIGITS = 10
NEIGHBOUR_CORRELATION = 0.83  # gives κ near 100 at 32 columns

Entrant = tuple[Contestant, Entry]


def time_shape(entrants: list[Entrant], shape: Shape, plan: Plan) -> list[Timing]:
    rows = {entry: _start(contestant, entry, shape, plan) for contestant, entry in entrants}
    times: dict[Entry, list[tuple[list[float], list[float]]]] = {entry: [] for entry in rows}
    for contestant, entry in entrants * plan.rounds:
        try:
            if rows[entry].status is Timed.TIMED:
                times[entry].append(contestant.call(Worker.sample, entry, plan.seconds))
        except Dropped as reason:
            rows[entry] = entry.row(shape, Timed.CRASHED, str(reason))
    for entry, row in rows.items():
        if row.status is Timed.TIMED:
            gradient, loss = (np.concatenate(t).tolist() for t in zip(*times[entry], strict=True))
            multiple = round(float(np.median(gradient) / np.median(loss)), 2) if loss else None
            rows[entry] = replace(row, call=stopwatch.summary(gradient), multiple_of_loss=multiple)
    return list(rows.values())


def _start(contestant: Contestant, entry: Entry, shape: Shape, plan: Plan) -> Timing:
    n, d = shape
    if entry.needs_compiler and not has_compiler():
        return entry.row(shape, Timed.SKIPPED, "it needs a C++ compiler, and there is none")
    if entry.kind in (Kind.FORWARD, Kind.PREPARED) and max(n, d) * d**2 > plan.most_quadratic_work:
        return entry.row(shape, Timed.SKIPPED, "its work grows as n·d²")
    try:
        return contestant.call(Worker.start, entry, shape)
    except Dropped as reason:
        return entry.row(shape, Timed.CRASHED, str(reason))


def race(entrants: list[Entrant], shape: Shape, new_child: Callable[[Callable], Child]) -> Race:
    """The same descent for all, for the steps that the digits need; then the direct solvers."""
    problem, start = _correlated(shape), np.zeros(shape[1])
    landscape, args = Landscape.raw(problem), (problem.features, problem.y)
    distance = 10.0**-RACE_DIGITS * np.abs(problem.closed_form).min() / landscape.unit
    rate = landscape.curvature.best_rate
    steps, finishes = int(landscape.steps_needed(rate, start, distance)), []
    stopwatch.settle()

    def finish(label: str, kind: Kind, run: Callable, *arguments: object) -> None:
        try:
            seconds, w = run(*arguments)
            finishes.append(Finish(label, kind, seconds, problem.digits(w)))
        except Dropped as reason:
            finishes.append(Finish(label, kind, None, None, str(reason)))

    for contestant, entry in entrants:
        arguments = Worker.race, entry, start, args, rate, steps
        finish(entry.label, entry.kind, contestant.call, *arguments, False)
        if entry.repeats:
            label = f"{entry.label}, whole loop compiled"
            finish(label, entry.kind, contestant.call, *arguments, True)
    for name in fits.DIRECT:
        with new_child(object) as child:
            finish(name, Kind.DIRECT, dropping()(child.start(fits.solve, name, *args)))

    def best(*kinds: Kind) -> float | None:
        arrived = [f for f in finishes if f.kind in kinds and (f.digits or 0) >= RACE_DIGITS]
        return min((f.seconds for f in arrived if f.seconds), default=None)

    hand, autodiff = best(Kind.HAND, Kind.TUNED, Kind.PREPARED), best(Kind.AUTODIFF)
    gain = hand and autodiff and autodiff / hand
    return Race(shape, landscape.curvature.condition, RACE_DIGITS, steps, finishes, gain)


def _correlated(shape: Shape) -> Problem:
    rng, rho = np.random.default_rng(SEED), NEIGHBOUR_CORRELATION
    lags = np.abs(np.subtract.outer(range(shape[1]), range(shape[1])))
    X = rng.normal(size=shape) @ np.linalg.cholesky(rho**lags).T
    w = rng.uniform(1, 2, shape[1]) * rng.choice([-1, 1], shape[1])
    return Problem.of(X, X @ w + rng.normal(size=shape[0]), intercept=False)
