"""The ways in which one framework's array may lie in the other's."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, combinations, permutations
from operator import mul
from typing import NamedTuple

import numpy as np

from study.check.ports.record.fingerprint import MASKED, sample

_MOST_AXES = 6
_SAMPLE = 4096  # entries that are enough to tell one arrangement from another


class Rearrangement(NamedTuple):
    """Reshape to `split`, permute the axes, and reshape to `shape`."""

    split: tuple[int, ...]
    axes: tuple[int, ...]
    shape: tuple[int, ...]

    def of(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(self.split).transpose(self.axes).reshape(self.shape)

    def sample(self, array: np.ndarray) -> np.ndarray:
        return _sample(array.reshape(self.split).transpose(self.axes))


@lru_cache(maxsize=256)
def arrangements(start: tuple[int, ...], shape: tuple[int, ...]) -> list[Rearrangement]:
    """Every way to permute, join or split whole axes so as to get `shape`, the plainest first."""
    ours, theirs = (tuple(n for n in each if n != 1) for each in (start, shape))
    found = [Rearrangement(ours, p, shape) for p in _orders(ours) if _nest(_pick(ours, p), theirs)]
    for order in _orders(theirs):
        if _nest(split := _pick(theirs, order), ours):
            found.append(Rearrangement(split, tuple(np.argsort(order).tolist()), shape))
    found.sort(key=lambda each: (_pick(each.split, each.axes) != theirs, _swaps(each.axes)))
    numbered = np.arange(np.prod(start, dtype=np.int32), dtype=np.int32)
    distinct = {each.sample(numbered).tobytes(): each for each in reversed(found)}
    return [each for each in found if each in distinct.values()][:24]


def likeliest(array: np.ndarray, like: np.ndarray) -> list[Rearrangement]:
    """Rearrangements of `array` in the shape of `like`. A clear best comes alone."""
    array, target = np.ascontiguousarray(array), _sample(like)
    found = {
        each: _likeness(each.sample(array), target)
        for each in arrangements(array.shape, like.shape)
    }
    best, second, *_ = [*sorted(found.values(), reverse=True), 0.0, 0.0]
    stands_out = best > 0.7 and 1 - best < (1 - second) / 4 and like.size >= 8
    return [each for each, alike in found.items() if alike == best or not stands_out]


def fitting(array: np.ndarray, like: np.ndarray, tolerance: float = 1e-9) -> Rearrangement | None:
    """The arrangement under which the two are equal, if there is one."""
    array, target = np.ascontiguousarray(array), _sample(like)
    margin = tolerance * np.abs(target).max(initial=0)
    for each in arrangements(array.shape, like.shape):
        if np.allclose(each.sample(array), target, rtol=0, atol=margin):
            return each
    return None


def likeness_of(array: np.ndarray, like: np.ndarray) -> float:
    """The correlation of their entries, in the arrangement that makes it highest."""
    target = _sample(like)
    found = (
        _likeness(each.sample(array), target) for each in arrangements(array.shape, like.shape)
    )
    return max(found, default=0) if like.size >= 8 else 0


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of their entries."""
    first, second = (each.ravel() - each.mean() for each in (first, second))
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second).real / scale) if scale > 0 else 0.0


def swapped_axes(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """The pairs of axes that could be mixed up without an error."""
    return [(i, j) for i, j in combinations(range(len(shape)), 2) if shape[i] == shape[j] > 1]


def _sample(array: np.ndarray) -> np.ndarray:
    found = sample(array, _SAMPLE) * np.float64(1)
    return np.where(np.abs(found) < -MASKED, found, 0)


def _orders(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    axes = range(len(shape))
    return permutations(axes) if len(shape) <= _MOST_AXES else iter([tuple(axes)])


def _pick(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in axes)


def _nest(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one shape is the other with some neighbouring axes joined."""
    ends = [{1, *accumulate(shape, mul)} for shape in (first, second)]
    return max(ends[0]) == max(ends[1]) and (ends[0] <= ends[1] or ends[1] <= ends[0])


def _swaps(axes: tuple[int, ...]) -> int:
    return sum(a > b for a, b in combinations(axes, 2))
