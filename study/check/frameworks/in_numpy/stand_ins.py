"""For the length of a replay, stand-ins for what would force a number on the tape into a float.

Only the user's own code gets one, and only in the replaying thread.
"""

import dis
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from study.check.exact.functions import fourier
from study.check.exact.functions.operations import FUNCTIONS
from study.check.frameworks.in_numpy.replay import (
    Number,
    current,
    dispatch,
    dtype_of,
    is_traced,
    perform,
    traced,
)
from study.check.running import source_lines

StandIns = dict[str, Callable]  # by name; each takes the usual function, and then its arguments

_LOOKUPS = {dis.opmap[name] for name in ("LOAD_ATTR", "LOAD_METHOD") if name in dis.opmap}
_OF_MATH = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh erf erfc exp exp2 expm1
fabs fmod hypot isfinite isinf isnan lgamma log log10 log1p log2 pow sin sinh sqrt tan tanh"""


class _Attribute:
    """Takes the place of a module's function, without touching the module's own table.

    Compiled code must not get the stand-in: if it asked NumPy for floats, it would write to an
    array of objects. Its lookups come from no instruction of Python's, which tells them apart.
    """

    def __init__(self, name: str, instead: Callable) -> None:
        self.name, self.instead = name, instead

    def __get__(self, module: ModuleType, _: type) -> Callable:
        usual, frame = module.__dict__[self.name], sys._getframe(1)
        if not source_lines.is_users(frame.f_code.co_filename) or current.tape is None:
            return usual
        if frame.f_code.co_code[frame.f_lasti] not in _LOOKUPS or source_lines.is_importing(frame):
            return usual
        return partial(_in_replay, self.instead, usual)

    def __set__(self, module: ModuleType, value: Any) -> None:
        module.__dict__[self.name] = value


def _in_replay(instead: Callable, usual: Callable, *args: Any, **kwargs: Any) -> Any:
    if current.tape is None:  # another thread has called it, or the code has kept it
        return usual(*args, **kwargs)
    return instead(usual, *args, **kwargs)


def _is_jax_tracer(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


class _LikeFloat(type):
    dtype = np.dtype(float)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float | Number)

    def __getattr__(cls, name: str) -> Any:
        return getattr(float, name)

    def __call__(cls, value: Any = 0.0) -> Any:
        if current.tape is None:
            return float(value)
        if _is_jax_tracer(value):
            return value.reshape(())
        if hasattr(value, "item"):
            value = value.item()
        return value if isinstance(value, Number) else float(value)


class _Float(metaclass=_LikeFloat):
    """Stands in for `float`."""


def _made(usual: Callable, *args: Any, **kwargs: Any) -> Any:
    """A new array that a number on the tape can be written to."""
    if not current.in_numpy:
        return usual(*args, **kwargs)
    if args and is_traced(args[-1]):
        return traced(usual(*args, **kwargs | {"dtype": object}))
    array = usual(*args, **kwargs)
    return traced(array) if array.dtype.kind in "fc" else array


def _converted(usual: Callable, value: Any, dtype: Any = None, **kwargs: Any) -> Any:
    if _is_jax_tracer(value):
        return value
    if type(value).__module__ == "torch":
        value = value.numpy()
    if not is_traced(value):
        array = usual(value, dtype, **kwargs)
        is_new = current.in_numpy and isinstance(value, list) and array.dtype in (float, complex)
        return traced(array) if is_new else array
    array = traced(usual(value, object, **kwargs))
    return array if dtype is None or np.dtype(dtype) == dtype_of(array) else array.astype(dtype)


def _scalar(usual: Callable, *args: Any) -> Any:
    name = usual.__name__
    if name == "fsum":
        args = (list(args[0]),)
    if not is_traced(args):
        return usual(*args)
    if name == "fsum":
        return np.sum(traced(args[0]))
    if name == "log" and len(args) == 2:
        return np.log(args[0]) / np.log(args[1])
    return perform(name, FUNCTIONS[name], None, *args)


def _whole(usual: Callable, x: Any) -> int:
    return int(getattr(np, usual.__name__)(x)) if is_traced(x) else usual(x)


def _dispatched(usual: Callable, x: Any, *args: Any, **kwargs: Any) -> Any:
    if not is_traced(x):
        return usual(x, *args, **kwargs)
    return dispatch(usual, (x, *args), kwargs)


# A front end may add the stand-ins for its own framework's module.
STAND_INS: dict[str, StandIns] = {
    "numpy": {
        **dict.fromkeys(["array", "asarray", "asanyarray", "ascontiguousarray"], _converted),
        **dict.fromkeys(["zeros", "ones", "empty", "full", "eye"], _made),
        **dict.fromkeys(["zeros_like", "empty_like"], _made),
    },
    math.__name__: {
        **dict.fromkeys([*_OF_MATH.split(), "fsum"], _scalar),
        **dict.fromkeys(["floor", "ceil", "trunc"], _whole),
    },
    "scipy.fft": dict.fromkeys(fourier.IN_NUMPY, _dispatched),
    "scipy.special": dict.fromkeys(["logsumexp", "softmax", "log_softmax"], _dispatched),
}


@cache
def _watching(name: str, usual: type) -> type:
    attributes = {key: _Attribute(key, instead) for key, instead in STAND_INS[name].items()}
    return type(usual.__name__, (usual,), attributes)


def _named_directly(functions: Iterable[FunctionType]) -> Iterator[tuple[dict, str, Any]]:
    """The globals that are `float`, or that came from a line such as `from math import exp`."""
    instead_of = {
        id(vars(sys.modules[module])[name]): instead
        for module, table in STAND_INS.items()
        if module in sys.modules
        for name, instead in table.items()
    }
    for function in functions:
        names = function.__globals__
        for name in source_lines.names_in(function.__code__):
            if name == "float" and name not in names:
                yield names, name, _Float
            elif instead := instead_of.get(id(names.get(name))):
                yield names, name, partial(_in_replay, instead, names[name])


@contextmanager
def stand_ins(functions: Iterable[FunctionType]) -> Iterator[None]:
    """`functions` are those of the user's that the replay may reach."""
    modules = [(sys.modules[name], name) for name in STAND_INS if name in sys.modules]
    kinds: list[Any] = [type(module) for module, _ in modules]
    replaced = []
    try:
        for names, name, stand_in in _named_directly(functions):
            replaced.append((names, name, names.get(name)))
            names[name] = stand_in
        for (module, name), usual in zip(modules, kinds, strict=True):
            module.__class__ = _watching(name, usual)
        yield
    finally:
        for (module, _), usual in zip(modules, kinds, strict=True):
            module.__class__ = usual
        for names, name, before in replaced:
            if before is None:
                del names[name]
            else:
                names[name] = before
