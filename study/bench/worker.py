"""The child's side of the benchmark: the entries of one library, and its copy of the data."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from study import SEED
from study.bench import stopwatch
from study.bench.entries import Entry, Parts, entries_of
from study.check import frameworks
from study.check.frameworks.method import Args, Function, Reply, to_numpy
from study.check.least_squares.loss import HALF_MEAN
from study.check.least_squares.probe import LIVE_ROWS
from study.check.least_squares.probes import first_contact, uncancelled, whole_number_probes
from study.check.least_squares.trials import Trial
from study.fit.descent.optimisers import descend
from study.fit.implementation import Implementation
from study.host.child import watchdog
from study.results.agreement import Quantity, Status
from study.results.cost import Kind, Layout, Timed, Timing, Way

if TYPE_CHECKING:  # it brings the whole checker, which would slow the start of every worker
    from study.check.files.file import UserFile

DENSE_CHECK_WORK = 2e9  # n·d², up to which the exact gradient of the timed data is affordable
ALIGNMENT = 64  # bytes. JAX copies an array that starts anywhere else.


def laid_out(values: np.ndarray, layout: Layout) -> np.ndarray:
    room = np.empty(values.nbytes + ALIGNMENT, np.uint8)
    start, stored = -room.ctypes.data % ALIGNMENT, values.T if layout is Layout.COLUMNS else values
    copy = room[start : start + values.nbytes].view(values.dtype).reshape(stored.shape)
    copy[...] = stored
    return copy.T if layout is Layout.COLUMNS else copy


class Worker:
    def __init__(self) -> None:
        self.parts: dict[Entry, Parts] = {}
        self.loss = HALF_MEAN
        self.timeout: float | None = None
        self.settings = ExitStack()  # for the life of the process, and so off the clock
        self.forget()

    def forget(self) -> None:
        """Lets the last shape's memory go."""
        self.probe = whole_number_probes()[0]
        self.data: dict[Layout, Args] = {}
        self.conversion: dict[Layout, float] = {}
        self.calls: dict[Entry, tuple] = {}

    def load(self, source: "Implementation | UserFile", device: str) -> tuple[float, list[Entry]]:
        """Seconds to import, beyond what is loaded already, and its entries."""
        start = perf_counter()
        if not isinstance(source, Implementation):
            method, self.loss = source.load(first_contact(whole_number_probes()), watched=False)
            self.function = method.functions[Quantity.GRADIENT]
            self.framework, self.timeout = (
                replace(frameworks.numpy(), wait=to_numpy),
                source.timeout,
            )
            way = Way(source.name, source.name, Kind.USER, False, "gradient(w, X, y)", "Your own.")
            found = {Entry(way, Layout.ROWS): Parts(lambda: (None, self.function.call))}
        else:
            found, self.framework = dict(entries_of(source)), source.framework()
            self.function = Function(lambda: None, self.framework.arrays_on(device))
            self.settings.enter_context(self.framework.precision())
        self.parts |= found
        return perf_counter() - start, list(found)

    def guarded(self, method: Callable, *arguments: Any) -> Any:
        """A user's code may hang, and is watched over whole requests to keep that off the clock."""
        with watchdog(self.timeout) if self.timeout else nullcontext():
            return method(self, *arguments)

    def settle(self) -> None:
        stopwatch.settle()

    def start(self, entry: Entry, shape: tuple[int, int]) -> Timing:
        """Makes the first call at this shape, and checks the entry there."""
        if not self.data:
            self._make_data(shape)
        parts, (w, *args) = self.parts[entry], self.data[entry.layout]
        began = perf_counter()
        loss, gradient = parts.make()
        prepared = parts.prepare(*args)
        call = self._waiting(gradient, w, *prepared)
        call()
        first_call, conversion = perf_counter() - began, self.conversion[entry.layout]
        row = replace(entry.row(shape), conversion=conversion, first_call=first_call)
        if entry.way.kind is not Kind.FLOOR:
            trial = self._check(entry, gradient, prepared)
            if trial.status is not Status.PASS:
                return entry.row(shape, Timed.WRONG, trial.complaint or "the check was not sharp")
            row = replace(row, rows_checked=shape[0] if self.dense else min(shape[0], LIVE_ROWS))
        # The loss is timed in one layout only, since it may need compiling too.
        with_loss = loss and entry.layout is Layout.ROWS and entry.way.kind is not Kind.PREPARED
        self.calls[entry] = call, self._waiting(loss, w, *args) if loss and with_loss else None
        peak = stopwatch.peak_bytes(self._waiting(lambda: gradient(w, *parts.prepare(*args))))
        return replace(row, peak_bytes=peak)

    def sample(self, entry: Entry, seconds: float) -> tuple[list[float], list[float]]:
        """Times of the gradient, and of the loss."""
        gradient, loss = self.calls[entry]
        of_gradient = stopwatch.samples(gradient, seconds)
        return of_gradient, stopwatch.samples(loss, seconds / 3) if loss else []

    def race(
        self, entry: Entry, start: np.ndarray, args: Args, rate: float, steps: int, whole_loop: bool
    ) -> tuple[float, np.ndarray]:
        """Descent in the framework's own arrays. Compiling and preparing are on the clock."""
        w, *data = self._convert(start, args, entry.layout)
        began = perf_counter()
        gradient, data = self.parts[entry].make()[1], self.parts[entry].prepare(*data)
        if whole_loop and (repeat := self.framework.repeat):
            w = repeat(lambda w, *data: descend(w, gradient(w, *data), rate), steps)(w, *data)
        else:
            for _ in range(steps):
                w = descend(w, gradient(w, *data), rate)
        w, seconds = to_numpy(w), perf_counter() - began
        stopwatch.settle()
        return seconds, w

    def _make_data(self, shape: tuple[int, int]) -> None:
        (n, d), rng = shape, np.random.default_rng(SEED)
        self.dense = n * d**2 <= DENSE_CHECK_WORK
        self.probe = uncancelled("", n, d, live=None if self.dense else LIVE_ROWS)
        self.reference = self.loss.references(self.probe)[0][Quantity.GRADIENT]
        ((self.point, w),) = self.probe.points.items()
        args = self.probe.args if self.dense else (rng.random(shape), rng.random(n))
        for layout in {entry.layout for entry in self.parts}:
            self.data[layout] = self._convert(w, args, layout)
        stopwatch.settle()

    def _convert(self, w: np.ndarray, args: Args, layout: Layout) -> Args:
        X, y = (laid_out(a, layout) for a in args)
        if layout is Layout.COLUMNS and not self.framework.has_strides:
            X = X.T
        weights, start = self.function.weights(w), perf_counter()
        data = self.function.data((X, y), copy=False)
        for array in data:
            self._waiting(lambda array: array, array)()
        self.conversion.setdefault(layout, perf_counter() - start)
        return weights, *data

    def _check(self, entry: Entry, gradient: Callable, prepared: Args) -> Trial:
        """On the timed data, or else on data of their shape and layout with few rows not zero."""
        w = self.data[entry.layout][0]
        if not self.dense:
            w, *args = self._convert(self.probe.points[self.point], self.probe.args, entry.layout)
            prepared = self.parts[entry].prepare(*args)
        reply = Reply(to_numpy(gradient(w, *prepared)).copy(), to_numpy(gradient(w, *prepared)))
        return Trial.of(self.loss, self.probe, self.point, Quantity.GRADIENT, reply, self.reference)

    def _waiting(self, function: Callable, *arguments: Any) -> Callable[[], object]:
        if wait := self.framework.wait:
            return lambda: wait(function(*arguments))
        return lambda: function(*arguments)
