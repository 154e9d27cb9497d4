"""Which weights of one program are which of the other's. Their values tell, in any layout."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from study.check.ports.record.fingerprint import sample, twins
from study.check.ports.record.journal import Intermediate, Journal, Key, Made, fingerprints_of
from study.check.ports.tolerances import TIGHT
from study.text import printable

Tagged = tuple[int, Intermediate]  # a weight, and the number of its side
_SAMPLE = 16


@dataclass(frozen=True)
class Family:
    """Weights with the same numbers: one on each side, or a fused one and its parts, or copies."""

    members: tuple[list[Intermediate], list[Intermediate]]

    @property
    def is_whole(self) -> bool:
        """Whether each side has all the numbers that the other has."""
        return len({sum(size for size, _ in side) for side in self._distinct}) == 1

    @property
    def has_copies(self) -> bool:
        return list(map(len, self._distinct)) != list(map(len, self.members))

    @property
    def _distinct(self) -> list[set[tuple[int, str]]]:
        return [{(x.size, f"{x.fingerprint.rms:.9g}") for x in side} for side in self.members]


class Weights:
    """The held floats of two runs, sorted by what the other run has."""

    def __init__(self, journals: Sequence[Journal]) -> None:
        held = [
            [x for x in journal.sources.values() if x.made is Made.HELD and x.is_float and x.size]
            for journal in journals
        ]
        self.blank = [[x for x in side if not x.fingerprint.is_telling] for side in held]
        self.unpaired = [[x for x in side if x.fingerprint.is_telling] for side in held]
        self._families: dict[Tagged, set[Tagged]] = {}
        for find in (self._equal, self._parts):
            for first, second in [link for k in (0, 1) for link in find(k)]:
                family = self._families.get(first, {first}) | self._families.get(second, {second})
                self._families.update(dict.fromkeys(family, family))
            self.unpaired = [
                [x for x in side if (k, x) not in self._families]
                for k, side in enumerate(self.unpaired)
            ]

    @cached_property
    def families(self) -> list[Family]:
        def of_side(family: set[Tagged], side: int) -> list[Intermediate]:
            return sorted((x for k, x in family if k == side), key=lambda step: step.index)

        distinct = {id(family): family for family in self._families.values()}.values()
        return [Family((of_side(family, 0), of_side(family, 1))) for family in distinct]

    def is_comparable(self, family: Family) -> bool:
        """Whether both sides' gradients by it are whole.

        A side with a spare array of its shape may have worked that out from it beforehand.
        """
        shapes = {_axes(step) for side in family.members for step in side}
        first, second = (shapes & set(map(_axes, side)) for side in self.unpaired)
        return family.is_whole and first == second

    def is_unpaired(self, k: int, step: Intermediate) -> bool:
        """Whether the other side lacks this weight. It goes by its key, so holds in any run."""
        return step.source is not None and key_of(step) in map(key_of, self.unpaired[k])

    def _equal(self, k: int) -> Iterator[tuple[Tagged, Tagged]]:
        ours, theirs = self.unpaired[k], self.unpaired[1 - k]
        found = twins(fingerprints_of(ours), fingerprints_of(theirs), TIGHT)
        for step, twin in zip(ours, found, strict=True):
            if twin >= 0:
                yield (k, step), (1 - k, theirs[twin])

    def _parts(self, k: int) -> Iterator[tuple[Tagged, Tagged]]:
        """Weights that hold smaller ones of the other side, as a fused projection does."""
        samples = {x: np.unique(sample(array_of(x).real, _SAMPLE)) for x in self.unpaired[1 - k]}
        for whole in self.unpaired[k]:
            parts = [x for x, some in samples.items() if x.size < whole.size and some.size > 1]
            numbers = np.sort(array_of(whole).real, None) if parts else np.zeros(0)
            for part in parts:
                places = np.searchsorted(numbers, samples[part]).clip(max=numbers.size - 1)
                if np.array_equal(numbers[places], samples[part]):
                    yield (k, whole), (1 - k, part)


def array_of(step: Intermediate) -> np.ndarray:
    """The numbers that a source had in its run."""
    assert step.value is not None
    return step.value


def dtype_of(step: Intermediate) -> np.dtype:
    assert step.source is not None
    return step.source.dtype


def key_of(step: Intermediate) -> Key:
    assert step.source is not None
    return step.source.key


def name_of(step: Intermediate) -> str:
    """What to call a source, in a sentence."""
    assert step.source is not None
    if step.source.name:
        name = printable(step.source.name)[:120]
        return name if step.made is Made.INPUT else f"`{name}`"
    where = f" on {step.site.place}" if step.site.place else ""
    return f"the array of shape {step.shape}{where}"


def names_of(steps: Iterable[Intermediate]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(name_of, steps)))


def is_named(step: Intermediate) -> bool:
    """Whether it is a source from before the call, and not a table that the call has made."""
    return bool(step.source and step.source.name)


def _axes(step: Intermediate) -> tuple[int, ...]:
    """Its shape, whichever way it is transposed."""
    return tuple(sorted(length for length in step.shape if length > 1))
