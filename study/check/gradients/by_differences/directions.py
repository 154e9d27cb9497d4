"""The directions that differences are taken along, chosen so that no array hides behind another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from study import SEED
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Entries, Point
from study.check.running.trees import as_real, length, typical_size
from study.check.tolerances import ALIKE, LARGE_MODEL

ALL = slice(None)
PIECE = 1 << 16  # entries that stay in the cache


@dataclass(frozen=True, eq=False)
class Direction:
    """A move of the flat varied values: in each span, its factor times the `moves` there."""

    moves: np.ndarray
    spans: tuple[tuple[slice, float], ...]

    @classmethod
    def along(cls, moves: np.ndarray) -> "Direction":
        return cls(moves, ((ALL, 1.0),))

    def slope_of(self, gradient: np.ndarray) -> float:
        return sum(k * float(np.einsum("i,i", gradient[x], self.moves[x])) for x, k in self.spans)

    def usual_slope_of(self, gradient: np.ndarray) -> float:
        """The size that the slope has, on average over the signs of the moves."""
        parts = ((k, gradient[x], self.moves[x]) for x, k in self.spans)
        return length(np.array([k * _length_of_product(a, b) for k, a, b in parts]))

    def write(self, vector: np.ndarray, step: float) -> None:
        """Fills a flat vector with a move of that step."""
        if sum(len(vector[span]) for span, _ in self.spans) < len(vector):
            vector[:] = 0
        for span, factor in self.spans:
            np.multiply(self.moves[span], step * factor, out=vector[span], dtype=float)


def _length_of_product(a: np.ndarray, b: np.ndarray) -> float:
    pieces = (slice(start, start + PIECE) for start in range(0, len(a), PIECE))
    return math.hypot(*(length(a[piece] * b[piece]) for piece in pieces))


def random_moves(
    claim: Claim, point: Point, gradient: np.ndarray | None = None, size: float = 0
) -> np.ndarray:
    """For each entry, a move of either sign, scaled to it and seldom small beside its array.

    It is so only where the `gradient` shows that more would dwarf results of that `size`, as for
    a capacity in farads beside a resistance in ohms.
    """
    rng, moves = np.random.default_rng(SEED), np.empty(claim.entries.size, np.float32)
    for k, block in zip(claim.varied, claim.entries.blocks, strict=True):
        with np.errstate(over="ignore"):
            reach = np.abs(as_real(point.values[k]).ravel(), dtype=np.float32)
        movable = np.isfinite(reach)
        reach[~movable] = 0
        least = (reach.mean(dtype=float) or typical_size(claim.values[k])) / 4
        if gradient is not None:
            least = _short_of_dwarfing(least, np.abs(gradient[block]), reach, size)
        reach += least
        share = rng.random(len(reach), np.float32) - 0.5
        share += np.copysign(np.float32(0.5), share)
        np.multiply(reach * movable, share, out=moves[block])
    return moves


@np.errstate(all="ignore")
def _short_of_dwarfing(move: float, slopes: np.ndarray, values: np.ndarray, size: float) -> Any:
    """`move`, cut for each entry to what changes the results by no more than all the values do."""
    effect = size + np.einsum("i,i", slopes, values)
    return np.fmin(move, effect / slopes) if 0 < effect < move * slopes.max(initial=0) else move


MOST_ENTRIES, MOST_LINES = 64, 20_000  # that move one by one, and that one call of each may run
GROUPS = 6  # in which more entries than that move together


def affordable_groups(claim: Claim) -> int:
    """How many directions to take differences along."""
    size = claim.entries.size
    if GROUPS < size <= MOST_ENTRIES and size * claim.gradient_cost.lines <= MOST_LINES:
        return size
    if size <= LARGE_MODEL:
        return GROUPS
    return arrays if (arrays := len(claim.varied)) <= GROUPS // 2 else 1


def directions(
    claim: Claim, moves: np.ndarray, gradient: np.ndarray, groups: int
) -> Iterator[tuple[str, Direction]]:
    """Each with the name of its arrays. There is a nameless one for each entry, if they are few."""

    def direction(*spans: tuple[slice, float]) -> Direction:
        if claim.restrict is None:
            return Direction(moves, spans)
        Direction(moves, spans).write(whole := np.empty(len(moves)), 1)
        return Direction.along(claim.restrict(whole))

    size, names, blocks = claim.entries.size, claim.entries.names, claim.entries.blocks
    if size <= groups:
        yield from (("", direction((slice(j, j + 1), 1))) for j in range(size))
    elif len(blocks) == 1 and groups > 1:  # two slopes can tell a factor from any other mistake
        halves = slice(0, size // 2), slice(size // 2, size)
        yield from ((names[0], direction((half, 1))) for half in halves)
    else:
        effects = [Direction(moves, ((x, 1),)).usual_slope_of(gradient) for x in blocks]
        firsts = np.unique(np.linspace(0, len(blocks), groups + 1).astype(int))
        for first, end in pairwise(firsts):
            for factors in _alike(np.nan_to_num(effects, posinf=0), range(first, end)):
                name = " to ".join(dict.fromkeys([names[min(factors)], names[max(factors)]]))
                yield name, direction(*((blocks[k], factor) for k, factor in factors.items()))


def _alike(effects: np.ndarray, arrays: range) -> Iterator[dict[int, float]]:
    """Sets of arrays that can share a direction, each with the factor that evens out its effect.

    So no array hides behind a larger one. Those with next to no effect come last, as they are.
    """
    faint = [k for k in arrays if effects[k] <= ALIKE**-4 * effects.max()]
    rest = [k for k in arrays if k not in faint]
    while rest:
        alike = [k for k in rest if effects[k] * ALIKE >= effects[rest].max()]
        yield {k: effects[alike].min() / effects[k] for k in alike}
        rest = [k for k in rest if k not in alike]
    for members in ([k for k in faint if effects[k]], [k for k in faint if not effects[k]]):
        yield from [dict.fromkeys(members, 1.0)] * bool(members)


def as_entries(names: list[str]) -> Entries:
    """The `Entries` of a measurement that has one slope for each named direction."""
    counts = {name: names.count(name) for name in names}
    shapes = tuple((count,) for count in counts.values())
    return Entries(tuple(counts), shapes, (False,) * len(counts), are_directions=True)
