"""Every place where two programs part: find a repair, keep it if it helps, and go on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from operator import or_
from typing import NamedTuple

import numpy as np

from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.pairs import Gap, largest_gap
from study.check.ports.locate.matching import Matching
from study.check.ports.locate.region import Region
from study.check.ports.locate.repairs import Repair, Steps, further_repeats, realignments, repairs
from study.check.ports.record.journal import Changes, Made, descendants
from study.check.ports.verdict import SIDES, Cause
from study.check.running.source_lines import Place
from study.errors import BadInput

MOST_WORK = 400_000  # steps over all runs: a count and not a clock, so that a verdict repeats
MOST_REPAIRS = 100
_CLOSEST = 1e-11  # how near two numbers must be to match, unless the gap itself is smaller


class Divergence(NamedTuple):
    """One place where the programs part."""

    regions: tuple[Region, Region]
    repair: Repair | None  # None if nothing took it away, which ends the search
    undoing: Changes = Changes()  # the repair, in a form that needs no earlier one


class Search:
    """Iterating gives the divergences in turn, and leaves `matching` with all the repairs."""

    def __init__(self, comparison: Comparison) -> None:
        self.start, self._work = comparison, 0.0
        allowed = max(comparison.tolerance(pair).gap.overall for pair in comparison.pairs)
        gap = largest_gap(comparison.wrong)
        self._tolerance = min(max(_CLOSEST, allowed), max(gap / 10, 1e-13), 1e-5)
        self.matching = Matching(comparison, self._tolerance)
        self._realigned: dict[Steps, set] = {}  # each pair of ends, with the lines behind them

    def __iter__(self) -> Iterator[Divergence]:
        for _ in range(MOST_REPAIRS):
            if not self.matching.wrong:
                return
            self._keep_values()
            before = self.matching
            regions = Region(before, 0, before.astray[0]), Region(before, 1, before.astray[1])
            repair = next((each for each in self._repairs(regions) if self._keeps(each)), None)
            if repair is None:
                yield Divergence(regions, None)
                return
            regions, undoing = _behind(before, repair.steps), repair.changes
            if repair.changes.steps:
                repair = self._with_repeats(repair, _lines(regions))
                shifts = self.matching.journals[1].shifts
                undoing = Changes(
                    shifts={n: shifts[n] for n in repair.changes.steps if n in shifts}
                )
            yield Divergence(regions, repair, undoing)

    def effect(self, changes: Sequence[Changes] | None = None) -> float | None:
        """How far the results move with these changes to each side, or with all the repairs."""
        after = self.matching.comparison if changes is None else self.start
        for k, each in enumerate(changes or ()):
            after = after.changed(k, each) if any(vars(each).values()) else after
        moves = max(
            Gap.between(old.values[k], new.values[k], old.floor).overall
            for old, new in zip(self.start.pairs, after.pairs, strict=False)
            for k in (0, 1)
        )
        return moves if np.isfinite(moves) else None

    def _repairs(self, regions: tuple[Region, Region]) -> Iterator[Repair]:
        """The repairs to try. A difference comes back in each layer, so a repeat is first."""
        known = list(self._realigned)
        repeats = (
            repair
            for repair in (realignments(regions, known) if known else ())
            if any(
                _lines(_behind(self.matching, repair.steps)) <= x for x in self._realigned.values()
            )
        )
        for repair in chain(islice(repeats, 3), repairs(regions)):
            if self._work > MOST_WORK:
                return
            yield repair

    def _with_repeats(self, repair: Repair, lines: set) -> Repair:
        """The repair joined with those of the later layers, which then take one run between them.

        They are kept only if each has the same lines behind it, and so hides no other difference.
        """
        earlier = [steps for steps, behind in self._realigned.items() if behind >= lines][-1:]
        self._realigned[_detached(repair.steps)] = lines
        repeats = further_repeats(self.matching, earlier[0], repair.steps) if earlier else []
        if len(repeats) < 2:
            return repair
        changes = reduce(or_, (each.changes for each in repeats))
        after = Matching(self.matching.comparison.changed(1, changes), self._tolerance)
        places = {each for each in lines if isinstance(each[1], Place)}
        for each in repeats:
            for k, end in enumerate(each.steps):
                parents = after.journals[k].steps[end.index].parents if end else ()
                astray = [x for x in parents if not after.agrees(k, x)]
                if not {(k, x) for x in Region.behind(after, k, *astray).places} <= places:
                    return repair
        self.matching = after
        for each in repeats[-2:]:
            self._realigned[_detached(each.steps)] = lines
        return repair._replace(changes=repair.changes | changes)

    def _keeps(self, repair: Repair) -> bool:
        """Runs the program with the repair, and goes on from there if it helps."""
        try:
            comparison = self.matching.comparison.changed(repair.side, repair.changes)
        except Exception:  # the code can't run that way, so this was not the difference
            return False
        self._work += sum(1 + x.size / 50_000 for x in comparison.journals[repair.side].steps)
        after = Matching(comparison, self._tolerance)
        if helps := _helps(repair, self.matching, after):
            self.matching = after
        return helps

    def _keep_values(self) -> None:
        """Where a run was too large to keep whole, keeps it from where it is now in doubt."""
        for k, steps in enumerate(self.matching.astray):
            first = Region(self.matching, k, steps).soon[:40]
            start = max(1, first[0].index - 100) if first else 1
            is_new = start != max(1, self.matching.journals[k].changes.keep_from)
            if is_new and any(step.value is None for step in first):
                comparison = self.matching.comparison.changed(k, Changes(keep_from=start))
                self.matching = Matching(comparison, self._tolerance)


def refuse_unseen(comparison: Comparison) -> None:
    """Raises BadInput if the first wrong numbers come from code that had no rerun in float64."""
    if not any(x.made is Made.UNSEEN for journal in comparison.journals for x in journal.steps):
        return
    matching = Search(comparison).matching
    for name, side, steps in zip(SIDES, comparison.sides, matching.astray, strict=True):
        for step in (each for each in steps if each.made is Made.UNSEEN):
            where = f"before {step.site.place}" if step.site.place else "before it returns"
            raise BadInput(
                f"The results differ, but the {name} can't be followed: {where}, its numbers pass "
                f"through code outside {side.library.value}, where we can neither see the steps "
                "nor make them float64. Compare the parts before and after that code."
            )


def _helps(repair: Repair, before: Matching, after: Matching) -> bool:
    """Whether a result is righted, or the two agree beyond the step that was repaired.

    A constant can force one step to agree, which counts only if the gap halves too. A value that
    was given makes its own step agree, and those that it is made of, so only later ones count.
    """
    k, old, new = 1 - repair.side, before.comparison, after.comparison
    if not new.wrong:
        return True
    agreed = [x for x in before.journals[k].steps if before.twins[k][x.index] >= 0]
    lost = (x for x in agreed if x.made is Made.COMPUTED and after.twins[k][x.index] < 0)
    if any(x.is_float and x.fingerprint.is_telling and not after.agrees(k, x) for x in lost):
        return False
    if len(new.wrong) < len(old.wrong):
        return True
    steps = Region(before, k, before.astray[k]).soon
    steps += [
        x
        for x in before.journals[k].steps
        if x.made is Made.LANDMARK and steps and x.index > steps[0].index
    ][:40]
    if repair.changes.steps:
        later = descendants(before.journals[k], repair.steps[k])
        steps = [x for x in steps if x in later]
    gained = (x for x in steps if after.agrees(k, x) and not before.agrees(k, x))
    kinds = {x.fingerprint: (x.site, x.operation) for x in gained if not before.is_move(x)}
    count = len(set(kinds.values()) if repair.cause is Cause.CONSTANT else kinds)
    is_closer = largest_gap(new.wrong) < largest_gap(old.wrong) / 2
    return count >= (2 if repair.cause is Cause.CONSTANT and not is_closer else 1)


def _behind(matching: Matching, steps: Steps) -> tuple[Region, Region]:
    return Region.behind(matching, 0, steps[0]), Region.behind(matching, 1, steps[1])


def _lines(regions: Sequence[Region]) -> set:
    """The lines of both regions, and how many steps the last of each has, which tells its end."""
    lines: set = {(region.side, place) for region in regions for place in region.places}
    for region in regions:
        sites = [step.site for step in region.computed if Matching.has_numbers(step)]
        lines.add((region.side, sites.count(sites[-1]) if sites else 0))
    return lines


def _detached(steps: Steps) -> Steps:
    """Copies that don't keep their whole runs in memory."""
    first, second = (step and replace(step, parents=(), value=None) for step in steps)
    return first, second
