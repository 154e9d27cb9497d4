"""A line at the terminal that says what a long check is doing. A quick one shows nothing."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

PATIENCE = 2.0  # seconds
THREAD = "gradstudy's progress"
_ERASE = "\r\x1b[K"

_stage = [""]  # checks take turns, so there is only one


def report(stage: str) -> None:
    _stage[0] = stage


@contextmanager
def shown(terminal: TextIO | None) -> Iterator[None]:
    if terminal is None or not terminal.isatty():
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def keep_showing() -> None:
        if done.wait(PATIENCE):
            return
        while not done.is_set():
            line = f"Checking for {time.monotonic() - start:.0f} s: {_stage[0]}…"
            print(_ERASE + line[:79], end="", file=terminal, flush=True)
            done.wait(0.5)
        print(_ERASE, end="", file=terminal, flush=True)

    report("calling it")
    thread = threading.Thread(target=keep_showing, name=THREAD, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
