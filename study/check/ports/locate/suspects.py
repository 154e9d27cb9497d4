"""The lines of a region on which the slip may be, ranked by the clues that point to each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from study.check.ports.locate.assignments import conditions_of, next_use, setup_of
from study.check.ports.locate.region import Region, is_index, places_of
from study.check.ports.record.journal import Intermediate, Made, ancestors, origin
from study.check.running.source_lines import Place, is_editable

MOST_LINES = 5
_NEAR = 40  # steps, beyond which a line is only wrong because an earlier one is
_IN_BOTH = 0.25  # what is left to a line that the other program has too, to the letter


class Clue(NamedTuple):
    """Lines that one kind of evidence points to, the likeliest first."""

    places: Iterable[Place | None]
    weight: float  # about how often the first is the slip
    falloff: float  # what each further one counts for, as a share of the one before


def suspects(region: Region, is_bounded: bool = True) -> list[Place]:
    """The likeliest few lines, in order.

    A region `is_bounded` if it ends where the two can be compared again, and not at the results.
    """
    if (opening := region.opening) is None:
        return []
    theirs = places_of(region.matching.journals[1 - region.side].steps)
    in_both = {x.code for x in [*theirs, *setup_of(theirs, ())]} - {""}
    scores = defaultdict[Place, float](float)
    for places, weight, falloff in _clues(region, opening, is_bounded):
        for n, place in enumerate(dict.fromkeys(filter(None, places))):
            scores[place] += weight * falloff**n * (_IN_BOTH if place.code in in_both else 1)
    lines = sorted(scores, key=lambda x: (not is_editable(x), -scores[x]))
    return list(dict.fromkeys([*places_of([_lead(region, opening), opening]), *lines]))[:MOST_LINES]


def _clues(region: Region, opening: Intermediate, is_bounded: bool) -> Iterator[Clue]:
    matching, k, busy = region.matching, region.side, region.busy_lines
    first = region.frontier[:8] or [opening]
    steps = [opening, *first, *(x for x in region.soon if x.index > opening.index)]
    wrong = places_of(steps)
    yield Clue(wrong[1:], 0.16, 0.85 if is_bounded else 0.5)
    yield Clue((x.site.own_place for x in steps if not is_editable(x.site.place)), 0.16, 0.85)

    # A step that only moves numbers is never wrong itself, and nor is a piece of the right array.
    def is_whole(step: Intermediate) -> bool:
        return bool(matching.twin(k, step)) and not matching.is_move(step)

    moves = places_of(x for x in region.arranging(*steps[:_NEAR]) if x not in steps)
    behind = [x for x in ancestors([opening], is_whole)[-_NEAR:] if x.made is Made.COMPUTED]
    pieces = [x for x in places_of(filter(matching.is_move, behind[::-1])) if x not in wrong[:1]]
    yield from (Clue(moves, 0.2, 0.65), Clue(pieces, 0.08, 0.6))

    # Right numbers may be the wrong ones to use, above all if another line works them out too.
    def is_twice(step: Intermediate) -> bool:
        alike = (x for x in region.journal.steps if x.operation == step.operation)
        others = (x for x in alike if x.site.place != step.site.place)
        return not matching.is_move(step) and any(x.fingerprint == step.fingerprint for x in others)

    on_line = [x for x in steps[:_NEAR] if x.site.place == opening.site.place]
    operands = {origin(x) for step in [*_on_line(opening), *on_line, *first] for x in step.parents}
    agreed = [x for x in operands if matching.has_numbers(x) and matching.agrees(k, x)]
    agreed = sorted((x for x in agreed if not x.source), key=lambda x: -x.index)
    yield from (Clue(places_of(agreed), 0.1, 0.9), Clue(places_of(filter(is_twice, agreed)), 0.5, 1))
    passed = {place for x in agreed for place in (x.site.place, *x.site.callers)}
    yield Clue([x for x in opening.site.callers[:2] if x not in passed], 0.15, 0.3)

    # Python's own work is in no step: a setting, an offset, a cache, a condition, a line left out.
    constants = [place for x in steps[:_NEAR] for place in x.given_on if place]
    later = places_of(x for x in matching.astray[k] if x.index > opening.index)
    later = [x for x in later if x not in wrong]
    yield Clue(setup_of(wrong[:1], busy), 0.1, 0.7)
    yield Clue(setup_of([*moves[:2], *places_of(agreed), *opening.site.callers[:1]], busy), 0.04, 0.8)
    yield Clue(setup_of(pieces[:2], busy), 0.07, 0.5)
    yield Clue([*setup_of(constants, busy)[:1], *constants], 0.15, 0.6)
    yield Clue((y for x in [*later[:3], *moves[:3]] for y in conditions_of(x)), 0.08, 0.3)
    uses = (y for x in [*places_of(agreed), *wrong[:3]] for y in next_use(x))
    yield Clue((x for x in uses if x not in busy), 0.08, 0.3)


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
