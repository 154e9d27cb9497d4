"""Numbers and lists as a sentence wants them."""

from collections.abc import Iterable
from decimal import Decimal

from study.text import number


def written_out(value: float) -> str:
    """As 0.0000000414, for a reader who has not met 4.14e-8, unless that would fill the line."""
    if not 1e-12 < abs(value) < 1e12:
        return number(value + 0)  # + 0 turns -0 into 0
    return f"{Decimal(f'{value:.3g}'):,f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{number(seconds * scale, 2)}\N{NO-BREAK SPACE}{unit}"


def times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{ratio:,.1f}×" if ratio >= 2 else f"{ratio:.2f}×"


def megabytes(size: int | None) -> str:
    return "–" if size is None else f"{size / 1e6:,.1f}\N{NO-BREAK SPACE}MB"


def shape(size: tuple[int, int]) -> str:
    return f"{size[0]:,}\N{NO-BREAK SPACE}×\N{NO-BREAK SPACE}{size[1]:,}"


def vector(values: Iterable[float], digits: int = 8) -> str:
    return f"({', '.join(number(value, digits) for value in values)})"


def listed(items: Iterable[str]) -> str:
    *first, last = list(dict.fromkeys(items)) or [""]
    separator = "; " if any("," in item for item in first) else ", "
    return f"{separator.join(first)} and {last}" if first else last


def span(values: Iterable[float], form: str = "{:g}") -> str:
    ordered = sorted(values)
    low, high = form.format(ordered[0]), form.format(ordered[-1])
    return low if low == high else f"{low} to {high}"


def count(n: float, thing: str) -> str:
    return f"1 {thing}" if n == 1 else f"{number(n)} {thing}s"
