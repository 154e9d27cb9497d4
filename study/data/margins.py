"""Rows at the ends of a table that are not data: totals, averages and footnotes."""

import re
from collections.abc import Callable

import numpy as np

from study.data.reader import Table

LAST_ROWS = 6  # and the first, are looked at
TOO_MANY_FOR_CHANCE = 8  # rows, above which a row that sums every column needs no label
TOTAL = re.compile(r"(grand )?totals?:?|summe|gesamt(ergebnis)?|合計|итого", re.IGNORECASE)
SUMMARY = re.compile(rf"{TOTAL.pattern}|sum|average|mean|mittel|平均", re.IGNORECASE)


def rows_of_data(table: Table) -> tuple[np.ndarray, list[str]]:
    """Which rows hold data, and a note on each kind that was left out."""
    rows, filled = table.filled.copy(), np.flatnonzero(table.filled).tolist()
    numeric = [column for column in table.columns if column.is_numeric]

    def labels(row: int) -> list[str]:
        return [column.strays[row] for column in table.columns if row in column.strays]

    footnotes: list[int] = []
    for row in filled[: -LAST_ROWS - 1 : -1]:
        if any(row in c.strays for c in numeric) and all(np.isnan(c.values[row]) for c in numeric):
            footnotes.insert(0, row)
        else:
            break
    rows[footnotes] = False

    # A word alone is not enough, since "Average" is also a rating and "Total" a company.
    ends = sorted({*filled[:1], *filled[-LAST_ROWS:]} - set(footnotes))
    labelled = [row for row in ends if any(map(SUMMARY.match, labels(row)))]
    others = rows.copy()
    others[labelled or ends[-1:]] = False

    def matches(row: int, summary: Callable, tolerance: float) -> list[bool]:
        pairs = [(c.values[row], c.values[others & ~np.isnan(c.values)]) for c in numeric]
        return [
            bool(abs(value - summary(rest)) < tolerance * abs(value))
            for value, rest in pairs
            if len(rest) > 1 and not np.isnan(value)
        ]

    def sums_up(row: int) -> bool:
        if row not in labelled:
            found = matches(row, np.sum, 1e-9)
            return others.sum() >= TOO_MANY_FOR_CHANCE and len(found) > 1 and all(found)
        agree = np.logical_or(matches(row, np.sum, 0.005), matches(row, np.mean, 0.005))
        is_total = len(labelled) == 1 and any(map(TOTAL.fullmatch, labels(row)))
        return (is_total and row == ends[-1]) or 2 * agree.sum() > len(agree)

    summaries = [row for row in labelled or ends[-1:] if sums_up(row)]
    rows[summaries] = False
    kinds = {"a footnote": footnotes, "a total or an average": summaries}
    return rows, [
        f"left out line {table.line_of(row)}, {kind}" for kind in kinds for row in kinds[kind]
    ]
