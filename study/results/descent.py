"""Descent on least squares: forecasts, runs, and the worked example."""

from dataclasses import dataclass
from enum import StrEnum

Vector = list[float]


class Optimiser(StrEnum):
    DESCENT = "descent"
    CONJUGATE_GRADIENTS = "conjugate gradients"


class Ending(StrEnum):
    CONVERGED = "converged"
    TOO_SLOW = "too slow"
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Forecast:
    condition: float
    rate_limit: float
    rate: float
    steps_to_six_digits: float


@dataclass(frozen=True)
class Run:
    method: str
    loss: str
    forecast: Forecast  # for that loss
    optimiser: Optimiser
    status: Ending
    reason: str
    as_promised: bool
    six_digits_at: int | None
    w: Vector
    digits: float
    steps: list[int]
    distances: Vector


@dataclass(frozen=True)
class Convergence:
    forecast: Forecast
    steps_to_last_digit: float
    step_budget: int
    runs: list[Run]


@dataclass(frozen=True)
class Recipe:
    """Plain descent at settings that someone chose."""

    steps: int
    closed_form: Vector
    forecast: Forecast
    steps_at_best_rate: float
    runs: list[Run]


@dataclass(frozen=True)
class Walk:
    """Plain descent in two weights, at one rate."""

    rate: float
    status: Ending
    overshoots: bool  # a step ends beyond the lowest point of the steepest direction
    steps: list[int]
    path: list[Vector]
    distances: Vector


@dataclass(frozen=True)
class Bowl:
    """One scaling of the data. Its loss is L* + (w − w*)ᵀH(w − w*)/2."""

    scaling: str
    X: list[Vector]
    y: Vector
    hessian: list[Vector]
    optimum: Vector
    unit: float  # distances are shares of this
    forecast: Forecast  # at the best fixed rate
    walks: list[Walk]


@dataclass(frozen=True)
class Playground:
    """All that is needed to repeat a descent at any of `rates`."""

    method: str  # whose gradient took the walks
    start: Vector
    steps: int
    target: float  # the distance within which a run has converged
    rates: Vector
    bowls: list[Bowl]


@dataclass(frozen=True)
class WorkedExample:
    rows: list[Vector]
    centred: Recipe
    dummy_column: Recipe
    digits_shared: float  # by the two recipes' closed forms
    centred_closed_form: Vector  # with the intercept put back
    playground: Playground
