"""A user's file as a module, in a child process: its hangs, crashes and settings stay there."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from study.check.files.siblings import Siblings
from study.check.frameworks.in_numpy.replay import current
from study.check.running.caller import Guard, call_users_code
from study.errors import BadInput, CallFailed
from study.host.child import Child, ChildDied, watchdog
from study.text import printable

REPLAY_SECONDS = 120  # beyond the timeout: a replay's time is ours, and its work has a limit
NOT_NEEDED = 'Put any lines that the functions can do without under `if __name__ == "__main__":`.'

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Script:
    """A file, the name in it that the user chose, and how long a call of theirs may take."""

    path: Path
    function: str | None
    timeout: float

    @property
    def name(self) -> str:
        return printable(self.path.name)

    def guard(self, siblings: Siblings, is_timed: bool = True) -> Guard:
        """What goes around each call of its code."""

        @contextmanager
        def guard() -> Iterator[None]:
            seconds = self.timeout + (REPLAY_SECONDS if current.tape else 0)
            with watchdog(seconds) if is_timed else nullcontext(), siblings.in_front():
                yield

        return guard

    def module(self, siblings: Siblings) -> ModuleType:
        """The file, run. It has its own name if that is free, for another file to import."""
        name = self.path.stem if self._has_free_name() else f"users_file_{len(sys.modules)}"
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(self.path)

        def run() -> None:
            exec(compile(self.path.read_bytes(), str(self.path), "exec"), vars(module))

        try:
            with self.guard(siblings)():
                call_users_code(run)
        except CallFailed as failure:
            raise BadInput(f"{self.name} could not be run: {failure}. {NOT_NEEDED}") from None
        return module

    def _has_free_name(self) -> bool:
        name = self.path.stem
        if name in sys.modules or not name.isidentifier():
            return False
        return (spec := find_spec(name)) is None or spec.origin == str(self.path)


def parsed(text: str, wanted: str, in_notebook: str) -> tuple[Path, str | None]:
    """The path and the name in FILE.py or FILE.py:name. The others are for the refusals."""
    path, colon, function = text.rpartition(":")
    if not (colon and (function.isidentifier() or path.endswith(".py"))):
        path, function = text, ""
    if not Path(path).is_file():
        raise BadInput(f"There is no file {path}. Give a Python file with {wanted}.")
    if path.lower().endswith(".ipynb"):
        advice = f"{Path(path).name} is a notebook. Check it from inside, in a cell like this:"
        raise BadInput(advice, in_notebook)
    return Path(path).resolve(), function or None


def in_child(scripts: Sequence[Script], function: Callable[..., Answer], *args: Any) -> Answer:
    """What the function returns in a process of its own, in which it runs these scripts."""
    with Child(object) as child:
        try:
            return child.start(function, *args)()
        except ChildDied as death:
            raise explained(death, scripts) from None


def explained(death: ChildDied, scripts: Sequence[Script]) -> BadInput:
    """Why there is no answer. The log has the stack, innermost first, if there was one."""
    files = "|".join(re.escape(ascii(str(each.path))[1:-1]) for each in scripts)
    place = " or ".join(dict.fromkeys(each.path.name for each in scripts))
    if found := re.search(rf'File "({files})", line (\d+)', death.log):
        script = next(each for each in scripts if ascii(str(each.path))[1:-1] == found[1])
        place = f"{script.path.name}, line {found[2]}"
    if not death.timed_out:
        return BadInput(f"{place}: Python exited or crashed with status {death.status}.")
    advice = "If it is slow and not stuck, raise --timeout."
    if " in <module>" in death.log:
        advice += f" {NOT_NEEDED}"
    return BadInput(f"{place}: no answer after {scripts[0].timeout:g} s. {advice}")
