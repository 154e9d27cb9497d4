"""What a real call does in Python: how many lines it runs, and whether it loops or compiles.

Lines are counted and not timed, so that a verdict repeats.
"""

import inspect
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, lru_cache
from types import CodeType, FrameType
from typing import Any

from study.check.running.caller import call_users_code
from study.check.running.source_lines import is_users
from study.check.tolerances import LOOP_ROUNDS

COMPILED_ROUNDS = 100_000  # of one compiled loop, where the lines of Python are limited


class _Limit(threading.local):
    is_set = False


_limit = _Limit()


class Endless(BaseException):
    """A call has run far more lines than it did at the example. No `except Exception` stops it."""


@dataclass(frozen=True)
class PythonCost:
    """What one call did in Python."""

    lines: int
    rounds: frozenset[int]  # how often each of the user's lines ran that is in a loop
    compiled: bool  # it goes through torch.compile


def may_be_compiled() -> bool:
    return "torch._dynamo" in sys.modules


def eagerly() -> AbstractContextManager:
    """Inside, PyTorch compiles nothing. Code that met a hook of ours would give up for good."""
    return (
        sys.modules["torch"].compiler.set_stance("force_eager")
        if may_be_compiled()
        else nullcontext()
    )


def cost_of(call: Callable[[], object]) -> PythonCost:
    """What the call does in Python."""
    lines, entered = Counter[tuple[str, int]](), set[str]()

    def on_line(frame: FrameType, event: str, _: Any) -> Callable:
        lines[frame.f_code.co_filename, frame.f_lineno] += event == "line"
        return on_line

    def on_call(frame: FrameType, *_: Any) -> Callable | None:
        if "_dynamo" in frame.f_code.co_filename:
            entered.add(frame.f_code.co_name)
        return on_line if _is_counted(frame.f_code.co_filename) else None

    with eagerly(), _tracing(on_call):
        call()
    rounds = (n for (file, _), n in lines.items() if n >= LOOP_ROUNDS and is_users(file))
    return PythonCost(lines.total(), frozenset(rounds), "compile_wrapper" in entered)


@contextmanager
def at_most(lines: int) -> Iterator[None]:
    """Raises `Endless` in any one call of a program that runs more lines than that."""
    left = lines

    def on_line(*_: Any) -> Callable:
        nonlocal left
        if (left := left - 1) < 0:
            raise Endless
        return on_line

    def on_call(frame: FrameType, *_: Any) -> Callable | None:
        nonlocal left
        if frame.f_code is call_users_code.__code__:
            left = lines
        return on_line if _is_counted(frame.f_code.co_filename) else None

    was_set, _limit.is_set = _limit.is_set, True
    try:
        with _tracing(on_call):
            yield
    finally:
        _limit.is_set = was_set


def rounds_allowed() -> int:
    """How often a compiled loop may go round now. Only inside `at_most` is that a limit."""
    return COMPILED_ROUNDS if _limit.is_set else 2**31 - 1


@lru_cache(maxsize=4096)
def has_while(code: CodeType) -> bool:
    """Whether a function may have a loop with no end. One whose source we can't read may."""
    try:
        return bool(re.search(r"^\s*while\b", inspect.getsource(code), re.MULTILINE))
    except OSError:
        return True


@cache
def _is_counted(file: str) -> bool:
    """SciPy's solvers loop in Python too."""
    return is_users(file) or "scipy" in file


@contextmanager
def _tracing(on_call: Callable) -> Iterator[None]:
    """In this thread alone. A debugger or a coverage tool gets its place back afterwards."""
    usual = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(usual)
