"""A JAX function, traced once and then run equation by equation."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import linear_util, source_info_util
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

from study.check.frameworks import Library
from study.check.ports.constants import unrounded
from study.check.ports.record.journal import (
    Changes,
    Intermediate,
    Journal,
    Key,
    Made,
    Returned,
    Source,
    in_float64,
)
from study.check.ports.record.shortcuts import in_numpy
from study.check.ports.record.side import Cotangents, Side, returned_arrays
from study.check.ports.record.sites import Site, site_of
from study.check.rerun.in_jax import bind_widely, called, is_narrow, wider

_REARRANGING = {
    *("reshape", "transpose", "squeeze", "broadcast_in_dim", "rev", "copy", "device_put"),
    *("convert_element_type", "stop_gradient", "reduce_precision", "name"),
}
_RANDOM = {"random_bits", "random_gamma", "threefry2x32", "rng_bit_generator", "rng_uniform"}

Traced = tuple[Any, Intermediate | float]  # an array, and its step or the literal that it is


@dataclass(frozen=True)
class _Trace:
    """A function whose arguments are its held arrays and then its inputs."""

    jaxpr: Any
    sources: list[Source]
    paths: list[tuple]  # of its outputs


class JaxSide(Side):
    library = Library.JAX

    def run_as_written(self) -> list[Returned]:
        with self.leaving_no_trace():
            return self.copied(self.call({k: jnp.asarray(x.array) for k, x in self.inputs.items()}))

    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        journal, trace = Journal(changes), self._trace
        program, sources, varied = trace.jaxpr, trace.sources, list[Key]()
        if cotangents is not None:
            program, varied = self._with_gradients(cotangents, changes.lifted)
            sent = [(k, x) for k, x in enumerate(cotangents) if x is not None]
            sources = [*sources, *(Source(("cotangent", k), x) for k, x in sent)]
        with jax.enable_x64(True), jax.disable_jit(False), np.errstate(all="ignore"):
            results = _Run(journal, self._sites).evaluate(program, sources)
        found = [(np.asarray(x), None if isinstance(step, float) else step) for x, step in results]
        count = len(trace.paths)
        journal.outputs = [Returned(p, *x) for p, x in zip(trace.paths, found[:count], strict=True)]
        journal.gradients = {
            k: Returned((), *x) for k, x in zip(varied, found[count:], strict=True)
        }
        journal.carry_gradient = [True] * count
        return journal

    @cached_property
    def _sites(self) -> dict[int, tuple[Any, Site]]:
        return {}

    @cached_property
    def _gradient_programs(self) -> dict[tuple, tuple[Any, list[Key]]]:
        return {}

    @cached_property
    def _trace(self) -> _Trace:
        """With wide inputs if the code takes them, as JAX rounds the literals to their type."""
        try:
            with jax.enable_x64(True):
                return self._traced({k: in_float64(x.array) for k, x in self.inputs.items()})
        except TypeError:
            return self._traced({k: x.array for k, x in self.inputs.items()})

    def _traced(self, inputs: dict[int, np.ndarray]) -> _Trace:
        paths: list[tuple] = []

        def flat(*arrays: Any) -> list:
            outputs = returned_arrays(self.call(dict(zip(inputs, arrays, strict=True))))
            paths.extend(path for path, _ in outputs)
            return [array for _, array in outputs]

        # Without jit every step keeps its line, and what a jitted function holds is in plain view.
        with self.leaving_no_trace(), jax.disable_jit(), _nnx_may_change_state():
            closed = jax.make_jaxpr(flat)(
                *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs.values())
            )
        held = [self._source(k, constant) for k, constant in enumerate(closed.consts)]
        jaxpr = closed.jaxpr
        opened = jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars])
        return _Trace(opened, [*held, *self.inputs.values()], paths)

    def _source(self, position: int, constant: Any) -> Source:
        array = constant if _is_key(constant) else np.asarray(constant)
        return Source(
            ("held", position), array, self.around.name_of(constant) or self.around.name_of(array)
        )

    def _with_gradients(self, cotangents: Cotangents, lifted: frozenset) -> tuple[Any, list[Key]]:
        """A program that gives the outputs and then the gradients, with the keys of those."""
        sent = tuple(k for k, cotangent in enumerate(cotangents) if cotangent is not None)
        if (sent, lifted) in self._gradient_programs:
            return self._gradient_programs[sent, lifted]
        jaxpr = self._trace.jaxpr
        edited = jaxpr.replace(eqns=[_for_gradient(each, lifted) for each in jaxpr.eqns])
        function, count = jaxpr_as_fun(ClosedJaxpr(edited, [])), len(jaxpr.invars)
        avals = [each.aval for each in [*jaxpr.invars, *(jaxpr.outvars[k] for k in sent)]]
        varied = [k for k in range(count) if jnp.issubdtype(avals[k].dtype, jnp.floating)]

        def both(*arrays: Any) -> list:
            def forward(floats: dict[int, Any]) -> tuple[list, list]:
                outputs = function(*(floats.get(k, arrays[k]) for k in range(count)))
                return [outputs[k] for k in sent], outputs

            _, pull, outputs = jax.vjp(forward, {k: arrays[k] for k in varied}, has_aux=True)
            (gradients,) = pull(list(arrays[count:]))
            return [*outputs, *(gradients[k] for k in varied)]

        with self.leaving_no_trace(), jax.enable_x64(True), jax.disable_jit():
            closed = jax.make_jaxpr(both)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in avals))
        self._gradient_programs[sent, lifted] = closed, [self._trace.sources[k].key for k in varied]
        return self._gradient_programs[sent, lifted]


class _Run:
    """One pass through a program, which writes each equation into the journal."""

    def __init__(self, journal: Journal, sites: dict[int, tuple[Any, Site]]) -> None:
        self.journal, self._sites, self._constants = journal, sites, 0

    def evaluate(self, program: Any, arguments: Sequence[Traced | Source]) -> list[Traced]:
        jaxpr = getattr(program, "jaxpr", program)
        given = [*map(self._inner_constant, getattr(program, "consts", ())), *arguments]
        known: dict[Any, Any] = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))
        users = [*(each.invars for each in jaxpr.eqns), jaxpr.outvars]
        last_use = {x: k for k, atoms in enumerate(users) for x in atoms if type(x) is not Literal}

        def read(atom: Any, site: Site) -> Traced:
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

    def _equation(self, equation: Any, inputs: list[Traced], site: Site) -> list[Traced]:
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

    def _note(self, equation: Any, inputs: list[Traced], result: Any, site: Site) -> Traced:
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
        changed = self.journal.note(step, None if _is_key(result) else np.asarray(result))
        return (result if changed is None else changed), step

    def _loop(self, inputs: list[Traced], cond_nconsts: int, body_nconsts: int, **p: Any) -> list:
        start = cond_nconsts + body_nconsts
        carried = inputs[start:]
        while self.evaluate(p["cond_jaxpr"], [*inputs[:cond_nconsts], *carried])[0][0]:
            carried = self.evaluate(p["body_jaxpr"], [*inputs[cond_nconsts:start], *carried])
        return carried

    def _literal(self, atom: Literal) -> Traced:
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
            ("inner", self._constants), constant if _is_key(constant) else np.array(constant)
        )

    def _start_from(self, source: Source, site: Site) -> Traced:
        if _is_key(source.array):
            return source.array, 0.0
        made = Made.HELD if source.key[0] in ("held", "inner") else Made.INPUT
        changed = self.journal.start_from(source, made, site)
        array = in_float64(source.array if changed is None else changed)
        return array, self.journal.sources[source.key]

    def _site(self, equation: Any) -> Site:
        if id(equation) not in self._sites:
            self._sites[id(equation)] = equation, _site_of(equation)
        return self._sites[id(equation)][1]


def _site_of(equation: Any) -> Site:
    trace = equation.source_info.traceback
    codes, offsets = trace.raw_frames() if trace else ((), ())
    return site_of(
        (code.co_filename, trace.code_addr2line(code, offset), code.co_qualname)
        for code, offset in zip(codes, offsets, strict=True)
    )


def _is_key(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.extended))


def _for_gradient(equation: Any, lifted: frozenset) -> Any:
    """The equation without its stop, if that is lifted; or with a rule that keeps its own lines."""
    if equation.primitive.name == "stop_gradient" and _site_of(equation).place in lifted:
        return equation.replace(primitive=jax.lax.copy_p)
    if equation.primitive.name != "custom_vjp_call":
        return equation
    rule = equation.params["bwd"]

    def with_its_lines(*arguments: Any) -> Any:
        with source_info_util.user_context(None):
            return rule.call_wrapped(*arguments)

    wrapped = linear_util.wrap_init(with_its_lines, debug_info=rule.debug_info)
    return equation.replace(params=equation.params | {"bwd": wrapped})


@contextmanager
def _nnx_may_change_state() -> Iterator[None]:
    """NNX forbids it under a trace, lest tracers stay in a module. We put every module back."""
    with ExitStack() as stack:
        if tracers := sys.modules.get("flax.nnx.tracers"):
            stack.enter_context(mock.patch.object(tracers.TraceState, "is_valid", lambda _: True))
        yield
