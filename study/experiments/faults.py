"""Can the checks fail? Planted faults and right rewritings, through three checkers."""

from collections.abc import Callable, Iterator
from itertools import takewhile

import numpy as np

from implementations.by_hand import loss
from study.check.checker import judge, verdict_on
from study.check.claim import Claim
from study.check.frameworks import Library
from study.check.frameworks.method import LocalMethod
from study.check.least_squares.loss import HALF_MEAN
from study.check.least_squares.probe import DTYPES, Probe
from study.check.least_squares.probes import probes_for
from study.check.least_squares.trials import run_probes, trials_on
from study.check.program import Program
from study.check.verdict import Verdict
from study.experiments import catalogue, mutants
from study.experiments.catalogue import Candidate
from study.experiments.other_losses import CASES, SampleGradient
from study.experiments.peers import PEERS
from study.results.faults import Faults, Mutant, OtherLoss, Planted, RightVariant, Sensitivity

OURS = "gradstudy"
MOST_ROWS, MOST_COLUMNS = 2000, 100  # finite differences are slow on the largest probes
ERRORS = [10.0**-k for k in range(16)]


@np.errstate(all="ignore")
def try_the_checkers() -> tuple[Faults, list[str]]:
    """The findings, and the ways in which our own checker fell short."""
    probes = {dtype: list(filter(_small, probes_for(dtype))) for dtype in DTYPES}
    points = {dtype: _single_points(each) for dtype, each in probes.items()}
    accepts: dict[str, Callable[[Candidate, Probe], bool]] = {OURS: _we_accept}
    accepts |= {name: _at_probes(peer) for name, (peer, _) in PEERS.items()}
    dtypes = {OURS: DTYPES} | {name: meant_for for name, (_, meant_for) in PEERS.items()}
    # A checker gets no credit for rejecting a fault where it rejects the right gradient too.
    trusted = {n: [p for p in points["float64"] if accepts[n](catalogue.right, p)] for n in accepts}

    def catches(name: str, fault: Candidate, data: str = "") -> bool:
        return any(not accepts[name](fault, point) for point in trusted[name] if data in point.name)

    def smallest_error(name: str, data: str) -> float | None:
        seen = takewhile(lambda e: catches(name, catalogue.last_entry_times(1 + e), data), ERRORS)
        return min(seen, default=None)

    found, shortfalls = Faults(list(accepts), len(points["float64"]), [], [], [], []), []
    for fault, (function, expected) in catalogue.faults().items():
        verdict = judge(run_probes(LocalMethod.of(function), HALF_MEAN, probes["float64"])[0])
        caught = {name: catches(name, catalogue.faults()[fault][0]) for name in accepts}
        found.planted.append(Planted(fault, verdict.mistake, caught))
        if found.planted[-1].diagnosis != expected:
            shortfalls.append(f"The checker does not name the fault “{fault}” as {expected}.")
    for rewriting, (function, dtype) in catalogue.REWRITINGS.items():
        rejected: dict[str, int | None] = dict.fromkeys(accepts)
        for name in (name for name in accepts if dtype in dtypes[name]):
            rejected[name] = sum(not accepts[name](function, point) for point in points[dtype])
        found.rewritings.append(RightVariant(rewriting, rejected))
        if rejected[OURS]:
            shortfalls.append(f"The checker rejects the right rewriting “{rewriting}”.")
    for data in ("", "tiny values", "huge values", "many rows"):
        errors = {name: smallest_error(name, data) for name in accepts}
        found.sensitivity.append(Sensitivity(data or "all probes", errors))
    found.other_losses.extend(map(_of_another_loss, CASES))
    for row in (row for row in found.other_losses if row.verdict != row.due):
        shortfalls.append(f"The checker says {row.verdict} of “{row.name}”, and not {row.due}.")
    found.mutants.extend(_of_mutants())
    return found, shortfalls


def _small(probe: Probe) -> bool:
    return probe.shape[0] <= MOST_ROWS and probe.shape[1] <= MOST_COLUMNS


def _single_points(probes: list[Probe]) -> list[Probe]:
    return [Probe(p.name, p.args, {point: w}) for p in probes for point, w in p.points.items()]


def _we_accept(function: Candidate, point: Probe) -> bool:
    return not any(trial.fails for trial in trials_on(LocalMethod.of(function), HALF_MEAN, point))


def on_least_squares(peer: Callable, gradient: Candidate, *point: np.ndarray) -> bool:
    w, X, y = (array.copy() for array in point)
    return peer(lambda w: loss(w, X, y), lambda w, incoming: incoming * gradient(w, X, y), w)


def _at_probes(peer: Callable) -> Callable[[Candidate, Probe], bool]:
    return lambda function, p: on_least_squares(peer, function, *p.points.values(), *p.args)


def _on_rule(
    function: Callable, backward: Callable, x: np.ndarray
) -> tuple[Verdict, dict[str, bool]]:
    """Our verdict on a backward rule, and whether each checker accepts it."""
    programs = (Program.of(each, Library.NUMPY) for each in (function, backward))
    verdict = verdict_on(Claim(["x"], [x], next(programs), next(programs), takes_incoming=True))
    accepted = {name: peer(function, backward, x) for name, (peer, _) in PEERS.items()}
    return verdict, {OURS: verdict.passed} | accepted


def _of_another_loss(case: SampleGradient) -> OtherLoss:
    verdict, accepted = _on_rule(case.function, case.backward, case.x)
    return OtherLoss(case.name, case.due.value, verdict.outcome.value, verdict.mistake, accepted)


def _of_mutants() -> Iterator[Mutant]:
    """A checker gets no credit for rejecting the mutants of a right rule that it rejects too."""
    for function, rule in mutants.RULES:
        trusted = _on_rule(function, rule, mutants.POINT)[1]
        for change, mutant in mutants.mutants(rule):
            accepted = _on_rule(function, mutant, mutants.POINT)[1]
            caught = {name: trusted[name] and not accepted[name] for name in accepted}
            yield Mutant(function.__name__, change, caught)
