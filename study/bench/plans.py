"""What to time."""

from dataclasses import dataclass, replace

from study.check import frameworks
from study.fit import ways
from study.fit.implementation import Implementation
from study.results.cost import FitData, Kind

Shape = tuple[int, int]

FLOOR = Implementation("One read of X", "study.bench.floor", kind=Kind.FLOOR, loss=None)
FLOOR_ON_GPU = replace(FLOOR, module="study.bench.floor_gpu", framework=frameworks.torch)


def teams(device: str) -> list[list[Implementation]]:
    """Those that use one pool of threads share a process, and so one copy of the data."""
    if device == "cpu":
        plain, tuned = [*ways.STUDIED, ways.GRAM_FORM], [[ways.FUSED, FLOOR]]
    else:  # NumPy has no place here
        on_gpu = [each for each in ways.STUDIED if each.framework is not frameworks.numpy]
        plain, tuned = [*on_gpu, ways.FUSED_ON_GPU, FLOOR_ON_GPU], []
    libraries = dict.fromkeys(each.framework for each in plain)
    return [[each for each in plain if each.framework is library] for library in libraries] + tuned


@dataclass(frozen=True)
class Plan:
    shapes: tuple[Shape, ...]
    widths: tuple[Shape, ...] = ()  # one n and growing d, for forward mode against reverse
    races: tuple[Shape, ...] = ()  # each must be among `shapes`
    fits: tuple[tuple[Shape, FitData], ...] = ()
    networks: tuple[tuple[str, int], ...] = ()  # the kind and width of each, for the checker
    large_models: tuple[str, ...] = ()  # the activation of each
    solvers: bool = False
    ported_layers: int = 0  # of the transformer that is compared with its port
    rounds: int = 2
    seconds: float = 0.006  # for each entry in each round
    full: bool = False  # with the variants that are slow to start
    most_quadratic_work: float = 2e8  # n·d², past which a variant that costs that is skipped


BRIEF_ENTRIES = 1_000_000
BRIEF = Plan(shapes=((5, 3), (30_000, 32)), widths=((1000, 10), (1000, 200)))

_SMALL = ((5, 3), (1000, 10), (300, 300), (100_000, 10))
_LARGE = ((5000, 5000), (1_000_000, 32), (4_000_000, 8), (1000, 40_000), (100_000, 512))
_FITS_TUNED_TO = ((1000, 10), (5000, 500), (20_000, 240), (1_000_000, 30))
_MORE_FITS = ((317, 7), (10_500, 10), (2711, 43), (12_345, 167), (450_001, 6))
_FITS = (
    *((shape, FitData.NORMAL) for shape in _FITS_TUNED_TO + _MORE_FITS),
    ((900_000, 13), FitData.SKEWED),
    *((shape, FitData.ONE_HOT) for shape in ((23_000, 26), (170_000, 23), (6000, 180))),
)
_NETWORKS = (
    ("network", 10),
    *(("CNN", width) for width in (2, 12)),
    *(("LSTM", width) for width in (12, 40)),
    *(("transformer layer", width) for width in (12, 32)),
    ("network", 128),
)
_FULL = Plan(
    shapes=_SMALL + _LARGE,
    widths=tuple((1000, d) for d in (3, 10, 30, 100, 300, 1000)),
    races=((1000, 10), (1_000_000, 32)),
    fits=_FITS,
    networks=_NETWORKS,
    large_models=("gelu", "relu"),
    solvers=True,
    ported_layers=15,
    rounds=7,
    seconds=0.03,
    full=True,
    most_quadratic_work=2e9,
)
_FULL_ON_GPU = replace(
    _FULL,
    shapes=((1000, 10), (1_000_000, 32), (2**26, 8), (2**24, 32), (2**21, 256), (2**18, 2048)),
    races=((1_000_000, 32),),
    fits=(),
    networks=(),
    large_models=(),
    solvers=False,
    ported_layers=0,
)
FULL = {"cpu": _FULL, "cuda": _FULL_ON_GPU}


def brief_at(shape: Shape) -> Plan:
    """At a table's width. Every process holds a copy, so a long table is timed at fewer rows."""
    n, d = shape
    rows = min(n, int(float(f"{BRIEF_ENTRIES / d:.0e}")))
    return Plan(shapes=tuple(dict.fromkeys([(min(5, n), d), (rows, d)])))
