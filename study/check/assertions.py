"""The checker in one line, for a test suite or a notebook."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from study.check.gradients.call import Options
from study.check.gradients.least_squares.loss import named
from study.check.infer.choice import verdict_for
from study.check.infer.request import Request, Wrt
from study.check.infer.roles import parameters, signed
from study.check.running import progress
from study.check.running.state import ONE_AT_A_TIME
from study.check.verdict import Verdict
from study.errors import own_faults_admitted
from study.host.device import prepare

if TYPE_CHECKING:
    from study.check.ports.verdict import PortVerdict


def assert_gradient(
    function: Callable,
    *args: Any,
    loss: str | Callable | None = None,
    wrt: Wrt = None,
    dtype: str | None = None,
    device: str = "cpu",
    rtol: float = 0,
    order: int = 1,
) -> Verdict:
    """Raise AssertionError, with the reason, unless `function(*args)` is the gradient of `loss`.

    Each may be in NumPy, JAX or PyTorch. Where `loss` returns a vector, `function` may be its
    Jacobian. `wrt` gives the arguments that the gradient is by, as names, positions or parts such
    as "params['W']"; by default results go to arguments by their keys and shapes. Without `args`,
    the usual names w, X and y get inputs of ours. `loss` may also be "half-mean" (the default),
    "mean" or "sum" of the squared residuals. `rtol` is for a gradient that is approximate on
    purpose. Raises ValueError if the functions can't be understood.
    """
    __tracebackhide__ = True
    prepare(device)
    own, convention = (None, named(loss)) if isinstance(loss, str) else (loss, None)
    options = Options(order, rtol, dtype)
    request = Request(function, own, convention=convention, options=options, device=device)
    return _asserted(_on(request, args, wrt) if args else request)


def assert_autodiff(
    function: Callable, *args: Any, wrt: Wrt = None, rtol: float = 0, order: int = 1
) -> Verdict:
    """Raise AssertionError, with the reason, unless autodiff of `function(*args)` is right.

    That is by the tensors that require a gradient, or else by every float that can have one,
    and by every parameter of a module that the function uses. Hand-written forward rules are
    checked too, and with `order=2` second derivatives. `rtol` is for a rule that is approximate on
    purpose. Raises ValueError if the function can't be understood.
    """
    __tracebackhide__ = True
    if len(args) == 1 and type(args[0]) is tuple and _needs_several(function):  # as gradcheck has
        args = args[0]
    request = Request(None, function, only_autodiff=True, options=Options(order, rtol))
    return _asserted(_on(request, args, wrt))


def assert_same(
    first: Callable, second: Callable, *args: Any, gradients: bool = True, rtol: float = 0
) -> "PortVerdict":
    """Raise AssertionError, with the lines where they part, unless the two are the same at `args`.

    Each is a function or a module in NumPy, JAX or PyTorch, with its own weights in its own layout,
    and gets `args` as its own arrays. If the values agree, so must the `gradients` by the inputs
    and the weights. `rtol` accepts a gap of that share of a result's size. What could not be
    compared is a warning. Raises ValueError for code that is random or can't be followed.
    """
    __tracebackhide__ = True
    from study.check.ports.compare import compare

    with own_faults_admitted(), ONE_AT_A_TIME:
        verdict = compare(first, second, *args, gradients=gradients, rtol=rtol)
    return verdict.asserted()


def _asserted(request: Request) -> Verdict:
    __tracebackhide__ = True
    with progress.shown(sys.stderr):
        verdict = verdict_for(request)
    return verdict.asserted()


def _needs_several(function: Callable) -> bool:
    return sum(p.default is p.empty for p in parameters(signed(function), usual=False)) != 1


def _on(request: Request, args: tuple, wrt: Wrt) -> Request:
    every = parameters(signed(request.functions[0]), usual=False)
    known = [p.name for p in every if p.kind is not p.KEYWORD_ONLY]
    names = [known[k] if k < len(known) else f"args[{k}]" for k in range(len(args))]
    return replace(request, arguments=dict(zip(names, args, strict=True)), positional=True).by(wrt)
