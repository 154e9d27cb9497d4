"""What two calls leave behind, such as running averages, paired by what it was before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from study.check.ports.decide.pairs import Gap, Kind, Pair, likeliest_order, steps_of
from study.check.ports.record.fingerprint import Fingerprint
from study.check.ports.record.journal import Journal, State
from study.check.ports.tolerances import LOOSEST
from study.check.ports.verdict import Observation, Topic
from study.text import printable


def paired(journals: Sequence[Journal]) -> list[tuple[str, str]]:
    """The names of the arrays that both have changed from the same numbers, or have both made.

    Several may start alike, as running means do at 0. Those go by their names or their likeness.
    """
    groups = defaultdict[tuple, tuple[list[State], list[State]]](lambda: ([], []))
    for k, journal in enumerate(journals):
        for each in _by_name(journal).values():
            groups[_start(each), each.after.value.size][k].append(each)
    found: list[tuple[str, str]] = []
    for first, second in groups.values():
        shared = {x.name for x in first} & {x.name for x in second}
        found += [(name, name) for name in sorted(shared)]
        first, second = ([x for x in side if x.name not in shared] for side in (first, second))
        if first and len(first) == len(second):
            order = likeliest_order([x.after for x in first], [x.after for x in second])
            found += [(x.name, second[n].name) for x, n in zip(first, order, strict=True)]
    return found


def of_state(journals: Sequence[Journal], names: Sequence[tuple[str, str]]) -> list[Pair]:
    """One pair for each two names. Arrays that lie in other ways are compared in sorted order."""
    pairs, states = [], [_by_name(journal) for journal in journals]
    for ours, theirs in names:
        first, second = states[0][ours], states[1][theirs]
        values = first.after.value, second.after.value
        lay_alike = first.before is None or np.array_equal(first.before, np.asarray(second.before))
        if values[0].shape != values[1].shape or not lay_alike:
            values = np.sort(values[0], None), np.sort(values[1], None)
        steps = steps_of([first.after]), steps_of([second.after])
        pairs.append(Pair(f"the state `{printable(ours)}`", values, steps, Kind.STATE))
    return pairs


def left_out(
    journals: Sequence[Journal], names: Sequence[tuple[str, str]]
) -> Iterator[Observation]:
    """A remark on each side's changes that have no counterpart, and that it doesn't return."""
    for k, journal in enumerate(journals):
        returned = {Fingerprint.of(x.value) for x in journal.outputs} if journal.state else set()
        compared = {both[k] for both in names}
        alone = [
            f"`{printable(x.name)}`"
            for x in _by_name(journal).values()
            if x.name not in compared
            and x.before is not None
            and Gap.between(x.before, x.after.value).overall > 10 * LOOSEST
            and Fingerprint.of(x.after.value) not in returned
        ]
        if alone:
            yield Observation(Topic.UNPAIRED_STATE, k, tuple(alone))


def _by_name(journal: Journal) -> dict[str, State]:
    """The state under names that are made distinct, as two closures may each have a `mean`."""
    found: dict[str, State] = {}
    for each in journal.state:
        name = each.name if each.name not in found else f"{each.name} ({len(found)})"
        found[name] = each._replace(name=name)
    return found


def _start(state: State) -> tuple:
    """What it shares with its counterpart: its numbers before the call, or else its name."""
    if state.before is None:
        return (state.name.rpartition(".")[2],)
    numbers = Fingerprint.of(state.before)
    return state.name.endswith(".grad"), f"{numbers.rms:.5g}", f"{numbers.high:.5g}"
