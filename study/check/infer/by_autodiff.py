"""The explicit call for a check of autodiff. It varies what `gradcheck` and `check_grads` would."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from study.check.frameworks import Library
from study.check.gradients.call import Call
from study.check.infer.attempts import Attempt
from study.check.infer.example import refuse_unusable
from study.check.infer.request import Request
from study.check.infer.results import parts_of, refuse_opaque
from study.check.running.state import Surroundings
from study.check.running.trees import Attribute, Keys, is_float, part, to_array
from study.errors import BadInput


def call_of(request: Request, attempt: Attempt, around: Surroundings) -> Call:
    """The explicit call that checks the framework's own derivative."""
    loss, example = attempt.last, attempt.example
    refuse_opaque(loss.result)
    wanted = [k for k in parts_of(loss.result) if is_float(to_array(part(loss.result, k), False))]
    chosen = _asked_for(attempt) or _differentiable(attempt, around, wanted)
    varied = sorted(k for k in chosen if np.size(example.values[k]))
    plain = [k for k in varied if not is_float(example.values[k])]
    example = example.varying(varied)
    description = f"Checked {loss.library.value}'s autodiff of {loss.caller.name}"
    call = Call(
        example.names,
        example.values,
        loss.program(around, varied, wanted),
        None,
        options=request.options,
        example=example.name,
        settings=tuple(plain) if plain != varied else (),
        description=f"{description} with {example.described()}.",
    )
    if wanted and loss.library is Library.TORCH:
        from study.check.infer.torch_weights import with_tensors_reached

        call = with_tensors_reached(call, example.originals, vary_them=request.wrt is None)
    elif wanted and around.jax_modules:
        from study.check.infer.jax_weights import with_weights_reached

        call = with_weights_reached(call, example.originals, vary_them=request.wrt is None)
    if not (wanted and call.function.varied):
        for value in example.originals:
            refuse_unusable(value)
        raise BadInput(f"{loss.caller.name} must take and return arrays of floats.")
    floats = (k for k, x in enumerate(call.values) if is_float(x) or isinstance(x, float | complex))
    held = [call.names[k] for k in floats if k not in call.function.varied]
    return replace(call, held_still=(*held, *call.held_still))


def _asked_for(attempt: Attempt) -> list[int]:
    """By `wrt`, or by `requires_grad`."""
    example = attempt.example
    if attempt.wrt is not None:
        return example.floats(attempt.wrt)
    return [k for k, x in enumerate(example.originals) if getattr(x, "requires_grad", False)]


def _differentiable(attempt: Attempt, around: Surroundings, wanted: Sequence[Keys]) -> list[int]:
    """Every float that the framework can differentiate by. Only the forward pass has a say in that.

    A module's running statistics and settings are no arguments, and stay as they are.
    """
    loss, example, statistics = attempt.last, attempt.example, set()
    if sys.modules.keys() & {"flax", "equinox"}:
        from study.check.infer.jax_weights import statistics_in

        statistics = statistics_in(example.arguments)
    floats = [k for k in example.floats() if id(example.values[k]) not in statistics]
    arrays = [k for k in floats if is_float(example.values[k])]
    plain = [
        k for k in floats if k not in arrays and not isinstance(example.paths[k][-1], Attribute)
    ]
    make = loss.library.framework.autodiff
    assert make is not None

    def can_track(varied: list[int]) -> bool:
        return make().can_track(
            loss.program(around, varied, wanted), example.varying(varied).values
        )

    # PyTorch refuses some arrays, such as class weights. JAX refuses some numbers, such as an axis.
    sure, doubtful = (arrays, plain) if loss.library is Library.JAX else ([], arrays)
    if len(sure + doubtful) > 1 and doubtful and not can_track(sure + doubtful):
        return sure + [k for k in doubtful if can_track([k])] or doubtful
    return sure + doubtful
