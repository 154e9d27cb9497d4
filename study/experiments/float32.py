"""What does each framework do to float32 when it is left at its defaults?"""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from types import ModuleType

import numpy as np

from study import SEED
from study.checker.judge import judge
from study.checker.probes import LIVE_ROWS, Probe, uncancelled
from study.checker.verdict import check
from study.methods import Method, from_module
from study.results import Float32Default


def at_defaults(
    modules: Iterable[ModuleType], device: str, shape: tuple[int, int]
) -> tuple[list[Float32Default], list[str]]:
    """The findings, and the implementations that are wrong at this shape even with their care."""
    rng = np.random.default_rng(SEED)
    X, y, w = (rng.standard_normal(size, np.float32) for size in (shape, shape[0], shape[1]))
    dense = Probe("normal", X, y, {"random w": w})
    sharp = uncancelled("a large product", *shape, live=LIVE_ROWS).rounded_to("float32")

    def error(method: Method) -> float:
        (trial,) = (trial for trial in judge(method, dense) if trial.quantity == "gradient")
        return float(
            np.max(np.abs(trial.received - trial.expected)) / np.max(np.abs(trial.expected))
        )

    rows, failures = [], []
    for module in (module for module in modules if hasattr(module, "gradient_at_defaults")):
        ours = from_module(module, device)
        default = replace(
            from_module(module, device, "gradient_at_defaults"), precision=nullcontext
        )
        diagnosis = check(default, sharp).diagnosis
        rows.append(
            Float32Default(
                module.NAME,
                shape,
                error(default),
                error(ours),
                diagnosis.name if diagnosis else "",
                module.FULL_PRECISION,
            )
        )
        if failure := check(ours, sharp).failure:
            failures.append(
                f"{module.NAME} fails in float32 at {shape[0]:,} × {shape[1]}: {failure.fault}."
            )
    return rows, failures
