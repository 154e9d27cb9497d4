"""PyTorch's derivatives of a program, and the hand-written rules in it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from study.check.frameworks.autodiff import Graph, RuleCall
from study.check.frameworks.in_numpy import replay
from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.contracts import fails_without_cotangent, misuse_in_backward
from study.check.frameworks.in_torch.custom_rules import has_forward_rule, place_of_rule, rule_calls
from study.check.frameworks.in_torch.graph import (
    backward,
    forward,
    leaves_behind,
    nodes_behind,
    tracking,
)
from study.check.frameworks.in_torch.interceptor import DETACHING, Calls
from study.check.frameworks.program import Program
from study.check.mistakes import Diagnosis
from study.check.running import source_lines
from study.check.running.loop_limit import eagerly
from study.check.running.source_lines import Place
from study.errors import CallFailed


class TorchAutodiff:
    runs_function_itself = True

    def pull_back(self, function: Program, count: int, again: bool = False) -> Program:
        def call(arguments: list) -> list:
            given, incoming = arguments[:count], arguments[count:]
            outputs = forward(function, given)
            if tape := replay.current.tape:
                tape.function_ends = len(tape.steps)
            inputs = [given[k] for k in function.varied]
            return [*outputs, *backward(outputs, inputs, incoming, create_graph=again)]

        return function.calling(call, arrays=tracking(function).arrays)

    def push_forward(self, function: Program, arguments: list, tangents: list) -> list:
        with forward_ad.dual_level():
            duals = list(arguments)
            for k, tangent in zip(function.varied, tangents, strict=True):
                dual = forward_ad.make_dual(arguments[k].detach().clone(), tangent.clone())
                duals[k] = _take_tangent(arguments[k], dual) if k in function.held else dual
            pairs = [forward_ad.unpack_dual(output) for output in function.call(duals)]
            return [torch.zeros_like(y) if moved is None else moved for y, moved in pairs]

    def can_track(self, function: Program, values: Sequence[Any]) -> bool:
        try:
            with tracking(function).entered(values) as given:
                forward(function, given)
        except CallFailed:
            return False
        finally:
            function.surroundings.put_back()
        return True

    def graph(self, function: Program, values: Sequence[Any]) -> Graph:
        with tracking(function).entered(values) as given:
            outputs = forward(function, given)  # which keep the nodes of custom rules alive
            nodes = list(nodes_behind(outputs))
            positions = {id(x): k for k, x in enumerate(given)}
            frozen = {
                positions[id(table)]: row
                for node in nodes
                if (row := private.padding_row(node)) is not None
                for table in leaves_behind(node, through="CloneBackward0")
                if id(table) in positions and row < len(table)
            }
        kinds = set(filter(None, map(private.function_of, nodes)))
        return Graph(
            has_rules=bool(kinds),
            has_users_rules=any(
                source_lines.is_editable(place_of_rule(kind.backward)) for kind in kinds
            ),
            has_forward_rules=any(map(has_forward_rule, kinds)),
            frozen_rows=frozen,
        )

    def rule_calls(self, function: Program, values: Sequence[Any]) -> list[RuleCall]:
        return rule_calls(function, values)

    def stops(self, function: Program, values: Sequence[Any]) -> list[Place]:
        seen: set[Place] = set()
        with tracking(function).entered(values) as given, eagerly(), _stopping((), seen):
            forward(function, given)
        function.surroundings.put_back()
        return sorted(seen)

    def without_stops(
        self, function: Program, values: Sequence[Any], places: Sequence[Place]
    ) -> Program:
        def call(arguments: list) -> list:
            with eagerly(), _stopping(places, set()):
                return function.call(arguments)

        return function.calling(call)

    def misuse(
        self, function: Program, values: Sequence[Any], incoming: list[np.ndarray]
    ) -> Diagnosis | None:
        function = tracking(function)
        weights = [function.arrays.convert(each) for each in incoming]
        with function.entered(values) as given:
            inputs = [given[k] for k in function.varied]
            return misuse_in_backward(forward(function, given), inputs, weights) or (
                fails_without_cotangent(lambda: forward(function, given), inputs, weights)
            )


def _take_tangent(tensor: Tensor, dual: Tensor) -> Tensor:
    """For a parameter, which the function reaches by itself. Its values stay as they are."""
    with torch.no_grad(), private.keeping_version(tensor):
        return tensor.copy_(dual)


def _stopping(lifted: Sequence[Place], seen: set[Place]) -> Calls:
    """A hook that notes each line that detaches a tensor, and undoes that on the `lifted`."""

    def handle(function: Callable, args: tuple, kwargs: dict) -> Any:
        is_stop = function in DETACHING and args[0].requires_grad and torch.is_grad_enabled()
        if is_stop and (place := source_lines.here()):
            seen.add(place)
            if place in lifted:
                return args[0]
        return function(*args, **kwargs)

    return Calls(handle)
