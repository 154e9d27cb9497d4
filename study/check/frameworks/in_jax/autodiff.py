"""JAX's derivatives of a program, and the hand-written rules in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from study.check.frameworks.autodiff import Graph, RuleCall
from study.check.frameworks.in_jax.adapter import traced, traced_at
from study.check.frameworks.in_jax.custom_rules import Fed, RuleFinder
from study.check.frameworks.in_jax.editing import Editing, place_of_stop
from study.check.frameworks.in_jax.interpreter import all_equations
from study.check.frameworks.in_jax.private import custom_rule
from study.check.frameworks.program import Program
from study.check.mistakes import Diagnosis
from study.check.running.source_lines import Place, is_editable
from study.check.running.trees import is_float
from study.errors import CallFailed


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
            equations = list(all_equations(traced_at(function, values)))
        except CallFailed:  # so it may hold anything
            return Graph(has_rules=True, has_users_rules=True)
        rules = [
            (each.primitive.name, rule[1]) for each in equations if (rule := custom_rule(each))
        ]
        users = {kind for kind, place in rules if is_editable(place)}
        names = {each.primitive.name for each in equations}
        return Graph(
            has_rules=bool(rules),
            has_users_rules=bool(users),
            has_forward_rules="custom_jvp_call"
            in users,  # a library's is tried through reverse mode
            may_never_end="while" in names,
            loops=bool(names & {"while", "scan"}),
        )

    def rule_calls(self, function: Program, values: Sequence[Any]) -> list[RuleCall]:
        with suppress(CallFailed):
            floats = [k for k, value in enumerate(values) if is_float(value)]
            fed = [Fed(values[k], frozenset({k} & set(function.varied))) for k in floats]
            closed, finder = traced_at(function, values), RuleFinder()
            with jax.enable_x64(True):
                finder.run(closed, fed)
            return finder.calls
        return []

    def stops(self, function: Program, values: Sequence[Any]) -> list[Place]:
        equations = all_equations(traced(function, values))
        return sorted(set(filter(None, map(place_of_stop, equations))))

    def without_stops(
        self, function: Program, values: Sequence[Any], places: Sequence[Place]
    ) -> Program:
        closed, floats = traced(function, values), [is_float(value) for value in values]
        editing = Editing(lifted=places)
        return function.calling(lambda given: editing.run(closed, [*compress(given, floats)]))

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
