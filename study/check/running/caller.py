"""The one place where a user's code is called."""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from study.check.running.source_lines import is_installed, is_users
from study.errors import BadInput, CallFailed, CannotWiden, Unreplayable
from study.text import printable

Guard = Callable[[], AbstractContextManager]  # around each call, such as a limit on its time


def call_users_code(function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    """What the function returns. Its errors become CallFailed, with the user's line.

    The search for a user's line ends at this frame, and the limit on loops starts anew at it.
    """
    try:
        return function(*args, **kwargs)
    except (BadInput, CallFailed, CannotWiden, Unreplayable):
        raise
    except (Exception, SystemExit) as error:
        raise failure_of(error) from error


@contextmanager
def quietly() -> Iterator[None]:
    """Inside, nothing warns: an overflow is for us to report, with its line."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def failure_of(error: BaseException) -> CallFailed:
    """`error` in one line, pointing at the innermost of the user's lines that it passed through."""
    if isinstance(error, CallFailed):
        return error
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    frames = [f for f in frames if not is_installed(f.filename)] or frames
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
