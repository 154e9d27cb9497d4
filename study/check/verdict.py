"""The answer that a check gives, to a person or to a program."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any


class Outcome(Enum):
    PASS = "PASS"
    FAIL = "FAIL"
    UNSTABLE = "UNSTABLE"
    INCONCLUSIVE = "INCONCLUSIVE"


@dataclass(frozen=True, repr=False)
class Verdict:
    outcome: Outcome
    headline: str
    lines: tuple[str, ...] = ()
    proved: bool = False  # the formula was shown right, or wrong, in exact arithmetic
    dtype: str = ""
    digits: float | None = None  # that are correct at the example
    mistake: str = ""

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS

    def adding(self, *lines: str) -> "Verdict":
        return replace(self, lines=(*self.lines, *lines))

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.outcome.value,
            "proved": self.proved,
            "dtype": self.dtype,
            "digits": self.digits,
            "mistake": self.mistake or None,
            "text": str(self),
        }

    def __str__(self) -> str:
        return "\n".join([f"{self.outcome.value}: {self.headline}", *self.lines])

    __repr__ = __str__  # for a notebook
