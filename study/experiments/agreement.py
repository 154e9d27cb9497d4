"""Are the gradients identical? Bit for bit where nothing rounds, and within the bound elsewhere."""

from collections.abc import Iterator

import numpy as np

from study.checker.judge import Trial, judge
from study.checker.probes import LIVE_ROWS, Probe, few_live_rows, random_points, whole_number_probes
from study.checker.verdict import DTYPES
from study.data.problem import Problem
from study.methods import Method
from study.results import Check, SideBySide

SHOWN = ("random point 1", "the optimum")


def bit_for_bit(methods: list[Method]) -> list[Check]:
    checks = []
    largest = whole_number_probes()[-3:]  # JAX compiles anew for every shape
    for method, trial in _trials(methods, largest):
        status, fault = trial.status, trial.fault
        if not fault and trial.same_bits:
            status = "pass"  # rounding is no excuse here, so this is sharp even at a zero gradient
        elif not fault and not method.about.users:
            status, fault = "fail", "its bits differ where nothing rounds"
        n, d = trial.probe.X.shape
        checks.append(_row(method, trial, f"whole numbers, {n} × {d}", status, fault))
    return checks


def within_bound(
    methods: list[Method], problem: Problem, waypoints: dict[str, np.ndarray]
) -> tuple[list[Check], list[SideBySide]]:
    random = random_points(problem.typical_weights)
    points = {
        "the start": np.zeros(len(problem.columns)),
        **random,
        **waypoints,
        "the optimum": problem.closed_form,
    }
    X = problem.design()
    probes = [Probe(problem.name, X, problem.y, points, gram=problem.moments.design)]
    if len(problem.y) > 8 * LIVE_ROWS:
        probes.append(few_live_rows(Probe(problem.name, X, problem.y, random)))
    checks = []
    shown: dict[str, SideBySide] = {}
    for method, trial in _trials(methods, probes):
        checks.append(_row(method, trial, problem.name, trial.status, trial.fault))
        double = trial.probe.X.dtype == np.float64
        if double and trial.quantity == "gradient" and trial.point in SHOWN:
            row = shown.setdefault(
                trial.point, SideBySide(trial.point, (trial.expected / trial.factor).tolist(), {})
            )
            row.received[method.about.name] = (trial.received / trial.factor).tolist()
    return checks, list(shown.values())


def failures(checks: list[Check]) -> list[str]:
    """The first fault of each method, and each data set on which it had no sharp check."""
    found = []
    for method in dict.fromkeys(check.method for check in checks):
        own = [check for check in checks if check.method == method]
        sharp = {
            check.data for check in own if (check.status, check.quantity) == ("pass", "gradient")
        }
        if failed := [check for check in own if check.status == "fail"]:
            first = failed[0]
            found.append(
                f"{method} fails {len(failed)} of its checks. The first is the {first.quantity} on "
                f"{first.data}, at {first.point}: {first.fault}."
            )
        elif blunt := sorted({check.data for check in own} - sharp):
            found.append(f"{method} is unproved on {', '.join(blunt)}: no check was sharp enough.")
    return found


def _trials(methods: list[Method], probes: list[Probe]) -> Iterator[tuple[Method, Trial]]:
    for probe in (
        rounded for each in probes for dtype in DTYPES for rounded in each.rounded_to(dtype)
    ):
        for method in methods:
            # A user's code is not obliged to work in single precision too.
            if probe.X.dtype == np.float64 or not method.about.users:
                yield from ((method, trial) for trial in judge(method, probe))


def _row(method: Method, trial: Trial, data: str, status: str, fault: str) -> Check:
    shares = (float(f"{share:.3g}") for share in (trial.share_of_bound, trial.resolution))
    return Check(
        method.about.name,
        data,
        trial.point,
        trial.quantity,
        str(trial.probe.X.dtype),
        status,
        fault,
        trial.same_bits,
        *shares,
    )
