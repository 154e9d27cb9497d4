"""What an analyst wants to know of a fit: the coefficients, and whether they predict."""

import math

from markupsafe import Markup

from study.report.markdown import table
from study.report.words import count, number
from study.results.datasets import Dataset, Validation

FEW_ROWS = 30  # held out
FEW_DOMINANT = 0.03  # of the rows; with normal errors, half of the squares are in 12% of them
LITTLE_GAIN = 0.95  # of the error of guessing the mean


def headline(dataset: Dataset) -> str:
    held = dataset.validation
    if dataset.r2 is None:
        return f"There is nothing to predict: {dataset.target} never changes."
    if dataset.rows <= len(dataset.columns):
        return "This fit is of no use: with a coefficient for each row, it would match any data."
    if dataset.is_exact:
        return f"The features reproduce {dataset.target} exactly."
    if held is None:
        return "This fit is untested."
    if held.rmse >= held.rmse_of_the_mean:
        return "This fit is of no use for predicting."
    if held.rmse > LITTLE_GAIN * held.rmse_of_the_mean or (held.r2 is not None and held.r2 <= 0):
        return "This fit is of little use for predicting."
    gain = math.floor(100 * (1 - held.rmse / held.rmse_of_the_mean))
    return f"This fit cuts the error of a plain guess by {gain}%."


def score(dataset: Dataset) -> str:
    if dataset.is_exact:
        return (
            f"All that is left on its {dataset.rows:,} rows is rounding. So {dataset.target} may "
            "have been worked out from them, as a total is from its parts; if you meant to predict "
            "it, leave those out with --features."
        ) + ("" if dataset.validation else " There are too few rows to hold any out.")
    if dataset.r2 is None and dataset.validation:
        return ""
    if (held := dataset.validation) is None:
        return (
            "There are too few rows to hold any out. On the rows that it was fitted to, which "
            f"flatter it, it misses by {number(math.sqrt(dataset.mse))} (root mean square)."
        )
    explained = "" if held.r2 is None else f"R² is {r2(held.r2)} and "
    return (
        f"On {held.held_out_rows:,} rows held out of the fitting, {explained}it misses "
        f"{dataset.target} by {number(held.rmse)} (root mean square), where always guessing the "
        f"mean misses by {number(held.rmse_of_the_mean)}.{_fragile(held)}"
    )


def _fragile(held: Validation) -> str:
    if held.held_out_rows < FEW_ROWS:
        return " That score rests on a few rows, and others could give quite another."
    if held.rmse_of_the_mean and held.dominant_rows <= FEW_DOMINANT * held.held_out_rows:
        return (
            " That score rests on a few rows: half of one of those two squared errors comes "
            f"from {count(held.dominant_rows, 'row')}. Look for outliers."
        )
    return ""


def r2(value: float | None) -> str:
    """With digits enough to tell 0.99999 from 1."""
    if value is None or not 0.99 < value < 1:
        return "0" if value is not None and abs(value) < 1e-15 else number(value, 4)
    return number(value, min(1 - math.floor(math.log10(1 - value)), 10))


def coefficients(dataset: Dataset, start: int = 0, stop: int | None = None) -> Markup:
    """Each to the second digit of its standard error, and to no fewer than 3 nor more than 8."""
    rows = []
    for name, w, error in zip(
        dataset.columns, dataset.closed_form, dataset.standard_errors, strict=True
    ):
        digits = 8
        if 0 < abs(w) < math.inf and 0 < error < math.inf:
            digits = math.floor(math.log10(abs(w))) - math.floor(math.log10(error)) + 2
        remark = "could be 0".replace(" ", "\N{NO-BREAK SPACE}") if abs(w) < 2 * error else ""
        rows.append([name, _rounded(w, min(max(digits, 3), 8)), _rounded(error, 2), remark])
    width = 4 if any(row[-1] for row in rows[start:stop]) else 3
    header = ["column", "coefficient", "standard error", ""]
    return table(header[:width], [row[:width] for row in rows[start:stop]])


def _rounded(value: float, digits: int) -> str:
    return number(float(f"{value:.{digits}g}"), digits)


def scores(datasets: list[Dataset]) -> Markup:
    rows = [
        [d.name, number(d.rows), r2(d.r2), number(held.held_out_rows), r2(held.r2)]
        for d in datasets
        if (held := d.validation)
    ]
    return table(["data", "rows", "R² on all", "rows held out", "R² on those"], rows)
