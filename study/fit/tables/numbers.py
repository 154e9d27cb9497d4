"""Numbers as people write them: decimal points or commas, thousands marks, and gaps."""

import re
import unicodedata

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
_MONTH = re.compile(r"\d\d?\.(19|20)\d\d|(19|20)\d\d\.\d\d?")
_SECTION = re.compile(r"[1-9]\d?\.([1-9]|[12]\d|3[01])")
_PADDED = re.compile(r"0\d+\.\d+")  # as in 01.03 or 08.30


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


def is_numbering(cells: list[str]) -> bool:
    """Whether the point only joins two counts, as in the month 3.2024 or the section 2.1."""
    sections = all(map(_SECTION.fullmatch, cells)) and any(cell.endswith(".1") for cell in cells)
    return sections or all(map(_MONTH.fullmatch, cells)) or any(map(_PADDED.fullmatch, cells))


def parse(cell: str, decimal: str) -> float:
    """NaN, if it is not a number with that decimal mark."""
    if not (match := _NUMBER[decimal].fullmatch(_bare(cell))):
        return float("nan")
    return float(match[0].replace(match["mark"] or "_", "").replace(MARKS[decimal], "."))
