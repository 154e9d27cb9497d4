"""From a file to a `Problem`, with an account of all that was left out."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from study.errors import BadInput
from study.fit.exact.solution import MOST_FEATURES
from study.fit.problem import Problem
from study.fit.tables.choice import MOST_CATEGORIES, choose_columns
from study.fit.tables.names import Wanted
from study.fit.tables.reader import Column, ReadOptions, read, require_memory
from study.fit.tables.rows import choose_rows
from study.text import printable

USUAL_CODES = re.compile(r"-?9+(\.9+|[789])|-9|-3276[78]|65535")  # for a missing cell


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
        problem = _load(path, Wanted(target, features), intercept, options or ReadOptions())
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None
    return replace(problem, name=name)


def _load(path: Path, wanted: Wanted, intercept: bool, options: ReadOptions) -> Problem:
    table = read(path, options, wanted)
    used, set_aside = choose_columns(table, wanted)
    rows, left_out, notes = choose_rows(table, used, options.summary or ())
    notes = table.notes + notes
    numbers, lines, has_constant = dict[str, np.ndarray](), table.lines[rows], intercept
    for name, column in used.items():
        if column.is_numeric:
            numbers[name] = column.values
            notes += _remarks(name, column.values[rows], lines, options)
        else:  # with no intercept, the first text column has nothing to be measured from
            numbers |= _categories(name, column, rows, has_constant, notes)
            has_constant = True
    target = [*used][-1]
    y = numbers.pop(target)[rows]
    require_memory(len(numbers) * len(y), min(len(numbers), MOST_FEATURES))
    X = np.fromiter((cells[rows] for cells in numbers.values()), (float, len(y)), len(numbers)).T
    problem = Problem.of(X, y, intercept=intercept, feature_names=[*numbers], target_name=target)
    if not problem.columns:
        raise BadInput("Every feature is all zeros, and there is no intercept: nothing to fit.")
    return replace(problem, set_aside=set_aside | problem.set_aside, notes=notes, left_out=left_out)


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
