"""Rows that sum up other rows. A label makes a row a suspect, and only its figures convict it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from study.fit.tables.matching import (
    BEYOND_CHANCE,
    TOTAL_SLACK,
    Resemblance,
    RowAndBlock,
    Statistic,
    is_rating,
)
from study.fit.tables.reader import Table

LAST_ROWS = 8  # are suspects, whatever they are called
PATIENCE = 3  # rows with one label that sum up nothing, after which it is an ordinary word
MOST_MISSES = 300  # likewise, for all labels together
MEANINGS: dict[str, list] = {  # the words of a label, and the statistics that it may stand for
    r"(sub|grand)?tot(a+l[ei]?|aux)s?|\w*summ[ea]|sums?|s[ou]mm?[ae]|\w*gesamt\w*|(over)?all|"
    r"razem|celkem|toplam|итого|всего|\w*[計计계]": [np.sum, np.mean],
    r"means?|averages?|avg|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio|平均": [np.mean],
    r"m[eé]dian[ae]?|медиана|中央値|q[13]": [partial(np.quantile, q=q) for q in (0.25, 0.5, 0.75)],
    r"min(imum)?": [np.min],
    r"max(imum)?": [np.max],
    r"count|n": [len],
    r"sd|std?(dev)?|deviation": [np.std, partial(np.std, ddof=1)],
    r"var(iance)?": [np.var, partial(np.var, ddof=1)],
    r"sem?|error": [lambda values: np.std(values, ddof=1) / np.sqrt(len(values))],
}
WORD = r"(?i)\b({})\b"
ANY = [statistic for statistics in MEANINGS.values() for statistic in statistics]
NO_LABEL, IN_A_CHAIN = "no label", ""  # what marks a suspect that has no word to mark it


class SummaryRow(NamedTuple):
    """A row whose figures match."""

    is_sum: bool
    chance: float  # that a row of data would match as well


@np.errstate(over="ignore", invalid="ignore")  # such columns are refused later
def find_summaries(table: Table, rows: np.ndarray) -> tuple[list[int], list[int]]:
    """Among `rows`: those that are proved to be summaries, and those that could be either."""
    search = _SummarySearch(table, rows)
    search.try_the_suspects()
    found, doubts = search.convicted(), search.doubts
    if math.prod(search.matches[row].chance for row in found) > BEYOND_CHANCE:
        found, doubts = [], sorted(doubts + found)  # small numbers match all too easily
    for last in found[-LAST_ROWS:]:
        if (after := search.statistics_after(last)) is not None:
            found, doubts = sorted(found + after), [row for row in doubts if row < last]
            break
    return found, [row for row in doubts if not search.matches_only_in_ratings(row)]


class _SummarySearch:
    """Goes down the table, and holds each suspect against the rows that it could sum up."""

    def __init__(self, table: Table, rows: np.ndarray) -> None:
        numeric = [column for column in table.columns if column.is_numeric]
        self.columns = [c.values for c in numeric if not table.is_mostly_empty(c)]
        self.columns = self.columns or [column.values for column in numeric]
        self.order = np.flatnonzero(rows)
        self.data = rows.copy()  # the rows that are not known to be summaries
        labels, self.meanings, self.named = _labels(table, rows)
        self.labels = dict.fromkeys(_chain(self.columns, self.order), IN_A_CHAIN) | labels
        last = self.columns[-1][self.order]
        # A row that holds half of a column's sum may be the total of the rest.
        self.halves = self.order[np.isclose(2 * last, np.nansum(last), atol=0)][:2].tolist()
        self.matches: dict[int, SummaryRow] = {}
        self.doubts: list[int] = []
        self.blocks: dict[int, np.ndarray] = {}  # what each match or doubt was held against
        self.misses = Counter[str | None]()  # by label, the suspects that sum up nothing

    def try_the_suspects(self) -> None:
        always = {*self.halves, *self.order[-LAST_ROWS:].tolist()}
        starts, missed = [0], 0  # of the runs of rows between summaries
        for row in sorted({*self.labels, *always}):
            label = self.labels.get(row)
            if (self.misses[label] >= PATIENCE or missed > MOST_MISSES) and row not in always:
                continue
            self.data[row] = False
            resemblance, pair = self._best_resemblance(row, starts)
            if resemblance in (Resemblance.SUM, Resemblance.STATISTIC):
                is_sum = resemblance is Resemblance.SUM
                plain = is_sum and (len(pair.block) > 4 or row == self.order[-1])
                self.matches[row] = SummaryRow(is_sum, 0 if plain else pair.chance())
                self.blocks[row] = pair.block
                starts.append(row + 1)
                continue
            self.data[row] = True
            self.misses[label] += 1
            missed += 1
            expected = row == self.order[-1] or np.sum in self._meant(row)
            if resemblance is Resemblance.UNSURE and expected:
                self.doubts.append(row)
                self.blocks[row] = pair.block

    def convicted(self) -> list[int]:
        """The matches, less those by chance: "Average" is a rating if other rows so called are."""

        def stands(row: int) -> bool:
            label = self.labels.get(row)
            is_total = self.matches[row].is_sum and label != NO_LABEL
            return label is None or is_total or not self.misses[label]

        return list(filter(stands, self.matches))

    def statistics_after(self, last: int) -> list[int] | None:
        """The rows after a summary, if they are few and are the rest of a block of statistics."""
        block, after = np.flatnonzero(self.data[:last]), last + np.flatnonzero(self.data[last:])
        data_follow = any(  # since a later sum or mean has data above it
            row > last and (match.is_sum or self._meant(row) == [np.mean])
            for row, match in self.matches.items()
        )
        if data_follow or len(after) >= LAST_ROWS:
            return None
        summed = [v for v in self.columns if not np.isnan(v[last])]  # among labels, 25% is one
        for row in after.tolist():
            pair = RowAndBlock(summed, row, block)
            if not any(all(pair.fits([statistic]) or [False]) for statistic in ANY):
                return None
        return after.tolist()

    def matches_only_in_ratings(self, row: int) -> bool:
        """Marks of 1 to 5 hit a rounded mean so often that it is no reason even to ask.

        We still ask about a label such as "Mean" in the last row, or in a table of a few rows.
        """
        meant = self._meant(row)
        expected = row == self.order[-1] or len(self.order) < LAST_ROWS
        if not meant or (expected and np.sum not in meant):
            return False
        others = self.order[self.order != row]
        matching = [
            values
            for values in self.columns
            if any(RowAndBlock([values], row, self.blocks[row]).fits(meant, TOTAL_SLACK))
        ]
        return all(is_rating(values[row], values[others]) for values in matching)

    def _meant(self, row: int) -> list[Statistic]:
        return self.meanings.get(self.labels.get(row, NO_LABEL), [])

    def _best_resemblance(self, row: int, starts: list[int]) -> tuple[Resemblance, RowAndBlock]:
        meant = self._meant(row)
        for block in self._blocks_around(row, starts):
            pair = RowAndBlock(self.columns, row, block)
            found = pair.as_labelled(meant) if meant else pair.as_unlabelled(row in self.labels)
            if found is not Resemblance.NONE:
                break
        return found, pair

    def _blocks_around(self, row: int, starts: list[int]) -> Iterator[np.ndarray]:
        """The sets of rows that it could sum up, the likeliest first."""
        meant, end = self._meant(row), len(self.data)
        runs = 29 if starts[-1] == row else 1  # straight after a subtotal comes a greater total
        spans = [(start, row) for start in [*reversed(starts[-runs:]), 0]]
        if meant:  # a total above its rows, down to the next
            spans.append((row, row + 1 + int(self.named[row + 1 :].argmax())))
        if meant or row in self.halves:
            spans.append((0, end))
        if meant and row == self.order[-1] > 5:  # a formula that misses the newest row
            spans.append((0, row - 1))
        for start, stop in dict.fromkeys(spans):
            untried = self.named[start:stop] & (stop > row)  # and perhaps summaries too
            yield start + np.flatnonzero(self.data[start:stop] & ~untried)
        if meant and self.matches:  # a total that counts the subtotals too
            yield self.order[self.order < row]


def _labels(table: Table, rows: np.ndarray) -> tuple[dict[int, str], dict, np.ndarray]:
    """Each row's label, if it is odd or missing; what the labels mean; and which rows mean any."""
    first = next(column for column in table.columns if column.held.any())
    labels = dict.fromkeys(np.flatnonzero(rows & ~first.held).tolist(), NO_LABEL)
    meanings, named = dict[str, list](), np.append(np.zeros_like(rows), True)
    for column in table.columns:
        text = column.text[rows[column.text.index]]
        for cell in filter(re.compile(WORD.format("|".join(MEANINGS))).search, text.unique()):
            meanings[cell] = next(MEANINGS[w] for w in MEANINGS if re.search(WORD.format(w), cell))
        is_named = text.isin([*meanings])
        named[text.index[is_named]] = True
        text = text[is_named | column.is_numeric]
        labels.update(zip(text.index.tolist(), text.tolist(), strict=True))
    return labels, meanings, named


def _chain(columns: list[np.ndarray], order: np.ndarray) -> list[int]:
    """Rows, two or more, that part the table into runs and are each the sum of their run."""
    # With irrational weights, one mixture of two columns adds up only if both of them do.
    mixed = np.nan_to_num(sum(np.sqrt(k + 2) * v[order] for k, v in enumerate(columns[-2:])))
    found, start = list[int](), 0
    while len(run := mixed[start : start + 10_000]) > 2:
        hits = np.isclose(np.cumsum(run)[1:-1], run[2:], rtol=1e-12, atol=0)
        if not hits.any():
            return found if len(found) > 2 else []
        start += int(hits.argmax()) + 3
        found.append(int(order[start - 1]))
    return [*found, int(order[-1])] if len(found) > 1 else []
