"""Totals that nothing marks: rows whose figures are, beyond chance, the sum of the others."""

import math
from collections import defaultdict

import numpy as np

from study.fit.tables.matching import BEYOND_CHANCE, TOTAL_SLACK, last_place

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
    others, above = values.sum() - values, np.cumsum(values) - values
    above[: np.flatnonzero(values)[3]] = np.nan  # two rows are too few to be summed up
    ways = [others, above, others - values / (len(values) - 2)]  # a mean may be among the others
    if np.count_nonzero(values == values.max()) == 2:  # or the same total once more
        ways.append(others - values)
    found: dict[int, float] = {}
    for sums in ways:
        misses = np.abs(sums - values)
        close = np.flatnonzero(misses < TOTAL_SLACK * np.abs(values))
        for row in close[np.argsort(-np.abs(values[close]))[:CANDIDATES]].tolist():
            found[row] = min(found.get(row, 1), _chance(values[row], misses[row], np.abs(values)))
    return found


def _chance(value: float, miss: float, sizes: np.ndarray) -> float:
    """That some row of data is this large, and this close to a sum.

    Each row of this size or more has had a try at hitting the sum. And a row that is k times as
    large as every smaller one is taken to be k² times as rare, which is generous to outliers.
    """
    size, smaller = abs(value), np.sort(sizes[sizes < abs(value)])
    if len(smaller) > 1 and np.allclose(smaller[-2:], [size / 4, size / 2], rtol=0.1, atol=0):
        return 1  # in a series that doubles, every term is about the sum of those before it
    tries, closeness = len(sizes) - len(smaller), max(2 * miss, last_place(value)) / size
    return tries * closeness * ((smaller.max(initial=0) or size) / size) ** 2
