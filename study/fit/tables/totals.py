"""Totals that nothing marks: rows whose figures are, beyond chance, the sum of the others."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from study.fit.tables.matching import BEYOND_CHANCE, TOTAL_SLACK, last_place
from study.fit.tables.summaries import LAST_ROWS

CANDIDATES = 3  # for each column and way of summing: only the largest can be beyond chance


def hidden_totals(columns: list[np.ndarray]) -> list[int]:
    """The rows that are such a sum in the target, which is the last column, or in most columns."""
    chances = defaultdict[int, dict[int, float]](dict)  # by row, and then by column
    for j, column in enumerate(columns):
        for row, chance in _sums_in(np.nan_to_num(column)).items():
            chances[row][j] = chance
    return [
        row
        for row, matches in chances.items()
        if (len(columns) - 1 in matches or 2 * len(matches) > len(columns))
        and math.prod(matches.values()) < BEYOND_CHANCE
    ]


@np.errstate(over="ignore", invalid="ignore")
def _sums_in(values: np.ndarray) -> dict[int, float]:
    """The rows that are the sum of the others, each with the chance of so close a match."""
    if np.count_nonzero(values) < 4:
        return {}
    sizes, found = np.abs(values), dict[int, float]()
    for sums in _ways_to_sum(values):
        misses = np.abs(sums - values)
        close = np.flatnonzero(misses < TOTAL_SLACK * sizes)
        for row in close[np.argsort(-sizes[close])[:CANDIDATES]].tolist():
            found[row] = min(found.get(row, 1), _chance(sizes[row], misses[row], sizes))
    return found


def _ways_to_sum(values: np.ndarray) -> Iterator[np.ndarray]:
    """For each row, the sum that it would hold if it were a total."""
    others = values.sum() - values
    yield others
    yield others - values / (len(values) - 2)  # if one of them is their mean
    if np.count_nonzero(values == values.max()) == 2:
        yield others - values  # if one of them is the same total again
    above = np.cumsum(values) - values
    above[: np.flatnonzero(values)[3]] = np.nan  # two rows are too few to be summed up
    yield above
    if len(values) < 10 * LAST_ROWS / TOTAL_SLACK:  # or else the last rows make no difference
        for count in range(2, min(LAST_ROWS, len(values) // 2)):
            before = values[:-count]  # if the last rows are statistics
            yield np.append(before.sum() - before, [np.nan] * count)


def _chance(size: float, miss: float, sizes: np.ndarray) -> float:
    """That some row of data is this large, and this close to a sum.

    Each row of this size or more has had a try at hitting the sum. And a row that is k times as
    large as every smaller one is taken to be k³ times as rare.
    """
    if np.count_nonzero(sizes == size) > 2:
        return 1  # a figure that keeps coming is an ordinary one
    smaller = np.sort(sizes[sizes < size])
    if len(smaller) > 1 and np.allclose(smaller[-2:], [size / 4, size / 2], rtol=0.1, atol=0):
        return 1  # in a series that doubles, every term is about the sum of those before it
    step = min(map(last_place, [size, *smaller[-3:]]))
    tries, closeness = len(sizes) - len(smaller), max(2 * miss, step) / size
    return tries * closeness * ((smaller.max(initial=0) or size) / size) ** 3
