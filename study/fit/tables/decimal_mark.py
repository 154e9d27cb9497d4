"""Whether a file writes decimal points or decimal commas: 1.234 alone could be either."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from study.errors import BadInput
from study.fit.tables.numbers import GAPS, MARKS, formats, is_numbering


def find_decimal(
    chunks: Iterable[pd.DataFrame], used: list[int], separator: str, notes: list[str]
) -> str:
    """The decimal mark of the columns at the `used` positions. Reads only as far as it must."""
    unsure: dict[str, str] = {}  # for each mark, a cell whose own column can't tell what it is
    top = pd.DataFrame()
    for all_columns in chunks:
        top = all_columns if top.empty else top
        chunk, votes, proofs = all_columns.iloc[:, used], Counter[str](), set[str]()
        for _, column in chunk.items():
            cells = _marked_cells(column)
            clear = {cell: marks[0] for cell, marks in cells.items() if len(marks) == 1}
            votes.update(clear.values())
            if not clear:
                unsure |= {m: cell for cell in cells for m in cells[cell] if MARKS[m] in cell}
            elif all(cells.values()) and not is_numbering([*cells]):
                proofs.update(clear.values())  # only plain quantities speak for other columns
        if "point" in unsure and separator in (",", " "):  # where 1000 is not written 1.000
            proofs.add("point")
        if len(proofs) == 1:
            return proofs.pop()
        if votes and not unsure:
            return votes.most_common(1)[0][0]
        ungrouped = sum(_marks_no_thousands(column) for _, column in chunk.items())
        if not votes and set(unsure) == {"point"} and ungrouped > 2:  # one or two may be postcodes
            notes.append(f"{unsure['point']} is a decimal: {ungrouped} columns mark no thousands")
            return "point"
    if unsure:
        decimal, cell = unsure.popitem()
        other = "point" if decimal == "comma" else "comma"
        raise BadInput(
            f"{cell} could be a decimal or a number of thousands, and no column that is used "
            f"tells. Give --decimal {decimal} for a decimal, or --decimal {other} for thousands."
        )
    return _commonest_mark(top)  # the used columns read the same with either


def _commonest_mark(chunk: pd.DataFrame) -> str:
    found = (marks for _, column in chunk.items() for marks in _marked_cells(column).values())
    votes = Counter(marks[0] for marks in found if len(marks) == 1)
    return max(MARKS, key=votes.__getitem__)


def _marked_cells(column: pd.Series) -> dict[str, list[str]]:
    """Each cell that is more than digits, with the decimal marks that make it a number.

    A column that is mostly words has nothing to say.
    """
    if column.dtype.kind in "fiu":
        return {}
    texts = (cell.strip() for cell in column.unique() if isinstance(cell, str))
    cells = {c: formats(c) for c in texts if not c.isdigit() and c.lower() not in GAPS}
    words = [cell for cell, marks in cells.items() if not marks]
    return {} if 2 * column.isin(words).sum() > column.count() else cells


def _marks_no_thousands(column: pd.Series) -> bool:
    """Whether it holds whole numbers of several lengths, up to five digits or more."""
    if column.dtype.kind not in "fiu":
        return False
    return len(f"{column.max():.0f}") > max(4, len(f"{column.min():.0f}"))
