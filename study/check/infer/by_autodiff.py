"""The explicit call for a check of autodiff: all that was handed over, but for a target."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from study.check import modes
from study.check.call import Call
from study.check.frameworks import Library
from study.check.infer.attempts import Attempt
from study.check.infer.example import Example, device_of
from study.check.infer.request import Request
from study.check.infer.results import parts_of
from study.check.infer.roles import Role
from study.check.program import Program
from study.check.state import Surroundings
from study.check.trees import is_float, part, to_array
from study.errors import BadInput, CallFailed
from study.text import printable

ONLY_LETTERS = ("y", "t")  # which may as well be a second operand, or a time


def call_of(request: Request, attempt: Attempt, around: Surroundings) -> Call:
    loss, example = attempt.last, attempt.example
    wanted = [k for k in parts_of(loss.result) if is_float(to_array(part(loss.result, k), False))]
    asked_for = _asked_for(attempt)
    varied = sorted(k for k in asked_for or _by_default(attempt) if np.size(example.values[k]))
    example = example.varying(varied)
    description = f"Checked {loss.library.value}'s autodiff of {loss.caller.name}"
    call = Call(
        example.names,
        example.values,
        loss.program(around, varied, wanted),
        None,
        options=request.options,
        example=example.name,
        description=f"{description} with {example.described()}.",
    )
    if wanted and loss.library is Library.TORCH:
        call = _with_tensors_reached(call, example, add_parameters=request.wrt is None)
    elif wanted and around.jax_modules and request.wrt is None:
        from study.check.infer.jax_modules import with_weights_reached

        call = with_weights_reached(call)
    if not (wanted and call.function.varied):
        raise BadInput(f"{loss.caller.name} must take and return arrays of floats.")
    if not asked_for:
        call = _without_fixed(call, [k for k in varied if example.role(k) is Role.TARGET])
    floats = (k for k, x in enumerate(call.values) if is_float(x) or isinstance(x, float | complex))
    held = [call.names[k] for k in floats if k not in call.function.varied]
    return replace(call, held_still=(*held, *call.held_still))


def _asked_for(attempt: Attempt) -> list[int]:
    """By `wrt`, or by `requires_grad`."""
    example = attempt.example
    if attempt.wrt is not None:
        return example.floats(attempt.wrt)
    return [k for k, x in enumerate(example.originals) if getattr(x, "requires_grad", False)]


def _by_default(attempt: Attempt) -> list[int]:
    """Every array of floats. Labels stay as they are, and in PyTorch so does any clear target."""
    example = attempt.example
    has_model = any(role in (Role.WEIGHTS, Role.PREDICTION) for role in example.roles.values())

    def is_target(k: int) -> bool:
        if example.role(k) is not Role.TARGET:
            return False
        value, is_clear = example.values[k], has_model or example.paths[k][0] not in ONLY_LETTERS
        are_labels = np.isin(value, (-1, 0, 1)).all()
        return bool(are_labels or (is_clear and attempt.last.library is Library.TORCH))

    arrays = [k for k in example.floats() if is_float(example.values[k])]
    return [k for k in arrays if not is_target(k)] or arrays


def _varying(call: Call, varied: Sequence[int]) -> Call:
    return replace(call, function=replace(call.function, varied=tuple(sorted(varied))))


def _without_fixed(call: Call, targets: list[int]) -> Call:
    """Holds still what we chose to vary and autodiff won't: a target, or a loss's class weights."""

    def slopes(varied: Sequence[int]) -> np.ndarray | None:
        claim = modes.first_order(_varying(call, varied))
        try:
            return claim.received(claim.start)
        except CallFailed:
            return None

    varied = list(call.function.varied)
    for k in targets if len(targets) < len(varied) else ():
        if (found := slopes([k])) is None or not found.any():
            varied.remove(k)
    chosen = [k for k in varied if k not in call.function.held]
    if (
        call.function.library is Library.TORCH
        and len(varied) > 1
        and chosen
        and not _can_track(_varying(call, varied))
    ):
        refused = [k for k in chosen if not _can_track(_varying(call, [k]))]
        varied = [k for k in varied if k not in refused] or varied
    return _varying(call, varied)


def _can_track(call: Call) -> bool:
    """PyTorch refuses already in the forward pass where it has no derivative."""
    from study.check.frameworks.torch_autodiff import tracking

    try:
        tracking(call.function).run(call.values)
    except CallFailed:
        return False
    finally:
        call.function.surroundings.put_back()
    return True


def _with_tensors_reached(call: Call, example: Example, add_parameters: bool) -> Call:
    """Every parameter that the run uses becomes a value, whatever holds it.

    Results that their own maker has marked as not differentiable are left out.
    """
    from torch.nn import Parameter

    from study.check.frameworks import torch_autodiff

    function, around = call.function, call.function.surroundings
    usage, outputs = torch_autodiff.Usage(), _tracked_results(call.function, call.values)
    in_graph = {id(x): x for x in torch_autodiff.leaves_of(outputs) if isinstance(x, Parameter)}
    named = {id(tensor): (name, tensor) for name, tensor in around.parameters}
    if named.keys() - in_graph.keys() or not all(y.requires_grad for y in outputs):
        outputs = _tracked_results(function, call.values, usage)
    counted = [k for k, y in enumerate(outputs) if not usage.is_marked_fixed(y)]
    unnamed = [x for key, x in in_graph.items() if key not in named]
    used = [each for key, each in named.items() if key in in_graph or usage.has_read(each[1])]
    used += [(f"parameter {k} of shape {tuple(x.shape)}", x) for k, x in enumerate(unnamed)]

    # An argument that the function also reaches by another way must change there too.
    reached = around.tensors.keys() | in_graph.keys()
    held = {
        k: x for k, x in enumerate(example.originals) if id(x) in reached and k in function.varied
    }
    held = {k: x for k, x in held.items() if x.requires_grad and x.is_leaf}
    names, values, still = list(call.names), list(call.values), []
    for name, tensor in (each for each in used if not any(each[1] is x for x in held.values())):
        if add_parameters and tensor.requires_grad and tensor.numel():
            device_of(tensor)
            held[len(values)] = tensor
            names.append(printable(name) + "'" * (name in names))
            values.append(to_array(tensor, copy=False))
        else:
            still.append(printable(name))

    def counted_results(arguments: list) -> list:
        results = function.call(arguments)
        return [results[k] for k in counted]

    varied = tuple(sorted({*function.varied, *held}))
    program = function.calling(counted_results, varied=varied, held=held)
    return replace(call, names=names, values=values, function=program, held_still=tuple(still))


def _tracked_results(function: Program, values: list[Any], usage: Any = None) -> list:
    from study.check.frameworks.torch_autodiff import forward, tracking

    for program in (tracking(function), function):  # it may refuse to track what we chose
        try:
            with program.entered(values) as given, usage.watching() if usage else nullcontext():
                return forward(program, given)
        except CallFailed as error:
            failure = error
        finally:
            function.surroundings.put_back()
    raise BadInput(f"It failed when called with tensors: {failure}.") from failure.__cause__
