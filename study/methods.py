"""An implementation module as a `Method`: NumPy arrays in, NumPy arrays out, and calls watched."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

import numpy as np

STUDIED = ("by_hand", "with_jax", "with_torch")

# What each convention's loss is, as a multiple of mean(r²)/2.
CONVENTIONS: dict[str, Callable[[int], int]] = {
    "half-mean": lambda n: 1,
    "mean": lambda n: 2,
    "sum": lambda n: 2 * n,
}

Gradient = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Reply:
    """What came of calling a function twice with the same arguments."""

    value: np.ndarray | None = None
    again: np.ndarray | None = None
    has_dtype: bool = True  # Python's own numbers have none
    changed: str = ""  # the arguments that the call wrote to
    error: str = ""


class Method(Protocol):
    """One way to the gradient, in this process or in another."""

    @property
    def about(self) -> "About": ...

    def observe(
        self, quantity: str, points: list[np.ndarray], X: np.ndarray, y: np.ndarray
    ) -> list[Reply]:
        """Call the "loss" or the "gradient" at each point, on copies of the arrays."""

    def bind(self, X: np.ndarray, y: np.ndarray) -> Gradient:
        """w ↦ the gradient of mean(r²)/2, with the data converted once."""


@dataclass(frozen=True)
class About:
    name: str
    quantities: tuple[str, ...] = ("gradient",)  # in the order in which to report their faults
    convention: str = "half-mean"
    source: str = ""
    users: bool = False  # a user's code need not match bit for bit where nothing rounds
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Function:
    """A function of (w, X, y), and how to make the arrays that it wants."""

    call: Callable
    array: Callable = np.asarray
    parameter: Callable | None = None  # for w, if not `array`

    def arguments(self, w: np.ndarray, X: np.ndarray, y: np.ndarray) -> tuple:
        return self.weights(w), self.array(X.copy("K")), self.array(y.copy())

    def weights(self, w: np.ndarray) -> Any:
        return (self.parameter or self.array)(w.copy())


class CallFailed(Exception):
    """The function raised, or returned something other than numbers. The message says where."""

    def __init__(self, message: str, reached: float = np.inf) -> None:
        super().__init__(message)
        self.reached = reached  # the line of its own body that it got to


@dataclass(frozen=True)
class LocalMethod:
    about: About
    functions: dict[str, Function]
    precision: Callable[[], AbstractContextManager] = nullcontext

    def observe(
        self, quantity: str, points: list[np.ndarray], X: np.ndarray, y: np.ndarray
    ) -> list[Reply]:
        function, replies, data = self.functions[quantity], [], None
        with self.precision(), np.errstate(all="ignore"):
            for w in points:
                data = data or function.arguments(w, X, y)[1:]
                replies.append(_call_twice(function.call, (function.weights(w), *data), (w, X, y)))
                if replies[-1].changed or replies[-1].error:
                    data = None
        return replies

    def bind(self, X: np.ndarray, y: np.ndarray) -> Gradient:
        function, factor = self.functions["gradient"], CONVENTIONS[self.about.convention](len(y))
        data = function.array(X), function.array(y)

        def gradient(w: np.ndarray) -> np.ndarray:
            with self.precision():
                g = to_numpy(function.call(function.weights(w), *data))
            if g.shape != w.shape:
                raise CallFailed(f"it returned shape {g.shape} for {len(w)} weights")
            return g / factor

        return gradient


def _call_twice(call: Callable, arguments: tuple, originals: tuple) -> Reply:
    try:
        result = call(*arguments)
        value = to_numpy(result).copy()
        pairs = zip("wXy", arguments, originals, strict=True)
        changed = [name for name, now, before in pairs if not np.array_equal(to_numpy(now), before)]
        again = value if changed else to_numpy(call(*arguments)).copy()
    except CallFailed as failure:
        return Reply(error=str(failure))
    return Reply(value, again, hasattr(result, "dtype"), " and ".join(changed))


def to_numpy(result: Any) -> np.ndarray:
    """From an array of any framework on any device, a number, or a list of those."""
    if hasattr(result, "detach"):
        result = result.detach().cpu()
    if isinstance(result, list | tuple):
        result = [to_numpy(entry) for entry in result]
        if len({entry.shape for entry in result}) > 1:
            raise CallFailed("it returned several things of different shapes, not one array")
    values = np.asarray(result)
    if values.dtype.kind not in "fiu":
        raise CallFailed(f"it returned {type(result).__name__}, not an array of real numbers")
    return values


def implementation(name: str) -> ModuleType:
    return import_module(f"implementations.{name}")


def converter(module: Any, device: str) -> Callable:
    return partial(module.array, device=device) if hasattr(module, "array") else np.asarray


def from_module(module: ModuleType, device: str = "cpu", gradient: str = "gradient") -> LocalMethod:
    """`gradient` may name another of the module's ways to it, such as "gradient_by_coordinate"."""
    calls = {"gradient": getattr(module, gradient)}
    if gradient == "gradient" and hasattr(module, "loss"):
        calls = {"loss": module.loss, **calls}
    name = module.NAME + gradient.removeprefix("gradient").replace("_", " ").replace(" ", ", ", 1)
    array, parameter = converter(module, device), getattr(module, "parameter", None)
    source = "\n\n".join(inspect.getsource(call) for call in calls.values())
    return LocalMethod(
        About(name, tuple(reversed(calls)), source=source),
        {quantity: Function(call, array, parameter) for quantity, call in calls.items()},
        getattr(module, "precision", nullcontext),
    )
