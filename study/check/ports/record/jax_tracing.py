"""A JAX function as a flat list of equations, forward and with its gradients."""

import gc
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import source_info_util
from jax._src.lax.control_flow import loops
from jax.extend import linear_util
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from study.check.frameworks.in_jax.widening import widened
from study.check.ports.record.jax_steps import is_key, site_of_equation
from study.check.ports.record.side import Side, returned_arrays
from study.check.ports.record.sites import call_users_code
from study.check.running.source_lines import is_users
from study.errors import CannotWiden

_MOST_QUESTIONS = 100  # each costs another trace
_QUESTIONS: dict[str, Callable] = {
    **{"__bool__": bool, "__int__": int, "__index__": int, "__float__": float},
    **{"__array__": np.array, "item": np.ndarray.item, "tolist": np.ndarray.tolist},
}


@dataclass(frozen=True)
class FlatProgram:
    """A program whose arguments are the function's held arrays and then its inputs."""

    jaxpr: Any
    held: list[tuple[str, Any]]  # each with its name
    paths: list[tuple]  # of its outputs
    state: list[tuple[str, Any]]  # what follows those among its results: a name, and what it was
    is_x64: bool
    leaks: bool  # floats went to Python, and not straight out as results


class _Unanswered(BaseException):
    """Ends a trace at a tracer whose value the code wants. No `except Exception` must catch it."""


class _Oracle:
    """Lets traced code branch on a value or turn one into NumPy's, as it can when it runs eagerly.

    At the first such question the trace ends, and what there is of it is run for the answer. The
    next trace gets that answer, and goes on to the next question.
    """

    def __init__(self) -> None:
        self.answers: list[np.ndarray] = []
        self.given: list[tuple[Any, Any]] = []  # in this trace: what it got, and for which tracer

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.given, thread = [], threading.get_ident()

        def method(usual: Callable, convert: Callable) -> Callable:
            def answer(tracer: Any, *args: Any, **kwargs: Any) -> Any:
                # JAX's own code asks too, to find out whether it is being traced.
                if threading.get_ident() != thread or not is_users(
                    sys._getframe(1).f_code.co_filename
                ):
                    return usual(tracer, *args, **kwargs)
                if len(self.given) == len(self.answers):
                    raise _Unanswered(tracer)
                self.given.append((convert(self.answers[len(self.given)]), tracer))
                return self.given[-1][0]

            return answer

        with ExitStack() as stack:
            kind = type(jnp.zeros(()))  # of tracer
            for name, convert in _QUESTIONS.items():
                usual = getattr(kind, name, lambda x, name=name: getattr(x.aval, name).fun(x))
                stack.enter_context(
                    mock.patch.object(kind, name, method(usual, convert), create=True)
                )
            yield

    def tracer_of(self, output: Any) -> Any:
        """A result that is just an answer of ours is the tracer that it stood for."""
        floats = [pair for pair in self.given if not isinstance(pair[0], int)]
        return next((tracer for answer, tracer in floats if answer is output), output)


def traced(side: Side, inputs: dict[int, np.ndarray]) -> FlatProgram:
    oracle, paths, state, leaks = _Oracle(), list[tuple](), list[tuple[str, Any]](), [False]

    def flat(*arrays: Any) -> list:
        try:
            with oracle.listening():
                outputs = returned_arrays(side.call(dict(zip(inputs, arrays, strict=True))))
        except _Unanswered as question:
            return [question.args[0]]
        paths.extend(path for path, _ in outputs)
        results = [oracle.tracer_of(output) for _, output in outputs]
        floats = [x for _, x in oracle.given if jnp.issubdtype(x.dtype, jnp.inexact)]
        leaks[0] = not {*map(id, floats)} <= {*map(id, results)}
        oracle.given = []
        assigned = [each for each in side.assigned() if isinstance(each[2], jax.Array)]
        state.extend((name, before) for name, before, _ in assigned)
        return [*results, *(after for *_, after in assigned)]

    while not paths:
        with side.leaving_no_trace(), _without_jit(), _nnx_may_change_state():
            closed = jax.make_jaxpr(lambda *arrays: flat(*arrays))(*map(_type_of, inputs.values()))
        if not paths:
            if len(oracle.answers) == _MOST_QUESTIONS:
                raise CannotWiden(
                    f"it turns JAX's arrays into Python's numbers over {_MOST_QUESTIONS} times"
                )
            oracle.answers.append(np.asarray(widened(closed)(*inputs.values())[0]))
    jaxpr = closed.jaxpr.replace(
        constvars=[], invars=[*closed.jaxpr.constvars, *closed.jaxpr.invars]
    )
    held = [(side.around.name_of(each), _own_array(each)) for each in closed.consts]
    doubles = [
        weakref.ref(x) for x in closed.consts if isinstance(x, np.ndarray) and x.itemsize >= 8
    ]
    del closed
    _forget(doubles)
    return FlatProgram(jaxpr, held, paths, state, jax.enable_x64.value, leaks[0])


def with_gradients(
    trace: FlatProgram, sent: Sequence[int], lifted: frozenset
) -> tuple[Any, list[int]]:
    """A program that also takes a gradient for each output in `sent`, and gives gradients too.

    The second result says which of its arguments those are by.
    """
    jaxpr = trace.jaxpr
    edited = jaxpr.replace(eqns=[_for_gradient(each, lifted) for each in jaxpr.eqns])
    function, count = jaxpr_as_fun(ClosedJaxpr(edited, [])), len(jaxpr.invars)
    avals = [each.aval for each in [*jaxpr.invars, *(jaxpr.outvars[k] for k in sent)]]
    varied = [k for k in range(count) if jnp.issubdtype(avals[k].dtype, jnp.floating)]

    def both(*arrays: Any) -> list:
        def forward(floats: dict[int, Any]) -> tuple[list, list]:
            outputs = function(*(floats.get(k, arrays[k]) for k in range(count)))
            return [outputs[k] for k in sent], outputs[: len(trace.paths)]

        _, pull, outputs = jax.vjp(forward, {k: arrays[k] for k in varied}, has_aux=True)
        (gradients,) = pull(list(arrays[count:]))
        return [*outputs, *(gradients[k] for k in varied)]

    with jax.enable_x64(trace.is_x64), _without_jit():
        program = jax.make_jaxpr(lambda *arrays: call_users_code(both, arrays))
        return program(*map(_type_of, avals)), varied


def _for_gradient(equation: Any, lifted: frozenset) -> Any:
    """The equation without its stop, if that is lifted; or with a rule that keeps its own lines."""
    name = equation.primitive.name
    if name == "stop_gradient" and site_of_equation(equation).place in lifted:
        return equation.replace(primitive=jax.lax.copy_p)
    rule = equation.params["bwd"] if name == "custom_vjp_call" else None
    if rule is None or not is_users(rule.debug_info.func_filename or "<frozen"):
        return equation

    def with_its_lines(*arguments: Any) -> Any:
        with source_info_util.user_context(None):  # JAX would put the call's line on every step
            source_info_util._source_info_context.context = source_info_util.new_source_info()
            return rule.call_wrapped(*arguments)

    wrapped = linear_util.wrap_init(with_its_lines, debug_info=rule.debug_info)
    return equation.replace(params=equation.params | {"bwd": wrapped})


def _type_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def _own_array(constant: Any) -> Any:
    if is_key(constant):
        return constant
    is_double = isinstance(constant, np.ndarray) and constant.itemsize >= 8
    return np.array(constant) if is_double else np.asarray(constant)


def _forget(doubles: list[weakref.ref]) -> None:
    """JAX reuses its view of a NumPy array for as long as that lives, in 32-bit mode too.

    So one of 64 bits that outlived our trace would break the user's next call.
    """
    for release in (gc.collect, jax.clear_caches) if jax.enable_x64.value else ():
        if any(each() is not None for each in doubles):
            release()


@contextmanager
def _without_jit() -> Iterator[None]:
    """Every step then keeps its line, and what a jitted function holds is in plain view.

    JAX would also unroll each scan, at a cost that grows with the square of its length. So its
    loops alone are told that jit is still on.
    """
    with ExitStack() as stack:
        stack.enter_context(jax.disable_jit())
        if config := getattr(loops, "config", None):
            seen = SimpleNamespace(**vars(config) | {"disable_jit": SimpleNamespace(value=False)})
            stack.enter_context(mock.patch.object(loops, "config", seen))
        yield


@contextmanager
def _nnx_may_change_state() -> Iterator[None]:
    """NNX forbids it under a trace, lest tracers stay in a module. We put every module back."""
    with ExitStack() as stack:
        if tracers := sys.modules.get("flax.nnx.tracers"):
            stack.enter_context(mock.patch.object(tracers.TraceState, "is_valid", lambda _: True))
        yield
