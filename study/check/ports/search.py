"""Every place where two programs part: find one, say what it is, take it away, and go on."""

from dataclasses import dataclass, field, replace

import numpy as np

from study.check.ports import blame, order, stops
from study.check.ports.candidates import Experience
from study.check.ports.difference import Aside, Cause, Difference
from study.check.ports.meeting import next_parting
from study.check.ports.pairs import Gap, Pair
from study.check.ports.parting import PortParting
from study.check.ports.record.journal import Changes, Intermediate, Made, origin
from study.check.ports.repeats import Precedent, with_repeats_realigned
from study.check.ports.rounding import first_rounded, rounding_at
from study.check.ports.runs import PortStanding
from study.check.ports.wording import SIDES
from study.errors import BadInput

MOST_DIFFERENCES = 20
_LONG = 25  # steps of a stretch that could well hold a second difference
_SPREAD = 4  # times the gap that a rounded table first made, which it may make in another layer


@dataclass
class _Found:
    """One difference, with all that was changed to take it away."""

    difference: Difference
    precedents: list[Precedent] = field(default_factory=list)  # where it was realigned
    mends: list[tuple[int, Changes]] = field(default_factory=list)  # of weights and constants
    covered: set[tuple[int, int]] = field(default_factory=set)  # its stretches, as side and index

    def explains(self, other: Difference, parting: PortParting) -> bool:
        """Whether another parting is this difference again, reached by another way."""
        openings = [(k, x.opening.index) for k, x in enumerate(parting.stretches) if x.opening]
        pairs = (self.difference.first, other.first), (self.difference.second, other.second)
        on_same_lines = all(ours.place == theirs.place for ours, theirs in pairs)
        in_same_call = on_same_lines and any(theirs.within or ours.habit for ours, theirs in pairs)
        is_vague = other.cause is Cause.OPERATION
        return is_vague and (in_same_call or not self.covered.isdisjoint(openings))


class Search:
    """Finds `differences` and `asides`, and leaves `standing` as near agreement as it got."""

    def __init__(self, standing: PortStanding) -> None:
        self.start = self.standing = standing
        self.differences: list[Difference] = []
        self.asides: list[Aside] = []
        self.is_complete = True
        self._found: dict[tuple, _Found] = {}
        self._experience = Experience()
        self._precedents: list[Precedent] = []
        if standing.wrong:
            standing.runs.measure_rounding(standing)
        if standing.wrong and (unshared := blame.of_uncopied_weights(standing.runs.weights)):
            self.differences, self.is_complete = [unshared], False
        elif standing.wrong:
            self._run()

    def _run(self) -> None:
        while self._wrong() and self._wrong()[0].is_gradient:
            if (lifted := stops.lifted(self.standing)) is None:
                break
            self._mend(*lifted)
        while self._wrong():
            is_spent = self.standing.runs.is_spent or len(self._found) >= MOST_DIFFERENCES
            if is_spent or not self._take_away_next():
                self.is_complete = False
                break
        self.differences = [self._measured(found) for found in self._found.values()]
        self.differences += filter(None, map(blame.of_plain_number, self.standing.differing))
        for pair in self.standing.wrong:
            if pair.is_reordered and not (pair.is_gradient and self.differences):
                self.differences.append(order.of_result(pair, self.standing))

    def _wrong(self) -> list[Pair]:
        """The results to trace back: the outputs as long as any differs, and then the gradients."""
        wrong = [pair for pair in self.standing.differing if not blame.of_plain_number(pair)]
        return [pair for pair in wrong if not pair.is_gradient] or wrong

    def _astray(self) -> list[list[Intermediate]]:
        wrong, found = self._wrong(), []
        for k in (0, 1):
            ends = [origin(step) for pair in wrong for step in pair.steps[k]]
            steps = self.standing.matching.astray(k, ends)
            found.append([step for step in steps if step.is_backward or not wrong[0].is_gradient])
        return found

    def _take_away_next(self) -> bool:
        """False if the next difference can only be pointed at."""
        self._keep_values()
        if rounded := first_rounded(self.standing, self._astray()):
            self._excuse(*rounded, rounded[0].realigned())
            return True
        if (found := next_parting(self.standing, self._astray(), self._experience)) is None:
            self._point_at()
            return False
        parting, after = found
        _refuse_unseen(parting)
        if aside := rounding_at(parting):
            self._excuse(parting, aside, after)
            return True
        differences, mended = self._differences_at(parting)
        end = parting.ends[1]
        assert end is not None
        if mended or end.source:
            self._mend(differences[0], mended or after)
            return True
        self._go_on(precedent := Precedent.of(parting), after)
        for difference in differences:
            self._note(difference, parting).precedents.append(precedent)
        is_long = min(len(stretch.computed) for stretch in parting.stretches) > _LONG
        self.is_complete &= not is_long or any(each.known for each in differences)
        return True

    def _excuse(self, parting: PortParting, aside: Aside, after: PortStanding) -> None:
        self.asides += [aside] * all(each.place != aside.place for each in self.asides)
        self._go_on(Precedent.of(parting, widest_gap=_SPREAD * parting.gap), after)

    def _go_on(self, precedent: Precedent, after: PortStanding) -> None:
        self._precedents.append(precedent)
        self.standing = with_repeats_realigned(after, self._precedents)

    def _keep_values(self) -> None:
        """Where a run was too large to keep whole, keeps it from where it is now in doubt."""
        for k, steps in enumerate(self._astray()):
            first = [step for step in steps if step.made is Made.COMPUTED][:20]
            start = max(0, first[0].index - 20) if first else 0
            is_new = start != self.standing.journals[k].changes.keep_from
            if is_new and any(step.value is None for step in first):
                self.standing = self.standing.changed(k, keep_from=start)

    def _differences_at(self, parting: PortParting) -> tuple[list[Difference], PortStanding | None]:
        in_gradient = self.standing.runs.cotangents[0] is not None
        if in_gradient and (stop := stops.behind(parting)):
            return [stop], None
        differences, mended = blame.differences_at(parting)
        return [replace(each, in_gradient=in_gradient) for each in differences], mended

    def _note(self, difference: Difference, parting: PortParting | None = None) -> _Found:
        """The entry for a difference, which is a new one only if the difference is new."""
        spots = difference.first, difference.second
        what = difference.known or tuple(spot.weights or spot.operation for spot in spots)
        key, found = (what, *(spot.place for spot in spots)), None
        if parting and not difference.known and key not in self._found:
            found = next((x for x in self._found.values() if x.explains(difference, parting)), None)
        found = found or self._found.setdefault(key, _Found(difference))
        for k, stretch in enumerate(parting.stretches) if parting else ():
            found.covered |= {(k, step.index) for step in stretch.computed}
        return found

    def _mend(self, difference: Difference, after: PortStanding) -> None:
        k = 0 if after.takes[1] is self.standing.takes[1] else 1
        mend = after.journals[k].changes.beyond(self.standing.journals[k].changes)
        self._note(difference).mends.append((k, mend))
        self.standing = with_repeats_realigned(after, self._precedents)

    def _point_at(self) -> None:
        """With no pair of steps to go on from, all we have is the first astray on each side."""
        astray = self._astray()
        first, second = (steps[-1] if steps else None for steps in astray)
        _refuse_unseen(PortParting(self.standing, (first, second)))
        first, second = (self.standing.stretch(k, astray[k]).opening for k in (0, 1))
        differences, _ = self._differences_at(PortParting(self.standing, (first, second)))
        named = {
            (x.difference.first.place, x.difference.second.place) for x in self._found.values()
        }
        for difference in differences:
            if (difference.first.place, difference.second.place) not in named:
                self._note(blame.with_shapes(difference, self._wrong()[0]))

    def _measured(self, found: _Found) -> Difference:
        """With how far the results move when this difference alone is taken away."""
        shifts = self.standing.journals[1].shifts
        steps = {step for each in found.precedents for step in each.steps} & shifts.keys()
        if not (steps or found.mends):
            return found.difference
        after = self.standing
        if len(self._found) > 1 or self.asides:
            after = self.start.changed(1, shifts={n: shifts[n] for n in steps})
            for k, mend in found.mends:
                after = after.changed(
                    k, sources=mend.sources, numbers=mend.numbers, lifted=mend.lifted
                )
        moves = max(
            Gap.between(old.values[k], new.values[k], old.floor).overall
            for old, new in zip(self.start.pairs, after.pairs, strict=False)
            for k in (0, 1)
        )
        times = max(1, len(steps))
        return replace(found.difference, times=times, moves=moves if np.isfinite(moves) else None)


def _refuse_unseen(parting: PortParting) -> None:
    for name, stretch in zip(SIDES, parting.stretches, strict=True):
        for step in (each for each in stretch.steps if each.made is Made.UNSEEN):
            where = f"before {step.site.place}" if step.site.place else "before it returns"
            raise BadInput(
                f"The results differ, but the {name} can't be followed: {where}, its numbers pass "
                f"through code outside {stretch.library.value}, where we can neither see the steps "
                "nor make them float64. Compare the parts before and after that code."
            )
