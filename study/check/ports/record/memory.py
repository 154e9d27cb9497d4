"""Which step made what an array holds now, where arrays share memory and are written in place."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from study.check.ports.record.journal import Intermediate


@dataclass
class Block:
    """One piece of memory. A `view` is whatever tells apart the arrays that look at it."""

    owner: Any = None  # in NumPy, a weak reference that tells it from a later one at that address
    writes: list[Intermediate] = field(default_factory=list)
    views: dict[Hashable, tuple[Intermediate, int]] = field(default_factory=dict)

    def makers(self, view: Hashable) -> tuple[list[Intermediate], bool]:
        """The steps that its contents come from, and whether the only one holds just those."""
        if view not in self.views:
            return list(self.writes), False
        step, seen = self.views[view]
        return [step, *self.writes[seen:]], seen == len(self.writes)

    def look(self, view: Hashable, step: Intermediate) -> None:
        self.views[view] = step, len(self.writes)

    def write(self, view: Hashable, step: Intermediate, whole: bool) -> None:
        if whole:
            self.writes, self.views = [], {}
        self.writes.append(step)
        self.look(view, step)
