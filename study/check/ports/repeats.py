"""A difference comes back in each layer and at each step of training. This saves a run for each.

Where the same two lines run again with like numbers, the programs are realigned at once. That would
hide any other difference before one of those steps. So it is kept only as far as each has come by
the lines that the first did, and the rest is tried again when the next difference has been found.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from study.check.ports.candidates import are_alike
from study.check.ports.fingerprint import apart, distance
from study.check.ports.layouts import Rearrangement
from study.check.ports.matching import prints_of
from study.check.ports.pairs import Gap
from study.check.ports.parting import PortParting, signature
from study.check.ports.record.journal import Intermediate, Made
from study.check.ports.runs import PortStanding
from study.check.ports.training import updated_weights

Counterparts = tuple[Intermediate, Intermediate, Rearrangement]


@dataclass(eq=False)
class Precedent:
    """What a later parting must share with one that was looked into, to count as its repeat."""

    signature: tuple
    arrangement: Rearrangement
    covered: set
    is_optimiser: bool = False
    widest_gap: float = math.inf
    steps: set[int] = field(default_factory=set)  # of the second program: its end, and the repeats

    @classmethod
    def of(cls, parting: PortParting, widest_gap: float = math.inf) -> "Precedent":
        assert parting.arrangement and parting.ends[1]
        steps = [step for stretch in parting.stretches for step in stretch.steps]
        covered = _covered(steps, widest_gap < math.inf)
        is_optimiser = any(each.within("step", "apply_updates") for each in parting.stretches)
        ends = {parting.ends[1].index}
        return cls(parting.signature, parting.arrangement, covered, is_optimiser, widest_gap, ends)

    @property
    def is_rounding(self) -> bool:
        """Whether it is no difference, so that a repeat is none only if it is as small."""
        return self.widest_gap < math.inf

    def lookalikes(self, standing: PortStanding) -> Iterator[Counterparts]:
        """The steps that could be its repeats."""
        updates = list(updated_weights(*standing.journals)) if self.is_optimiser else []
        for a, b, arrangement in updates or self._on_its_lines(standing):
            if a.value is not None and not standing.matching.is_met[1][b.index]:
                yield a, b, arrangement

    def is_repeated_at(self, a: Intermediate, b: Intermediate, after: PortStanding) -> bool:
        """Whether realigning `b` took away no more than was taken away here."""
        if b.index not in after.journals[1].shifts:
            return False
        ends = after.journals[0].steps[a.index], after.journals[1].steps[b.index]
        steps = [x for k in (0, 1) for x in after.matching.behind(k, [ends[k]])]
        value, shift = after.journals[1].changes.steps[b.index], after.journals[1].shifts[b.index]
        if self.is_rounding and Gap.between(value * 1.0, value - shift).overall > self.widest_gap:
            return False
        return _covered(steps, self.is_rounding) <= self.covered | _covered([a, b], False)

    def _on_its_lines(self, standing: PortStanding) -> Iterator[Counterparts]:
        """Paired in their order if both lines run equally often, and otherwise by their numbers."""
        firsts, seconds = (
            [step for step in journal.steps if signature(step) == wanted and not step.source]
            for journal, wanted in zip(standing.journals, self.signature, strict=True)
        )
        if not (firsts and seconds):
            return
        pairs = list(zip(firsts, seconds, strict=False))
        if len(firsts) != len(seconds) or self.is_rounding:
            pairs = _nearest(firsts, seconds)
        for a, b in pairs:
            if a.value is None or b.value is None or apart(a.fingerprint, b.fingerprint) >= 0.9:
                continue
            if are_alike(self.arrangement.of(a.value), b.value):
                yield a, b, self.arrangement


def with_repeats_realigned(standing: PortStanding, precedents: list[Precedent]) -> PortStanding:
    """Adds each step that it realigns to the `steps` of its precedent."""
    if not standing.differing:
        return standing
    proposed: dict[int, tuple[Intermediate, Intermediate, list[Precedent]]] = {}
    values: dict[int, np.ndarray] = {}
    for precedent in precedents:
        for a, b, arrangement in precedent.lookalikes(standing):
            assert a.value is not None
            values.setdefault(b.index, arrangement.of(a.value))
            proposed.setdefault(b.index, (a, b, []))[2].append(precedent)
    if not proposed:
        return standing
    after, kept = standing.changed(1, steps=values), dict[int, np.ndarray]()
    for index, (a, b, possible) in sorted(proposed.items()):
        repeated = next((each for each in possible if each.is_repeated_at(a, b, after)), None)
        if repeated is None:
            return standing.changed(1, steps=kept) if kept else standing
        repeated.steps.add(index)
        kept[index] = values[index]
    return after


def _nearest(
    firsts: list[Intermediate], seconds: list[Intermediate]
) -> list[tuple[Intermediate, Intermediate]]:
    """The pairs in which each has the other for its nearest."""
    if len(firsts) * len(seconds) > 1_000_000:
        return []
    far = distance(prints_of(firsts)[:, None], prints_of(seconds)[None])
    back = np.argmin(far, axis=0)
    return [(firsts[i], seconds[j]) for i, j in enumerate(np.argmin(far, axis=1)) if back[j] == i]


def _covered(steps: list[Intermediate], is_rounding: bool) -> set:
    """The lines that they compute on, and their weights, or for rounding just their shapes."""
    lines = {x.site.place for x in steps if x.made is not Made.REARRANGED and not x.source}
    return lines | {x.shape if is_rounding else x.fingerprint for x in steps if x.source}
