"""The explicit call for one reading of a derivative that was written by hand."""

from dataclasses import replace

import numpy as np

from study.check.frameworks import Library
from study.check.frameworks.program import Finish
from study.check.gradients.call import Call, Returns
from study.check.gradients.modes import joined
from study.check.gradients.wording.verdicts import listed
from study.check.infer import least_squares
from study.check.infer.arrangements import Ones
from study.check.infer.attempts import Attempt
from study.check.infer.example import Example
from study.check.infer.readings import Reading
from study.check.infer.request import Request
from study.check.infer.results import parts_of, refuse_misplaced
from study.check.infer.roles import Role
from study.check.running.state import Surroundings
from study.check.running.trees import NOWHERE, label, leaves
from study.text import printable


def call_of(request: Request, attempt: Attempt, reading: Reading, around: Surroundings) -> Call:
    """The explicit call that checks a derivative by hand, as `reading` takes it."""
    refuse_misplaced(attempt.last.result, attempt.example, reading.match)
    example, varied = attempt.example.varying(reading.varied), reading.varied
    loss = reading.loss or least_squares.as_loss(request, example, attempt.arrangement)
    function = loss.program(around, varied, reading.value or [()])
    if function.library.rounds_doubles and example.in_double:  # the gradient is in float64
        function = replace(function, compiles=True)
    notes: tuple[str, ...] = ()
    if (count := reading.mean_of) > 1:
        function = replace(function, finish=lambda results, _: [joined(results) * count])
        notes = (
            f"It is held to {count} times the loss. Boosting libraries take each row's own slopes, "
            "even where the loss is a mean.",
        )
    if absent := [example.names[k] for k, keys in reading.match.items() if keys == NOWHERE]:
        notes = (
            f"It returns nothing for {listed(absent)}, which counts as a gradient of zero. If "
            f"that is meant, give {as_wrt(example, _returned(reading))}.",
        )
    zeros = [np.zeros_like(example.values[k]) for k in reading.match]
    derivative = attempt.last.program(around, varied, reading.parts, zeros)
    arrays = [example.values[k] for k in varied]
    if reading.returns is Returns.JACOBIAN:
        derivative = replace(derivative, finish=_as_rows(reading, arrays))
    elif Library.JAX is _convention_of(derivative.library, function.library, reading):
        derivative = replace(derivative, finish=_conjugating(arrays))
    held = [example.names[k] for k in sorted(example.floats()) if k not in varied]
    held += [printable(name) for name, _ in around.parameters]
    return Call(
        example.names,
        example.values,
        function,
        derivative,
        reading.returns,
        request.options,
        example.name,
        result_names=_result_names(reading),
        notes=notes,
        held_still=tuple(held),
        description=_description(attempt, reading),
        assumes_least_squares=reading.loss is None,
    )


def as_wrt(example: Example, chosen: list[int]) -> str:
    """The option that names just these leaves, as the user would write it."""
    names = names_for_wrt(example, chosen)
    return f"wrt={names[0] if len(names) == 1 else tuple(names)!r}"


def names_for_wrt(example: Example, chosen: list[int]) -> list[str]:
    """Names for just these leaves: those of whole arguments where that is right."""
    others = {example.paths[k][0] for k in example.floats() if k not in chosen}
    paths = [example.paths[k] for k in chosen]
    return list(dict.fromkeys(label(path) if path[0] in others else path[0] for path in paths))


def _returned(reading: Reading) -> list[int]:
    return [k for k in reading.varied if reading.match.get(k) != NOWHERE]


def _result_names(reading: Reading) -> tuple[str, ...]:
    """There are none if the results are one array, or a list of numbers."""
    if reading.loss is None or len(parts_of(reading.loss.result, whole_lists=True)) == 1:
        return ()
    return tuple(printable(label(("result", *keys))) for keys in reading.value)


def _convention_of(gradient: Library, loss: Library, reading: Reading) -> Library:
    """Whose convention a complex gradient is in. One in NumPy follows its loss.

    In NumPy alone, that of a complex result is its plain derivative f′(z), as it is in JAX.
    """
    if gradient is loss is Library.NUMPY and reading.loss is not None:
        values = (reading.loss.numbers(keys) for keys in reading.value or [()])
        return Library.JAX if any(map(np.iscomplexobj, values)) else loss
    return loss if gradient is Library.NUMPY else gradient


def _conjugating(arrays: list[np.ndarray]) -> Finish | None:
    if not any(map(np.iscomplexobj, arrays)):
        return None
    signs = [np.tile([1, -1] if np.iscomplexobj(x) else [1], x.size) for x in arrays]
    return lambda results, _: [joined(results) * np.concatenate(signs)]


def _as_rows(reading: Reading, arrays: list[np.ndarray]) -> Finish | None:
    """From a block for each result and each array, to the rows of one matrix."""
    assert reading.loss is not None
    if len(reading.parts) == 1:
        return None
    heights = [reading.loss.numbers(keys).size for keys in reading.value]
    blocks, start = [], 0
    for height in heights:
        row = []
        for x in arrays:
            row.append(start + np.arange(height * x.size).reshape(height, x.size))
            start += height * x.size
        blocks.append(row)
    order = np.block(blocks).ravel()
    return lambda results, _: [joined(results)[order]]


def _description(attempt: Attempt, reading: Reading) -> str:
    example, arrangement, loss = attempt.example, attempt.arrangement, reading.loss
    how = f"Called {attempt.last.caller.name} with {example.described()}"
    if loss and arrangement:
        y = next(x for name, x in example.arguments.items() if example.roles[name] is Role.TARGET)
        if len(labels := np.unique(y.astype(float))) == 2:
            how += f", and labels {labels[0]:g} and {labels[1]:g}"
    elif arrangement and arrangement.ones in (Ones.ADDED_FIRST, Ones.ADDED_LAST):
        how += f", and the intercept {arrangement.ones.value}"
    by = [example.names[k] for k in in_result_order(attempt, reading)]
    how += f". Its result is the {reading.returns.value} by {listed(by)}"
    if loss is attempt.last:
        how += f", of the {'values' if reading.returns is Returns.JACOBIAN else 'loss'} beside it"
    elif loss:
        keys = () if reading.returns is Returns.JACOBIAN else reading.value[0]
        how += f", of {printable(label((loss.caller.name, *keys)))}"
    return how + "."


def in_result_order(attempt: Attempt, reading: Reading) -> list[int]:
    """The varied leaves, in the order in which the function returns their derivatives."""
    returned = [keys for keys, _ in leaves(attempt.last.result)]

    def place(k: int) -> int:
        keys = reading.match.get(k, ())
        entry = keys[-1] if keys and isinstance(keys[-1], int) else 0  # of one array for them all
        return next((n for n, each in enumerate(returned) if each[: len(keys)] == keys), entry)

    return sorted(_returned(reading), key=place)
