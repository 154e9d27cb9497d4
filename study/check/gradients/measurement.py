"""What one point shows, by any kind of evidence: the true gradient there, and the claimed one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from study.check.exact.audit import Culprit
from study.check.running.trees import end_to_end, finfo, length, roundoff_of
from study.check.tolerances import NOTHING, SHARP
from study.check.verdict import Evidence

if TYPE_CHECKING:
    from study.check.gradients.by_replay.recording import Replay


class Whose(Enum):
    """Who chose a point."""

    GIVEN = "given"  # the user's example, or the usual inputs that stand for one
    BESIDE = "beside"  # so near to it that it counts as much
    FURTHER = "further"  # one of ours, to reach other branches


@dataclass(frozen=True, eq=False)
class Point:
    """Values for the arguments, and a cotangent."""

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

    def lengths(self, vector: np.ndarray) -> np.ndarray:
        """The Euclidean length of each array's part of a flat vector."""
        return np.array([length(vector[block]) for block in self.blocks])

    def spread(self, numbers: Sequence[float] | np.ndarray) -> np.ndarray:
        """A flat vector in which each array's entries all have that array's number."""
        return np.repeat(numbers, [block.stop - block.start for block in self.blocks])

    def peaks(self, vector: np.ndarray) -> np.ndarray:
        """For each entry, the largest finite size in its own array."""
        sizes = np.nan_to_num(np.abs(vector), posinf=0)
        return self.spread([sizes[block].max(initial=0) for block in self.blocks])

    def label(self, j: int) -> str:
        k = next(k for k, block in enumerate(self.blocks) if j < block.stop)
        index = list(np.unravel_index(j - self.blocks[k].start, self.shapes[k]))
        part = (".real", ".imag")[index.pop()] if self.complex[k] else ""
        shown = index and not self.are_directions
        return self.names[k] + (f"[{', '.join(map(str, index))}]" if shown else "") + part


class Kink(NamedTuple):
    """An entry by which the function has two slopes."""

    entry: int
    low: float  # the slopes on either side
    high: float


@dataclass(frozen=True)
class Stability:
    """What rounding did to the real result."""

    digits: float  # that are correct, in norm, since one saturated unit among many harms nobody
    allowed: float | None = None  # that survive a change of the inputs in their last place
    culprit: Culprit | None = None
    cast: np.dtype | None = None  # that the culprit rounds to, if the function needs no such cast


@dataclass(frozen=True, eq=False)
class Measurement:
    """The true and the claimed gradient at one point. Its arrays are flat."""

    point: Point
    entries: Entries
    evidence: Evidence
    dtype: np.dtype  # that the function works in
    at: np.ndarray  # the input that each entry is by
    true: np.ndarray
    received: np.ndarray
    error: np.ndarray  # of the formula if it was replayed, or else of what was received
    doubt: np.ndarray  # an error within this proves nothing
    sizes: np.ndarray  # of each array's true gradient; 0 if the function doesn't depend on it
    obstacle: str = ""  # to a proof
    stability: Stability | None = None
    replay: "Replay | None" = field(default=None, repr=False)
    kinks: tuple[Kink, ...] | None = None  # empty, if there are some that can't be measured
    guarded: np.ndarray | bool = False  # at a point of ours: the entries behind a clip or a corner
    has_converged: bool | None = None  # at a point of ours with a gap, if the function is a solver
    has_residue: bool = False  # an error that is no noise, although rounding could explain it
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

    @cached_property
    def off(self) -> np.ndarray:
        """The entries that are beyond doubt not the true ones."""
        return np.abs(self.error) > self.doubt

    @property
    def wrong(self) -> np.ndarray:
        """The entries that are off, and behind no guard."""
        return self.off & ~np.asarray(self.guarded)

    @np.errstate(all="ignore")
    def gaps_of(self, chosen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """For each array, the error in its `chosen` entries as a share of its one of `sizes`."""
        errors = self.entries.lengths(np.where(chosen, self.error, 0))
        return np.where(errors > 0, np.nan_to_num(errors / sizes, nan=np.inf, posinf=np.inf), 0)

    @cached_property
    def gap(self) -> float:
        """The largest error beyond doubt in any array, as a share of that array's gradient."""
        return float(self.gaps_of(self.off, self.sizes).max()) if self.off.any() else 0.0

    def wrong_by(self, tolerance: float = 0) -> tuple[str, ...]:
        """The names of the arrays with a gap over the tolerance."""
        gaps = zip(self.entries.names, self.gaps_of(self.wrong, self.sizes), strict=True)
        return tuple(name for name, gap in gaps if gap > tolerance)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.received).all())

    @property
    def size(self) -> float:
        return max(length(self.true), self.whole_size)

    def resolution(self, tolerance: float = 0) -> float:
        """The least error in any one entry that would have shown, as a share of the whole."""
        if not all(np.isfinite(each).all() for each in (self.error, self.doubt, self.true)):
            return np.inf
        unseen = length(self.doubt + np.abs(self.error)) + tolerance * length(self.sizes)
        return unseen * self.bluntness / max(self.size, NOTHING)

    @cached_property
    def is_telling(self) -> bool:
        """Whether it would have shown an error of 1%, and any array's gradient to be missing."""
        if self.resolution() == np.inf:
            return False
        blur = length(self.doubt) * self.bluntness / max(self.size, NOTHING)
        return bool(blur <= max(SHARP, 32 * roundoff_of(self.dtype))) and not self.hidden

    @property
    def hidden(self) -> tuple[str, ...]:
        """The names of the arrays whose gradient could be missing and not show."""
        is_seen = (2 * self.entries.lengths(self.doubt) < self.sizes) | (self.sizes == 0)
        return tuple(compress(self.entries.names, ~is_seen))

    @property
    def most_digits(self) -> int:
        """That its dtype always holds: 15, 6, or 2 for bfloat16."""
        return int(finfo(self.dtype).precision)

    def is_unstable(self, tolerance: float = 0) -> bool:
        """Whether the real result is NaN, or has lost half its digits and over the tolerance."""
        if not self.finite:
            return True
        if self.kinks is not None or self.stability is None or self.stability.allowed is None:
            return False
        digits, allowed = self.stability.digits, self.stability.allowed
        return digits < allowed / 2 and allowed - digits > 1 and 10**-digits > tolerance


def correct_digits(errors: np.ndarray, size: float, dtype: np.dtype) -> float:
    """Of a vector of that size. Nothing under the dtype's least number can be stored."""
    off = max(length(errors) - float(finfo(dtype).tiny) * len(errors) ** 0.5, 0)
    size = max(size, np.finfo(float).tiny)
    return float(-np.log10(max(off / size, roundoff_of(dtype)))) if off < size else 0.0
