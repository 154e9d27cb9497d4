"""Where the table is in a file: its separator, its header and its first row of data."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from statistics import mode
from typing import NamedTuple

import numpy as np

from study.errors import BadInput
from study.fit.tables.numbers import formats, is_figure, parse

SEPARATORS = "\t;,| "  # the space stands for any run of spaces and tabs
UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,4}[-%$€£°/²³].{0,4}|[kcmµhdg]?([mglswnjvah]|pa|wh|hz|mol)\d?|in|ft|t|k|"
    r"(\w*(met(er|re)|gram|second)|inche|pound|lb|min|year|yr|day|hour|unit|pc|dollar|euro?|usd)s?",
    re.IGNORECASE,
)
csv.field_size_limit(2**31 - 1)


class Row(NamedTuple):
    line: int  # where it starts, counting from 1
    cells: list[str]


class Heading(NamedTuple):
    names: list[str]  # empty where there is none
    numeric: list[int]  # the columns that hold numbers near the top
    usual_width: int  # how many cells most rows have
    first_line: int  # of the data
    skipped: list[int]  # the lines above that one, but for the header


def split(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), first_line
    for cells in reader:
        yield Row(line, [cell.strip() for cell in cells])
        line = first_line + reader.line_num


def count_cells(lines: Iterable[str], separator: str) -> np.ndarray:
    """Of each row, many times quicker than `split`."""
    return np.fromiter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)), int)


def split_head(head: list[str]) -> tuple[str, list[Row]]:
    """The separator, and the rows that it makes of the first lines."""
    head = [line.removeprefix("# ") for line in head]  # as numpy.savetxt writes it
    tables = {s: [row for row in split(head, s) if any(row.cells)] for s in SEPARATORS}
    for row in tables[" "]:  # names of several words, set well apart
        apart = re.split(r"\s{2,}|\t", head[row.line - 1].strip())
        if len(apart) == len(tables[" "][-1].cells) and not any(map(formats, apart)):
            row.cells[:] = [name.strip('"') for name in apart]
    return max(tables.items(), key=lambda split: _score(*split))


def _score(separator: str, rows: list[Row]) -> float:
    """Digits that this split puts into numbers, less those that it leaves stuck together."""
    body, score = _typical(rows), 0
    for cell in (cell for row in body for cell in row.cells):
        if formats(cell):  # but "5 300" may be the middle of 1,5 300,1
            score += 0 if separator == "," and " " in cell else sum(map(str.isdigit, cell))
        elif all(map(formats, re.split(r"[\s;,|]+", cell))):
            score -= sum(map(str.isdigit, cell))
    above = [row for row in rows if body and row.line < body[0].line]
    if above and len(above[-1].cells) == len(body[0].cells):  # as many names as cells
        score *= 3
    return score / 2 if separator == " " else score  # spaces also part the words of a text


def find_layout(rows: list[Row], header_line: int | None, gaps: set, splittable: bool) -> Heading:
    """`header_line` overrules the search for a header; 0 means that there is none."""
    body = _typical(rows := [row for row in rows if any(row.cells)])
    columns = zip(*(row.cells for row in body), strict=True)
    filled = [[cell for cell in column if cell.lower() not in gaps] for column in columns]
    numeric = [j for j, c in enumerate(filled) if c and 2 * sum(map(is_figure, c)) >= len(c)]
    if not numeric:
        raise BadInput("Found no table with columns of numbers. Is it one? Is a quote left open?")

    def cells(row: Row, kind: Callable[[str], object] = bool) -> list[str]:
        return [row.cells[j] for j in numeric if j < len(row.cells) and kind(row.cells[j])]

    def words(row: Row) -> int:
        return len({*cells(row, lambda cell: cell.lower() not in gaps and not is_figure(cell))})

    def merit(row: Row) -> tuple:  # as a header
        filled, units = len(cells(row)), len(cells(row, UNIT.fullmatch))
        return filled, units < filled, 2 * units <= filled, words(row)

    enough = max(min(2, len(numeric)), len(numeric) / 2)  # figures, for a row to be plainly data
    above = takewhile(lambda row: words(row) or len(cells(row, is_figure)) < enough, rows)
    worded = [row for row in above if words(row) and len(cells(row)) >= min(2, len(numeric))]
    header = max(reversed(worded), key=merit, default=None)
    if header_line is not None:
        header = next((row for row in rows if row.line == header_line), None)
    if header_line and header is None:
        raise BadInput(f"--header {header_line}: no row starts on that line, near the top.")
    below = [row for row in rows if not header or row.line > header.line]
    data = [r for r in below if cells(r, is_figure) or (not words(r) and r.cells[numeric[-1] :])]
    if not data:
        raise BadInput("Found a header, but no rows of numbers under it.")
    line, first, doubt = header.line if header else 0, data[0].line, None
    corner, *labels = (row.cells[0].replace(" ", "") for row in data)
    titled = not header and corner.isalpha() and corner not in labels  # as in "dose,10,20,50"
    if header and any(row.line == line - 1 and merit(row) == merit(header) for row in worded):
        doubt = f"line {line - 1} holds the names, --header {line - 1}; if not, --header {line}"
    elif header and len(cells(header, is_figure)) >= words(header):
        doubt = f"line {line} holds the names, --header {line}; if it is data, --header 0"
    elif titled or _like_names([cells(row, formats) for row in data], header is not None):
        doubt = f"line {first} holds the names, --header {first}; if it is data, --header {line}"
    if doubt and header_line is None:
        raise BadInput(f"It is not clear which line is the header. Give a flag: if {doubt}.")
    names = _names(header, body, splittable) if header else [""] * len(body[0].cells)
    skipped = [row.line for row in rows if row.line < first and row != header]
    return Heading(names, numeric, min(len(names), len(body[0].cells)), first, skipped)


def _typical(rows: list[Row]) -> list[Row]:
    """The rows that hold a number and have the commonest width."""
    rows = [row for row in rows if len(row.cells) > 1 and any(map(formats, row.cells))]
    width = mode([len(row.cells) for row in reversed(rows)] or [0])
    return [row for row in rows if len(row.cells) == width]


def _like_names(rows: list[list[str]], under_header: bool) -> bool:
    """Whether the first numbers may be names: years, wavelengths, or pandas's 0, 1, 2."""
    values = [[parse(cell, formats(cell)[0]) for cell in row] for row in rows]
    first = np.array(values[0])
    rest = np.array([row[len(row) - len(first) :] for row in values[1:] if len(row) >= len(first)])
    if len(set(first)) < max(2, len(first)) or len(rest) < 2 or np.isinf([first, *rest]).any():
        return False
    apart = np.abs(rest - first).min(axis=0) > np.ptp(rest, axis=0)
    if np.isin(first, range(1800, 2100)).all():
        return not under_header or apart.all()
    regular = np.ptp(np.diff(first)) == 0 and (len(first) > 2 or [*first] == [0, 1])
    return not under_header and (regular or (len(rest) > 2 and apart.mean() > 0.5))


def _names(header: Row, body: list[Row], splittable: bool) -> list[str]:
    labels = [row.cells[0] for row in body if row is not header]
    counts = not splittable and labels[:1] in (["0"], ["1"]) and all(map(str.isdecimal, labels))
    labelled = labels == sorted(set(labels), key=int) if counts else not any(map(formats, labels))
    short = len(header.cells) == len(body[0].cells) - 1 and body[0].cells[-1]
    return ["", *header.cells] if short and labelled else header.cells  # as R writes row labels
