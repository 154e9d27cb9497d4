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

from study.check.ports.fingerprint import Fingerprint, distance
from study.check.ports.pairs import TIGHT, Pair, steps_of
from study.check.ports.record.journal import Intermediate, Journal, Key, Output
from study.check.ports.weights import Family, Weights, key_of, name_of

_PIECE = 1 << 16
_SMALLEST = 1e-3  # a gradient that is 0 but for rounding is judged by this share of the largest


class GradientSummary(NamedTuple):
    """What is kept of the gradient by one weight."""

    along: float  # the weight's own direction
    norm: float
    total: float  # of its absolute values, which shows a wrong entry among equal weights
    fingerprint: Fingerprint


def condense(journal: Journal) -> dict[Key, GradientSummary]:
    """Takes the gradients by the weights out of the journal, which they would make large."""
    slopes = {}
    for key, gradient in journal.gradients.items():
        if key[0] != "input" and key in journal.sources:
            weight = journal.sources[key].value
            assert weight is not None
            fingerprint = (
                gradient.step.fingerprint if gradient.step else Fingerprint.of(gradient.value)
            )
            total = fingerprint.magnitude * weight.size
            slopes[key] = GradientSummary(*_along(weight, gradient.value), total, fingerprint)
            journal.gradients[key] = Output((), np.zeros(0), gradient.step)
    return slopes


def of_gradients(
    journals: Sequence[Journal],
    slopes: Sequence[dict[Key, GradientSummary]],
    weights: Weights,
    blanks: Sequence[tuple[Key, Key]],
) -> list[Pair]:
    """One pair for each input, and one for each family of weights, that both sides can vary."""
    pairs = []
    for key in sorted(journals[0].gradients.keys() & journals[1].gradients.keys()):
        if key[0] == "input" and key in journals[0].sources:
            first, second = (journal.gradients[key] for journal in journals)
            steps = steps_of([first]), steps_of([second])
            name = f"the gradient by {name_of(journals[0].sources[key])}"
            pairs.append(Pair(name, (first.value, second.value), steps, is_gradient=True))
    largest = max(
        (x.norm for side in slopes for x in side.values() if x.norm < math.inf), default=0
    )
    for family in weights.families:
        keys = [[key_of(step) for step in side] for side in family.members]
        if weights.is_comparable(family) and all(
            key in slopes[k] for k in (0, 1) for key in keys[k]
        ):
            ours, theirs = ([slopes[k][key] for key in keys[k]] for k in (0, 1))
            values = _summed(ours, family), _summed(theirs, family)
            made = [steps_of([journals[k].gradients[key] for key in keys[k]]) for k in (0, 1)]
            floor = max(
                _SMALLEST * largest,
                *(x.norm for x in [*ours, *theirs] if x.norm < math.inf),
                1e-300,
            )
            name = f"the gradient by {name_of(family.members[0][0])}"
            pairs.append(Pair(name, values, (made[0], made[1]), True, floor))
    for both in blanks:
        prints = [np.array(slopes[k][both[k]].fingerprint) for k in (0, 1)]
        made = [steps_of([journals[k].gradients[both[k]]]) for k in (0, 1)]
        name = f"the gradient by {name_of(journals[0].sources[both[0]])}"
        floor = max(_SMALLEST * largest, 1e-300)
        pairs.append(Pair(name, (prints[0], prints[1]), (made[0], made[1]), True, floor))
    return pairs


def paired_blanks(
    slopes: Sequence[dict[Key, GradientSummary]], weights: Weights
) -> list[tuple[Key, Key]]:
    """Weights that are all one number, such as 0, and whose gradients should be twins but aren't.

    Their values can't tell them apart. But where both sides have equally many of a size, those that
    are left once the twins are paired off belong together.
    """
    groups = defaultdict[tuple, tuple[list, list]](lambda: ([], []))
    for k in (0, 1):
        for step in (each for each in weights.blank[k] if each.source and each.source.name):
            groups[step.size, f"{step.fingerprint.mean:.6g}"][k].append(key_of(step))
    found = []
    for keys in (each for each in groups.values() if len(each[0]) == len(each[1])):
        first, second = (
            [key for key in keys[k] if key in slopes[k] and not _has_twin(slopes, k, key)]
            for k in (0, 1)
        )
        if first and second:
            from scipy.optimize import linear_sum_assignment  # which takes half a second

            prints = [[slopes[k][x].fingerprint for x in (first, second)[k]] for k in (0, 1)]
            gaps = np.abs(np.array(prints[0])[:, None] - np.array(prints[1])).max(axis=-1)
            rows, columns = linear_sum_assignment(np.nan_to_num(gaps))
            found += [(first[i], second[j]) for i, j in zip(rows, columns, strict=True)]
    return found


def left_out(
    slopes: Sequence[dict[Key, GradientSummary]],
    weights: Weights,
    blanks: Sequence[tuple[Key, Key]],
) -> list[list[Intermediate]]:
    """The named weights of each side whose gradients had nothing to be compared with."""
    largest = max((x.fingerprint.peak for side in slopes for x in side.values()), default=0)

    def is_settled(k: int, key: Key) -> bool:
        is_zero = slopes[k][key].fingerprint.peak < TIGHT * largest
        return is_zero or any(both[k] == key for both in blanks) or _has_twin(slopes, k, key)

    found = []
    incomparable = [family for family in weights.families if not weights.is_comparable(family)]
    for k in (0, 1):
        partial = [x for family in incomparable for x in family.members[k]]
        alone = [*weights.lonely[k], *weights.summed[k], *partial]
        blank = [x for x in weights.blank[k] if key_of(x) in slopes[k]]
        steps = [*alone, *(x for x in blank if not is_settled(k, key_of(x)))]
        found.append([x for x in steps if key_of(x) in slopes[k] and x.source and x.source.name])
    return found


def _has_twin(slopes: Sequence[dict[Key, GradientSummary]], k: int, key: Key) -> bool:
    theirs = np.array([each.fingerprint for each in slopes[1 - k].values()]).reshape(-1, 5)
    return bool((distance(np.array(slopes[k][key].fingerprint), theirs) < 1e3 * TIGHT).any())


def _summed(slopes: list[GradientSummary], family: Family) -> np.ndarray:
    """Copies of one weight share out its gradient, so for them only the linear measure holds."""
    size = sum(step.size for step in family.members[0])
    total = 0 if family.has_copies else sum(slope.total for slope in slopes) / math.sqrt(size)
    return np.array([sum(slope.along for slope in slopes), total])


def _along(weight: np.ndarray, gradient: np.ndarray) -> tuple[float, float]:
    """The gradient's part along the weight's direction, and its norm."""
    if gradient.flags.f_contiguous:
        weight, gradient = weight.T, gradient.T
    weight, gradient = weight.ravel(), gradient.ravel()
    along = squares = 0.0
    for start in range(0, weight.size, _PIECE):
        piece = gradient[start : start + _PIECE]
        along += (piece * _direction(weight[start : start + _PIECE])).sum()
        squares += np.square(piece).sum()
    return along, math.sqrt(squares)


def _direction(weight: np.ndarray) -> np.ndarray:
    """Numbers between −1 and 1, by scrambling the bits of each entry."""
    bits = (weight.astype(np.float32) + np.float32(0)).view(np.uint32) + np.uint32(0x9E3779B9)
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits.view(np.int32) * 2.0**-31
