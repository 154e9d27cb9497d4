"""A user's file, run in a child process: its hangs, crashes and global settings stay there."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Concatenate

import numpy as np

from study.checker.probe import Probe
from study.errors import BadInput
from study.frameworks.method import About, Args, Gradient, LocalMethod, Reply
from study.host.child import Answer, Child, ChildDied, P, watchdog
from study.models.least_squares.loss import SquaredError, Subject, named
from study.results import Quantity
from study.text import printable
from study.userfile.adapter import adapt, failure_in
from study.userfile.siblings import Siblings


@dataclass(frozen=True)
class UserFile:
    """Which function to run, and how."""

    path: Path
    function: str | None
    convention: SquaredError | None
    timeout: float
    device: str

    @classmethod
    def parse(cls, text: str, convention: str | None, timeout: float, device: str) -> "UserFile":
        """From FILE.py or FILE.py:function."""
        path, colon, function = text.rpartition(":")
        if not (colon and (function.isidentifier() or path.endswith(".py"))):
            path, function = text, ""
        if not Path(path).is_file():
            raise BadInput(f"There is no file {path}. Give a Python file with gradient(w, X, y).")
        loss = named(convention) if convention else None
        return cls(Path(path).resolve(), function or None, loss, timeout, device)

    @property
    def name(self) -> str:
        return printable(self.path.name)

    def load(self, probe: Probe, watched: bool = True) -> tuple[LocalMethod, SquaredError]:
        """Runs the file in this process. Calls that are to be timed are not `watched` for hangs."""
        module = ModuleType("users_file")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        siblings = Siblings(self.path)

        @contextmanager
        def guard(watched: bool = watched) -> Iterator[None]:
            with watchdog(self.timeout) if watched else nullcontext(), siblings.in_front():
                yield

        try:
            with guard(watched=True):
                exec(compile(self.path.read_bytes(), str(self.path), "exec"), vars(module))
        except (Exception, SystemExit) as error:
            failure = failure_in(str(self.path), error)
            raise BadInput(f"{self.path.name} could not be run: {failure}") from None
        gradient, loss = self._find_gradient(module), getattr(module, "loss", None)
        loss = loss if callable(loss) and loss is not gradient else None
        around = guard if watched or siblings.clash else None
        method, held_to = adapt(
            self.name, gradient, loss, self.convention, probe, self.device, around
        )
        sources = []
        for function in filter(None, (loss, gradient)):
            with suppress(OSError, TypeError):  # not everything callable has source
                sources.append(inspect.getsource(function))
        about = replace(method.about, source="\n\n".join(dict.fromkeys(sources)))
        return replace(method, about=about), held_to

    def _find_gradient(self, module: ModuleType) -> Callable:
        wanted = self.function or "gradient"
        if callable(getattr(module, wanted, None)):
            return getattr(module, wanted)
        own = [
            name
            for name, value in vars(module).items()
            if callable(value)
            and not isinstance(value, type)
            and getattr(value, "__module__", "") == module.__name__
        ]
        likely = [name for name in own if "grad" in name.lower() and "descent" not in name.lower()]
        if self.function is None and len(likely) == 1:
            return getattr(module, likely[0])
        choice = f" Choose one of {', '.join(own)} with {self.path.name}:NAME." if own else ""
        raise BadInput(f"{self.path.name} defines no top-level function `{wanted}`.{choice}")

    def explain(self, death: ChildDied) -> BadInput:
        name = re.escape(ascii(self.path.name)[1:-1])
        line = re.search(rf'File ".*{name}", line (\d+)', death.log)
        place = self.path.name + (f", line {line[1]}" if line else "")
        if death.timed_out:
            advice = "If it is slow and not stuck, raise --timeout."
            return BadInput(f"{place}: no answer after {self.timeout:g} s. {advice}")
        return BadInput(f"{place}: Python exited or crashed with status {death.status}.")


class _Host:
    """The child's side of a `RemoteMethod`."""

    def load(self, file: UserFile, probe: Probe) -> tuple[About, SquaredError]:
        self.method, loss = file.load(probe)
        self.bound: dict[int, Gradient] = {}
        return self.method.about, loss

    def observe(self, quantity: Quantity, points: list[np.ndarray], args: Args) -> list[Reply]:
        return self.method.observe(quantity, points, args)

    def bind(self, key: int, args: Args) -> None:
        self.bound = {k: g for k, g in self.bound.items() if k == key - 1}  # two are ever in use
        self.bound[key] = self.method.bind(args)

    def gradient(self, key: int, w: np.ndarray) -> np.ndarray:
        return self.bound[key](w)


class RemoteMethod:
    def __init__(self, file: UserFile, child: Child[_Host], probe: Probe) -> None:
        self._file, self._child, self._binds = file, child, 0
        self.about, self.loss = self._call(_Host.load, file, probe)

    def observe(self, quantity: Quantity, points: list[np.ndarray], args: Args) -> list[Reply]:
        return self._call(_Host.observe, quantity, points, args)

    def bind(self, args: Args) -> Gradient:
        key = self._binds = self._binds + 1
        self._call(_Host.bind, key, args)
        return lambda w: self._call(_Host.gradient, key, w)

    def _call(
        self, method: Callable[Concatenate[_Host, P], Answer], /, *args: P.args, **kwargs: P.kwargs
    ) -> Answer:
        try:
            return self._child.call(method, *args, **kwargs)
        except ChildDied as death:
            raise self._file.explain(death) from None


@contextmanager
def running(file: UserFile, probe: Probe) -> Iterator[Subject]:
    with Child(_Host) as child:
        method = RemoteMethod(file, child, probe)
        yield Subject(method, method.loss)
