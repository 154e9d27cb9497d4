"""Pairs of steps, one from each program, that could be the same quantity gone astray."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from study.check.ports import layouts
from study.check.ports.fingerprint import distance
from study.check.ports.matching import prints_of
from study.check.ports.parting import signature
from study.check.ports.record.journal import Intermediate, Made, origin
from study.check.ports.runs import PortStanding

Ends = tuple[Intermediate, Intermediate]

_SOON = 100  # of each side's first steps astray, which are all tried against each other
_LATER = 1000  # and of those that are tried only if their numbers are alike
_MOST_LIKENED = 300
_MISSING = 6  # steps that it counts for to suppose that one side has left a step out


@dataclass
class Experience:
    """What earlier rounds of one search have shown."""

    lines: dict[tuple, frozenset] = field(default_factory=dict)  # of partings, by their signatures
    failures: Counter[tuple[int, int]] = field(default_factory=Counter)  # by the steps' indices


class _Profile(NamedTuple):
    """Where a step stands in its program, in terms that mean the same in the other."""

    length: int  # steps since the last match
    operands: frozenset[int]  # those matches, each as the first program's earliest such step
    lineage: int  # the weights and inputs that it comes from, as a set of bits
    twin: int | None  # like an operand, if it has a twin itself


def candidates(
    standing: PortStanding, astray: Sequence[list[Intermediate]], experience: Experience
) -> Iterator[Ends]:
    """The likeliest first.

    A large difference soon after a match shows by where it is, and a small one anywhere by its
    numbers. So those two orders take turns.
    """
    given_before = standing.journals[1].changes.steps
    first, second = (
        _eligible(astray[0]),
        [x for x in _eligible(astray[1]) if x.index not in given_before],
    )
    if not (first and second):
        return
    kinds = [
        np.array([(x.size, x.is_float, x.is_backward) for x in side]) for side in (first, second)
    ]
    far = distance(prints_of(first)[:, None], prints_of(second)[None])
    far[(kinds[0][:, None] != kinds[1][None]).any(axis=-1)] = np.inf
    soonest = _soonest(standing, first[:_SOON], second[:_SOON], far, experience)
    for k, side in enumerate((first, second)):
        np.moveaxis(far, k, 0)[standing.matching.is_met[k][[x.index for x in side]]] = np.inf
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
    standing: PortStanding, first: list, second: list, far: np.ndarray, experience: Experience
) -> list[Ends]:
    """By their steps since the last match, weighed by whatever else they have in common."""
    lineages = _lineages(standing)
    profiles = [
        [_profile(standing, k, step, lineages[k][step.index]) for step in side]
        for k, side in enumerate((first, second))
    ]
    ranked = []
    for i, j in np.argwhere(np.isfinite(far[: len(first), : len(second)])):
        a, b, ours, theirs = first[i], second[j], profiles[0][i], profiles[1][j]
        if _could_follow(ours, theirs) and _could_follow(theirs, ours):
            cost = (ours.length + theirs.length) * (1 + experience.failures[a.index, b.index])
            cost *= (4 if far[i, j] > 0.02 else 1) * (1 if a.operation == b.operation else 2)
            cost *= 1 if ours.lineage == theirs.lineage else 10
            cost *= 1 if ours.operands == theirs.operands or ours.twin or theirs.twin else 3
            cost *= 1 if (signature(a), signature(b)) in experience.lines else 3
            ranked.append((cost, i, j))
    return [(first[i], second[j]) for _, i, j in sorted(ranked)]


def _profile(standing: PortStanding, k: int, step: Intermediate, lineage: int) -> _Profile:
    def label(met: Intermediate) -> int:
        twins = standing.matching.twin
        return twins[1][met.index if k else twins[0][met.index]]

    if standing.matching.is_met[k][step.index]:
        return _Profile(_MISSING, frozenset(), lineage, label(step))
    stretch = standing.stretch(k, standing.matching.behind(k, [step]))
    # What a fused kernel works out on its way follows its results in the journal.
    after = standing.journals[k].steps[step.index + 1 : step.index + 16]
    inner = [x for x in after if x.made is Made.LANDMARK and x.parents == step.parents]
    met = [x for x in [*stretch.operands, *inner] if standing.matching.is_met[k][x.index]]
    return _Profile(1 + len(stretch.computed), frozenset(map(label, met)), lineage, None)


def _could_follow(ours: _Profile, theirs: _Profile) -> bool:
    """A step with a twin lacks something only if the other goes on from that twin."""
    return ours.twin is None or ours.twin in theirs.operands


def _alike(first: list, second: list, far: np.ndarray) -> Iterator[Ends]:
    """Those with like numbers in some arrangement, the earliest first."""
    near = np.argwhere(far < 0.3)
    for i, j in islice(near[np.argsort(near.sum(axis=1), kind="stable")], _MOST_LIKENED):
        a, b = first[i], second[j]
        if any(
            are_alike(each.of(a.value), b.value) for each in layouts.likeliest(a.value, b.value)[:2]
        ):
            yield a, b


def _lineages(standing: PortStanding) -> list[list[int]]:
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
