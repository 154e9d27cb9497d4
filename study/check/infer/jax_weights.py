"""Modules of Flax and Equinox: their weights become values, like any argument's arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
from jax.extend.core import ClosedJaxpr
from jax.tree_util import DictKey

from study.check.frameworks.in_jax.adapter import traced
from study.check.frameworks.in_jax.editing import Editing, constants_within_reach
from study.check.frameworks.in_jax.interpreter import all_equations
from study.check.gradients.call import Call
from study.check.infer.binding import name_of
from study.check.infer.request import Request
from study.check.running.state import Surroundings
from study.check.running.trees import is_float, is_linen_module, label, leaves, to_array
from study.errors import BadInput, CallFailed
from study.text import printable

MODULE = ""  # the name of the argument that a module becomes, so that its weights go by their own


def with_module_as_argument(request: Request) -> Request:
    """For a function that is a module, or a method of one."""
    function, arguments = request.loss, request.arguments
    if function is None or request.gradient is not None or not (arguments and request.positional):
        return request
    module: Any = getattr(function, "__self__", function)
    method = "__call__" if module is function else function.__name__
    if is_linen_module(module) and module.scope is None and method != "apply":
        return _applied(request, module, method)
    if is_linen_module(module) or not any(isinstance(x, jax.Array) for _, x in leaves(module)):
        return request

    def call(module: Any, *args: Any) -> Any:
        return getattr(module, method)(*args)

    call.__name__ = name_of(function)
    return replace(request, loss=call, arguments={MODULE: module} | arguments)


def _applied(request: Request, module: Any, method: str) -> Request:
    """A module of linen holds no weights: they come first among the arguments."""
    assert request.arguments is not None
    names, values = list(request.arguments), list(request.arguments.values())
    if not (values and isinstance(values[0], Mapping)):
        raise BadInput(
            f"{name_of(module)} has no weights of its own. Give them first, as to its `apply`:",
            "assert_autodiff(model, model.init(jax.random.key(0), x), x)",
        )
    names = ["variables", *(name if name != "variables" else "x" for name in names[:-1])]

    def call(variables: Mapping, *args: Any) -> Any:
        return module.apply(variables, *args, method=method)

    call.__name__ = name_of(module)
    return replace(request, loss=call, arguments=dict(zip(names, values, strict=True)))


def statistics_in(tree: Any) -> set[int]:
    """The ids of its running statistics, such as a BatchNorm's, which nobody trains."""

    def is_state(part: Any) -> bool:
        home, name = type(part).__module__.partition(".")[0], type(part).__name__
        return (home, name) in (("flax", "BatchStat"), ("equinox", "State"))

    parts = jax.tree.leaves_with_path(tree, is_leaf=is_state)
    found = [x for path, x in parts if is_state(x) or DictKey("batch_stats") in path]
    return set(map(id, jax.tree.leaves(found)))


def with_weights_reached(call: Call, originals: Sequence[Any], vary_them: bool) -> Call:
    """For modules that the function closes over. Their weights are constants of its jaxpr."""
    function, given = call.function, set(map(id, originals))
    weights = {id(each.array): each for each in _weights(function.surroundings)}
    trained = [each for each in weights.values() if each.is_trained]
    try:
        closed = traced(function, call.values) if trained and vary_them else None
    except CallFailed as failure:  # it branches on a value, or a module updates its own state
        if all(id(each.array) in given for each in trained):
            return call
        reason = f"JAX can't trace it: {str(failure).rstrip('.')}"
        raise _cannot_vary(trained[0], reason) from failure.__cause__
    finally:
        function.surroundings.put_back()
    constants = set(map(id, constants_within_reach(closed))) if closed else set()
    buried = set(map(id, _all_constants(closed))) - constants if closed else set()
    if beyond_reach := [each for each in trained if id(each.array) in buried]:
        raise _cannot_vary(beyond_reach[0], "it is a constant of a jitted function deep inside")
    used = [id(each.array) for each in trained if id(each.array) in constants]
    still = tuple(
        each.name for key, each in weights.items() if key not in given and key not in used
    )
    if closed is None or not used:
        return replace(call, held_still=still)
    count, floats = len(call.values), [k for k, x in enumerate(call.values) if is_float(x)]

    def evaluate(values: list) -> list:
        new = dict(zip(used, values[count:], strict=False))
        return Editing(lambda x: new.get(id(x), x)).run(closed, [values[k] for k in floats])

    varied = (*function.varied, *range(count, count + len(used)))
    return replace(
        call,
        names=call.names
        + [weights[key].name + "'" * (weights[key].name in call.names) for key in used],
        values=call.values + [to_array(weights[key].array) for key in used],
        function=function.calling(evaluate, varied=varied, compiles=True),
        held_still=still,
    )


class _Weight(NamedTuple):
    name: str
    array: jax.Array
    is_trained: bool


def _cannot_vary(weight: _Weight, reason: str) -> BadInput:
    return BadInput(
        f"It reaches {weight.name} by itself, and we can't vary that, as {reason}. Make the module "
        "an argument, or give wrt to hold its weights still."
    )


def _weights(around: Surroundings) -> Iterator[_Weight]:
    """The outer modules come last, so that their names for a weight are the ones that stay."""
    for name, module in reversed(around.jax_modules):
        if is_linen_module(module) and module.scope is not None:
            name, module = f"{name}.variables", module.variables
        statistics = statistics_in(module)
        for path, leaf in leaves(module):
            if _is_float_array(leaf):
                yield _Weight(printable(label((name, *path))), leaf, id(leaf) not in statistics)
    if any(is_linen_module(module) and module.scope is None for _, module in around.jax_modules):
        for name, array in around.jax_arrays:  # such a module's weights are in dicts beside it
            if name.endswith("']") and _is_float_array(array):
                yield _Weight(printable(name), array, "['batch_stats']" not in name)


def _is_float_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.numpy.inexact)


def _all_constants(closed: ClosedJaxpr) -> Iterator[Any]:
    for equation in all_equations(closed):
        if equation.primitive.name == "jit":
            yield from equation.params["jaxpr"].consts
