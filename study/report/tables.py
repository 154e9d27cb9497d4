"""The report's tables. Each function yields its header, and then its rows."""

from collections import Counter
from collections.abc import Callable, Iterator

from markupsafe import Markup

from study.report.findings import failed, label
from study.report.markdown import escape, marked, table
from study.report.words import listed, number
from study.results.agreement import Check, Float32Default, Quantity, SideBySide, Status
from study.results.datasets import Dataset
from study.results.descent import Ending, Optimiser, Recipe, Run
from study.results.faults import Faults
from study.results.run import Results

SHOWN_COLUMNS = 6
Rows = Iterator[list]


def _table(rows: Callable[..., Rows]) -> Callable[..., Markup]:
    return lambda *data: table(next(found := rows(*data)), found)


def _name(results: Results, name: str) -> str:
    text = label(results, name)
    return text if text == name else Markup(f"**{escape(text)}**")


@_table
def side_by_side(results: Results, gradients: SideBySide) -> Rows:
    """The entry that is furthest off, with the digits above one another."""
    exact = {n: gradients.exact_of_own_loss.get(n, gradients.exact) for n in gradients.received}

    def gap(j: int) -> float:
        worst = max(abs(values[j] - exact[n][j]) for n, values in gradients.received.items())
        return worst / (abs(gradients.exact[j]) or 1)

    j = max(range(len(gradients.exact)), key=gap)
    yield ["", f"slope for {results.datasets[0].columns[j]}"]
    yield ["exact", marked(gradients.exact[j], gradients.exact[j])]
    for name, values in gradients.received.items():
        if name in gradients.exact_of_own_loss:
            yield [f"exact, for the loss of {name}", marked(exact[name][j], exact[name][j])]
        yield [_name(results, name), marked(values[j], exact[name][j])]


@_table
def verdicts(results: Results) -> Rows:
    def wrong(checks: list[Check], quantity: Quantity) -> str:
        tally = Counter(check.status for check in checks if check.quantity is quantity)
        bad, sharp = tally[Status.FAIL], tally[Status.FAIL] + tally[Status.PASS]
        return Markup(f"**{bad} of {sharp}**") if bad else f"0 of {sharp}" if sharp else "–"

    yield ["", "verdict", "wrong gradients", "wrong losses"]
    for each in results.implementations:
        own = [check for check in results.bit_checks + results.checks if check.method == each.name]
        counts = [wrong(own + each.probe_checks, q) for q in (Quantity.GRADIENT, Quantity.LOSS)]
        verdict = each.status.upper()
        yield [
            each.name,
            verdict if each.status is Status.PASS else Markup(f"**{verdict}**"),
            *counts,
        ]


@_table
def forecasts(results: Results) -> Rows:
    yield ["data", "κ", "rate", "steps forecast", "steps taken"]
    for dataset in results.datasets:
        told, runs = dataset.convergence.forecast, dataset.convergence.runs
        right = [run.six_digits_at for run in runs if run.method not in failed(results)]
        taken = listed("never" if n is None else number(n) for n in right)
        observed = taken if taken and runs[0].optimiser is Optimiser.DESCENT else "–"
        values = told.condition, told.rate, told.steps_to_six_digits
        yield [dataset.name, *map(number, values), observed]


@_table
def digits_reached(results: Results) -> Rows:
    def cell(run: Run) -> str:
        return (
            f"{run.digits:.1f}" if run.status is Ending.CONVERGED else Markup(f"**{run.status}**")
        )

    yield ["data", *(_name(results, run.method) for run in results.datasets[0].convergence.runs)]
    yield from ([d.name, *map(cell, d.convergence.runs)] for d in results.datasets)


@_table
def recipe(results: Results, tried: Recipe, columns: list[str]) -> Rows:
    shown = min(len(tried.closed_form), SHOWN_COLUMNS)
    yield ["", *columns[:shown]]
    yield ["best fit", *(number(w, 4) for w in tried.closed_form[:shown])]
    for run in tried.runs:
        yield [_name(results, run.method), *(number(w, 4) for w in run.w[:shown])]


def solvers(datasets: list[Dataset]) -> Markup:
    rows = [[d.name, *(f"{digits:.1f}" for digits in d.solver_digits.values())] for d in datasets]
    return table(["data", *datasets[0].solver_digits], rows)


@_table
def scores(faults: Faults) -> Rows:
    wrong = [row for row in faults.other_losses if row.due != "PASS"]
    right = [row for row in faults.other_losses if row.due == "PASS"]
    yield ["checker", "planted mistakes caught", "mutants caught", "right gradients rejected"]
    for checker in faults.checkers:
        caught = [fault.caught_by[checker] for fault in faults.planted]
        caught += [not row.accepted_by[checker] for row in wrong]
        rejected = [bool(rewriting.rejected_at[checker]) for rewriting in faults.rewritings]
        rejected += [not row.accepted_by[checker] for row in right]
        tallies = caught, [mutant.caught_by[checker] for mutant in faults.mutants], rejected
        yield [checker, *(f"{sum(tally)} of {len(tally)}" for tally in tallies)]


@_table
def planted(faults: Faults) -> Rows:
    yield ["mistake", *faults.checkers, "diagnosis"]
    for fault in faults.planted:
        cells = ["caught" if yes else Markup("**missed**") for yes in fault.caught_by.values()]
        yield [fault.name, *cells, fault.diagnosis or "–"]


@_table
def other_losses(faults: Faults) -> Rows:
    ours, *peers = faults.checkers
    yield ["gradient", ours, *peers]
    for row in faults.other_losses:
        right = row.due == "PASS"
        words = {right: "accepted" if right else "caught"}
        words[not right] = Markup("**rejected**" if right else "**missed**")
        name = f"{row.name} (right)" if right else row.name
        yield [name, row.verdict, *(words[row.accepted_by[peer]] for peer in peers)]


def rewritings(faults: Faults) -> Markup:
    def cell(rejected: int | None) -> str:
        if rejected is None:
            return "float64 only"
        return Markup(f"**rejected at {rejected}**") if rejected else "accepted"

    rows = [[each.name, *map(cell, each.rejected_at.values())] for each in faults.rewritings]
    return table(["right gradient", *faults.checkers], rows)


def sensitivity(faults: Faults) -> Markup:
    def cell(error: float | None) -> str:
        return f"{error:.0e}".replace("e-0", "e-") if error else "misses a factor of 2"

    rows = [[each.data, *map(cell, each.smallest_error.values())] for each in faults.sensitivity]
    return table(["inputs", *faults.checkers], rows)


@_table
def float32(rows: list[Float32Default]) -> Rows:
    yield ["", "error at its defaults", "error as used here", "diagnosis at its defaults"]
    for row in rows:
        here = "the same call" if row.error_here is None else number(row.error_here, 2)
        yield [row.method, number(row.error_at_defaults, 2), here, row.diagnosis or "rounding"]
