"""JAX, as the checker and the study run it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from study.check.exact.cells import Cells
from study.check.frameworks.framework import Framework, Variant
from study.check.frameworks.in_jax.interpreter import CONTROL_FLOW, all_equations
from study.check.frameworks.in_jax.limiting import Limiting
from study.check.frameworks.in_jax.tracing import DECISIONS, Trace, trace, traced_whole
from study.check.frameworks.in_jax.widening import Widening
from study.check.frameworks.in_numpy.conversions import conversions_caught
from study.check.running.caller import call_users_code
from study.check.running.loop_limit import rounds_allowed
from study.check.running.trees import is_float
from study.errors import BadInput, CallFailed, Unreplayable

if TYPE_CHECKING:
    from study.check.exact.tape import Tape
    from study.check.frameworks.autodiff import Autodiff
    from study.check.frameworks.program import Program


@contextmanager
def _precision() -> Iterator[None]:
    """Left alone, JAX turns float64 into float32 and, on a GPU, float32 products into TF32."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


def _array(values: np.ndarray, device: str) -> jax.Array:
    """Floats keep their dtype, whatever JAX would make of them. Whole numbers are as JAX likes."""
    try:
        found = jax.devices(device)[0]
    except (RuntimeError, AssertionError) as error:  # the second, if no listed platform starts
        setting = jax.config.values["jax_platforms"]
        cure = f"JAX_PLATFORMS is {setting}: unset it." if setting else "Install jax[cuda13]."
        raise BadInput(f"JAX can't use the {device} device. {cure}") from error
    with jax.enable_x64(True) if is_float(values) else nullcontext():
        return jax.device_put(values, found)


def _types(values: Sequence[Any]) -> tuple:
    """The points of one check differ in their floats alone, so they share one trace."""
    return tuple((x.shape, x.dtype) if is_float(x) else id(x) for x in values)


def _in_double(values: Sequence[Any]) -> bool:
    doubles = (is_float(x) and x.dtype in (float, complex) for x in values)
    return jax.enable_x64.value or any(doubles)


def _trace(program: "Program", values: Sequence[Any], answers: tuple | None) -> Trace:
    """The program as a function of its arrays of floats, given the `answers` to its decisions.

    With None it may make no decision. Otherwise it may also call `float` on its result.
    """
    key = _types(values), None if answers is None else tuple(each.tobytes() for each in answers)
    if key not in program.traces:
        floats = {k: value for k, value in enumerate(values) if is_float(value)}
        patches = (
            nullcontext() if answers is None else conversions_caught(program.surroundings.functions)
        )
        with program.entered(values) as rest, jax.enable_x64(_in_double(values)), patches:

            def of_floats(*arrays: Any) -> list:
                new = dict(zip(floats, arrays, strict=True))
                return program([new.get(k, value) for k, value in enumerate(rest)])

            questions = {} if answers is None else DECISIONS
            try:
                found: Any = trace(of_floats, [*floats.values()], questions, answers or ())
            except CallFailed as failure:
                found = failure
        program.traces[key] = found, values  # which are kept, so that no id is used again
    if isinstance(found := program.traces[key][0], CallFailed):
        raise found
    return found


def traced(program: "Program", values: Sequence[Any]) -> ClosedJaxpr:
    """The jaxpr that holds at all values of these types. Raises CallFailed if there is none."""
    return _trace(program, values, None).closed


def traced_at(
    program: "Program", values: Sequence[Any], run: Callable | None = None
) -> ClosedJaxpr:
    """The jaxpr along the branches that these values take, as `run` or else JAX decides them."""

    def for_real(closed: ClosedJaxpr) -> list:
        with jax.enable_x64(_in_double(values)):
            return jaxpr_as_fun(closed)(*filter(is_float, values))

    with suppress(CallFailed):
        return traced(program, values)
    found = traced_whole(partial(_trace, program, values), run or for_real)
    if found.leaks:
        raise CallFailed("it turns one of JAX's floats into Python's")
    return found.closed


def _compiled(program: "Program", values: Sequence[Any]) -> Callable | None:
    """One compilation serves every point, where each of JAX's loops would compile at each call."""
    written_for = program.written_for or values
    key = _types(written_for), bool(program.written_for)
    if key not in program.traces:
        program.traces[key] = None
        with suppress(CallFailed):  # it branches on a value
            closed = traced(program, written_for)
            handler = Widening if program.written_for else Limiting
            program.traces[key] = jax.jit(lambda rounds, *x: handler(rounds).run(closed, x))
    return program.traces[key]


def _has_control_flow(program: "Program", values: Sequence[Any]) -> bool:
    key = _types(values), "control flow"
    if key not in program.traces:
        program.traces[key] = False
        with suppress(CallFailed):
            names = {each.primitive.name for each in all_equations(traced(program, values))}
            program.traces[key] = not names.isdisjoint(CONTROL_FLOW)
    return program.traces[key]


def _run(program: "Program", values: Sequence[Any], own: bool) -> list:
    is_ours = program.compiles or bool(program.written_for)
    if (is_ours or _has_control_flow(program, values)) and (compiled := _compiled(program, values)):
        device = jax.devices(program.arrays.device)[0]
        with (
            jax.enable_x64(_in_double(values) or bool(program.written_for)),
            jax.default_device(device),
        ):
            given = np.int32(rounds_allowed()), *filter(is_float, values)
            # Some of JAX's refusals come only when it compiles or runs.
            return call_users_code(lambda: jax.block_until_ready(compiled(*given)))
    wide = jax.enable_x64(_in_double(values)) if is_ours else nullcontext()
    with wide, program.entered(values, own) as arguments:
        return program(arguments)


def _replay(program: "Program", tape: "Tape", values: Sequence[Any], cells: list) -> list:
    from study.check.frameworks.in_jax.replay import Replaying

    def replayed(closed: ClosedJaxpr) -> list:
        return Replaying(tape).run(closed, [each for each in cells if each is not None])

    def decided(closed: ClosedJaxpr) -> list:
        if isinstance((found := replayed(closed))[0], Cells):
            raise Unreplayable(f"{tape.operation} gives a float that Python then asks for")
        return found

    return replayed(traced_at(program, values, decided))


def _autodiff() -> "Autodiff":
    from study.check.frameworks.in_jax.autodiff import JaxAutodiff

    return JaxAutodiff()


def _repeat(step: Callable, times: int) -> Callable:
    return jax.jit(lambda w, *args: jax.lax.fori_loop(0, times, lambda _, w: step(w, *args), w))


def _jitted(derivative: Callable) -> Callable:
    return lambda loss: (jax.jit(loss), jax.jit(derivative(loss)))


JAX = Framework(
    name="JAX",
    array=_array,
    run=_run,
    replay=_replay,
    autodiff=_autodiff,
    rounds_doubles=lambda: not jax.enable_x64.value,
    has_strides=False,
    parameter=np.asarray,  # jit takes in a new w several times quicker than device_put does
    wait=lambda result: result.block_until_ready(),
    precision=_precision,
    full_precision='jax.config.update("jax_default_matmul_precision", "highest")',
    compile=jax.jit,
    repeat=_repeat,
    variants=(
        Variant("grad", "jax.grad(loss)", lambda loss: (loss, jax.grad(loss))),
        Variant("jit(grad)", "jax.jit(jax.grad(loss))", _jitted(jax.grad)),
        Variant("jit(jacfwd)", "jax.jit(jax.jacfwd(loss))", _jitted(jax.jacfwd), forward_mode=True),
    ),
)
