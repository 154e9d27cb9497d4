"""A JAX program in float64, whatever precision it was traced in."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun

from study.errors import CannotWiden

# Primitives that only call a program, with the parameter that holds it.
_CALLS = {
    **dict.fromkeys(["jit", "remat2", "checkpoint"], "jaxpr"),
    **dict.fromkeys(["custom_jvp_call", "custom_vjp_call", "closed_call"], "call_jaxpr"),
}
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
            return _evaluate(closed, arguments)

    return run


def is_narrow(dtype: Any) -> bool:
    """Whether it is a real or complex float with fewer digits than float64."""
    return bool(jnp.issubdtype(dtype, jnp.inexact)) and dtype not in (np.float64, np.complex128)


def wider(dtype: Any) -> Any:
    if not is_narrow(dtype):
        return dtype
    return np.dtype(complex if jnp.issubdtype(dtype, jnp.complexfloating) else float)


def wide_value(value: Any, aval: Any) -> Any:
    """A literal, constant or argument as an array of the wide form of the type it was traced as."""
    if isinstance(value, jax.Array):
        return value.astype(wider(value.dtype)) if is_narrow(value.dtype) else value
    return np.asarray(value, wider(aval.dtype))


def called(equation: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]] | None:
    """The program and its arguments, if all that the equation does is to call one."""
    name, params = equation.primitive.name, equation.params
    if name == "custom_linear_solve":
        lengths = params["const_lengths"]
        start = lengths.matvec + lengths.vecmat
        needed = [*inputs[start : start + lengths.solve], *inputs[sum(lengths) :]]
        return params["jaxprs"].solve, needed
    if name in _CALLS and params.get("name") != "signbit":
        return params[_CALLS[name]], inputs
    return None


def bind_widely(equation: Any, inputs: Sequence[Any]) -> list:
    """The results of one equation that is no call, from inputs that are wide already."""
    name, params = equation.primitive.name, equation.params
    if not _is_touched(equation):
        return _bind(equation, inputs, params)
    if name == "reduce_precision":
        return list(inputs)
    if params.get("name") == "signbit":  # it reads bits, but means the same in any precision
        return [jnp.signbit(*inputs)]
    if name in ("debug_callback", "debug_print"):
        return []
    if name in _OPAQUE and not any(_is_narrow_atom(atom) for atom in equation.invars):
        pairs = zip(_bind(equation, inputs, params), equation.outvars, strict=True)
        return [wide_value(result, variable.aval) for result, variable in pairs]
    if name in _OPAQUE or (any(_programs_in(params)) and not name.startswith(_HOLDERS)):
        raise CannotWiden(f"JAX's `{name}` is tied to the precision that it was traced in")
    results = _bind(equation, inputs, {key: _wide_param(value) for key, value in params.items()})
    if any(is_narrow(result.dtype) for result in results):
        raise CannotWiden(f"JAX's `{name}` gives no float64")
    return results


def _evaluate(program: Any, arguments: Sequence[Any]) -> list:
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    given = zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True)
    known = {variable: wide_value(value, variable.aval) for variable, value in given}

    def read(atom: Any) -> Any:
        return wide_value(atom.val, atom.aval) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        inputs = [read(atom) for atom in equation.invars]
        call = called(equation, inputs)
        results = _evaluate(*call) if call else bind_widely(equation, inputs)
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _bind(equation: Any, inputs: Sequence[Any], params: dict) -> list:
    results = equation.primitive.bind(*inputs, **params)
    return list(results) if equation.primitive.multiple_results else [results]


def _wide_param(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return wider(value)
    if isinstance(value, jax.lax.DotAlgorithm | jax.lax.DotAlgorithmPreset):
        return None
    if isinstance(value, ClosedJaxpr | Jaxpr):
        inputs: list = [variable.aval for variable in getattr(value, "jaxpr", value).invars]
        shapes = [jax.ShapeDtypeStruct(each.shape, wider(each.dtype)) for each in inputs]
        closed = jax.make_jaxpr(lambda *arguments: _evaluate(value, arguments))(*shapes)
        return closed if isinstance(value, ClosedJaxpr) else closed.jaxpr
    if type(value) is tuple:
        return tuple(_wide_param(each) for each in value)
    return value


def _programs_in(params: dict) -> Iterator[Any]:
    for value in params.values():
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, ClosedJaxpr | Jaxpr):
                yield each


def _is_narrow_atom(atom: Any) -> bool:
    return hasattr(atom.aval, "dtype") and is_narrow(atom.aval.dtype)


def _is_touched(equation: Any) -> bool:
    """Whether a narrow float goes into the equation, comes out of it, or is used inside it."""
    return any(map(_is_narrow_atom, [*equation.invars, *equation.outvars])) or any(
        map(_holds_narrow, _programs_in(equation.params))
    )


def _holds_narrow(program: Any) -> bool:
    jaxpr = getattr(program, "jaxpr", program)
    ends = [*jaxpr.invars, *jaxpr.outvars]
    return any(map(_is_narrow_atom, ends)) or any(map(_is_touched, jaxpr.eqns))
