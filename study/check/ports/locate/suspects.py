"""The lines of a region on which the slip may be, ranked by the clues that point to each.

The weights were fitted to some hundreds of planted slips, and rounded.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from study.check.ports.locate.assignments import (
    called_lines,
    next_use,
    setup_of,
    start_of,
    statements,
)
from study.check.ports.locate.matching import Matching
from study.check.ports.locate.region import Region, is_index, places_of
from study.check.ports.locate.repairs import PLAIN, own_numbers
from study.check.ports.record.journal import Intermediate, Made, ancestors, origin
from study.check.running.source_lines import Place, is_editable

MOST_LINES = 5
_NEAR = 40  # steps, beyond which a line is only wrong because an earlier one is
_FALLOFF = 0.6  # what each further line of a clue counts for, as a share of the one before
_IN_BOTH = 0.3  # what is left to a line that the other program has too, to the letter


class Clue(NamedTuple):
    """Lines that one kind of evidence points to, the likeliest first."""

    places: Iterable[Place | None]
    weight: float


def suspects(region: Region, other: Region) -> list[Place]:
    """Its likeliest few lines, in order. The user's own come before a library's."""
    if (opening := region.opening) is None:
        return []
    theirs = places_of(other.journal.steps)
    in_both = {x.code for x in [*theirs, *setup_of(theirs, ())]} - {""}
    scores = defaultdict[Place, float](float)
    for places, weight in _clues(region, other, opening):
        for n, place in enumerate(statements(places)):
            share = _FALLOFF**n * (_IN_BOTH if place.code in in_both else 1)
            scores[start_of(place)] += weight * share
    lines = sorted(scores, key=lambda x: (not is_editable(x), -scores[x]))
    return statements([_lead(region, opening).site.place, *lines])[:MOST_LINES]


def _clues(region: Region, other: Region, opening: Intermediate) -> Iterator[Clue]:
    matching, k, busy = region.matching, region.side, region.busy_lines
    steps = [opening, *(x for x in region.soon if x.index > opening.index)]
    wrong = places_of(steps)
    yield Clue((x.site.own_place for x in steps), 0.1)
    yield Clue(places_of(region.frontier), 0.4)
    yield Clue(opening.site.callers, 0.15)

    # A step that only moves numbers agrees, and may still hand on the wrong ones.
    place, later = opening.site.place, region.journal.steps[opening.index :][:_NEAR]
    line = [*_on_line(opening), *takewhile(lambda x: x.site.place == place, later)]
    line += [x for x in steps[:_NEAR] if x.site.place == place]
    fed = region.feeding(line)
    moves = places_of(x for x in region.arranging(*line, *steps[:_NEAR]) if x not in steps)
    yield Clue(moves, 0.4)
    yield Clue(places_of(fed), 0.6)
    picks = (x for x in fed if x.made is Made.COMPUTED and matching.has_numbers(x))
    yield Clue(places_of(picks), 0.4)

    # Right numbers are the wrong ones to use if the other side starts from others.
    if operand := _foreign(line, region, other):
        made_in = {operand.site.place, *operand.site.callers}
        yield Clue([x for x in opening.site.callers if x not in made_in], 0.5)
        near = set(ancestors([operand])[-_NEAR:])
        behind = ancestors([operand], lambda x: x not in near or other.starts_from(x))
        yield Clue(places_of(x for x in behind[::-1] if x.made is Made.COMPUTED), 0.5)

    # A step may be missing after the last that agree.
    operands = {origin(x) for step in [*line, *fed, *region.frontier] for x in step.parents}
    last = [x for x in operands - {*fed} if matching.has_numbers(x) and matching.agrees(k, x)]
    agreed = places_of(sorted((x for x in last if not x.source), key=lambda x: -x.index))
    yield Clue(agreed, 0.1)
    yield Clue((y for x in [*agreed, *wrong[:3]] for y in next_use(x) if y not in busy), 0.04)

    # A constant that the other program has nowhere, and where that comes from.
    theirs = list(other.journal.numbers)
    odd = [x for x in region.soon if set(own_numbers(x.numbers, theirs)) - {*PLAIN}]
    yield Clue(places_of(odd), 1)
    yield Clue(setup_of(places_of(odd)[:2], busy), 1.5)
    yield Clue((place for x in odd for place in x.given_on), 0.25)

    # Python's own work is in no step: a setting, an offset, a table made beforehand.
    yield Clue(setup_of(wrong[:1], busy), 0.1)
    yield Clue(setup_of(wrong[:1], ()), 0.1)
    yield Clue(setup_of(moves[:2], busy), 0.12)
    yield Clue((y for x in setup_of(places_of(fed), busy) for y in called_lines(x)), 0.25)


def _foreign(steps: list[Intermediate], region: Region, other: Region) -> Intermediate | None:
    """The latest floats that these steps start from and the other side's steps don't."""
    given = {x for step in steps for x in step.parents} & {*region.operands}
    found = (x for x in given if Matching.has_numbers(x) and not other.starts_from(x))
    return max(found, key=lambda x: x.index, default=None)


def _lead(region: Region, opening: Intermediate) -> Intermediate:
    """The step to name first: the first wrong one, unless it was only handed the wrong numbers."""
    matching, k = region.matching, region.side
    if opening.is_backward:  # a custom function may work its gradient out in advance
        forward = set(ancestors(output.step for output in region.journal.outputs))
        behind = ancestors(region.frontier[:8] or [opening], lambda x: matching.agrees(k, x))
        ahead = [x for x in behind if not (x.is_backward or x.source or x in forward)]
        return next(filter(matching.has_numbers, ahead[::-1]), opening)
    moves = [x for x in region.arranging(*_on_line(opening)) if x.site.place != opening.site.place]
    if matching.is_move(opening):
        return max(moves, key=lambda x: x.index, default=opening)
    operands = (x for x in opening.parents if x.is_float and origin(x).made is not Made.HELD)
    is_rearranged = 0 < (matching.share(k, opening) or 0) < 1 and any(
        matching.twin(k, x) and not matching.has_copy(k, x) for x in operands
    )
    return moves[0] if moves and (is_rearranged or is_index(moves[0])) else opening


def _on_line(step: Intermediate) -> list[Intermediate]:
    """The step and the earlier ones of its line, as all that goes into a line counts."""
    return ancestors([step], lambda each: each.site.place != step.site.place)[-_NEAR:]
