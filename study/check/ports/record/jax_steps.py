"""A traced JAX program, run in float64 equation by equation."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from study.check.frameworks.in_jax.interpreter import called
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


class JaxRun:
    """One pass through a program, which writes each equation into the journal."""

    def __init__(self, journal: Journal, sites: dict[int, tuple[Any, Site]]) -> None:
        self.journal, self._sites, self._constants = journal, sites, 0
        self._plans: dict[int, list] = {}  # of programs, by their ids, as a loop runs one often

    def evaluate(self, program: Any, arguments: Sequence[Operand | Source]) -> list[Operand]:
        jaxpr = getattr(program, "jaxpr", program)
        given = [*map(self._inner_constant, getattr(program, "consts", ())), *arguments]
        known: dict[Any, Any] = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

        def read(atom: Any, site: Site) -> Operand:
            if isinstance(atom, Literal):
                return self._literal(atom)
            if isinstance(known[atom], Source):
                known[atom] = self._start_from(known[atom], site)
            return known[atom]

        for equation, site, finished in self._plan(jaxpr):
            results = self._equation(equation, [read(x, site) for x in equation.invars], site)
            known.update(zip(equation.outvars, results, strict=True))
            for atom in finished:
                known.pop(atom, None)
        return [read(atom, Site(None)) for atom in jaxpr.outvars]

    def _plan(self, jaxpr: Any) -> list[tuple[Any, Site, list]]:
        """Each equation, with its site and the variables that nothing needs after it."""
        if id(jaxpr) not in self._plans:
            needed, plan = {x for x in jaxpr.outvars if type(x) is not Literal}, []
            for equation in reversed(jaxpr.eqns):
                atoms = {x for x in [*equation.invars, *equation.outvars] if type(x) is not Literal}
                plan.append((equation, self._site(equation), list(atoms - needed)))
                needed |= atoms
            self._plans[id(jaxpr)] = plan[::-1]
        return self._plans[id(jaxpr)]

    def _equation(self, equation: Any, inputs: list[Operand], site: Site) -> list[Operand]:
        name, params = equation.primitive.name, equation.params
        if call := called(equation, inputs):
            return self.evaluate(*call)
        if name == "cond":
            return self.evaluate(params["branches"][int(inputs[0][0])], inputs[1:])
        if name == "while":
            return self._loop(inputs, **params)
        if name == "scan":
            return self._scan(equation, inputs, site)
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

    def _scan(self, equation: Any, inputs: list[Operand], site: Site) -> list[Operand]:
        params, rounds = equation.params, []
        if "ft_in" in params:  # from JAX 0.11
            fixed, count, _ = map(len, params["ft_in"].unpack())
        else:
            fixed, count = params["num_consts"], params["num_carry"]
        carried, direction = inputs[fixed : fixed + count], -1 if params["reverse"] else 1
        scanned = [(x if is_key(x) else np.asarray(x), by) for x, by in inputs[fixed + count :]]
        for k in range(params["length"])[::direction]:
            rows = [self._row(array, maker, k, site) for array, maker in scanned]
            results = self.evaluate(params["jaxpr"], [*inputs[:fixed], *carried, *rows])
            carried = results[:count]
            rounds.append(results[count:])
        for n, variable in enumerate(equation.outvars[count:]):
            rows, aval = [each[n] for each in rounds[::direction]], variable.aval
            stack = jnp.stack if is_key(aval) else np.stack
            array = stack([x for x, _ in rows]) if rows else np.zeros(aval.shape, wider(aval.dtype))
            carried.append(self._moved("stack", array, [maker for _, maker in rows], site))
        return carried

    def _row(self, array: Any, maker: Intermediate | float, k: int, site: Site) -> Operand:
        """A row that an earlier scan stacked keeps the step that made it."""
        is_stack = isinstance(maker, Intermediate) and maker.operation == "stack"
        if isinstance(maker, Intermediate) and is_stack and len(maker.parents) == len(array):
            return array[k, ...], maker.parents[k]
        return self._moved("slice", array[k, ...], [maker], site)

    def _moved(self, name: str, array: Any, makers: list, site: Site) -> Operand:
        step = Intermediate(name, site, parents=tuple(x for x in makers if type(x) is Intermediate))
        changed = self.journal.note(step, None if is_key(array) else array)
        return (array if changed is None else changed), step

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
    is_plain = isinstance(array.dtype, np.dtype)
    return not is_plain and bool(jnp.issubdtype(array.dtype, jax.dtypes.extended))
