"""Whether the figures of one row are a statistic of some other rows, and how likely that is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

Statistic = Callable[..., float]

BEYOND_CHANCE = 1e-3
TOTAL_SLACK = 0.005  # a published total is often of figures that were rounded afterwards
MOST_ROWS_TO_SORT = 10_000  # for a median that no label announces
WIDEST_RATING = 10  # from the lowest mark to the highest


class Resemblance(Enum):
    NONE = auto()
    UNSURE = auto()
    SUM = auto()
    STATISTIC = auto()  # any but the sum


@dataclass(frozen=True)
class RowAndBlock:
    """A row, and the block of rows that it may sum up, in these columns of numbers."""

    columns: list[np.ndarray]
    row: int
    block: np.ndarray

    def as_labelled(self, meant: Sequence[Statistic]) -> Resemblance:
        """Where a label names the statistic, a match is enough."""
        larger = self._columns_larger_than_the_block(TOTAL_SLACK)
        fits = self.fits(meant, TOTAL_SLACK if larger else 0)
        most = 2 * sum(fits) > len(fits)
        if np.sum in meant and larger and len(self.block) > 1:
            return Resemblance.SUM if most else Resemblance.UNSURE
        if most and all(fits):
            return Resemblance.STATISTIC
        return Resemblance.UNSURE if most and len(self.block) > 7 else Resemblance.NONE

    def as_unlabelled(self, marked: bool) -> Resemblance:
        """Every figure must match, and chance is weighed. An odd or missing label is a mark."""
        larger, rows = self._columns_larger_than_the_block(0), len(self.block)
        middles: list = [np.mean, np.median] if rows < MOST_ROWS_TO_SORT else [np.mean]
        fits = self.fits([np.sum]) if larger else self.fits(middles)
        if larger == 1 or len(fits) < 2 or not all(fits):
            return Resemblance.NONE
        chance = self.chance() if marked or not self._is_one_coincidence() else 1
        if larger and chance < 1:
            if marked or rows > 4:
                return Resemblance.SUM
            return Resemblance.UNSURE if rows > 2 else Resemblance.NONE
        if chance < (1e-2 if marked else 1e-6):
            return Resemblance.STATISTIC
        return Resemblance.UNSURE if chance < 1e-5 else Resemblance.NONE

    def fits(self, statistics: Sequence[Statistic], slack: float = 0) -> list[bool]:
        """For each figure of the row: is it one of these statistics, to the digits written?"""
        fits = []
        for values in self.columns:
            value, cells = values[self.row], values[self.block]
            others = cells[~np.isnan(cells)]
            if np.isnan(value) or len(others) < (1 if np.sum in statistics else 2):
                continue
            within = max(last_place(value) / 2, slack * abs(value)) + 1e-12 * abs(value)
            fit = any(abs(statistic(others) - value) <= within for statistic in statistics)
            if fit or not _stays_or_counts_on(others, value):
                fits.append(fit)
            if fits.count(False) > 1 + fits.count(True):
                break  # most rows are plainly data, and need no longer look
        return fits

    def chance(self) -> float:
        """That a row of data would match in every column."""
        chance = 1.0
        for figures in self._figures():
            repeats = np.mean(figures[:-1] == figures[-1])
            chance *= repeats or last_place(figures[-1]) / np.ptp(figures)
        return chance

    def _figures(self) -> np.ndarray:
        """For each column in which the row has a figure: the block's figures, and then that one."""
        rows = np.append(self.block, self.row)
        return np.nan_to_num([v[rows] for v in self.columns if not np.isnan(v[self.row])])

    def _is_one_coincidence(self) -> bool:
        """Whether the columns follow from one another, as in y = 2x."""
        figures = self._figures()
        return bool(np.linalg.matrix_rank(figures - figures[:, :1]) < 2)

    def _columns_larger_than_the_block(self, slack: float) -> int:
        """In how many the row stands out as a sum would; 0, if none of its figures is a sum."""
        if not any(self.fits([np.sum], slack)):
            return 0
        return sum(abs(v[self.row]) > np.fmax.reduce(np.abs(v[self.block])) for v in self.columns)


def is_rating(value: float, others: np.ndarray) -> bool:
    """Whether it is one more mark on a short scale, which any statistic would often hit."""
    others = others[~np.isnan(others)]
    if not len(others) or value % 1 or np.any(others % 1):
        return False
    return bool(np.ptp(others) <= WIDEST_RATING and others.min() - 1 <= value <= others.max() + 1)


def last_place(value: float) -> float:
    """What one unit in the last written decimal is worth."""
    return 10.0 ** -len(np.format_float_positional(value).partition(".")[2])


def _stays_or_counts_on(others: np.ndarray, value: float) -> bool:
    """A year that stays the same, or a row number that counts on, is no evidence either way."""
    if len(others) < 2:
        return False
    steps = {*np.diff(others[:10]), value - others[-1]}
    return steps in ({0}, {1})
