"""A table in a file, as columns of numbers and text, with the line of each row."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd
import psutil

from study.errors import BadInput
from study.fit.problem import refuse_too_many
from study.fit.tables import workbook
from study.fit.tables.layout import Layout, Row, find_layout, split, split_head
from study.fit.tables.numbers import GAPS, MARKS, find_decimal, formats, is_figure, parse
from study.text import printable

HEAD_LINES = 200
CHUNK_CELLS = 1_000_000
BYTES_PER_CELL = 64  # the study holds about eight copies of the table at its peak
BYTES_PER_PAIR = 1800  # of columns: the exact solution works with their products
TRUTHS = {"true": 1.0, "false": 0.0}
OPEN_QUOTE = "Line {} opens a quote that swallows the rest of the row and more. Remove or close it."


class ReadOptions(NamedTuple):
    encoding: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    missing: Sequence[str] | None = None
    summary: Sequence[int] | None = None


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
    skipped: list[int]  # lines above the data
    notes: list[str]


def read(path: Path, options: ReadOptions, whole: bool) -> Table:
    encoding, suffix = options.encoding or "UTF-8", path.suffix.lower()
    gaps = GAPS | {code.strip().lower() for code in options.missing or ()}
    try:
        size = path.stat().st_size
        if suffix in workbook.SUFFIXES:
            require_memory(size)  # a cell takes a few bytes when zipped
            return _read_workbook(path.read_bytes(), options, gaps)
        with (gzip.open if suffix == ".gz" else open)(path, "rb") as file:
            if in_memory := suffix == ".gz" or not path.is_file():  # a pipe is read only once
                size = len(data := file.read(psutil.virtual_memory().available // 2))
                require_memory(size / 30)  # refuses whatever was cut short
            with io.TextIOWrapper(io.BytesIO(data) if in_memory else file, encoding) as text:
                return _read_text(text, size, options, gaps, whole)
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise BadInput(f"Can't read it: {getattr(error, 'strerror', '') or error}.") from None
    except UnicodeError:
        raise BadInput(
            f"The text is not {encoding}. Name its encoding, as in --encoding cp1252 (Windows), "
            "cp932 (Japanese) or utf-16. If it is compressed, and not named .gz, unpack it."
        ) from None


def _read_workbook(data: bytes, options: ReadOptions, gaps: set[str]) -> Table:
    sheet = workbook.read_sheet(data, options.sheet, notes := list[str]())
    top = sheet.head(HEAD_LINES).map(lambda c: c.strip() if isinstance(c, str) else f"{c:.15g}")
    head = [Row(k + 1, cells) for k, *cells in top.itertuples()]
    layout = find_layout(head, options.header, gaps, splittable=False)
    body = sheet.loc[layout.first_line - 1 :].replace("", np.nan).reset_index(drop=True)
    decimal = options.decimal or find_decimal([body], "", notes)  # of numbers kept as text
    columns = _columns([body], layout.names, decimal, gaps)
    lines, filled = layout.first_line + np.arange(len(body)), body.notna().any(axis=1).to_numpy()
    return Table(columns, lines, filled, layout.skipped, notes)


def _read_text(text: TextIO, size: int, options: ReadOptions, gaps: set, whole: bool) -> Table:
    head = [line.lstrip("\ufeff") for line in islice(text, HEAD_LINES)]
    if head and 4 * head[0].count("\0") > len(head[0]):  # UTF-16 is UTF-8 with gaps in it
        raise UnicodeError
    head = head[: max(12, int(np.searchsorted(np.cumsum([*map(len, head)]), 200_000)))]
    separator, rows = split_head(head)
    splittable = separator == "," and '"' not in "".join(head[-1:])  # by a decimal comma
    layout, notes = find_layout(rows, options.header, gaps, splittable), list[str]()
    named, width = len(layout.names), max(len(r.cells) for r in rows if r.line >= layout.first_line)
    require_memory(size * len(head) * width / sum(map(len, head)))
    names = layout.names + [""] * (1 + max(0, width - named))  # one more, to catch overflow
    if whole:  # all columns are wanted: one is the target, and one may be the row numbers
        refuse_too_many(len(layout.numeric) - 1 - (any(names) and not names[0]))

    def body() -> TextIO:
        text.seek(0)
        list(islice(text, layout.first_line - 1))
        return text

    def chunks(cells: int, decimal: str) -> Iterator[pd.DataFrame]:
        yield from pd.read_csv(
            body(),
            sep=r"\s+" if separator == " " else separator,
            names=range(len(names)),
            chunksize=max(100, cells // len(names)),
            na_values=sorted(GAPS - {"none"} | {"NA", "N/A", "NaN", "NULL"}),
            skipinitialspace=True,
            keep_default_na=False,
            skip_blank_lines=False,
            low_memory=False,
            decimal=decimal,
        )

    try:  # with "~" for the decimal mark, any number that has a real one stays text
        decimal = options.decimal or find_decimal(chunks(CHUNK_CELLS // 50, "~"), separator, notes)
        columns = _columns(chunks(CHUNK_CELLS, MARKS[decimal]), names, decimal, gaps)
    except pd.errors.ParserError:
        raise BadInput(OPEN_QUOTE.format(_scan(list(body()), separator, layout)[-1])) from None
    filled = np.any(held := [column.held for column in columns], axis=0)
    lines = layout.first_line + np.arange(len(filled))
    slid = separator == " " and (filled & ~held[named - 1]).any()  # a short row moves to the left
    spanning = any("\n" in "".join(column.text.tolist()) for column in columns)
    if slid or spanning or np.any(held[named:]):
        lines = _scan(list(body()), separator, layout)
    if not filled.all():  # which of these say NA, and which nothing at all?
        said = np.array([bool(line.strip(' \t,;|"\n')) for line in body()])
        filled = said[lines - layout.first_line] | filled
    beyond = 1 + max((j for j, name in enumerate(names) if name), default=named - 1)
    if separator == "," and columns[beyond].is_numeric:
        raise BadInput(
            f"Line {lines[held[beyond].argmax()]} has numbers beyond the last name. If decimal "
            "commas split its numbers, save it with semicolons. If not, give --header 0."
        )
    return Table(columns[:named], lines, filled, layout.skipped, notes)


def _scan(texts: list[str], separator: str, layout: Layout) -> np.ndarray:
    """The line of each row, in one slow pass that refuses a row of the wrong shape."""
    width, lines = len(layout.names), []
    for row in split(texts, separator, layout.first_line):
        at, breaks = row.line - layout.first_line, "".join(row.cells).count("\n")
        inner = split((text.replace('"', "") for text in texts[at : at + breaks + 1]), separator)
        whole = (r.cells for r in inner if len(r.cells) == width)  # lines that are rows themselves
        if breaks and sum(any(formats(c[j]) for j in layout.numeric) for c in whole) > 1:
            raise BadInput(OPEN_QUOTE.format(row.line))
        if any(row.cells[width:]) or (separator == " " and 0 < len(row.cells) < width):
            raise BadInput(
                f"Line {row.line} has {len(row.cells)} cells where the table has {width} columns. "
                "Put quotes round a name or cell that holds the separator, such as a decimal "
                "comma, and write NA in a gap. If there is no header, give --header 0."
            )
        lines.append(row.line)
    return np.array(lines)


def _columns(chunks: Iterable, names: list[str], decimal: str, gaps: set[str]) -> list[Column]:
    pieces = [[_parsed(cells, decimal) for _, cells in chunk.items()] for chunk in chunks]
    codes = [parse(c, decimal if "," in c else "point") for c in gaps if formats(c)]
    columns = []
    for name in names:
        parts, texts = zip(*(piece.pop(0) for piece in pieces), strict=True)
        values, text = np.concatenate(parts), pd.concat(texts)
        values[np.isin(values, codes)] = np.nan
        kinds = {cell: kind for cell in text.unique() if (kind := cell.strip().lower()) not in gaps}
        mixed = any(map(is_figure, islice(kinds, 1000)))  # if not, spare the rest a look
        words = [cell for cell in kinds if not (mixed and is_figure(cell))]
        if is_truth := bool(kinds) and {*kinds.values()} <= {*TRUTHS} and np.isnan(values).all():
            values[text.index], kinds, words = text.map(kinds).map(TRUTHS), {}, []
        others, held = text[text.isin([*kinds])], ~np.isnan(values)
        # One word throughout, among numbers, is more likely a code for a gap than a text.
        coded = len(words) == 1 and len(pd.unique(values)) > 3
        numeric = coded or held.sum() + len(others) >= max(1, 2 * others.isin(words).sum())
        if words and not numeric:  # here "none" is a category like any other
            others = text[text.isin([*kinds, "none", "None", "NONE"])]
        held[others.index] = True
        columns.append(Column(printable(name), values, others, held, numeric, is_truth))
    return columns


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
