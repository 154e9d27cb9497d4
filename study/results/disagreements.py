"""The part of a run's record that says where JAX and PyTorch disagree."""

from dataclasses import dataclass, field
from enum import StrEnum

from study.results.float32 import Condition, Float32Trial

FRAMEWORKS = ("JAX", "PyTorch")
DTYPES = ("float32", "float64")


class Grade(StrEnum):
    RIGHT = "right"
    FREE = "a free choice"  # at a kink, and within the slopes around it
    SHORT = "some digits lost"
    LOST = "most digits lost"
    WRONG = "a wrong value"  # at a special point
    NAN = "NaN"  # or infinite, where the true slope is finite
    UNJUDGED = "not judged"  # the true slope is 0, or too small or too large for the dtype

    @property
    def is_trouble(self) -> bool:
        return self in (Grade.LOST, Grade.WRONG, Grade.NAN)

    @property
    def is_fault(self) -> bool:
        return self.is_trouble or self is Grade.SHORT


@dataclass(frozen=True)
class Slope:
    """One framework's gradient at one point, beside the truth."""

    case: str
    framework: str
    dtype: str
    x: tuple[float, ...]
    returned: list[float]
    least: list[float]  # of each entry's true slopes. Only at a kink does `greatest` differ.
    greatest: list[float]
    grade: Grade
    digits: int | None = None  # that are correct, in a tail
    y: tuple[float, ...] = ()  # the other argument, such as a label, if there is one


@dataclass(frozen=True)
class Tail:
    case: str
    framework: str
    dtype: str
    digits: list[int | None]  # at each of the inputs
    stretches: list[tuple[Grade, float, float]]  # from one input to another, both included


@dataclass(frozen=True)
class Imitation:
    """Code in one framework that is meant to give the other's values and slopes."""

    framework: str  # that it is written in
    code: str
    inputs: int  # that it was tried at
    misses: int  # of those
    trials: list[Float32Trial] = field(default_factory=list)

    @property
    def confirmed(self) -> bool:
        return self.inputs > 0 and self.misses == 0


@dataclass(frozen=True)
class ValueGap:
    """A point where the two calls give different results, whichever of them is right."""

    x: tuple[float, ...]
    y: tuple[float, ...]
    values: list[list[float]]  # these two follow FRAMEWORKS
    gradients: list[list[float]]
    same_values: bool


@dataclass(frozen=True)
class Float32Gap:
    """A point where two calls agree in float64, and not in float32."""

    condition: Condition
    x: tuple[float, ...]
    y: tuple[float, ...]
    values: list[list[float]]  # these two: JAX's, PyTorch's, and that of both in float64
    gradients: list[list[float]]
    at_fault: list[str]  # the frameworks that are far from float64's
    cause: str  # empty if we know of none
    lines: list[Imitation]  # replacements that give float64's results there


@dataclass(frozen=True)
class ComparedOperation:
    name: str
    calls: list[str]  # as FRAMEWORKS
    inputs: int  # that the two were compared at
    width: int  # how many numbers each of those has
    returns_rows: bool  # then a slope is that of entry y of the result
    at_kinks: list[ValueGap]  # each slope is valid
    elsewhere: list[ValueGap]  # those that no grade accounts for
    imitations: list[Imitation]
    float32_gaps: list[Float32Gap] = field(default_factory=list)  # one for each condition at most
    second_shape: Float32Trial | None = None  # None in a run that tried no float32


@dataclass(frozen=True)
class Default:
    name: str
    x: tuple[float, ...]
    calls: list[str]  # these three follow FRAMEWORKS
    meanings: list[str | None]  # None: its gradient is that of no definition that we tried
    gradients: list[list[float]]
    shared_digits: int
    differ: bool
    jax_as_torch: str
    reconciled: bool  # by that call
    imitations: list[Imitation] = field(default_factory=list)  # as FRAMEWORKS
    y: tuple[float, ...] = ()  # the label of every entry of x, if the calls take one
    rows: int = 1  # of x
    trials: list[Float32Trial] = field(default_factory=list)  # unless they `differ`
    caution: str = ""  # our words on other differences, which the lines are tried on too


@dataclass(frozen=True)
class Rewriting:
    before: Slope
    after: Slope
    code: str  # a program that prints both
    inputs: int  # that it was judged at, over both dtypes
    still_in_trouble: int  # of those. Another value than the usual call's is trouble too.
    still_short: int = 0  # of those, where it loses some digits
    replacement: str = ""  # for the usual call, with the same arguments

    @property
    def confirmed(self) -> bool:
        return self.still_in_trouble == 0


@dataclass(frozen=True)
class Explanation:
    cause: str
    slopes: list[Slope]  # of each framework and dtype, at the point that it is about
    rewritings: list[Rewriting]  # one for each framework that is in trouble there


@dataclass(frozen=True)
class Disagreements:
    cases: int
    inputs: list[float]
    tails: list[Tail]
    special_points: list[tuple[Slope, Slope]]  # as FRAMEWORKS
    defaults: list[Default]
    explanations: list[Explanation]
    most_surprising: tuple[Slope, Slope] | None  # the one with no correct digit, and the right one
    not_run: list[str]  # the calls that the installed releases refuse
    operations: list[ComparedOperation] = field(default_factory=list)
