"""All the differences behind a FAIL, grouped by their cause."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from study.check.ports.advise import results
from study.check.ports.advise.causes import differences_at
from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.weights import names_of
from study.check.ports.locate.search import Divergence, Search
from study.check.ports.record.journal import Changes, Made
from study.check.ports.tolerances import TIGHT
from study.check.ports.verdict import Cause, Difference

MOST_DIFFERENCES = 20
_MOST_VAGUE = 3  # differences with no cause but other operations
_LONG = 25  # steps of a region that could well hold a second difference
_OF_WEIGHTS = (Cause.WEIGHT, Cause.TRANSPOSED, Cause.FLIPPED, Cause.SWAPPED_WEIGHTS)


class Explanation(NamedTuple):
    differences: tuple[Difference, ...] = ()
    is_complete: bool = True  # or else other differences may be hidden behind these
    failure: str = ""  # why the search broke off, if it did


@dataclass
class _Group:
    """One difference, with all that was changed on each side to take it away."""

    difference: Difference
    changes: list[Changes] = field(default_factory=lambda: [Changes(), Changes()])
    times: int = 0
    covered: set[tuple[int, int]] = field(default_factory=set)  # its steps, by side and index

    def holds(self, other: Difference, divergence: Divergence) -> bool:
        """Whether another difference is this one again: one slip in loading spoils many weights."""
        ours = self.difference
        pairs = list(zip(ours.locations, other.locations, strict=True))
        if other.known:
            return other.known is ours.known and all(a.places == b.places for a, b in pairs)
        if other.cause in _OF_WEIGHTS or other.second.weights:
            return other.cause is ours.cause and other.second.advice == ours.second.advice
        if other.cause is Cause.CONSTANT and ours.cause is Cause.CONSTANT and not ours.known:
            return all(a.places == b.places for a, b in pairs)
        starts = {(x.side, step.index) for x in divergence.regions for step in x.frontier}
        is_consequence = other.cause is Cause.OPERATION and not self.covered.isdisjoint(starts)
        is_vague = other.cause is ours.cause is Cause.OPERATION and not ours.known
        is_consequence |= is_vague and any(b.place in a.places for a, b in pairs)
        return is_consequence or all(b.place in (None, *a.places) for a, b in pairs)

    def add(self, other: Difference, divergence: Divergence) -> None:
        first, second = (
            replace(a, weights=tuple(dict.fromkeys([*a.weights, *b.weights])))
            for a, b in zip(self.difference.locations, other.locations, strict=True)
        )
        self.difference = replace(self.difference, first=first, second=second)
        self.covered |= {(x.side, step.index) for x in divergence.regions for step in x.soon}
        if repair := divergence.repair:
            self.changes[repair.side] |= divergence.undoing
            journal, numbers = divergence.regions[repair.side].journal, repair.changes.numbers
            step = repair.steps[repair.side]
            alike = (
                x
                for x in journal.steps
                if step and (x.operation, x.size) == (step.operation, step.size)
            )
            uses = [x for x in alike if x.made is Made.COMPUTED and numbers.keys() & {*x.numbers}]
            self.times += max(1, len(uses), len(repair.changes.steps))


def explain(comparison: Comparison) -> Explanation:
    """The differences that make some results wrong."""
    if uncopied := results.of_uncopied_weights(comparison.weights):
        return Explanation((uncopied,), is_complete=False)
    comparison, found = results.of_swapped_outputs(comparison)
    search, groups, is_complete = Search(comparison), list[_Group](), True
    for divergence in search:
        is_long = min(len(region.computed) for region in divergence.regions) > _LONG
        for difference in differences_at(divergence):
            group = next((x for x in groups if x.holds(difference, divergence)), None)
            if group is None:
                groups.append(group := _Group(difference))
            group.add(difference, divergence)
            is_shown = difference.second.place in (None, *group.difference.second.places)
            is_complete &= is_shown or bool(difference.second.weights)
            is_long &= difference.known is None
        vague = [
            x for x in groups if x.difference.cause is Cause.OPERATION and not x.difference.known
        ]
        is_enough = len(groups) >= MOST_DIFFERENCES or len(vague) >= _MOST_VAGUE
        if is_long or is_enough:  # what follows may only be its consequences
            is_complete = False
            break
    for group in groups:
        moves = search.effect(group.changes if len(groups) > 1 else None) if group.times else None
        found.append(replace(group.difference, times=max(1, group.times), moves=moves))
    if any(each.moves and each.moves > TIGHT for each in found):  # the rest are rounding's echoes
        found = [each for each in found if each.moves is None or not 0 < each.moves < TIGHT / 10]
    if comparison.is_backward:
        sources = comparison.journals[0].sources
        names = names_of(sources[x.by[0][0]] for x in comparison.wrong if len(found) == 1)
        found = [replace(each, in_gradient=True, gradients=names) for each in found]
    left = search.matching.comparison
    for pair in left.wrong:
        if pair.is_plain_number:
            found.append(results.of_plain_number(pair))
        elif pair.is_reordered and not (comparison.is_backward and found):
            found.append(results.of_reordered(pair, left))
    return Explanation(tuple(found), is_complete and not search.matching.wrong)
