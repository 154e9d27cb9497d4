"""A JAX function or module: traced once, and then run as often as it is asked for."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from study.check.frameworks import Library
from study.check.frameworks.in_jax.shortcuts import AsWritten
from study.check.ports.record.jax_steps import JaxRun, Operand, is_key
from study.check.ports.record.jax_tracing import FlatProgram, traced, with_gradients
from study.check.ports.record.journal import (
    Changes,
    Intermediate,
    Journal,
    Key,
    Made,
    Output,
    Source,
    State,
    in_float64,
)
from study.check.ports.record.side import Cotangents, Side
from study.check.ports.record.sites import Site
from study.errors import CallFailed


class JaxSide(Side):
    library = Library.JAX

    def __init__(self, *side: Any) -> None:
        super().__init__(*side)
        self._sites: dict[tuple, tuple[Any, Site]] = {}  # of nested equations, by their ids
        self._programs: dict[tuple, tuple[Any, list[int]]] = {}  # that give gradients

    def run_as_written(self) -> list[Output]:
        with self.leaving_no_trace():
            return self.copied(self.call({k: jnp.asarray(x.array) for k, x in self.inputs.items()}))

    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        journal, trace, sources = Journal(changes), self._trace, self._sources
        program, varied = trace.jaxpr, list[int]()
        if cotangents is not None:
            sent = {k: cotangent for k, cotangent in enumerate(cotangents) if cotangent is not None}
            program, varied = self._with_gradients(tuple(sent), changes.lifted)
            sources = [*sources, *(Source(("cotangent", k), x) for k, x in sent.items())]
        with jax.enable_x64(True), jax.disable_jit(False):
            results = JaxRun(journal, self._sites).run(program, sources)
        outputs, rest = results[: len(trace.paths)], results[len(trace.paths) :]
        for path, output in zip(trace.paths, outputs, strict=True):
            journal.outputs.append(
                _returned(path, _leaked(output, journal) if trace.leaks else output)
            )
        others = [_returned((), each) for each in rest]
        if cotangents is None:
            for (name, before), after in zip(trace.state, others, strict=True):
                journal.state.append(
                    State(name, None if before is None else np.array(before), after)
                )
        else:
            journal.gradients = {sources[k].key: x for k, x in zip(varied, others, strict=True)}
        journal.carry_gradient = [True] * len(outputs)
        journal.no_gradient = "turns some of its floats into Python's or NumPy's" * trace.leaks
        return journal

    def gradients_as_written(self, cotangents: Cotangents) -> dict[Key, np.ndarray]:
        inputs = [jnp.asarray(x.array) for x in self.inputs.values()]
        trace = traced(self, dict(zip(self.inputs, map(np.asarray, inputs), strict=True)))
        sent = {k: cotangent for k, cotangent in enumerate(cotangents) if cotangent is not None}
        with self.leaving_no_trace():
            program, varied = with_gradients(trace, tuple(sent), frozenset())
        seeds = [x.astype(trace.jaxpr.outvars[k].aval.dtype) for k, x in sent.items()]
        results = AsWritten().run(program, [*(x for _, x in trace.held), *inputs, *seeds])
        # Another precision may trace other tables, so the keys go by the arrays themselves.
        keys = [*(self._key_of(*each) for each in trace.held), *(("input", k) for k in self.inputs)]
        gradients = zip(varied, results[len(trace.paths) :], strict=True)
        return {key: np.asarray(gradient) for k, gradient in gradients if (key := keys[k])}

    def _key_of(self, name: str, array: Any) -> Key | None:
        """The key of the only held source with this name and these numbers."""
        alike = [x for x in self._sources if x.name == name and x.array.shape == array.shape]
        same = [x.key for x in alike if not is_key(array) and np.array_equal(x.array, array)]
        return same[0] if len(same) == 1 else None

    @cached_property
    def _trace(self) -> FlatProgram:
        """With wide inputs if the code takes them, as JAX rounds the literals to their type."""
        try:
            with jax.enable_x64(True):
                return traced(self, {k: in_float64(x.array) for k, x in self.inputs.items()})
        except CallFailed:
            return traced(self, {k: x.array for k, x in self.inputs.items()})

    @cached_property
    def _sources(self) -> list[Source]:
        held = [Source(("held", k), x, name) for k, (name, x) in enumerate(self._trace.held)]
        return [*held, *self.inputs.values()]

    def _with_gradients(self, sent: tuple[int, ...], lifted: frozenset) -> tuple[Any, list[int]]:
        if (sent, lifted) not in self._programs:
            with self.leaving_no_trace():
                self._programs[sent, lifted] = with_gradients(self._trace, sent, lifted)
        return self._programs[sent, lifted]


def _returned(path: tuple, result: Operand) -> Output:
    array, step = result
    return Output(path, np.asarray(array), step if isinstance(step, Intermediate) else None)


def _leaked(output: Operand, journal: Journal) -> Operand:
    """An output that the trace has as a constant was worked out from the floats that left it."""
    array, step = output
    if isinstance(step, Intermediate) and step.parents:
        return output
    journal.note(unseen := Intermediate("return", Site(None), Made.UNSEEN), np.asarray(array))
    return array, unseen
