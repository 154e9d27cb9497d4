"""Where two programs part: a step of each that should be equal, and what leads up to them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from study.check.ports.fingerprint import apart
from study.check.ports.layouts import Rearrangement, fitting
from study.check.ports.pairs import Gap
from study.check.ports.record.journal import Intermediate, Made
from study.check.ports.runs import PortStanding
from study.check.ports.stretch import Stretch


@dataclass(frozen=True)
class PortParting:
    standing: PortStanding
    ends: tuple[Intermediate | None, Intermediate | None]
    arrangement: Rearrangement | None = (
        None  # of the first's end as the second's, if they are a pair
    )

    @cached_property
    def stretches(self) -> tuple[Stretch, Stretch]:
        steps = [self.standing.matching.astray(k, filter(None, [self.ends[k]])) for k in (0, 1)]
        return self.standing.stretch(0, steps[0]), self.standing.stretch(1, steps[1])

    @property
    def signature(self) -> tuple:
        """What it shares with the same parting in another layer, or at another step of training."""
        return tuple(end and signature(end) for end in self.ends)

    @property
    def lines(self) -> frozenset:
        return frozenset(place for stretch in self.stretches for place in stretch.places)

    @property
    def is_backward(self) -> bool:
        return any(end and end.is_backward for end in self.ends)

    @cached_property
    def gap(self) -> float:
        """Between its ends, as a share of their size."""
        first, second = (end.value if end else None for end in self.ends)
        if self.arrangement is None or first is None or second is None:
            return np.inf
        return Gap.between(self.arrangement.of(first), second).overall

    def gap_in(self, after: PortStanding) -> float:
        """The same after some change."""
        first, second = (
            journal.steps[end.index] if end and end.index < len(journal.steps) else None
            for end, journal in zip(self.ends, after.journals, strict=True)
        )
        return PortParting(after, (first, second), self.arrangement).gap

    def lonely(self, k: int) -> list[Intermediate]:
        """The weights and tables on one stretch that the other program has nothing like."""
        weights = self.standing.runs.weights
        return [step for step in self.stretches[k].steps if weights.is_lonely(k, step)]

    def holds(self, ends: tuple[Intermediate | None, Intermediate | None]) -> bool:
        """Whether these steps lie on its stretches, and are not its own ends."""
        pairs = zip(ends, self.stretches, strict=True)
        return ends != self.ends and all(end in stretch.steps for end, stretch in pairs)

    def realigned(self) -> PortStanding:
        """How the programs stand once the second is given the first's end for its own."""
        first, second = self.ends
        assert first and second and first.value is not None and self.arrangement
        value = self.arrangement.of(first.value)
        if second.source is not None:
            return self.standing.changed(1, sources={second.source.key: value})
        return self.standing.changed(1, steps={second.index: value})

    def is_closed_in(self, after: PortStanding) -> bool:
        """Whether its ends agree after some change."""
        pairs = list(zip(self.ends, after.journals, strict=True))
        if self.arrangement is None or any(x is None or x.index >= len(j.steps) for x, j in pairs):
            return False
        first, second = (journal.steps[end.index] for end, journal in pairs if end)
        before = apart(*(end.fingerprint for end in self.ends if end))
        if apart(first.fingerprint, second.fingerprint) >= min(1e-10, before / 100):
            return False
        is_kept = first.value is not None and second.value is not None
        return not is_kept or fitting(first.value, second.value) is not None  # type: ignore[arg-type]


def signature(step: Intermediate) -> tuple:
    return step.operation, step.site, step.shape, step.made is Made.LANDMARK
