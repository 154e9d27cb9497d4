"""Optimisers: five rules written three ways, and those that share a name in PyTorch and Optax."""

from dataclasses import dataclass, field
from enum import StrEnum

from study.results.descent import Vector
from study.results.float32 import Float32Trial


class StepMatch(StrEnum):
    """How alike two optimisers' steps are, when both are handed the same gradients."""

    SAME = "same"  # but for rounding, on gradients of every size
    CLOSE = "close"  # in their leading digits, on gradients of ordinary size
    DIFFERENT = "different"


class Fate(StrEnum):
    """Why a descent is where it is when its steps run out."""

    ARRIVES = "arrives"
    HELD_OFF = "held off"  # weight decay balances the gradient short of w*
    HOVERS = "hovers"  # its steps undo one another, as they jump to and fro across w*
    STALLS = "stalls"  # its steps undo one another, and are far too short to reach w*
    UNDER_WAY = "under way"  # the loss is still falling
    UNEXPLAINED = "unexplained"


@dataclass(frozen=True)
class MatchedSteps:
    """One rule at matched settings, by hand, by Optax and by PyTorch."""

    name: str
    settings: dict[str, float]
    sources: dict[str, str]  # by implementation
    faults: dict[str, str]  # by implementation; empty if the three take the same steps
    gap: float  # the widest between any two, as a share of the way that the weight has come
    share_of_bound: float  # the most that any gap is of what rounding allows
    bound: float  # the gap that rounding allows by the last step


@dataclass(frozen=True)
class StepComparison:
    """Two optimisers on the same gradients. A gap is a share of the way that a weight has come."""

    match: StepMatch
    gap: float  # the widest, on gradients of any size
    ordinary_gap: float  # the widest, on gradients of ordinary size
    parts_at: int | None  # the first step with a gap that is more than rounding


@dataclass(frozen=True)
class OptimiserLine:
    """What to write in one library to take the steps of the other's default call."""

    code: str  # the very text that was run, given `rate`, and in PyTorch `params`
    comparison: StepComparison  # SAME or CLOSE: a line that does worse is not recorded
    trials: list[Float32Trial] = field(default_factory=list)


@dataclass(frozen=True)
class DecayBalance:
    """Where weight decay should hold the weights, worked out from the loss."""

    decay: float
    distance: float  # of that point from w*
    miss: float  # how far the real end is from that point, as a share of the end's distance


@dataclass(frozen=True)
class RunOn:
    """A descent that had arrived, continued."""

    steps: int  # in all
    thrown_out_at: int | None  # the first later step beyond `Optimisers.arrived_within`
    farthest: float  # of the later distances


@dataclass(frozen=True)
class PortTrials:
    """The settings of the trials in float32."""

    kernel: tuple[int, ...]  # the weights' shape in PyTorch
    rate: float
    steps: int
    offset: float  # of the weights
    small: float  # the size of small gradients, and of their weights
    within: float  # the widest gap of steps that agree, as a share of the longest step


@dataclass(frozen=True)
class Destination:
    """Where a descent ends. Distances are from w*, as a share of its length."""

    fate: Fate
    distances: Vector  # at each of `Optimisers.charted_steps`
    distance: float  # at the end
    closest: float
    closest_at: int
    # These are over the last `Optimisers.last_stretch` steps.
    stride: float  # the root mean square of one weight's move in one step
    step_length: float  # on average, as a share of the length of w*
    effective_rate: float  # the length of the steps over that of the gradients
    headway: float  # the distance from first point to last, over the length of the path between
    loss_fall: float  # the share by which the loss, less its least value, fell
    valley_fall: float  # what that would be for plain descent at that rate, where it is flattest
    balance: DecayBalance | None  # for an optimiser with weight decay
    run_on: RunOn | None = None  # for one that arrives


@dataclass(frozen=True)
class OptimiserSide:
    library: str  # "PyTorch" or "Optax"
    call: str  # the very text that was run, given `rate`, and in PyTorch `params`
    line: OptimiserLine | None  # None if none is needed, or if no setting that we know of will do
    destination: Destination


@dataclass(frozen=True)
class Namesakes:
    """An optimiser that both libraries have, each at its own defaults."""

    name: str
    torch: OptimiserSide
    optax: OptimiserSide
    comparison: StepComparison
    cause: str  # of the difference, in words; empty if there is none, or none is known
    gaps: Vector  # between the two descents at each charted step, as a share of the weights' length
    trials: list[Float32Trial] = field(default_factory=list)  # unless they are DIFFERENT


@dataclass(frozen=True)
class Optimisers:
    data: str
    rate: float
    rate_limit: float  # above which plain descent blows up on these data
    optimum: Vector  # w*, of the standardised data
    steps: int  # of each descent
    charted_steps: list[int]
    last_stretch: int
    shared_steps: int  # for which optimisers are handed the same gradients
    same_within: float  # the widest `gap` of SAME
    close_within: float  # the widest `ordinary_gap` of CLOSE
    arrived_within: float  # the greatest `distance` of ARRIVES
    matched: list[MatchedSteps]
    namesakes: list[Namesakes]
    left_out: dict[str, str]  # those that a library refused to run, each with its error
    port_trials: PortTrials | None = None
