"""Numbers as people write them: decimal points or commas, thousands marks, and gaps."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from study.errors import BadInput

MARKS = {"point": ".", "comma": ","}
GAPS = set(re.split(" ", " na n/a n.a. #n/a <na> nan -nan null none ? - -- – — ."))


def _pattern(decimal: str, thousands: str) -> re.Pattern:
    middle = r"(?:\d{3}(?P=mark))*|(?<=,)(?:\d\d,)+"  # 1,234,567 or, in India, 12,34,567
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{thousands} '’])(?:{middle})\d{{3}}"
    return re.compile(
        rf"[+-]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    )


_NUMBER = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_MONEY = "(?:[$€£¥₹₩₽₺]|CHF|EUR|GBP|USD)"
_CURRENCY = re.compile(rf"(?:^|(?<=^[-(])){_MONEY} *| ?{_MONEY}$")
_NEARLY = re.compile(r"[+-]?(inf|infinity|∞)|\(\d[\d.,]*\)|\d[\d.,]*-", re.IGNORECASE)


def _bare(cell: str) -> str:
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    text = _CURRENCY.sub("", text.strip()) or text.strip()
    return text[:-1].strip() + "e-2" if text.endswith("%") else text


def formats(cell: str) -> list[str]:
    """The decimal marks with which it is a number."""
    text = _bare(cell)
    return [name for name, pattern in _NUMBER.items() if pattern.fullmatch(text)]


def is_figure(cell: str) -> bool:
    """Whether it is meant as a number, even if it is none that can be fitted."""
    return bool(formats(cell) or _NEARLY.fullmatch(_bare(cell)))


def parse(cell: str, decimal: str) -> float:
    """NaN, if it is not a number with that decimal mark."""
    if not (match := _NUMBER[decimal].fullmatch(_bare(cell))):
        return float("nan")
    return float(match[0].replace(match["mark"] or "_", "").replace(MARKS[decimal], "."))


def find_decimal(chunks: Iterable[pd.DataFrame], separator: str, notes: list[str]) -> str:
    """The decimal mark of the columns of numbers. Reads only as far as it must."""
    unsure: dict[str, str] = {}  # for each mark, a cell such as 1.234 that could be read both ways
    for chunk in chunks:
        votes, proofs, ungrouped = Counter[str](), set[str](), 0
        for _, column in chunk.items():
            if column.dtype.kind in "fiu":  # whole numbers, of several lengths?
                ungrouped += len(f"{column.max():.0f}") > max(4, len(f"{column.min():.0f}"))
                continue
            texts = [c.strip() for c in column.unique() if isinstance(c, str)]
            cells = {c: formats(c) for c in texts if not c.isdigit() and c.lower() not in GAPS}
            words = [cell for cell, found in cells.items() if not found]
            if 2 * column.isin(words).sum() > column.count():
                continue
            votes.update(own := [found[0] for found in cells.values() if len(found) == 1])
            if not own:
                unsure |= {m: c for c, found in cells.items() for m in found if MARKS[m] in c}
            elif not words:  # only a column that is all numbers can settle another
                proofs.update(own)
        if "point" in unsure and separator in (",", " "):  # where 1000 is not written 1.000
            proofs.add("point")
        if len(proofs) == 1 or (votes and not unsure):
            return max(proofs or votes, key=votes.__getitem__)
        if not votes and set(unsure) == {"point"} and ungrouped > 2:  # one or two may be postcodes
            notes.append(f"{unsure['point']} is a decimal: {ungrouped} columns mark no thousands")
            return "point"
    if unsure:
        decimal, cell = unsure.popitem()
        other = "point" if decimal == "comma" else "comma"
        raise BadInput(
            f"{cell} could be a decimal or a number of thousands, and nothing else in the file "
            f"tells. Give --decimal {decimal} for a decimal, or --decimal {other} for thousands."
        )
    return "point"
