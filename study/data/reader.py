"""A table in a file, as columns of numbers with their troubles noted."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import psutil

from study.data import numbers, workbook
from study.data.layout import Layout, Row, find_layout, split
from study.data.problem import refuse_too_many
from study.errors import BadInput
from study.text import printable

HEAD_LINES = 200
HEAD_CHARACTERS = 200_000
KEPT_STRAYS = 10  # from each end of a chunk; enough to see past any totals and footnotes
CHUNK_CELLS = 1_000_000
BYTES_PER_CELL = 64  # the study holds about eight copies of the table at its peak


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()


@dataclass
class Column:
    name: str
    pieces: list[np.ndarray] = field(default_factory=list)
    numbers: int = 0  # cells that are numbers, or were meant to be
    words: int = 0
    strays: dict[int, str] = field(default_factory=dict)  # row: neither a finite number nor a gap

    @property
    def is_numeric(self) -> bool:
        return self.numbers > 0 and self.numbers >= self.words

    @property
    def values(self) -> np.ndarray:
        """NaN where there is no number."""
        if len(self.pieces) > 1:
            self.pieces = [np.concatenate(self.pieces)]
        return self.pieces[0]

    def extend(self, cells: pd.Series, decimal: str) -> np.ndarray:
        """Returns which of the cells hold anything."""
        if cells.dtype.kind in "fiu":
            values = cells.to_numpy(np.float64, copy=True)
            filled, strays, words = ~np.isnan(values), np.isinf(values), 0
        else:
            codes, unique = pd.factorize(cells)
            texts = [*map(str, unique), ""]  # a gap has the code −1
            parsed = np.array([numbers.parse(text, decimal) for text in texts])
            odd = np.array(
                [
                    not (np.isfinite(v) or numbers.is_missing(t))
                    for t, v in zip(texts, parsed, strict=True)
                ]
            )
            wordy = np.array(
                [o and not numbers.is_meant_as_number(t) for t, o in zip(texts, odd, strict=True)]
            )
            values, strays, words = parsed[codes], odd[codes], int(wordy[codes].sum())
            filled = strays | ~np.isnan(values)
        offset, at = sum(map(len, self.pieces)), np.flatnonzero(strays).tolist()
        for row in at[:KEPT_STRAYS] + at[-KEPT_STRAYS:]:
            self.strays[offset + row] = printable(str(cells.iloc[row]))
        self.numbers, self.words = self.numbers + int(filled.sum()) - words, self.words + words
        self.pieces.append(values)
        return filled


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    filled: np.ndarray  # which rows hold anything
    decimal: str
    layout: Layout
    notes: list[str]
    open_text: Callable[[], TextIO]

    def line_of(self, row: int) -> int:
        return next(islice(_rows(self.open_text, self.layout), row, None)).line


def read(path: Path, options: ReadOptions, all_columns_wanted: bool = True) -> Table:
    if options.decimal not in (None, *numbers.MARKS):
        raise BadInput(f"--decimal is point or comma, not {options.decimal!r}.")
    encoding = options.encoding or "UTF-8"
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise BadInput(f"--encoding {encoding}: there is no such text encoding.") from None
    try:
        if path.suffix.lower() in workbook.SUFFIXES:
            _require_memory(path.stat().st_size)  # a cell takes a few bytes when zipped
            text, notes = workbook.as_csv(path, options.sheet)
            return _read_text(
                lambda: io.StringIO(text), len(text), options, notes, all_columns_wanted
            )
        size = path.stat().st_size
        return _read_text(
            lambda: path.open(encoding=encoding), size, options, [], all_columns_wanted
        )
    except UnicodeError:
        raise BadInput(
            f"The text is not {encoding}. Name its encoding, as in --encoding cp1252 (Windows), "
            "--encoding cp932 (Japanese) or --encoding utf-16."
        ) from None
    except OSError as error:
        raise BadInput(f"Can't read it: {error.strerror or error}.") from None
    except csv.Error as error:
        raise BadInput(f"It is not a readable table: {error}.") from None


def _read_text(
    open_text: Callable[[], TextIO],
    size: int,
    options: ReadOptions,
    notes: list[str],
    all_columns_wanted: bool,
) -> Table:
    head: list[str] = []
    with open_text() as text:
        while (len(head) < HEAD_LINES and sum(map(len, head)) < HEAD_CHARACTERS) or len(head) < 12:
            head.append(text.readline(10 * HEAD_CHARACTERS).lstrip("\ufeff"))
    if 4 * head[0].count("\0") > len(head[0]):  # UTF-16 is valid UTF-8, with a gap in each letter
        raise UnicodeError
    layout = find_layout(head, options.header)
    sample = [
        row for row in split(head[layout.first_line - 1 :], layout.separator) if any(row.cells)
    ]
    if all_columns_wanted:  # one may be the target, and one the row numbers
        refuse_too_many(
            sum(map(numbers.is_number, sample[0].cells))
            - 1
            - (not layout.names[0] and layout.has_header)
        )
    _require_memory(size * sum(len(row.cells) for row in sample) / sum(map(len, head)))

    width = max(len(layout.names), *(len(row.cells) for row in sample)) + 1  # one to catch overflow
    decimal, inferred = options.decimal, list[str]()
    if decimal is None:
        as_text = _chunks(open_text, layout, width, CHUNK_CELLS // 20, dtype=object)
        decimal, inferred = numbers.find_decimal(as_text, layout.separator)
    columns = [Column(name) for name in layout.names + [""] * (width - len(layout.names))]
    filled = []
    for chunk in _chunks(open_text, layout, width, CHUNK_CELLS, decimal=numbers.MARKS[decimal]):
        filled.append(
            np.any([column.extend(chunk[j], decimal) for j, column in enumerate(columns)], axis=0)
        )
    named, beyond = columns[: len(layout.names)], columns[len(layout.names) :]
    # With spaces for separators, a short row has slid to the left.
    may_have_slid = layout.separator == " " and named[-1].numbers + named[-1].words < sum(
        map(np.sum, filled)
    )
    if may_have_slid or any(column.numbers or column.words for column in beyond):
        _refuse_ragged(open_text, layout)
    return Table(
        named, np.concatenate(filled), decimal, layout, notes + layout.notes + inferred, open_text
    )


def _chunks(
    open_text: Callable[[], TextIO], layout: Layout, width: int, cells: int, **options: Any
) -> Iterator[pd.DataFrame]:
    with _at_first_line(open_text, layout) as text:
        try:
            yield from pd.read_csv(
                text,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                header=None,
                names=range(width),
                chunksize=max(100, cells // width),
                low_memory=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=sorted(numbers.MISSING | {"NA", "N/A", "NaN", "NULL"}),
                **options,
            )
        except pd.errors.ParserError as error:
            _refuse_ragged(open_text, layout)
            reason = re.sub(r".*error: | starting at.*", "", str(error).strip())
            raise BadInput(
                f"It is not a readable table ({reason}). Is a quote left open?"
            ) from None


def _at_first_line(open_text: Callable[[], TextIO], layout: Layout) -> TextIO:
    text = open_text()
    if text.read(1) != "\ufeff":
        text.seek(0)
    for _ in range(layout.first_line - 1):
        text.readline()
    return text


def _rows(open_text: Callable[[], TextIO], layout: Layout) -> Iterator[Row]:
    with _at_first_line(open_text, layout) as text:
        yield from split(text, layout.separator, layout.first_line)


def _refuse_ragged(open_text: Callable[[], TextIO], layout: Layout) -> None:
    width = len(layout.names)
    for row in _rows(open_text, layout):
        if any(row.cells[width:]) or (layout.separator == " " and 0 < len(row.cells) < width):
            raise BadInput(
                f"Line {row.line} has {len(row.cells)} cells where the table has {width} columns. "
                "Put quotes round a cell that holds the separator, and write NA in a gap."
            )


def _require_memory(cells: float) -> None:
    needed, free = cells * BYTES_PER_CELL, psutil.virtual_memory().available
    if needed > free:
        raise BadInput(
            f"A table of this size needs about {needed / 1e9:,.0f} GB of memory, and "
            f"{free / 1e9:,.1f} GB is free. Take a sample of its rows."
        )
