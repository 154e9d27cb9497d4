"""The one timer, and the one memory gauge."""

import ctypes
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from study.results.cost import Seconds

SPREAD = (10, 90)  # percentiles
BATCH_SECONDS = 0.001  # quicker calls are timed many at a time
SLOW_SECONDS = 0.1  # beside a slower call, waking up is nothing


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def samples(call: Callable[[], object], seconds: float) -> list[float]:
    """Seconds for each call, after one that wakes the threads and fills the caches."""
    warm_up = once(call)
    if warm_up > SLOW_SECONDS:
        return [warm_up]
    size = 1 if warm_up > 10 * BATCH_SECONDS else max(1, int(BATCH_SECONDS / once(call)))

    def batch() -> None:
        for _ in range(size):
            call()

    found: list[float] = []
    deadline = time.perf_counter() + seconds
    while not found or time.perf_counter() < deadline:
        found.append(once(batch) / size)
    return found


def summary(times: list[float]) -> Seconds:
    return Seconds(*(float(f"{t:.4g}") for t in np.percentile(times, [50, *SPREAD])))


def settle() -> None:
    """Wait for this process's thread pools to stop spinning, or they would slow the next one."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def peak_bytes(call: Callable[[], object]) -> int | None:
    """How far the call raises the resident memory. Only Linux with glibc lets us reset the peak."""
    if platform.libc_ver()[0] != "glibc":
        return None

    ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:  # a sandbox may not allow it
        return None
    before = _peak()
    call()
    return max(0, _peak() - before)


def highest_bytes() -> int | None:
    """The most resident memory that this process has had, where Linux tells."""
    return _peak() if platform.system() == "Linux" else None


def _peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
