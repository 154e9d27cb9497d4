"""A saved results.json, read back into the record that it was written from."""

import json
import math
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from study.results.agreement import CheckedImplementation, SideBySide, Status
from study.results.cost import Cost, Finish, Layout, Race, Standing, Timing
from study.results.datasets import Dataset, Validation
from study.results.descent import Run, WorkedExample
from study.results.faults import Faults
from study.results.run import VERSION, Results

# What stands for each key that the earliest files of version 1 lack: nothing, an unknown number
# (null), or the one value that there was then. A key added later has a default in its record.
NOT_ALWAYS_SAVED: dict[type, dict[str, Any]] = {
    CheckedImplementation: {
        "loss": "",
        "status": Status.INCONCLUSIVE,
        "unproved_on": [],
        "probe_checks": [],
    },
    SideBySide: {"exact_of_own_loss": {}},
    Run: {
        "loss": "",
        "forecast": dict.fromkeys(["condition", "rate_limit", "rate", "steps_to_six_digits"]),
    },
    WorkedExample: {
        "playground": {"method": "", "steps": 0, "target": None}
        | {"start": [], "rates": [], "bowls": []}
    },
    Validation: {"rmse": None, "rmse_of_the_mean": None, "dominant_rows": 0},
    Dataset: {"standard_errors": [], "left_out": {}},
    Faults: {"other_losses": []},
    Timing: {"layout": Layout.ROWS},
    Standing: {"layout": Layout.ROWS, "best_of_each": [], "leading_framework": None, "lead": None},
    Finish: {"autodiff": False},
    Race: {
        "digits": 10,
        "hand_beats_autodiff_on_gram_form": None,
        "gram_form_gain_by_hand": None,
        "gram_form_gain_by_autodiff": None,
    },
    Cost: {
        "full": False,
        "spread": (10, 90),
        "ways": [],
        "standings_by_layout": [],
        "tuned_beats_autodiff_by_layout": {},
    },
}

_field_types = cache(get_type_hints)


def read(path: Path) -> Results:
    """The results in a file. JSON holds no infinity, so a number that was not finite is NaN."""
    record = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(record, dict) or record.get("version") != VERSION:
        raise ValueError(f"{path} is not a results.json of version {VERSION}.")
    return _rebuilt(Results, record)


def _rebuilt(kind: Any, value: Any) -> Any:
    """A value from JSON, as the type that a field declares for it."""
    container, parts = get_origin(kind), get_args(kind)
    if container in (UnionType, Union):
        (present,) = set(parts) - {NoneType}  # JSON can't say which of two other types it holds
        return None if value is None else _rebuilt(present, value)
    if container is list:
        return [_rebuilt(parts[0], entry) for entry in value]
    if container is tuple:
        kinds = parts[:1] * len(value) if parts[-1] is Ellipsis else parts
        return tuple(_rebuilt(part, entry) for part, entry in zip(kinds, value, strict=True))
    if container is dict:
        return {_rebuilt(parts[0], key): _rebuilt(parts[1], entry) for key, entry in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        saved, types = NOT_ALWAYS_SAVED.get(kind, {}) | value, _field_types(kind)
        return kind(**{name: _rebuilt(types[name], saved[name]) for name in types if name in saved})
    if kind is float:
        return math.nan if value is None else value
    return kind(value)  # a string, an integer, a truth value or a member of an enumeration
