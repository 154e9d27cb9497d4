"""What one gradient of each other model costs, as it is written, in its framework's own arrays."""

from collections.abc import Callable

import numpy as np

from study.bench import standings, stopwatch
from study.bench.plans import BRIEF
from study.bench.worker import laid_out
from study.check.gradients.least_squares.method import Function
from study.experiments.models.others import Model
from study.fit.implementation import Implementation
from study.results.cost import Layout
from study.results.models import ModelTiming

LARGE_ROWS = 30_000


def measure(model: Model, failed: list[str]) -> list[ModelTiming]:
    """On its data, and on many copies of them. A wrong gradient gets no time."""
    ways = [way for way in model.ways if way.name not in failed]
    return [_time(model, ways, rows) for rows in (len(model.X), LARGE_ROWS)]


def _time(model: Model, ways: list[Implementation], rows: int) -> ModelTiming:
    """The ways take turns, and each counts in its quicker layout."""
    calls = {(way, layout): _call(way, model, rows, layout) for way in ways for layout in Layout}
    times, best = {key: list[float]() for key in calls}, {}
    for way in ways * BRIEF.rounds:
        stopwatch.settle()
        with way.framework().precision():
            for layout in Layout:
                times[way, layout] += stopwatch.samples(calls[way, layout], BRIEF.seconds)
    for way in ways:
        found = [stopwatch.summary(times[way, layout]) for layout in Layout]
        best[way.name] = min(found, key=lambda seconds: seconds.median)
    return ModelTiming((rows, model.X.shape[1]), best, standings.quickest(best))


def _call(way: Implementation, model: Model, rows: int, layout: Layout) -> Callable[[], object]:
    """Converted and compiled, off the clock."""
    framework, written = way.framework(), way.function("gradient")
    X, y = laid_out(np.resize(model.X, (rows, model.X.shape[1])), layout), np.resize(model.y, rows)
    gradient = written
    if layout is Layout.COLUMNS and not framework.has_strides:
        X, gradient = X.T, lambda w, transposed, *rest: written(w, transposed.T, *rest)
    function = Function(framework.compile(gradient), framework.arrays_on("cpu"))
    wait = framework.wait or (lambda result: result)
    with framework.precision():
        arrays = function.data((model.start.copy(), X, y, model.penalty), copy=False)
        wait(function.call(*arrays))
    return lambda: wait(function.call(*arrays))
