"""A file may hold several tables, one below the other. Which lines are of the one that is wanted?

A header that comes again may start more rows of the same kind, or years after months. Nothing in
the file proves which, so the user is asked.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile

from study.errors import BadInput
from study.fit.tables.layout import Row, split
from study.fit.tables.numbers import is_figure

ALL = "all"
MOST_NAMED = 5


@dataclass
class Part:
    start: int  # the line after the previous table's last row
    header: Row | None
    first_row: int
    full_rows: int = 0  # of several figures each. Counting may stop at two.

    @property
    def is_table(self) -> bool:
        """Or else it is only notes at the top, such as "Rows,5"."""
        return self.full_rows > 1

    @property
    def names(self) -> list[str]:
        return _names(self.header) if self.header else []


def find_parts(
    lines: Iterable[tuple[int, str]], separator: str, header: int | None, gaps: set[str]
) -> list[Part]:
    """`lines` are numbered. What is above the line given as `header` is no table."""
    apart = r"\s" if separator == " " else re.escape(separator)
    has_figure = re.compile(rf"(?:^|{apart})[^\w{apart}]*\d[^{apart}a-df-zA-DF-Z]*(?:{apart}|$)")
    parts: list[Part] = []
    above: list[Row] = []  # the lines since the last row of data
    told = None
    for number, line in dropwhile(lambda each: each[0] < (header or 0), lines):
        told = line if number == header else told
        if line == told or not has_figure.search(line):
            above.append(_row(number, line, separator))
        elif above or not (parts and parts[-1].is_table):
            row = _row(number, line, separator)
            if not parts:
                worded = above[:1] if header else [each for each in above if len(_names(each)) > 1]
                widest = max(reversed(worded), key=lambda each: len(_names(each)), default=None)
                parts.append(Part(1, _over(row, above, gaps) or widest, number))
            elif found := _new_header(row, above, parts[-1], gaps):
                parts.append(Part(above[0].line, found, number))
            parts[-1].full_rows += sum(map(is_figure, row.cells)) > 1
            above = []
    while len(parts) > 1 and not parts[0].is_table and parts[0].names != parts[1].names:
        del parts[0]
        parts[0].start = 1
    return parts


def _row(number: int, line: str, separator: str) -> Row:
    return next(split([line.lstrip("\ufeff").removeprefix("# ")], separator, number))


def _names(row: Row) -> list[str]:
    return [cell.casefold() for cell in row.cells if cell]


def _new_header(row: Row, above: list[Row], last: Part, gaps: set[str]) -> Row | None:
    """The line with most of the last header's names; or, after a break, one over the figures."""
    names = set(last.names)
    if repeats := [each for each in above if 2 * len(names & {*_names(each)}) > len(names)]:
        return repeats[0]
    is_after_a_break = any(len(_names(each)) < 2 for each in above)
    return _over(row, above, gaps) if is_after_a_break or not last.is_table else None


def _over(row: Row, above: list[Row], gaps: set[str]) -> Row | None:
    """The first line that has another word over each of the row's figures, or all but one."""
    figures = [j for j, cell in enumerate(row.cells) if is_figure(cell)]
    for each in above:
        cells = [""] * (len(row.cells) - len(each.cells)) + each.cells  # labels may have no name
        words = {cells[j].lower() for j in figures} - gaps
        if len(cells) == len(row.cells) and len(words) >= max(2, len(figures) - 1):
            return each
    return None


def unwanted(parts: list[Part], wanted: str | None) -> dict[range, str]:
    """The stretches of lines to pass over, with the reason for each."""
    choices = [*map(str, range(1, max(len(parts), 1) + 1)), ALL]
    if wanted is not None and wanted not in choices:
        raise BadInput(f"--part {wanted}: give a number from 1 to {choices[-2]}, or {ALL}.")
    if len(parts) < 2:
        return {}
    alike = all(part.names == parts[0].names for part in parts)
    if wanted is None or (wanted == ALL and not alike):
        raise BadInput(_question(parts, alike))
    if wanted == ALL:
        return {range(p.start, p.first_row): "the header again, or its title" for p in parts[1:]}
    starts, k = [*(part.start for part in parts), 2**62], int(wanted)
    return dict.fromkeys([range(1, starts[k - 1]), range(starts[k], starts[-1])], "another table")


def _question(parts: list[Part], alike: bool) -> str:
    lines = [part.header.line if part.header else part.first_row for part in parts]
    flags = [f"--part {k} for the one at line {line}" for k, line in enumerate(lines, 1)]
    more = f", and so on to {len(parts)}" if len(parts) > MOST_NAMED else ""
    joined = f" If all their rows are of one kind, --part {ALL} fits them together."
    return (
        f"Line {lines[1]} {'repeats the header' if alike else 'has other names'}, so a second "
        f"table starts there. Give {', '.join(flags[:MOST_NAMED])}{more}.{joined * alike}"
    )
