"""Are the gradients identical? Bit for bit where nothing rounds, and within the bound elsewhere."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from study.check.checker import judge
from study.check.frameworks.method import About
from study.check.least_squares.loss import HALF_MEAN, Subject
from study.check.least_squares.probe import DTYPES, LIVE_ROWS, Probe
from study.check.least_squares.probes import few_live_rows, random_points, whole_number_probes
from study.check.least_squares.trials import Trial, run_probes, trials_on
from study.fit.problem import Problem
from study.results.agreement import Check, CheckedImplementation, Quantity, SideBySide, Status

SHOWN = ("random point 1", "the optimum")


def bit_for_bit(subjects: list[Subject]) -> list[Check]:
    checks = []
    largest = whole_number_probes()[-3:]  # JAX compiles anew for every shape
    for about, trial in _trials(subjects, largest):
        row = _row(about, trial, "whole numbers, {} × {}".format(*trial.probe.shape))
        if not row.fault and row.same_bits:  # rounding is no excuse, so even a zero is sharp
            row = replace(row, status=Status.PASS)
        elif not row.fault and not about.users:
            row = replace(row, status=Status.FAIL, fault="its bits differ where nothing rounds")
        checks.append(row)
    return checks


def within_bound(
    subjects: list[Subject], problem: Problem, waypoints: dict[str, np.ndarray]
) -> tuple[list[Check], list[SideBySide]]:
    random, start = random_points(problem.typical_weights), np.zeros(len(problem.columns))
    points = {"the start": start, **random, **waypoints, "the optimum": problem.closed_form}
    args = problem.design(), problem.y
    probes = [Probe(problem.name, args, points, known=problem.moments.design)]
    if len(problem.y) > 8 * LIVE_ROWS:
        probes.append(few_live_rows(Probe(problem.name, args, random)))
    checks, shown = [], dict[str, SideBySide]()
    for about, trial in _trials(subjects, probes):
        checks.append(_row(about, trial, problem.name))
        double = trial.probe.dtype == np.float64
        if double and trial.quantity is Quantity.GRADIENT and trial.point.name in SHOWN:
            exact = trial.true.tolist()
            row = shown.setdefault(trial.point.name, SideBySide(trial.point.name, exact, {}, {}))
            row.received[about.name] = trial.received.tolist()
            if trial.loss != HALF_MEAN:
                row.exact_of_own_loss[about.name] = exact
    return checks, list(shown.values())


def verdict_on(
    subject: Subject, checks: list[Check], probes: list[Probe]
) -> tuple[CheckedImplementation, list[str]]:
    """And its failures. A user's code, and any of ours that failed, meets all of `probes` too."""
    about, failures, account = subject.method.about, [], ""
    own, probed = [row for row in checks if row.method == about.name], []
    on = {row.data: conclude([each for each in own if each.data == row.data]) for row in own}
    unproved = [data for data, status in on.items() if status is Status.INCONCLUSIVE]
    if about.users or conclude(own) is Status.FAIL:
        trials, _ = run_probes(*subject, probes)
        probed = [_row(about, trial, _with_shape(trial)) for trial in trials]
        if failed := {trial.quantity for trial in trials if trial.fails}:
            wrong = Quantity.GRADIENT if Quantity.GRADIENT in failed else Quantity.LOSS
            verdict = judge([trial for trial in trials if trial.quantity is wrong])
            account = str(verdict.adding(*about.notes))
            headline = f"The {wrong} of {about.name} is wrong: {verdict.mistake}."
            failures.append(f"{headline} {verdict.lines[0]}")
    status = conclude(own + probed)
    if status is Status.FAIL:
        failures.append(_first_failure(own + probed))  # after the diagnosis, which is plainer
    elif unproved:
        status, places = Status.INCONCLUSIVE, ", ".join(unproved)
        failures.append(f"{about.name} is unproved on {places}: no check was sharp enough.")
    notes, formula = list(about.notes), subject.loss.formula
    row = CheckedImplementation(
        about.name, about.source, notes, account, formula, status, unproved, probed
    )
    return row, failures


def conclude(checks: list[Check]) -> Status:
    """One failure fails, and only a sharp check of the gradient passes."""
    if any(row.status is Status.FAIL for row in checks):
        return Status.FAIL
    passed = (row.quantity for row in checks if row.status is Status.PASS)
    return Status.PASS if Quantity.GRADIENT in passed else Status.INCONCLUSIVE


def _first_failure(checks: list[Check]) -> str:
    first = next(row for row in checks if row.status is Status.FAIL)
    tally = Counter(row.status for row in checks if row.quantity is first.quantity)
    wrong, sharp = tally[Status.FAIL], tally[Status.FAIL] + tally[Status.PASS]
    return (
        f"The {first.quantity} of {first.method} fails {wrong} of {sharp} checks. The first is on "
        f"{first.data}, at {first.point}: {first.fault}."
    )


def _with_shape(trial: Trial) -> str:
    return "{} ({:,} × {:,})".format(trial.probe.name, *trial.probe.shape)


def _trials(subjects: list[Subject], probes: list[Probe]) -> Iterator[tuple[About, Trial]]:
    for probe in (each for p in probes for dtype in DTYPES for each in p.rounded_to(dtype)):
        for method, loss in subjects:
            # A user's code is not obliged to work in single precision too.
            if probe.dtype == np.float64 or not method.about.users:
                yield from ((method.about, trial) for trial in trials_on(method, loss, probe))


def _row(about: About, trial: Trial, data: str) -> Check:
    where = about.name, data, trial.point.name, trial.quantity, str(trial.probe.dtype)
    shares = (float(f"{share:.3g}") for share in (trial.share_of_bound, trial.resolution()))
    return Check(*where, trial.status, trial.complaint, trial.same_bits, *shares)
