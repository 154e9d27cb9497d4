"""What the checker asks of a framework's automatic differentiation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from study.check.frameworks.program import Program
from study.check.mistakes import Diagnosis
from study.check.running.source_lines import Place


@dataclass(frozen=True)
class RuleCall:
    """One call of a function with a derivative rule that someone wrote by hand."""

    name: str
    place: Place | None  # of the backward rule
    forward_place: Place | None  # of the forward rule, if it has one of its own
    program: Program  # the function alone
    names: list[str]
    values: list[Any]  # that it was called with in the real run
    fed_by: dict[int, set[int]]  # for each of its varied values, those of the whole that feed it


@dataclass(frozen=True)
class Graph:
    """What autodiff records of one real call."""

    has_rules: bool = False  # someone wrote a backward rule in it
    has_users_rules: bool = False  # and one of them is in no installed package
    has_forward_rules: bool = False
    may_never_end: bool = False  # it has a loop that we couldn't interrupt
    loops: bool = False  # it has a loop that Python doesn't see
    frozen_rows: dict[int, int] = field(default_factory=dict)  # a value, and its `padding_idx`


class Autodiff(Protocol):
    """Complex derivatives are all in one convention: ∂/∂re + i·∂/∂im, as in PyTorch."""

    @property
    def runs_function_itself(self) -> bool:
        """Whether the forward pass of its gradient is the function, and no rule's version of it."""

    def pull_back(self, function: Program, count: int, again: bool = False) -> Program:
        """From `count` values and an incoming gradient for each result, to the results and then a
        gradient for each varied value. With `again`, those can be differentiated in their turn."""

    def push_forward(self, function: Program, arguments: list, tangents: list) -> list:
        """How the results move as the varied arguments move along `tangents`."""

    def can_track(self, function: Program, values: Sequence[Any]) -> bool:
        """Whether the forward pass of a derivative by the varied values runs."""

    def graph(self, function: Program, values: Sequence[Any]) -> Graph: ...

    def rule_calls(self, function: Program, values: Sequence[Any]) -> list[RuleCall]: ...

    def stops(self, function: Program, values: Sequence[Any]) -> list[Place]:
        """The user's lines that stop a gradient, as `detach` does."""

    def without_stops(
        self, function: Program, values: Sequence[Any], places: Sequence[Place]
    ) -> Program:
        """The same function, through whose stops on these lines autodiff goes on."""

    def misuse(
        self, function: Program, values: Sequence[Any], incoming: list[np.ndarray]
    ) -> Diagnosis | None:
        """A way in which a backward rule breaks what this framework expects of one."""
