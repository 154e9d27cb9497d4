"""How many bits FLINT works with."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import flint

_PRECISION_LOCK = threading.RLock()


@contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """FLINT's precision is one setting for the whole process, so threads take turns."""
    with _PRECISION_LOCK, flint.ctx.workprec(bits):
        yield
