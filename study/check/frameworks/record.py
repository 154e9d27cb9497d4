"""What the study needs of a framework. The defaults are NumPy's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Variant:
    """One way to a gradient from any loss(parameters, *args)."""

    name: str
    code: str  # the line that a user would write
    make: Callable[[Callable], tuple[Callable, Callable]]  # loss → (loss, gradient), ready to time
    forward_mode: bool = False
    slow_to_start: bool = False
    needs_compiler: bool = False


@dataclass(frozen=True)
class Framework:
    name: str
    array: Callable[[np.ndarray, str], Any] = lambda values, device: values
    has_strides: bool = True  # without, a column-major table must come as its transpose
    parameter: Callable[[np.ndarray], Any] | None = None  # for a new w, if quicker than `array`
    to_numpy: Callable[[Any], np.ndarray] = np.asarray
    wait: Callable[[Any], object] | None = None  # for a result that may not be ready yet
    precision: Callable[[], AbstractContextManager] = nullcontext  # around calls and conversions
    full_precision: str = ""  # the line that does for a user's float32 what `precision` does
    compile: Callable[[Callable], Callable] = lambda function: function  # as is usual in it
    repeat: Callable[[Callable, int], Callable] | None = None  # compiles w ← step(w, *args), looped
    variants: tuple[Variant, ...] = ()  # the plainest first

    def arrays_on(self, device: str) -> Callable[[np.ndarray], Any]:
        return lambda values: self.array(values, device)
