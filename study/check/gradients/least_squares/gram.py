"""AᵀA with no rounding at all, at the speed of BLAS (Ozaki's splitting).

Each column is cut into slices of whole numbers no larger than 2²¹. Over 2¹¹ rows, every partial
sum of products of slices is a whole number up to 2⁵³, so a float64 matrix product is exact in any
order. The products then add up as integers.

How to cut is read from a sample. The few rows that the cut does not fit wait for another round,
so an outlier or a tiny value makes neither the other rows nor the other columns pay for it.
"""

import operator
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from study.errors import BadInput

SLICE_BITS = 21
STEP_BITS = 22  # rounding to nearest leaves at most a half, which gains a bit
BLOCK_ROWS = 2048
SAMPLE_ROWS = 1024
ROWS_PER_INT64 = 511 * BLOCK_ROWS  # in at most twice as many blocks, each summing up to 2⁵³
BATCH_ENTRIES = 150_000  # cut at a time: enough to make each call to NumPy worth its cost
MOST_SLICES = 12_000  # their products take several GB; ordinary columns need three or four each
PADDING = 72  # rows a power of two apart would evict each other from the cache
TOO_WIDE = (
    "The values in a column span too many orders of magnitude for the exact arithmetic. "
    "Round the tiniest to zero."
)

_BLAS_LOCK = threading.Lock()  # the number of BLAS threads is one setting for the whole process


@dataclass(frozen=True)
class Gram:
    """(AᵀA)[i, j] = integers[i, j] · 2^(exponents[i] + exponents[j])."""

    integers: np.ndarray  # of Python ints
    exponents: np.ndarray

    def of(self, columns: list[int]) -> "Gram":
        return Gram(self.integers[np.ix_(columns, columns)], self.exponents[columns])

    def __add__(self, other: "Gram") -> "Gram":
        common = np.minimum(self.exponents, other.exponents)
        return Gram(self._in_units(common) + other._in_units(common), common)

    def _in_units(self, exponents: np.ndarray) -> np.ndarray:
        shift = self.exponents - exponents
        return self.integers << np.add.outer(shift, shift).astype(object)


def gram(*parts: np.ndarray, threaded: bool = True) -> Gram:
    """The exact Gram matrix of the 2-D arrays `parts`, set side by side."""
    rows, d = len(parts[0]), sum(part.shape[1] for part in parts)
    if not threaded or rows < max(4 * BLOCK_ROWS, 50 * d):  # too few to pay for threads of our own
        return reduce(operator.add, _rounds(parts, map, 1))
    with _BLAS_LOCK:
        threads = max((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return reduce(operator.add, _rounds(parts, pool.map, threads))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController  # which the light install lacks

    return ThreadpoolController().select(user_api="blas")


def _rounds(parts: tuple[np.ndarray, ...], each: Callable, threads: int) -> Iterator[Gram]:
    """Gram matrices of sets of rows, until every row has been in one."""
    while rows := len(parts[0]):
        cut = _Cut.fitting(parts)
        misfits: list[np.ndarray] = []
        span = ROWS_PER_INT64 // len(cut.levels)  # as many sums are added when reassembling
        for low in range(0, rows, span):
            share = range(low, min(low + span, rows))
            size = max(BLOCK_ROWS, -(-len(share) // threads))
            tasks = [share[i : i + size] for i in range(0, len(share), size)]
            products, left_over = zip(*each(partial(_multiply, parts, cut), tasks), strict=True)
            yield cut.reassemble(reduce(np.add, products))
            misfits += left_over
        parts = tuple(part[np.concatenate(misfits)] for part in parts)


@dataclass(frozen=True)
class _Cut:
    """Column j is below 2^top[j] and is cut into depth[j] slices, laid out level by level."""

    top: np.ndarray
    depth: np.ndarray

    @classmethod
    def fitting(cls, parts: tuple[np.ndarray, ...]) -> "_Cut":
        """The cheapest cut that fits most rows; or all, if the table is short or wide."""
        rows, d = len(parts[0]), sum(part.shape[1] for part in parts)
        spare = 0 if rows <= BLOCK_ROWS else SAMPLE_ROWS // (4 * d)
        stride = (rows // SAMPLE_ROWS) | 1 if spare else 1
        step = max(8, BATCH_ENTRIES * stride // rows)
        groups = (p[::stride, j : j + step] for p in parts for j in range(0, p.shape[1], step))
        top, bits = np.hstack([_extent(group, spare) for group in groups])
        cut = cls(top, bits // STEP_BITS + 1)
        if cut.width > MOST_SLICES:
            raise BadInput(TOO_WIDE)
        return cut

    @property
    def width(self) -> int:
        return int(self.depth.sum())

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """For each level, the columns that have a slice there."""
        return [np.flatnonzero(self.depth > level) for level in range(self.depth.max())]

    def reassemble(self, products: np.ndarray) -> Gram:
        """From the products of slices to those of columns, by Horner's rule on one triangle."""
        d, deepest, products = len(self.top), len(self.levels), np.pad(products, (0, 1))
        where = np.full((2 * deepest, d), -1)  # each slice's place; the padding, if there is none
        where[np.arange(2 * deepest)[:, None] < self.depth] = np.arange(self.width)
        i, j = np.triu_indices(d)
        totals, levels = np.zeros(len(i), object), self.depth[i] + self.depth[j] - 1
        for level in range(levels.max()):
            going = levels > level
            terms = products[where[: level + 1, i[going]], where[level::-1, j[going]]]
            totals[going] = (totals[going] << STEP_BITS) + terms.sum(axis=0)
        matrix = np.empty((d, d), object)
        matrix[i, j] = matrix[j, i] = totals
        return Gram(matrix, self.top - SLICE_BITS - STEP_BITS * (self.depth - 1))


def _extent(sample: np.ndarray, spare: int) -> np.ndarray:
    """Each column's top, and how many bits below it hold all but `spare` of its values."""
    columns = np.ascontiguousarray(sample.T, np.float64)
    largest = np.abs(columns).max(axis=1)
    if not np.isfinite(largest).all():
        raise BadInput("The data hold NaN or infinity. Leave those rows out, or fill them in.")
    top = np.maximum(np.frexp(largest)[1], -1000).astype(np.int64)
    whole, exponent = _mantissas(columns)
    lowest_bit = exponent + np.bitwise_count((whole & -whole) - 1)
    bits = np.where(whole == 0, 1, top[:, None] - lowest_bit)
    return np.array([top, np.partition(bits, -1 - spare, axis=1)[:, -1 - spare]])


def _multiply(parts: tuple[np.ndarray, ...], cut: _Cut, task: range) -> tuple[np.ndarray, ...]:
    """The products of all slices over the rows of `task`, and the rows that did not fit."""
    d, runs = len(cut.top), [_runs(columns) for columns in cut.levels]
    block = min(len(task), BLOCK_ROWS)
    batch = block * min(len(task) // block, max(1, BATCH_ENTRIES // (d * block)))
    scale = np.ldexp(1.0, SLICE_BITS - cut.top)[:, None]
    edges = np.cumsum([0] + [part.shape[1] for part in parts])
    rest, slices = np.empty((d, batch)), np.empty((cut.width, batch + PADDING))[:, :batch]
    products, misfits = np.zeros((cut.width, cut.width), np.int64), []
    for start in task[::batch]:
        rows = min(batch, task.stop - start)
        rest[:, rows:] = 0
        with np.errstate(all="call", call=_refuse_underflow):
            for part, (low, high) in zip(parts, pairwise(edges), strict=True):
                np.multiply(part[start : start + rows].T, scale[low:high], rest[low:high, :rows])
            filled = 0
            for level, run in ((k, run) for k in range(len(runs)) for run in runs[k]):
                remainder = rest[run]
                if level:
                    remainder *= 2.0**STEP_BITS
                remainder -= np.rint(remainder, out=slices[filled : filled + len(remainder)])
                filled += len(remainder)
        misfit = (rest != 0).any(axis=0)
        with np.errstate(all="ignore"):  # whole numbers can't underflow, whatever flags BLAS raises
            blocks = _block_products(slices[:, : rows + -rows % block], misfit, block)
        # By Cauchy–Schwarz, no partial sum anywhere is larger than the largest on the diagonal.
        if not blocks.diagonal(axis1=1, axis2=2).max() < 2.0**53:
            misfit |= (np.abs(slices) > 2.0**SLICE_BITS).any(axis=0)
            blocks = _block_products(slices, misfit, block)
        for sums in blocks:
            np.add(products, sums, out=products, dtype=np.int64, casting="unsafe")
        misfits.append(start + np.flatnonzero(misfit))
    return products, np.concatenate(misfits)


def _block_products(slices: np.ndarray, misfit: np.ndarray, block: int) -> np.ndarray:
    slices[:, np.flatnonzero(misfit)] = 0
    blocks = slices.reshape(len(slices), -1, block).transpose(1, 0, 2)
    return blocks @ blocks.mT


def _runs(columns: np.ndarray) -> list[slice]:
    """Consecutive indices as slices, which NumPy can work on in place."""
    steady = groupby(enumerate(columns.tolist()), key=lambda pair: pair[1] - pair[0])
    runs = [[column for _, column in run] for _, run in steady]
    return [slice(run[0], run[-1] + 1) for run in runs]


def _refuse_underflow(event: str, _flag: int) -> None:
    """Overflow and NaN only make a row a misfit, but underflow would lose bits unseen."""
    if event == "underflow":
        raise BadInput(TOO_WIDE)


def _mantissas(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """values = whole · 2^exponent, with `whole` in int64."""
    fraction, exponent = np.frexp(values)
    return (fraction * 2.0**53).astype(np.int64), exponent - 53


def as_integers(values: np.ndarray) -> tuple[np.ndarray, int]:
    """values = integers · 2^exponent exactly, with Python ints and one exponent, at most 0."""
    whole, exponent = _mantissas(values.astype(np.float64))
    common = int(exponent[whole != 0].min(initial=0))
    return whole.astype(object) << np.maximum(exponent - common, 0).astype(object), common
