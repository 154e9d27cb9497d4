"""The report's tables. Each function yields its header, and then its rows."""

from collections import Counter
from collections.abc import Callable, Iterator

from markupsafe import Markup

from study import results as record
from study.report.markdown import marked, table
from study.report.words import listed, number
from study.results import Dataset, Ending, Faults, Optimiser, Quantity, Status

ENTRIES_SHOWN = 12

Rows = Iterator[list]


def _table(rows: Callable[..., Rows]) -> Callable[..., Markup]:
    return lambda *data: table(next(found := rows(*data)), found)


@_table
def side_by_side(dataset: Dataset, gradients: record.SideBySide) -> Rows:
    """One row for each value, so that the digits stand above one another."""
    yield ["weight", "from", "gradient"]
    for j, column in enumerate(dataset.columns[:ENTRIES_SHOWN]):
        yield [column, "exact", marked(gradients.exact[j], gradients.exact[j])]
        for name, values in gradients.received.items():
            exact = gradients.exact_of_own_loss.get(name, gradients.exact)[j]
            if name in gradients.exact_of_own_loss:
                yield ["", f"exact, for the loss of {name}", marked(exact, exact)]
            yield ["", name, marked(values[j], exact)]


@_table
def check_summary(results: record.Results) -> Rows:
    statuses = Status.PASS, Status.INCONCLUSIVE, Status.FAIL
    yield ["", "exact where nothing rounds", *statuses]
    for each in results.implementations:
        bits = [check.same_bits for check in results.bit_checks if check.method == each.name]
        tally = Counter(check.status for check in results.checks if check.method == each.name)
        yield [each.name, f"{sum(bits)} of {len(bits)}", *(tally[status] for status in statuses)]


@_table
def every_point(checks: list[record.Check]) -> Rows:
    methods = list(dict.fromkeys(check.method for check in checks))
    rows: dict[tuple, dict[str, str]] = {}
    for c in (check for check in checks if check.quantity is Quantity.GRADIENT):
        cell = Markup("**fail**") if c.status is Status.FAIL else str(c.status)
        if c.status is Status.PASS:
            cell = f"{number(100 * c.share_of_bound, 2)}%"
        rows.setdefault((c.data, c.dtype, c.point), {})[c.method] = cell
    yield ["data", "dtype", "point", *methods]
    yield from ([*key, *(row.get(m, "–") for m in methods)] for key, row in rows.items())


@_table
def forecasts(datasets: list[Dataset]) -> Rows:
    yield ["data", "κ", "rate's limit", "rate", "steps to six digits: forecast", "taken"]
    for dataset in datasets:
        told, runs = dataset.convergence.forecast, dataset.convergence.runs
        taken = listed("never" if (n := r.six_digits_at) is None else number(n) for r in runs)
        observed = taken if runs[0].optimiser is Optimiser.DESCENT else "–"
        values = told.condition, told.rate_limit, told.rate, told.steps_to_six_digits
        yield [dataset.name, *map(number, values), observed]


@_table
def digits_reached(datasets: list[Dataset]) -> Rows:
    def cell(run: record.Run) -> str:
        return f"{run.digits:.1f}" + ("" if run.status is Ending.CONVERGED else f" ({run.status})")

    yield ["data", "optimiser", *(run.method for run in datasets[0].convergence.runs)]
    for d in datasets:
        yield [d.name, d.convergence.runs[0].optimiser, *map(cell, d.convergence.runs)]


@_table
def every_run(datasets: list[Dataset]) -> Rows:
    yield ["data", "", "steps", "ending"]
    for dataset in datasets:
        for run in dataset.convergence.runs:
            yield [dataset.name, run.method, number(run.steps[-1]), f"{run.status}: {run.reason}"]


@_table
def recipe(tried: record.Recipe, columns: list[str]) -> Rows:
    shown = min(len(tried.closed_form), 6)
    yield ["", *columns[:shown]]
    yield ["closed form", *(number(w, 8) for w in tried.closed_form[:shown])]
    yield from ([run.method, *(number(w, 8) for w in run.w[:shown])] for run in tried.runs)


def coefficients(dataset: Dataset) -> Markup:
    return table(["column", "coefficient"], zip(dataset.columns, dataset.closed_form, strict=True))


@_table
def prediction(datasets: list[Dataset]) -> Rows:
    yield ["data", "rows", "MSE", "R²", "rows held out", "MSE there", "R² there"]
    for d in datasets:
        held_out = ["–"] * 3
        if held := d.validation:
            held_out = [number(held.held_out_rows), number(held.mse, 4), number(held.r2, 4)]
        yield [d.name, number(d.rows), number(d.mse, 4), number(d.r2, 8), *held_out]


def solvers(datasets: list[Dataset]) -> Markup:
    rows = [[d.name, *(f"{digits:.1f}" for digits in d.solver_digits.values())] for d in datasets]
    return table(["data", *datasets[0].solver_digits], rows)


@_table
def planted(faults: Faults) -> Rows:
    yield ["fault", *faults.checkers, "diagnosis"]
    for fault in faults.planted:
        cells = ["caught" if yes else Markup("**missed**") for yes in fault.caught_by.values()]
        yield [fault.name, *cells, fault.diagnosis or "–"]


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
    return table(["probe", *faults.checkers], rows)


@_table
def float32(rows: list[record.Float32Default]) -> Rows:
    yield ["", "error at its defaults", "error as used here", "diagnosis at its defaults"]
    for row in rows:
        here = "the same call" if row.error_here is None else number(row.error_here, 2)
        yield [row.method, number(row.error_at_defaults, 2), here, row.diagnosis or "rounding"]
