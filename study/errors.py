"""The errors that are no fault of ours, and so never end in a traceback."""

import math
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


class CallFailed(Exception):
    """A user's function raised, or returned something other than numbers. It says where."""

    def __init__(self, message: str, reached: float = math.inf) -> None:
        super().__init__(message)
        self.reached = reached  # the line of its own body that it got to


class Unreplayable(Exception):
    """The code does something that exact arithmetic can't follow. The message names it."""


class Degenerate(Unreplayable):
    """A matrix has repeated eigenvalues or too low a rank here, though perhaps not close by."""
