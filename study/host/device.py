"""Whether a device can be used. Asking for a GPU never falls back to the CPU."""

import logging
import os
import shutil
from importlib.util import find_spec

from study.errors import BadInput

INSTALL = (
    "With an NVIDIA GPU and its driver in place (`nvidia-smi` lists it), run "
    '`make setup DEVICE=cuda`, or `pip install ".[cuda]"` beside a CUDA build of PyTorch.'
)


def prepare(device: str) -> None:
    """Imports no framework, so that it is still plain which of them a user's code has imported."""
    if device not in ("cpu", "cuda"):
        raise BadInput(f"The device must be cpu or cuda, not {device!r}.")
    if device == "cuda":  # or JAX would take three quarters of the card. Children inherit this.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def select(device: str) -> None:
    """For a whole command, its children included. On the CPU, JAX then leaves any GPU alone."""
    prepare(device)
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    elif lacking := missing_for_cuda():
        raise BadInput(f"No usable GPU: {'; '.join(lacking)}. {INSTALL}")


def missing_for_cuda() -> list[str]:
    import jax
    import torch

    lacking = []
    if torch.version.cuda is None:
        lacking.append("this PyTorch is a CPU build")
    elif not torch.cuda.is_available():
        lacking.append("PyTorch sees no CUDA device")
    try:
        logging.disable()  # JAX logs a traceback when its plugin finds no driver
        jax.devices("cuda")
        jax.devices("cpu")  # for the libraries' own solvers
    except (RuntimeError, AssertionError):  # the second, if no listed platform starts
        lacking.append("JAX has no CUDA backend")
        if platforms := os.environ.get("JAX_PLATFORMS"):
            lacking[-1] = f"JAX lacks CUDA or the CPU with JAX_PLATFORMS={platforms}, so unset that"
    finally:
        logging.disable(logging.NOTSET)
    if find_spec("triton") is None:
        lacking.append("Triton is not installed")
    return lacking


def require_compiler() -> None:
    """Triton builds a launcher in C for each kernel, with $CC, gcc or clang."""
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, names)):
        raise BadInput(
            f"The GPU kernel needs a C compiler, and there is no {' or '.join(names)}. Install one "
            "with Python's headers (on Debian, gcc and python3-dev), or name yours in CC."
        )
