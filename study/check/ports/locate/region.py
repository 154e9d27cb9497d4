"""The steps of one program between its last agreement with the other and a difference."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

from study.check.frameworks import Library
from study.check.ports.locate.assignments import assignments_behind, next_use
from study.check.ports.locate.matching import Matching
from study.check.ports.record.journal import Intermediate, Journal, Made, ancestors, origin
from study.check.running.source_lines import Place, is_editable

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
    def frontier(self) -> list[Intermediate]:
        """The steps that are the first to go wrong with floats that both have.

        Masks and tables are made beside the way, and don't count as having gone wrong before.
        """
        shared = set(filter(Matching.has_numbers, self.operands))
        later, found = set[Intermediate](), []
        for step in self.soon:
            if not later.isdisjoint(step.parents):
                later.add(step)
            elif not shared.isdisjoint(step.parents):
                later.add(step)
                found.append(step)
        return found

    @property
    def opening(self) -> Intermediate | None:
        """Its first wrong step."""
        return next(chain(self.frontier, self.soon, self.computed, self.steps[::-1]), None)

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
                matching.twin(k, each) if _is_index(each) and each.fingerprint.is_telling else None
            )
            if twin is not None and twin.size != each.size:  # the same indices, only broadcast
                return True
            return not arranges or each.source is not None or matching.has_copy(k, each)

        def rank(each: Intermediate) -> tuple[int, int]:
            twin = matching.twin(k, each) if each.fingerprint.is_telling else None
            if matching.has_numbers(each):
                return 3, -each.index
            if _is_index(each):  # like floats, an index is wrong from its first such step on
                return (0 if twin is not None and twin.size == each.size else 1), each.index
            return 2, -each.index

        found = [x for x in ancestors(steps, is_settled) if x not in steps or not is_settled(x)]
        found += [x for x in steps[-1:] if matching.is_move(x) and x not in found]
        found = [x for x in found if x.operation not in _KEEPING_ORDER and not _is_of_weight(x)]
        return sorted(found, key=rank)

    def suspects(self, is_bounded: bool = True) -> list[Place]:
        """The lines on which the slip may be, the likeliest first.

        A step that only moves numbers is never itself the first that is wrong, and Python's own
        numbers are in no step. So besides the wrong steps, these are the lines that arranged their
        operands, that last agreed, that set up what they use, and that called them. A region
        `is_bounded` if it ends where the two can be compared again, and not at the results.
        """
        if (opening := self.opening) is None:
            return []
        matching, k, first = self.matching, self.side, self.frontier[:8] or [opening]
        place = opening.site.place
        on_line = self._on_line(first)
        nearest = [x for x in self.arranging(*self._on_line([opening])) if x.site.place != place]
        moves = [*nearest, *(x for x in self.arranging(*on_line) if x.site.place != place)]
        behind = ancestors(first, lambda step: matching.agrees(k, step))
        beside = [x for x in behind if x not in first and not x.source and matching.has_numbers(x)]
        operands = [origin(x) for step in on_line for x in step.parents if x not in on_line]
        agreed = (x for x in operands if matching.has_numbers(x) and matching.agrees(k, x))
        last = _places(sorted((x for x in agreed if not x.source), key=lambda x: -x.index))
        wrong = _places([opening, *first, *(x for x in self.soon if x.index > opening.index)])
        arranging, tables = _places(moves), _places(beside[::-1] if opening.is_backward else beside)
        ran = {x.site.place for x in self.journal.steps if x.made is Made.COMPUTED}
        setting = [y for x in [*wrong[:1], *arranging, *tables] for y in assignments_behind(x)]
        ended = [*last, *wrong[: matching.agrees(k, opening)]]  # a step may be missing after these
        ended += [y for x in on_line[:1] for z in x.parents for y in origin(z).site.callers[:1]]
        setting += [y for x in ended for y in next_use(x)]
        setting = [x for x in setting if x not in ran]

        lead, likely = wrong[:1], list[Place]()
        is_partly_right = 0 < (matching.share(k, opening) or 0) < 1
        if matching.is_move(opening):  # its numbers are all right, so it was handed the wrong ones
            lead = [*_places(sorted(nearest, key=lambda x: -x.index))[:1], *lead]
        elif any(map(_is_index, nearest[:1])) or (is_partly_right and self._is_rearranged(opening)):
            lead = [*arranging[:1], *lead]
        if opening.is_backward:  # a custom function may work its gradient out in advance
            forward = set(ancestors(output.step for output in self.journal.outputs))
            lead = [*_places(x for x in beside[::-1] if x not in forward)[:1], *lead]
        else:
            likely += tables[:2]
        if opening.site.own_place != place:  # it is in a library, and the slip is seldom there
            own = (x.site.own_place for x in self.computed if x.index >= opening.index)
            likely[:0] = [x for x in dict.fromkeys(own) if x and is_editable(x)][:3]
        likely += arranging[:2] if is_partly_right else []
        has_constant = any(any(x.numbers) for x in self.soon if x.site.place == place)
        likely += setting[:1] if has_constant else []
        moved = _places(x for x in nearest if x.is_float and matching.is_move(x))
        likely += [*wrong[:2], *moved[:1], *wrong[2:MOST_LINES]] if is_bounded else []
        kinds = [wrong, last, arranging, setting, tables, list(opening.site.callers[:1])]
        taken = [*lead, *likely]
        in_turn = zip_longest(*([x for x in kind if x not in taken] for kind in kinds))
        lines = list(dict.fromkeys(filter(None, chain(taken, *in_turn))))
        # A line that both programs have, to the letter, is less likely to be what differs.
        shared = {x.code for x in _places(matching.journals[1 - k].steps)} - {""}
        return [*lines[:1], *sorted(lines[1:], key=lambda x: x.code in shared)][:MOST_LINES]

    @staticmethod
    def _on_line(steps: list[Intermediate]) -> list[Intermediate]:
        """These steps and the earlier ones of their lines, as what goes into a line counts."""
        places = _places(steps)
        return ancestors(steps, lambda step: step.site.place not in places)[-_SOON:]

    def _is_rearranged(self, step: Intermediate) -> bool:
        """Whether an operand is a whole array of the other's, but in an order that it never has."""
        k, operands = self.side, (x for x in step.parents if x.is_float and not _is_of_weight(x))
        return any(self.matching.twin(k, x) and not self.matching.has_copy(k, x) for x in operands)


def _is_index(step: Intermediate) -> bool:
    return step.value is not None and step.value.dtype.kind in "iu"


def _is_of_weight(step: Intermediate) -> bool:
    return step.made is Made.REARRANGED and origin(step).made is Made.HELD and step.is_float


def _places(steps: Iterable[Intermediate]) -> list[Place]:
    return list(dict.fromkeys(step.site.place for step in steps if step.site.place))
