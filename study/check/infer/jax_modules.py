"""Modules of Flax and Equinox: their weights become values, like any argument's arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Literal

from study.check.call import Call
from study.check.frameworks.in_jax import traced
from study.check.frameworks.jax_autodiff import as_function
from study.check.infer.binding import name_of
from study.check.infer.request import Request
from study.check.trees import is_float, is_linen_module, label, leaves, to_array
from study.errors import BadInput, CallFailed
from study.text import printable

MODULE = ""  # the name of the argument that a module becomes, so that its weights go by their own


def with_module_as_argument(request: Request) -> Request:
    """For a function that is a module, or a method of one."""
    function = request.loss
    if function is None or request.gradient or request.arguments is None or not request.positional:
        return request
    owner = getattr(function, "__self__", None)
    module = function if owner is None else owner
    if is_linen_module(function) and function.scope is None:  # type: ignore[attr-defined]
        return _applied(request, function)
    if request.wrt or not any(isinstance(leaf, jax.Array) for _, leaf in leaves(module)):
        return request

    def call(module: Any, *args: Any) -> Any:
        return module(*args) if owner is None else getattr(module, function.__name__)(*args)

    call.__name__ = name_of(function)
    return replace(request, loss=call, arguments={MODULE: module} | request.arguments)


def _applied(request: Request, module: Any) -> Request:
    """A module of linen holds no weights: they come first among the arguments."""
    assert request.arguments is not None
    names, values = list(request.arguments), list(request.arguments.values())
    if not (values and isinstance(values[0], Mapping)):
        raise BadInput(
            f"{name_of(module)} has no weights of its own. Give them first, as to its `apply`:",
            "assert_autodiff(model, model.init(jax.random.key(0), x), x)",
        )
    names = ["variables", *(name if name != "variables" else "x" for name in names[:-1])]
    return replace(request, loss=module.apply, arguments=dict(zip(names, values, strict=True)))


def with_weights_reached(call: Call) -> Call:
    """For modules that the function closes over. Their weights are constants of its jaxpr."""
    function, weights = call.function, dict(_weights(call.function.surroundings.jax_modules))
    try:
        closed = traced(function, call.values)
    except CallFailed:  # it branches on a value
        return replace(call, held_still=tuple(name for name, _ in weights.values()))
    finally:
        function.surroundings.put_back()
    used = [key for key in weights if key in set(map(id, _constants(closed)))]
    count, floats = len(call.values), [k for k, x in enumerate(call.values) if is_float(x)]
    scalars = tuple(name for name, array in weights.values() if not array.ndim)  # now literals
    if not used:
        return replace(call, held_still=scalars)

    def evaluate(values: list) -> list:
        new = dict(zip(used, values[count:], strict=False))
        return _evaluate(closed, [values[k] for k in floats], lambda x: new.get(id(x), x))

    varied = (*function.varied, *range(count, count + len(used)))
    return replace(
        call,
        names=call.names + [weights[key][0] for key in used],
        values=call.values + [to_array(weights[key][1]) for key in used],
        function=function.calling(evaluate, varied=varied, compiles=True),
        held_still=scalars,
    )


def _weights(modules: list[tuple[str, Any]]) -> Iterator[tuple[int, tuple[str, Any]]]:
    """The outer modules come last, so that their names for a weight are the ones that stay."""
    for name, module in reversed(modules):
        is_bound = is_linen_module(module) and module.scope is not None
        for path, leaf in leaves(module.variables if is_bound else module):
            if isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.numpy.inexact):
                yield id(leaf), (printable(label((name, *path))), leaf)


def _constants(closed: ClosedJaxpr) -> Iterator[Any]:
    yield from closed.consts
    for equation in (each for each in closed.jaxpr.eqns if each.primitive.name == "jit"):
        yield from _constants(equation.params["jaxpr"])


def _evaluate(closed: ClosedJaxpr, arguments: list, constant: Callable) -> list:
    """As `eval_jaxpr` does, but with other constants, inside jitted functions too."""
    jaxpr, given = closed.jaxpr, [*map(constant, closed.consts), *arguments]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        inputs = [read(atom) for atom in equation.invars]
        if equation.primitive.name == "jit":
            results = _evaluate(equation.params["jaxpr"], inputs, constant)
        else:
            results = as_function(equation)(*inputs)
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]
