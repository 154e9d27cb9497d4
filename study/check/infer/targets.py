"""Which targets of ours suit a loss: any numbers, or the labels of two classes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from study.check.infer.binding import Invocation, bind
from study.check.infer.example import Example
from study.check.infer.results import numbers_in, parts_of
from study.check.infer.roles import Role
from study.check.running.trees import Keys
from study.errors import CallFailed


def _target(example: Example) -> str:
    return next(name for name, role in example.roles.items() if role is Role.TARGET)


def _with_targets(example: Example, y: np.ndarray) -> Example:
    return replace(example, arguments=example.arguments | {_target(example): y})


def labelled(example: Example) -> Example:
    y = example.arguments[_target(example)]
    return _with_targets(example, (y > 0).astype(y.dtype))


def with_suitable_targets(loss: Invocation, example: Example, classes: bool) -> Example:
    """Raises CallFailed if no part of the result behaves as a loss does."""
    *others, last = numbers_in(loss.result) or parts_of(loss.result)
    for keys in others:
        with suppress(CallFailed):
            return _suited(loss, keys, example, classes)
    return _suited(loss, last, example, classes)


def _suited(loss: Invocation, keys: Keys, example: Example, classes: bool) -> Example:
    """A classifier's formula may hold only for its labels. The loss itself tells which they are."""
    y, labels = (each.arguments[_target(each)] for each in (example, loss.example))

    def at(factor: float, targets: np.ndarray) -> float:
        scaled = example.arguments | {
            k: np.array(example.arguments[k] * factor) for k in example.weights
        }
        other = _with_targets(replace(example, arguments=scaled), targets)
        try:
            found = bind(loss.caller, other, loss.arrays.device, loss.arrays.library)
        except CallFailed:
            return np.nan
        return float(found.numbers(keys).astype(float).sum())

    def same(a: float, b: float) -> bool:
        return bool(np.isclose(a, b, 1e-5, 0))

    if at(1, labels) == at(0.5, labels):
        raise CallFailed(f"{loss.caller.name} returns no number that depends on the weights")
    if classes:
        return example
    if same(at(1, labels), at(1, np.roll(labels, 1))) and same(at(1, y), at(1, np.roll(y, 1))):
        raise CallFailed(
            f"{loss.caller.name} is the same for shuffled targets, as when a column minus a row "
            "is broadcast to n × n"
        )
    blind_at_zero = same(at(0, y), at(0, 3 * y + 2))  # as a coin is, whatever the labels
    if same(at(1, labels), at(-1, 1 - labels)):
        y = labels
    elif blind_at_zero and same(at(1, 2 * labels - 1), at(-1, 1 - 2 * labels)):
        y = 2 * labels - 1
    elif blind_at_zero or not np.isfinite(at(1, y)):
        y = labels if np.isfinite(at(1, labels)) else np.abs(y) + 1
    return _with_targets(example, y)
