"""The one error that is the user's to mend, and so is shown without a traceback."""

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
