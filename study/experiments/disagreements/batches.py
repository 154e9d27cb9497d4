"""The inputs of a case. They go through a framework together, so JAX compiles each call once."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from math import inf

import numpy as np

from study import SEED
from study.experiments.disagreements.cases import Case, Point
from study.experiments.disagreements.snippets import names_in

SIZES = (1e-7, 1e-4, 0.01, 0.1, 0.5, 0.9, 1.5, 2.5, 4, 5, 7, 10, 13, 17, 21, 30, 60, 100, 1e4, 1e8)
POINTS_BETWEEN = 3  # each size and the next
EXTREMES = (-inf, -1e30, -1e-30, 0, 1e-30, 1e30, inf)
OFFSETS, MASKED = (1e3, 1e6), -1e9  # a mask is often a huge negative score
BESIDE_A_SEAM = (1 - 2**-12, 1 + 2**-12)


class Purpose(Enum):
    TAIL = auto()  # one of INPUTS, with the first label
    FURTHER = auto()  # between those, beside a seam, or with another label
    SPECIAL = auto()
    EDGE = auto()
    EXTREME = auto()  # where a rewriting need only be as finite as the usual call
    OFFSET = auto()  # these two are where float32 may part two calls that are the same in float64
    MASK = auto()


@dataclass(frozen=True)
class Batch:
    x: np.ndarray
    y: np.ndarray
    purposes: np.ndarray

    def rows(self, *purposes: Purpose) -> np.ndarray:
        return np.flatnonzero([purpose in purposes for purpose in self.purposes])


def both_signs(sizes: Iterable[float]) -> np.ndarray:
    """In order, and as numbers that both dtypes hold exactly."""
    return np.unique(np.outer([-1, 1], list(sizes)).astype(np.float32)).astype(float)


INPUTS = both_signs(SIZES)
BETWEEN = [
    size for ends in pairwise(SIZES) for size in np.geomspace(*ends, POINTS_BETWEEN + 2)[1:-1]
]


def batch_for(case: Case, advice: Sequence[str] = ()) -> Batch:
    """Code may switch formulas at any number that is written in it, so `advice` adds points."""

    def swept(firsts: Iterable[float]) -> list[Point]:
        return [(first, *case.beside) if case.beside else first for first in firsts]

    low, high = case.domain
    seams = [number * side for number in _numbers_in(advice) for side in BESIDE_A_SEAM]
    grid = swept(x for x in INPUTS if low < x < high)
    others = {
        Purpose.FURTHER: swept(x for x in both_signs([*BETWEEN, *seams]) if low < x < high),
        Purpose.SPECIAL: case.special,
        Purpose.EDGE: case.edges,
        Purpose.EXTREME: swept(EXTREMES),
    }
    rows = []
    for k, y in enumerate(case.labels):
        rows += [(x, y, Purpose.FURTHER if k else Purpose.TAIL) for x in grid]
        rows += [(x, y, purpose) for purpose, points in others.items() for x in points]
    rows += [row for row in _hard_rows(case) if low < np.min(row[0]) and np.max(row[0]) < high]
    xs, ys, purposes = zip(*rows, strict=True)
    return Batch(np.array(xs, float), np.array(ys), np.array(purposes))


def _hard_rows(case: Case) -> Iterator[tuple[Point, Point, Purpose]]:
    """An ordinary point moved far from 0, with its last entry masked, and wholly masked."""
    x, y = np.array([1.0, *case.beside]), case.labels[0]

    def row(x: np.ndarray, like_x: float, purpose: Purpose) -> tuple[Point, Point, Purpose]:
        return as_tuple(x) if case.beside else x.item(), like_x if case.y_like_x else y, purpose

    for offset in OFFSETS:
        yield row(x + offset, offset, Purpose.OFFSET)
    yield row(np.append(x[:-1], MASKED), 0, Purpose.MASK)
    yield row(np.full_like(x, MASKED), MASKED, Purpose.MASK)


def second_shape(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Random x and y: a matrix for a vector, or longer rows, or pairs with one more axis."""
    rng = np.random.default_rng(SEED)
    shape = (5, 5, 2) if "a" in names_in(case.jax) else (5, 7)
    low, high = np.clip(case.domain, -3, 3)
    x = rng.uniform(low, high, shape)
    if isinstance(case.labels[0], tuple):
        return x, rng.normal(size=shape)
    return x, rng.choice(np.array(case.labels), shape[:1] if case.beside else shape)


def _numbers_in(advice: Sequence[str]) -> set[float]:
    nodes = [node for code in advice for node in ast.walk(ast.parse(code))]
    written = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return {number for number in written if isinstance(number, int | float) and number != 0}


def as_tuple(point: object) -> tuple[float, ...]:
    return tuple(np.asarray(point, float).ravel().tolist())
