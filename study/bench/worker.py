"""The child's side of the benchmark: one implementation, its variants and its data."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import numpy as np

from study import SEED
from study.bench import stopwatch
from study.checker.probes import LIVE_ROWS, Probe, first_contact, uncancelled, whole_number_probes
from study.checker.userfile import UserFile
from study.checker.verdict import check
from study.descent.optimisers import descend
from study.methods import About, Function, LocalMethod, converter, to_numpy
from study.results import Timing

DENSE_CHECK_WORK = 2e9  # n·d², up to which every row is checked at the timed shape


@dataclass(frozen=True)
class Variant:
    key: str
    label: str
    implementation: str
    kind: str
    traits: tuple[str, ...] = ()
    repeats: bool = False  # its framework can compile a whole loop

    def row(self, shape: tuple[int, int], status: str = "timed", reason: str = "") -> Timing:
        return Timing(self.label, self.implementation, self.kind, shape, status, reason)


def has_compiler() -> bool:
    return any(shutil.which(name) for name in (os.environ.get("CXX") or "g++", "clang++", "cl"))


class Worker:
    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        """Lets the last shape's memory go."""
        self.shape: tuple[int, int] | None = None
        self.arguments: Any = None
        self.calls: dict[str, tuple] = {}
        self.probes: list[Probe] = []

    def load(self, source: str | UserFile, device: str) -> tuple[float, list[Variant]]:
        """Seconds to import, beyond NumPy, and the variants, the plainest first."""
        start = perf_counter()
        self.module: Any = import_module(source) if isinstance(source, str) else _as_module(source)
        self.guard = nullcontext if isinstance(source, str) else source.watchdog
        seconds, module = perf_counter() - start, self.module
        self.settings = ExitStack()  # for the life of the process, and so off the clock
        self.settings.enter_context(getattr(module, "precision", nullcontext)())
        self.function = getattr(module, "function", None) or Function(
            module.gradient, converter(module, device)
        )
        self.wait = getattr(module, "wait", None)
        self.prepare = getattr(module, "prepare", lambda X, y: (X, y))
        self.kind = getattr(module, "KIND", "autodiff")
        self.makers = getattr(
            module, "VARIANTS", {"": lambda: (getattr(module, "loss", None), module.gradient)}
        )
        return seconds, [self._variant(key) for key in self.makers]

    def guarded(self, request: str, *arguments: Any) -> Any:
        """A user's code may hang, and is watched over whole requests to keep that off the clock."""
        with self.guard():
            return getattr(self, request)(*arguments)

    def _variant(self, key: str) -> Variant:
        name, traits = self.module.NAME, getattr(self.module, "TRAITS", {}).get(key, ())
        kind = "forward" if "forward mode" in traits else self.kind
        return Variant(
            key, f"{name} {key}".strip(), name, kind, traits, hasattr(self.module, "repeat")
        )

    def start(self, variant: Variant, shape: tuple[int, int]) -> Timing:
        """Makes the first call at this shape, and checks the variant there."""
        if shape != self.shape:
            self._new_data(shape)
        loss, gradient = self.makers[variant.key]()
        w, X, y = self.arguments
        start = perf_counter()
        data = self.prepare(X, y)
        call = self._waiting(gradient, w, *data)
        call()
        first_call = perf_counter() - start
        if self.kind != "floor" and (fault := self._fault(gradient)):
            return variant.row(shape, "wrong", fault)
        self.calls[variant.key] = call, loss and self._waiting(loss, w, X, y)
        peak = stopwatch.peak_bytes(self._waiting(lambda: gradient(w, *self.prepare(X, y))))
        stopwatch.settle()
        return replace(
            variant.row(shape), conversion=self.conversion, first_call=first_call, peak_bytes=peak
        )

    def sample(self, variant: Variant, seconds: float) -> tuple[list[float], list[float]]:
        """Times of the gradient, and of the loss."""
        gradient, loss = self.calls[variant.key]
        times = (
            stopwatch.samples(gradient, seconds),
            stopwatch.samples(loss, seconds / 3) if loss else [],
        )
        stopwatch.settle()
        return times

    def race(
        self,
        variant: Variant,
        X: np.ndarray,
        y: np.ndarray,
        rate: float,
        steps: int,
        whole_loop: bool,
    ) -> tuple[float, np.ndarray]:
        """Descent in the framework's own arrays. Compiling and preparing are on the clock."""
        self._forget()
        w, X, y = self._convert(np.zeros(X.shape[1]), X, y)
        gradient, start = self.makers[variant.key]()[1], perf_counter()
        data = self.prepare(X, y)
        if whole_loop:
            loop = self.module.repeat(lambda w, *data: descend(w, gradient(w, *data), rate), steps)
            w = loop(w, *data)
        else:
            for _ in range(steps):
                w = descend(w, gradient(w, *data), rate)
        w, seconds = to_numpy(w), perf_counter() - start
        stopwatch.settle()
        return seconds, w

    def _new_data(self, shape: tuple[int, int]) -> None:
        (n, d), rng = shape, np.random.default_rng(SEED)
        self._forget()
        self.arguments = self._convert(rng.random(d), rng.random(shape), rng.random(n))
        self.probes = [uncancelled("few rows", n, d, live=LIVE_ROWS)] if n > LIVE_ROWS else []
        if n * d**2 <= DENSE_CHECK_WORK or not self.probes:
            self.probes.append(uncancelled("all rows", n, d))
        self.shape = shape

    def _convert(self, w: np.ndarray, X: np.ndarray, y: np.ndarray) -> tuple:
        weights, start = self.function.weights(w), perf_counter()
        data = self.function.array(X), self.function.array(y)
        for array in data:
            self._waiting(lambda array: array, array)()
        self.conversion = perf_counter() - start
        return weights, *data

    def _waiting(self, function: Callable, *arguments: Any) -> Callable[[], object]:
        if wait := self.wait:
            return lambda: wait(function(*arguments))
        return lambda: function(*arguments)

    def _fault(self, gradient: Callable) -> str:
        function = replace(self.function, call=lambda w, X, y: gradient(w, *self.prepare(X, y)))
        about = About("", convention=getattr(self.module, "convention", "half-mean"))
        verdict = check(LocalMethod(about, {"gradient": function}), self.probes)
        if verdict.failure:
            return verdict.failure.fault
        return "" if verdict.passed else "no check was sharp enough"


def _as_module(file: UserFile) -> SimpleNamespace:
    method = file.load(first_contact(whole_number_probes()), watched=False)
    function = method.functions["gradient"]
    return SimpleNamespace(
        NAME=method.about.name,
        KIND="user",
        gradient=function.call,
        function=function,
        convention=method.about.convention,
        wait=to_numpy,
    )
