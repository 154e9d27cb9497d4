"""What the checker and the study need of a framework."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # the benchmark's workers start without the rest of the checker
    from study.check.exact.tape import Tape
    from study.check.frameworks.autodiff import Autodiff
    from study.check.frameworks.program import Program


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
    """All that the checker and the benchmark need of NumPy, JAX or PyTorch."""

    name: str
    array: Callable[[np.ndarray, str], Any]  # on a device, sharing memory where it can

    # For the checker: a real call, which may use the values themselves if told so, and a replay.
    run: Callable[["Program", Sequence[Any], bool], list]
    replay: Callable[["Program", "Tape", Sequence[Any], list], list]
    autodiff: Callable[[], "Autodiff"] | None = None
    rounds_doubles: Callable[[], bool] = lambda: False  # to float32, as things are set now

    # For the study, which runs and times each framework as its users would.
    has_strides: bool = True  # without, a column-major table must come as its transpose
    parameter: Callable[[np.ndarray], Any] | None = None  # for a new w, if quicker than `array`
    wait: Callable[[Any], object] | None = None  # for a result that may not be ready yet
    precision: Callable[[], AbstractContextManager] = nullcontext  # around calls and conversions
    full_precision: str = ""  # the line that does for a user's float32 what `precision` does
    compile: Callable[[Callable], Callable] = lambda function: function  # as is usual in it
    repeat: Callable[[Callable, int], Callable] | None = None  # compiles w ← step(w, *args), looped
    variants: tuple[Variant, ...] = ()  # the plainest first

    def arrays_on(self, device: str) -> Callable[[np.ndarray], Any]:
        return lambda values: self.array(values, device)
