"""The steps of one program between its last agreement with the other and a difference."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from study.check.frameworks import Library
from study.check.ports.locate.matching import Matching
from study.check.ports.record.journal import Intermediate, Journal, Made, ancestors, origin
from study.check.running.source_lines import Place

_SOON = 200  # steps, after which a line is only wrong because an earlier one is
_PART = 0.1  # of a step's numbers, which fewer could match by chance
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
        floats = list(filter(Matching.has_numbers, floats)) or floats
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
        return places_of(self.computed)

    @cached_property
    def busy_lines(self) -> set[Place | None]:
        """The lines of the whole run that work something out."""
        steps = (x for x in self.journal.steps if x.made is Made.COMPUTED)
        return {x.site.place for x in steps if x.operation not in _KEEPING_ORDER}

    @cached_property
    def frontier(self) -> list[Intermediate]:
        """The steps that are the first to go wrong with floats that both have.

        Masks and tables are made beside the way, and don't count as having gone wrong before.
        """
        shared = set(filter(Matching.has_numbers, self.operands))
        soon, later, found = set(self.soon), set[Intermediate](), []
        for step in self.steps:
            if not later.isdisjoint(step.parents):
                later.add(step)
            elif step in soon and not shared.isdisjoint(step.parents):
                later.add(step)
                found.append(step)
        return found

    @property
    def opening(self) -> Intermediate | None:
        """Its first wrong step."""
        return next(chain(self.frontier, self.soon, self.computed, self.steps[::-1]), None)

    def starts_from(self, step: Intermediate) -> bool:
        """Whether the numbers of a step of the other program are among its operands'."""
        return any(self.matching.holds(x, step) for x in self.operands)

    def up_to(self, end: Intermediate | None) -> "Region":
        """The part that leads to one of its steps."""
        inside = set(self.steps)
        return Region(self.matching, self.side, ancestors([end], lambda x: x not in inside))

    def beyond(self, other: "Region") -> "Region":
        """The part after the steps that work out what the other starts from, and more besides.

        A padded batch has all the numbers of its sequences, and others that are never used.
        """
        matching, k = self.matching, self.side
        wanted = other.opening.parents if other.opening else ()
        partly = {x for x in self.soon if 0 < (matching.share(k, x) or 0) < 1}
        innocent = set(ancestors({matching.maker(k, x) for x in wanted if partly} & partly))
        return Region(matching, k, [x for x in self.steps if x not in innocent] or self.steps)

    def narrowed(self) -> "Region":
        """The part up to its first step that is partly right, if it stays so to the end.

        A wrong mask or index spoils some rows. The steps that carry the others on are innocent.
        """
        matching, k = self.matching, self.side
        partly = (x for x in self.soon if _PART <= (matching.share(k, x) or 0) < 1)
        first = next((x for x in partly if not matching.is_move(x)), None)
        if first and (matching.share(k, self.steps[-1]) or 0) >= _PART:
            return self.up_to(first)
        return self

    def feeding(self, steps: list[Intermediate]) -> list[Intermediate]:
        """The steps that pick, mask or move the numbers that these get, the latest first."""
        matching = self.matching

        def is_new_and_right(x: Intermediate) -> bool:
            is_new = matching.has_numbers(x) and not matching.is_move(x)
            return x.source is not None or (is_new and matching.agrees(self.side, x))

        found = [x for x in ancestors(steps, is_new_and_right) if x not in steps]
        return [x for x in found[::-1] if x.operation not in _KEEPING_ORDER]

    def having(self, *operations: str) -> list[Intermediate]:
        return [step for step in self.steps if step.operation in operations]

    def within(self, *functions: str) -> list[Intermediate]:
        return [step for step in self.computed if step.site.is_within(*functions)]

    def arranging(self, *steps: Intermediate) -> list[Intermediate]:
        """The moves, masks and indices behind these steps that the other has in no such order.

        Indices that it has in another order come first, then other indices, masks and moves.
        """
        matching, k = self.matching, self.side

        def is_settled(each: Intermediate) -> bool:
            arranges = not matching.has_numbers(each) or matching.is_move(each)
            arranges = arranges or not matching.agrees(k, each)  # floats that an index is made of
            twin = (
                matching.twin(k, each) if is_index(each) and each.fingerprint.is_telling else None
            )
            if twin is not None and twin.size != each.size:  # the same indices, only broadcast
                return True
            return not arranges or each.source is not None or matching.has_copy(k, each)

        def rank(each: Intermediate) -> tuple[int, int]:
            twin = matching.twin(k, each) if each.fingerprint.is_telling else None
            if matching.has_numbers(each):
                return 3, -each.index
            if is_index(each):  # like floats, an index is wrong from its first such step on
                return (0 if twin is not None and twin.size == each.size else 1), each.index
            return 2, -each.index

        found = [x for x in ancestors(steps, is_settled) if x not in steps or not is_settled(x)]
        found += [x for x in steps[-1:] if matching.is_move(x) and x not in found]
        found = [x for x in found if x.operation not in _KEEPING_ORDER and not _is_of_weight(x)]
        return sorted(found, key=lambda x: (x in self._vouched_for and is_index(x), rank(x)))

    @cached_property
    def _vouched_for(self) -> set[Intermediate]:
        """The steps that have led to new numbers that are right."""
        matching = self.matching
        given = (x for x in map(origin, self.operands) if matching.has_numbers(x))
        right = (
            x
            for x in ancestors(given)[-_SOON:]
            if matching.has_numbers(x) and not matching.is_move(x)
        )
        return set(ancestors(x for x in right if matching.agrees(self.side, x)))


def is_index(step: Intermediate) -> bool:
    return step.value is not None and step.value.dtype.kind in "iu"


def _is_of_weight(step: Intermediate) -> bool:
    return step.made is Made.REARRANGED and origin(step).made is Made.HELD and step.is_float


def places_of(steps: Iterable[Intermediate]) -> list[Place]:
    return list(dict.fromkeys(step.site.place for step in steps if step.site.place))
