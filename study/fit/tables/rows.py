"""Which rows are fitted, and why each of the others is left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from study.errors import BadInput
from study.fit.tables.numbers import formats
from study.fit.tables.reader import Column, Table
from study.fit.tables.summaries import find_summaries
from study.fit.tables.totals import hidden_totals
from study.text import printable


class RowChoice(NamedTuple):
    fitted: np.ndarray  # true or false for each row
    left_out: dict[int, str]  # every other line that holds anything, with the reason
    notes: list[str]


def choose_rows(table: Table, used: dict[str, Column], told: Sequence[int]) -> RowChoice:
    """`used` has the target last, and `told` holds the lines that were given to --summary."""
    figures = np.any([~np.isnan(c.values) for c in table.columns if c.is_numeric], axis=0)
    worded = np.isin(np.arange(len(figures)), np.hstack([c.text.index for c in table.columns]))
    footnotes = worded & ~np.maximum.accumulate(figures[::-1])[::-1]  # below the last figure
    rows = table.filled & ~footnotes
    if stray := {*told} - {0, *(table.lines[rows] if told else ())}:
        raise BadInput(f"--summary {min(stray)}: no row of the table starts on that line.")
    complete = np.all([column.held for column in used.values()], axis=0)
    summaries = _summaries(table, used, rows & figures, complete, told)
    rows &= ~summaries
    _refuse_words_among_numbers(table, used, rows)
    short = rows & complete & _may_have_slid(table, used)

    kinds: dict[str, list[int]] = {}
    for line, why in sorted(table.passed_over.items()):
        kinds.setdefault(why, []).append(line)
    kinds |= {
        "above the data": table.skipped,
        "a note": table.lines[footnotes].tolist(),
        "a summary of other rows": table.lines[summaries].tolist(),
        "too few cells to tell which is missing": table.lines[short].tolist(),
    }
    notes = [f"left out {_brief(lines)}: {why}" for why, lines in kinds.items() if lines]
    gaps = {name: table.lines[rows & ~column.held].tolist() for name, column in used.items()}
    where = ", ".join(f"{len(lines):,} in {name}" for name, lines in gaps.items() if lines)
    fitted = rows & complete & ~short
    if not fitted.any():
        where = where or "the rows are short"
        raise BadInput(f"Every row has a missing cell ({where}). Choose columns with --features.")
    if incomplete := table.lines[rows & ~complete].tolist():
        count = f"{len(incomplete):,} of {rows.sum():,}"
        notes.append(f"left out {count} rows for a missing cell ({where}): {_brief(incomplete)}")
    kinds |= {f"{name} is missing": gaps[name] for name in reversed(gaps)}
    left_out = {line: why for why, lines in kinds.items() for line in lines}
    return RowChoice(fitted, dict(sorted(left_out.items())), notes)


def _summaries(
    table: Table,
    used: dict[str, Column],
    rows: np.ndarray,
    complete: np.ndarray,
    told: Sequence[int],
) -> np.ndarray:
    """The rows that are proved or told to be summaries. Asks about any that could be."""
    proved, doubts = find_summaries(table, rows)
    summaries = np.isin(table.lines, told)
    summaries[proved] = True
    if told:
        return summaries
    data = np.flatnonzero(rows & ~summaries)
    totals = data[hidden_totals([c.values[data] for c in used.values() if c.is_numeric])]
    if doubts := sorted({*doubts, *totals[complete[totals]].tolist()}):
        raise BadInput(
            f"{_brief(table.lines[doubts].tolist()).capitalize()} may sum up other rows, or match "
            "by chance. Give --summary LINE for each that is a summary, or --summary 0 for none."
        )
    return summaries


def _refuse_words_among_numbers(table: Table, used: dict[str, Column], rows: np.ndarray) -> None:
    strays = [
        (row, name)
        for name, column in used.items()
        if column.is_numeric
        for row in column.text.index[rows[column.text.index]][:1]
    ]
    if strays:
        row, name = min(strays, key=lambda stray: stray[0])
        cell = printable(used[name].text[row][:60])
        kind = "in the others' format (see --decimal)" if formats(cell) else "that can be fitted"
        raise BadInput(
            f'Line {table.lines[row]}, column {name}: "{cell}" is not a number {kind}. Correct '
            "it, give it to --missing to leave such rows out, or choose other --features."
        )


def _may_have_slid(table: Table, used: dict[str, Column]) -> np.ndarray:
    """The rows with too few cells, whose later cells may each stand a column too far left.

    Some programs stop a line at its last cell that holds anything. A row that only lacks a comment
    at its end still has a number in the last column of numbers, and then no number has moved.
    """
    for column in reversed(table.columns[: table.usual_width]):
        if column.is_numeric:
            return table.short & np.isnan(column.values)
        if any(column is other for other in used.values()):
            break  # one word can stand in for another unseen
    return table.short


def _brief(lines: list[int]) -> str:
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return ("lines " if len(lines) > 1 else "line ") + ", ".join(map(str, lines[:5])) + more
