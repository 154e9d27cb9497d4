"""Timings, and their comparisons."""

from dataclasses import dataclass, field
from enum import StrEnum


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


class FitData(StrEnum):
    NORMAL = "normal"
    SKEWED = "skewed"  # log-normal
    ONE_HOT = "one-hot"  # a data frame from `pandas.get_dummies`, which keeps every category


@dataclass(frozen=True)
class FitTiming:
    shape: tuple[int, int]
    exact: Seconds
    scikit_learn: Seconds
    data: FitData = FitData.NORMAL


@dataclass(frozen=True)
class CheckTiming:
    weights: int
    rows: int
    proof: float
    gradcheck: float
    fast_mode: float
    model: str = "network"


@dataclass(frozen=True)
class LargeCheckTiming:
    model: str
    weights: int
    gradient: float  # one of the model's own
    check: float
    peak_bytes: int | None


@dataclass(frozen=True)
class SolverCheckTiming:
    solver: str
    first_call: float  # of the solve and its gradient, in which they are compiled
    check: float  # after that


@dataclass(frozen=True)
class PortTiming:
    layers: int
    weights: int
    tokens: int
    with_slip: bool  # which is found and named; or else the gradients are compared too
    seconds: float
    peak_bytes: int | None  # of the whole process


@dataclass(frozen=True)
class PortBaseline:
    """Running both programs once, as they are, and calling `numpy.allclose` on the outputs."""

    with_slip: bool
    seconds: float
    peak_bytes: int | None
    gap: float  # the widest between the outputs
    is_close: bool  # at its default tolerances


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
    large_checks: list[LargeCheckTiming] = field(default_factory=list)
    solver_checks: list[SolverCheckTiming] = field(default_factory=list)
    ports: list[PortTiming] = field(default_factory=list)
    port_baselines: list[PortBaseline] = field(default_factory=list)
