"""A traced JAX program, run in float64 equation by equation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from study.check.frameworks.in_jax import private
from study.check.frameworks.in_jax.interpreter import Interpreter
from study.check.frameworks.in_jax.shortcuts import in_numpy
from study.check.frameworks.in_jax.widening import bind_widely, is_narrow, wider
from study.check.ports.record.constants import unrounded
from study.check.ports.record.journal import Intermediate, Journal, Made, Source, in_float64
from study.check.ports.record.sites import Site, site_of

_REARRANGING = {
    *("reshape", "transpose", "squeeze", "broadcast_in_dim", "rev", "copy", "device_put"),
    *("convert_element_type", "stop_gradient", "reduce_precision", "name"),
}
_RANDOM = {"random_bits", "random_gamma", "threefry2x32", "rng_bit_generator", "rng_uniform"}

Operand = tuple[Any, Intermediate | float]  # an array, and its step or the literal that it is


class JaxRun(Interpreter):
    """The handler that journals. A value is an `Operand`, or a `Source` until it is first used."""

    def __init__(self, journal: Journal, sites: dict[tuple, tuple[Any, Site]]) -> None:
        super().__init__()
        self.journal, self._sites, self._constants = journal, sites, 0
        self._running: list[Any] = []  # an equation, and those that it is inside

    def step(self, equation: Any, inputs: list) -> list:
        self._running.insert(0, equation)
        results = super().step(equation, inputs)
        del self._running[0]
        return results

    def apply(self, equation: Any, inputs: list[Operand]) -> list[Operand]:
        name, params = equation.primitive.name, equation.params
        if name.startswith("debug_"):
            return []
        arrays = [array for array, _ in inputs]
        if (result := in_numpy(name, arrays, params)) is not None:
            results = [result]
        elif name == "convert_element_type" and wider(params["new_dtype"]) == arrays[0].dtype:
            results = arrays
        else:
            results = bind_widely(equation, arrays)
        return [self._note(equation, inputs, result) for result in results]

    def literal(self, atom: Any) -> Operand:
        dtype = atom.aval.dtype
        value = np.asarray(atom.val, wider(dtype))
        if value.dtype != float or value.ndim:
            return value, 0.0
        number = unrounded(float(value), dtype) if is_narrow(dtype) else float(value)
        number = self.journal.number(number)
        return np.asarray(number), number

    def constant(self, array: Any) -> Source:
        self._constants += 1
        return Source(("inner", self._constants), array if is_key(array) else np.array(array))

    def used(self, value: Operand | Source, equation: Any) -> Operand:
        if not isinstance(value, Source):
            return value
        if is_key(value.array):
            return value.array, 0.0
        changed = self.journal.start_from(value, self._site(equation))
        array = in_float64(value.array if changed is None else changed)
        return array, self.journal.sources[value.key]

    def decided(self, value: Operand) -> int:
        return int(value[0])

    def rows(self, equation: Any, value: Operand) -> Callable[[int], Operand]:
        """A row that an earlier scan stacked keeps the step that made it."""
        array, maker = value[0] if is_key(value[0]) else np.asarray(value[0]), value[1]
        is_stack = isinstance(maker, Intermediate) and maker.operation == "stack"
        if isinstance(maker, Intermediate) and is_stack and len(maker.parents) == len(array):
            return lambda k: (array[k, ...], maker.parents[k])
        return lambda k: self._moved("slice", array[k, ...], [maker], equation)

    def stacked(self, equation: Any, rows: list[Operand], aval: Any) -> Operand:
        stack = jnp.stack if is_key(aval) else np.stack
        array = stack([x for x, _ in rows]) if rows else np.zeros(aval.shape, wider(aval.dtype))
        return self._moved("stack", array, [maker for _, maker in rows], equation)

    def _note(self, equation: Any, inputs: list[Operand], result: Any) -> Operand:
        name, dtype = equation.primitive.name, equation.params.get("new_dtype")
        is_same = name in _REARRANGING and result.dtype == inputs[0][0].dtype
        step = Intermediate(
            name,
            self._site(equation),
            Made.REARRANGED if is_same else Made.COMPUTED,
            tuple(maker for _, maker in inputs if isinstance(maker, Intermediate)),
            tuple(maker for x, maker in inputs if isinstance(maker, float) and x.dtype == float),
            equation.params,
            is_random=name in _RANDOM,
            stops_gradient=name == "stop_gradient",
            cast=str(dtype) if dtype is not None and is_narrow(dtype) else "",
        )
        changed = self.journal.note(step, None if is_key(result) else np.asarray(result))
        return (result if changed is None else changed), step

    def _moved(self, name: str, array: Any, makers: list, equation: Any) -> Operand:
        parents = tuple(maker for maker in makers if isinstance(maker, Intermediate))
        step = Intermediate(name, self._site(equation), parents=parents)
        changed = self.journal.note(step, None if is_key(array) else array)
        return (array if changed is None else changed), step

    def _site(self, equation: Any) -> Site:
        """JAX ends the stack of an inner equation at its call, so the callers' are added."""
        inner = [] if equation is None else [equation]
        nest = inner + [each for each in self._running if each is not equation]
        if (key := tuple(map(id, nest))) not in self._sites:
            self._sites[key] = nest, site_of(x for each in nest for x in private.frames_of(each))
        return self._sites[key][1]


def is_key(array: Any) -> bool:
    is_plain = isinstance(array.dtype, np.dtype)
    return not is_plain and bool(jnp.issubdtype(array.dtype, jax.dtypes.extended))
