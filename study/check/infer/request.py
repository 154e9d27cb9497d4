"""What a user has handed over, before anything is made of it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from study.check.frameworks import Library
from study.check.gradients.call import Options
from study.check.gradients.least_squares.loss import SquaredError
from study.check.gradients.least_squares.probe import Probe
from study.check.infer.example import names_along
from study.check.running.caller import Guard
from study.check.running.trees import leaves
from study.errors import BadInput
from study.text import printable

Wrt = int | str | Sequence[int | str] | None


@dataclass(frozen=True)
class Request:
    """What the user handed over, before any guess."""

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

    def by(self, wrt: Wrt) -> "Request":
        """With the arguments, or the parts of them, that the derivative is by."""
        if wrt is None or self.arguments is None:
            return self
        names = list(self.arguments)
        known: dict[int | str, str] = dict(enumerate(names))
        known |= {name: name for path, _ in leaves(self.arguments) for name in names_along(path)}
        keys: list[Any] = [wrt] if isinstance(wrt, str) or not isinstance(wrt, Iterable) else [*wrt]
        keys = [key.replace('"', "'") if isinstance(key, str) else key for key in keys]
        if not keys or not all(isinstance(key, Hashable) and key in known for key in keys):
            raise BadInput(
                printable(f"wrt must name or number some of ({', '.join(names)}), not {wrt!r}.")
            )
        return replace(self, wrt=[known[key] for key in keys])
