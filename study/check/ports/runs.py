"""Both programs, run with whatever changes are being tried, and their results held together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from study.check.ports import gradients
from study.check.ports.fingerprint import distance
from study.check.ports.gradients import GradientSummary
from study.check.ports.matching import Matching, prints_of
from study.check.ports.pairs import TIGHT, Gap, Pair, of_outputs
from study.check.ports.record.journal import Changes, Intermediate, Journal, Key
from study.check.ports.record.side import Cotangents, Side
from study.check.ports.stretch import Stretch
from study.check.ports.weights import Weights

MOST_WORK = 400_000  # steps over all runs: a count and not a clock, so that a verdict repeats
MARGIN = 16  # a gap may be this many times what moving the sources' last digits does
LOOSEST = 1e-7  # however noisy a step is, beyond this it would match others by chance
_JIGGLES = (16, -13, 11, -7, 5, -3)  # in units of float64's last place


@dataclass(frozen=True)
class Take:
    """One run of one side."""

    journal: Journal
    slopes: dict[Key, GradientSummary]


@dataclass
class Runs:
    """What stays the same while changes are tried: the programs, and the question put to them."""

    sides: Sequence[Side]
    order: list[int]  # of the second's outputs
    weights: Weights
    cotangents: Sequence[Cotangents | None] = (None, None)
    blanks: Sequence[tuple[Key, Key]] = ()  # weights of each side that only their gradients pair
    allowed: dict[str, Gap] = field(default_factory=dict)  # for each pair, where rounding needs it
    noise: Sequence[np.ndarray] = (np.zeros(0), np.zeros(0))  # of each step of each side
    work: float = 0  # in steps, with a large array counted as several

    @property
    def is_spent(self) -> bool:
        return self.work > MOST_WORK

    def take(self, k: int, changes: Changes) -> Take:
        journal = self.sides[k].record(changes, self.cotangents[k])
        self.work += sum(1 + step.size / 50_000 for step in journal.steps)
        return Take(journal, gradients.condense(journal))

    def measure_rounding(self, standing: "PortStanding") -> None:
        """Finds what float64's own rounding does to each result and each step.

        A result of few entries may round the same way twice, so that gets further tries.
        """
        for units in _JIGGLES:
            self._jiggle(standing, units * 2.0**-52)
            near = [pair for pair in standing.wrong if pair.gap.overall < LOOSEST]
            if not 0 < sum(pair.values[0].size for pair in near) < 8:
                break

    def _jiggle(self, standing: "PortStanding", share: float) -> None:
        jiggled = [standing.changed(k, jiggle=share) for k in (0, 1)]
        for n, pair in enumerate(standing.pairs):
            gaps = [
                Gap.between(pair.values[k], jiggled[k].pairs[n].values[k], pair.floor)
                for k in (0, 1)
            ]
            overall, by_entry = (
                np.nan_to_num(sum(each), posinf=0) for each in zip(*map(_both, gaps), strict=True)
            )
            known = self.allowed.get(pair.name, Gap(TIGHT, TIGHT))
            self.allowed[pair.name] = Gap(
                max(known.overall, MARGIN * overall), max(known.by_entry, MARGIN * by_entry)
            )
        before = [prints_of(journal.steps) for journal in standing.journals]
        after = [prints_of(jiggled[k].journals[k].steps) for k in (0, 1)]
        self.noise = [
            distance(a, b) if len(a) == len(b) else np.zeros(0)
            for a, b in zip(before, after, strict=True)
        ]


@dataclass(frozen=True)
class PortStanding:
    """How the two programs compare under one set of changes."""

    runs: Runs
    takes: tuple[Take, Take]

    @property
    def journals(self) -> list[Journal]:
        return [take.journal for take in self.takes]

    @cached_property
    def pairs(self) -> list[Pair]:
        first, second = self.journals
        outputs = of_outputs(first.outputs, second.outputs, self.runs.order)
        slopes = [take.slopes for take in self.takes]
        weights, blanks = self.runs.weights, self.runs.blanks
        return outputs + gradients.of_gradients(self.journals, slopes, weights, blanks)

    @property
    def wrong(self) -> list[Pair]:
        def is_right(pair: Pair) -> bool:
            return pair.gap.is_within(self.runs.allowed.get(pair.name, Gap(TIGHT, TIGHT)))

        return [pair for pair in self.pairs if not is_right(pair)]

    @property
    def differing(self) -> list[Pair]:
        """The wrong results that have other numbers, and not just another order."""
        return [pair for pair in self.wrong if not pair.is_reordered]

    @cached_property
    def matching(self) -> Matching:
        tolerances = [np.full(len(journal.steps), TIGHT) for journal in self.journals]
        for tolerance, noise in zip(tolerances, self.runs.noise, strict=True):
            tolerance[: len(noise)] = (MARGIN * noise[: len(tolerance)]).clip(TIGHT, LOOSEST)
        return Matching(self.journals, tolerances)

    def stretch(self, k: int, steps: list[Intermediate]) -> Stretch:
        return Stretch(self.runs.sides[k].library, self.journals[k], steps)

    def changed(self, k: int, **changes: object) -> "PortStanding":
        """After running side `k` again with these changes besides. A table is added to."""
        usual = self.journals[k].changes
        merged = {
            name: {**getattr(usual, name), **value} if isinstance(value, dict) else value
            for name, value in changes.items()
        }
        return self.retaken(k, replace(usual, **merged))  # type: ignore[arg-type]

    def retaken(self, k: int, changes: Changes) -> "PortStanding":
        take = self.runs.take(k, changes)
        return PortStanding(self.runs, (take, self.takes[1]) if k == 0 else (self.takes[0], take))


def _both(gap: Gap) -> tuple[float, float]:
    return gap.overall, gap.by_entry
