"""A user's file, run in a child process: its hangs, crashes and global settings stay there."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Concatenate

import numpy as np

from study.check import progress
from study.check.call import Options
from study.check.files.discovery import functions_in, lookalikes, refuse_notebook
from study.check.files.siblings import Siblings
from study.check.frameworks import Library
from study.check.frameworks.method import About, Args, Gradient, LocalMethod, Reply
from study.check.infer import door
from study.check.infer.request import Request
from study.check.least_squares.loss import LOSSES, SquaredError, Subject
from study.check.least_squares.probe import Probe
from study.check.mistakes import Mistake
from study.check.trace import of_numpy
from study.check.trace.places import failure_of
from study.check.verdict import Verdict
from study.errors import BadInput
from study.host.child import Answer, Child, ChildDied, P, watchdog
from study.results.agreement import Quantity
from study.text import printable

REPLAY_SECONDS = 120  # beyond the timeout: a replay's time is ours, and its work has a limit
NOT_NEEDED = 'Put any lines that the functions can do without under `if __name__ == "__main__":`.'


@dataclass(frozen=True)
class UserFile:
    """Which function to run, and how."""

    path: Path
    function: str | None
    loss: str | None  # a function in the file, or a convention of least squares
    timeout: float
    device: str

    @classmethod
    def parse(cls, text: str, loss: str | None, timeout: float, device: str) -> "UserFile":
        """From FILE.py or FILE.py:function."""
        path, colon, function = text.rpartition(":")
        if not (colon and (function.isidentifier() or path.endswith(".py"))):
            path, function = text, ""
        if not Path(path).is_file():
            raise BadInput(f"There is no file {path}. Give a Python file with gradient(w, X, y).")
        refuse_notebook(Path(path))
        return cls(Path(path).resolve(), function or None, loss, timeout, device)

    @property
    def name(self) -> str:
        return printable(self.path.name)

    def check(self, options: Options, table: list[Probe] | None) -> Verdict:
        terminal = os.ttyname(2) if os.isatty(2) else os.devnull
        with Child(object) as child:
            try:
                return child.start(self.check_here, options, table, terminal)()
            except ChildDied as death:
                raise self.explain(death) from None

    def check_here(
        self, options: Options, table: list[Probe] | None = None, terminal: str = os.devnull
    ) -> Verdict:
        """In this process, which is meant to be a child. Progress is shown at `terminal`."""
        module, request = self._run()
        request = replace(request, options=options, table=table)
        if isinstance(example := getattr(module, "example", None), Mapping):
            request = replace(request, arguments=dict(example)).by(getattr(module, "wrt", None))
        if request.gradient is None:  # its code may name neither framework
            imported = [each for each in Library if each.name.lower() in sys.modules]
            request = replace(request, library=imported[-1])
        with Path(terminal).open("w") as stream, progress.shown(stream):
            verdict = door.verdict_for(request)
        others = lookalikes(module, *request.functions) if len(request.functions) == 1 else []
        if not others:
            return verdict
        if verdict.cause is Mistake.UNKNOWN and verdict.assumes_least_squares and not self.loss:
            raise BadInput(
                f"It is not the gradient of least squares. If {' or '.join(others)} is its "
                "loss, give --loss NAME; if it is meant to be, give --loss half-mean."
            )
        how = (
            "the loss, give --loss NAME"
            if request.gradient is not None
            else f"its gradient, give {self.name}:NAME"
        )
        return verdict.adding(f"Not used: {', '.join(others)}. If that is {how}.")

    def load(self, probe: Probe, watched: bool = True) -> tuple[LocalMethod, SquaredError]:
        """As least squares, in this process. Calls that are timed are not `watched` for hangs."""
        _, request = self._run(watched)
        method, held_to = door.for_the_study(
            replace(request, options=Options(dtype="float64"), table=[probe])
        )
        sources = []
        for function in request.functions:
            with suppress(OSError, TypeError):  # not everything callable has source
                sources.append(inspect.getsource(function))
        about = replace(method.about, name=self.name, source="\n\n".join(dict.fromkeys(sources)))
        return replace(method, about=about), held_to

    def _run(self, watched: bool = True) -> tuple[ModuleType, Request]:
        module = ModuleType("users_file")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        siblings = Siblings(self.path)

        @contextmanager
        def guard(watched: bool = watched) -> Iterator[None]:
            seconds = self.timeout + (REPLAY_SECONDS if of_numpy.current.tape else 0)
            with watchdog(seconds) if watched else nullcontext(), siblings.in_front():
                yield

        try:
            with guard(watched=True):
                exec(compile(self.path.read_bytes(), str(self.path), "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise BadInput(
                f"{self.name} could not be run: {failure_of(error)}. {NOT_NEEDED}"
            ) from None
        convention = next((each for each in LOSSES if each.name == self.loss), None)
        gradient, loss = functions_in(
            module, self.name, self.function, None if convention else self.loss
        )
        request = Request(
            gradient, loss, convention=convention, device=self.device, patience=self.timeout
        )
        return module, replace(request, guard=guard) if watched or siblings.clash else request

    def explain(self, death: ChildDied) -> BadInput:
        line = re.search(rf'File "{re.escape(ascii(str(self.path))[1:-1])}", line (\d+)', death.log)
        place = self.path.name + (f", line {line[1]}" if line else "")
        if death.timed_out:
            advice = "If it is slow and not stuck, raise --timeout."
            if " in <module>" in death.log:
                advice += f" {NOT_NEEDED}"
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
