"""Which steps of one run have numbers that the other run has too.

At generic inputs in float64, a number says which mathematics made it. So a step agrees if the
other program has worked out the same numbers anywhere: in one array, which a fingerprint shows at
once, or in pieces, as with chunks and caches. The frameworks break a layer up differently, so a
step that doesn't agree is normal. Those that matter lead to a wrong result without agreeing again.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.pairs import Pair
from study.check.ports.record.fingerprint import MASKED, distance, sample, twins
from study.check.ports.record.journal import Intermediate, Made, ancestors, is_large_weight, origin

_FEW, _MANY = 128, 32_768  # entries that are looked for first, and then if all of those are found
_MOST_BY_CHANCE = 0.1  # the share of numbers that may find a match by chance


class Matching:
    """Sides are numbered 0 and 1. Numbers match if they are within `tolerance` of their size."""

    def __init__(self, comparison: Comparison, tolerance: float) -> None:
        self.comparison, self.journals, self.tolerance = comparison, comparison.journals, tolerance
        prints = [journal.fingerprints for journal in self.journals]
        self.twins = [twins(prints[k], prints[1 - k], tolerance) for k in (0, 1)]
        self._has_other_shapes = any(x.values[0].size != x.values[1].size for x in comparison.pairs)
        self._shares: dict[Intermediate, float | None] = {}
        self._moves: dict[Intermediate, bool] = {}

    @cached_property
    def wrong(self) -> list[Pair]:
        """The wrong results that have other numbers, and steps to trace those back through."""
        return [x for x in self.comparison.wrong if not (x.is_reordered or x.is_plain_number)]

    @cached_property
    def astray(self) -> list[list[Intermediate]]:
        """For each side, the steps from its last agreements to the wrong results."""
        return [
            self.behind(k, (origin(step) for pair in self.wrong for step in pair.steps[k]))
            for k in (0, 1)
        ]

    def behind(self, k: int, ends: Iterable[Intermediate]) -> list[Intermediate]:
        """These steps, and those that lead to them from the last that agree."""
        ends = set(ends)
        agreeing = {end for end in ends if self.agrees(k, end)}
        found = ancestors(ends - agreeing, lambda step: self.agrees(k, step))
        return sorted({*found, *agreeing}, key=lambda step: step.index)

    def agrees(self, k: int, step: Intermediate) -> bool:
        step = origin(step)
        if step.source is not None:
            return (
                not self.comparison.weights.is_unpaired(k, step) or self.twins[k][step.index] >= 0
            )
        twin = self.twin(k, step) if step.fingerprint.is_telling or not step.is_float else None
        if twin is not None and (twin.value is None or is_large_weight(twin)):
            return True
        # A fingerprint misses small entries beside huge ones, so the numbers have the last word.
        share = self.share(k, step)
        return twin is not None if share is None else share == 1

    def share(self, k: int, step: Intermediate) -> float | None:
        """The share of its numbers that the other program has, or None if that can't be told."""
        if step not in self._shares:
            share = self._share(k, step, _FEW)
            is_whole = share == 1 and self.twins[k][step.index] >= 0
            is_open = share in (1, None) and step.size > _FEW and not is_whole
            self._shares[step] = self._share(k, step, _MANY) if is_open else share
        return self._shares[step]

    def twin(self, k: int, step: Intermediate) -> Intermediate | None:
        """The other side's earliest step with the same numbers, in any order."""
        index = self.twins[k][step.index]
        return self.journals[1 - k].steps[index] if index >= 0 else None

    def has_copy(self, k: int, step: Intermediate) -> bool:
        """Whether the other side has the same numbers in the same order and shape."""
        if step.value is None or self.twins[k][step.index] < 0:
            return False
        other, value = self.journals[1 - k], step.value.squeeze() * 1.0
        near = distance(np.array(step.fingerprint), other.fingerprints) <= self.tolerance
        values = (other.steps[n].value for n in np.flatnonzero(near))
        alike = (x.squeeze() for x in values if x is not None and x.squeeze().shape == value.shape)
        atol = self.tolerance * step.fingerprint.peak
        return any(np.allclose(x.clip(MASKED), value.clip(MASKED), 0, atol) for x in alike)

    def holds(self, whole: Intermediate, part: Intermediate) -> bool:
        """Whether one step has a few numbers taken from another. One that is unread may have."""
        if whole.value is None or part.value is None or is_large_weight(whole):
            return whole.size == part.size
        numbers = sample(_telling(part, _FEW), 4)
        near = (np.isclose(whole.value, x, 10 * self.tolerance, 0).any() for x in numbers)
        return whole.is_float and numbers.size > 0 and all(near)

    def maker(self, k: int, step: Intermediate) -> Intermediate | None:
        """Side `k`'s first step that has the numbers of a step of the other side."""
        read = (
            x for x in self.journals[k].steps if x.value is not None and x.made is Made.COMPUTED
        )
        return next((x for x in read if step.value is not None and self.holds(x, step)), None)

    @staticmethod
    def has_numbers(step: Intermediate) -> bool:
        """Whether it has floats that tell where they come from, which a mask has not."""
        is_unread = step.value is None and step.is_float and step.fingerprint.is_telling
        return is_unread or _telling(step, _FEW).size > 0

    def is_move(self, step: Intermediate) -> bool:
        """Whether it only picks, joins, masks or rearranges numbers, and makes no new ones."""
        if step not in self._moves:
            given = [x.value for x in step.parents if x.is_float and x.value is not None]
            numbers = sample(_telling(step, _FEW), 6)
            is_found = (any((array == number).any() for array in given) for number in numbers)
            self._moves[step] = step.made is Made.REARRANGED or (numbers.size > 0 and all(is_found))
        return self._moves[step]

    def _share(self, k: int, step: Intermediate, count: int) -> float | None:
        if self._has_other_shapes:  # one is then apt to have all the other's numbers, and more
            return None
        numbers = np.sort(_telling(step, count))  # which makes the search quick
        entries = self.journals[1 - k].entries if numbers.size else numbers
        if not 0 < entries.size * self.tolerance < _MOST_BY_CHANCE:
            return None
        margin = self.tolerance * (np.abs(numbers) + np.median(np.abs(numbers)))
        nearest = entries[np.searchsorted(entries, numbers - margin).clip(max=entries.size - 1)]
        return float(np.mean(np.abs(nearest - numbers) <= margin))


def _telling(step: Intermediate, count: int) -> np.ndarray:
    """A sample of its entries, without masks and the round numbers that would match by chance."""
    if step.value is None or not step.is_float:
        return np.zeros(0)
    numbers = sample(step.value, count).real.astype(float)
    numbers = numbers[np.abs(numbers) < -MASKED]
    return numbers[numbers * 64 != np.round(numbers * 64)]
