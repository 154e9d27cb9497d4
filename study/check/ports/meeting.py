"""The next parting, found by trial.

The second program is given a value of the first's and run again. If the two then meet further on,
those steps were the same quantity, and whatever is still wrong has another cause.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from study.check.ports import layouts
from study.check.ports.candidates import Ends, Experience, candidates
from study.check.ports.fingerprint import apart
from study.check.ports.matching import descendants
from study.check.ports.pairs import largest_gap
from study.check.ports.parting import PortParting
from study.check.ports.recognise import recognised
from study.check.ports.record.journal import Intermediate, ancestors
from study.check.ports.runs import PortStanding

_MOST_PAIRS = 24  # that are tried before one leads to a meeting
_MOST_RIVALS = 8  # and after it
_MOST_ARRANGEMENTS = 6
_MOST_HARM = 100  # times as wrong as they were, that realigning may leave the results


class Realignment(NamedTuple):
    parting: PortParting
    after: PortStanding | None = None  # None if the programs did not meet
    gain: tuple[int, int] = (0, 0)  # results that were righted, and steps that met


def next_parting(
    standing: PortStanding, astray: Sequence[list[Intermediate]], experience: Experience
) -> tuple[PortParting, PortStanding] | None:
    """The parting, and how the programs stand once they are realigned there."""
    waiting, failed = (
        islice(candidates(standing, astray, experience), 10 * _MOST_PAIRS),
        list[PortParting](),
    )
    for ends in waiting:
        if (best := _attempt(standing, ends)).after is not None:
            break
        failed.append(best.parting)
        if len(failed) == _MOST_PAIRS or standing.runs.is_spent:
            return None
    else:
        return None
    if best.parting.lines != experience.lines.get(best.parting.signature):
        best = _best_of_rivals(best, waiting, failed)
    experience.lines.setdefault(best.parting.signature, best.parting.lines)
    experience.failures.update((a.index, b.index) for a, b in (x.ends for x in failed) if a and b)
    for inner in failed:
        if _is_first_of_two(inner, best.parting):
            return inner, inner.realigned()
    assert best.after is not None
    found = best.parting, best.after
    while earlier := _before_known(found[0]):
        found = earlier
    return found


def _before_known(outer: PortParting) -> tuple[PortParting, PortStanding] | None:
    """Another difference, if the two are apart already where a known one takes its operand."""
    for _, *sightings in recognised(*outer.stretches):
        earlier = [
            [x for x in ancestors(seen.step.parents) if x in stretch.computed]
            for seen, stretch in zip(sightings, outer.stretches, strict=True)
        ]
        k = int(
            len(earlier[1]) < len(earlier[0])
        )  # the side that makes less of it is the fused one
        if not earlier[k] or (operand := earlier[k][-1]).value is None:
            continue
        others = [x for x in earlier[1 - k] if x.size == operand.size and x.value is not None]
        other = min(others, key=lambda x: apart(x.fingerprint, operand.fingerprint), default=None)
        if other is None:
            continue
        first, second = (other, operand) if k else (operand, other)
        assert first.value is not None and second.value is not None
        for arrangement in layouts.likeliest(first.value, second.value)[:1]:
            inner = PortParting(outer.standing, (first, second), arrangement)
            # Had the two only shared out their work in other ways, this would widen the gap.
            if inner.gap < 0.5 and outer.gap_in(after := inner.realigned()) < 3 * outer.gap:
                return inner, after
    return None


def _best_of_rivals(
    best: Realignment, waiting: Iterator[Ends], failed: list[PortParting]
) -> Realignment:
    """Any two steps meet briefly if the same operation follows each, so a meeting is no proof.

    A rival wins if it leads to more of one, or if it comes before on both sides and leads to some.
    """
    standing, tried = best.parting.standing, 0
    for ends in waiting:
        assert best.after is not None
        is_before = _is_before(ends, best.parting)
        is_after = _is_before(best.parting.ends, PortParting(standing, ends))
        if is_after or not (best.after.differing or best.parting.holds(ends)):
            continue
        rival = _attempt(standing, ends)
        is_nearer = best.parting.holds(ends) and rival.gain >= best.gain
        if rival.after is None:
            failed.append(rival.parting)
        elif rival.gain > best.gain or is_nearer or (is_before and rival.gain > (0, 1)):
            best = rival
        if (tried := tried + 1) == _MOST_RIVALS:
            break
    return best


def _is_before(ends: tuple, parting: PortParting) -> bool:
    """Whether both lie on its stretches, short of its own ends."""
    return parting.holds(ends) and all(a is not b for a, b in zip(ends, parting.ends, strict=True))


def _attempt(standing: PortStanding, ends: Ends) -> Realignment:
    """In whichever arrangement rights most results, and then brings most steps together."""
    first, second = ends
    assert first.value is not None and second.value is not None
    best, later = None, [step.index for step in _later(standing, 0, first, met=False)]
    for arrangement in layouts.likeliest(first.value, second.value)[:_MOST_ARRANGEMENTS]:
        parting = PortParting(standing, ends, arrangement)
        after, best = parting.realigned(), best or Realignment(parting)
        righted = 2 * (len(standing.differing) - len(after.differing))
        righted += righted > 0 and len(after.wrong) < len(standing.wrong)  # in the right order too
        gain = max(0, righted), int(after.matching.is_met[0][later].sum())
        if gain > best.gain and not _does_harm(standing, after, second):
            best = Realignment(parting, after, gain)
        if not after.wrong:
            break
    return best or Realignment(PortParting(standing, ends))


def _later(standing: PortStanding, k: int, step: Intermediate, met: bool) -> list[Intermediate]:
    """The steps that make new numbers of this one's, and that have twins or haven't."""
    later = descendants(step, standing.journals[k].steps[step.index :])
    new = (each for each in later if not _is_copy(each, step))
    return [each for each in new if standing.matching.is_met[k][each.index] == met]


def _is_copy(step: Intermediate, of: Intermediate) -> bool:
    pairs = zip(step.fingerprint, of.fingerprint, strict=True)
    return all(abs(ours - theirs) <= 1e-13 * of.fingerprint.peak for ours, theirs in pairs)


def _does_harm(standing: PortStanding, after: PortStanding, changed: Intermediate) -> bool:
    """Whether it parts what agreed, as where the two only do their work in another order."""
    if largest_gap(after.pairs) > _MOST_HARM * max(largest_gap(standing.pairs), 1e-9):
        return True
    if not standing.matching.is_met[1][changed.index]:
        return False
    is_met = after.matching.is_met[1]
    agreed = _later(standing, 1, changed, met=True)
    return any(step.index < len(is_met) and not is_met[step.index] for step in agreed)


def _is_first_of_two(inner: PortParting, outer: PortParting) -> bool:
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


def _is_nearest(inner: PortParting, outer: PortParting) -> bool:
    """Whether neither of its ends has nearer numbers in any other step of the other stretch."""
    first, second = inner.ends
    assert first and second
    rivals = [(first, x) for x in outer.stretches[1].computed if x.size == first.size]
    rivals += [(x, second) for x in outer.stretches[0].computed if x.size == first.size]
    nearest = min(apart(a.fingerprint, b.fingerprint) for a, b in [(first, second), *rivals])
    return apart(first.fingerprint, second.fingerprint) <= nearest
