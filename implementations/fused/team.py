"""Threads that share out a compiled loop, safely from any thread and after a fork.

Numba's own `prange` aborts the process on a fork (with GNU OpenMP) or on a second caller (without
OpenMP), and a pool of sleeping threads takes longer to wake than a mid-sized gradient takes. Here a
job has one share for each thread, and whoever comes first does it. So the caller never waits for a
thread that is busy or asleep, and who did which share has no effect on the result.
"""

import itertools
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numpy import ndarray

from implementations.fused.simd import compiled, count_up, peek

THREADS = numba.config.NUMBA_NUM_THREADS
PATIENCE = 1_000_000  # looks at a counter before a thread goes to sleep: about 0.2 ms
NUMBER, DONE, CLAIMS = 0, 1, 2  # the counters of a job; there is a claim for each share

shared = numba.njit(cache=True, error_model="numpy", nogil=True)

_numbers = itertools.count(1)
_latest = np.zeros(1, np.int64)  # the number of the job that was started last


def run(kernel: Callable, *arguments: Any) -> None:
    """Call `kernel(job, latest, seat, *arguments)` on every thread, until all shares are done.

    The kernel is `@shared`, asks for `next_share` until there is none, and must not raise.
    """
    job = np.zeros(CLAIMS + THREADS, np.int64)
    job[NUMBER] = next(_numbers)
    for inbox in _inboxes():
        inbox.put((kernel, job, arguments))
    kernel(job, _latest, 0, *arguments)
    while job[DONE] < THREADS:
        time.sleep(1e-5)


@compiled
def next_share(job: ndarray, latest: ndarray, seat: int, finished: int) -> int:
    """Hand in a share (−1 at first) and claim another, or get −1. The caller has seat 0."""
    if finished >= 0:
        count_up(job, DONE)
    elif seat == 0:
        latest[0] = job[NUMBER]
    shares = len(job) - CLAIMS
    for k in range(seat, seat + shares):  # its own first, which is still in its cache
        if peek(job, CLAIMS + k % shares) == 0 and count_up(job, CLAIMS + k % shares) == 0:
            return k % shares
    for _ in range(PATIENCE):  # the caller watches for the last share, the others for a new job
        if peek(job, DONE) == shares if seat == 0 else peek(latest, 0) > job[NUMBER]:
            break
    return -1


@cache
def _inboxes() -> list[SimpleQueue]:
    inboxes: list[SimpleQueue] = [SimpleQueue() for _ in range(1, THREADS)]
    for seat, inbox in enumerate(inboxes, 1):
        threading.Thread(target=_serve, args=(inbox, seat), name="fused", daemon=True).start()
    return inboxes


def _serve(inbox: SimpleQueue, seat: int) -> None:
    while True:
        kernel, job, arguments = inbox.get()
        with suppress(NumbaError):  # if it does not compile, the caller is told so too
            kernel(job, _latest, seat, *arguments)
        del arguments  # or X would stay in memory until the next job


if hasattr(os, "register_at_fork"):  # a child has none of our threads, so none may hold a lock
    os.register_at_fork(after_in_child=_inboxes.cache_clear)
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
