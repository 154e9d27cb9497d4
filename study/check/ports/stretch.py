"""The steps of one program from its last match with the other to one that can be compared."""

from dataclasses import dataclass
from functools import cached_property

from study.check.frameworks import Library
from study.check.ports.difference import PortSpot
from study.check.ports.record.journal import Intermediate, Journal, Made
from study.check.running.source_lines import Place


@dataclass(frozen=True)
class Stretch:
    library: Library
    journal: Journal
    steps: list[Intermediate]

    @cached_property
    def computed(self) -> list[Intermediate]:
        return [step for step in self.steps if step.made is Made.COMPUTED]

    @cached_property
    def operands(self) -> list[Intermediate]:
        """The arrays that it starts from, which the other program has too."""
        inside = set(self.steps)
        found = (x for step in self.steps for x in step.parents if x not in inside)
        return list(dict.fromkeys(x for x in found if x.fingerprint.is_telling))

    @cached_property
    def numbers(self) -> list[float]:
        return list(dict.fromkeys(number for step in self.steps for number in step.numbers))

    @cached_property
    def places(self) -> list[Place]:
        return list(dict.fromkeys(step.site.place for step in self.computed if step.site.place))

    @property
    def opening(self) -> Intermediate | None:
        """Its first step on floats that both have. Masks and tables are made beside the way."""
        shared = {operand for operand in self.operands if operand.is_float}
        steps = [step for step in self.computed if step.is_backward] or self.computed
        found = [step for step in steps if not shared.isdisjoint(step.parents)]
        return next(iter([*found, *steps, *self.steps[::-1]]), None)

    def having(self, *operations: str) -> list[Intermediate]:
        return [step for step in self.steps if step.operation in operations]

    def within(self, *functions: str) -> list[Intermediate]:
        return [step for step in self.computed if step.site.is_within(*functions)]

    def spot(self, step: Intermediate | None = None, alone: bool = False) -> PortSpot:
        """Points at a step, and unless that is `alone` at fault, at the other lines too."""
        step = step or self.opening
        if step is None:
            return PortSpot()
        also = () if alone else tuple(x for x in self.places if x != step.site.place)
        within = step.site.library_call + (f" `{step.layer}`" if step.layer else "")
        return PortSpot(step.site.place, "" if step.source else step.operation, within, also=also)
