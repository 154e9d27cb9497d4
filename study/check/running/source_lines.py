"""Where in the user's code an operation was asked for."""

import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import takewhile
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from study.text import printable

Frame = tuple[str, int, str]  # the file, the line and the function

_LIBRARY = re.compile(
    r"-packages[/\\](numpy|scipy|pandas|sklearn|jax|jaxlib|optax|flax|equinox|torch|numba"
    r"|einops|jaxtyping|opt_einsum|chex)[/\\]"
)
_OURS = str(Path(__file__).parents[2]) + os.sep
_PYTHON = str(Path(os.__file__).parent) + os.sep
_CALLER = str(Path(__file__).with_name("caller.py"))  # the lines beyond it only asked for a check
_STUDIED = _OURS + "experiments"  # the functions there stand for a user's


class Place(NamedTuple):
    file: str
    line: int

    @property
    def code(self) -> str:
        return printable(linecache.getline(self.file, self.line))[:200]

    def __str__(self) -> str:
        return f"line {self.line} of {printable(Path(self.file).name)}"


class Operation(NamedTuple):
    name: str
    place: Place | None

    def __str__(self) -> str:
        if self.place is None:
            return f"`{self.name}`"
        code = f" (`{self.place.code}`)" if self.place.code else ""
        return f"`{self.name}` on {self.place}{code}"


def is_installed(file: str) -> bool:
    """Whether it belongs to an installed package, which the user can't be asked to edit."""
    return "-packages" + os.sep in file


@cache
def is_users(file: str) -> bool:
    """Whether it is anyone's but Python's, a framework's or ours. Another library counts."""
    in_python = file.startswith("<frozen") or (file.startswith(_PYTHON) and not is_installed(file))
    ours = file.startswith(_OURS) and not file.startswith(_STUDIED)
    return not (in_python or ours or _LIBRARY.search(file))


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names that a function and its inner functions use."""
    inner = [names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return tuple(dict.fromkeys(sum(inner, code.co_names)))


def is_editable(place: Place | None) -> bool:
    """Whether it is a line that the user could change."""
    return place is not None and not is_installed(place.file)


def stack() -> Iterator[FrameType]:
    """The running frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def running_frames() -> Iterator[Frame]:
    return ((f.f_code.co_filename, f.f_lineno, f.f_code.co_qualname) for f in stack())


def inside_the_call(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Those of a stack, innermost first, that are inside our call of the user's code."""
    return takewhile(lambda frame: frame[0] != _CALLER, frames)


def innermost(frames: Iterable[Frame]) -> Place | None:
    """The first line of the user's in a stack."""
    for file, line, _ in inside_the_call(frames):
        if is_users(file):
            return Place(file, line)
    return None


def here() -> Place | None:
    """The line of the user's that is running."""
    return innermost(running_frames())


def is_importing() -> bool:
    """Whether the user's function has set off an import, whose module will outlive the check."""
    return any(function == "<module>" for *_, function in inside_the_call(running_frames()))


@cache
def is_inside(file: str) -> bool:
    """Whether it is ours or PyTorch's, and so may look at a tensor's values."""
    home = _LIBRARY.search(file)
    return file.startswith(_OURS) or (home is not None and home[1] == "torch")


def is_called_by_user() -> bool:
    return is_users(sys._getframe(2).f_code.co_filename)
