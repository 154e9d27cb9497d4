"""What the results of an attempt may mean: which part is the loss, and what the rest is of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from study.check.frameworks import Library
from study.check.gradients.call import Returns
from study.check.infer.attempts import Attempt
from study.check.infer.binding import Invocation
from study.check.infer.jacobians import layouts
from study.check.infer.results import (
    Match,
    matches,
    numbers_in,
    parts_of,
    refuse_misplaced,
    without,
)
from study.check.infer.roles import Role
from study.check.running.trees import Keys, label, part
from study.errors import BadInput
from study.text import printable

ECHO = 1e-3  # a part of a result that is this near to the loss is the loss again


@dataclass(frozen=True)
class Reading:
    """Which part of a result is the derivative of what, and by which argument."""

    loss: Invocation | None  # None for least squares
    value: list[Keys]  # the parts of its result that the derivative is of
    varied: list[int]
    parts: list[Keys]  # of the derivative's result, in the order of `varied`
    returns: Returns = Returns.GRADIENT
    match: Match = field(default_factory=dict)  # for a gradient: the same, by leaf
    mean_of: int = 1  # so many terms, if the loss is their mean and the derivative is of their sum


def readings(attempt: Attempt) -> list[Reading]:
    """Of a derivative that was written by hand. The likeliest comes first."""
    loss, gradient = attempt.loss, attempt.gradient
    if loss and gradient:
        jacobians = list(_jacobians(attempt, loss))
        if not _has_several_numbers(loss):
            gradients = list(_of_two(attempt, loss, gradient))
            if jacobians:  # whose blocks may stand under the keys that a gradient's would
                gradients = [each for each in gradients if _has_its_shapes(attempt, each)]
            return _likeliest_first(attempt, [*gradients, *jacobians])
        if any(len(each.parts) > len(each.varied) for each in jacobians):  # as no gradient has
            return jacobians
        listed = printable(", ".join(label(("", *k)) for k in numbers_in(loss.result, alone=True)))
        raise BadInput(
            f"{loss.caller.name} returns several numbers ({listed}), and none is called loss. "
            "Return only the one that the gradient is of, or give it that key."
        )
    function = attempt.last
    alone = [] if loss else list(_gradients(attempt, None, [], None))
    both = [
        reading
        for keys in numbers_in(function.result)
        for reading in _gradients(attempt, function, [keys], keys)
    ]
    # A spare number is a loss, sooner than the gradient by a setting.
    found = (both or alone) if attempt.wrt is None else (alone or both)
    return found if both else _likeliest_first(attempt, [*found, *_jacobians(attempt, function)])


def misfit(attempt: Attempt) -> BadInput:
    """Why an attempt has no reading."""
    name, shapes = attempt.last.caller.name, list(parts_of(attempt.last.result).values())
    listed = ", ".join(map(str, shapes[:6]))
    if attempt.gradient is None and len(shapes) == 1:
        return BadInput(
            f"{name} is in NumPy, which has no autodiff, and there is no gradient to check. "
            "Add `def gradient(…)` with the same arguments."
        )
    if attempt.loss and attempt.gradient and not numbers_in(attempt.loss.result, alone=True):
        if np.iscomplexobj(attempt.loss.numbers()):
            return BadInput(
                f"{attempt.loss.caller.name} returns complex numbers, and a Jacobian of those is "
                "not checked. Return their real and imaginary parts, or use assert_autodiff."
            )
        count = attempt.loss.numbers().size
        if len(shapes) == 1 and shapes[0][1:] == (count,):
            return BadInput(
                f"{name} returned shape {listed}, with a column for each of the {count} results of "
                f"{attempt.loss.caller.name}. A Jacobian has a row for each: return its transpose."
            )
        return BadInput(
            f"{attempt.loss.caller.name} must return one number, so add up or average its "
            f"results; or {name} must return their Jacobian, with a row for each of the "
            f"{count}. It returned shape {listed}."
        )
    return BadInput(
        f"Called with {attempt.example.described()}, {name} returned shape "
        f"{listed}. It should return an array of the same shape for each argument that the "
        "derivative is by. To check a Hessian, give the gradient as the loss."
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
        if numbers.size == 1 and np.allclose(gradient.numbers(keys), numbers, ECHO, 0)
    ]
    with_extras = [keys[:1] for keys in echoes if len(keys) > 1]  # as in ((loss, aux), gradient)
    for keys in [*echoes, *with_extras, None]:
        for reading in _gradients(attempt, loss, value, keys):
            # A vector stands for its sum only beside a gradient of its own length.
            lengths = {np.shape(attempt.example.values[k])[:1] for k in reading.varied}
            if numbers.size == 1 or parts_of(loss.result)[value[0]][:1] in lengths:
                yield reading


def _has_its_shapes(attempt: Attempt, reading: Reading) -> bool:
    try:
        refuse_misplaced(attempt.last.result, attempt.example, reading.match)
    except BadInput:
        return False
    return True


def _has_several_numbers(loss: Invocation) -> bool:
    """Under keys of their own, of which none says that it is the loss."""
    numbers = numbers_in(loss.result, alone=True)
    return len(numbers) > 1 and all(isinstance(keys[0], str) for keys in numbers)


def _value_in(loss: Invocation, attempt: Attempt) -> list[Keys]:
    """The number that is the loss or, as for an activation or a loss for each row, the array."""
    shapes, numbers = parts_of(loss.result), numbers_in(loss.result, alone=True)
    return numbers[:1] or (list(shapes) if len(shapes) == 1 and attempt.arrangement is None else [])


def _gradients(
    attempt: Attempt, loss: Invocation | None, value: list[Keys], left_out: Keys | None
) -> Iterator[Reading]:
    example, result = attempt.example, attempt.last.result
    plain = [
        Reading(loss, value, list(match), list(match.values()), match=match)
        for match in matches(result, example, attempt.wrt, left_out)
    ]
    pairs = list(_pairs(attempt, loss, value, left_out)) if loss else []
    is_by_target = plain and any(example.role(k) is Role.TARGET for k in plain[0].varied)
    yield from pairs + plain if is_by_target and attempt.wrt is None else plain + pairs


def _pairs(
    attempt: Attempt, loss: Invocation, value: list[Keys], left_out: Keys | None
) -> Iterator[Reading]:
    """A gradient and the diagonal of the Hessian, as boosting libraries take them.

    Those libraries want each row's own slopes, even where the loss that they report is a mean.
    """
    example, floats = attempt.example, attempt.example.floats(attempt.wrt)
    shapes = without(parts_of(attempt.last.result), left_out)
    if len(shapes) != 2 or len(set(shapes.values())) != 1 or (attempt.wrt and len(floats) != 1):
        return
    shape = next(iter(shapes.values()))
    for k in floats:
        due = np.shape(example.values[k])
        if shape not in (due, (math.prod(due),), (math.prod(due), 1)):
            continue
        reading = Reading(loss, value, [k], list(shapes), Returns.GRADIENT_AND_DIAGONAL)
        yield reading
        if loss.numbers(value[0]).size == 1:
            lengths = {len(x) for x in example.values if isinstance(x, np.ndarray) and x.ndim}
            counts = sorted({*lengths, math.prod(due)} - {0, 1})
            yield from (replace(reading, mean_of=n) for n in counts if math.prod(due) % n == 0)


def _jacobians(attempt: Attempt, loss: Invocation) -> Iterator[Reading]:
    """The Jacobian may come after the values, as in (residuals, J), and then needs no loss."""
    result, is_own = attempt.last.result, loss is attempt.last
    is_pair = isinstance(result, list | tuple) and len(result) == 2
    outputs = parts_of(loss.result)
    heads: list[Keys] = [] if is_own else [()]
    if is_pair and is_own:
        heads, outputs = [(1,)], without(outputs, (1,))
    elif is_pair and parts_of(result[0]) == outputs:
        heads += [(1,)] * np.allclose(attempt.last.numbers((0,)), loss.numbers(), ECHO, 0)
    if any(np.iscomplexobj(loss.numbers(keys)) for keys in outputs):
        return
    for head in heads:
        for varied, parts in layouts(part(result, head), outputs, attempt.example, attempt.wrt):
            blocks = [head + keys for keys in parts]
            yield Reading(loss, list(outputs), varied, blocks, Returns.JACOBIAN)


def _likeliest_first(attempt: Attempt, found: list[Reading]) -> list[Reading]:
    """A Jacobian by the weights has the shape of the table, but is no gradient by the table."""
    if not any(reading.returns is Returns.JACOBIAN for reading in found):
        return found
    order = attempt.example.floats(attempt.wrt)
    return sorted(found, key=lambda reading: min(map(order.index, reading.varied)))
