"""Which steps of one run have a twin in the other, and which lie between those and a wrong result.

The frameworks break a layer up differently, so steps without a twin are normal as long as the
programs meet again. The ones that matter lead to a wrong result without meeting.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from study.check.ports.fingerprint import distance
from study.check.ports.record.journal import Intermediate, Journal, Made, ancestors


def twins(first: np.ndarray, second: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
    """For each row of `first`, the earliest row of `second` with that fingerprint, or else −1."""
    found = np.full(len(first), len(second))
    if len(first) and len(second):
        tolerance = np.broadcast_to(tolerance, len(first))
        distinct, earliest = np.unique(second, axis=0, return_index=True)
        order = np.argsort(_key(distinct))
        keys, wanted = _key(distinct)[order], _key(first)
        at = np.searchsorted(keys, wanted * (1 - 4 * tolerance))
        end = np.searchsorted(keys, wanted * (1 + 4 * tolerance), "right")
        while (rows := np.flatnonzero(at < end)).size:
            others = order[at[rows]]
            near = distance(first[rows], distinct[others]) <= tolerance[rows]
            found[rows[near]] = np.minimum(found[rows[near]], earliest[others[near]])
            at += 1
    return np.where(found < len(second), found, -1)


def prints_of(steps: Sequence[Intermediate]) -> np.ndarray:
    return np.array([step.fingerprint for step in steps]).reshape(-1, 5)


class Matching:
    """Sides are numbered 0 and 1."""

    def __init__(self, journals: Sequence[Journal], tolerances: Sequence[np.ndarray]) -> None:
        self.journals = journals
        prints = [prints_of(journal.steps) for journal in journals]
        self.twin = [twins(prints[k], prints[1 - k], tolerances[k]) for k in (0, 1)]
        for k in (0, 1):  # one side's rounding may be all that allows a match
            rows = np.flatnonzero(self.twin[k] >= 0)
            rows = rows[self.twin[1 - k][self.twin[k][rows]] < 0]
            self.twin[1 - k][self.twin[k][rows]] = rows
        self.is_met = [
            (self.twin[k] >= 0) & np.array([_counts(step) for step in journals[k].steps], bool)
            for k in (0, 1)
        ]

    def twin_of(self, k: int, step: Intermediate) -> Intermediate | None:
        index = self.twin[k][step.index]
        return self.journals[1 - k].steps[index] if index >= 0 else None

    def behind(self, k: int, roots: Iterable[Intermediate]) -> list[Intermediate]:
        """The roots, and the steps between them and the last that had twins."""
        return ancestors(roots, barred=self.is_met[k])

    def astray(self, k: int, roots: Iterable[Intermediate]) -> list[Intermediate]:
        """The same, but nothing before a root that has a twin itself is in doubt."""
        roots = list(roots)
        met = [root for root in roots if self.is_met[k][root.index]]
        found = {*met, *self.behind(k, set(roots) - set(met))}
        return sorted(found, key=lambda step: step.index)


def descendants(step: Intermediate, among: Sequence[Intermediate]) -> set[Intermediate]:
    """Those that come from `step`, in a list that is in order."""
    found = {step}
    for later in among:
        if not found.isdisjoint(later.parents):
            found.add(later)
    return found - {step}


def _key(prints: np.ndarray) -> np.ndarray:
    """A size to sort by, which equal fingerprints share and few others do."""
    return prints[:, 1] + prints[:, 2] + np.abs(prints[:, 3:]).sum(axis=1)


def _counts(step: Intermediate) -> bool:
    return step.source is not None or (
        step.fingerprint.is_telling and step.made is not Made.CONSTANT
    )
