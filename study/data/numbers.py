"""Numbers as people write them: decimal points or commas, thousands marks, and gaps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from study.errors import BadInput

MARKS = {"point": ".", "comma": ","}
MISSING = {
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "?",
    "-",
    "--",
    "–",
    "—",
    ".",
}


def _pattern(decimal: str, thousands: str) -> re.Pattern:
    middle = r"(?:\d{3}(?P=mark))*|(?<=,)(?:\d\d,)+"  # 1,234,567 or, in India, 12,34,567
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{thousands} '’])(?:{middle})\d{{3}}"
    return re.compile(
        rf"[+-]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    )


_NUMBER = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_MONEY = "(?:[$€£¥₹₩₽₺]|CHF|EUR|GBP|USD)"
_CURRENCY = re.compile(rf"(?:^|(?<=^[-(])){_MONEY} *| *{_MONEY}$")
_NEARLY = re.compile(r"[+-]?(inf|infinity|∞)|\(\d[\d.,]*\)|\d[\d.,]*-", re.IGNORECASE)


def _bare(cell: str) -> str:
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    text = _CURRENCY.sub("", text.strip()) or text.strip()
    return text[:-1].strip() + "e-2" if text.endswith("%") else text


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_number(cell: str) -> bool:
    """In either format."""
    text = _bare(cell)
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def is_meant_as_number(cell: str) -> bool:
    return is_number(cell) or bool(_NEARLY.fullmatch(_bare(cell)))


def parse(cell: str, decimal: str) -> float:
    """NaN, if it is not a number with that decimal mark."""
    match = _NUMBER[decimal].fullmatch(_bare(cell))
    if match is None:
        return float("nan")
    return float(match[0].replace(match["mark"] or "_", "").replace(MARKS[decimal], "."))


def find_decimal(chunks: Iterable[pd.DataFrame], separator: str) -> tuple[str, list[str]]:
    """The file's decimal mark, and a note if it was inferred. Reads only as far as it must."""
    unsure: dict[str, str] = {}  # for each mark, a cell such as 1.234 that could be read both ways
    for chunk in chunks:
        columns = [list(map(str, column.dropna().unique())) for _, column in chunk.items()]
        votes: Counter[str] = Counter()
        for text in (_bare(cell) for cells in columns for cell in cells if not cell.isdigit()):
            formats = [name for name, pattern in _NUMBER.items() if pattern.fullmatch(text)]
            if len(formats) == 1:
                votes[formats[0]] += 1
            elif formats:
                unsure = {name: text for name, mark in MARKS.items() if mark in text} | unsure
        if votes:
            return votes.most_common(1)[0][0], []
        if (
            "point" in unsure and separator in ", "
        ):  # such files are not written with 1.000 for 1000
            return "point", []
        if len(unsure) == 1 and (ungrouped := _ungrouped_quantity(columns)):
            ((decimal, cell),) = unsure.items()
            return decimal, [
                f"{cell} is read as a decimal, since {ungrouped} has no thousands mark "
                "(--decimal overrules)"
            ]
    if unsure:
        decimal, cell = unsure.popitem()
        other = "point" if decimal == "comma" else "comma"
        raise BadInput(
            f"{cell} could be a decimal or a number of thousands, and nothing else in the file "
            f"tells. Give --decimal {decimal} for a decimal, or --decimal {other} for thousands."
        )
    return "point", []


def _ungrouped_quantity(columns: list[list[str]]) -> str:
    """A number long enough to need a mark. Years and postcodes, all of one length, don't count."""
    for cells in columns:
        whole = [cell for cell in cells if cell.isdigit()]
        if len(set(map(len, whole))) > 1 and len(longest := max(whole, key=len)) > 4:
            return longest
    return ""
