"""Which weights of one program are which of the other's. Their values tell, in any layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from study.check.ports.fingerprint import Fingerprint, apart
from study.check.ports.matching import prints_of, twins
from study.check.ports.pairs import TIGHT
from study.check.ports.record.journal import Intermediate, Journal, Key, Made, in_float64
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
        self.lonely = [[x for x in side if x.fingerprint.is_telling] for side in held]
        self.rounded: list[dict[Key, np.ndarray]] = [{}, {}]  # values that the other side holds
        self.rounded_to: list[tuple[int, Intermediate, str]] = []  # whose, which, and the dtype
        self._families: dict[Tagged, set[Tagged]] = {}
        for find in (self._equal, self._rounded, self._parts):
            for first, second in [link for k in (0, 1) for link in find(k)]:
                family = self._families.get(first, {first}) | self._families.get(second, {second})
                self._families.update(dict.fromkeys(family, family))
            self.lonely = [
                [x for x in side if (k, x) not in self._families]
                for k, side in enumerate(self.lonely)
            ]
        self.summed: list[list[Intermediate]] = [[], []]  # two on one side, and their sum opposite
        for k in (0, 1):
            self._unround_sums(k)
        self.lonely = [[x for x in self.lonely[k] if x not in self.summed[k]] for k in (0, 1)]

    @property
    def families(self) -> list[Family]:
        def of_side(family: set[Tagged], side: int) -> list[Intermediate]:
            return sorted((x for k, x in family if k == side), key=lambda step: step.index)

        distinct = {id(family): family for family in self._families.values()}.values()
        return [Family((of_side(family, 0), of_side(family, 1))) for family in distinct]

    @property
    def differ_in_16_bits(self) -> bool:
        """Whether just one side holds a weight with even fewer digits than float32."""
        return any(dtype_of(step).itemsize < 4 for _, step, _ in self.rounded_to)

    def is_comparable(self, family: Family) -> bool:
        """Whether both sides' gradients by it are whole.

        A side with a spare array of its shape may have worked that out from it beforehand.
        """
        shapes = {_axes(step) for side in family.members for step in side}
        first, second = (shapes & set(map(_axes, side)) for side in self.lonely)
        return family.is_whole and first == second

    def is_lonely(self, k: int, step: Intermediate) -> bool:
        """By its key, so that it holds for a step of any run."""
        return step.source is not None and key_of(step) in map(key_of, self.lonely[k])

    def _equal(self, k: int) -> Iterator[tuple[Tagged, Tagged]]:
        ours, theirs = self.lonely[k], self.lonely[1 - k]
        for step, twin in zip(ours, twins(prints_of(ours), prints_of(theirs), TIGHT), strict=True):
            if twin >= 0:
                yield (k, step), (1 - k, theirs[twin])

    def _rounded(self, k: int) -> Iterator[tuple[Tagged, Tagged]]:
        """Weights that the other side holds with fewer digits."""
        for step in self.lonely[k]:
            for other in self.lonely[1 - k]:
                is_near = (
                    step.size == other.size and apart(step.fingerprint, other.fingerprint) < 0.01
                )
                if is_near and dtype_of(other).itemsize < dtype_of(step).itemsize:
                    narrow = array_of(step).astype(dtype_of(other))
                    if apart(Fingerprint.of(narrow), other.fingerprint) <= TIGHT:
                        self._round(k, step, other)
                        yield (k, step), (1 - k, other)

    def _parts(self, k: int) -> Iterator[tuple[Tagged, Tagged]]:
        """Weights that hold smaller ones of the other side, as a fused projection does."""
        samples = {part: _sample(array_of(part)) for part in self.lonely[1 - k]}
        for whole in self.lonely[k]:
            parts = [x for x, sample in samples.items() if x.size < whole.size and sample.size > 1]
            numbers = np.sort(array_of(whole).real.astype(np.float32), None) if parts else None
            for part in parts:
                assert numbers is not None
                places = np.searchsorted(numbers, samples[part]).clip(max=numbers.size - 1)
                if np.array_equal(numbers[places], samples[part]):
                    self._round(k, whole, part)
                    self._round(1 - k, part, whole)
                    yield (k, whole), (1 - k, part)

    def _round(self, k: int, step: Intermediate, like: Intermediate) -> None:
        array, dtype = array_of(step), dtype_of(like)
        if dtype.itemsize >= dtype_of(step).itemsize or key_of(step) in self.rounded[k]:
            return
        if not np.array_equal(narrow := array.astype(dtype), array):
            self.rounded[k][key_of(step)] = narrow
            self.rounded_to.append((1 - k, like, dtype.name))

    def _unround_sums(self, k: int) -> None:
        """PyTorch's recurrent layers have two biases where others hold their sum, rounded."""
        vectors = [x for x in self.lonely[1 - k] if len(x.shape) == 1]
        sums = {
            (a, b): np.sort(in_float64(array_of(a)) + array_of(b))
            for a, b in pairwise(vectors)
            if a.shape == b.shape
        }
        for step in self.lonely[k]:
            array = array_of(step)
            for terms, exact in (
                sums.items() if dtype_of(step) == np.float32 and array.ndim == 1 else ()
            ):
                places = np.searchsorted(exact.astype(np.float32), array).clip(max=exact.size - 1)
                if np.array_equal(exact[places].astype(np.float32), array):
                    self.rounded[k][key_of(step)] = exact[places]
                    self.rounded_to.append((k, step, "float32"))
                    self.summed[k].append(step)
                    self.summed[1 - k] += terms
                    break


def array_of(step: Intermediate) -> np.ndarray:
    """A source as the program holds it."""
    assert step.source is not None
    return step.source.array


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


def _axes(step: Intermediate) -> tuple[int, ...]:
    """Its shape, whichever way it is transposed."""
    return tuple(sorted(length for length in step.shape if length > 1))


def _sample(array: np.ndarray) -> np.ndarray:
    places = np.linspace(0, array.size - 1, min(array.size, _SAMPLE)).astype(int)
    return np.unique(array.flat[places].real.astype(np.float32))
