"""Public files as others saved them. They are not part of the project, and may be absent."""

import re

import numpy as np
import pytest

from study import LinearRegression
from study.errors import BadInput
from study.experiments.prediction import fit_on_all_rows
from study.fit.problem import Problem
from study.fit.tables.reader import ReadOptions
from study.fit.tables.table import load
from tests import oracle

# The digits of NIST's certified values that survive rounding the data to float64.
NIST = {
    "Norris": 14.1,
    "NoInt1": 14.7,
    "Longley": 14.6,
    "Wampler1": 15,
    "Wampler2": 13.2,
    "Wampler5": 15,
    "Filip": 7.7,
}


def read_nist(folder, name):
    """X, y, whether there is an intercept, and the certified weights and standard errors."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    certified = np.array(
        [line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+ ", line)], float
    )
    data, intercept = np.loadtxt(lines[60:]), name != "NoInt1"
    y, X = data[:, 0], data[:, 1:]
    if X.shape[1] == 1 and intercept:  # Filip's digits turn on how its powers are rounded
        X = np.vander(X[:, 0], len(certified), increasing=True)[:, 1:]
    return X, y, intercept, *certified.T


def nist(folder, name, solver):
    X, y, intercept, certified, _ = read_nist(folder, name)
    model = LinearRegression(solver, intercept).fit(X, y)
    w = np.r_[[model.intercept_] * intercept, model.coef_]
    design = np.column_stack([np.ones(len(y))] * intercept + [X])
    return -np.log10(max(1e-15, np.max(np.abs(w / certified - 1)))), w, (design, y)


@pytest.mark.parametrize("name", NIST)
def test_exact_solver_on_nist(outside_data, name):
    digits, w, data = nist(outside_data, name, "exact")
    assert w.tolist() == oracle.closed_form(*data).tolist()
    assert round(digits, 1) >= NIST[name]


@pytest.mark.parametrize("name", NIST)
def test_standard_errors_on_nist(outside_data, name):
    X, y, intercept, weights, certified = read_nist(outside_data, name)
    found = np.roll(Problem.of(X, y, intercept=intercept).standard_errors, int(intercept))
    if certified.any():  # rounding Filip's powers to float64 moves them in the eighth digit
        assert found == pytest.approx(certified, rel=1e-7 if name == "Filip" else 1e-13, abs=0)
    else:
        assert np.all(found < 1e-13 * np.abs(weights))


@pytest.mark.parametrize("solver", ["by_hand", "jax", "torch"])
@pytest.mark.parametrize("name", NIST)
def test_gradient_solvers_on_nist(outside_data, name, solver):
    assert nist(outside_data, name, solver)[0] >= 6


@pytest.mark.parametrize(
    ("file", "target", "features", "encoding", "shape", "r2"),
    [
        ("winequality-red.csv", "quality", None, None, (1599, 11), 0.36055170),
        ("Auto.data", "mpg", None, None, (392, 7), 0.82147808),
        ("penguins.csv", "body_mass_g", None, None, (342, 4), 0.77314426),
        ("daily_demand_orders.csv", None, None, None, (60, 12), 1),
        ("ENB2012_data.xlsx", "Y1", "X1,X2,X3,X4,X5,X6,X7,X8", None, (768, 7), 0.91620216),
        ("sweets-temp.csv", "アイスクリーム", None, "cp932", (120, 18), 0.98506365),
        ("jma-data.csv", "12", "2,5,8", "cp932", (232, 3), 0.74550029),
    ],
)
def test_tables(outside_data, file, target, features, encoding, shape, r2):
    problem = load(outside_data / "tables" / file, target, features, options=ReadOptions(encoding))
    assert problem.features.shape == shape
    assert fit_on_all_rows(problem)[1] == pytest.approx(r2, abs=5e-9)


@pytest.mark.parametrize(
    ("file", "message"),
    [("sweets-temp.csv", "--encoding"), ("algerian_forest_fires.csv", "Line 127")],
)
def test_tables_that_are_refused(outside_data, file, message):
    with pytest.raises(BadInput, match=message):
        load(outside_data / "tables" / file)
