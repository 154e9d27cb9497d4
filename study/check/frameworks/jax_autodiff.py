"""JAX's derivatives of a program, and the hand-written rules in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var, jaxpr_as_fun

from study.check.frameworks import Arrays, Library
from study.check.frameworks.autodiff import Graph, RuleCall
from study.check.frameworks.in_jax import all_equations, traced
from study.check.mistakes import Diagnosis
from study.check.program import Program
from study.check.state import Surroundings
from study.check.trace.places import Place, failure_of, is_editable, is_users
from study.check.trees import is_float, to_array
from study.errors import CallFailed

_RULES = {"custom_vjp_call": "bwd", "custom_jvp_call": "jvp_jaxpr_fun"}  # and what holds each
_LOOPS = {"while", "scan"}


class JaxAutodiff:
    runs_function_itself = False

    def pull_back(self, function: Program, count: int, again: bool = False) -> Program:
        """JAX's complex gradients are the conjugates of ours, coming in and going out."""

        def call(arguments: list) -> list:
            given, incoming = arguments[:count], arguments[count:]
            outputs, back = jax.vjp(*_of_varied(function, given))
            pairs = zip(incoming, outputs, strict=True)
            (slopes,) = back([jnp.conj(weights).astype(y.dtype) for weights, y in pairs])
            return [*outputs, *map(jnp.conj, slopes)]

        return function.calling(call, compiles=True)

    def push_forward(self, function: Program, arguments: list, tangents: list) -> list:
        of_varied, varied = _of_varied(function, arguments)
        return jax.jvp(of_varied, [varied], [list(map(jnp.asarray, tangents))])[1]

    def can_track(self, function: Program, values: Sequence[Any]) -> bool:
        forward = function.calling(lambda given: jax.vjp(*_of_varied(function, given))[0])
        try:
            replace(forward, compiles=True).run(values)
        except CallFailed:
            return False
        finally:
            function.surroundings.put_back()
        return True

    def graph(self, function: Program, values: Sequence[Any]) -> Graph:
        try:
            equations = list(all_equations(traced(function, values).jaxpr))
        except CallFailed:  # it branches on a value, and so may hold anything
            return Graph(has_rules=True, has_users_rules=True)
        rules = [(each.primitive.name, rule[1]) for each in equations if (rule := _rule_of(each))]
        users = {kind for kind, place in rules if is_editable(place)}
        names = {each.primitive.name for each in equations}
        return Graph(
            has_rules=bool(rules),
            has_users_rules=bool(users),
            has_forward_rules="custom_jvp_call"
            in users,  # a library's is tried through reverse mode
            may_never_end="while" in names,
            loops=bool(names & _LOOPS),
        )

    def rule_calls(self, function: Program, values: Sequence[Any]) -> list[RuleCall]:
        with suppress(CallFailed):
            closed = traced(function, values)
            floats = [k for k, value in enumerate(values) if is_float(value)]
            fed_by = [{k} & set(function.varied) for k in floats]
            with jax.enable_x64(True):
                return list(_calls(closed, [values[k] for k in floats], fed_by))
        return []

    def stops(self, function: Program, values: Sequence[Any]) -> list[Place]:
        return []

    def without_stops(self, function: Program, places: Sequence[Place]) -> Program:
        return function

    def misuse(
        self, function: Program, values: Sequence[Any], incoming: list[np.ndarray]
    ) -> Diagnosis | None:
        return None  # its arrays can't be written to, and it fills in missing gradients itself


def _of_varied(function: Program, arguments: list) -> tuple[Any, list]:
    """The function of its varied arguments alone, and those arguments."""

    def of_varied(varied: list) -> list:
        replaced = dict(zip(function.varied, varied, strict=True))
        return function.call([replaced.get(k, value) for k, value in enumerate(arguments)])

    return of_varied, [jnp.asarray(arguments[k]) for k in function.varied]


def _rule_of(equation: Any) -> tuple[str, Place] | None:
    """The name and the line of the equation's derivative rule, if it is not a framework's own."""
    holder = equation.params.get(_RULES.get(equation.primitive.name, ""))
    source = getattr(getattr(holder, "debug_info", None), "func_src_info", "")
    found = re.fullmatch(r"(\S+) at (.*):(\d+)", source)
    return (found[1], Place(found[2], int(found[3]))) if found and is_users(found[2]) else None


def _calls(
    closed: ClosedJaxpr, arguments: list, fed_by: list[set[int]], used: list[bool] | None = None
) -> Iterator[RuleCall]:
    """Runs the program one equation at a time. Of a loop it looks into the first round.

    `used` tells which of its results get an incoming gradient, if not all do.
    """
    jaxpr = closed.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))
    feeds = dict(zip(jaxpr.invars, fed_by, strict=True))
    reached = _reached(jaxpr, used or [True] * len(jaxpr.outvars))
    for equation in jaxpr.eqns:
        atoms = [(atom, isinstance(atom, Literal)) for atom in equation.invars]
        inputs = [np.asarray(x.val, x.aval.dtype) if fixed else known[x] for x, fixed in atoms]
        sources = [set() if fixed else feeds.get(x, set()) for x, fixed in atoms]
        counted = [y in reached for y in equation.outvars]
        if (rule := _rule_of(equation)) and any(sources) and any(counted):
            yield _alone(equation, *rule, inputs, sources, counted)
        elif (inner := _entered(equation, inputs)) and any(
            map(_rule_of, all_equations(inner.jaxpr))
        ):
            skipped = len(inputs) - len(inner.in_avals)  # those that only say whether to enter
            pairs = zip(inputs[skipped:], inner.in_avals, strict=True)
            first = [x[0] if np.ndim(x) > aval.ndim else x for x, aval in pairs]
            is_loop = equation.primitive.name in _LOOPS  # whose next round may use any result
            yield from _calls(inner, first, sources[skipped:], None if is_loop else counted)
        known.update(zip(equation.outvars, _results(equation, inputs), strict=True))
        feeds.update(dict.fromkeys(equation.outvars, set().union(*sources)))


def _reached(jaxpr: Jaxpr, used: list[bool]) -> set[Var]:
    """The variables that a gradient can flow back to from the results that are used."""

    def floats(atoms: Iterable[Any]) -> set[Var]:
        dtypes = {x: getattr(x.aval, "dtype", bool) for x in atoms if isinstance(x, Var)}
        return {x for x, dtype in dtypes.items() if jnp.issubdtype(dtype, jnp.inexact)}

    reached = floats(compress(jaxpr.outvars, used))
    for equation in reversed(jaxpr.eqns):
        if not reached.isdisjoint(equation.outvars):
            reached |= floats(equation.invars)
    return reached


def _results(equation: Any, inputs: list) -> list:
    """A library's own primitive may expect JAX's arrays, or not run alone at all."""
    try:
        arrays = [jnp.asarray(x) if isinstance(x, np.ndarray) else x for x in inputs]
        return as_function(equation)(*arrays)
    except Exception as error:
        raise failure_of(error) from error


def _entered(equation: Any, inputs: list) -> ClosedJaxpr | None:
    """The program that a call, a loop or a choice runs on these inputs."""
    match equation.primitive.name:
        case "jit" | "scan":
            return equation.params["jaxpr"]
        case "remat2" | "checkpoint":
            return ClosedJaxpr(equation.params["jaxpr"], [])
        case "while":
            return equation.params["body_jaxpr"]
        case "cond":
            return equation.params["branches"][int(inputs[0])]
    return None


def as_function(equation: Any) -> Any:
    """One equation as a function of its inputs, with any derivative rule that it has."""
    inputs = [Var(atom.aval) for atom in equation.invars]
    outputs = [Var(atom.aval) for atom in equation.outvars]
    alone = equation.replace(invars=inputs, outvars=outputs)
    source = jax.make_jaxpr(lambda: ())().jaxpr.debug_info.with_unknown_names()
    return jaxpr_as_fun(ClosedJaxpr(Jaxpr([], inputs, outputs, [alone], alone.effects, source), []))


def _alone(
    equation: Any, name: str, place: Place, inputs: list, sources: list, counted: list[bool]
) -> RuleCall:
    function = as_function(equation)

    def call(values: list) -> list:
        return list(compress(function(*values), counted))

    values = [x if str(x.dtype).startswith("key<") else to_array(x) for x in inputs]
    fed_by = {k: each for k, each in enumerate(sources) if each and is_float(values[k])}
    program = Program(call, Surroundings(), Arrays(Library.JAX), Library.JAX, tuple(fed_by))
    own = equation.params["call_jaxpr"].jaxpr.debug_info.arg_names or ()
    names = (
        [*own]
        if len(own) == len(values) and all(own)
        else [f"args[{k}]" for k in range(len(values))]
    )
    is_forward = equation.primitive.name == "custom_jvp_call"
    return RuleCall(name, place, place if is_forward else None, program, names, values, fed_by)
