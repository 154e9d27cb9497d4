"""The report's tables."""

from collections import Counter

from markupsafe import Markup

from study.report.markdown import marked, table
from study.report.words import duration, listed, megabytes, number, shape, times
from study.results import (
    Check,
    Cost,
    Dataset,
    Faults,
    Float32Default,
    Race,
    Recipe,
    Results,
    SideBySide,
)

YES_NO = {True: "caught", False: Markup("**missed**")}


def side_by_side(dataset: Dataset, gradients: SideBySide) -> Markup:
    """One row for each value, so that the digits stand above one another."""
    rows = []
    for j, column in enumerate(dataset.columns[:12]):
        exact = gradients.exact[j]
        rows.append([column, "exact", marked(exact, exact)])
        rows += [
            ["", name, marked(values[j], exact)] for name, values in gradients.received.items()
        ]
    return table(["weight", "from", "gradient"], rows)


def check_summary(results: Results) -> Markup:
    def row(name: str) -> list[str]:
        bits = [check.same_bits for check in results.bit_checks if check.method == name]
        tally = Counter(check.status for check in results.checks if check.method == name)
        return [
            name,
            f"{sum(bits)} of {len(bits)}",
            *(str(tally[s]) for s in ("pass", "inconclusive", "fail")),
        ]

    header = ["", "exact where nothing rounds", "pass", "inconclusive", "fail"]
    return table(header, [row(each.name) for each in results.implementations])


def every_point(checks: list[Check]) -> Markup:
    methods = list(dict.fromkeys(check.method for check in checks))
    rows: dict[tuple, dict[str, str]] = {}
    for c in (check for check in checks if check.quantity == "gradient"):
        cell = {"pass": f"{number(100 * c.share_of_bound, 2)}%", "fail": Markup("**fail**")}.get(
            c.status, c.status
        )
        rows.setdefault((c.data, c.dtype, c.point), {})[c.method] = cell
    return table(
        ["data", "dtype", "point", *methods],
        [[*key, *(row.get(m, "–") for m in methods)] for key, row in rows.items()],
    )


def forecasts(datasets: list[Dataset]) -> Markup:
    def row(dataset: Dataset) -> list[str]:
        forecast, runs = dataset.convergence.forecast, dataset.convergence.runs
        taken = listed(
            "never" if run.six_digits_at is None else number(run.six_digits_at) for run in runs
        )
        observed = taken if runs[0].optimiser == "descent" else "–"
        values = (
            forecast.condition,
            forecast.rate_limit,
            forecast.rate,
            forecast.steps_to_six_digits,
        )
        return [dataset.name, *map(number, values), observed]

    return table(
        ["data", "κ", "rate's limit", "rate", "steps to six digits: forecast", "taken"],
        map(row, datasets),
    )


def digits_reached(datasets: list[Dataset]) -> Markup:
    def row(dataset: Dataset) -> list[str]:
        runs = dataset.convergence.runs
        digits = [
            f"{run.digits:.1f}" + f" ({run.status})" * (run.status != "converged") for run in runs
        ]
        return [dataset.name, runs[0].optimiser, *digits]

    return table(
        ["data", "optimiser", *(run.method for run in datasets[0].convergence.runs)],
        map(row, datasets),
    )


def every_run(datasets: list[Dataset]) -> Markup:
    rows = [
        [d.name, r.method, number(r.steps[-1]), f"{r.status}: {r.reason}"]
        for d in datasets
        for r in d.convergence.runs
    ]
    return table(["data", "", "steps", "ending"], rows)


def recipe(tried: Recipe, columns: list[str]) -> Markup:
    shown = min(len(tried.closed_form), 6)
    rows = [["closed form", *(number(w, 8) for w in tried.closed_form[:shown])]]
    rows += [[run.method, *(number(w, 8) for w in run.w[:shown])] for run in tried.runs]
    return table(["", *columns[:shown]], rows)


def coefficients(dataset: Dataset) -> Markup:
    return table(
        ["column", "coefficient"],
        [[name, repr(w)] for name, w in zip(dataset.columns, dataset.closed_form, strict=True)],
    )


def prediction(datasets: list[Dataset]) -> Markup:
    def row(d: Dataset) -> list[str]:
        held = d.validation
        held_out = (
            [number(held.held_out_rows), number(held.mse, 4), number(held.r2, 4)]
            if held
            else ["–"] * 3
        )
        return [d.name, number(d.rows), number(d.mse, 4), number(d.r2, 8), *held_out]

    return table(
        ["data", "rows", "MSE", "R²", "rows held out", "MSE there", "R² there"], map(row, datasets)
    )


def solvers(datasets: list[Dataset]) -> Markup:
    rows = [[d.name, *(f"{digits:.1f}" for digits in d.solver_digits.values())] for d in datasets]
    return table(["data", *datasets[0].solver_digits], rows)


def planted(faults: Faults) -> Markup:
    rows = [
        [f.name, *(YES_NO[f.caught_by[c]] for c in faults.checkers), f.diagnosis or "–"]
        for f in faults.planted
    ]
    return table(["fault", *faults.checkers, "diagnosis"], rows)


def rewritings(faults: Faults) -> Markup:
    def cell(rejected: int | None) -> str:
        return (
            "float64 only"
            if rejected is None
            else Markup(f"**rejected at {rejected}**")
            if rejected
            else "accepted"
        )

    rows = [[r.name, *(cell(r.rejected_at[c]) for c in faults.checkers)] for r in faults.rewritings]
    return table(["right gradient", *faults.checkers], rows)


def sensitivity(faults: Faults) -> Markup:
    rows = [
        [
            s.data,
            *(
                f"{e:.0e}".replace("e-0", "e-")
                if (e := s.smallest_error[c])
                else "misses a factor of 2"
                for c in faults.checkers
            ),
        ]
        for s in faults.sensitivity
    ]
    return table(["probe", *faults.checkers], rows)


def float32(rows: list[Float32Default]) -> Markup:
    cells = [
        [
            r.method,
            number(r.error_at_defaults, 2),
            number(r.error_here, 2),
            r.diagnosis or "rounding",
        ]
        for r in rows
    ]
    return table(
        ["", "error at its defaults", "error as used here", "diagnosis at its defaults"], cells
    )


def standings(cost: Cost) -> Markup:
    def leaders(labels: list[str]) -> str:
        return f"tie: {listed(labels)}" if len(labels) > 1 else listed(labels) or "–"

    rows = [
        [
            shape(s.shape),
            leaders(s.fastest),
            leaders(s.fastest_autodiff),
            times(s.tuned_beats_autodiff),
            times(s.tuned_beats_plain),
            number(s.tuned_in_reads),
        ]
        for s in cost.standings
    ]
    return table(
        [
            "shape",
            "quickest",
            "quickest autodiff",
            "tuned against autodiff",
            "against NumPy",
            "in reads of X",
        ],
        rows,
    )


def timings(cost: Cost) -> Markup:
    rows = [
        [
            shape(t.shape),
            t.label,
            duration(t.call.median) if t.call else f"{t.status}: {t.reason}",
            f"{duration(t.call.low)} to {duration(t.call.high)}" if t.call else "–",
            duration(t.first_call),
            times(t.multiple_of_loss),
            megabytes(t.peak_bytes),
            duration(t.conversion),
        ]
        for t in cost.timings
    ]
    return table(
        ["shape", "", "a call", "spread", "first call", "× the loss", "peak memory", "conversion"],
        rows,
    )


def break_even(cost: Cost) -> Markup:
    cells = {
        (row.label, row.shape): "tie" if row.tie else number(row.calls) if row.calls else "never"
        for row in cost.break_even
    }
    labels = list(dict.fromkeys(row.label for row in cost.break_even))
    rows = [
        [shape(s.shape), *(cells.get((label, s.shape), "–") for label in labels)]
        for s in cost.standings
    ]
    return table(["shape", *labels], rows)


def race(run: Race) -> Markup:
    ranked = sorted(run.finishes, key=lambda finish: finish.seconds or float("inf"))
    rows = [
        [
            f.label,
            "direct" if f.kind == "direct" else "descent",
            f.reason or duration(f.seconds),
            number(f.digits),
        ]
        for f in ranked
    ]
    return table(["", "by", "time", "digits"], rows)


def fits(cost: Cost) -> Markup:
    rows = [
        [
            shape(f.shape),
            duration(f.exact.median),
            duration(f.scikit_learn.median),
            times(f.scikit_learn.median / f.exact.median),
        ]
        for f in cost.fits
    ]
    return table(["shape", "exact fit", "scikit-learn", "speed-up"], rows)
