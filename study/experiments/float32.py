"""What does each framework do to float32 when it is left at its defaults?"""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from study import SEED
from study.check.checker import judge
from study.check.frameworks.method import Method
from study.check.least_squares.loss import HALF_MEAN
from study.check.least_squares.probe import LIVE_ROWS, Probe
from study.check.least_squares.probes import uncancelled
from study.check.least_squares.trials import run_probes, trials_on
from study.fit.implementation import Implementation
from study.results.agreement import Float32Default


def at_defaults(
    implementations: Iterable[Implementation], device: str, shape: tuple[int, int]
) -> tuple[list[Float32Default], list[str]]:
    """The findings, and the implementations that are wrong at this shape even with their care."""
    rng = np.random.default_rng(SEED)
    X, y, w = (rng.standard_normal(size, np.float32) for size in (shape, shape[0], shape[1]))
    dense = Probe("normal", (X, y), {"random w": w})
    sharp = uncancelled("a large product", *shape, live=LIVE_ROWS).rounded_to("float32")

    def error(method: Method) -> float:
        trial = next(trials_on(method, HALF_MEAN, dense))
        return float(np.abs(trial.error).max() / np.abs(trial.true).max())

    rows, failures = [], []
    for each in implementations:
        ours, cure = each.load(device), each.framework().full_precision
        default = replace(ours, precision=nullcontext)
        name = judge(run_probes(default, HALF_MEAN, sharp)[0]).mistake
        error_here = error(ours) if cure else None
        rows.append(Float32Default(each.name, shape, error(default), error_here, name, cure))
        if failed := [trial for trial in run_probes(ours, HALF_MEAN, sharp)[0] if trial.fails]:
            where = f"in float32 at {shape[0]:,} × {shape[1]}"
            failures.append(f"{each.name} fails {where}: {failed[0].complaint}.")
    return rows, failures
