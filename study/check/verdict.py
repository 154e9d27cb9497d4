"""The answer that a check gives, to a person or to a program."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Self

from study.check.mistakes import Mistake


class Outcome(Enum):
    PASS = "PASS"
    FAIL = "FAIL"
    UNSTABLE = "UNSTABLE"
    INCONCLUSIVE = "INCONCLUSIVE"


class Evidence(Enum):
    """What a derivative was held to, from the strongest to the weakest."""

    PROOF = "proof"  # its code was replayed, and the real run bore the replay out
    BOUND = "bound"  # the exact gradient of least squares, within a proved bound on rounding
    OUTPUT = "output"  # only its result could be held to the true derivative
    DIFFERENCES = "differences"  # finite differences of the real function


@dataclass(frozen=True, repr=False)
class Verdict:
    """The outcome of a check, as fields and as the text that is printed."""

    outcome: Outcome
    headline: str
    lines: tuple[str, ...] = ()
    proved: bool = False  # the formula was shown right, or wrong, in exact arithmetic
    dtype: str = ""
    digits: float | None = None  # that are correct at the example
    cause: Mistake | None = None
    gap: float | None = None  # for a FAIL: the worst error, as a share of its array's gradient
    evidence: Evidence | None = None
    resolution: float | None = None  # the least error in any entry that would have shown
    varied: tuple[str, ...] = ()
    held_still: tuple[str, ...] = ()
    wrong_by: tuple[str, ...] = ()  # the arguments and parameters whose derivative is wrong
    wrong_blocks: tuple[tuple[str, str], ...] = ()  # of a Jacobian or a pair: (result, argument)
    line: tuple[str, int] | None = None  # the file and the line that are to blame
    assumes_least_squares: bool = False  # as no loss was given
    remarks: tuple[str, ...] = ()  # among `lines`: what is worth knowing, and fails nothing

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.PASS

    @property
    def mistake(self) -> str:
        """The name of the mistake; empty unless it is a FAIL."""
        return self.cause.label if self.cause else ""

    def adding(self, *lines: str) -> Self:
        return replace(self, lines=(*self.lines, *lines))

    def asserted(self) -> Self:
        """Itself, if it is a pass. Otherwise it is the `verdict` of an AssertionError."""
        __tracebackhide__ = True
        if self.passed:
            return self
        error = AssertionError(str(self))
        error.verdict = self  # type: ignore[attr-defined]
        raise error

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.outcome.value,
            "proved": self.proved,
            "dtype": self.dtype,
            "digits": self.digits,
            "mistake": self.mistake or None,
            "evidence": self.evidence and self.evidence.value,
            "varied": self.varied,
            "held_still": self.held_still,
            "wrong_by": self.wrong_by,
            "wrong_blocks": self.wrong_blocks,
            "text": str(self),
        }

    def __str__(self) -> str:
        return "\n".join([f"{self.outcome.value}: {self.headline}", *self.lines])

    def __repr__(self) -> str:
        return str(self)  # for a notebook
