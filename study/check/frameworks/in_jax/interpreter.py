"""The one walker of a jaxpr. A handler says what a value is, and what a primitive does to it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from study.check.frameworks.in_jax import private

# Primitives that only call a program, with the parameter that holds it.
CALLS = {
    **dict.fromkeys(["jit", "remat2", "checkpoint"], "jaxpr"),
    **dict.fromkeys(["custom_jvp_call", "custom_vjp_call", "closed_call"], "call_jaxpr"),
}
CONTROL_FLOW = ("cond", "while", "scan")


class Interpreter:
    """Runs a program equation by equation, into its calls, choices and loops.

    A handler overrides `apply`, and any of the methods after it if its values are no plain arrays.
    """

    def __init__(self) -> None:
        self._plans: dict[int, tuple[Any, list]] = {}  # by a jaxpr's id, as a loop runs one often

    def run(self, program: Any, arguments: Sequence[Any]) -> list:
        """The results of a jaxpr, closed or not."""
        jaxpr = getattr(program, "jaxpr", program)
        given = [*map(self.constant, getattr(program, "consts", ())), *arguments]
        pairs = zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True)
        known = {variable: self.held(value, variable.aval) for variable, value in pairs}

        def read(atom: Any, equation: Any) -> Any:
            if isinstance(atom, Literal):
                return self.literal(atom)
            known[atom] = self.used(known[atom], equation)
            return known[atom]

        for equation, finished in self._plan(jaxpr):
            results = self.step(equation, [read(atom, equation) for atom in equation.invars])
            for variable, result in zip(equation.outvars, results, strict=True):
                known[variable] = self.held(result, variable.aval)
            for variable in finished:
                known.pop(variable, None)
        return [read(atom, None) for atom in jaxpr.outvars]

    def step(self, equation: Any, inputs: list) -> list:
        """The results of one equation of any kind."""
        if call := called(equation, inputs):
            return self.run(*call)
        match equation.primitive.name:
            case "cond":
                return self.run(equation.params["branches"][self.decided(inputs[0])], inputs[1:])
            case "while":
                return self._while(inputs, **equation.params)
            case "scan":
                return self._scan(equation, inputs)
        return self.apply(equation, inputs)

    def apply(self, equation: Any, inputs: list) -> list:
        """The results of one equation that is not entered."""
        return private.as_function(equation)(*inputs)

    def literal(self, atom: Any) -> Any:
        return self.held(atom.val, atom.aval)

    def constant(self, array: Any) -> Any:
        """The value for an array that a program closes over."""
        return array

    def held(self, value: Any, aval: Any) -> Any:
        """The value as a variable of that type holds it."""
        return value

    def used(self, value: Any, equation: Any) -> Any:
        """The value as an equation gets it. The equation is None for a program's result."""
        return value

    def decided(self, value: Any) -> int:
        """The branch that a value picks, or whether it keeps a loop going."""
        return int(value)

    def rows(self, equation: Any, value: Any) -> Callable[[int], Any]:
        """The function that gives a scan each row of a value."""
        return lambda k: value[k]

    def stacked(self, equation: Any, rows: list, aval: Any) -> Any:
        """One value from a scan's result in each round."""
        raise NotImplementedError

    def _while(self, inputs: list, cond_nconsts: int, body_nconsts: int, **params: Any) -> list:
        start = cond_nconsts + body_nconsts
        for_test, for_body = inputs[:cond_nconsts], inputs[cond_nconsts:start]
        carried = inputs[start:]
        while self.decided(self.run(params["cond_jaxpr"], [*for_test, *carried])[0]):
            carried = self.run(params["body_jaxpr"], [*for_body, *carried])
        return carried

    def _scan(self, equation: Any, inputs: list) -> list:
        params, rounds = equation.params, []
        fixed, count = private.scan_counts(params)
        carried, direction = inputs[fixed : fixed + count], -1 if params["reverse"] else 1
        scanned = [self.rows(equation, value) for value in inputs[fixed + count :]]
        for k in range(params["length"])[::direction]:
            results = self.run(
                params["jaxpr"], [*inputs[:fixed], *carried, *(row(k) for row in scanned)]
            )
            carried = results[:count]
            rounds.append(results[count:])
        stacks = [
            self.stacked(equation, [each[n] for each in rounds[::direction]], variable.aval)
            for n, variable in enumerate(equation.outvars[count:])
        ]
        return [*carried, *stacks]

    def _plan(self, jaxpr: Any) -> list[tuple[Any, set]]:
        """Each equation, with the variables that nothing needs after it."""
        if id(jaxpr) not in self._plans:
            needed, plan = {x for x in jaxpr.outvars if not isinstance(x, Literal)}, []
            for equation in reversed(jaxpr.eqns):
                atoms = [*equation.invars, *equation.outvars]
                variables = {x for x in atoms if not isinstance(x, Literal)}
                plan.append((equation, variables - needed))
                needed |= variables
            self._plans[id(jaxpr)] = jaxpr, plan[::-1]
        return self._plans[id(jaxpr)][1]


def called(equation: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]] | None:
    """The program and its arguments, if all that the equation does is to call one."""
    name, params = equation.primitive.name, equation.params
    if name == "custom_linear_solve":
        lengths = params["const_lengths"]
        start = lengths.matvec + lengths.vecmat
        needed = [*inputs[start : start + lengths.solve], *inputs[sum(lengths) :]]
        return params["jaxprs"].solve, needed
    if name in CALLS and not is_signbit(equation):
        return params[CALLS[name]], inputs
    return None


def is_signbit(equation: Any) -> bool:
    """Whether it calls `signbit`, which reads bits and yet means the same in any precision."""
    return equation.primitive.name == "jit" and equation.params.get("name") == "signbit"


def programs_in(equation: Any) -> Iterator[Any]:
    """The jaxprs among its parameters."""
    for value in equation.params.values():
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, ClosedJaxpr | Jaxpr):
                yield each


def all_equations(program: Any) -> Iterator[Any]:
    """Its own, and those of every program inside it."""
    waiting, seen = [program], set[int]()
    while waiting:
        each = waiting.pop()
        if id(jaxpr := getattr(each, "jaxpr", each)) not in seen:
            seen.add(id(jaxpr))
            for equation in jaxpr.eqns:
                yield equation
                waiting += programs_in(equation)


def bind(equation: Any, inputs: Sequence[Any], **changes: Any) -> list:
    """The results of the equation's primitive by JAX's own kernel, with any other parameters."""
    results = equation.primitive.bind(*inputs, **equation.params | changes)
    return list(results) if equation.primitive.multiple_results else [results]
