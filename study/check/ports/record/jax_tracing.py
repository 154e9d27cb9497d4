"""A JAX function as a flat list of equations, forward and with its gradients."""

import gc
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from study.check.frameworks.in_jax import private
from study.check.frameworks.in_jax.editing import place_of_stop
from study.check.frameworks.in_jax.tracing import CONVERSIONS, Trace, trace, traced_whole
from study.check.frameworks.in_jax.widening import widened
from study.check.ports.record.jax_steps import is_key
from study.check.ports.record.side import Side, returned_arrays
from study.check.running.caller import call_users_code


@dataclass(frozen=True)
class FlatProgram:
    """A program whose arguments are the function's held arrays and then its inputs."""

    jaxpr: Any
    held: list[tuple[str, Any]]  # each with its name
    paths: list[tuple]  # of its outputs
    state: list[tuple[str, Any]]  # what follows those among its results: a name, and what it was
    is_x64: bool
    leaks: bool  # floats went to Python, and not straight out as results


def traced(side: Side, inputs: dict[int, np.ndarray]) -> FlatProgram:
    """The function at these inputs, along the branches that it takes there."""
    paths, state = list[tuple](), list[tuple[str, Any]]()

    def flat(*arrays: Any) -> list:
        outputs = returned_arrays(side.call(dict(zip(inputs, arrays, strict=True))))
        assigned = [each for each in side.assigned() if isinstance(each[2], jax.Array)]
        paths.extend(path for path, _ in outputs)
        state.extend((name, before) for name, before, _ in assigned)
        return [*(output for _, output in outputs), *(after for *_, after in assigned)]

    def with_answers(answers: tuple) -> Trace:
        with side.leaving_no_trace(), private.without_jit(), private.nnx_may_change_state():
            return trace(flat, [*map(_type_of, inputs.values())], CONVERSIONS, answers)

    closed, _, leaks = traced_whole(with_answers, lambda part: widened(part)(*inputs.values()))
    jaxpr = closed.jaxpr.replace(
        constvars=[], invars=[*closed.jaxpr.constvars, *closed.jaxpr.invars]
    )
    held = [(side.around.name_of(each), _own_array(each)) for each in closed.consts]
    doubles = [
        weakref.ref(x) for x in closed.consts if isinstance(x, np.ndarray) and x.itemsize >= 8
    ]
    del closed
    _forget(doubles)
    return FlatProgram(jaxpr, held, paths, state, jax.enable_x64.value, leaks)


def with_gradients(
    flat: FlatProgram, sent: Sequence[int], lifted: frozenset
) -> tuple[Any, list[int]]:
    """A program that also takes a gradient for each output in `sent`, and gives gradients too.

    The second result says which of its arguments those are by.
    """
    jaxpr = flat.jaxpr
    edited = jaxpr.replace(eqns=[_for_gradient(each, lifted) for each in jaxpr.eqns])
    function, count = jaxpr_as_fun(ClosedJaxpr(edited, [])), len(jaxpr.invars)
    avals = [each.aval for each in [*jaxpr.invars, *(jaxpr.outvars[k] for k in sent)]]
    varied = [k for k in range(count) if jnp.issubdtype(avals[k].dtype, jnp.floating)]

    def both(*arrays: Any) -> list:
        def forward(floats: dict[int, Any]) -> tuple[list, list]:
            outputs = function(*(floats.get(k, arrays[k]) for k in range(count)))
            return [outputs[k] for k in sent], outputs[: len(flat.paths)]

        _, pull, outputs = jax.vjp(forward, {k: arrays[k] for k in varied}, has_aux=True)
        (gradients,) = pull(list(arrays[count:]))
        return [*outputs, *(gradients[k] for k in varied)]

    with jax.enable_x64(flat.is_x64), private.without_jit():
        program = jax.make_jaxpr(lambda *arrays: call_users_code(both, *arrays))
        return program(*map(_type_of, avals)), varied


def _for_gradient(equation: Any, lifted: frozenset) -> Any:
    """The equation without its stop, if that is lifted; or with a rule that keeps its own lines."""
    if (place := place_of_stop(equation)) and place in lifted:
        return equation.replace(primitive=jax.lax.copy_p)
    return private.with_the_rules_own_lines(equation)


def _type_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def _own_array(constant: Any) -> Any:
    if is_key(constant):
        return constant
    is_double = isinstance(constant, np.ndarray) and constant.itemsize >= 8
    return np.array(constant) if is_double else np.asarray(constant)


def _forget(doubles: list[weakref.ref]) -> None:
    """JAX reuses its view of a NumPy array for as long as that lives, in 32-bit mode too.

    So one of 64 bits that outlived our trace would break the user's next call.
    """
    for release in (gc.collect, jax.clear_caches) if jax.enable_x64.value else ():
        if any(each() is not None for each in doubles):
            release()
