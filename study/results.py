"""The record of a run, and its JSON. The report knows this and nothing else."""

import json
import math
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from study.disagreement import Disagreements

VERSION = 1

Vector = list[float]


class Quantity(StrEnum):
    LOSS = "loss"
    GRADIENT = "gradient"


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


class Optimiser(StrEnum):
    DESCENT = "descent"
    CONJUGATE_GRADIENTS = "conjugate gradients"


class Ending(StrEnum):
    CONVERGED = "converged"
    TOO_SLOW = "too slow"
    DIVERGED = "diverged"


class Kind(StrEnum):
    AUTODIFF = "autodiff"
    FORWARD = "forward"
    HAND = "hand"
    TUNED = "tuned"
    PREPARED = "prepared"
    USER = "user"
    FLOOR = "floor"
    DIRECT = "direct"


class Layout(StrEnum):
    ROWS = "row-major"
    COLUMNS = "column-major"


class Timed(StrEnum):
    TIMED = "timed"
    SKIPPED = "skipped"
    CRASHED = "crashed"
    WRONG = "wrong"


@dataclass(frozen=True)
class Rules:
    """The constants of the method that the report quotes."""

    sharp: float  # a check counts only if its bound is under this share of the value
    most_digits: float
    held_out: float  # the share of the rows


@dataclass(frozen=True)
class Machine:
    processor: str
    threads: int
    memory_gb: int
    system: str
    gpu: str | None
    versions: dict[str, str]


@dataclass(frozen=True)
class Check:
    method: str
    data: str
    point: str
    quantity: Quantity
    dtype: str
    status: Status
    fault: str
    same_bits: bool
    share_of_bound: float
    resolution: float


@dataclass(frozen=True)
class Implementation:
    name: str
    source: str
    notes: list[str]
    diagnosis: str  # the checker's account of it, if anything failed
    loss: str  # the formula that it is held to
    status: Status  # the verdict on all of its checks
    unproved_on: list[str]  # the data on which none of them was sharp
    probe_checks: list[Check]  # on the checker's own inputs: for a user's code, and for a failure


@dataclass(frozen=True)
class SideBySide:
    point: str
    exact: Vector
    received: dict[str, Vector]
    exact_of_own_loss: dict[str, Vector]  # for those whose loss is not mean(r²)/2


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


@dataclass(frozen=True)
class Validation:
    fitted_rows: int
    held_out_rows: int
    mse: float
    r2: float | None
    rmse: float
    rmse_of_the_mean: float  # of always guessing the fitted rows' mean
    dominant_rows: int  # the fewest that hold half of either squared error
    actual: Vector  # a sample, for the chart
    predicted: Vector


@dataclass(frozen=True)
class Dataset:
    name: str
    rows: int
    columns: list[str]
    closed_form: Vector
    standard_errors: Vector
    target: str
    mse: float
    r2: float | None
    set_aside: dict[str, str]
    notes: list[str]
    left_out: dict[int, str]  # line of the file: reason
    validation: Validation | None
    gradients: list[SideBySide]
    convergence: Convergence
    own_settings: Recipe | None
    solver_digits: dict[str, float]


@dataclass(frozen=True)
class Planted:
    name: str
    diagnosis: str
    caught_by: dict[str, bool]


@dataclass(frozen=True)
class Rewriting:
    name: str
    rejected_at: dict[str, int | None]  # how many points; None where the checker doesn't apply


@dataclass(frozen=True)
class Sensitivity:
    data: str
    smallest_error: dict[str, float | None]


@dataclass(frozen=True)
class OtherLoss:
    name: str
    due: str  # the verdict that it deserves
    verdict: str
    diagnosis: str
    accepted_by: dict[str, bool]


@dataclass(frozen=True)
class Faults:
    checkers: list[str]  # ours first
    points: int
    planted: list[Planted]
    rewritings: list[Rewriting]
    sensitivity: list[Sensitivity]
    other_losses: list[OtherLoss]


@dataclass(frozen=True)
class Float32Default:
    method: str
    shape: tuple[int, int]
    error_at_defaults: float
    error_here: float | None  # None where the study leaves the defaults alone
    diagnosis: str
    cure: str


@dataclass(frozen=True)
class Seconds:
    median: float
    low: float
    high: float


@dataclass(frozen=True)
class Way:
    """One thing that is timed."""

    label: str
    implementation: str
    kind: Kind
    autodiff: bool
    code: str
    note: str


@dataclass(frozen=True)
class Timing:
    label: str
    implementation: str
    kind: Kind
    shape: tuple[int, int]
    layout: Layout
    status: Timed = Timed.TIMED
    reason: str = ""
    conversion: float | None = None
    first_call: float | None = None
    call: Seconds | None = None
    multiple_of_loss: float | None = None
    peak_bytes: int | None = None
    rows_checked: int | None = None  # the other rows were zeros in its check


@dataclass(frozen=True)
class Best:
    implementation: str
    label: str
    kind: Kind
    layout: Layout
    seconds: float


@dataclass(frozen=True)
class Standing:
    """The timings of one shape, compared."""

    shape: tuple[int, int]
    layout: Layout | None  # None: each in its best
    best_of_each: list[Best]  # the quickest first
    fastest: list[str]  # more than one is a tie
    fastest_autodiff: list[str]
    leading_framework: str | None  # None for a tie
    lead: float | None  # of the quickest framework over the next
    tuned_beats_autodiff: float | None
    tuned_beats_plain: float | None
    tuned_in_reads: float | None


@dataclass(frozen=True)
class BreakEven:
    label: str
    against: str
    shape: tuple[int, int]
    calls: int | None  # None: it is no faster for each call, so never
    tie: bool


@dataclass(frozen=True)
class Finish:
    label: str
    kind: Kind
    autodiff: bool
    seconds: float | None
    digits: float | None
    reason: str = ""


@dataclass(frozen=True)
class Race:
    shape: tuple[int, int]
    condition: float
    digits: int
    steps: int
    finishes: list[Finish]
    hand_beats_autodiff: float | None  # with both reading X at every step
    hand_beats_autodiff_on_gram_form: float | None
    gram_form_gain_by_hand: float | None
    gram_form_gain_by_autodiff: float | None


@dataclass(frozen=True)
class FitTiming:
    shape: tuple[int, int]
    exact: Seconds
    scikit_learn: Seconds


@dataclass(frozen=True)
class CheckTiming:
    weights: int
    rows: int
    proof: float
    gradcheck: float
    fast_mode: float


@dataclass(frozen=True)
class Cost:
    full: bool  # or else without the variants that are slow to start
    spread: tuple[int, int]  # the percentiles that `low` and `high` are
    import_seconds: dict[str, float]
    ways: list[Way]
    timings: list[Timing]
    standings: list[Standing]
    standings_by_layout: list[Standing]
    tuned_beats_autodiff: float | None  # the geometric mean over the shapes
    tuned_beats_autodiff_by_layout: dict[Layout, float | None]
    by_width: list[Timing]
    break_even: list[BreakEven]
    races: list[Race]
    fits: list[FitTiming]
    checks: list[CheckTiming] = field(default_factory=list)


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
class Parting:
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
    partings: list[Parting] = field(default_factory=list)  # for any other: at two rates
    timings: list[ModelTiming] = field(default_factory=list)


@dataclass
class Results:
    """Of `compare`, or with `cost` alone, of `bench`."""

    command: str
    seed: int
    device: str
    machine: Machine
    failures: list[str] = field(default_factory=list)
    cost: Cost | None = None
    rules: Rules | None = None
    implementations: list[Implementation] = field(default_factory=list)
    datasets: list[Dataset] = field(default_factory=list)
    bit_checks: list[Check] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    worked_example: WorkedExample | None = None
    faults: Faults | None = None
    disagreements: Disagreements | None = None
    float32_defaults: list[Float32Default] = field(default_factory=list)
    models: list[ModelStudy] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_json(self) -> str:
        record = {"version": VERSION, "passed": self.passed} | asdict(self)
        return json.dumps(_strict(record), indent=1, ensure_ascii=False) + "\n"


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity; they become null."""
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
