"""Which lines of a text table are comments, and which line with a # is its header after all."""

import re
from collections.abc import Iterable, Iterator

from study.fit.tables.layout import SEPARATORS, UNIT, Row, split
from study.fit.tables.numbers import is_figure


def outside_quotes(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line with its number, but for those that continue a quoted cell."""
    is_inside = False
    for number, line in enumerate(lines, 1):
        if not is_inside:
            yield number, line
        if '"' in line and (is_inside or not _is_comment(line)):
            is_inside ^= line.count('"') % 2 == 1


def find_comments(lines: Iterable[str]) -> dict[int, str]:
    """By number, the text of each."""
    return {k: line for k, line in outside_quotes(lines) if "#" in line and _is_comment(line)}


def _is_comment(line: str) -> bool:
    """A row may start with # too, as in "#1,20,30". It has no space after it, and holds numbers."""
    text = line.lstrip("\ufeff \t")
    if not text.startswith("#"):
        return False
    return text[1:2] in " #" or not any(map(is_figure, re.split(f"[{SEPARATORS}]", text)))


def headers_among(comments: dict[int, str], head: list[Row], separator: str) -> set[str]:
    """The last comment above the data, if it names every column, with any units below it.

    `head` has the first rows that are no comments. If one of those has the names, no comment does.
    """
    first = next((row for row in head if any(map(is_figure, row.cells))), None)
    if first is None:
        return set()
    # Among aligned spaces, a # of its own may be the name of a column that counts the rows.
    counts_rows = separator == " " and first.cells[0] in ("0", "1")
    widths = {len(first.cells), len(first.cells) - counts_rows}

    def fits(cells: list[str]) -> bool:
        return len(cells) in widths and not any(map(is_figure, cells))

    if any(fits(row.cells) and _are_names(row.cells) for row in head[: head.index(first)]):
        return set()
    found = set()
    for line in reversed([line for number, line in comments.items() if number < first.line]):
        if not any(map(str.isalpha, line)):  # an empty comment, or a rule of dashes
            continue
        bare = line.lstrip("\ufeff").removeprefix("# ").strip("\n")
        spellings = next(split([bare], separator)).cells, re.split(r"\s{2,}|\t", bare.strip())
        cells = next(filter(fits, spellings), None)
        found |= {line} if cells else set()
        if not cells or _are_names(cells):
            break
    return found


def _are_names(cells: list[str]) -> bool:
    """And not units, or a title with empty cells after it."""
    return 2 * sum(bool(cell) and not UNIT.fullmatch(cell) for cell in cells) > len(cells)
