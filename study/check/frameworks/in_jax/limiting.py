"""A jaxpr whose `while` loops give up in time, since nothing can interrupt compiled code."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from study.check.frameworks.in_jax import private
from study.check.frameworks.in_jax.interpreter import (
    CONTROL_FLOW,
    Interpreter,
    all_equations,
    bind,
    called,
    programs_in,
)


class Limiting(Interpreter):
    """The handler for code that is to be compiled. A loop that it cuts short gives NaN."""

    def __init__(self, rounds: Any = None) -> None:
        """`rounds` may be a tracer, so that one compilation serves every limit."""
        super().__init__()
        self.rounds = rounds

    def step(self, equation: Any, inputs: list) -> list:
        name, params = equation.primitive.name, equation.params
        if call := called(equation, inputs):
            return self.run(*call)
        if self.rounds is None or name not in CONTROL_FLOW or not _has_while(equation):
            return self.apply(equation, inputs)
        if name == "cond":
            branches = [lambda *x, own=own: self.run(own, x) for own in params["branches"]]
            return lax.switch(inputs[0], branches, *inputs[1:])
        return (
            self._limited_while(inputs, **params)
            if name == "while"
            else self._lax_scan(inputs, params)
        )

    def literal(self, atom: Any) -> Any:
        return self.held(np.asarray(atom.val, atom.aval.dtype), atom.aval)

    def apply(self, equation: Any, inputs: list) -> list:
        return bind(equation, inputs)

    def _limited_while(
        self, inputs: list, cond_nconsts: int, body_nconsts: int, **params: Any
    ) -> list:
        start = cond_nconsts + body_nconsts

        def test(carried: list) -> Any:
            return self.run(params["cond_jaxpr"], [*inputs[:cond_nconsts], *carried])[0]

        def body(state: tuple) -> tuple:
            rounds, carried = state
            results = self.run(params["body_jaxpr"], [*inputs[cond_nconsts:start], *carried])
            if params["cond_jaxpr"].out_avals[0].shape:  # under vmap each row has its own test
                going = test(carried)
                results = [
                    lax.select(lax.broadcast_in_dim(going, new.shape, range(going.ndim)), new, old)
                    for new, old in zip(results, carried, strict=True)
                ]
            return rounds + 1, results

        first = jnp.int32(0), list(inputs[start:])
        rounds, results = lax.while_loop(
            lambda state: jnp.any(test(state[1])) & (state[0] < self.rounds), body, first
        )
        return [
            jnp.where(rounds < self.rounds, x, jnp.nan)
            if jnp.issubdtype(x.dtype, jnp.inexact)
            else x
            for x in results
        ]

    def _lax_scan(self, inputs: list, params: dict) -> list:
        fixed, count = private.scan_counts(params)

        def body(carried: list, rows: list) -> tuple[list, list]:
            results = self.run(params["jaxpr"], [*inputs[:fixed], *carried, *rows])
            return results[:count], results[count:]

        first, scanned = list(inputs[fixed : fixed + count]), list(inputs[fixed + count :])
        carried, stacks = lax.scan(body, first, scanned, params["length"], params["reverse"])
        return [*carried, *stacks]


def _has_while(equation: Any) -> bool:
    inside = (each for program in programs_in(equation) for each in all_equations(program))
    return any(each.primitive.name == "while" for each in (equation, *inside))
