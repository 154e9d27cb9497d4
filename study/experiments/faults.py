"""Can the checks fail? Planted faults and right rewritings, through three checkers."""

from collections.abc import Callable
from itertools import takewhile

import numpy as np

from study.checker.judge import judge
from study.checker.probes import Probe
from study.checker.verdict import check, probes_for
from study.experiments import catalogue
from study.experiments.catalogue import Candidate
from study.experiments.peers import PEERS
from study.methods import About, Function, LocalMethod
from study.results import Faults, Planted, Rewriting, Sensitivity

OURS = "gradstudy"
MOST_ROWS, MOST_COLUMNS = 2000, 100  # finite differences are slow on the largest probes
ERRORS = [10.0**-k for k in range(16)]


@np.errstate(all="ignore")
def try_the_checkers() -> tuple[Faults, list[str]]:
    """The findings, and the ways in which our own checker fell short."""
    probes = {
        dtype: [
            p for p in probes_for(dtype) if len(p.y) <= MOST_ROWS and p.X.shape[1] <= MOST_COLUMNS
        ]
        for dtype in ("float64", "float32")
    }
    points = {dtype: _single_points(each) for dtype, each in probes.items()}
    accepts: dict[str, Callable[[Candidate, Probe], bool]] = {OURS: _we_accept}
    accepts |= {name: _on_copies(peer) for name, (peer, _) in PEERS.items()}
    dtypes = {OURS: tuple(probes)} | {name: meant_for for name, (_, meant_for) in PEERS.items()}
    # A checker gets no credit for rejecting a fault where it rejects the right gradient too.
    trusted = {
        name: [p for p in points["float64"] if accepts[name](catalogue.right, p)]
        for name in accepts
    }

    def catches(name: str, fault: Candidate, data: str = "") -> bool:
        return any(not accepts[name](fault, point) for point in trusted[name] if data in point.name)

    def smallest_error(name: str, data: str) -> float | None:
        return min(
            takewhile(lambda e: catches(name, catalogue.last_entry_times(1 + e), data), ERRORS),
            default=None,
        )

    planted, shortfalls = [], []
    for fault, (function, expected) in catalogue.faults().items():
        diagnosis = check(_method(function), probes["float64"]).diagnosis
        caught = {name: catches(name, catalogue.faults()[fault][0]) for name in accepts}
        planted.append(Planted(fault, diagnosis.name if diagnosis else "", caught))
        if planted[-1].diagnosis != expected:
            shortfalls.append(
                f"The checker does not name the planted fault “{fault}” as {expected}."
            )
    rewritings = [
        Rewriting(
            rewriting,
            {
                name: sum(not accepts[name](function, p) for p in points[dtype])
                if dtype in dtypes[name]
                else None
                for name in accepts
            },
        )
        for rewriting, (function, dtype) in catalogue.REWRITINGS.items()
    ]
    shortfalls += [
        f"The checker rejects the right rewriting “{r.name}”."
        for r in rewritings
        if r.rejected_at[OURS]
    ]
    sensitivity = [
        Sensitivity(data or "all probes", {name: smallest_error(name, data) for name in accepts})
        for data in ("", "tiny values", "huge values", "many rows")
    ]
    return Faults(
        list(accepts), len(points["float64"]), planted, rewritings, sensitivity
    ), shortfalls


def _single_points(probes: list[Probe]) -> list[Probe]:
    return [Probe(p.name, p.X, p.y, {point: w}) for p in probes for point, w in p.points.items()]


def _method(function: Candidate) -> LocalMethod:
    return LocalMethod(About(""), {"gradient": Function(function)})


def _we_accept(function: Candidate, point: Probe) -> bool:
    return not any(trial.fault for trial in judge(_method(function), point))


def _on_copies(peer: Callable) -> Callable[[Candidate, Probe], bool]:
    return lambda function, p: peer(function, *(a.copy() for a in (*p.points.values(), p.X, p.y)))
