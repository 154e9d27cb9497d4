"""Which column is the target, which are the features, and why the others are set aside."""

import re
from typing import NamedTuple

import numpy as np

from study.errors import BadInput
from study.fit.tables.names import ColumnNames, Wanted
from study.fit.tables.reader import Column, Table
from study.fit.tables.workbook import UNCOMPUTED
from study.text import printable

UNNAMED = re.compile(r"(Unnamed: [\d.]+)?")  # as pandas names its own index on reading it back
MOST_CATEGORIES = 100


class ColumnChoice(NamedTuple):
    used: dict[str, Column]  # the features, and then the target
    set_aside: dict[str, str]  # name: reason


def choose_columns(table: Table, wanted: Wanted) -> ColumnChoice:
    columns, naming = table.columns, ColumnNames([column.name for column in table.columns])
    names = naming.distinct
    reasons = {j: why for j, c in enumerate(columns) if (why := _why_unusable(c, table))}
    named = [] if wanted.features is None else naming.find_all(wanted.features)
    free = [j for j in range(len(columns)) if j not in reasons and j not in named]
    for j in naming.may_be_used(wanted):
        if (columns[j].text == UNCOMPUTED).sum() > 1:  # one alone may be in a row of totals
            raise BadInput(
                f"The column {names[j]} holds formulas that were never computed. Open the workbook "
                "in a spreadsheet and save it, or choose others with --target and --features."
            )
    if wanted.target is None:
        y = _default_target(table, free, spare=0 if named else 1)
    else:
        y = naming.find(wanted.target)
    if not columns[y].is_numeric:
        raise BadInput(
            f"The target must be numbers, and {names[y]} is {reasons[y].partition(';')[0]}."
        )
    xs = named or [j for j in free if j != y]
    if y in xs or not xs:
        raise BadInput(
            f"{names[y]} is the target, so --features must name other columns to predict from."
        )
    if named:
        return ColumnChoice({names[j]: columns[j] for j in [*xs, y]}, {})
    reasons |= _too_many_gaps({j: columns[j].held[columns[y].held] for j in xs})
    shown = [j for j in sorted(reasons) if j != y and (columns[j].name or columns[j].held.any())]
    used = {names[j]: columns[j] for j in [*xs, y] if j == y or j not in reasons}
    return ColumnChoice(used, {names[j]: reasons[j] for j in shown})


def _why_unusable(column: Column, table: Table) -> str:
    if not column.held.any():
        return "empty"
    if not column.is_numeric:
        few = column.text.nunique() <= min(MOST_CATEGORIES, len(column.text) - 1)
        advice = "; name it in --features to fit its categories" if few else ""
        return f'text or dates, such as "{printable(column.text.iloc[0][:30])}"{advice}'
    if UNNAMED.fullmatch(column.name) and any(other.name for other in table.columns):
        above = column.values[: min(column.text.index, default=0) or None]  # any summaries
        values = above[~np.isnan(above)]
        first = next(other for other in table.columns if other.held.any()) is column
        if np.all(values % 1 == 0) and (first or np.all(np.diff(values) == 1)):
            return "row numbers"
        if table.is_mostly_empty(column):
            return "a few figures with no name"
    return ""


def _default_target(table: Table, free: list[int], spare: int) -> int:
    """The last column that most rows fill, if that leaves `spare` such columns to predict from."""
    columns = table.columns
    if not free:
        raise BadInput("No column of numbers is left for the target. Name one with --target.")
    ranked = sorted(free, key=lambda j: not columns[j].is_truth)
    filled = [j for j in ranked if not table.is_mostly_empty(columns[j])]
    if len(filled) <= spare:
        return ranked[-1]
    y = filled[-1]
    if y + 1 in free and y + 1 not in filled:  # notes would stand further off
        raise BadInput(
            f"{columns[y + 1].name} is empty in most rows, so it may be the target or only notes "
            "beside the table. Name the target with --target."
        )
    return y


def _too_many_gaps(held: dict[int, np.ndarray]) -> dict[int, str]:
    """The features that must go, the emptiest first, for half of the rows to be complete.

    `held` says, for each feature, which of the rows with a target have a cell.
    """
    fullest, *others = sorted(held, key=lambda j: -np.count_nonzero(held[j]))
    complete, reasons = held[fullest], {}
    for j in others:
        both = complete & held[j]
        if 2 * both.sum() >= len(both) or np.array_equal(both, complete):
            complete = both
        else:
            reasons[j] = (
                f"with its gaps, only {both.sum():,} of {len(both):,} rows would be left; "
                "name it in --features to fit those"
            )
    return reasons
