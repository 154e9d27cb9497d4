"""Whether the gradients agree: each check, and each implementation's verdict."""

from dataclasses import dataclass
from enum import StrEnum

from study.results.descent import Vector


class Quantity(StrEnum):
    LOSS = "loss"
    GRADIENT = "gradient"


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"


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
class CheckedImplementation:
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
class Float32Default:
    method: str
    shape: tuple[int, int]
    error_at_defaults: float
    error_here: float | None  # None where the study leaves the defaults alone
    diagnosis: str
    cure: str
