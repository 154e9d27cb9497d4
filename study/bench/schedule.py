"""Who runs when. One process works at a time, and they take turns so that drift hits all alike."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import numpy as np

from study.bench import stopwatch
from study.bench.contestant import Contestant, Dropped, Entrant
from study.bench.entries import Entry
from study.bench.plans import Plan, Shape
from study.bench.worker import Worker
from study.results.cost import Kind, Timed, Timing

HOPELESS = 3  # so many times slower than its implementation's best, an entry gets only two rounds


def time_shape(entrants: list[Entrant], shape: Shape, plan: Plan) -> list[Timing]:
    rows = {entry: _start(contestant, entry, shape, plan) for contestant, entry in _turns(entrants)}
    times: dict[Entry, tuple[list[float], list[float]]] = {entry: ([], []) for entry in rows}

    def hopeless(entry: Entry) -> bool:
        own = entry.way.implementation, entry.way.kind, entry.layout
        rivals = [e for e in rows if (e.way.implementation, e.way.kind, e.layout) == own]
        return min(times[entry][0]) > HOPELESS * min(t for e in rivals for t in times[e][0])

    for turn in range(plan.rounds):
        running = [(c, entry) for c, entry in entrants if rows[entry].status is Timed.TIMED]
        for contestant, entry in _turns(
            [(c, e) for c, e in running if turn < 2 or not hopeless(e)]
        ):
            try:
                of_gradient, of_loss = contestant.call(Worker.sample, entry, plan.seconds)
                times[entry][0].extend(of_gradient)
                times[entry][1].extend(of_loss)
            except Dropped as reason:
                rows[entry] = entry.row(shape, Timed.CRASHED, str(reason))
    for contestant in dict(entrants):
        with suppress(Dropped):
            contestant.call(Worker.forget)
    for entry, (gradient, loss) in times.items():
        if rows[entry].status is Timed.TIMED:
            multiple = round(float(np.median(gradient) / np.median(loss)), 2) if loss else None
            call = stopwatch.summary(gradient)
            rows[entry] = replace(rows[entry], call=call, multiple_of_loss=multiple)
    return list(rows.values())


def _turns(entrants: list[Entrant]) -> Iterator[Entrant]:
    """Each process goes idle before the next one starts."""
    for contestant, own in groupby(entrants, key=lambda entrant: entrant[0]):
        yield from own
        with suppress(Dropped):  # its rows say so already
            contestant.call(Worker.settle)


def _start(contestant: Contestant, entry: Entry, shape: Shape, plan: Plan) -> Timing:
    compilers = os.environ.get("CXX") or "g++", "clang++", "cl"
    if entry.needs_compiler and not any(map(shutil.which, compilers)):
        return entry.row(shape, Timed.SKIPPED, "it needs a C++ compiler, and there is none")
    quadratic = entry.way.kind in (Kind.FORWARD, Kind.PREPARED)
    if quadratic and max(shape) * shape[1] ** 2 > plan.most_quadratic_work:
        return entry.row(shape, Timed.SKIPPED, "its work grows as n·d²")
    try:
        return contestant.call(Worker.start, entry, shape)
    except Dropped as reason:
        return entry.row(shape, Timed.CRASHED, str(reason))
