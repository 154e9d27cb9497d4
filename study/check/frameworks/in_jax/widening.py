"""A JAX program in float64, whatever precision it was traced in."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun

from study.check.frameworks.in_jax.interpreter import bind, is_signbit, programs_in
from study.check.frameworks.in_jax.limiting import Limiting
from study.errors import CannotWiden

# Primitives that keep their meaning when the programs in them are widened.
_HOLDERS = ("scan", "while", "cond", "scatter", "reduce", "select_and_scatter")
# Primitives whose work is fixed to the types that they were traced with.
_OPAQUE = ("pure_callback", "io_callback", "ffi_call", "bitcast_convert_type")


def widened(closed: ClosedJaxpr) -> Callable[..., list]:
    """The program as a function of flat arrays, with float64 for every narrower float.

    It may be put under `jax.jit`, inside `jax.enable_x64(True)`. Custom derivative rules are
    dropped, so widen the jaxpr of a derivative and don't differentiate this. Calling or tracing it
    raises `CannotWiden` where an operation is tied to its precision.
    """

    def run(*arguments: Any) -> list:
        with jax.enable_x64(True):
            if not _holds_narrow(closed):
                return jaxpr_as_fun(closed)(*arguments)
            return Widening().run(closed, arguments)

    return run


class Widening(Limiting):
    """The handler that widens. Loops and choices stay JAX's own, so that it can be compiled."""

    def apply(self, equation: Any, inputs: list) -> list:
        return bind_widely(equation, inputs)

    def literal(self, atom: Any) -> Any:
        return self.held(atom.val, atom.aval)  # which may still have the digits that were typed

    def held(self, value: Any, aval: Any) -> Any:
        if isinstance(value, jax.Array):
            return value.astype(wider(value.dtype)) if is_narrow(value.dtype) else value
        is_array = hasattr(aval, "dtype") and isinstance(aval.dtype, np.dtype)
        return np.asarray(value, wider(aval.dtype)) if is_array else value


def is_narrow(dtype: Any) -> bool:
    """Whether it is a real or complex float with fewer digits than float64."""
    return bool(jnp.issubdtype(dtype, jnp.inexact)) and dtype not in (np.float64, np.complex128)


def wider(dtype: Any) -> Any:
    if not is_narrow(dtype):
        return dtype
    return np.dtype(complex if jnp.issubdtype(dtype, jnp.complexfloating) else float)


def bind_widely(equation: Any, inputs: Sequence[Any]) -> list:
    """The results of one equation that is no call, from inputs that are wide already."""
    name = equation.primitive.name
    if not _is_touched(equation):
        return bind(equation, inputs)
    if name == "reduce_precision":
        return list(inputs)
    if is_signbit(equation):
        return [jnp.signbit(*inputs)]
    if name in ("debug_callback", "debug_print"):
        return []
    if name in _OPAQUE and not any(_is_narrow_atom(atom) for atom in equation.invars):
        return [result.astype(wider(result.dtype)) for result in bind(equation, inputs)]
    if name in _OPAQUE or (any(programs_in(equation)) and not name.startswith(_HOLDERS)):
        raise CannotWiden(f"JAX's `{name}` is tied to the precision that it was traced in")
    results = bind(equation, inputs, **{k: _wide_param(x) for k, x in equation.params.items()})
    if any(is_narrow(result.dtype) for result in results):
        raise CannotWiden(f"JAX's `{name}` gives no float64")
    return results


def _wide_param(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return wider(value)
    if isinstance(value, jax.lax.DotAlgorithm | jax.lax.DotAlgorithmPreset):
        return None
    if isinstance(value, ClosedJaxpr | Jaxpr):
        inputs: list = [variable.aval for variable in getattr(value, "jaxpr", value).invars]
        shapes = [jax.ShapeDtypeStruct(each.shape, wider(each.dtype)) for each in inputs]
        closed = jax.make_jaxpr(lambda *arguments: Widening().run(value, arguments))(*shapes)
        return closed if isinstance(value, ClosedJaxpr) else closed.jaxpr
    if type(value) is tuple:
        return tuple(_wide_param(each) for each in value)
    return value


def _is_narrow_atom(atom: Any) -> bool:
    return hasattr(atom.aval, "dtype") and is_narrow(atom.aval.dtype)


def _is_touched(equation: Any) -> bool:
    """Whether a narrow float goes into the equation, comes out of it, or is used inside it."""
    return any(map(_is_narrow_atom, [*equation.invars, *equation.outvars])) or any(
        map(_holds_narrow, programs_in(equation))
    )


def _holds_narrow(program: Any) -> bool:
    jaxpr = getattr(program, "jaxpr", program)
    ends = [*jaxpr.invars, *jaxpr.outvars]
    return any(map(_is_narrow_atom, ends)) or any(map(_is_touched, jaxpr.eqns))
