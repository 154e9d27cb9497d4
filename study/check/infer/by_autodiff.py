"""The explicit call for a check of autodiff: all that was handed over, but for a target."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from study.check import modes
from study.check.call import Call
from study.check.frameworks import Library
from study.check.infer.attempts import Attempt
from study.check.infer.example import refuse_unusable
from study.check.infer.request import Request
from study.check.infer.results import parts_of, refuse_opaque
from study.check.infer.roles import Role
from study.check.state import Surroundings
from study.check.trees import is_float, part, to_array
from study.errors import BadInput, CallFailed

ONLY_LETTERS = ("y", "t")  # which may as well be a second operand, or a time


def call_of(request: Request, attempt: Attempt, around: Surroundings) -> Call:
    loss, example = attempt.last, attempt.example
    refuse_opaque(loss.result)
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
        from study.check.infer.torch_tensors import with_tensors_reached

        call = with_tensors_reached(call, example.originals, vary_them=request.wrt is None)
    elif wanted and around.jax_modules:
        from study.check.infer.jax_modules import with_weights_reached

        call = with_weights_reached(call, example.originals, vary_them=request.wrt is None)
    if not (wanted and call.function.varied):
        for value in example.originals:
            refuse_unusable(value)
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
    """Every array of floats but labels, masks, running statistics and, in PyTorch, any target."""
    example = attempt.example
    has_model = any(role in (Role.WEIGHTS, Role.PREDICTION) for role in example.roles.values())
    statistics = set()
    if sys.modules.keys() & {"flax", "equinox"}:
        from study.check.infer.jax_modules import statistics_in

        statistics = statistics_in(example.arguments)

    def stays_still(k: int) -> bool:
        name, value, is_target = (
            example.paths[k][0],
            example.values[k],
            example.role(k) is Role.TARGET,
        )
        if (is_target or "mask" in name.lower()) and np.isin(value, (-1, 0, 1)).all():
            return True
        is_clear_target = is_target and (has_model or name not in ONLY_LETTERS)
        return id(value) in statistics or (
            is_clear_target and attempt.last.library is Library.TORCH
        )

    arrays = [k for k in example.floats() if is_float(example.values[k])]
    return [k for k in arrays if not stays_still(k)] or arrays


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
    if call.function.library is Library.TORCH and len(varied) > 1 and slopes(varied) is None:
        from study.check.infer.torch_tensors import can_track

        chosen = [k for k in varied if k not in call.function.held]
        refused = [k for k in chosen if not can_track(_varying(call, [k]).function, call.values)]
        varied = [k for k in varied if k not in refused] or varied
    return _varying(call, varied)
