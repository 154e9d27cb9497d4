"""What a comparison of two programs finds, as data."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from study.check.ports.known import Habit, Known
from study.check.running.source_lines import Place
from study.check.verdict import Verdict


class Cause(Enum):
    OPERATION = "operation"  # the two work out something else from the same numbers
    CONSTANT = "constant"  # and giving one the other's constant closes the gap
    WEIGHT = "weight"  # it has no counterpart
    TRANSPOSED = "transposed"
    FLIPPED = "flipped"
    ORDER = "order"  # a weight or a step has the same numbers in another order
    OUTPUT_ORDER = "output order"
    SWAPPED = "swapped outputs"
    SHAPE = "shape"  # of an output
    STOPPED = "stopped gradient"


@dataclass(frozen=True)
class PortSpot:
    """One program's part in a difference."""

    place: Place | None = None
    operation: str = ""  # as the framework calls it
    within: str = ""  # the library's layer or function that ran it
    constants: tuple[float, ...] = ()  # that the other program hasn't
    settings: tuple[str, ...] = ()  # likewise
    weights: tuple[str, ...] = ()  # that are at fault
    also: tuple[Place, ...] = ()  # the other lines before the two can be compared again
    habit: Habit | None = None  # if the difference is a known one
    advice: str = ""  # code that makes this side do as the other

    def to_json(self) -> dict[str, Any]:
        return {
            "file": self.place and self.place.file,
            "line": self.place and self.place.line,
            "code": self.place and self.place.code,
            "operation": self.operation,
            "constants": list(self.constants),
            "weights": list(self.weights),
            "advice": self.advice or None,
        }


@dataclass(frozen=True)
class Difference:
    cause: Cause
    first: PortSpot
    second: PortSpot
    known: Known | None = None
    in_gradient: bool = False
    subject: str = ""  # the output, if the difference is in no step but in that
    times: int = 1  # that the programs part at these lines
    moves: float | None = None  # the results, as a share of their size; None if we can't tell

    def to_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause.value,
            "known": self.known and self.known.name,
            "in_gradient": self.in_gradient,
            "times": self.times,
            "moves": self.moves,
            "first": self.first.to_json(),
            "second": self.second.to_json(),
        }


class Caveat(Enum):
    ROUNDED = "rounded"  # a constant, a table or a weight differs only by its rounding
    BLANK_WEIGHTS = "blank weights"
    BLUNT_OUTPUT = "blunt output"
    NO_COUNTERPART = "no counterpart"
    NO_GRADIENT = "no gradient"
    CAST = "cast"


@dataclass(frozen=True)
class Aside:
    """Something worth knowing that is no difference."""

    caveat: Caveat
    text: str
    place: Place | None = None


@dataclass(frozen=True, repr=False)
class PortVerdict(Verdict):
    """`digits` is how many the outputs share in float64."""

    differences: tuple[Difference, ...] = ()
    complete: bool = True  # or else other differences may be hidden behind these
    gap: float | None = None  # between the outputs in float64, as a share of their size
    gradient_gap: float | None = None  # None if the gradients were not compared
    own_gap: float | None = None  # between the outputs as the two are written
    asides: tuple[Aside, ...] = field(default=())

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.outcome.value,
            "digits": self.digits,
            "gap": self.gap,
            "gradient_gap": self.gradient_gap,
            "own_gap": self.own_gap,
            "complete": self.complete,
            "differences": [each.to_json() for each in self.differences],
            "remarks": [{"kind": each.caveat.value, "text": each.text} for each in self.asides],
            "text": str(self),
        }
