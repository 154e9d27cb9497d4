"""For the length of a replay, stand-ins for what would force a number on the tape into a float.

They act only when the user's own code calls them, in the replaying thread.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

import numpy as np

from study.check.trace import places
from study.check.trace.of_numpy import Number, current, dispatch, is_traced, perform, traced
from study.check.trace.operations import FUNCTIONS

_ABSENT = object()


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """`owner` is a module, a class, or a function's globals."""
    table = isinstance(owner, dict)
    usual = (owner if table else vars(owner)).get(name, _ABSENT)
    owner.__setitem__(name, value) if table else setattr(owner, name, value)
    try:
        yield
    finally:
        if usual is _ABSENT:
            owner.pop(name) if table else delattr(owner, name)
        else:
            owner.__setitem__(name, usual) if table else setattr(owner, name, usual)


def _is_jax_tracer(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


class _LikeFloat(type):
    dtype = np.dtype(float)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float | Number)

    def __call__(cls, value: Any = 0.0) -> Any:
        if _is_jax_tracer(value):
            return value.reshape(())
        if current.tape is not None and hasattr(value, "item"):
            value = value.item()
        return value if isinstance(value, Number) else float(value)


class _Float(metaclass=_LikeFloat):
    """Stands in for `float`."""


def stand_in(usual: Callable, instead: Callable) -> Callable:
    @wraps(usual)
    def function(*args: Any, **kwargs: Any) -> Any:
        if current.tape is None or places.caller() is None:
            return usual(*args, **kwargs)
        return instead(usual, *args, **kwargs)

    return function


def _made(usual: Callable, *args: Any, **kwargs: Any) -> Any:
    """A new array that a number on the tape can be written to."""
    if args and is_traced(args[-1]):
        return traced(usual(*args, **kwargs | {"dtype": object}))
    array = usual(*args, **kwargs)
    return traced(array) if array.dtype.kind == "f" else array


def _converted(usual: Callable, value: Any, dtype: Any = None, **kwargs: Any) -> Any:
    if _is_jax_tracer(value):
        return value
    if type(value).__module__ == "torch":
        value = value.numpy()
    if not is_traced(value):
        array = usual(value, dtype, **kwargs)
        return traced(array) if isinstance(value, list) and array.dtype == float else array
    array = traced(usual(value, object, **kwargs))
    return array if dtype is None or np.dtype(dtype) == current.dtype else array.astype(dtype)


def _scalar(usual: Callable, *args: Any) -> Any:
    if not is_traced(args):
        return usual(*args)
    name = usual.__name__
    if name == "fsum":
        return np.sum(traced(list(args[0])))
    if name == "log" and len(args) == 2:
        return np.log(args[0]) / np.log(args[1])
    return perform(name, FUNCTIONS[name], None, *args)


def _dispatched(usual: Callable, x: Any, *args: Any, **kwargs: Any) -> Any:
    if not is_traced(x):
        return usual(x, *args, **kwargs)
    return dispatch(usual, (x, *args), kwargs)


class _NumPy(ModuleType):
    """Takes NumPy's place among the user's globals. NumPy itself is left alone, since compiled
    code that asked it for floats would write to an array of objects."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def _stand_ins(numpy: _NumPy, for_numpy: bool) -> Iterator[tuple[Any, str, Callable]]:
    for name in ("array", "asarray", "asanyarray", "ascontiguousarray"):
        yield numpy, name, _converted
    if for_numpy:
        for name in ("zeros", "ones", "empty", "full", "eye", "zeros_like", "empty_like"):
            yield numpy, name, _made
    for name in dir(math):
        if name in FUNCTIONS or name == "fsum":
            yield math, name, _scalar
    if "scipy.special" in sys.modules:
        for name in ("logsumexp", "softmax", "log_softmax"):
            yield sys.modules["scipy.special"], name, _dispatched


@contextmanager
def stand_ins(namespaces: Iterable[dict], for_numpy: bool) -> Iterator[None]:
    """`namespaces` are the globals of the user's functions."""
    numpy = _NumPy("numpy")
    replaced: dict[int, Any] = {id(np): numpy}
    with ExitStack() as stack:
        for module, name, instead in _stand_ins(numpy, for_numpy):
            usual = getattr(module, name)
            replaced[id(usual)] = stand_in(usual, instead)
            stack.enter_context(patched(module, name, replaced[id(usual)]))
        for names in namespaces:
            for name, value in list(names.items()):
                if id(value) in replaced:
                    stack.enter_context(patched(names, name, replaced[id(value)]))
            if "float" not in names:
                stack.enter_context(patched(names, "float", _Float))
        yield
