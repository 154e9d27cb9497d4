"""One run of each program, with their results side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from study.check.ports.decide import gradients, state
from study.check.ports.decide.gradients import Summaries
from study.check.ports.decide.pairs import Pair, Tolerance, of_outputs
from study.check.ports.decide.weights import Weights
from study.check.ports.record.journal import Changes, Journal, Key
from study.check.ports.record.side import Cotangents, Side


@dataclass(frozen=True)
class Comparison:
    """Sides are numbered 0 and 1. It is of the gradients too if it has cotangents."""

    sides: Sequence[Side]
    journals: Sequence[Journal]
    order: list[int]  # of the second's outputs
    weights: Weights
    rtol: float = 0
    states: Sequence[tuple[str, str]] = ()  # the names of what each leaves behind, in pairs
    tolerances: Mapping[int, Tolerance] = field(default_factory=dict)  # by the place in `pairs`
    cotangents: Sequence[Cotangents | None] = (None, None)
    summaries: Sequence[Summaries] = ({}, {})
    blanks: Sequence[tuple[Key, Key]] = ()  # weights of each side that only their gradients pair

    @property
    def is_backward(self) -> bool:
        return self.cotangents[0] is not None

    @cached_property
    def outputs(self) -> list[Pair]:
        return of_outputs(self.journals[0].outputs, self.journals[1].outputs, self.order)

    @cached_property
    def pairs(self) -> list[Pair]:
        """The outputs and the state, or else the gradients."""
        if self.is_backward:
            return gradients.of_gradients(self.journals, self.summaries, self.weights, self.blanks)
        return self.outputs + state.of_state(self.journals, self.states)

    @cached_property
    def wrong(self) -> list[Pair]:
        return [pair for pair in self.pairs if not pair.is_within(self.tolerance(pair))]

    def tolerance(self, pair: Pair) -> Tolerance:
        return self.tolerances.get(self.pairs.index(pair), Tolerance(rtol=self.rtol))

    def allowing(self, tolerances: Mapping[Pair, Tolerance]) -> "Comparison":
        """The same runs, with other tolerances for some of their results."""
        new = {self.pairs.index(pair): tolerance for pair, tolerance in tolerances.items()}
        return replace(self, tolerances={**self.tolerances, **new})

    def changed(self, k: int, changes: Changes) -> "Comparison":
        """The comparison after side `k` has run again, with these changes besides its others."""
        journals, summaries = list(self.journals), list(self.summaries)
        journals[k] = self.sides[k].record(journals[k].changes | changes, self.cotangents[k])
        summaries[k] = gradients.condense(journals[k])
        return replace(self, journals=journals, summaries=summaries)
