import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

from implementations import by_hand
from study import LinearRegression, NotConverged

each_solver = pytest.mark.parametrize("solver", ["exact", "by_hand", "jax", "torch"])
RAMP, FLAG = np.arange(1.0, 6), np.array([0.0, 1, 0, 1, 1])
NOISE = np.random.default_rng(0).normal(size=(50, 4))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@each_solver
def test_scikit_learns_own_checks(solver):
    statuses = {result["status"] for result in check_estimator(LinearRegression(solver))}
    assert "passed" in statuses
    assert "failed" not in statuses


@each_solver
@pytest.mark.parametrize(
    ("columns", "y", "coefficients", "intercept"),
    [
        pytest.param([[1, 2, 3]], [3, 5, 7], [2], 1, id="original units"),
        pytest.param([1e7 * RAMP, FLAG], [4, 10, 6, 12, 13], [1e-7, 5], 3, id="scales far apart"),
        pytest.param(
            [1e200 * RAMP, 1e-200 * FLAG], RAMP + FLAG, [1e-200, 1e200], 0, id="extreme scales"
        ),
        pytest.param([[1, 2, 3], [0, 0, 0]], [3, 5, 7], [2, 0], 1, id="a column of zeros"),
        pytest.param([range(2001, 2011)], range(7, 27, 2), [2], -3995, id="years"),
        pytest.param([1e15 + RAMP], 2 * RAMP, [2], -2e15, id="a huge offset"),
        pytest.param([RAMP, FLAG], 3 * RAMP, [3, 0], 0, id="true zeros"),
        pytest.param([RAMP, FLAG], [0.1] * 5, [0, 0], 0.1, id="a constant target"),
        pytest.param([[7, 7, 7]], [3, 5, 7], [0], 5, id="only a constant"),
        pytest.param([[1, 2], [5, 3], [0, 9]], [3, 5], [2, 0, 0], 1, id="more columns than rows"),
    ],
)
def test_hard_data_comes_out_right(solver, columns, y, coefficients, intercept):
    model = LinearRegression(solver).fit(np.array(columns, float).T, np.array(y, float))
    for found, expected in zip(
        [*model.coef_, model.intercept_], [*coefficients, intercept], strict=True
    ):
        assert found == pytest.approx(expected, rel=1e-13, abs=0 if expected else 1e-13)


def test_true_zeros_are_zero_exactly():
    X = np.random.default_rng(0).integers(-9, 9, (40, 12)).astype(float)
    model = LinearRegression().fit(3 * X, X[:, 0] + 4)
    assert [*model.coef_, model.intercept_] == [1 / 3, *[0] * 11, 4]


@pytest.mark.parametrize("dtype", ["float32", "float64", "Float64", "int64", "object"])
def test_a_frame_gives_the_same_fit_as_its_array(dtype):
    values = np.rint(100 * NOISE)
    frame = pd.DataFrame(values, columns=list("abcy")).astype(dtype)
    model = LinearRegression().fit(frame[["a", "b", "c"]], frame["y"])
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert (
        model.coef_.tolist() == LinearRegression().fit(values[:, :3], values[:, 3]).coef_.tolist()
    )


def test_pipelines_and_cross_validation():
    pipeline = make_pipeline(PolynomialFeatures(2), LinearRegression())
    scores = cross_val_score(pipeline, pd.DataFrame(NOISE[:, :2]), NOISE[:, 0] * NOISE[:, 1], cv=3)
    assert scores == pytest.approx([1, 1, 1], abs=1e-14)


@pytest.mark.parametrize(
    ("X", "y"), [([[1], [2], [3]], [3, np.nan, 7]), ([[1], [np.nan], [3]], [3, 5, 7])]
)
def test_an_array_with_a_missing_cell_is_refused(X, y):
    with pytest.raises(ValueError, match="NaN"):
        LinearRegression().fit(X, y)


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="the limit is 1,000"):
        LinearRegression().fit(np.ones((2, 1001)), np.ones(2))


def test_a_solver_that_falls_short_leaves_no_fit(monkeypatch):
    model = LinearRegression("by_hand").fit(NOISE[:, :3], NOISE[:, 3])
    right = by_hand.gradient
    monkeypatch.setattr(by_hand, "gradient", lambda w, X, y: right(w, X, y) + 1e-3 * w)
    with pytest.raises(NotConverged, match="fell short"):
        model.fit(NOISE[:, :3], NOISE[:, 3])
    assert not hasattr(model, "coef_")


def test_no_framework_is_imported_unasked():
    script = """
import sys, study
for solver in ("exact", "by_hand"):
    study.LinearRegression(solver).fit([[1], [2], [3]], [3, 5, 7])
assert not {"jax", "torch", "numba"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("release", ["0becd1b", "bd6c05a", "1d2b9fb"])
def test_a_pickle_of_an_earlier_release_loads_and_predicts(release):
    model = pickle.loads((Path(__file__).parent / "pickles" / f"{release}.pickle").read_bytes())
    assert type(model) is LinearRegression
    assert model.set_aside_ == {"twice": "reproduced by area"}
    assert model.predict(pd.DataFrame({"area": [7], "rooms": [1], "twice": [14]})) == [15]


def test_a_pickle_names_only_the_public_class():
    stored = pickle.dumps(LinearRegression().fit(NOISE[:, :3], NOISE[:, 3]), protocol=0)
    assert stored.count(b"study") == 1 and b"cstudy\nLinearRegression\n" in stored
