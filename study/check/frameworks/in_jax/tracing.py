"""A JAX function as a jaxpr, even if it branches in Python on a value.

At the first such question the trace ends, and what there is of it is run for the answer. The next
trace gets that answer, and goes on to the next question.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr

from study.check.frameworks.in_jax import private
from study.check.running.source_lines import is_users
from study.errors import CallFailed

MOST_QUESTIONS = 100  # each costs another trace

# The methods by which Python asks for a tracer's value, each with what it makes of an array.
DECISIONS: dict[str, Callable] = {"__bool__": bool, "__int__": int, "__index__": int}
CONVERSIONS: dict[str, Callable] = DECISIONS | {
    **{"__float__": float, "__array__": np.array},
    **{"item": np.ndarray.item, "tolist": np.ndarray.tolist},
}


class Trace(NamedTuple):
    """A jaxpr of the user's function, or of as much of it as has been followed."""

    closed: ClosedJaxpr
    is_whole: bool  # or else its one result is what the function asked for next
    leaks: bool  # floats went to Python, and not straight out as results


class _Unanswered(BaseException):
    """Ends a trace at a tracer whose value the code wants. No `except Exception` must catch it."""


def trace(
    function: Callable[..., list],
    inputs: Sequence[Any],
    questions: dict[str, Callable],
    answers: Sequence[np.ndarray] = (),
) -> Trace:
    """The function at inputs of these types, up to the first of its `questions` with no answer."""
    thread, given = threading.get_ident(), list[tuple[Any, Any]]()  # each answer, and its tracer
    found = {"is_whole": False, "leaks": False}

    def answering(convert: Callable, usual: Callable) -> Callable:
        def method(tracer: Any, *args: Any, **kwargs: Any) -> Any:
            # JAX's own code asks too, to find out whether it is being traced.
            if threading.get_ident() != thread or not is_users(sys._getframe(1).f_code.co_filename):
                return usual(tracer, *args, **kwargs)
            if len(given) == len(answers):
                raise _Unanswered(tracer)
            given.append((convert(answers[len(given)]), tracer))
            return given[-1][0]

        return method

    def flat(*arrays: Any) -> list:
        methods: dict = {name: partial(answering, convert) for name, convert in questions.items()}
        try:
            with private.tracer_methods(methods) if methods else nullcontext():
                outputs = function(*arrays)
        except _Unanswered as question:
            return [question.args[0]]
        # A result that is just an answer of ours is the tracer that it stood for.
        tracers = {id(answer): tracer for answer, tracer in given if not isinstance(answer, int)}
        results = [tracers.get(id(output), output) for output in outputs]
        floats = {id(tracer) for _, tracer in given if jnp.issubdtype(tracer.dtype, jnp.inexact)}
        found.update(is_whole=True, leaks=not floats <= set(map(id, results)))
        return results

    try:
        return Trace(jax.make_jaxpr(flat)(*inputs), **found)
    finally:
        given.clear()


def traced_whole(
    traced: Callable[[tuple], Trace],
    run: Callable[[ClosedJaxpr], Sequence[Any]],
    around: Callable[[], AbstractContextManager] = nullcontext,
) -> Trace:
    """The trace along the branches that the function takes. `run` evaluates a part of it.

    `traced` gives the trace for some answers, and each call of it is made inside `around`.
    """
    answers: tuple = ()
    while len(answers) <= MOST_QUESTIONS:
        with around():
            found = traced(answers)
        if found.is_whole:
            return found
        answers = (*answers, np.asarray(run(found.closed)[0]))
    raise CallFailed(f"it turns JAX's arrays into Python's numbers over {MOST_QUESTIONS} times")
