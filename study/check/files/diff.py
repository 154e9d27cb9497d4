"""`gradstudy diff`: two users' files, run and compared in one child process."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from study.check.files.answers import Answer, answered
from study.check.files.loader import Script, in_child, parsed
from study.check.files.siblings import Siblings
from study.check.ports.compare import compare_guarded
from study.check.ports.verdict import PortVerdict
from study.check.running.caller import Guard
from study.check.running.source_lines import is_installed, is_users
from study.check.running.state import Surroundings
from study.check.verdict import Verdict
from study.errors import BadInput

_USUAL = ("forward", "model", "apply")
_CELL = "from study import assert_same\nassert_same(original, port, x)"
_EXAMPLE = "example = dict(x=…)  # inputs for both, by argument name"


def answer(first: str, second: str, timeout: float, gradients: bool, rtol: float) -> Answer:
    """The verdict on two of FILE.py or FILE.py:name, or why there is none."""

    def verdict() -> Verdict:
        named = (parsed(text, "a function or a module", _CELL) for text in (first, second))
        files = [Script(path, name, timeout) for path, name in named]
        return in_child(files, compare_files, files, gradients, rtol)

    return answered(f"{first} {second}", verdict)


def compare_files(files: list[Script], gradients: bool, rtol: float) -> PortVerdict:
    """The verdict in this process, which is meant to be a child."""
    programs = [_Loaded.of(file, other) for file, other in zip(files, files[::-1], strict=True)]
    first, second = programs
    names = first.chosen(second), second.chosen(first)
    functions = [getattr(each.module, name) for each, name in zip(programs, names, strict=True)]
    if functions[0] is functions[1]:
        raise BadInput(f"Both are the same `{names[0]}`. Name the two with FILE.py:NAME.")
    examples = [each.example for each in programs if each.example is not None]
    if not examples:
        raise BadInput(f"Neither file has inputs to try. Add this to {files[0].name}:", _EXAMPLE)
    if isinstance(example := examples[0], Mapping):
        functions = [_taking(function, list(example)) for function in functions]
    args = tuple(example.values()) if isinstance(example, Mapping) else example
    verdict = compare_guarded(functions, args, gradients, rtol, [each.guard for each in programs])
    used = [f"{file.name}:{name}" for file, name in zip(files, names, strict=True)]
    whose = files[first.example is None].name
    return verdict.adding(
        "", f"The first is {used[0]} and the second {used[1]}, at the example in {whose}."
    )


@dataclass(frozen=True)
class _Loaded:
    """A file that has been run."""

    file: Script
    module: ModuleType
    guard: Guard

    @classmethod
    def of(cls, file: Script, other: Script) -> "_Loaded":
        """A file is run only once, so a port that imports its original gets the same weights."""
        siblings = Siblings(file.path)
        if file.path.parent != other.path.parent:  # each folder may have its own layers.py
            siblings.clash |= _modules_beside(file.path) & _modules_beside(other.path)
        with siblings.in_front():
            known = [
                x for x in list(sys.modules.values()) if vars(x).get("__file__") == str(file.path)
            ]
        return cls(file, known[0] if known else file.module(siblings), file.guard(siblings))

    @property
    def example(self) -> Mapping | tuple | None:
        found = getattr(self.module, "example", None)
        if found is None or callable(found):
            return None
        return found if isinstance(found, Mapping | tuple) else (found,)

    @property
    def callables(self) -> dict[str, Callable]:
        """Its own functions and its modules. Those that another of them uses are left out."""
        own = {
            name: value
            for name, value in vars(self.module).items()
            if not name.startswith("_") and _is_program(value, self.file.path)
        }
        used = {
            name
            for value in own.values()
            for function in Surroundings(value, keep=False).functions
            for name in function.__code__.co_names
            if own.get(name) is not value
        }
        return {name: value for name, value in own.items() if name not in used} or own

    def chosen(self, other: "_Loaded") -> str:
        """The name of what to compare. Where that is not plain, we ask."""
        file, names = self.file, list(self.callables)
        if file.function:
            found = getattr(self.module, file.function, None)
            if isinstance(found, type):
                raise BadInput(
                    f"`{file.function}` in {file.name} is a class. Name an instance of it."
                )
            if not callable(found):
                choice = f" Choose one of {', '.join(names)}." if names else ""
                raise BadInput(f"{file.name} has no function or module `{file.function}`.{choice}")
            return file.function
        theirs = vars(other.module)
        names = [x for x in names if vars(self.module)[x] is not theirs.get(x)] or names
        shared = [other.file.function] if other.file.function else list(other.callables)
        for likely in (names, [x for x in names if x in shared], [x for x in names if x in _USUAL]):
            if len(likely) == 1:
                return likely[0]
        if not names:
            raise BadInput(
                f"{file.name} has no function or module to compare. Add `def forward(x)`."
            )
        raise BadInput(f"{file.name} has {', '.join(names)}. Choose one with {file.name}:NAME.")


_LIBRARIES = {"torch", "jax", "flax", "optax", "equinox", "scipy"}


def _modules_beside(path: Path) -> set[str]:
    found = (x for x in path.parent.iterdir() if x.suffix == ".py" or (x / "__init__.py").is_file())
    return {each.stem for each in found} - _LIBRARIES - sys.stdlib_module_names - {"numpy"}


def _is_program(value: Any, path: Path) -> bool:
    """A function that is written in the file, or any object that can be called and is no class."""
    if not callable(value) or isinstance(value, type):
        return False
    homes = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    if homes & {"torch", "flax", "equinox"} or (is_users(file) and file and not is_installed(file)):
        return True
    functions = Surroundings(value, keep=False).functions
    return bool(functions) and functions[0].__code__.co_filename == str(path)


def _taking(function: Callable, names: list[str]) -> Callable:
    """It takes the example's values by their names if it has those, and otherwise in order."""
    try:
        own = list(inspect.signature(getattr(function, "forward", function)).parameters)
    except (TypeError, ValueError):
        return function
    if own[: len(names)] == names or not set(names) <= set(own):
        return function
    return lambda *values: function(**dict(zip(names, values, strict=True)))
