"""The child's side of the benchmark: one implementation, its variants and its data."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from study import SEED
from study.bench import stopwatch
from study.checker.probe import LIVE_ROWS, Probe
from study.checker.verdict import check
from study.descent.optimisers import descend
from study.frameworks.implementation import Implementation
from study.frameworks.method import About, Args, Function, LocalMethod, to_numpy
from study.frameworks.record import Framework, Variant
from study.host.child import watchdog
from study.models.least_squares.loss import HALF_MEAN
from study.models.least_squares.probes import first_contact, uncancelled, whole_number_probes
from study.results import Kind, Quantity, Timed, Timing
from study.userfile.file import UserFile

DENSE_CHECK_WORK = 2e9  # n·d², up to which every row is checked at the timed shape


@dataclass(frozen=True)
class Entry:
    label: str
    implementation: str
    kind: Kind
    slow_to_start: bool = False
    needs_compiler: bool = False
    repeats: bool = False  # its framework can compile a whole loop

    def row(self, shape: tuple[int, int], status: Timed = Timed.TIMED, reason: str = "") -> Timing:
        return Timing(self.label, self.implementation, self.kind, shape, status, reason)


def has_compiler() -> bool:
    return any(shutil.which(name) for name in (os.environ.get("CXX") or "g++", "clang++", "cl"))


class Worker:
    def __init__(self) -> None:
        self.makers: dict[Entry, Callable[[], tuple]] = {}  # each gives (loss, gradient)
        self.prepare: Callable = lambda *args: args
        self.loss = HALF_MEAN
        self.settings = ExitStack()  # for the life of the process, and so off the clock
        self.timeout: float | None = None
        self._forget()

    def _forget(self) -> None:
        """Lets the last shape's memory go."""
        self.shape: tuple[int, int] | None = None
        self.arguments: Args = ()
        self.calls: dict[Entry, tuple] = {}
        self.probes: list[Probe] = []

    def load(self, source: Implementation | UserFile, device: str) -> tuple[float, list[Entry]]:
        """Seconds to import, beyond NumPy, and the variants, the plainest first."""
        if isinstance(source, UserFile):
            seconds = stopwatch.once(lambda: self._load_users(source))
        else:
            seconds = stopwatch.once(lambda: self._load_ours(source, device))
        self.settings.enter_context(self.framework.precision())
        return seconds, list(self.makers)

    def _load_users(self, file: UserFile) -> None:
        method, self.loss = file.load(first_contact(whole_number_probes()), watched=False)
        self.function, name = method.functions[Quantity.GRADIENT], method.about.name
        self.framework, self.timeout = Framework(name, wait=to_numpy), file.timeout
        self.makers[Entry(name, name, Kind.USER)] = lambda: (None, self.function.call)

    def _load_ours(self, source: Implementation, device: str) -> None:
        self.framework, name = source.framework(), source.name
        self.function = Function(source.function(source.gradient), self.framework.arrays_on(device))
        loss = source.function(source.loss) if source.loss else None
        if source.prepare:
            self.prepare = source.function(source.prepare)
        if not (loss and self.framework.variants):
            self.makers[Entry(name, name, source.kind)] = lambda: (loss, self.function.call)
            return
        for variant in self.framework.variants:
            self._enter(name, variant.name, variant, loss)
            for idiom in source.idioms:
                if variant.name in idiom.variants:
                    label = f"{variant.name} {idiom.name}"
                    self._enter(name, label, variant, source.function(idiom.loss))

    def _enter(self, name: str, label: str, variant: Variant, loss: Callable) -> None:
        kind = Kind.FORWARD if variant.forward_mode else Kind.AUTODIFF
        traits = variant.slow_to_start, variant.needs_compiler, self.framework.repeat is not None
        self.makers[Entry(f"{name} {label}", name, kind, *traits)] = partial(variant.make, loss)

    def guarded(self, method: Callable, *arguments: Any) -> Any:
        """A user's code may hang, and is watched over whole requests to keep that off the clock."""
        with watchdog(self.timeout) if self.timeout else nullcontext():
            return method(self, *arguments)

    def start(self, entry: Entry, shape: tuple[int, int]) -> Timing:
        """Makes the first call at this shape, and checks the variant there."""
        if shape != self.shape:
            self._new_data(shape)
        loss, gradient = self.makers[entry]()
        w, *args = self.arguments
        start = perf_counter()
        call = self._waiting(gradient, w, *self.prepare(*args))
        call()
        first_call = perf_counter() - start
        if entry.kind is not Kind.FLOOR and (fault := self._fault(gradient)):
            return entry.row(shape, Timed.WRONG, fault)
        self.calls[entry] = call, loss and self._waiting(loss, w, *args)
        peak = stopwatch.peak_bytes(self._waiting(lambda: gradient(w, *self.prepare(*args))))
        stopwatch.settle()
        row = entry.row(shape)
        return replace(row, conversion=self.conversion, first_call=first_call, peak_bytes=peak)

    def sample(self, entry: Entry, seconds: float) -> tuple[list[float], list[float]]:
        """Times of the gradient, and of the loss."""
        gradient, loss = self.calls[entry]
        of_gradient = stopwatch.samples(gradient, seconds)
        of_loss = stopwatch.samples(loss, seconds / 3) if loss else []
        stopwatch.settle()
        return of_gradient, of_loss

    def race(
        self, entry: Entry, start: np.ndarray, args: Args, rate: float, steps: int, whole_loop: bool
    ) -> tuple[float, np.ndarray]:
        """Descent in the framework's own arrays. Compiling and preparing are on the clock."""
        self._forget()
        w, *data = self._convert(start, args)
        gradient, began = self.makers[entry]()[1], perf_counter()
        data = self.prepare(*data)
        if whole_loop and (repeat := self.framework.repeat):
            w = repeat(lambda w, *data: descend(w, gradient(w, *data), rate), steps)(w, *data)
        else:
            for _ in range(steps):
                w = descend(w, gradient(w, *data), rate)
        w, seconds = self.framework.to_numpy(w), perf_counter() - began
        stopwatch.settle()
        return seconds, w

    def _new_data(self, shape: tuple[int, int]) -> None:
        (n, d), rng = shape, np.random.default_rng(SEED)
        self._forget()
        self.arguments = self._convert(rng.random(d), (rng.random(shape), rng.random(n)))
        self.probes = [uncancelled("few rows", n, d, live=LIVE_ROWS)] if n > LIVE_ROWS else []
        if n * d**2 <= DENSE_CHECK_WORK or not self.probes:
            self.probes.append(uncancelled("all rows", n, d))
        self.shape = shape

    def _convert(self, w: np.ndarray, args: Args) -> Args:
        weights, start = self.function.weights(w), perf_counter()
        data = self.function.data(args, copy=False)
        for array in data:
            self._waiting(lambda array: array, array)()
        self.conversion = perf_counter() - start
        return weights, *data

    def _waiting(self, function: Callable, *arguments: Any) -> Callable[[], object]:
        if wait := self.framework.wait:
            return lambda: wait(function(*arguments))
        return lambda: function(*arguments)

    def _fault(self, gradient: Callable) -> str:
        function = replace(self.function, call=lambda w, *args: gradient(w, *self.prepare(*args)))
        method = LocalMethod(About(""), {Quantity.GRADIENT: function})
        verdict = check(method, self.loss, self.probes)
        if verdict.failure:
            return verdict.failure.fault
        return "" if verdict.passed else "no check was sharp enough"
