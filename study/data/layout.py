"""Where the table is in a text: its separator, its header and its first row of data."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from study.data.numbers import is_meant_as_number, is_missing, is_number
from study.errors import BadInput
from study.text import printable

SEPARATORS = "\t;,| "  # the space stands for any run of spaces and tabs
UNIT = re.compile(
    r"[(\[].*[)\]]|[-%$€°].{0,2}|[kcmµ]?[mglsw]\d?|km/h|m/s|lbs?|in|ft|years?|units?|usd|eur|", re.I
)


@dataclass(frozen=True)
class Row:
    line: int  # where it starts, counting from 1
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # empty where the header has none
    has_header: bool
    first_line: int  # of the data
    notes: list[str]


def split(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), first_line
    for cells in reader:
        yield Row(line, [cell.strip() for cell in cells])
        line = first_line + reader.line_num


def find_layout(head: list[str], header_line: int | None) -> Layout:
    """`header_line` overrules the search for a header; 0 means that there is none."""
    tables = {s: [row for row in split(head, s) if any(row.cells)] for s in SEPARATORS}
    # Spaces also part the words of a text, so they must do much better to win.
    separator = max(tables, key=lambda s: _score(tables[s], s) / (2 if s == " " else 1))
    rows = tables[separator]
    body = _typical(rows)
    numeric = _numeric_columns(body)
    if not body or len(numeric) < 2:
        raise BadInput("Found no table with two columns of numbers, for a feature and a target.")
    if header_line is None:
        header, first = _find_header(rows, numeric)
    else:
        header = next((row for row in rows if row.line == header_line), None)
        first = _first_data([row for row in rows if row.line > header_line], numeric)
        if header_line and header is None:
            raise BadInput(f"--header {header_line}: no row starts on that line, near the top.")
    skipped = [str(row.line) for row in rows if row.line < first.line and row is not header]
    notes = [f"skipped above the data: line{'s' * (len(skipped) > 1)} {_brief(skipped)}"] * bool(
        skipped
    )
    if header is None:
        return Layout(
            separator,
            [""] * len(body[0].cells),
            False,
            first.line,
            [*notes, "no header: the columns are numbered"],
        )
    names = _names(header, head[header.line - 1], body, separator)
    return Layout(separator, [printable(name) for name in names], True, first.line, notes)


def _typical(rows: list[Row]) -> list[Row]:
    """The rows that hold a number and have the commonest width."""
    rows = [row for row in rows if len(row.cells) > 1 and any(map(is_number, row.cells))]
    widths = Counter(len(row.cells) for row in reversed(rows))
    width = max(widths, key=widths.__getitem__, default=0)
    return [row for row in rows if len(row.cells) == width]


def _numeric_columns(body: list[Row]) -> list[int]:
    columns = zip(*(row.cells for row in body), strict=True)
    filled = [[cell for cell in column if not is_missing(cell)] for column in columns]
    return [
        j
        for j, cells in enumerate(filled)
        if cells and 2 * sum(map(is_meant_as_number, cells)) >= len(cells)
    ]


def _score(rows: list[Row], separator: str) -> int:
    """Digits that this split puts into numbers, less those that it leaves stuck together.

    A row of names that splits into as many cells is strong evidence too.
    """
    body, score = _typical(rows), 0
    for cell in (cell for row in body for cell in row.cells):
        digits = sum(map(str.isdigit, cell))
        if is_number(cell):  # but "5 300" may be the middle of 1,5 300,1
            score += 0 if separator == "," and " " in cell else digits
        elif all(map(is_number, re.split(r"[\s;,|]+", cell))):
            score -= digits
    above = [row for row in rows if body and row.line < body[0].line]
    return 3 * score if above and len(above[-1].cells) == len(body[0].cells) else score


def _count(row: Row, numeric: list[int]) -> tuple[int, int]:
    """How many numbers and how many different words the row has in the numeric columns."""
    cells = [row.cells[j] for j in numeric if j < len(row.cells) and not is_missing(row.cells[j])]
    return sum(map(is_meant_as_number, cells)), len({c for c in cells if not is_meant_as_number(c)})


def _find_header(rows: list[Row], numeric: list[int]) -> tuple[Row | None, Row]:
    """The header, if there is one, and the first row of data."""

    def plainly_data(row: Row) -> bool:
        numbers, words = _count(row, numeric)
        return not words and numbers >= max(2, len(numeric) / 2)

    def may_be_header(row: Row) -> bool:
        filled = [row.cells[j] for j in numeric if j < len(row.cells) and row.cells[j]]
        short_by_one = len(row.cells) == len(rows[-1].cells) - 1 >= 2
        return _count(row, numeric)[1] > 0 and (2 * len(filled) > len(numeric) or short_by_one)

    def merit(row: Row) -> tuple:
        return not all(map(UNIT.fullmatch, row.cells)), _count(row, numeric)[1], row.line

    above = list(takewhile(lambda row: not plainly_data(row), rows))
    header = max(filter(may_be_header, above), key=merit, default=None)
    first = _first_data([row for row in rows if not header or row.line > header.line], numeric)
    if header:
        numbers, words = _count(header, numeric)
        doubtful = header if numbers >= words else None
    else:
        doubtful = first if _counts_up(first, rows, numeric) else None
    if doubtful:
        raise BadInput(
            f"Line {doubtful.line} could be a header or a row of data. Give --header "
            f"{doubtful.line} if it holds the names, or --header 0 if there are none."
        )
    return header, first


def _first_data(rows: list[Row], numeric: list[int]) -> Row:
    """Past any rows of units or subtitles, which hold no number at all."""
    for row in rows:
        numbers, words = _count(row, numeric)
        if numbers or (not words and len(row.cells) > numeric[-1] and row.cells[numeric[-1]]):
            return row
    raise BadInput("Found a header, but no rows of numbers under it.")


def _counts_up(first: Row, rows: list[Row], numeric: list[int]) -> bool:
    """Names such as 2019, 2020, 2021, or the 0, 1, 2 that pandas writes."""
    cells = [first.cells[j] for j in numeric if j < len(first.cells) and first.cells[j]]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    start = int(cells[0])
    decimals = any("." in cell for row in rows[1:] for cell in row.cells)
    counting = [int(cell) for cell in cells] == list(range(start, start + len(cells)))
    as_pandas = start == 0 and (decimals or len(cells) > 2 or not first.cells[0])
    return counting and (as_pandas or 1900 <= start <= 2100)


def _names(header: Row, text: str, body: list[Row], separator: str) -> list[str]:
    names, width = header.cells, len(body[0].cells)
    if text.startswith("# "):  # as numpy.savetxt writes it
        names = next(split([text := text[2:]], separator)).cells
    if separator == " " and len(names) > width:  # names of several words, set well apart
        names = re.split(r"\s{2,}|\t", text.strip())
    labels = [row.cells[0] for row in body if row is not header]
    numbered = (
        all(map(str.isdecimal, labels))
        and labels[0] in "01"
        and labels == sorted(set(labels), key=int)
    )
    if (
        len(names) == width - 1
        and body[0].cells[-1]
        and (numbered or not any(map(is_number, labels)))
    ):
        names = ["", *names]  # R and pandas leave the row labels without a name
    if separator == " " and len(names) != width:
        raise BadInput(
            f"Line {header.line} has {len(names)} names for {width} columns. Put quotes round "
            "names that hold spaces, or give --header 0 if that line is a title."
        )
    return names


def _brief(items: list[str]) -> str:
    return ", ".join(items) if len(items) < 6 else f"{items[0]} to {items[-1]}"
