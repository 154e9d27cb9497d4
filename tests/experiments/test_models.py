"""Ridge, logistic, softmax and the network: proved, descended, and caught when wrong."""

from importlib import import_module

import jax
import numpy as np
import pytest
from scipy.special import j0
from sklearn.linear_model import LogisticRegression, Ridge

from study.experiments import models
from study.experiments.models import descents, gradients
from study.experiments.models.others import TrialPoint, all_models

MODELS = {model.name: model for model in all_models()}
TWELVE = [(model, way) for model in MODELS.values() for way in model.ways]


def spoil(monkeypatch, way, name, change):
    module = import_module(way.module)
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: change(right(*args)))


def faults_at_the_start(model):
    few_rows = model.X[::16], model.y[::16], model.penalty
    return gradients.check(model, [TrialPoint("start", model.start, few_rows)], ["float64"])[1]


@pytest.fixture(scope="module")
def found(study):
    return {model["name"]: model for model in study.results["models"]}


def test_every_formula_is_proved_and_the_hand_keeps_its_digits(found):
    checks = [check for model in found.values() for check in model["checks"]]
    assert len(checks) == 11 * 3 * 2  # ridge has no saturated point
    assert {check["status"] for check in checks} == {"pass"}
    assert max(check["loss_gap"] for check in checks) < 1e-12
    for check in checks:
        if check["point"] == "start" or (check["point"], check["method"]) == (
            "saturated",
            "By hand",
        ):
            assert check["digits"] >= {"float64": 13, "float32": 5}[check["dtype"]]


@pytest.mark.parametrize("name", ["ridge", "logistic", "softmax"])
def test_all_three_reach_the_optimum_that_scikit_learn_finds(found, name):
    (X, y, penalty), descent = MODELS[name].args, found[name]["descent"]
    solver = Ridge(len(X) * penalty, fit_intercept=False)
    if name != "ridge":
        C = 1 / (len(X) * penalty)
        solver = LogisticRegression(C=C, fit_intercept=False, solver="newton-cg", tol=1e-12)
    theirs = solver.fit(X, y).coef_.T.ravel()
    assert len(descent["runs"]) == 3
    for run in descent["runs"]:
        assert run["digits"] >= 9
        np.testing.assert_allclose(run["w"], theirs, rtol=1e-7)


def test_the_radius_holds_the_optimum():
    ridge, rng = MODELS["ridge"], np.random.default_rng(0)
    flattest = np.linalg.eigh(ridge.X.T @ ridge.X)[1][:, 0]  # where the bound is tightest
    for move in 1e-9 * flattest, rng.normal(size=len(flattest)):
        radius = descents.steepness(ridge, ridge.closed_form(ridge) + move) / ridge.penalty
        assert 1 <= radius / np.linalg.norm(move) < (2 if abs(move).max() < 1e-8 else 200)


@pytest.mark.parametrize("change", [lambda g: g + 1e-8, lambda g: g * np.nan], ids=["off", "NaN"])
def test_a_wrong_gradient_misses_the_optimum_and_cannot_move_it(change):
    model = MODELS["softmax"]
    right = model.ways[0].load().bind(model.args)
    both = {"wrong": lambda w: change(right(w)), "right": right}
    descent = descents.reach(model, model.bend, both, *descents.locate(model, both))
    assert list(descents.faults(descent)) == ["wrong"]


def test_the_networks_descents_part_as_the_hand_does_from_itself(found):
    calm, wild = found["network"]["partings"]
    assert max(max(gaps) for gaps in calm["gaps"].values()) < 1e-13
    steps = list(wild["parted_at"].values())
    assert len(steps) == 3
    assert 50 < min(steps) <= max(steps) < 1.5 * min(steps)


@pytest.mark.parametrize(("model", "way"), TWELVE, ids=[way.module for _, way in TWELVE])
def test_one_part_in_a_billion_is_caught(monkeypatch, model, way):
    spoil(monkeypatch, way, "gradient", lambda g: g * (1 + 1e-9))
    faults = faults_at_the_start(model)
    assert list(faults) == [way.name]
    assert "a constant factor" in faults[way.name]


@pytest.mark.parametrize("way", MODELS["ridge"].ways, ids=lambda way: way.name)
def test_another_loss_with_the_same_gradient_is_caught(monkeypatch, way):
    spoil(monkeypatch, way, "loss", lambda loss: loss + 2.0**-60)
    faults = faults_at_the_start(MODELS["ridge"])
    assert list(faults) == [way.name]
    assert "its loss is not the others'" in faults[way.name]


@pytest.mark.parametrize(
    ("model", "way", "name", "change", "fault"),
    [
        ("ridge", 0, "gradient", lambda g: g[:, None], "returned shape (11, 1), not (11,)"),
        ("logistic", 1, "gradient", lambda g: g.no_such, "AttributeError"),
        ("softmax", 0, "loss", j0, "can't be checked"),
        ("network", 2, "gradient", lambda g: None, "returned NoneType"),
    ],
)
def test_code_that_cannot_be_run_fails_by_name(monkeypatch, model, way, name, change, fault):
    way = MODELS[model].ways[way]
    spoil(monkeypatch, way, name, change)
    (failure,) = models.failures([models.study(MODELS[model])])
    assert failure.startswith(f"{way.name} fails on the {model} model")
    assert fault in failure


@pytest.mark.parametrize("name", ["loss", "gradient"])
def test_an_operation_that_we_do_not_know_costs_only_the_proof(monkeypatch, name):
    model = MODELS["ridge"]
    spoil(monkeypatch, model.ways[1], name, lambda x: x + 0 * jax.lax.bessel_i0e(x))
    spot = TrialPoint("start", model.start, (model.X[::16], model.y[::16], model.penalty))
    rows, faults = gradients.check(model, [spot], ["float64"])
    assert (faults, [row.status for row in rows]) == ({}, ["pass", "inconclusive", "pass"])


def test_every_way_is_timed_at_two_sizes(found):
    for model in found.values():
        assert [list(timing["calls"]) for timing in model["timings"]] == [
            list(model["sources"])
        ] * 2
