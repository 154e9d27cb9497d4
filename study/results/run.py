"""A whole run, and its JSON."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

from study.results.agreement import Check, CheckedImplementation, Float32Default
from study.results.cost import Cost
from study.results.datasets import Dataset
from study.results.descent import WorkedExample
from study.results.disagreements import Disagreements
from study.results.faults import Faults
from study.results.layers import Layers
from study.results.models import ModelStudy
from study.results.optimisers import Optimisers

VERSION = 1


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
    implementations: list[CheckedImplementation] = field(default_factory=list)
    datasets: list[Dataset] = field(default_factory=list)
    bit_checks: list[Check] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    worked_example: WorkedExample | None = None
    faults: Faults | None = None
    disagreements: Disagreements | None = None
    float32_defaults: list[Float32Default] = field(default_factory=list)
    models: list[ModelStudy] = field(default_factory=list)
    optimisers: Optimisers | None = None
    layers: Layers | None = None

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
