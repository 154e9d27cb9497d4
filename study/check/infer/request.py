"""What a user has handed over, before anything is made of it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from study.check.call import Options
from study.check.frameworks import Library
from study.check.least_squares.loss import SquaredError
from study.check.least_squares.probe import Probe
from study.check.program import Guard


@dataclass(frozen=True)
class Request:
    gradient: Callable | None  # None: the loss returns it too, or its framework works it out
    loss: Callable | None
    arguments: dict[str, Any] | None = None  # the example, by name
    positional: bool = False  # they go to both functions in order, and not by name
    only_autodiff: bool = False
    wrt: Sequence[str] | None = None
    library: Library = Library.NUMPY  # to try first, if neither the arguments nor the code tell
    convention: SquaredError | None = None
    options: Options = field(default_factory=Options)
    device: str = "cpu"
    table: list[Probe] | None = None
    patience: float = 20.0
    guard: Guard = nullcontext

    @cached_property
    def functions(self) -> list[Callable]:
        return [function for function in (self.loss, self.gradient) if function is not None]
