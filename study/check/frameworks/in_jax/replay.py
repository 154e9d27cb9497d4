"""A jaxpr, replayed on the tape. The steps of a custom backward rule are in there too."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from study.check.exact.cells import Cells, from_floats, join
from study.check.exact.functions.operations import FUNCTIONS
from study.check.exact.tape import Tape
from study.check.frameworks.in_jax import private, shortcuts
from study.check.frameworks.in_jax.interpreter import Interpreter, bind, is_signbit
from study.check.frameworks.in_jax.rules import IN_NUMPY, MOVES, OF_WHOLE_NUMBERS, RULES
from study.check.running.source_lines import Operation, Place, innermost, is_users
from study.errors import Unreplayable

CELLS_PER_EQUATION, CELLS_PER_KERNEL = 40, 400  # what reading one costs, and what running one does


def _dtype(atom: Any) -> np.dtype:
    return atom.aval.dtype


def _is_float(aval: Any) -> bool:
    return bool(jnp.issubdtype(aval.dtype, jnp.inexact))


class Replaying(Interpreter):
    """The handler that replays. Floats are `Cells`; integers and booleans are plain arrays."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape
        self._caller: Place | None = None  # the line of the equation that we are inside
        self._is_library = False  # whether the program that it runs is a framework's

    def run(self, program: Any, arguments: Sequence[Any]) -> list:
        name, file = private.source_of(program)
        if name == "log_ndtr" and not is_users(file) and self.tape.operation.name != "jit":
            return [FUNCTIONS["log_ndtr"](arguments[0])]  # JAX has only a series that is near it
        outer, self._is_library = self._is_library, not is_users(file)
        try:
            return super().run(program, arguments)
        finally:
            self._is_library = outer

    def step(self, equation: Any, inputs: list) -> list:
        # A jitted library function is traced once, and so remembers only its first caller.
        caller = self._caller
        own = None if caller and self._is_library else innermost(private.frames_of(equation))
        self._caller = own or caller
        self.tape.charge(CELLS_PER_EQUATION)
        self.tape.begin(Operation(equation.primitive.name, self._caller))
        try:
            return super().step(equation, inputs)
        finally:
            self._caller = caller

    def apply(self, equation: Any, inputs: list) -> list:
        if is_signbit(equation) and isinstance(inputs[0], Cells):
            return [FUNCTIONS["copysign"](1, inputs[0]).floats() < 0]
        return _primitive(self.tape, equation, inputs)

    def literal(self, atom: Any) -> Any:
        return self.held(np.asarray(atom.val, _dtype(atom)), atom.aval)

    def held(self, value: Any, aval: Any) -> Any:
        if isinstance(value, Cells):
            return value.as_complex() if aval.dtype.kind == "c" else value
        return Cells(self.tape, self.tape.constant(value, aval.dtype)) if _is_float(aval) else value

    def stacked(self, equation: Any, rows: list, aval: Any) -> Any:
        if not rows:
            return np.zeros(aval.shape, aval.dtype)
        rows = [row[None] for row in rows]
        return join(rows, 0) if isinstance(rows[0], Cells) else np.concatenate(rows)


def _primitive(tape: Tape, equation: Any, inputs: list) -> list:
    name, cells = equation.primitive.name, [x for x in inputs if isinstance(x, Cells)]
    if (
        any(jnp.issubdtype(x.aval.dtype, jax.dtypes.prng_key) for x in equation.outvars)
        and not cells
    ):
        return _bind(equation, inputs)  # no array of NumPy's holds a random key
    if not cells and name in OF_WHOLE_NUMBERS:
        return [np.asarray(OF_WHOLE_NUMBERS[name](*inputs)).astype(_dtype(equation.outvars[0]))]
    if not cells and name not in IN_NUMPY:
        tape.charge(CELLS_PER_KERNEL)
        return _bind(equation, inputs)
    if name in RULES:
        results = RULES[name](*inputs, **equation.params)
    elif name in MOVES:
        return _move(tape, equation, inputs)
    elif name in FUNCTIONS:
        results = FUNCTIONS[name](*inputs)
    elif not equation.outvars:  # printing
        return []
    else:
        raise Unreplayable(f"there is no rule for JAX's {tape.operation}")
    results = list(results) if equation.primitive.multiple_results else [results]
    for k, variable in enumerate(equation.outvars):
        if not _is_float(variable.aval):
            results[k] = np.asarray(results[k], variable.aval.dtype)
    has_cells = any(isinstance(result, Cells) for result in results)
    if (run := tape.real_run) and has_cells and name not in IN_NUMPY:
        pairs = zip(inputs, equation.invars, strict=True)
        reals = [run.reals(x.ids, _dtype(atom)) if isinstance(x, Cells) else x for x, atom in pairs]
        quick = shortcuts.bit_for_bit(name, reals)
        returned = _bind(equation, reals) if quick is None else [quick]
        for result, real in zip(results, returned, strict=True):
            if isinstance(result, Cells):
                tape.observe([x.ids for x in cells], result.ids, np.asarray(real))
    return results


def _bind(equation: Any, inputs: list, **changes: Any) -> list:
    with jax.enable_x64(True):
        return bind(equation, inputs, **changes)


def _move(tape: Tape, equation: Any, inputs: list) -> list:
    """JAX moves the cell numbers as it would the values."""
    changes = {}
    tape.charge(CELLS_PER_KERNEL)
    if equation.params.get("fill_value") is not None:
        changes["fill_value"] = 1.0 * tape.constant(equation.params["fill_value"]).item()
    numbered = [1.0 * x.ids if isinstance(x, Cells) else x for x in inputs]
    results = _bind(equation, numbered, **changes)
    return [from_floats(tape, np.asarray(result)) for result in results]
