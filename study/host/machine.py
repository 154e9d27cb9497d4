"""What the run ran on."""

import gc
import platform
import re
from importlib.metadata import version
from pathlib import Path

import joblib
import psutil

from study.results.run import Machine

LIBRARIES = ("numpy", "jax", "optax", "torch", "numba", "scikit-learn", "python-flint")


def threads() -> int:
    return joblib.cpu_count()


def describe(on: str) -> Machine:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return Machine(
        processor=model[1] if model else platform.processor() or platform.machine(),
        threads=threads(),
        memory_gb=round(psutil.virtual_memory().total / 2**30),
        system=f"{platform.system()} {platform.machine()}",
        gpu=_gpu() if on == "cuda" else None,
        versions={"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
    )


def _gpu() -> str:
    import torch

    return torch.cuda.get_device_name()


def collect_seldom() -> None:
    """For a process of our own: the frameworks would set off hundreds of garbage collections."""
    gc.set_threshold(100_000)
