"""A table in a file, as columns of numbers and text, with the line of each row."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np
import pandas as pd
import psutil

from study.errors import BadInput
from study.fit.exact.solution import refuse_too_many
from study.fit.tables import workbook
from study.fit.tables.comments import find_comments, headers_among, outside_quotes
from study.fit.tables.decimal_mark import find_decimal
from study.fit.tables.layout import Heading, Row, count_cells, find_layout, split, split_head
from study.fit.tables.names import ColumnNames, Wanted
from study.fit.tables.numbers import GAPS, MARKS, formats, is_figure, is_numbering, parse
from study.fit.tables.parts import find_parts, unwanted
from study.text import printable

HEAD_LINES = 200
CHUNK_CELLS = 1_000_000
BYTES_PER_CELL = 64  # the study holds about eight copies of the table at its peak
BYTES_PER_PAIR = 1800  # of columns: the exact solution works with their products
BLANK = ' \t,;|"\n'  # a line of these alone holds nothing
TRUTHS = {"true": 1.0, "false": 0.0}
OPEN_QUOTE = "Line {} opens a quote that swallows the rest of the row and more. Remove or close it."


class ReadOptions(NamedTuple):
    encoding: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    missing: Sequence[str] | None = None
    summary: Sequence[int] | None = None
    part: str | None = None

    @property
    def gaps(self) -> set[str]:
        """What stands for a missing cell, in lower case."""
        return GAPS | {code.strip().lower() for code in self.missing or ()}


class Column(NamedTuple):
    name: str
    values: np.ndarray  # NaN where there is no number
    text: pd.Series  # by row, the cells that are neither a finite number nor a gap
    held: np.ndarray  # which rows have either
    is_numeric: bool
    is_truth: bool


class Table(NamedTuple):
    columns: list[Column]
    lines: np.ndarray  # where each row starts
    filled: np.ndarray  # which rows hold anything
    usual_width: int  # how many cells most rows have
    short: np.ndarray  # which rows have fewer
    skipped: list[int]  # lines above the data
    notes: list[str]
    passed_over: dict[int, str]  # comments and other tables: each line, with the reason

    def is_mostly_empty(self, column: Column) -> bool:
        return bool(2 * np.count_nonzero(column.held) < np.count_nonzero(self.filled))


def read(path: Path, options: ReadOptions, wanted: Wanted) -> Table:
    encoding = options.encoding
    try:
        if path.suffix.lower() in workbook.SUFFIXES:
            require_memory(path.stat().st_size)  # a cell takes a few bytes when zipped
            return _read_workbook(path.read_bytes(), options, wanted)
        with _seekable(path) as file:
            # This tells UTF-8 from UTF-16, a spreadsheet's "Unicode text", for any kind of text.
            encoding = encoding or json.detect_encoding(file.read(4)).upper().removesuffix("-SIG")
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            with io.TextIOWrapper(file, encoding) as text:
                return _read_text(text, size, options, wanted)
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise BadInput(f"Can't read it: {getattr(error, 'strerror', '') or error}.") from None
    except UnicodeError:
        raise BadInput(
            f"The text is not {encoding}. Name its encoding, as in --encoding cp1252 (Windows), "
            "cp932 (Japanese) or utf-16. If it is compressed, and not named .gz, unpack it."
        ) from None


def _seekable(path: Path) -> BinaryIO:
    """The file itself, or a copy in memory of one that is gzipped or can be read only once."""
    gzipped = path.suffix.lower() == ".gz"
    if path.is_file() and not gzipped:
        return path.open("rb")
    with (gzip.open if gzipped else open)(path, "rb") as file:
        data = file.read(psutil.virtual_memory().available // 2)
    require_memory(len(data) / 30)  # refuses whatever was cut short
    return io.BytesIO(data)


def _read_workbook(data: bytes, options: ReadOptions, wanted: Wanted) -> Table:
    notes: list[str] = []
    sheet = workbook.read_sheet(data, options.sheet, notes)
    rows = [Row(k + 1, [*map(_as_text, cells)]) for k, *cells in sheet.itertuples()]
    lines = [(row.line, "\t".join(" ".join(cell.split()) for cell in row.cells)) for row in rows]
    passed_over = _other_tables(lambda: lines, "\t", options)
    sheet.loc[[line - 1 for line in passed_over]] = ""
    head = [row for row in rows if row.line not in passed_over][:HEAD_LINES]
    layout = find_layout(head, options.header, options.gaps, splittable=False)
    body = sheet.loc[layout.first_line - 1 :].replace("", np.nan).reset_index(drop=True)
    used = ColumnNames(layout.names).may_be_used(wanted)
    decimal = options.decimal or find_decimal([body], used, "", notes)  # of numbers kept as text
    columns = _columns([body], layout.names, decimal, options.gaps)
    starts, filled = layout.first_line + np.arange(len(body)), body.notna().any(axis=1).to_numpy()
    short = np.zeros_like(filled)
    return Table(columns, starts, filled, len(columns), short, layout.skipped, notes, passed_over)


def _as_text(cell: str | float) -> str:
    return cell.strip() if isinstance(cell, str) else f"{cell:.15g}"


def _other_tables(
    lines: Callable[[], Iterable[tuple[int, str]]], separator: str, options: ReadOptions
) -> dict[int, str]:
    """The lines that hold something and are not of the wanted table, each with the reason."""
    stretches = unwanted(find_parts(lines(), separator, options.header, options.gaps), options.part)
    held = {number for number, line in lines() if line.strip(BLANK)} if stretches else set()
    last = max(held, default=0)
    return {k: why for s, why in stretches.items() for k in s[: last + 1 - s.start] if k in held}


def _not_of_the_table(text: TextIO, options: ReadOptions) -> dict[int, str]:
    """The comments, and the lines of other tables, each with the reason."""
    comments = find_comments(_lines(text))
    separator, rows = split_head(_head(_lines(text, comments)))
    headers = headers_among(comments, rows, separator)
    comments = {k: c for k, c in comments.items() if c not in headers and k != options.header}

    def lines() -> Iterable[tuple[int, str]]:
        return outside_quotes(_lines(text, comments))

    return dict.fromkeys(comments, "a comment") | _other_tables(lines, separator, options)


def _lines(text: TextIO, emptied: Collection[int] = ()) -> Iterable[str]:
    """From the start. Lines are emptied and not taken out, so the others keep their numbers."""
    text.seek(0)
    return ("\n" if k in emptied else line for k, line in enumerate(text, 1)) if emptied else text


def _read_text(text: TextIO, size: int, options: ReadOptions, wanted: Wanted) -> Table:
    _head(text)  # what is no text is refused before all of it is read
    if passed_over := _not_of_the_table(text, options):
        kept = io.BytesIO()
        kept.writelines(line.encode() for line in _lines(text, passed_over))
        text = io.TextIOWrapper(kept, "utf-8")
    head = _head(_lines(text))
    separator, rows = split_head(head)
    splittable = separator == "," and '"' not in "".join(head[-1:])  # by a decimal comma
    layout = find_layout(rows, options.header, options.gaps, splittable)
    named, width = len(layout.names), max(len(r.cells) for r in rows if r.line >= layout.first_line)
    require_memory(size * width / np.mean([len(line) for line in head if line.strip()]))
    names = layout.names + [""] * (1 + max(0, width - named))  # one more, to catch overflow
    if wanted.features is None:  # one column is the target, and one may be the row numbers
        refuse_too_many(len(layout.numeric) - 1 - (any(names) and not names[0]))

    body, notes = _TextBody(text, separator, layout, len(names)), list[str]()
    used = ColumnNames(layout.names).may_be_used(wanted)
    # With "~" for the decimal mark, any number that has a real one stays text.
    samples = body.chunks(CHUNK_CELLS // 50, "~")
    try:
        decimal = options.decimal or find_decimal(samples, used, separator, notes)
        columns = _columns(body.chunks(CHUNK_CELLS, MARKS[decimal]), names, decimal, options.gaps)
    except pd.errors.ParserError:
        raise BadInput(OPEN_QUOTE.format(body.scan()[-1])) from None

    # pandas pads short rows and counts no lines, so whatever looks odd gets a second reading.
    held = [column.held for column in columns]
    filled = np.any(held, axis=0)
    lines, short = layout.first_line + np.arange(len(filled)), np.zeros_like(filled)
    slid = separator == " " and (filled & ~held[named - 1]).any()
    spanning = any("\n" in "".join(column.text.tolist()) for column in columns)
    if slid or spanning or np.any(held[named:]):
        lines = body.scan()
    if separator != " " and (filled & ~held[layout.usual_width - 1]).any():
        short = count_cells(body.rewound(), separator) < layout.usual_width
    if not filled.all():  # which of these say NA, and which nothing at all?
        said = np.array([bool(line.strip(BLANK)) for line in body.rewound()])
        filled = said[lines - layout.first_line] | filled

    beyond = 1 + max((j for j, name in enumerate(names) if name), default=named - 1)
    if separator == "," and columns[beyond].is_numeric:
        raise BadInput(
            f"Line {lines[held[beyond].argmax()]} has numbers beyond the last name. If decimal "
            "commas split its numbers, save it with semicolons. If not, give --header 0."
        )
    width, skipped = layout.usual_width, layout.skipped
    return Table(columns[:named], lines, filled, width, short, skipped, notes, passed_over)


def _head(lines: Iterable[str]) -> list[str]:
    """Down to the last of the first lines that hold anything; fewer of those, if they are long."""
    head, count, length = [], 0, 0
    for line in lines:
        head.append(line.lstrip("\ufeff"))
        count, length = count + (line != "\n"), length + len(line) - 1
        if count == HEAD_LINES or (count >= 12 and length >= 200_000):
            break
    if head and 4 * head[0].count("\0") > len(head[0]):  # this is no text in that encoding
        raise UnicodeError
    while head[-1:] == ["\n"]:
        head.pop()
    return head


class _TextBody(NamedTuple):
    """A text table from its first row of data on, which can be read again and again."""

    text: TextIO
    separator: str
    layout: Heading
    width: int  # to which every row is padded

    def rewound(self) -> TextIO:
        self.text.seek(0)
        list(islice(self.text, self.layout.first_line - 1))
        return self.text

    def chunks(self, cells: int, decimal: str) -> Iterator[pd.DataFrame]:
        yield from pd.read_csv(
            self.rewound(),
            sep=r"\s+" if self.separator == " " else self.separator,
            names=range(self.width),
            chunksize=max(100, cells // self.width),
            na_values=sorted(GAPS - {"none"} | {"NA", "N/A", "NaN", "NULL"}),
            skipinitialspace=True,
            keep_default_na=False,
            skip_blank_lines=False,
            low_memory=False,
            decimal=decimal,
        )

    def scan(self) -> np.ndarray:
        """The line of each row, in one slow pass that refuses a row of the wrong shape."""
        texts, width, lines = list(self.rewound()), len(self.layout.names), []
        for row in split(texts, self.separator, self.layout.first_line):
            at, breaks = row.line - self.layout.first_line, "".join(row.cells).count("\n")
            if breaks and self._count_rows(texts[at : at + breaks + 1]) > 1:
                raise BadInput(OPEN_QUOTE.format(row.line))
            if any(row.cells[width:]) or (self.separator == " " and 0 < len(row.cells) < width):
                raise BadInput(
                    f"Line {row.line} has {len(row.cells)} cells where the table has {width} "
                    "columns. Put quotes round a name or cell that holds the separator, such as a "
                    "decimal comma, and write NA in a gap. If there is no header, give --header 0."
                )
            lines.append(row.line)
        return np.array(lines)

    def _count_rows(self, texts: list[str]) -> int:
        """How many of these lines would be rows of data, were it not for their quotes."""
        rows = split((text.replace('"', "") for text in texts), self.separator)
        whole = (row.cells for row in rows if len(row.cells) == len(self.layout.names))
        return sum(any(formats(cells[j]) for j in self.layout.numeric) for cells in whole)


def _columns(chunks: Iterable, names: list[str], decimal: str, gaps: set[str]) -> list[Column]:
    pieces = [[_parsed(cells, decimal) for _, cells in chunk.items()] for chunk in chunks]
    codes = [parse(c, decimal if "," in c else "point") for c in gaps if formats(c)]
    columns = []
    for name in names:
        parts, texts = zip(*(piece.pop(0) for piece in pieces), strict=True)
        values = np.concatenate(parts)
        values[np.isin(values, codes)] = np.nan
        columns.append(_column(printable(name), values, pd.concat(texts), gaps))
    return columns


def _column(name: str, values: np.ndarray, text: pd.Series, gaps: set[str]) -> Column:
    """Decides whether the column is of numbers, of true and false, or of text."""
    plainly = {cell: plain for cell in text.unique() if (plain := cell.strip().lower()) not in gaps}
    others, held = text[text.isin([*plainly])], ~np.isnan(values)
    if plainly and {*plainly.values()} <= {*TRUTHS} and not held.any():
        values[others.index] = others.map(plainly).map(TRUTHS)
        return Column(name, values, others.iloc[:0], ~np.isnan(values), True, True)
    words = [*plainly]
    if any(map(is_figure, words[:1000])) and not is_numbering(words):
        words = [cell for cell in words if not is_figure(cell)]
    # One word throughout, among numbers, is more likely a code for a gap than a text.
    coded = len(words) == 1 and len(pd.unique(values)) > 3
    numeric = coded or held.sum() + len(others) >= max(1, 2 * others.isin(words).sum())
    if words and not numeric:  # here "none" is a category like any other
        others = text[text.isin([*plainly, "none", "None", "NONE"])]
    held[others.index] = True
    return Column(name, values, others, held, numeric, False)


def _parsed(cells: pd.Series, decimal: str) -> tuple[np.ndarray, pd.Series]:
    """The finite numbers, and by row the other cells that hold anything."""
    if cells.dtype.kind in "fiu" and not np.isinf(values := cells.to_numpy(np.float64)).any():
        return values, pd.Series([], np.arange(0), object)
    codes, unique = pd.factorize(cells)  # a gap has the code −1
    found = [c if isinstance(c, float) else parse(str(c), decimal) for c in unique]
    values = np.array([*found, np.nan])[codes]
    odd = ~np.isfinite(values) & (codes >= 0)
    text = np.array([*map(str, unique)], object)[codes[odd]]
    return np.where(odd, np.nan, values), pd.Series(text, cells.index[odd], object)


def require_memory(cells: float, columns: int = 0) -> None:
    needed = cells * BYTES_PER_CELL + columns**2 * BYTES_PER_PAIR
    if needed > (free := psutil.virtual_memory().available):
        need = f"about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free"
        raise BadInput(f"A table of this size needs {need}. Take fewer rows or columns.")
