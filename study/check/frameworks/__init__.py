"""One adapter for each of NumPy, JAX and PyTorch. Each is imported only when it is asked for."""

import sys
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from study.check.frameworks.framework import Framework
from study.host.releases import refuse_old


def numpy() -> Framework:
    from study.check.frameworks.in_numpy.adapter import NUMPY

    return NUMPY


def jax() -> Framework:
    refuse_old("jax")
    from study.check.frameworks.in_jax.adapter import JAX

    return JAX


def torch() -> Framework:
    refuse_old("torch")
    from study.check.frameworks.in_torch.adapter import TORCH

    return TORCH


class Library(Enum):
    """A framework's name, which costs no import."""

    NUMPY = "NumPy"
    JAX = "JAX"
    TORCH = "PyTorch"

    @property
    def framework(self) -> Framework:
        return {Library.NUMPY: numpy, Library.JAX: jax, Library.TORCH: torch}[self]()

    @property
    def rounds_doubles(self) -> bool:
        """JAX does, unless it is told not to."""
        return self.framework.rounds_doubles()


def library_of(value: Any) -> Library:
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return Library.TORCH
    is_jax = type(value).__module__.partition(".")[0] in ("jax", "jaxlib")
    return Library.JAX if is_jax else Library.NUMPY


@dataclass(frozen=True)
class Arrays:
    """What a function wants its arrays as."""

    library: Library = Library.NUMPY
    device: str = "cpu"
    tracked: bool = False  # PyTorch's requires_grad, on those that the derivative is by

    def convert(self, value: Any, varied: bool = False, copy: bool = True) -> Any:
        """Anything but a NumPy array is passed on as it is."""
        if not isinstance(value, np.ndarray | np.inexact):  # arithmetic makes a 0-d array a scalar
            return value
        value = np.asarray(value)
        array = self.library.framework.array(value.copy() if copy else value, self.device)
        return array.requires_grad_() if self.tracked and varied else array
