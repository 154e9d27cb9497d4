"""From the data to the closed form: the same descent for all, and then the direct solvers."""

from collections.abc import Callable

import numpy as np

from study import SEED
from study.bench import fits, stopwatch
from study.bench.contestant import Dropped, Entrant, dropping
from study.bench.standings import quickest_over
from study.bench.worker import Worker
from study.fit.descent.landscape import Landscape
from study.fit.problem import Problem
from study.host.child import Child
from study.results.cost import Finish, Kind, Race, Timing

DIGITS = 10
NEIGHBOUR_CORRELATION = 0.7  # gives κ near 30


def race(
    entrants: list[Entrant], timings: list[Timing], new_child: Callable[[Callable], Child]
) -> Race:
    """At the shape of `timings`, which decide who runs."""
    shape = timings[0].shape
    problem, start = _correlated(shape), np.zeros(shape[1])
    landscape, args = Landscape.raw(problem), (problem.features, problem.y)
    distance = 10.0**-DIGITS * np.abs(problem.closed_form).min() / landscape.unit
    rate = landscape.curvature.best_rate
    steps, finishes = int(landscape.steps_needed(rate, start, distance)), []
    stopwatch.settle()

    def finish(label: str, kind: Kind, autodiff: bool, run: Callable, *arguments: object) -> None:
        try:
            seconds, w = run(*arguments)
            finishes.append(Finish(label, kind, autodiff, seconds, problem.digits(w)))
        except Dropped as reason:
            finishes.append(Finish(label, kind, autodiff, None, None, str(reason)))

    chosen = [(row.label, row.layout) for row in quickest_over(timings, steps)]
    for contestant, entry in entrants:
        way, call = entry.way, (contestant.call, Worker.race, entry, start, args, rate, steps)
        if (way.label, entry.layout) in chosen:
            label = f"{way.label}, {entry.layout}"
            finish(label, way.kind, way.autodiff, *call, False)
            if entry.repeats:
                finish(f"{label}, whole loop compiled", way.kind, way.autodiff, *call, True)
    for name in fits.DIRECT:
        with new_child(object) as child:
            finish(name, Kind.DIRECT, False, dropping()(child.start(fits.solve, name, *args)))
    return Race(shape, landscape.curvature.condition, DIGITS, steps, finishes, *gains(finishes))


def gains(finishes: list[Finish]) -> list[float | None]:
    """Each changes one thing only: who took the derivative, or which algorithm ran."""
    best: dict[tuple[bool, bool], float] = {}
    for each in sorted(finishes, key=lambda each: each.seconds or 0):
        if each.seconds and (each.digits or 0) >= DIGITS and each.kind is not Kind.DIRECT:
            best.setdefault((each.autodiff, each.kind is Kind.PREPARED), each.seconds)
    hand, hand_gram = best.get((False, False)), best.get((False, True))
    autodiff, autodiff_gram = best.get((True, False)), best.get((True, True))
    pairs = (
        (autodiff, hand),
        (autodiff_gram, hand_gram),
        (hand, hand_gram),
        (autodiff, autodiff_gram),
    )
    return [slow / quick if slow and quick else None for slow, quick in pairs]


def _correlated(shape: tuple[int, int]) -> Problem:
    rng, rho = np.random.default_rng(SEED), NEIGHBOUR_CORRELATION
    lags = np.abs(np.subtract.outer(range(shape[1]), range(shape[1])))
    X = rng.normal(size=shape) @ np.linalg.cholesky(rho**lags).T
    w = rng.uniform(1, 2, shape[1]) * rng.choice([-1, 1], shape[1])
    return Problem.of(X, X @ w + rng.normal(size=shape[0]), intercept=False)
