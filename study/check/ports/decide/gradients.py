"""The gradients of two programs, paired without a map of their weights' names or layouts.

Each number w among the weights gets a direction d(w) that looks random and depends on w alone. The
sum of d(w) times the gradient by w is then the same however the weights are transposed, fused or
tied, and a wrong entry anywhere changes it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from study.check.ports.decide.pairs import Kind, Pair, steps_of
from study.check.ports.decide.weights import Family, Weights, array_of, is_named, key_of, name_of
from study.check.ports.record.fingerprint import Fingerprint, distance
from study.check.ports.record.journal import Intermediate, Journal, Key, Output
from study.check.ports.tolerances import SMALLEST_GRADIENT, TIGHT

_PIECE = 1 << 16


class GradientSummary(NamedTuple):
    """What is kept of the gradient by one weight."""

    along: float  # the weight's own direction
    norm: float
    total: float  # of its absolute values, which shows a wrong entry among equal weights
    fingerprint: Fingerprint


Summaries = dict[Key, GradientSummary]


def _summary_of(weight: np.ndarray, gradient: np.ndarray) -> GradientSummary:
    fingerprint = Fingerprint.of(gradient)
    total = fingerprint.magnitude * weight.size
    return GradientSummary(*along_and_norm(weight, gradient), total, fingerprint)


def condense(journal: Journal) -> Summaries:
    """A summary of each gradient. Those by the weights leave the journal, as they are large."""
    summaries = {}
    for key, gradient in journal.gradients.items():
        if key in journal.sources:
            summaries[key] = _summary_of(array_of(journal.sources[key]), gradient.value)
        if key[0] != "input":
            journal.gradients[key] = Output((), np.zeros(0), gradient.step)
    return summaries


def of_gradients(
    journals: Sequence[Journal],
    summaries: Sequence[Summaries],
    weights: Weights,
    blanks: Sequence[tuple[Key, Key]],
) -> list[Pair]:
    """One pair for each input, and one for each family of weights, that both sides can vary."""
    pairs = []
    for key in sorted(journals[0].gradients.keys() & journals[1].gradients.keys()):
        if key[0] == "input" and key in journals[0].sources:
            first, second = (journal.gradients[key] for journal in journals)
            steps = steps_of([first]), steps_of([second])
            name, by = f"the gradient by {name_of(journals[0].sources[key])}", ((key,), (key,))
            pairs.append(Pair(name, (first.value, second.value), steps, Kind.GRADIENT, 0, by))
    largest = max(
        (x.norm for side in summaries for x in side.values() if x.norm < math.inf), default=0
    )
    for family in weights.families:
        keys = tuple(map(key_of, family.members[0])), tuple(map(key_of, family.members[1]))
        is_varied = all(key in summaries[k] for k in (0, 1) for key in keys[k])
        if is_varied and weights.is_comparable(family) and not _is_held_still(family, summaries):
            ours, theirs = ([summaries[k][key] for key in keys[k]] for k in (0, 1))
            values = _summed(ours, family), _summed(theirs, family)
            made = [steps_of([journals[k].gradients[key] for key in keys[k]]) for k in (0, 1)]
            floor = max(
                SMALLEST_GRADIENT * largest,
                *(x.norm for x in [*ours, *theirs] if x.norm < math.inf),
                1e-300,
            )
            name = f"the gradient by {name_of(family.members[0][0])}"
            pairs.append(Pair(name, values, (made[0], made[1]), Kind.GRADIENT, floor, keys))
    for both in blanks:
        prints = [np.array(summaries[k][both[k]].fingerprint) for k in (0, 1)]
        made = [steps_of([journals[k].gradients[both[k]]]) for k in (0, 1)]
        name = f"the gradient by {name_of(journals[0].sources[both[0]])}"
        floor = max(SMALLEST_GRADIENT * largest, 1e-300)
        values, by = (prints[0], prints[1]), ((both[0],), (both[1],))
        pairs.append(Pair(name, values, (made[0], made[1]), Kind.GRADIENT, floor, by))
    return pairs


def paired_blanks(summaries: Sequence[Summaries], weights: Weights) -> list[tuple[Key, Key]]:
    """Weights that are all one number, such as 0, and whose gradients should be twins but aren't.

    Their values can't tell them apart. But where both sides have equally many of a size, those that
    are left once the twins are paired off belong together.
    """
    groups = defaultdict[tuple, tuple[list, list]](lambda: ([], []))
    for k in (0, 1):
        for step in filter(is_named, weights.blank[k]):
            groups[step.size, f"{step.fingerprint.mean:.6g}"][k].append(key_of(step))
    found = []
    for keys in (each for each in groups.values() if len(each[0]) == len(each[1])):
        first, second = (
            [key for key in keys[k] if key in summaries[k] and not _has_twin(summaries, k, key)]
            for k in (0, 1)
        )
        if first and second:
            from scipy.optimize import linear_sum_assignment  # which takes half a second

            prints = [[summaries[k][x].fingerprint for x in (first, second)[k]] for k in (0, 1)]
            gaps = np.abs(np.array(prints[0])[:, None] - np.array(prints[1])).max(axis=-1)
            rows, columns = linear_sum_assignment(np.nan_to_num(gaps))
            found += [(first[i], second[j]) for i, j in zip(rows, columns, strict=True)]
    return found


def left_out(
    summaries: Sequence[Summaries], weights: Weights, blanks: Sequence[tuple[Key, Key]]
) -> list[list[Intermediate]]:
    """The named weights of each side whose gradients had nothing to be compared with."""
    largest = max((x.fingerprint.peak for side in summaries for x in side.values()), default=0)

    def is_settled(k: int, key: Key) -> bool:
        is_zero = summaries[k][key].fingerprint.peak < TIGHT * largest
        return is_zero or any(both[k] == key for both in blanks) or _has_twin(summaries, k, key)

    found = []
    incomparable = [family for family in weights.families if not weights.is_comparable(family)]
    for k in (0, 1):
        partial = [x for family in incomparable for x in family.members[k]]
        alone = [*weights.unpaired[k], *partial]
        blank = [x for x in weights.blank[k] if key_of(x) in summaries[k]]
        steps = [*alone, *(x for x in blank if not is_settled(k, key_of(x)))]
        found.append([x for x in steps if key_of(x) in summaries[k] and is_named(x)])
    return found


def _is_held_still(family: Family, summaries: Sequence[Summaries]) -> bool:
    """Whether one side has frozen the weight, and it gets no gradient on a side that could train.

    A table that is made during the call is no weight, and can't.
    """
    members = family.members
    is_frozen = [all(x.source and x.source.trains is False for x in side) for side in members]
    is_stopped = [not any(summaries[k][key_of(x)].norm for x in members[k]) for k in (0, 1)]
    is_table = [not any(map(is_named, side)) for side in members]
    return any(
        is_frozen[k] and (is_stopped[1 - k] or (is_stopped[k] and is_table[1 - k])) for k in (0, 1)
    )


def _has_twin(summaries: Sequence[Summaries], k: int, key: Key) -> bool:
    theirs = np.array([each.fingerprint for each in summaries[1 - k].values()]).reshape(-1, 5)
    return bool((distance(np.array(summaries[k][key].fingerprint), theirs) < 1e3 * TIGHT).any())


def _summed(summaries: list[GradientSummary], family: Family) -> np.ndarray:
    """Copies of one weight share out its gradient, so for them only the linear measure holds."""
    size = sum(step.size for step in family.members[0])
    total = (
        0 if family.has_copies else sum(summary.total for summary in summaries) / math.sqrt(size)
    )
    return np.array([sum(summary.along for summary in summaries), total])


def along_and_norm(weight: np.ndarray, gradient: np.ndarray) -> tuple[float, float]:
    """The gradient's part along the weight's direction, and its norm."""
    if gradient.flags.f_contiguous:
        weight, gradient = weight.T, gradient.T
    weight, gradient = weight.ravel(), gradient.ravel()
    along = squares = 0.0
    for start in range(0, weight.size, _PIECE):
        piece = gradient[start : start + _PIECE].real.astype(float, copy=False)
        along += (piece * _direction(weight[start : start + _PIECE])).sum()
        squares += np.square(piece).sum()
    return along, math.sqrt(squares)


def _direction(weight: np.ndarray) -> np.ndarray:
    """Numbers between −1 and 1, by scrambling the bits of each entry."""
    bits = (weight.real.astype(np.float32) + np.float32(0)).view(np.uint32) + np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits.view(np.int32) * 2.0**-31
