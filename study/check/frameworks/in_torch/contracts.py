"""What PyTorch expects of a backward rule, besides the right formula."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.custom_rules import place_of_rule
from study.check.frameworks.in_torch.graph import backward, nodes_behind
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.caller import failure_of
from study.check.running.trees import end_to_end, length, roundoff_of, to_array


def _describe(node: Any) -> str:
    kind = private.function_of(node)
    place = place_of_rule(kind.backward)
    return f"The backward rule of {kind.__name__}" + (f", on {place}," if place else "")


def misuse_in_backward(outputs: list[Tensor], inputs: list, weights: list) -> Diagnosis | None:
    """Runs the backward pass twice over one forward pass, and watches each rule's incoming."""
    rules = list(filter(private.function_of, nodes_behind(outputs)))
    writers: list[str] = []
    handles = [handle for node in rules for handle in _watch_incoming(node, writers)]

    def back() -> np.ndarray:
        slopes = backward(outputs, inputs, [each.clone() for each in weights], retain_graph=True)
        return end_to_end(to_array(slope, copy=False) for slope in slopes)

    try:
        first = back()
    except RuntimeError:  # compiled code may refuse to keep its graph
        return None
    finally:
        for handle in handles:
            handle.remove()
    if writers:
        return Mistake.WRITES_TO_INCOMING.told(rule=writers[0])
    try:
        second = back()
    except Exception as error:
        return Mistake.SECOND_CALL.told(what=f"fails ({failure_of(error)})")
    roundoff = max(roundoff_of(str(x.dtype).removeprefix("torch.")) for x in (*inputs, *outputs))
    if length(second - first) > roundoff**0.5 * length(first):  # a GPU may sum in any order
        return Mistake.SECOND_CALL.told(what="gives another answer")
    return None


def _watch_incoming(node: Any, writers: list[str]) -> list:
    kept: list[tuple[Tensor, Tensor]] = []

    def before(incoming: tuple) -> None:
        kept[:] = [(x, x.clone()) for x in incoming if x is not None and not x.is_sparse]

    def after(*_: tuple) -> None:
        if not all(torch.allclose(x, copy, 0, 0, equal_nan=True) for x, copy in kept):
            writers.append(_describe(node))
        kept.clear()

    return [node.register_prehook(before), node.register_hook(after)]


def fails_without_cotangent(run: Callable, inputs: list, weights: list) -> Diagnosis | None:
    """A rule that has asked for None in place of zeros gets it for each result that is unused."""
    for unused in [None, *range(min(len(weights), 4) if len(weights) > 1 else 0)]:
        outputs = [
            private.with_undefined_cotangent(y) if unused in (None, k) else y
            for k, y in enumerate(run())
        ]
        try:
            backward(outputs, inputs, [each.clone() for each in weights])
        except Exception as error:
            return Mistake.MISSING_INCOMING.told(failure=failure_of(error))
    return None
