"""A sheet of a workbook as CSV text, line for row, so that one reader serves both."""

from pathlib import Path

import pandas as pd
from python_calamine import CalamineError

from study.data.numbers import is_number
from study.errors import BadInput
from study.text import printable

SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}


def as_csv(path: Path, wanted: str | None) -> tuple[str, list[str]]:
    """The sheet that is `wanted`, or the only one with a table; and a note, if there are others."""
    try:
        sheets = pd.read_excel(
            path, None, engine="calamine", header=None, dtype=object, na_filter=False
        )
    except CalamineError as error:
        raise BadInput(f"It is not a readable workbook: {error}.") from None
    if wanted is None:
        chosen = [name for name, sheet in sheets.items() if _holds_table(sheet)] or list(sheets)[:1]
    else:
        chosen = [name for name in sheets if name.strip().casefold() == wanted.strip().casefold()]
    if len(chosen) != 1:
        raise BadInput(f"Choose a sheet with --sheet: {', '.join(chosen or sheets)}.")
    others = any(not sheet.empty for name, sheet in sheets.items() if name != chosen[0])
    notes = [f"read from the sheet {printable(chosen[0])}"] if others else []
    return sheets[chosen[0]].to_csv(header=False, index=False, lineterminator="\n"), notes


def _holds_table(sheet: pd.DataFrame) -> bool:
    numbers_in_row = sheet.head(200).map(lambda cell: is_number(str(cell))).sum(axis=1)
    return (numbers_in_row > 1).sum() > 1
