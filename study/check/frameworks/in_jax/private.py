"""All that we use of JAX and Flax that they don't promise to keep. A new release may break it."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from jax._src import source_info_util
from jax._src.lax.control_flow import loops
from jax.extend import linear_util
from jax.extend.core import ClosedJaxpr, Jaxpr, Var, jaxpr_as_fun

from study.check.running.source_lines import Frame, Place, innermost, is_users

# Primitives with a derivative rule of their own, and the parameters that hold it and the function.
_RULES = {
    "custom_vjp_call": ("bwd", "call_jaxpr"),
    "custom_jvp_call": ("jvp_jaxpr_fun", "call_jaxpr"),
}
# The files that wrap the function too, as for `custom_gradient` and `filter_custom_vjp`.
_WRAPPERS = re.compile(r"\b(custom_derivatives|_ad|lift|autodiff)\.py:")


def frames_of(equation: Any) -> Iterator[Frame]:
    """The stack at which the equation was traced, innermost first."""
    if (trace := equation.source_info.traceback) is not None:
        for code, offset in zip(*trace.raw_frames(), strict=True):
            yield code.co_filename, trace.code_addr2line(code, offset), code.co_qualname


def scan_counts(params: dict) -> tuple[int, int]:
    """How many of a scan's inputs are constants, and how many after those are carried."""
    if "ft_in" in params:  # from JAX 0.11
        constants, carried, _ = map(len, params["ft_in"].unpack())
        return constants, carried
    return params["num_consts"], params["num_carry"]


def source_of(program: Any) -> tuple[str, str]:
    """The name and the file of the function that a jaxpr was traced from."""
    source = getattr(program, "jaxpr", program).debug_info
    return source.func_name, source.func_filename or ""


def argument_names(equation: Any) -> tuple[str, ...]:
    """Those of a function with a rule of its own, as far as JAX knows them."""
    sources = (_debug_info(equation.params.get(key)) for key in ("call_jaxpr", "fwd_jaxpr_thunk"))
    return next((each.arg_names for each in sources if each and each.arg_names), ())


def custom_rule(equation: Any) -> tuple[str, Place] | None:
    """The name and the line of the equation's derivative rule, if it is not a framework's own.

    Where a library has wrapped the rule, as `defjvps` does, they are those of its function.
    """
    source = ""
    for key in _RULES.get(equation.primitive.name, ()):
        source = getattr(_debug_info(equation.params.get(key)), "func_src_info", "")
        if (found := re.fullmatch(r"(\S+) at (.*):(\d+)", source)) and is_users(found[2]):
            return found[1], Place(found[2], int(found[3]))
    return _function_inside(equation) if _WRAPPERS.search(source) else None


def _function_inside(equation: Any) -> tuple[str, Place] | None:
    """The name and a line of the user's function that the call runs, if it runs one."""
    program, caller = equation.params["call_jaxpr"], innermost(frames_of(equation))
    for inner in getattr(program, "jaxpr", program).eqns:
        if (place := innermost(frames_of(inner))) and place != caller:
            names = (name for file, line, name in frames_of(inner) if (file, line) == place)
            return next(names).rpartition(".")[2], place
    return None


def _debug_info(holder: Any) -> Any:
    return getattr(getattr(holder, "jaxpr", holder), "debug_info", None)


def as_function(equation: Any) -> Callable[..., list]:
    """One equation as a function of its inputs, with any derivative rule that it has."""
    inputs = [Var(atom.aval) for atom in equation.invars]
    outputs = [Var(atom.aval) for atom in equation.outvars]
    alone = equation.replace(invars=inputs, outvars=outputs)
    source = jax.make_jaxpr(lambda: ())().jaxpr.debug_info.with_unknown_names()
    return jaxpr_as_fun(ClosedJaxpr(Jaxpr([], inputs, outputs, [alone], alone.effects, source), []))


def with_the_rules_own_lines(equation: Any) -> Any:
    """The equation, with a backward rule whose steps don't all get the line of the call."""
    if equation.primitive.name != "custom_vjp_call" or not custom_rule(equation):
        return equation
    rule = equation.params["bwd"]

    def with_its_lines(*arguments: Any) -> Any:
        with source_info_util.user_context(None):
            source_info_util._source_info_context.context = source_info_util.new_source_info()
            return rule.call_wrapped(*arguments)

    wrapped = linear_util.wrap_init(with_its_lines, debug_info=rule.debug_info)
    return equation.replace(params=equation.params | {"bwd": wrapped})


@contextmanager
def tracer_methods(methods: dict[str, Callable[[Callable], Callable]]) -> Iterator[None]:
    """Inside a trace, each named method of its tracers is what its function makes of the usual."""
    kind = type(jnp.zeros(()))
    with ExitStack() as stack:
        for name, wrap in methods.items():
            usual = getattr(kind, name, lambda x, name=name: getattr(x.aval, name).fun(x))
            stack.enter_context(mock.patch.object(kind, name, wrap(usual), create=True))
        yield


@contextmanager
def without_jit() -> Iterator[None]:
    """Inside, every step keeps its line, and what a jitted function holds is in plain view.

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
def nnx_may_change_state() -> Iterator[None]:
    """NNX forbids that under a trace, lest tracers stay in a module. We put every module back."""
    with ExitStack() as stack:
        if tracers := sys.modules.get("flax.nnx.tracers"):
            stack.enter_context(mock.patch.object(tracers.TraceState, "is_valid", lambda _: True))
        yield
