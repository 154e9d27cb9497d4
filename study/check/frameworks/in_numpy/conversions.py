"""A replay's stand-ins for what would force a number on the tape into a float."""

import math
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from types import FunctionType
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
from study.check.frameworks.in_numpy.stand_ins import StandIns, are_active, stand_ins

_OF_MATH = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh erf erfc exp exp2 expm1
fabs fmod hypot isfinite isinf isnan lgamma log log10 log1p log2 pow sin sinh sqrt tan tanh"""


def _is_jax_tracer(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


class _LikeFloat(type):
    dtype = np.dtype(float)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float | Number)

    def __getattr__(cls, name: str) -> Any:
        return getattr(float, name)

    def __call__(cls, value: Any = 0.0) -> Any:
        if not are_active():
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


_STAND_INS: StandIns = {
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


def conversions_caught(
    functions: Iterable[FunctionType], more: StandIns | None = None
) -> AbstractContextManager:
    """A context with a replay's stand-ins, and any `more` for a framework's own module."""
    return stand_ins({**_STAND_INS, **(more or {})}, functions, {"float": _Float})
