"""A jaxpr run again with other constants or without some stops, as JAX can still differentiate."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from study.check.frameworks.in_jax import private
from study.check.frameworks.in_jax.interpreter import Interpreter
from study.check.running.source_lines import Place, innermost


class Editing(Interpreter):
    """The handler that edits. It enters jitted functions, and leaves loops and rules to JAX."""

    def __init__(self, swap: Callable = lambda array: array, lifted: Collection = ()) -> None:
        """`swap` gives what to use for each constant. Stops on the `lifted` lines stop nothing."""
        super().__init__()
        self.swap, self.lifted = swap, lifted

    def constant(self, array: Any) -> Any:
        return self.swap(array)

    def step(self, equation: Any, inputs: list) -> list:
        if equation.primitive.name == "jit":
            return self.run(equation.params["jaxpr"], inputs)
        if (place := place_of_stop(equation)) and place in self.lifted:
            return inputs
        return self.apply(equation, inputs)


def place_of_stop(equation: Any) -> Place | None:
    """The user's line, if the equation stops a gradient."""
    is_stop = equation.primitive.name == "stop_gradient"
    return innermost(private.frames_of(equation)) if is_stop else None


def constants_within_reach(closed: Any) -> Iterator[Any]:
    """Those that `Editing` can swap."""
    yield from closed.consts
    for equation in (each for each in closed.jaxpr.eqns if each.primitive.name == "jit"):
        yield from constants_within_reach(equation.params["jaxpr"])
