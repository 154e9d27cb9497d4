"""Code in any framework as a `Method`: NumPy arrays in, NumPy arrays out, and calls watched.

Every function takes the parameters w and then `args`, which mean something only to its loss.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from study.check.running.trees import to_array
from study.errors import CallFailed
from study.results.agreement import Quantity

Args = tuple[Any, ...]
Gradient = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class About:
    name: str
    quantities: tuple[Quantity, ...] = (Quantity.GRADIENT,)  # in the order to report their faults
    source: str = ""
    users: bool = False  # a user's code need not match bit for bit where nothing rounds
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reply:
    """What came of calling a function twice with the same arguments."""

    value: np.ndarray | None = None
    again: np.ndarray | None = None
    has_dtype: bool = True  # Python's own numbers have none
    changed: tuple[int, ...] = ()  # the arguments that the call wrote to, where w is 0
    error: str = ""


class Method(Protocol):
    """One way to the gradient, in this process or in another."""

    @property
    def about(self) -> About: ...

    def observe(self, quantity: Quantity, points: list[np.ndarray], args: Args) -> list[Reply]:
        """Call the loss or the gradient at each point, on copies of the arrays."""

    def bind(self, args: Args) -> Gradient:
        """w ↦ the gradient as the function gives it, with `args` converted once."""


@dataclass(frozen=True)
class Function:
    """A function of (w, *args), and how to make the arrays that it wants."""

    call: Callable
    array: Callable = np.asarray
    parameter: Callable | None = None  # for w, if not `array`

    def weights(self, w: np.ndarray) -> Any:
        return (self.parameter or self.array)(w.copy())

    def data(self, args: Args, copy: bool = True) -> Args:
        """Arrays are converted, and anything else, such as a penalty, is passed on as it is."""
        return tuple(
            self.array(a.copy("K") if copy else a) if isinstance(a, np.ndarray) else a for a in args
        )


@dataclass(frozen=True)
class LocalMethod:
    about: About
    functions: dict[Quantity, Function]
    precision: Callable[[], AbstractContextManager] = nullcontext

    @classmethod
    def of(cls, gradient: Callable) -> "LocalMethod":
        """From a function of NumPy arrays."""
        return cls(About(""), {Quantity.GRADIENT: Function(gradient)})

    def observe(self, quantity: Quantity, points: list[np.ndarray], args: Args) -> list[Reply]:
        function, replies, data = self.functions[quantity], [], None
        with self.precision(), np.errstate(all="ignore"):
            for w in points:
                data = data or function.data(args)
                replies.append(_call_twice(function.call, (function.weights(w), *data), (w, *args)))
                if replies[-1].changed or replies[-1].error:
                    data = None
        return replies

    def bind(self, args: Args) -> Gradient:
        function = self.functions[Quantity.GRADIENT]
        data = function.data(args, copy=False)

        def gradient(w: np.ndarray) -> np.ndarray:
            with self.precision():
                g = to_numpy(function.call(function.weights(w), *data))
            if g.shape != w.shape:
                raise CallFailed(f"it returned shape {g.shape}, not {w.shape}")
            return g

        return gradient


def _call_twice(call: Callable, arguments: Args, originals: Args) -> Reply:
    try:
        result = call(*arguments)
        value = to_numpy(result).copy()
        arrays = [k for k, before in enumerate(originals) if isinstance(before, np.ndarray)]
        changed = [k for k in arrays if not np.array_equal(to_numpy(arguments[k]), originals[k])]
        again = value if changed else to_numpy(call(*arguments)).copy()
    except CallFailed as failure:
        return Reply(error=str(failure))
    return Reply(value, again, hasattr(result, "dtype"), tuple(changed))


def to_numpy(result: Any) -> np.ndarray:
    """`to_array` for what should be one array of real numbers, but may be anything."""
    try:
        values = to_array(result, copy=False)
    except ValueError:
        raise CallFailed("it returned several things of different shapes, not one array") from None
    if values.dtype.kind not in "fiu":
        raise CallFailed(f"it returned {type(result).__name__}, not an array of real numbers")
    return values
