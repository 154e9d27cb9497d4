"""Planted faults and right rewritings, and what each checker made of them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Planted:
    name: str
    diagnosis: str
    caught_by: dict[str, bool]


@dataclass(frozen=True)
class RightVariant:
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
class Mutant:
    """A right backward rule with one change, which a program made."""

    function: str
    change: str
    caught_by: dict[str, bool]


@dataclass(frozen=True)
class Faults:
    checkers: list[str]  # ours first
    points: int
    planted: list[Planted]
    rewritings: list[RightVariant]
    sensitivity: list[Sensitivity]
    other_losses: list[OtherLoss]
    mutants: list[Mutant] = field(default_factory=list)
