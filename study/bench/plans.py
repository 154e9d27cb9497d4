"""What to time."""

from dataclasses import dataclass, replace

Shape = tuple[int, int]

TUNED = {
    "cpu": ("implementations.fused", "implementations.gram_form", "study.bench.floor"),
    "cuda": ("implementations.fused_gpu", "study.bench.floor_gpu"),
}


@dataclass(frozen=True)
class Plan:
    shapes: tuple[Shape, ...]
    widths: tuple[Shape, ...]  # one n and growing d, for forward mode against reverse
    races: tuple[Shape, ...] = ()  # each must be among `shapes`
    fits: tuple[Shape, ...] = ()
    rounds: int = 2
    seconds: float = 0.012  # for each variant in each round
    slow_starters: bool = False
    most_quadratic_work: float = 2e8  # n·d², past which a variant that costs that is skipped


BRIEF = Plan(shapes=((5, 3), (1000, 10), (50_000, 32)), widths=((1000, 10), (1000, 200)))

_FULL = Plan(
    shapes=(
        (5, 3),
        (1000, 10),
        (300, 300),
        (100_000, 10),
        (5000, 5000),
        (1_000_000, 32),
        (4_000_000, 8),
        (1000, 40_000),
        (100_000, 512),
    ),
    widths=tuple((1000, d) for d in (3, 10, 30, 100, 300, 1000)),
    races=((1000, 10), (1_000_000, 32)),
    fits=((1000, 10), (100_000, 100), (1_000_000, 10), (1_000_000, 30), (5000, 500)),
    rounds=5,
    seconds=0.1,
    slow_starters=True,
    most_quadratic_work=3e10,
)

_FULL_ON_GPU = replace(
    _FULL,
    shapes=((1000, 10), (1_000_000, 32), (2**26, 8), (2**24, 32), (2**21, 256), (2**18, 2048)),
    races=((1_000_000, 32),),
    fits=(),
    most_quadratic_work=2e9,
)

FULL = {"cpu": _FULL, "cuda": _FULL_ON_GPU}


def brief_at(shape: Shape) -> Plan:
    """For a user's table: its own shape, and a tiny one that shows the cost of a call."""
    return replace(
        BRIEF, shapes=tuple(dict.fromkeys([(min(5, shape[0]), shape[1]), shape])), widths=()
    )
