"""What the results of an attempt may mean: which part is the loss, and what the rest is of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from study.check.call import Returns
from study.check.frameworks import Library
from study.check.infer.attempts import Attempt
from study.check.infer.binding import Invocation
from study.check.infer.results import Match, form, matches, numbers_in, parts_of, without
from study.check.infer.roles import Role
from study.check.trees import Keys, label
from study.errors import BadInput
from study.text import printable


@dataclass(frozen=True)
class Reading:
    loss: Invocation | None  # None for least squares
    value: list[Keys]  # the parts of its result that the derivative is of
    varied: list[int]
    parts: list[Keys]  # of the derivative's result, in the order of `varied`
    returns: Returns = Returns.GRADIENT
    match: Match = field(default_factory=dict)  # for a gradient: the same, by leaf


def readings(attempt: Attempt) -> list[Reading]:
    """Of a derivative that was written by hand. The likeliest comes first."""
    loss, gradient = attempt.loss, attempt.gradient
    if loss and gradient:
        return list(chain(_of_two(attempt, loss, gradient), _jacobians(attempt, loss, gradient)))
    function = attempt.last
    alone = [] if loss else list(_gradients(attempt, None, [], None))
    both = [
        reading
        for keys in numbers_in(function.result)
        for reading in _gradients(attempt, function, [keys], keys)
    ]
    # A spare number is a loss, sooner than the gradient by a setting.
    return both or alone if attempt.wrt is None else alone or both


def misfit(attempt: Attempt) -> BadInput:
    """Why an attempt has no reading."""
    name, shapes = attempt.last.caller.name, list(parts_of(attempt.last.result).values())
    if attempt.gradient is None and len(shapes) == 1:
        return BadInput(
            f"{name} is in NumPy, which has no autodiff, and there is no gradient to check. "
            "Add `def gradient(…)` with the same arguments."
        )
    if attempt.loss and attempt.gradient and not numbers_in(attempt.loss.result, alone=True):
        return BadInput(
            f"{attempt.loss.caller.name} must return one number, so add up or average its "
            f"results; or {name} must return their Jacobian, with a row for each."
        )
    return BadInput(
        f"Called with {attempt.example.described()}, {name} returned shape "
        f"{', '.join(map(str, shapes[:6]))}. It should return an array of the same shape for each "
        "argument that the derivative is by."
    )


def is_by_autodiff(attempt: Attempt) -> bool:
    return attempt.gradient is None and attempt.last.library is not Library.NUMPY


def _of_two(attempt: Attempt, loss: Invocation, gradient: Invocation) -> Iterator[Reading]:
    """The gradient may return the loss as well."""
    if not (value := _value_in(loss, attempt)):
        return
    numbers = loss.numbers(value[0])
    echoes = [
        keys
        for keys in numbers_in(gradient.result)
        if numbers.size == 1 and np.allclose(gradient.numbers(keys), numbers, 1e-3, 0)
    ]
    with_extras = [keys[:1] for keys in echoes if len(keys) > 1]  # as in ((loss, aux), gradient)
    for keys in [*echoes, *with_extras, None]:
        for reading in _gradients(attempt, loss, value, keys):
            # A vector stands for its sum only beside a gradient of its own length.
            lengths = {np.shape(attempt.example.values[k])[:1] for k in reading.varied}
            if numbers.size == 1 or parts_of(loss.result)[value[0]][:1] in lengths:
                yield reading


def _value_in(loss: Invocation, attempt: Attempt) -> list[Keys]:
    """The number that is the loss or, as for an activation or a loss for each row, the array."""
    shapes, numbers = parts_of(loss.result), numbers_in(loss.result, alone=True)
    if len(numbers) > 1 and all(isinstance(keys[0], str) for keys in numbers):
        listed = printable(", ".join(label(("", *keys)) for keys in numbers))
        raise BadInput(
            f"{loss.caller.name} returns several numbers ({listed}), and none is called loss. "
            "Return only the one that the gradient is of, or give it that key."
        )
    return numbers[:1] or (list(shapes) if len(shapes) == 1 and attempt.arrangement is None else [])


def _gradients(
    attempt: Attempt, loss: Invocation | None, value: list[Keys], left_out: Keys | None
) -> Iterator[Reading]:
    example, result = attempt.example, attempt.last.result
    plain = [
        Reading(loss, value, list(match), list(match.values()), match=match)
        for match in matches(result, example, attempt.wrt, left_out)
    ]
    shapes = without(parts_of(result), left_out)
    pairs = [
        Reading(loss, value, [k], list(shapes), Returns.GRADIENT_AND_DIAGONAL)
        for k in example.floats(attempt.wrt)
        if loss and list(shapes.values()) == 2 * [np.shape(example.values[k])]
        if attempt.wrt is None or len(example.floats(attempt.wrt)) == 1
    ]
    is_by_target = plain and any(example.role(k) is Role.TARGET for k in plain[0].varied)
    yield from pairs + plain if is_by_target and attempt.wrt is None else plain + pairs


def _jacobians(attempt: Attempt, loss: Invocation, jacobian: Invocation) -> Iterator[Reading]:
    """A block for each result and each varied leaf, or one matrix of them all."""
    example, outputs = attempt.example, parts_of(loss.result)
    blocks, rows = parts_of(jacobian.result), sum(map(math.prod, outputs.values()))
    if rows < 2 or np.iscomplexobj(loss.numbers(next(iter(outputs)))):
        return
    floats = example.floats(attempt.wrt)
    names = dict.fromkeys(example.paths[k][0] for k in floats)
    choices = [[k for k in floats if example.paths[k][0] == name] for name in names]
    if attempt.wrt:
        choices = [sorted(floats, key=lambda k: attempt.wrt.index(example.paths[k][0]))]  # type: ignore[union-attr]
    for varied in [*choices, sorted(floats)][: len(choices) + (len(choices) > 1)]:
        inputs = [np.shape(example.values[k]) for k in varied]
        due = [form(output + own) for output in outputs.values() for own in inputs]
        found = list(map(form, blocks.values()))
        is_matrix = _as_matrix(jacobian) == (rows, sum(map(math.prod, inputs)))
        if found == due or is_matrix:
            parts = list(blocks) if found == due and len(due) > 1 else [()]
            yield Reading(loss, list(outputs), varied, parts, Returns.JACOBIAN)


def _as_matrix(invocation: Invocation) -> tuple[int, ...]:
    """The shape of its result, if that is one array or a list of rows."""
    shapes = list(parts_of(invocation.result, whole_lists=True).values())
    if len(shapes) > 1 and isinstance(invocation.result, list | tuple) and len(set(shapes)) == 1:
        return (len(shapes), *shapes[0])
    return shapes[0] if len(shapes) == 1 else ()
