"""What one point shows, by any kind of evidence: the true gradient there, and the claimed one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from study.check.exact.audit import Culprit
from study.check.margins import NOTHING, SHARP
from study.check.mistakes import Diagnosis
from study.check.trees import end_to_end, finfo, length, roundoff_of
from study.check.verdict import Evidence

if TYPE_CHECKING:
    from study.check.replay import Replay


class Whose(Enum):
    GIVEN = "given"  # the user's example, or the usual inputs that stand for one
    BESIDE = "beside"  # so near to it that it counts as much
    FURTHER = "further"  # one of ours, to reach other branches


@dataclass(frozen=True, eq=False)
class Point:
    name: str
    values: list[Any]
    incoming: list[np.ndarray]  # the incoming gradient: an array for each of the results
    whose: Whose

    @cached_property
    def weights(self) -> np.ndarray:
        return end_to_end(self.incoming)

    def flat(self, varied: Sequence[int]) -> np.ndarray:
        return end_to_end(self.values[k] for k in varied)

    def with_incoming(self, incoming: list[np.ndarray]) -> "Point":
        return replace(self, incoming=[np.asarray(each) for each in incoming])


@dataclass(frozen=True)
class Entries:
    """What the numbers of a flat gradient are by: a block of them for each name."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]  # of the real numbers
    complex: tuple[bool, ...]  # then the last axis is for the real and the imaginary part
    are_directions: bool = False  # each is the slope along one random direction in its arrays

    @classmethod
    def of(cls, names: Sequence[str], arrays: Sequence[np.ndarray]) -> "Entries":
        kinds = tuple(array.dtype.kind == "c" for array in arrays)
        shapes = (x.shape + (2,) * is_complex for x, is_complex in zip(arrays, kinds, strict=True))
        return cls(tuple(names), tuple(shapes), kinds)

    @cached_property
    def blocks(self) -> list[slice]:
        ends = accumulate((int(np.prod(shape)) for shape in self.shapes), initial=0)
        return [slice(low, high) for low, high in pairwise(ends)]

    @property
    def size(self) -> int:
        return self.blocks[-1].stop

    def label(self, j: int) -> str:
        k = next(k for k, block in enumerate(self.blocks) if j < block.stop)
        index = list(np.unravel_index(j - self.blocks[k].start, self.shapes[k]))
        part = (".real", ".imag")[index.pop()] if self.complex[k] else ""
        shown = index and not self.are_directions
        return self.names[k] + (f"[{', '.join(map(str, index))}]" if shown else "") + part


@dataclass
class Stability:
    """What rounding did to the real result."""

    digits: float  # that are correct, in norm, since one saturated unit among many harms nobody
    allowed: float | None = None  # that survive a change of the inputs in their last place
    culprit: Culprit | None = None


@dataclass(eq=False)
class Measurement:
    point: Point
    entries: Entries
    evidence: Evidence
    dtype: np.dtype  # that the function works in
    at: np.ndarray  # the input that each entry is by
    true: np.ndarray
    received: np.ndarray
    error: np.ndarray  # of the formula if it was replayed, or else of what was received
    doubt: np.ndarray  # an error within this proves nothing
    obstacle: str = ""  # to a proof
    stability: Stability | None = None
    fault: Diagnosis | None = None  # that was seen directly, and needs no pattern
    replay: "Replay | None" = field(default=None, repr=False)
    kinks: list[tuple[int, float, float]] | None = None  # entries, with the slopes on either side
    excused: np.ndarray | bool = False  # the entries whose errors are no fault at this point
    tolerated: bool = False  # it has a gap, but no more than a solver or `rtol` is allowed
    suspect: bool = False  # it has a gap that rounding could explain, and a wrong rule too
    whole_size: float = 0  # of the gradient, where the entries are only slopes along directions
    bluntness: float = 1  # by how much more a single entry must be off for a direction to show it

    @property
    def counts(self) -> list[int]:
        """The numbers that a mean may have been taken over. A replay shows if code divides so."""
        arrays = [value for value in self.point.values if isinstance(value, np.ndarray)]
        found = sorted({n for array in arrays for n in (*array.shape, array.size) if n > 2})
        if self.replay is None:
            return found
        divisors = np.abs([*self.replay.divisors()])[:, None]
        return [n for n in found if np.isclose(divisors, [n, 2 * n, n / 2]).any()]

    @property
    def off(self) -> np.ndarray:
        """The entries that are beyond doubt not the true ones."""
        return (np.abs(self.error) > self.doubt) & (self.kinks is None)

    @property
    def wrong(self) -> np.ndarray:
        return self.off & ~np.asarray(self.excused)

    @property
    def wrong_by(self) -> tuple[str, ...]:
        wrong, pairs = self.wrong, zip(self.entries.names, self.entries.blocks, strict=True)
        return tuple(name for name, block in pairs if wrong[block].any())

    @property
    def fails(self) -> bool:
        return self.fault is not None or bool(self.wrong.any())

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.received).all())

    @property
    def size(self) -> float:
        return max(length(self.true), self.whole_size)

    @property
    def gap(self) -> float:
        """The error in the worst block, as a share of its size or of 1% of the whole gradient's."""
        errors, least = np.where(self.off, self.error, 0), max(self.size / 100, NOTHING)
        if self.entries.are_directions:
            return length(errors) / max(self.size, NOTHING)
        blocks = self.entries.blocks
        return max(length(errors[each]) / max(length(self.true[each]), least) for each in blocks)

    @property
    def resolution(self) -> float:
        """The least error in any one entry that would have shown, as a share of the whole."""
        numbers = self.error, self.doubt, self.true
        if self.kinks is not None or not all(np.isfinite(each).all() for each in numbers):
            return np.inf
        unseen = length(self.doubt + np.abs(self.error)) * self.bluntness
        return unseen / max(self.size, NOTHING)

    @property
    def sharp(self) -> bool:
        """Whether its doubt is small enough for it to count."""
        blur = length(self.doubt) * self.bluntness / max(self.size, NOTHING)
        return self.resolution < np.inf and blur <= max(SHARP, 32 * roundoff_of(self.dtype))

    @property
    def most_digits(self) -> int:
        """That its dtype always holds: 15, 6, or 2 for bfloat16."""
        return int(finfo(self.dtype).precision)

    @property
    def unstable(self) -> bool:
        if not self.finite:
            return True
        if self.kinks is not None or self.stability is None or self.stability.allowed is None:
            return False
        digits, allowed = self.stability.digits, self.stability.allowed
        return digits < allowed / 2 and allowed - digits > 1


def correct_digits(errors: np.ndarray, size: float, dtype: np.dtype) -> float:
    """Of a vector of that size. Nothing under the dtype's least number can be stored."""
    off = max(length(errors) - float(finfo(dtype).tiny) * len(errors) ** 0.5, 0)
    size = max(size, np.finfo(float).tiny)
    return float(-np.log10(max(off / size, roundoff_of(dtype)))) if off < size else 0.0
