"""What the columns are called, and which of them a name or a position stands for."""

import difflib
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from study.errors import BadInput
from study.text import printable


class Wanted(NamedTuple):
    """The columns as the user named them. None leaves the choice to us."""

    target: str | None
    features: str | None  # names or positions, separated by commas


class ColumnNames:
    def __init__(self, written: list[str]) -> None:
        self.written = [printable(name) for name in written]
        counts = Counter(["intercept", *self.written])
        self.distinct = [
            f"column {k}" if not name else name if counts[name] == 1 else f"{name} (column {k})"
            for k, name in enumerate(self.written, 1)
        ]

    def may_be_used(self, wanted: Wanted) -> list[int]:
        """All columns, unless both the features and the target are named."""
        if wanted.target is None or wanted.features is None:
            return list(range(len(self.written)))
        return [*self.find_all(wanted.features), self.find(wanted.target)]

    def find(self, name: str) -> int:
        """The position of the column, counting from 0."""
        matches, name = self._matches(name), printable(name)
        if len(matches) > 1:
            positions = " or ".join(str(j + 1) for j in matches)
            raise BadInput(f'Several columns are called "{name}". Give a position: {positions}.')
        if not matches:
            nearest = ", ".join(difflib.get_close_matches(name, self.distinct, cutoff=0))
            raise BadInput(f'There is no column "{name}". The nearest names: {nearest}.')
        return matches[0]

    def find_all(self, names: str) -> list[int]:
        """A name may hold commas itself, so the longest run of parts that is a name wins."""
        parts, found = names.strip(", ").split(","), []
        most_parts = 1 + max(name.count(",") for name in self.distinct)
        while parts:
            runs = range(min(most_parts, len(parts)), 1, -1)
            count = next((k for k in runs if self._matches(",".join(parts[:k]))), 1)
            found.append(self.find(",".join(parts[:count])))
            del parts[:count]
        return found

    def _matches(self, name: str) -> list[int]:
        """By the very name; failing that, in any case and spacing; failing that, by position."""
        positions, loose = range(len(self.distinct)), _loosely(name)
        spellings = list(zip(self.distinct, self.written, strict=True))
        return (
            [j for j in positions if self.distinct[j] == printable(name)]
            or [j for j in positions if loose and loose in map(_loosely, spellings[j])]
            or [j for j in positions if name.strip() == str(j + 1)]
        )


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
