"""A user's file, run in a child process: its hangs, crashes and global settings stay there."""

import faulthandler
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from study.checker.adapter import adapt, failure_in
from study.checker.probes import Probe
from study.child import Child, ChildDied
from study.errors import BadInput
from study.methods import About, Gradient, LocalMethod, Reply
from study.text import printable


@dataclass(frozen=True)
class UserFile:
    """Which function to run, and how."""

    path: Path
    function: str | None
    convention: str | None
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
        return cls(Path(path).resolve(), function or None, convention, timeout, device)

    def load(self, probe: Probe, watched: bool = True) -> LocalMethod:
        """Runs the file in this process. Calls that are to be timed are not `watched` for hangs."""
        module = ModuleType("users_file")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        sys.path.append(str(self.path.parent))  # for its own imports, but behind the libraries
        try:
            with self.watchdog():
                exec(compile(self.path.read_bytes(), str(self.path), "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"{self.path.name} could not be run: {failure_in(str(self.path), error)}"
            ) from None
        gradient, loss = self._find_gradient(module), getattr(module, "loss", None)
        loss = loss if callable(loss) and loss is not gradient else None
        guard = self.watchdog if watched else None
        method = adapt(
            printable(self.path.name), gradient, loss, self.convention, probe, self.device, guard
        )
        sources = []
        for function in filter(None, (loss, gradient)):
            with suppress(OSError, TypeError):  # not everything callable has source
                sources.append(inspect.getsource(function))
        return replace(
            method, about=replace(method.about, source="\n\n".join(dict.fromkeys(sources)))
        )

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

    @contextmanager
    def watchdog(self) -> Iterator[None]:
        """Ends the process with a traceback, even from inside compiled code."""
        faulthandler.dump_traceback_later(self.timeout, exit=True, file=2)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()

    def explain(self, death: ChildDied) -> BadInput:
        line = re.search(
            rf'File ".*{re.escape(ascii(self.path.name)[1:-1])}", line (\d+)', death.log
        )
        place = self.path.name + (f", line {line[1]}" if line else "")
        if death.timed_out:
            return BadInput(
                f"{place}: no answer after {self.timeout:g} s. "
                "If it is slow and not stuck, raise --timeout."
            )
        return BadInput(f"{place}: Python exited or crashed with status {death.status}.")


class _Host:
    """The child's side of a `RemoteMethod`."""

    def load(self, file: UserFile, probe: Probe) -> About:
        self.method = file.load(probe)
        self.observe = self.method.observe
        self.bound: dict[int, Gradient] = {}
        return self.method.about

    def bind(self, key: int, X: np.ndarray, y: np.ndarray) -> None:
        self.bound = {k: g for k, g in self.bound.items() if k == key - 1}  # two are ever in use
        self.bound[key] = self.method.bind(X, y)

    def gradient(self, key: int, w: np.ndarray) -> np.ndarray:
        return self.bound[key](w)


class RemoteMethod:
    def __init__(self, file: UserFile, child: Child, probe: Probe) -> None:
        self._file, self._child, self._binds = file, child, 0
        self.about: About = self._ask("load", file, probe)

    def observe(
        self, quantity: str, points: list[np.ndarray], X: np.ndarray, y: np.ndarray
    ) -> list[Reply]:
        return self._ask("observe", quantity, points, X, y)

    def bind(self, X: np.ndarray, y: np.ndarray) -> Gradient:
        key = self._binds = self._binds + 1
        self._ask("bind", key, X, y)
        return lambda w: self._ask("gradient", key, w)

    def _ask(self, request: str, *arguments: Any) -> Any:
        try:
            return self._child.ask(request, *arguments)
        except ChildDied as death:
            raise self._file.explain(death) from None


@contextmanager
def running(file: UserFile, probe: Probe) -> Iterator[RemoteMethod]:
    with Child(_Host) as child:
        yield RemoteMethod(file, child, probe)
