"""Where in the user's code an operation was asked for."""

import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from study.errors import CallFailed
from study.text import printable

_LIBRARY = re.compile(
    r"-packages[/\\](numpy|scipy|pandas|sklearn|jax|jaxlib|optax|flax|equinox|torch|numba)[/\\]"
)
_OURS = str(Path(__file__).parents[2]) + os.sep
_PYTHON = str(Path(os.__file__).parent) + os.sep
_PROGRAM = str(
    Path(__file__).parents[1] / "frameworks" / "program.py"
)  # where we call the user's code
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


def innermost(frames: Iterable[tuple[str, int]]) -> Place | None:
    """The first of `frames` that is the user's, short of the code that asked for the replay."""
    for file, line in frames:
        if is_users(file):
            return Place(file, line)
        if file == _PROGRAM:
            break
    return None


def here() -> Place | None:
    def frames(frame: FrameType | None) -> Iterator[tuple[str, int]]:
        while frame:
            yield frame.f_code.co_filename, frame.f_lineno
            frame = frame.f_back

    return innermost(frames(sys._getframe(1)))


def is_importing(frame: FrameType | None) -> bool:
    """Whether the user's function has set off an import, whose module will outlive the check."""
    while frame and frame.f_code.co_filename != _PROGRAM:
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False


@cache
def is_inside(file: str) -> bool:
    """Whether it is ours or PyTorch's, and so may look at a tensor's values."""
    home = _LIBRARY.search(file)
    return file.startswith(_OURS) or (home is not None and home[1] == "torch")


def is_called_by_user() -> bool:
    return is_users(sys._getframe(2).f_code.co_filename)


def failure_of(error: BaseException) -> CallFailed:
    """`error` in one line, pointing at the innermost of the user's lines that it passed through."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    frames = [f for f in frames if "-packages" not in f.filename] or frames
    file, line, text = (
        (frames[-1].filename, frames[-1].lineno, frames[-1].line) if frames else ("", 0, "")
    )
    message = str(error).strip().partition("\n")[0]
    what = f"{type(error).__name__}: {message[:300]}"
    if isinstance(error, SyntaxError) and error.filename:
        file, line, text = error.filename, error.lineno, error.text
        what = f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        what = f"it called exit({error.code!r})"
    place = f"{Path(file).name}, line {line}: " if line else ""
    quoted = f", in `{text.strip()}`" if text else ""
    reached = (frames[0].lineno or 0) if frames else 0
    return CallFailed(printable(place + what.rstrip(": ") + quoted), reached)
