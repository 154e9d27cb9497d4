"""Text for people: users' own, made safe to print on one line, and numbers in one style."""

import math
import unicodedata


def printable(text: str) -> str:
    """Line breaks become spaces, and other control characters are spelled out."""
    line = " ".join(unicodedata.normalize("NFC", text).split())
    unsafe = ("Cc", "Cs", "Cn")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unsafe else c for c in line)


def tenths(digits: float) -> float:
    """Rounded down, so that a count of correct digits never claims too many."""
    return math.floor(10 * digits) / 10


def number(value: float | None, digits: int = 3) -> str:
    """As 0.0217, 20,353, 5.76e-5 or 1.35e9; a dash, if there is none."""
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if 10 ** (digits - 1) <= abs(value) < max(1e6, 10**digits):
        return f"{value:,.0f}"
    text = f"{value:,.{digits}g}"
    mantissa, e, exponent = (f"{value:.0e}" if text.lstrip("-") == "0.0001" else text).partition(
        "e"
    )
    return f"{mantissa}e{int(exponent)}" if e else mantissa


def rounded_up(share: float) -> float:
    """To one digit, so that a claim of what would have shown stays true."""
    unit = 10.0 ** math.floor(math.log10(share))
    return math.ceil(share / unit) * unit
