"""Users' text, made safe to print on one line."""

import unicodedata


def printable(text: str) -> str:
    """Line breaks become spaces, and other control characters are spelled out."""
    line = " ".join(unicodedata.normalize("NFC", text).split())
    unsafe = ("Cc", "Cs", "Cn")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unsafe else c for c in line)
