"""The next parting, found by trial.

The second program is given a value of the first's and run again. If the two then meet further on,
those steps were the same quantity, and whatever is still wrong has another cause.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from study.check.ports import layouts
from study.check.ports.candidates import Ends, candidates
from study.check.ports.fingerprint import apart
from study.check.ports.matching import descendants
from study.check.ports.pairs import largest_gap
from study.check.ports.parting import Parting
from study.check.ports.recognise import recognised
from study.check.ports.record.journal import Intermediate
from study.check.ports.runs import Standing

_MOST_PAIRS = 24  # that are tried before one leads to a meeting
_MOST_NEARER = 6  # and after it, to shorten the stretches
_MOST_ARRANGEMENTS = 6
_MOST_HARM = 100  # times as wrong as they were, that realigning may leave the results


class Attempt(NamedTuple):
    parting: Parting
    after: Standing | None  # None if the programs did not meet


def next_parting(
    standing: Standing, astray: Sequence[list[Intermediate]], seen: set[tuple]
) -> tuple[Parting, Standing] | None:
    """The parting, and how the programs stand once they are realigned there."""
    waiting, failed = islice(candidates(standing, astray, seen), 10 * _MOST_PAIRS), list[Parting]()
    for ends in waiting:
        parting, after = _attempt(standing, ends)
        if after is not None:
            break
        failed.append(parting)
        if len(failed) == _MOST_PAIRS or standing.runs.is_spent:
            return None
    else:
        return None
    if parting.signature in seen:
        return parting, after
    for ends in islice((each for each in waiting if parting.holds(each)), _MOST_NEARER):
        nearer, then = _attempt(standing, ends)
        if then is None:
            failed.append(nearer)
        else:
            parting, after = nearer, then
    for inner in failed:
        if _is_first_of_two(inner, parting):
            return inner, inner.realigned()
    return parting, after


def _attempt(standing: Standing, ends: Ends) -> Attempt:
    """In whichever arrangement rights most results, and then brings most steps together."""
    first, second = ends
    assert first.value is not None and second.value is not None
    later = [
        step.index
        for step in descendants(first, standing.journals[0].steps[first.index :])
        if apart(step.fingerprint, first.fingerprint) > 1e-13
        and not standing.matching.is_met[0][step.index]
    ]
    attempts: dict[tuple, Attempt] = {}
    for arrangement in layouts.likeliest(first.value, second.value)[:_MOST_ARRANGEMENTS]:
        parting = Parting(standing, ends, arrangement)
        after = parting.realigned()
        righted = max(0, len(standing.differing) - len(after.differing))
        met = int(after.matching.is_met[0][later].sum())
        # Where the two only order their work differently, it brings them together and then apart.
        does_harm = largest_gap(after.pairs) > _MOST_HARM * max(largest_gap(standing.pairs), 1e-9)
        gain = (righted, met, -len(after.wrong)) if (righted or met) and not does_harm else ()
        if gain not in attempts and gain >= max(attempts, default=()):
            attempts = {gain: Attempt(parting, after if gain else None)}
        if not after.wrong:
            break
    return next(iter(attempts.values()), Attempt(Parting(standing, ends), None))


def _is_first_of_two(inner: Parting, outer: Parting) -> bool:
    """Whether `inner` is a difference too, after which the programs part again before they meet.

    It is if it shows a known one and ends both its lines, or if the two go line for line.
    """
    if not (inner.arrangement and outer.holds(inner.ends)):
        return False
    pairs = list(zip(inner.ends, outer.stretches, strict=True))
    if any(end is stretch.steps[-1] for end, stretch in pairs):
        return False
    if any(recognised(*inner.stretches)):
        goes_on = any(
            end and step.index > end.index and step.site == end.site
            for end, stretch in pairs
            for step in stretch.computed
        )
        return inner.gap < min(0.2, 10 * outer.gap) and not goes_on and _is_nearest(inner, outer)
    counts = {
        len(each) for stretch in outer.stretches for each in (stretch.computed, stretch.places)
    }
    return len(counts) == 1 and all(end is stretch.opening for end, stretch in pairs)


def _is_nearest(inner: Parting, outer: Parting) -> bool:
    """Whether neither of its ends has nearer numbers in any other step of the other stretch."""
    first, second = inner.ends
    assert first and second
    rivals = [(first, x) for x in outer.stretches[1].computed if x.size == first.size]
    rivals += [(x, second) for x in outer.stretches[0].computed if x.size == first.size]
    nearest = min(apart(a.fingerprint, b.fingerprint) for a, b in [(first, second), *rivals])
    return apart(first.fingerprint, second.fingerprint) <= nearest
