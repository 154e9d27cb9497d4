"""The models beyond least squares."""

import math
from dataclasses import dataclass, field

from study.results.agreement import Status
from study.results.cost import Seconds
from study.results.descent import Ending, Vector


@dataclass(frozen=True)
class ModelCheck:
    method: str
    point: str
    dtype: str
    status: Status  # of the formula, in exact arithmetic
    loss_gap: float  # the most that its exact loss can be from the nearest other's, as a share
    resolution: float = math.inf  # the least relative error in the formula that would have shown
    digits: float = 0  # correct, in what it really returned
    length: float = math.nan  # of the true gradient
    error: float = math.nan  # the length of what it returned, less that


@dataclass(frozen=True)
class ModelRun:
    method: str
    status: Ending
    six_digits_at: int | None
    w: Vector
    digits: float  # that the worst coefficient is proved to have


@dataclass(frozen=True)
class ModelDescent:
    optimum: Vector
    radius: float  # the true optimum is proved to be this near
    rate: float
    steps: int
    runs: list[ModelRun]


@dataclass(frozen=True)
class DescentGaps:
    """How far other descents are from the one by hand, as a share of its length."""

    rate: float
    steps: list[int]
    gaps: dict[str, Vector]
    parted_at: dict[str, int | None]  # the first step with fewer than six digits in common
    losses: dict[str, float]  # at the end


@dataclass(frozen=True)
class ModelTiming:
    shape: tuple[int, int]
    calls: dict[str, Seconds]
    quickest: list[str] = field(default_factory=list)  # more than one is a tie


@dataclass
class ModelStudy:
    name: str
    data: str
    shape: tuple[int, int]
    penalty: float
    sources: dict[str, str]
    faults: dict[str, str] = field(default_factory=dict)  # the first of each that has one
    checks: list[ModelCheck] = field(default_factory=list)  # none, if one can't be run
    descent: ModelDescent | None = None  # for a convex loss
    partings: list[DescentGaps] = field(default_factory=list)  # for any other: at two rates
    timings: list[ModelTiming] = field(default_factory=list)
