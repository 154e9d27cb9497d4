"""Choose the target, the features and the rows of a user's table, and say what was left out."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from study.errors import BadInput
from study.fit.problem import MOST_FEATURES, Problem
from study.fit.tables.numbers import formats
from study.fit.tables.reader import Column, ReadOptions, Table, read, require_memory
from study.fit.tables.summaries import find_summaries
from study.fit.tables.workbook import UNCOMPUTED
from study.text import printable

USUAL_CODES = re.compile(r"-?9+(\.9+|[789])|-9|-3276[78]|65535")  # for a missing cell
UNNAMED = re.compile(r"(Unnamed: [\d.]+)?")  # as pandas names its own index on reading it back
MOST_CATEGORIES = 100
Columns = dict[str, Column]


def load(
    path: Path,
    target: str | None = None,
    features: str | None = None,
    intercept: bool = True,
    options: ReadOptions | None = None,
) -> Problem:
    """`features` is a list of names or positions, separated by commas."""
    name, options = printable(path.name), options or ReadOptions()
    try:
        table = read(path, options, whole=features is None)
        used, aside = _choose(table, target, features)
        rows, left_out, notes = _rows(table, used, options.summary or ())
        y, lines, xs = [*used][-1], table.lines[rows], dict[str, np.ndarray]()
        for key, column in used.items():
            if column.is_numeric:
                xs[key] = column.values
                notes += _remarks(key, column.values[rows], lines, options)
            else:  # with no intercept, the first text column has nothing to be measured from
                xs |= _categories(key, column, rows, intercept or not {*xs} <= {*used}, notes)
        values = xs.pop(y)[rows]
        require_memory(len(xs) * len(values), min(len(xs), MOST_FEATURES))
        X = np.fromiter((cells[rows] for cells in xs.values()), (float, len(values)), len(xs)).T
        problem = Problem.of(X, values, intercept=intercept, feature_names=[*xs], target_name=y)
        if not problem.columns:
            raise BadInput("Every feature is all zeros, and there is no intercept: nothing to fit.")
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    aside |= problem.set_aside
    return replace(problem, name=name, set_aside=aside, notes=notes, left_out=left_out)


def _choose(table: Table, target: str | None, features: str | None) -> tuple[Columns, dict]:
    """The features and then the target; and the columns that are set aside, with the reason."""
    counts, columns = Counter(["intercept", *(c.name for c in table.columns)]), Columns()
    for k, column in enumerate(table.columns, 1):
        distinct = column.name if counts[column.name] == 1 else f"{column.name} (column {k})"
        columns[distinct if column.name else f"column {k}"] = column
    why = {name: _why_unusable(column, table) for name, column in columns.items()}
    xs = None if features is None else _find_all(features, columns)
    candidates = [name for name in columns if not why[name] and name not in (xs or [])]
    candidates.sort(key=lambda name: not columns[name].is_truth)
    if target is None and not candidates:
        raise BadInput("No column of numbers is left for the target. Name one with --target.")
    y = candidates[-1] if target is None else _find(target, columns)
    for name in [*xs, y] if xs and target else columns:
        if (columns[name].text == UNCOMPUTED).sum() > 1:  # one alone may be in a row of totals
            raise BadInput(
                f"The column {name} holds formulas that were never computed. Open the workbook in "
                "a spreadsheet and save it, or choose others with --target and --features."
            )
    if not columns[y].is_numeric:
        raise BadInput(f"The target must be numbers, and {y} is {why[y].partition(';')[0]}.")
    shown = (n for n, column in columns.items() if n != y and (column.name or column.held.any()))
    xs = xs or [name for name in columns if not why[name] and name != y]
    if y in xs or not xs:
        raise BadInput(f"{y} is the target, so --features must name other columns to predict from.")
    return {n: columns[n] for n in [*xs, y]}, {n: why[n] for n in shown if why[n] and not features}


def _why_unusable(column: Column, table: Table) -> str:
    if not column.held.any():
        return "empty"
    if not column.is_numeric:
        few = column.text.nunique() <= min(MOST_CATEGORIES, len(column.text) - 1)
        advice = "; name it in --features to fit its categories" if few else ""
        return f'text or dates, such as "{printable(column.text.iloc[0][:30])}"{advice}'
    if UNNAMED.fullmatch(column.name) and (named := [c for c in table.columns if c.name]):
        above = column.values[: min(column.text.index, default=0) or None]  # any summaries
        values = above[~np.isnan(above)]
        first = next(c for c in table.columns if c.held.any()) is column
        if np.all(values % 1 == 0) and (first or np.all(np.diff(values) == 1)):
            return "row numbers"
        if 2 * column.held.sum() < named[0].held.sum():
            return "a few figures with no name"
    return ""


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _matches(wanted: str, columns: Columns) -> list[str]:
    loose = [n for n, c in columns.items() if _key(wanted) in (_key(n), _key(c.name) or None)]
    by_position = [name for k, name in enumerate(columns, 1) if wanted.strip() == str(k)]
    return [name for name in columns if name == printable(wanted)] or loose or by_position


def _find(wanted: str, columns: Columns) -> str:
    matches, wanted = _matches(wanted, columns), printable(wanted)
    if len(matches) > 1:
        positions = " or ".join(str([*columns].index(name) + 1) for name in matches)
        raise BadInput(f'Several columns are called "{wanted}". Give a position: {positions}.')
    if not matches:
        nearest = ", ".join(difflib.get_close_matches(wanted, columns, cutoff=0))
        raise BadInput(f'There is no column "{wanted}". The nearest names: {nearest}.')
    return matches[0]


def _find_all(wanted: str, columns: Columns) -> list[str]:
    """A name may hold commas itself, so the longest run of parts that is a name wins."""
    parts, found = wanted.strip(", ").split(","), []
    while parts:
        runs = range(min(1 + max(name.count(",") for name in columns), len(parts)), 1, -1)
        count = next((k for k in runs if _matches(",".join(parts[:k]), columns)), 1)
        found.append(_find(",".join(parts[:count]), columns))
        del parts[:count]
    return found


def _rows(table: Table, used: Columns, told: Sequence[int]) -> tuple[np.ndarray, dict, list[str]]:
    """The rows to fit, every other line that holds anything with its reason, and notes on them."""
    figures = np.any([~np.isnan(c.values) for c in table.columns if c.is_numeric], axis=0)
    worded = np.isin(np.arange(len(figures)), np.hstack([c.text.index for c in table.columns]))
    footnotes = worded & ~np.maximum.accumulate(figures[::-1])[::-1]  # below the last figure
    rows = table.filled & ~footnotes
    proved, doubts = find_summaries(table, rows & figures)
    if stray := {*told} - {0, *(table.lines[rows] if told else ())}:
        raise BadInput(f"--summary {min(stray)}: no row of the table starts on that line.")
    if doubts and not told:
        raise BadInput(
            f"{_brief(table.lines[doubts].tolist()).capitalize()} may sum up other rows, or match "
            "by chance. Give --summary LINE for each that is a summary, or --summary 0 for none."
        )
    rows[summaries := sorted({*proved, *np.flatnonzero(np.isin(table.lines, told))})] = False
    strays = ((r, n) for n, c in used.items() if c.is_numeric for r in c.text.index if rows[r])
    row, name = min(strays, key=lambda stray: stray[0], default=(0, ""))
    if cell := name and printable(used[name].text[row][:60]):
        kind = "in the others' format (see --decimal)" if formats(cell) else "that can be fitted"
        raise BadInput(
            f'Line {table.lines[row]}, column {name}: "{cell}" is not a number {kind}. Correct '
            "it, give it to --missing to leave such rows out, or choose other --features."
        )
    kinds = {"above the data": table.skipped, "a note": table.lines[footnotes].tolist()}
    kinds["a summary of other rows"] = table.lines[summaries].tolist()
    notes = table.notes + [f"left out {_brief(kinds[why])}: {why}" for why in kinds if kinds[why]]
    gaps = {name: rows & ~column.held for name, column in used.items()}
    incomplete = np.any([*gaps.values()], axis=0)
    where = ", ".join(f"{gap.sum():,} in {name}" for name, gap in gaps.items() if gap.any())
    if incomplete.sum() == rows.sum():
        raise BadInput(f"Every row has a missing cell ({where}). Choose columns with --features.")
    if where:
        count, lines = f"{incomplete.sum():,} of {rows.sum():,}", table.lines[incomplete].tolist()
        notes.append(f"left out {count} rows for a missing cell ({where}): {_brief(lines)}")
    kinds |= {f"{name} is missing": table.lines[gaps[name]].tolist() for name in reversed(gaps)}
    left_out = {line: why for why, lines in kinds.items() for line in lines}
    return rows & ~incomplete, dict(sorted(left_out.items())), notes


def _brief(lines: list[int]) -> str:
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return ("lines " if len(lines) > 1 else "line ") + ", ".join(map(str, lines[:5])) + more


def _remarks(name: str, values: np.ndarray, lines: np.ndarray, options: ReadOptions) -> list[str]:
    """Refuses a column that is out of range, or that seems to hold a code for a missing cell."""
    low, high = values.min(), values.max()
    if (largest := max(-low, high)) and not 1e-150 <= largest <= 1e150:  # squares must be finite
        raise BadInput(f"{name} reaches {largest:.0e}; the limits are 1e-150 to 1e150. Rescale it.")
    if low in (0, 1) and len(values) > 2 and np.array_equal(np.diff(values), np.diff(lines)):
        return [f"the column {name} counts the rows. It stays; to drop it, see --features"]
    for code in (low, high):
        usual = USUAL_CODES.fullmatch(text := f"{code:.15g}")
        repeated = code % 1 == 0 and np.count_nonzero(values == code) > 1
        if (usual or repeated) and len(rest := pd.unique(values[values != code])) > 3:
            far = np.abs(rest - code).min() > np.ptp(rest) * (1 if repeated else 3)
            only_negative = code < 0 <= rest.min()
            said = f"{text} in {name} looks like a code for a gap. If it is, give --missing {text}"
            certain = (usual and far) or (only_negative and code <= (-9 if usual or far else -99))
            if certain and "none" not in (options.missing or ()):
                raise BadInput(f"Line {lines[values == code][0]}: {said}; if not, --missing none.")
            if (far or only_negative) and not certain:
                return [said]
    return []


def _categories(name: str, column: Column, rows: np.ndarray, baseline: bool, notes: list) -> dict:
    """A column of 0 and 1 for each category, but for the one that the others are measured from."""
    numbers = pd.Series(column.values).dropna().map("{:.15g}".format).astype(object)
    cells = pd.concat([column.text.map(printable), numbers]).reindex(range(len(rows)))
    codes, levels = cells.where(rows).factorize(sort=True)
    if not 1 < len(levels) <= min(MOST_CATEGORIES, rows.sum() - 1):
        raise BadInput(
            f"The column {name} has {len(levels):,} different texts in {rows.sum():,} rows. As "
            f"categories it needs 2 to {MOST_CATEGORIES}, and fewer than there are rows."
        )
    against = f", each measured from {levels[0]}" if baseline else ""
    notes.append(f"fitted {name} as {len(levels)} categories{against}")
    return {f"{name} = {levels[k]}": codes == k for k in range(baseline, len(levels))}
