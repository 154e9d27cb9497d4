"""What a comparison of two programs finds, as data."""

import warnings
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Self

from study.check.ports.known import Known
from study.check.running.source_lines import Place
from study.check.verdict import Verdict

SIDES = ("first", "second")


class Cause(Enum):
    OPERATION = "operation"  # from the same numbers, the two work out other ones
    CONSTANT = "constant"  # and giving one the other's constant closes the gap
    WEIGHT = "weight"  # it has no counterpart
    TRANSPOSED = "transposed"
    FLIPPED = "flipped"
    SWAPPED_WEIGHTS = "swapped weights"
    ORDER = "order"  # a weight or a step has the same numbers in another order
    OUTPUT_ORDER = "output order"
    SWAPPED = "swapped outputs"
    SHAPE = "shape"  # of an output
    STOPPED = "stopped gradient"


@dataclass(frozen=True)
class Location:
    """One program's part in a difference."""

    place: Place | None = None  # the likeliest line
    also: tuple[Place, ...] = ()  # the other lines that it could be, the likelier first
    operation: str = ""  # as the framework calls it
    within: str = ""  # the library's layer or function that ran it
    ran_on: Place | None = None  # its line, which need not be the likeliest
    shape: tuple[int, ...] | None = None  # of what that gives
    agreed: str = ""  # the last module whose result the other program has too
    masked: int = 0  # how many entries a mask hides there, if the other's hides another number
    constants: tuple[float, ...] = ()  # that the other program hasn't
    settings: tuple[str, ...] = ()  # likewise
    weights: tuple[str, ...] = ()  # that are at fault
    does: str = ""  # its convention, if the difference is a known one
    advice: str = ""  # what makes this side do as the other

    @property
    def places(self) -> tuple[Place, ...]:
        return (self.place, *self.also) if self.place else self.also

    def to_json(self) -> dict[str, Any]:
        return {
            "file": self.place and self.place.file,
            "line": self.place and self.place.line,
            "code": self.place and self.place.code,
            "also": [{"file": x.file, "line": x.line, "code": x.code} for x in self.also],
            "operation": self.operation,
            "constants": list(self.constants),
            "weights": list(self.weights),
            "advice": self.advice or None,
        }


class Entry(NamedTuple):
    """One place in an array, and what each program has there."""

    at: tuple[int, ...]
    first: complex
    second: complex


@dataclass(frozen=True)
class Difference:
    cause: Cause
    first: Location
    second: Location
    known: Known | None = None
    in_gradient: bool = False
    subject: str = ""  # the result, if the difference is in no step but in that
    gradients: tuple[str, ...] = ()  # the inputs and weights by which the gradients differ
    times: int = 1  # that the programs part at these lines
    moves: float | None = None  # the results, as a share of their size; None if we can't tell
    entries: tuple[Entry, ...] = ()  # the first few that differ, where the two can next be compared

    @property
    def locations(self) -> tuple[Location, Location]:
        return self.first, self.second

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
    """The kind of a remark."""

    ROUNDED = "rounded"  # a constant, a table or a weight differs only by its rounding
    BLANK_WEIGHTS = "blank weights"
    BLUNT_OUTPUT = "blunt output"
    NO_COUNTERPART = "no counterpart"
    NO_GRADIENT = "no gradient"
    NOT_COMPARED = "not compared"
    FROZEN = "frozen"  # a weight trains on one side only
    KINK = "kink"
    MASK = "mask"
    CAST = "cast"

    @property
    def warns(self) -> bool:
        return self in (Caveat.NO_GRADIENT, Caveat.NOT_COMPARED, Caveat.FROZEN)


class Topic(Enum):
    """What a remark is about. wording.py has the kind and the sentence for each."""

    ROUNDED_TABLE = auto()
    ROUNDED_CONSTANT = auto()
    ALLOWANCE = auto()
    BLANK_WEIGHTS = auto()
    BLUNT_OUTPUT = auto()
    UNPAIRED_WEIGHTS = auto()
    UNPAIRED_STATE = auto()
    TINY_ENTRIES = auto()
    FROZEN = auto()
    KINK = auto()
    MASK = auto()
    CAST = auto()
    # Why no gradient was compared:
    NUMPY = auto()
    UNDIFFERENTIABLE = auto()
    UNTRACKED = auto()
    NO_FLOATS = auto()
    # Why some were not:
    UNTRACKED_OUTPUT = auto()
    COMPLEX_OUTPUT = auto()
    COMPLEX_SOURCE = auto()
    UNPAIRED_GRADIENT = auto()
    NOT_AS_WRITTEN = auto()


class Observation(NamedTuple):
    """The facts of a remark, before it is put into words."""

    topic: Topic
    side: int = 0
    names: tuple[str, ...] = ()
    detail: str = ""
    size: float | None = None
    place: Place | None = None


class Remark(NamedTuple):
    """Something worth knowing that is no difference."""

    kind: Caveat
    text: str
    place: Place | None = None


class NotCompared(UserWarning):
    """A pass has left something out."""


@dataclass(frozen=True, repr=False)
class PortVerdict(Verdict):
    """`digits` is how many the outputs share in float64."""

    differences: tuple[Difference, ...] = ()
    complete: bool = True  # or else other differences may be hidden behind these
    gap: float | None = None  # between the outputs in float64, as a share of their size
    gradient_gap: float | None = None  # None if the gradients were not compared
    own_gap: float | None = None  # between the outputs as the two are written
    caveats: tuple[Remark, ...] = ()  # `remarks`, each with its kind

    def asserted(self) -> Self:
        """Itself, if it is a pass, after a warning for whatever that leaves out."""
        __tracebackhide__ = True
        for remark in self.caveats if self.passed else ():
            if remark.kind.warns:
                warnings.warn(remark.text, NotCompared, stacklevel=3)
        return super().asserted()

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.outcome.value,
            "digits": self.digits,
            "gap": self.gap,
            "gradient_gap": self.gradient_gap,
            "own_gap": self.own_gap,
            "complete": self.complete,
            "differences": [each.to_json() for each in self.differences],
            "remarks": [{"kind": each.kind.value, "text": each.text} for each in self.caveats],
            "text": str(self),
        }
