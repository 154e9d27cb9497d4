"""The errors that we expect, and so never end in a traceback."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import indent

from study.text import printable


class BadInput(ValueError):
    """Says where the trouble is, what was expected, what came and what to try."""

    def __init__(self, message: str, code: str = "") -> None:
        """`code` is lines of ours for the user to add."""
        super().__init__(message, code)

    def __str__(self) -> str:
        message, code = self.args
        return printable(message) + (f"\n\n{indent(code, '    ')}" if code else "")


class InternalError(RuntimeError):
    """A fault of gradstudy's own. It says nothing about the user's code."""


@contextmanager
def own_faults_admitted() -> Iterator[None]:
    """Any error that we have no message for becomes an InternalError."""
    try:
        yield
    except (BadInput, InternalError, OSError, MemoryError):
        raise
    except Exception as error:
        raise InternalError(
            f"The fault is gradstudy's and not yours, so there is no verdict: {described(error)}."
        ) from error


def described(error: Exception) -> str:
    """An error in one line, with the last of our own lines that it passed through."""
    home = Path(__file__).parent
    ours = [
        f" ({Path(frame.filename).relative_to(home.parent)}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(home)
    ]
    message = str(error).strip().partition("\n")[0][:300]
    return printable(f"{type(error).__name__}: {message}{''.join(ours[-1:])}")


class CallFailed(Exception):
    """A user's function raised, or returned something other than numbers. It says where."""

    def __init__(self, message: str, reached: float = math.inf) -> None:
        super().__init__(message)
        self.reached = reached  # the line of its own body that it got to


class Unreplayable(Exception):
    """The code does something that exact arithmetic can't follow. The message names it."""


class Degenerate(Unreplayable):
    """A matrix has repeated eigenvalues or too low a rank here, though perhaps not close by."""


class CannotWiden(Exception):
    """The code does something that has no meaning in another precision. The message says what."""
