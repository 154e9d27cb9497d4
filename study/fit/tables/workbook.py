"""A sheet of a workbook, with its numbers as they are stored and every other cell as text."""

import io
import re
from collections import defaultdict
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

import pandas as pd
from python_calamine import CalamineError

from study.errors import BadInput
from study.fit.tables.numbers import formats
from study.text import printable

SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
UNCOMPUTED = "=(a formula that was never computed)"
FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^<]*(?:</f>)?(?:<v>([^<]*)</v>)?')


def read_sheet(data: bytes, wanted: str | None, notes: list[str]) -> pd.DataFrame:
    """The sheet that is `wanted`, or the only one with a table."""
    try:
        sheets = pd.read_excel(
            io.BytesIO(data), None, engine="calamine", header=None, dtype=object, na_filter=False
        )
    except CalamineError as error:
        raise BadInput(f"It is not a readable workbook: {error}.") from None
    figures = {n: s.head(200).map(lambda c: bool(formats(str(c)))) for n, s in sheets.items()}
    chosen = [n for n in sheets if (figures[n].sum(axis=1) > 1).sum() > 1] or list(sheets)[:1]
    if wanted is not None:
        chosen = [name for name in sheets if name.strip().casefold() == wanted.strip().casefold()]
    if len(chosen) != 1:
        raise BadInput(f"Choose a sheet with --sheet: {', '.join(chosen or sheets)}.")
    sheet = sheets.pop(chosen[0]).map(lambda c: float(c) if type(c) in (int, float) else str(c))
    if not all(other.empty for other in sheets.values()):
        notes.append(f"read from the sheet {printable(chosen[0])}")
    sheet = _failed_formulas(data, chosen[0]).combine_first(sheet.astype(object))
    return sheet.sort_index().sort_index(axis=1).fillna("")


def _failed_formulas(data: bytes, name: str) -> pd.DataFrame:
    """Errors, and formulas with no stored value, which the library gives as empty cells."""
    if b"xl/workbook.xml" not in data:  # not an .xlsx
        return pd.DataFrame()
    part, failed = ZipFile(io.BytesIO(data)).read, defaultdict[int, dict](dict)
    entry = next(e for e in fromstring(part("xl/workbook.xml")).iter() if e.get("name") == name)
    links = fromstring(part("xl/_rels/workbook.xml.rels"))
    path = next(link.attrib["Target"] for link in links if link.get("Id") in entry.attrib.values())
    found = FORMULA.findall(part(path[1:] if path.startswith("/") else f"xl/{path}"))
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to compute them on loading.
    zeros = b"fullCalcOnLoad" in part("xl/workbook.xml") and {cell[3] for cell in found} == {b"0"}
    for letters, line, kind, value in found:
        if zeros or b't="e"' in kind or not (value or b't="str"' in kind):
            column = sum((letter - 64) * 26**k for k, letter in enumerate(reversed(letters))) - 1
            failed[column][int(line) - 1] = value.decode() if b't="e"' in kind else UNCOMPUTED
    return pd.DataFrame(failed, dtype=object)
