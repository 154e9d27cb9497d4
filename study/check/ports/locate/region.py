"""The steps of one program between its last agreement with the other and a difference."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

from study.check.frameworks import Library
from study.check.ports.locate.assignments import assignments_behind
from study.check.ports.locate.matching import Matching
from study.check.ports.record.journal import Intermediate, Journal, Made, ancestors, origin
from study.check.trace.places import Place

MOST_LINES = 5
_SOON = 200  # steps, after which a line is only wrong because an earlier one is
_KEEPING_ORDER = {
    *("convert_element_type", "squeeze", "unsqueeze", "expand_dims", "copy", "clone", "_to_copy"),
    *("astype", "detach", "stop_gradient", "asarray", "_unsafe_view", "alias"),
}


@dataclass(frozen=True)
class Region:
    matching: Matching
    side: int
    steps: list[Intermediate]

    @classmethod
    def behind(cls, matching: Matching, side: int, *ends: Intermediate | None) -> "Region":
        return cls(matching, side, matching.behind(side, filter(None, ends)))

    @property
    def library(self) -> Library:
        return self.matching.comparison.sides[self.side].library

    @property
    def journal(self) -> Journal:
        return self.matching.journals[self.side]

    @cached_property
    def computed(self) -> list[Intermediate]:
        return [step for step in self.steps if step.made is Made.COMPUTED]

    @cached_property
    def soon(self) -> list[Intermediate]:
        """Its first steps that work out floats: of the backward pass, if it reaches into that."""
        floats = [step for step in self.computed if step.is_float]
        return ([step for step in floats if step.is_backward] or floats)[:_SOON]

    @cached_property
    def operands(self) -> list[Intermediate]:
        """The arrays that its first steps start from, which the other program has too."""
        inside, last = (
            set(self.steps),
            self.soon[-1].index if self.soon else len(self.journal.steps),
        )
        found = (x for step in self.steps if step.index <= last for x in step.parents)
        return list(dict.fromkeys(x for x in found if x not in inside))

    @cached_property
    def numbers(self) -> list[float]:
        return list(dict.fromkeys(number for step in self.steps for number in step.numbers))

    @cached_property
    def places(self) -> list[Place]:
        return _places(self.computed)

    @cached_property
    def opening(self) -> Intermediate | None:
        """Its first step on floats that both have. Masks and tables are made beside the way."""
        shared = {x for x in self.operands if x.is_float and x.fingerprint.is_telling}
        found = (step for step in self.soon if not shared.isdisjoint(step.parents))
        return next(chain(found, self.soon, self.computed, self.steps[::-1]), None)

    def having(self, *operations: str) -> list[Intermediate]:
        return [step for step in self.steps if step.operation in operations]

    def within(self, *functions: str) -> list[Intermediate]:
        return [step for step in self.computed if step.site.is_within(*functions)]

    def arranging(self, step: Intermediate) -> list[Intermediate]:
        """The moves, masks and indices that gave a step what the other program has in no such order.

        Those that make indices and masks come first, and then the earliest.
        """
        matching, k = self.matching, self.side

        def is_settled(each: Intermediate) -> bool:
            is_table = each.is_float and matching.share(k, each) is None and each.value is not None
            arranges = not each.is_float or is_table or matching.is_move(each)
            return not arranges or each.source is not None or matching.has_copy(k, each)

        found = [x for x in ancestors([step], is_settled) if x is not step or matching.is_move(x)]
        found = [x for x in found if x.operation not in _KEEPING_ORDER and not _is_of_weight(x)]
        return sorted(found, key=lambda each: each.is_float)

    def suspects(self) -> list[Place]:
        """The lines on which the slip may be, the likeliest first.

        A step that only moves numbers is never itself the first that is wrong, and Python's own
        numbers are in no step. So besides the first wrong steps, these are the lines that arranged
        their operands, that last agreed, that set up what they use, and that called them.
        """
        if (opening := self.opening) is None:
            return []
        matching, k = self.matching, self.side
        entering = [x for x in self.soon if not set(self.operands).isdisjoint(x.parents)]
        first = [opening, *(x for x in entering[:8] if x is not opening)]
        arranging = _places(x for step in first for x in self.arranging(step))
        later = [x for x in self.soon if x.index >= opening.index]
        before = ancestors(later[:20], lambda step: matching.agrees(k, step))[::-1]
        beside = [x for x in before if x.made is Made.COMPUTED and x.index < opening.index]
        lead = _places([opening])
        is_partly_right = 0 < (matching.share(k, opening) or 0) < 1
        if matching.is_move(opening) or (is_partly_right and self._is_rearranged(opening)):
            lead = [*_places(self.arranging(opening))[:1], *lead]
        elif opening.is_backward:  # a custom function may work its gradient out in advance
            forward = set(ancestors(output.step for output in self.journal.outputs))
            ahead = [x for x in beside if x in map(origin, opening.parents) and x not in forward]
            lead = [*_places(ahead)[:1], *lead]
        agreed = [origin(x) for x in opening.parents if x.is_float and x not in self.steps]
        last = _places(x for x in agreed[::-1] if x.source is None)
        ran = {x.site.place for x in self.journal.steps if x.made is not Made.CONSTANT}
        setting = [y for x in [*lead, *arranging] for y in assignments_behind(x) if y not in ran]
        kinds = [
            _places(later),
            arranging,
            _places(beside),
            last,
            setting,
            opening.site.callers[:1],
        ]
        ranked = [*lead, *chain(*zip_longest(*([x for x in y if x not in lead] for y in kinds)))]
        # A line that both programs have, to the letter, is less likely to be what differs.
        shared = {x.code for x in _places(matching.journals[1 - k].steps)} - {""}
        lines = list(dict.fromkeys(filter(None, ranked)))
        return [*lines[:1], *sorted(lines[1:], key=lambda x: x.code in shared)][:MOST_LINES]

    def _is_rearranged(self, step: Intermediate) -> bool:
        """Whether an operand is a whole array of the other's, but in an order that it never has."""
        k, operands = self.side, (x for x in step.parents if x.is_float and not _is_of_weight(x))
        return any(self.matching.twin(k, x) and not self.matching.has_copy(k, x) for x in operands)


def _is_of_weight(step: Intermediate) -> bool:
    return step.made is Made.REARRANGED and origin(step).made is Made.HELD and step.is_float


def _places(steps: Iterable[Intermediate]) -> list[Place]:
    return list(dict.fromkeys(step.site.place for step in steps if step.site.place))
