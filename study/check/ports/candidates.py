"""Pairs of steps, one from each program, that could be the same quantity gone astray."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np

from study.check.ports import layouts
from study.check.ports.fingerprint import distance
from study.check.ports.matching import prints_of
from study.check.ports.parting import signature
from study.check.ports.record.journal import Intermediate, Made, origin
from study.check.ports.runs import Standing

Ends = tuple[Intermediate, Intermediate]

_SOON = 100  # of each side's first steps astray, which are all tried against each other
_LATER = 1000  # and of those that are tried only if their numbers are alike
_MOST_LIKENED = 300
_MISSING = 6  # steps that it counts for to suppose that one side has left a step out


def candidates(
    standing: Standing, astray: Sequence[list[Intermediate]], seen: set[tuple]
) -> Iterator[Ends]:
    """The likeliest first. `seen` has the signatures of earlier partings.

    A large difference soon after a match shows by where it is, and a small one anywhere by its
    numbers. So those two orders take turns.
    """
    first, second = (_eligible(steps) for steps in astray)
    if not (first and second):
        return
    kinds = [
        np.array([(x.size, x.is_float, x.is_backward) for x in side]) for side in (first, second)
    ]
    far = distance(prints_of(first)[:, None], prints_of(second)[None])
    far[(kinds[0][:, None] != kinds[1][None]).any(axis=-1)] = np.inf
    met = [
        standing.matching.is_met[k][[x.index for x in side]]
        for k, side in enumerate((first, second))
    ]
    far[met[0][:, None] & met[1][None] & (far < 1e-9)] = np.inf
    soonest = _soonest(standing, first[:_SOON], second[:_SOON], far, seen)
    given: set[Ends | None] = {None}
    for turn in zip_longest(soonest, _alike(first, second, far)):
        for ends in turn:
            if ends not in given:
                given.add(ends)
                yield ends


def are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether they go up and down together. Very few numbers tell nothing either way."""
    return first.size < 4 or layouts.likeness(first, second) > 0.9


def _eligible(astray: list[Intermediate]) -> list[Intermediate]:
    """With the last steps that had twins, as one of those is the end where a step is missing."""
    operands = {origin(parent) for step in astray[:_SOON] for parent in step.parents}
    steps = {*astray, *(step for step in operands if step.made is Made.COMPUTED)}
    kept = (x for x in steps if x.made is not Made.REARRANGED and x.value is not None)
    return sorted(kept, key=lambda step: step.index)[:_LATER]


def _soonest(
    standing: Standing, first: list, second: list, far: np.ndarray, seen: set[tuple]
) -> list[Ends]:
    """By their steps since the last match. Near numbers help, and so do the same weights."""

    def length(k: int, step: Intermediate) -> int:
        if standing.matching.is_met[k][step.index]:
            return _MISSING
        return 1 + sum(x.made is Made.COMPUTED for x in standing.matching.astray(k, [step]))

    lengths = [length(0, step) for step in first], [length(1, step) for step in second]
    lineages, ranked = _lineages(standing), []
    for i, j in np.argwhere(np.isfinite(far[: len(first), : len(second)])):
        a, b = first[i], second[j]
        cost = (lengths[0][i] + lengths[1][j]) * (4 if far[i, j] > 0.02 else 1)
        cost *= 1 if lineages[0][a.index] == lineages[1][b.index] else 10
        cost *= 1 if a.operation == b.operation else 2
        ranked.append((cost / (3 if (signature(a), signature(b)) in seen else 1), i, j))
    return [(first[i], second[j]) for _, i, j in sorted(ranked)]


def _alike(first: list, second: list, far: np.ndarray) -> Iterator[Ends]:
    """Those with like numbers in some arrangement, the earliest first."""
    near = np.argwhere(far < 0.3)
    for i, j in islice(near[np.argsort(near.sum(axis=1), kind="stable")], _MOST_LIKENED):
        a, b = first[i], second[j]
        if any(
            are_alike(each.of(a.value), b.value) for each in layouts.likeliest(a.value, b.value)[:2]
        ):
            yield a, b


def _lineages(standing: Standing) -> list[list[int]]:
    """For each step, which of the sources that both sides have it comes from, as a set of bits."""

    def label(step: Intermediate) -> tuple | None:
        counts = step.source is not None and step.is_float and step.fingerprint.is_telling
        return (step.size, f"{step.fingerprint.rms:.9g}") if counts else None

    first, second = (set(map(label, journal.sources.values())) for journal in standing.journals)
    bits = {shared: 1 << n for n, shared in enumerate((first & second) - {None})}
    found: list[list[int]] = [[], []]
    for lineage, journal in zip(found, standing.journals, strict=True):
        for step in journal.steps:
            lineage.append(bits.get(label(step), 0))
            for parent in step.parents:
                lineage[-1] |= lineage[parent.index]
    return found
