"""The sentences that open the report and its sections, each worded from the run."""

import math
from collections import Counter

from study import results as record
from study.report.words import count, listed, number, span
from study.results import Ending, Optimiser, Quantity, Results, Status

GOOD_DIGITS = 6


def same_gradient(results: Results) -> str:
    if wrong := [each.name for each in results.implementations if each.status is Status.FAIL]:
        verb = "fails" if len(wrong) == 1 else "fail"
        return f"No: {listed(wrong)} {verb} against the exact gradient and its rounding bound."
    if blunt := [data for each in results.implementations for data in each.unproved_on]:
        return f"Not proved: nothing failed, but on {listed(blunt)} no check was sharp enough."
    passed = [check for check in results.checks if check.status is Status.PASS]
    other_bits = listed(check.method for check in results.bit_checks if not check.same_bits)
    exception = f" (but for {other_bits})" if other_bits else ""
    return (
        f"Yes: bit for bit where nothing rounds{exception}, and on real data within the proved "
        f"rounding bound of the exact value, in all {len(passed):,} checks sharp enough to count."
    ) + "".join(
        f" {each.name} is held to its own loss, {each.loss}, so its values are a multiple of these."
        for each in results.implementations
        if each.loss != results.implementations[0].loss
    )


def own_losses(runs: list[record.Run]) -> str:
    """The rate and the limit of each run whose loss is not that of the first."""
    return "".join(
        f" {run.method} runs as written, on the loss {run.loss}: its rate is "
        f"{number(run.forecast.rate)}, and its limit {number(run.forecast.rate_limit)}."
        for run in runs
        if run.loss != runs[0].loss
    )


def reaches_closed_form(results: Results) -> str:
    runs = [(dataset.name, run) for dataset in results.datasets for run in dataset.convergence.runs]
    if short := [(name, run) for name, run in runs if run.status is not Ending.CONVERGED]:
        first = "in the first case " if len(short) > 1 else ""
        verdict = "Not in float64" if all(run.as_promised for _, run in short) else "No"
        return (
            f"{verdict}: {listed(run.method for _, run in short)} fell short on "
            f"{listed(name for name, _ in short)}; {first}{short[0][1].reason}."
        )
    where = f" on all {len(results.datasets)} data sets" if len(results.datasets) > 1 else ""
    digits = span(run.digits for _, run in runs)
    sentence = f"Yes: all get there{where}, with {digits} correct digits in the worst coefficient"
    if helped := listed(name for name, run in runs if run.optimiser is not Optimiser.DESCENT):
        sentence += f", though the {helped} data need conjugate gradients"
    return sentence + "."


def agreement(checks: list[record.Check]) -> str:
    tally = Counter(check.status for check in checks)
    passed, failed, blunt = (f"{tally[status]:,}" for status in Status)
    sentence = f"Of {len(checks):,} checks on real data, {passed} pass, {failed} fail and {blunt} "
    sentence += "are inconclusive."
    sharp = [check for check in checks if check.status is Status.PASS]
    same = [c.same_bits for c in sharp if (c.quantity, c.dtype) == (Quantity.GRADIENT, "float64")]
    if not same:
        return sentence
    return (
        f"{sentence} Of the {len(same)} float64 gradients that pass, {sum(same)} are exact to the "
        f"last bit, and no passing value uses more than "
        f"{math.ceil(100 * max(check.share_of_bound for check in sharp))}% of its bound."
    )


def forecasts(results: Results) -> str:
    runs = [run for dataset in results.datasets for run in dataset.convergence.runs]
    runs = [run for run in runs if run.optimiser is Optimiser.DESCENT]
    arrivals = [(run.six_digits_at, run.forecast.steps_to_six_digits) for run in runs]
    gaps = [abs(taken - forecast) for taken, forecast in arrivals if taken is not None]
    conditions = [dataset.convergence.forecast.condition for dataset in results.datasets]
    low, high = number(min(conditions)), number(max(conditions))
    extent = f"is {low}" if low == high else f"runs from {low} to {high}"
    sentence = f"After standardising, κ {extent}"
    if not gaps:
        return f"{sentence}, and no run of plain descent reached six digits."
    accuracy = f"to within {count(max(gaps), 'step')}" if max(gaps) else "to the step"
    astray = listed(run.method for run in runs if run.six_digits_at is None)
    exception = f", except with {astray}" if astray else ""
    return f"{sentence}, and plain descent reaches six digits as forecast, {accuracy}{exception}."


def recipe(tried: record.Recipe) -> str:
    """How the runs ended, once for each different ending."""
    endings: dict[str, list[str]] = {}
    for run in tried.runs:
        verb = "was too slow" if run.status is Ending.TOO_SLOW else run.status
        endings.setdefault(f"{verb}: {run.reason}", []).append(run.method)
    if len(endings) == 1:
        return f"In every implementation it {next(iter(endings))}."
    return " ".join(f"With {listed(methods)} it {ending}." for ending, methods in endings.items())


def solvers(results: Results) -> str:
    found = [(n, solver, d.name) for d in results.datasets for solver, n in d.solver_digits.items()]
    digits, solver, data = min(found)
    if digits == max(found)[0]:
        return f"All get {digits:g} digits right here."
    if digits >= GOOD_DIGITS:
        return f"All get at least {digits:g} digits right here; the weakest is {solver}, on {data}."
    poor = listed(solver for d, solver, _ in found if d < GOOD_DIGITS)
    return (
        f"Not always good: {poor} can get fewer than {GOOD_DIGITS} digits right, and on the "
        f"{data} data {solver} has {digits:g}."
    )


def faults(found: record.Faults) -> str:
    def score(checker: str) -> str:
        caught = sum(fault.caught_by[checker] for fault in found.planted)
        points = [n for rewriting in found.rewritings if (n := rewriting.rejected_at[checker])]
        rejected = "none"
        if points:
            rejected = f"{len(points)}, each at {span(points)} of {found.points} points"
        return f"{checker} catches {caught} and wrongly rejects {rejected}"

    tried = f"{len(found.planted)} planted faults and {len(found.rewritings)} right rewritings"
    return f"Of {tried}, {'; '.join(map(score, found.checkers))}."
