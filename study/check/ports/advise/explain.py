"""All the differences behind a FAIL, grouped by their cause."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from study.check.ports.advise import results
from study.check.ports.advise.causes import differences_at
from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.weights import names_of
from study.check.ports.locate.search import Divergence, Search
from study.check.ports.record.journal import Changes, Made, origin
from study.check.ports.tolerances import TIGHT
from study.check.ports.verdict import Cause, Difference

MOST_DIFFERENCES = 20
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

    def holds(self, other: Difference) -> bool:
        """Whether another difference is this one again: one slip in loading spoils many weights."""
        ours = self.difference
        pairs = list(zip(ours.locations, other.locations, strict=True))
        if other.known:
            return other.known is ours.known and all(a.places == b.places for a, b in pairs)
        if other.cause in _OF_WEIGHTS or other.second.weights:
            return other.cause is ours.cause and other.second.advice == ours.second.advice
        if other.cause is Cause.CONSTANT and ours.cause is Cause.CONSTANT and not ours.known:
            return all(
                a.places == b.places if b.constants else a.place == b.place for a, b in pairs
            )
        return all(b.place in (None, *a.places) for a, b in pairs)

    def add(self, other: Difference, divergence: Divergence) -> None:
        first, second = (
            replace(a, weights=tuple(dict.fromkeys([*a.weights, *b.weights])))
            for a, b in zip(self.difference.locations, other.locations, strict=True)
        )
        self.difference = replace(self.difference, first=first, second=second)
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


def _grouped(search: Search) -> tuple[list[_Group], bool]:
    """The differences, and whether the search was let run to its end.

    Giving one side the other's value may leave the slip at work elsewhere. So after a difference
    with no other repair, only its repeats can be told from its consequences.
    """
    groups, is_in_doubt = list[_Group](), False
    for divergence in search:
        for difference in differences_at(divergence):
            group = next((x for x in groups if x.holds(difference)), None)
            if group is None:
                is_in_doubt |= _is_echo(difference, divergence)
                if is_in_doubt or len(groups) == MOST_DIFFERENCES:
                    return groups, False
                groups.append(group := _Group(difference))
            group.add(difference, divergence)
            is_forced = divergence.repair is not None and bool(divergence.repair.changes.steps)
            is_in_doubt |= is_forced and not difference.known
    return groups, True


def _is_echo(difference: Difference, divergence: Divergence) -> bool:
    """Whether it starts from a value that we gave, which may lie the wrong way round."""
    region = divergence.regions[1]
    given = region.journal.changes.steps
    is_vague = difference.cause in (Cause.OPERATION, Cause.ORDER) and not difference.known
    return is_vague and any(origin(x).index in given for x in region.operands)


def explain(comparison: Comparison) -> Explanation:
    """The differences that make some results wrong."""
    if uncopied := results.of_uncopied_weights(comparison.weights):
        return Explanation((uncopied,), is_complete=False)
    comparison, found = results.of_swapped_outputs(comparison)
    search = Search(comparison)
    groups, is_complete = _grouped(search)
    is_alone = len(groups) == 1 and is_complete  # so that taking it away closes the whole gap
    for group in groups:
        moves = search.effect(None if is_alone else group.changes) if group.times else None
        found.append(replace(group.difference, times=max(1, group.times), moves=moves))
    if any(each.moves and each.moves > TIGHT for each in found):  # the rest are rounding's echoes
        found = [each for each in found if each.moves is None or not 0 < each.moves < TIGHT / 10]
    if comparison.is_backward:
        sources = comparison.journals[0].sources
        names = names_of(sources[x.by[0][0]] for x in comparison.wrong if len(found) == 1)
        found = [replace(each, in_gradient=True, gradients=names) for each in found]
    may_be_our_order = comparison.is_backward or search.matching.journals[1].changes.steps
    for pair in search.matching.comparison.wrong:
        if pair.is_plain_number:
            found.append(results.of_plain_number(pair))
        elif pair.is_reordered and not (found and may_be_our_order):
            found.append(results.of_reordered(pair, search.matching))
    return Explanation(tuple(found), is_complete and not search.matching.wrong)
