"""The results that two runs should share, side by side, and how far apart they are."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from study.check.ports.record.fingerprint import MASKED, Fingerprint, apart
from study.check.ports.record.journal import Intermediate, Key, Made, Output, in_float64, is_inexact
from study.check.ports.tolerances import LOOSEST, TIGHT
from study.check.running.trees import TupleField, label
from study.errors import BadInput


@dataclass(frozen=True)
class Gap:
    """Two measures, as the first misses small entries and the second exaggerates noise."""

    overall: float = 0.0  # the largest difference, as a share of the largest entry
    by_entry: float = 0.0  # the largest as a share of its own entry, plus a typical one

    @classmethod
    def between(cls, first: np.ndarray, second: np.ndarray, floor: float = 0.0) -> "Gap":
        if first.shape != second.shape:
            return cls(math.inf, math.inf)
        are_whole = first.dtype.kind in "iu" and second.dtype.kind in "iu"
        if are_whole and not np.array_equal(first, second):  # in digits that no float may hold
            return cls(max(TIGHT, cls.between(first * 1.0, second * 1.0).overall), 1.0)
        first, second = _comparable(first), _comparable(second)
        is_finite = np.isfinite(first) & np.isfinite(second)
        if not np.array_equal(first[~is_finite], second[~is_finite], equal_nan=True):
            return cls(math.inf, math.inf)
        first, second = first[is_finite], second[is_finite]
        difference, size = np.abs(first - second), np.maximum(np.abs(first), np.abs(second))
        if not difference.any():
            return cls()
        peak, typical = _peak_and_typical(size[first.real > MASKED])
        with np.errstate(invalid="ignore"):
            overall = np.nanmax(difference / (np.maximum(size, peak) + floor))
            return cls(float(overall), float(np.nanmax(difference / (size + typical + floor))))


@dataclass(frozen=True)
class Tolerance:
    """How far apart the two values of one result may be."""

    gap: Gap = Gap(TIGHT, TIGHT)
    noise: np.ndarray | float = 0.0  # what rounding may do to each entry, however small that is
    floor: float = 0.0  # a difference in an entry that counts as none
    rtol: float = 0.0  # a gap that is accepted whatever its cause


class Kind(Enum):
    OUTPUT = auto()
    STATE = auto()
    GRADIENT = auto()


@dataclass(frozen=True, eq=False)
class Pair:
    """One result, from both programs."""

    name: str
    values: tuple[np.ndarray, np.ndarray]
    steps: tuple[list[Intermediate], list[Intermediate]]  # that made it, on each side
    kind: Kind = Kind.OUTPUT
    floor: float = 0.0  # if the values only sum up an array: the size of the terms
    by: tuple[tuple[Key, ...], tuple[Key, ...]] = ((), ())  # the sources that a gradient is by

    def is_within(self, tolerance: Tolerance) -> bool:
        if self.gap.overall <= tolerance.rtol:
            return True
        if tolerance.floor and math.isfinite(self.gap.overall):
            first, second = self.values
            is_none = (differences(first, second) <= tolerance.floor).reshape(first.shape)
            rest = replace(self, values=(first, np.where(is_none, first, second)))
            return rest.is_within(replace(tolerance, floor=0))
        allowed = tolerance.gap
        is_close = self.gap.overall <= allowed.overall and self.gap.by_entry <= allowed.by_entry
        return is_close and not self.stray_entries(tolerance).any()

    def stray_entries(self, tolerance: Tolerance) -> np.ndarray:
        """Where an entry is wrong in its own leading digits, which large neighbours would hide."""
        if self.floor:
            return np.zeros(0, bool)
        first, second = self.values
        share = max(LOOSEST, tolerance.gap.by_entry)
        return differences(first, second) > share * np.abs(_comparable(first)) + tolerance.noise

    @cached_property
    def gap(self) -> Gap:
        return Gap.between(*self.values, self.floor)

    @cached_property
    def is_plain_number(self) -> bool:
        """Whether it is one number on each side, with no line to trace it back to.

        A whole number may come from code that we can't see, as it needs no float64.
        """
        return self.kind is Kind.OUTPUT and all(
            not value.ndim
            and all(
                (x.made is Made.UNSEEN and not is_inexact(value))
                or (x.made is Made.CONSTANT and not x.site.place)
                for x in steps
            )
            for value, steps in zip(self.values, self.steps, strict=True)
        )

    @cached_property
    def is_reordered(self) -> bool:
        """Whether it is the same numbers in another order or shape."""
        first, second = (in_float64(value * 1.0).ravel() for value in self.values)
        if self.gap.overall < 1e-6 or first.size != second.size or self.floor:
            return False
        return Gap.between(np.sort(first), np.sort(second)).overall < 100 * TIGHT


def order_of(first: list[Output], second: list[Output]) -> list[int]:
    """For each of the first's outputs, which of the second's stands in the same place.

    Those under keys that the two don't share, as weights have, go by their likeness. A named
    tuple that stands opposite a plain one goes by its places, as both unpack that way.
    """
    if len(first) != len(second):
        raise BadInput(
            f"The first returns {len(first)} and the second {len(second)} arrays or numbers. "
            "Wrap one in a function that returns just what the other does."
        )
    paths = [output.path for output in second]
    if sorted(map(repr, paths)) == sorted(repr(output.path) for output in first):
        return [paths.index(output.path) for output in first]
    kinds = [{type(key) for output in side for key in output.path} for side in (first, second)]
    if str not in kinds[0] | kinds[1] and TupleField not in kinds[0] & kinds[1]:
        return list(range(len(first)))
    shared = {
        k: n
        for k, output in enumerate(first)
        for n, path in enumerate(paths)
        if len(path) == len(output.path) and all(map(_is_same_key, output.path, path))
    }
    ours = [k for k in range(len(first)) if k not in shared]
    theirs = [k for k in range(len(second)) if k not in shared.values()]
    likeliest = (
        likeliest_order([first[k] for k in ours], [second[k] for k in theirs]) if ours else []
    )
    order = shared | {k: theirs[n] for k, n in zip(ours, likeliest, strict=True)}
    return [order[k] for k in range(len(first))]


def likeliest_order(first: list[Output], second: list[Output]) -> list[int]:
    from scipy.optimize import linear_sum_assignment

    prints = [[Fingerprint.of(output.value) for output in side] for side in (first, second)]
    costs = [
        [
            apart(prints[0][i], prints[1][j])
            + 10 * (a.value.size != b.value.size)
            + 1e-15 * (i != j)
            for j, b in enumerate(second)
        ]
        for i, a in enumerate(first)
    ]
    return linear_sum_assignment(costs)[1].tolist()


def of_outputs(first: list[Output], second: list[Output], order: list[int]) -> list[Pair]:
    def pair(a: Output, b: Output) -> Pair:
        name = "the output" if len(first) == 1 else label(("output", *a.path))
        return Pair(name, (a.value, b.value), (steps_of([a]), steps_of([b])))

    return [pair(output, second[k]) for output, k in zip(first, order, strict=True)]


def largest_gap(pairs: list[Pair]) -> float:
    return max((pair.gap.overall for pair in pairs), default=0)


def differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between each two entries, with 0 where either is not finite."""
    return np.nan_to_num(np.abs(_comparable(first) - _comparable(second)), posinf=0)


def _peak_and_typical(sizes: np.ndarray) -> tuple[float, float]:
    """The largest and the median of the sizes that are not 0.

    Each counts once, so that a large number that fills most entries is not typical.
    """
    sizes = np.unique(sizes[sizes > 0])
    return (sizes[-1], sizes[(sizes.size - 1) // 2]) if sizes.size else (0, 0)


def steps_of(results: list[Output]) -> list[Intermediate]:
    return [each.step for each in results if each.step is not None]


def _is_same_key(first: object, second: object) -> bool:
    if isinstance(first, TupleField) and first.place == second:
        return True
    return first == second or (isinstance(second, TupleField) and second.place == first)


def _comparable(array: np.ndarray) -> np.ndarray:
    """The least float of one precision means what that of another does."""
    array = np.atleast_1d(in_float64(array) * 1.0)
    return np.where(array.real < -1e38, -np.inf, array)
