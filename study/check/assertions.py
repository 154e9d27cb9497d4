"""The checker in one line, for a test suite or a notebook."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from study.check.infer.binding import Example, library_among
from study.check.infer.checks import check
from study.check.infer.roles import parameters, roles
from study.check.infer.ways import Request
from study.check.least_squares.loss import named
from study.check.trace.program import Library
from study.check.trees import is_float, leaves
from study.check.verdict import Verdict
from study.errors import BadInput
from study.host.device import prepare

Wrt = int | str | Sequence[int | str] | None


def assert_gradient(
    function: Callable,
    *args: Any,
    loss: str | Callable | None = None,
    wrt: Wrt = None,
    dtype: str | None = None,
    device: str = "cpu",
) -> Verdict:
    """Raise AssertionError, with the reason, unless `function(*args)` is the gradient of `loss`.

    Each may be in NumPy, JAX or PyTorch. `wrt` gives the arguments that the gradient is by, as
    names or positions; by default results go to the arguments of their shape. Without `args`, the
    usual names w, X and y get inputs of ours. `loss` may also be "half-mean" (the default), "mean"
    or "sum" of the squared residuals. Raises ValueError if the functions can't be understood.
    """
    __tracebackhide__ = True
    if dtype not in (None, "float64", "float32", "bfloat16"):
        raise BadInput(f"The dtype must be bfloat16, float64 or float32, not {dtype!r}.")
    prepare(device)
    own, convention = (None, named(loss)) if isinstance(loss, str) else (loss, None)
    request = Request(function, own, convention=convention, dtype=dtype, device=device)
    return _asserted(_on(request, args, wrt) if args else request)


def assert_autodiff(function: Callable, *args: Any, wrt: Wrt = None) -> Verdict:
    """Raise AssertionError, with the reason, unless autodiff of `function(*args)` is right.

    In PyTorch that is by the tensors that require a gradient and by any module's parameters; in
    JAX, by every array of floats. Raises ValueError if the function can't be understood.
    """
    __tracebackhide__ = True
    if len(args) == 1 and type(args[0]) is tuple and _needs_several(function):  # as gradcheck has
        args = args[0]
    request = _on(Request(None, function, autodiff=True), args, wrt)
    if "torch" in sys.modules:
        request = _with_modules(request, args)
    assert request.example is not None
    if wrt is None and request.varied is None and request.given is not Library.TORCH:
        floats = sorted(request.example.floats(None))
        arrays = [k for k in floats if is_float(request.example.values[k])]
        request = replace(request, varied=arrays or floats)
    return _asserted(request)


def _asserted(request: Request) -> Verdict:
    __tracebackhide__ = True
    verdict = check(request)
    if not verdict.passed:
        raise AssertionError(str(verdict))
    return verdict


def _needs_several(function: Callable) -> bool:
    return sum(p.default is p.empty for p in parameters(_signed(function), usual=False)) != 1


def _signed(function: Callable) -> Callable:
    """What has the names of its arguments."""
    owner: Any = getattr(function, "__self__", None)
    if getattr(function, "__name__", "") == "apply" and hasattr(owner, "forward"):
        takes_context = next(iter(inspect.signature(owner.forward).parameters), "") in (
            "ctx",
            "context",
        )
        return partial(owner.forward, None) if takes_context else owner.forward
    return getattr(function, "forward", function)


def _on(request: Request, args: tuple, wrt: Wrt) -> Request:
    first = _signed(request.functions[0])
    known = [p.name for p in parameters(first, usual=False)]
    names = [known[k] if k < len(known) else f"argument {k}" for k in range(len(args))]
    chosen = None
    if wrt is not None:
        by_key: dict[int | str, str] = dict(enumerate(names)) | {name: name for name in names}
        keys = [wrt] if isinstance(wrt, int | str) else list(wrt)
        if not keys or not set(keys) <= by_key.keys():
            raise BadInput(f"wrt must name or number some of ({', '.join(names)}), not {wrt!r}.")
        chosen = [by_key[key] for key in keys]
    found = [leaf for _, leaf in leaves(args)]
    own = {name: role for name, role in roles(first).items() if name in names}
    example = Example.of(dict(zip(names, args, strict=True)), None if request.loss else own)
    on_gpu = any(str(getattr(leaf, "device", "")).startswith("cuda") for leaf in found)
    device = "cuda" if on_gpu else request.device
    return replace(
        request,
        example=example,
        positional=True,
        wrt=chosen,
        given=library_among(args),
        device=device,
    )


def _with_modules(request: Request, args: tuple) -> Request:
    """A module's parameters become arguments. The module and its buffers stay as they are."""
    import torch

    function, example = request.loss, request.example
    assert function is not None and example is not None
    found = [leaf for _, leaf in leaves(args)]
    tracked = [getattr(leaf, "requires_grad", False) for leaf in found]
    owners = [function, getattr(function, "__self__", None), *found]
    modules = torch.nn.ModuleList([x for x in owners if isinstance(x, torch.nn.Module)])
    if weights := dict(modules.named_parameters()):
        modules.forward = partial(function)

        def call(*values: Any) -> Any:
            buffers = {name: buffer.clone() for name, buffer in modules.named_buffers()}
            given = dict(zip(weights, values[len(args) :], strict=True))
            return torch.func.functional_call(modules, given | buffers, values[: len(args)])

        call.__name__ = getattr(function, "__name__", type(function).__name__)
        shown = {
            name.removeprefix("0.") if len(modules) == 1 else name: p for name, p in weights.items()
        }
        labelled = {name + "'" * (name in example.arguments): p for name, p in shown.items()}
        example = Example.of(example.arguments | labelled)
        request = replace(request, loss=call, example=example, given=Library.TORCH)
        tracked += [parameter.requires_grad for parameter in weights.values()]
    if request.wrt or not any(tracked) or len(tracked) != len(example.values):
        return request
    return replace(request, varied=[k for k, is_tracked in enumerate(tracked) if is_tracked])
