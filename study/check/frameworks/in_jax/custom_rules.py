"""Each call of a `custom_vjp` or `custom_jvp` in a real run, as a program by itself."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Var

from study.check.frameworks import Arrays, Library
from study.check.frameworks.autodiff import RuleCall
from study.check.frameworks.in_jax import private
from study.check.frameworks.in_jax.interpreter import CALLS, Interpreter, all_equations
from study.check.frameworks.program import Program
from study.check.running.caller import call_users_code
from study.check.running.source_lines import Place
from study.check.running.state import Surroundings
from study.check.running.trees import is_float, to_array


class Fed(NamedTuple):
    """An array, and the varied values of the whole that it depends on."""

    array: Any
    sources: frozenset[int] = frozenset()


class RuleFinder(Interpreter):
    """The handler that notes the `calls` of rules. Of a loop it looks into the first round."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[RuleCall] = []
        self._reached: set[Var] = set()  # the variables that a cotangent flows back to

    def run(self, program: Any, arguments: Sequence[Fed], used: list[bool] | None = None) -> list:
        """`used` tells which of its results get a cotangent, if not all do."""
        outer, self._reached = self._reached, _reached(getattr(program, "jaxpr", program), used)
        try:
            return super().run(program, arguments)
        finally:
            self._reached = outer

    def constant(self, array: Any) -> Fed:
        return Fed(array)

    def literal(self, atom: Any) -> Fed:
        return Fed(np.asarray(atom.val, atom.aval.dtype))

    def step(self, equation: Any, inputs: list[Fed]) -> list[Fed]:
        counted = [variable in self._reached for variable in equation.outvars]
        sources = frozenset[int]().union(*(each.sources for each in inputs))
        rule, inner = private.custom_rule(equation), _first_entered(equation, inputs)
        if rule and sources and any(counted):
            self.calls.append(_alone(equation, *rule, inputs, counted))
        elif inner is not None and any(map(private.custom_rule, all_equations(inner))):
            variables = getattr(inner, "jaxpr", inner).invars
            pairs = zip(inputs[len(inputs) - len(variables) :], variables, strict=True)
            first = [
                x._replace(array=x.array[0]) if np.ndim(x.array) > variable.aval.ndim else x
                for x, variable in pairs
            ]
            is_loop = equation.primitive.name in ("while", "scan")  # which may use any result next
            self.run(inner, first, None if is_loop else counted)
        # A library's own primitive may expect JAX's arrays, or not run alone at all.
        arrays = [jnp.asarray(x) if isinstance(x, np.ndarray) else x for x, _ in inputs]
        return [Fed(result, sources) for result in call_users_code(self.apply, equation, arrays)]


def _first_entered(equation: Any, inputs: list[Fed]) -> Any:
    """The program that a call, a loop or a choice runs on these inputs; None for anything else.

    A user's rule stands for all inside it. One of JAX's, as for `odeint`, uses the rules inside.
    """
    name, params = equation.primitive.name, equation.params
    if name == "cond":
        return params["branches"][int(inputs[0].array)]
    holders = CALLS | {"scan": "jaxpr", "while": "body_jaxpr"}
    return params[holders[name]] if name in holders and not private.custom_rule(equation) else None


def _reached(jaxpr: Any, used: list[bool] | None) -> set[Var]:
    """The variables that a cotangent can flow back to from the results that are used."""

    def floats(atoms: Iterable[Any]) -> set[Var]:
        dtypes = {x: getattr(x.aval, "dtype", bool) for x in atoms if isinstance(x, Var)}
        return {x for x, dtype in dtypes.items() if jnp.issubdtype(dtype, jnp.inexact)}

    reached = floats(compress(jaxpr.outvars, used) if used else jaxpr.outvars)
    for equation in reversed(jaxpr.eqns):
        if not reached.isdisjoint(equation.outvars):
            reached |= floats(equation.invars)
    return reached


def _alone(
    equation: Any, name: str, place: Place, inputs: list[Fed], counted: list[bool]
) -> RuleCall:
    function = private.as_function(equation)

    def call(values: list) -> list:
        return list(compress(function(*values), counted))

    values = [x if str(x.dtype).startswith("key<") else to_array(x) for x, _ in inputs]
    fed_by = {k: set(x.sources) for k, x in enumerate(inputs) if x.sources and is_float(values[k])}
    program = Program(call, Surroundings(), Arrays(Library.JAX), Library.JAX, tuple(fed_by))
    names = [*private.argument_names(equation)]
    if len(names) != len(values) or not all(names):
        names = [f"args[{k}]" for k in range(len(values))]
    is_forward = equation.primitive.name == "custom_jvp_call"
    return RuleCall(name, place, place if is_forward else None, program, names, values, fed_by)
