"""Where two programs part: a step of each that should be equal, and what leads up to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from study.check.ports.fingerprint import apart, distance
from study.check.ports.layouts import Arrangement
from study.check.ports.matching import prints_of
from study.check.ports.pairs import Gap
from study.check.ports.record.journal import Intermediate, Made, origin
from study.check.ports.runs import Standing
from study.check.ports.stretch import Stretch

_WINDOW = 150  # of each side's first steps astray, among which the two that part are looked for


@dataclass(frozen=True)
class Parting:
    standing: Standing
    ends: tuple[Intermediate | None, Intermediate | None]
    arrangement: Arrangement | None = None  # of the first's end as the second's, if they are a pair

    @cached_property
    def stretches(self) -> tuple[Stretch, Stretch]:
        def stretch(k: int) -> Stretch:
            steps = self.standing.matching.astray(k, filter(None, [self.ends[k]]))
            return Stretch(self.standing.runs.sides[k].library, self.standing.journals[k], steps)

        return stretch(0), stretch(1)

    @property
    def signature(self) -> tuple:
        """What it shares with the same parting in another layer, or at another step of training."""
        return tuple(end and signature(end) for end in self.ends)

    @cached_property
    def gap(self) -> float:
        """Between its ends, as a share of their size."""
        first, second = (end.value if end else None for end in self.ends)
        if self.arrangement is None or first is None or second is None:
            return np.inf
        return Gap.between(self.arrangement.of(first), second).overall

    def is_closed_in(self, after: Standing) -> bool:
        """Whether its ends agree after some change."""
        pairs = list(zip(self.ends, after.journals, strict=True))
        if self.arrangement is None or any(x is None or x.index >= len(j.steps) for x, j in pairs):
            return False
        first, second = (journal.steps[end.index] for end, journal in pairs if end)
        before = apart(*(end.fingerprint for end in self.ends if end))
        return apart(first.fingerprint, second.fingerprint) < min(1e-10, before / 100)


def signature(step: Intermediate) -> tuple:
    return step.operation, step.site, step.shape


def candidates(
    standing: Standing, astray: Sequence[list[Intermediate]], seen: set[tuple]
) -> Iterator[tuple[Intermediate, Intermediate]]:
    """Pairs of steps that could be the same quantity, the likeliest first.

    Such steps have one size and come from the same weights. They are likelier the sooner they come
    after the last match and the nearer their numbers are, or if the programs parted there before.
    """
    first, second = (
        [x for x in steps if x.made is not Made.REARRANGED and x.value is not None][:_WINDOW]
        for steps in astray
    )
    if not (first and second):
        return
    lengths = [
        np.array(
            [
                1 + sum(x.made is Made.COMPUTED for x in standing.matching.astray(k, [step]))
                for step in steps
            ]
        )
        for k, steps in enumerate((first, second))
    ]
    lineages = _lineages(standing)
    far = distance(prints_of(first)[:, None], prints_of(second)[None]) > 0.02
    ranked = []
    for i, a in enumerate(first):
        for j, b in enumerate(second):
            if a.size == b.size and a.is_float == b.is_float and a.is_backward == b.is_backward:
                cost = (lengths[0][i] + lengths[1][j]) * (4 if far[i, j] else 1)
                cost *= 1 if lineages[0][a.index] == lineages[1][b.index] else 10
                ranked.append((cost / (3 if (signature(a), signature(b)) in seen else 1), i, j))
    for _, i, j in sorted(ranked):
        yield first[i], second[j]


def _lineages(standing: Standing) -> list[list[int]]:
    """For each step, which of the sources that both sides have it comes from, as a set of bits."""
    shared: dict[tuple, int] = {}
    names = [
        {key: (step.size, f"{step.fingerprint.rms:.9g}") for key, step in journal.sources.items()}
        for journal in standing.journals
    ]
    for name in set(names[0].values()) & set(names[1].values()):
        shared[name] = 1 << len(shared)
    found: list[list[int]] = [[], []]
    for k, journal in enumerate(standing.journals):
        for step in journal.steps:
            counts = (
                step.source is not None and step.is_float and origin(step).fingerprint.is_telling
            )
            bits = shared.get(names[k][step.source.key], 0) if counts and step.source else 0
            for parent in step.parents:
                bits |= found[k][parent.index]
            found[k].append(bits)
    return found
