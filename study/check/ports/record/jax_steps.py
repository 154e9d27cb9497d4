"""A traced JAX program, run in float64 equation by equation."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from study.check.frameworks.in_jax.shortcuts import in_numpy
from study.check.frameworks.in_jax.widening import bind_widely, called, is_narrow, wider
from study.check.ports.constants import unrounded
from study.check.ports.record.journal import Intermediate, Journal, Made, Source, in_float64
from study.check.ports.record.sites import Site, site_of

_REARRANGING = {
    *("reshape", "transpose", "squeeze", "broadcast_in_dim", "rev", "copy", "device_put"),
    *("convert_element_type", "stop_gradient", "reduce_precision", "name"),
}
_RANDOM = {"random_bits", "random_gamma", "threefry2x32", "rng_bit_generator", "rng_uniform"}

Operand = tuple[Any, Intermediate | float]  # an array, and its step or the literal that it is


class JaxRun:
    """One pass through a program, which writes each equation into the journal."""

    def __init__(self, journal: Journal, sites: dict[int, tuple[Any, Site]]) -> None:
        self.journal, self._sites, self._constants = journal, sites, 0

    def evaluate(self, program: Any, arguments: Sequence[Operand | Source]) -> list[Operand]:
        jaxpr = getattr(program, "jaxpr", program)
        given = [*map(self._inner_constant, getattr(program, "consts", ())), *arguments]
        known: dict[Any, Any] = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))
        users = [*(each.invars for each in jaxpr.eqns), jaxpr.outvars]
        last_use = {x: k for k, atoms in enumerate(users) for x in atoms if type(x) is not Literal}

        def read(atom: Any, site: Site) -> Operand:
            if isinstance(atom, Literal):
                return self._literal(atom)
            if isinstance(known[atom], Source):
                known[atom] = self._start_from(known[atom], site)
            return known[atom]

        for k, equation in enumerate(jaxpr.eqns):
            site = self._site(equation)
            results = self._equation(equation, [read(x, site) for x in equation.invars], site)
            known.update(zip(equation.outvars, results, strict=True))
            for atom in [*equation.invars, *equation.outvars]:
                if type(atom) is not Literal and last_use.get(atom, k) == k:
                    known.pop(atom, None)
        return [read(atom, Site(None)) for atom in jaxpr.outvars]

    def _equation(self, equation: Any, inputs: list[Operand], site: Site) -> list[Operand]:
        name, params = equation.primitive.name, equation.params
        if call := called(equation, inputs):
            return self.evaluate(*call)
        if name == "cond":
            return self.evaluate(params["branches"][int(inputs[0][0])], inputs[1:])
        if name == "while":
            return self._loop(inputs, **params)
        if name.startswith("debug_"):
            return []
        arrays = [array for array, _ in inputs]
        if (result := in_numpy(name, arrays, params)) is not None:
            results = [result]
        elif name == "convert_element_type" and wider(params["new_dtype"]) == arrays[0].dtype:
            results = arrays
        else:
            results = bind_widely(equation, arrays)
        return [self._note(equation, inputs, result, site) for result in results]

    def _note(self, equation: Any, inputs: list[Operand], result: Any, site: Site) -> Operand:
        name, dtype = equation.primitive.name, equation.params.get("new_dtype")
        is_same = name in _REARRANGING and result.dtype == inputs[0][0].dtype
        step = Intermediate(
            name,
            site,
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

    def _loop(self, inputs: list[Operand], cond_nconsts: int, body_nconsts: int, **p: Any) -> list:
        start = cond_nconsts + body_nconsts
        carried = inputs[start:]
        while self.evaluate(p["cond_jaxpr"], [*inputs[:cond_nconsts], *carried])[0][0]:
            carried = self.evaluate(p["body_jaxpr"], [*inputs[cond_nconsts:start], *carried])
        return carried

    def _literal(self, atom: Literal) -> Operand:
        dtype = atom.aval.dtype  # type: ignore[attr-defined]
        value = np.asarray(atom.val, wider(dtype))
        if value.dtype != float or value.ndim:
            return value, 0.0
        number = unrounded(float(value), dtype) if is_narrow(dtype) else float(value)
        number = self.journal.number(number)
        return np.asarray(number), number

    def _inner_constant(self, constant: Any) -> Source:
        self._constants += 1
        return Source(
            ("inner", self._constants), constant if is_key(constant) else np.array(constant)
        )

    def _start_from(self, source: Source, site: Site) -> Operand:
        if is_key(source.array):
            return source.array, 0.0
        changed = self.journal.start_from(source, site)
        array = in_float64(source.array if changed is None else changed)
        return array, self.journal.sources[source.key]

    def _site(self, equation: Any) -> Site:
        if id(equation) not in self._sites:
            self._sites[id(equation)] = equation, site_of_equation(equation)
        return self._sites[id(equation)][1]


def site_of_equation(equation: Any) -> Site:
    trace = equation.source_info.traceback
    codes, offsets = trace.raw_frames() if trace else ((), ())
    return site_of(
        (code.co_filename, trace.code_addr2line(code, offset), code.co_qualname)
        for code, offset in zip(codes, offsets, strict=True)
    )


def is_key(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.extended))
