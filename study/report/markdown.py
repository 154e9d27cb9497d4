"""Pieces of Markdown. A plain `str` is text and gets escaped; `Markup` is Markdown already."""

import re
from collections.abc import Iterable, Sequence
from os.path import commonprefix

from markupsafe import Markup

_SPECIAL = re.compile(r"[\\`*_\[\]<>|$&~#]|^[-+=](?![\d∞])|(?<=^\d)[.)](?= )")
_NUMERIC = re.compile(r"(<b>|\*\*)?[-+−]?\d.*|–|-?∞|never|tie")


def escape(value: object) -> str:
    return str(value) if isinstance(value, Markup) else _SPECIAL.sub(r"\\\g<0>", str(value))


def code(text: str, language: str = "") -> Markup:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markup(f"{fence}{language}\n{text.rstrip()}\n{fence}")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """Columns of numbers are set to the right."""
    cells = [[escape(cell) for cell in row] for row in (header, *rows)]
    columns = list(zip(*cells, strict=True))
    rule = [
        "--:" if k and all(_NUMERIC.fullmatch(c) for c in column[1:]) else ":--"
        for k, column in enumerate(columns)
    ]
    return Markup("\n".join(f"| {' | '.join(row)} |" for row in (cells[0], rule, *cells[1:])))


def folded(summary: str, body: Markup) -> Markup:
    return Markup(f"<details>\n<summary>{Markup.escape(summary)}</summary>\n\n{body}\n\n</details>")


def captioned(file: str, description: str, caption: str) -> Markup:
    below = f"<figcaption>\n\n{escape(caption)}\n\n</figcaption>"
    return Markup(f"<figure>\n\n![{escape(description)}]({file})\n\n{below}\n</figure>")


def marked(value: float, exact: float) -> Markup:
    """`value` to 17 digits, in bold from the first that differs from `exact`."""
    (digits, e, exponent), truth = f"{value:#.17g}".partition("e"), f"{exact:#.17g}".partition("e")
    same = len(commonprefix([digits, truth[0]]))  # noqa: RUF071
    if (exponent, digits.find(".")) != (truth[2], truth[0].find(".")):
        same = 0
    wrong = f"<b>{digits[same:]}</b>" if digits[same:] else ""
    return Markup(digits[:same] + wrong + (f"e{int(exponent)}" if e else ""))
