"""How two pieces of code compare in float32, where a port runs, on inputs that try them hard."""

from dataclasses import dataclass, field
from enum import StrEnum


class Condition(StrEnum):
    """What a trial's inputs are like. Each completes "on …"."""

    ORDINARY = "ordinary inputs"
    OFFSET = "inputs with a large offset"
    MASK = "masked inputs"
    SHAPE = "a second shape"
    SMALL = "small gradients"


@dataclass(frozen=True)
class Float32Trial:
    condition: Condition
    agree: bool
    gap: float  # as a share of the size of the results; NaN if one side's are not finite
    # If they disagree: those that are NaN, or are far from what both give in float64.
    at_fault: list[str] = field(default_factory=list)
