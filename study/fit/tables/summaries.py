"""Rows that sum up other rows. A label makes a row a suspect, and only its figures convict it."""

import re
from collections import Counter
from functools import partial

import numpy as np

from study.fit.tables.reader import Table

LAST_ROWS = 8  # are suspects, whatever they are called
PATIENCE = 3  # rows with one label that sum up nothing, after which it is an ordinary word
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


def find_summaries(table: Table, rows: np.ndarray) -> tuple[list[int], list[int]]:
    """The rows that are proved to be summaries, and those that could be either."""
    numeric = [column.values for column in table.columns if column.is_numeric]
    order, data = np.flatnonzero(rows), rows.copy()
    labels, meanings, named = _suspects(table, rows)
    labels = dict.fromkeys(_subtotals(numeric, order), "") | labels
    halves = order[np.isclose(2 * numeric[-1][order], np.nansum(numeric[-1][order]), atol=0)][:2]
    ends = {*halves.tolist(), *order[-LAST_ROWS:].tolist()}  # a half may be the total of the rest
    starts, sure, misses, tried = [0], dict[int, bool](), Counter[str | None](), 0
    doubts, chances, reach = list[int](), dict[int, float](), 0
    for row in sorted({*labels, *ends}):
        label = labels.get(row)
        if (misses[label] >= PATIENCE or tried > 100 * PATIENCE) and row not in ends:
            continue
        data[row], meant = False, meanings.get(label)
        # Since the last subtotal or an earlier one, then down to the next, then all the others.
        spans = [(start, row) for start in [*starts[: -30 if starts[-1] == row else -2 : -1], 0]]
        spans += [(row, row + 1 + int(named[row + 1 :].argmax()))] if meant else []
        spans += [(0, len(rows))] if meant or row in halves else []
        spans += [(0, row - 1)] if meant and row == order[-1] > 5 else []  # a formula one short
        for start, end in dict.fromkeys(spans):
            block = start + np.flatnonzero(data[start:end] & ~(named[start:end] & (end > row)))
            if verdict := _judge(row, block, numeric, meant, label is not None):
                break
        if meant and sure and not verdict:  # a total that counts the subtotals too
            verdict = _judge(row, block := order[order < row], numeric, meant, True)
        if verdict == "unsure" and (row == order[-1] or np.sum in (meant or [])):
            doubts.append(row)
        if verdict in ("sum", "statistic"):
            sure[row] = label is None or (verdict == "sum" and label != "no label")
            plain = verdict == "sum" and (len(block) > 4 or row == order[-1])
            chances[row] = 0 if plain else _chance(row, block, numeric)
            reach = row if verdict == "sum" or meant == [np.mean] else reach  # data lie above it
            starts.append(row + 1)
        else:
            data[row], misses[label], tried = True, misses[label] + 1, tried + 1
    # "Average" is also a rating: where other rows so called are data, a match is chance.
    found = [row for row in sure if sure[row] or not misses[labels[row]]]
    if np.prod([chances[row] for row in found]) > 1e-3:  # small numbers match all too easily
        return [], sorted(doubts + found)
    for last in found[-LAST_ROWS:]:  # are the rows after it the rest of a block of statistics?
        block, after = np.flatnonzero(data[:last]), last + np.flatnonzero(data[last:])
        summed = [v for v in numeric if not np.isnan(v[last])]  # among labels, 25% is one
        alike = (any(all(_fits(int(r), block, summed, [s]) or [0]) for s in ANY) for r in after)
        if last >= reach and len(after) < LAST_ROWS and all(alike):
            return sorted(found + after.tolist()), [row for row in doubts if row < last]
    return found, doubts


def _suspects(table: Table, rows: np.ndarray) -> tuple[dict[int, str], dict, np.ndarray]:
    """Each row's label, if it is odd or missing; what the labels mean; and which rows mean any."""
    first = next(column for column in table.columns if column.held.any())
    labels = dict.fromkeys(np.flatnonzero(rows & ~first.held).tolist(), "no label")
    meanings, named = dict[str, list](), np.append(np.zeros_like(rows), True)
    for column in table.columns:
        text = column.text[rows[column.text.index]]
        for cell in filter(re.compile(WORD.format("|".join(MEANINGS))).search, text.unique()):
            meanings[cell] = next(MEANINGS[w] for w in MEANINGS if re.search(WORD.format(w), cell))
        named[text.index[is_named := text.isin([*meanings])]] = True
        text = text[is_named | column.is_numeric]
        labels.update(zip(text.index.tolist(), text.tolist(), strict=True))
    return labels, meanings, named


def _subtotals(numeric: list[np.ndarray], order: np.ndarray) -> list[int]:
    """Rows, two or more, that part the table into runs and are each the sum of their run."""
    mixed = np.nan_to_num(sum(np.sqrt(k + 2) * v[order] for k, v in enumerate(numeric[-2:])))
    found, start = list[int](), 0
    while len(run := mixed[start : start + 10_000]) > 2:
        if not (hits := np.isclose(np.cumsum(run)[1:-1], run[2:], rtol=1e-12, atol=0)).any():
            return found if len(found) > 2 else []
        start += int(hits.argmax()) + 3
        found.append(int(order[start - 1]))
    return [*found, order[-1]] if len(found) > 1 else []


def _judge(row: int, block: np.ndarray, numeric: list, meant: list | None, marked: bool) -> str:
    """Where a label names the statistic, a match is enough. Otherwise chance is weighed."""
    sums = _fits(row, block, numeric, [np.sum], 0.005 if meant else 0)
    larger = any(sums) and sum(abs(v[row]) > np.fmax.reduce(np.abs(v[block])) for v in numeric)
    middles: list = [np.mean, np.median] if len(block) < 10_000 else [np.mean]  # sorting is slow
    fits = _fits(row, block, numeric, meant or middles, 0.005 if meant and larger else 0)
    if meant and np.sum in meant and larger and len(block) > 1:
        return "sum" if 2 * sum(fits) > len(fits) else "unsure"
    if meant and 2 * sum(fits) > len(fits):
        return "statistic" if all(fits) else "unsure" if len(block) > 7 else ""
    if meant or larger == 1 or len(fits := sums if larger else fits) < 2 or not all(fits):
        return ""
    if (chance := _chance(row, block, numeric, marked)) < 1 and larger:
        return "sum" if marked or len(block) > 4 else "unsure" if len(block) > 2 else ""
    return "statistic" if chance < (1e-2 if marked else 1e-6) else "unsure" if chance < 1e-5 else ""


def _chance(row: int, block: np.ndarray, numeric: list, marked: bool = True) -> float:
    """That a row of data would match in every column."""
    figures = np.nan_to_num([np.append(v[block], v[row]) for v in numeric if not np.isnan(v[row])])
    if not marked and np.linalg.matrix_rank(figures - figures[:, :1]) < 2:
        return 1  # columns that follow from one another, as in y = 2x, are only one coincidence
    return np.prod([np.mean(v[:-1] == v[-1]) or _last_place(v[-1]) / np.ptp(v) for v in figures])


def _fits(row: int, block: np.ndarray, numeric: list, statistics: list, slack: float = 0) -> list:
    """For each figure of the row: is it one of these statistics, as far as it is written out?"""
    fits = []
    for values in numeric:
        value, others = values[row], (cells := values[block])[~np.isnan(cells)]
        if np.isnan(value) or len(others) < (1 if np.sum in statistics else 2):
            continue
        within = max(_last_place(value) / 2, slack * abs(value)) + 1e-12 * abs(value)
        fit = any(abs(statistic(others) - value) <= within for statistic in statistics)
        step = np.diff(np.append(others[:9], value if len(others) < 10 else others[9]))
        if fit or len(others) < 2 or value - others[-1] != step[0] or {*step} not in ({0}, {1}):
            fits.append(fit)  # a year that stays, or a row number that counts on, says nothing
        if fits.count(False) > 1 + fits.count(True):
            break
    return fits


def _last_place(value: float) -> float:
    return 10.0 ** -len(np.format_float_positional(value).partition(".")[2])
