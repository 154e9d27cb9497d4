"""Choose the target, the features and the rows of a user's table, and say what was left out."""

import difflib
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from study.data.margins import rows_of_data
from study.data.numbers import is_number
from study.data.problem import Problem, refuse_too_many
from study.data.reader import Column, ReadOptions, Table, read
from study.errors import BadInput
from study.text import printable

SIZES = (1e-150, 1e150)  # between which a column's squares stay inside float64
UNNAMED = re.compile(r"(Unnamed: [\d.]+)?")  # as pandas names its own index on reading it back


def load(
    path: Path,
    target: str | None = None,
    features: str | None = None,
    intercept: bool = True,
    options: ReadOptions | None = None,
) -> Problem:
    """`features` is a list of names or positions, separated by commas."""
    name = printable(path.name)
    try:
        table = read(path, options or ReadOptions(), all_columns_wanted=features is None)
        return _problem(name, table, target, features, intercept)
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None


def _problem(
    name: str, table: Table, target: str | None, features: str | None, intercept: bool
) -> Problem:
    names = _distinct_names(table.columns)
    unusable = {
        j: why for j, column in enumerate(table.columns) if (why := _why_unusable(j, column, table))
    }
    usable = [j for j in range(len(names)) if j not in unusable]
    chosen = None if features is None else list(dict.fromkeys(_find_all(features, names, table)))
    candidates = [j for j in usable if j not in (chosen or [])]
    if target is None and not candidates:
        raise BadInput("No column of numbers is left for the target. Name one with --target.")
    y = candidates[-1] if target is None else _find(target, names, table)
    xs = [j for j in usable if j != y] if chosen is None else chosen
    if y in xs:
        raise BadInput(f"{names[y]} is the target, so it can't be a feature too.")
    if not xs:
        raise BadInput(f"There is no column of numbers to predict {names[y]} from.")
    refuse_too_many(len(xs))
    used = {names[j]: table.columns[j] for j in [*xs, y]}
    rows, trimmed = rows_of_data(table)
    _require_numbers(used, table, rows)
    rows, left_out = _complete_rows(used, table, rows)
    values = np.empty((int(rows.sum()), len(xs)))
    for k, j in enumerate(xs):
        values[:, k] = table.columns[j].values[rows]
    problem = Problem.of(
        values,
        table.columns[y].values[rows],
        intercept=intercept,
        name=name,
        feature_names=[names[j] for j in xs],
        target_name=names[y],
    )
    if not problem.columns:
        raise BadInput("Every feature is all zeros, and there is no intercept: nothing to fit.")
    padding = [j for j, why in unusable.items() if why == "empty" and not table.columns[j].name]
    aside = {
        names[j]: why
        for j, why in unusable.items()
        if chosen is None and j != y and j not in padding
    }
    return replace(
        problem, set_aside=aside | problem.set_aside, notes=table.notes + trimmed + left_out
    )


def _distinct_names(columns: list[Column]) -> list[str]:
    counts = Counter(column.name for column in columns)
    return [
        f"column {k}" if not c.name else c.name if counts[c.name] == 1 else f"{c.name} (column {k})"
        for k, c in enumerate(columns, 1)
    ]


def _why_unusable(position: int, column: Column, table: Table) -> str:
    if not column.is_numeric:
        example = next(iter(column.strays.values()), None)
        return "empty" if example is None else f'text or dates, such as "{example[:30]}"'
    if table.layout.has_header and UNNAMED.fullmatch(column.name):
        values = column.values[~np.isnan(column.values)]
        first = all(UNNAMED.fullmatch(c.name) for c in table.columns[:position])
        if np.all(values % 1 == 0) and (first or np.all(np.diff(values) == 1)):
            return "row numbers"
    return ""


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _matches(wanted: str, names: list[str], table: Table) -> list[int]:
    exact = [j for j, name in enumerate(names) if name == printable(wanted)]
    loose = [
        j
        for j, c in enumerate(table.columns)
        if _key(wanted) in (_key(names[j]), _key(c.name) or None)
    ]
    by_position = [j for j in range(len(names)) if wanted.strip() == str(j + 1)]
    return exact or loose or by_position


def _find(wanted: str, names: list[str], table: Table) -> int:
    matches = _matches(wanted, names, table)
    if len(matches) > 1:
        positions = " or ".join(str(j + 1) for j in matches)
        raise BadInput(
            f'Several columns are called "{printable(wanted)}". Give a position: {positions}.'
        )
    if not matches:
        nearest = sorted(
            names, key=lambda name: -difflib.SequenceMatcher(None, _key(wanted), _key(name)).ratio()
        )
        raise BadInput(
            f'There is no column "{printable(wanted)}". '
            f"The nearest names: {', '.join(nearest[:3])}."
        )
    return matches[0]


def _find_all(wanted: str, names: list[str], table: Table) -> list[int]:
    """A name may hold commas itself, so the longest run of parts that is a name wins."""
    parts, found = wanted.strip(", ").split(","), []
    longest = 1 + max(name.count(",") for name in names)
    while parts:
        runs = range(min(longest, len(parts)), 1, -1)
        count = next((k for k in runs if _matches(",".join(parts[:k]), names, table)), 1)
        found.append(_find(",".join(parts[:count]), names, table))
        del parts[:count]
    return found


def _require_numbers(used: dict[str, Column], table: Table, rows: np.ndarray) -> None:
    for name, column in used.items():
        if not column.is_numeric:
            why = _why_unusable(0, column, table)
            raise BadInput(f"The column {name} is not numeric: it is {why}.")
    strays = [
        (row, cell, name) for name, c in used.items() for row, cell in c.strays.items() if rows[row]
    ]
    if strays:
        row, cell, name = min(strays, key=lambda stray: stray[0])
        mixed = is_number(cell) and "e" not in cell.lower()
        expected = (
            f"a number with a decimal {table.decimal}, like the others (see --decimal)"
            if mixed
            else "a finite number"
        )
        raise BadInput(
            f'Line {table.line_of(row)}, column {name}: "{cell[:60]}" is not {expected}. '
            "Correct it, empty the cell to leave the row out, or choose other columns with "
            "--features."
        )
    for name, column in used.items():
        largest = np.nanmax(np.abs(column.values))
        if largest and not SIZES[0] <= largest <= SIZES[1]:
            raise BadInput(
                f"The column {name} reaches {largest:.0e}, "
                f"and the limits are {SIZES[0]:.0e} to {SIZES[1]:.0e}. Rescale it."
            )


def _complete_rows(
    used: dict[str, Column], table: Table, rows: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    notes = []
    gaps = {name: rows & np.isnan(column.values) for name, column in used.items()}
    incomplete = np.any(list(gaps.values()), axis=0)
    if incomplete.any():
        where = ", ".join(f"{gap.sum():,} in {name}" for name, gap in gaps.items() if gap.any())
        if incomplete.sum() == rows.sum():
            raise BadInput(
                f"Every row has a missing cell ({where}). Choose columns with --features."
            )
        first = table.line_of(int(incomplete.argmax()))
        notes.append(
            f"left out {incomplete.sum():,} of {rows.sum():,} rows for a missing cell "
            f"({where}), the first on line {first}"
        )
    return rows & ~incomplete, notes
