import numpy as np
import pytest

from study.data import builtin
from study.data.problem import Problem
from study.descent.landscape import Landscape, in_original_units, standardise
from study.descent.run import reach_optimum, try_settings
from study.methods import About, Function, LocalMethod, from_module, implementation
from tests.oracle import BASE_Y

HAND = from_module(implementation("by_hand"))


def altered(change):
    gradient = HAND.functions["gradient"].call
    return LocalMethod(
        About(""), {"gradient": Function(lambda w, X, y: change(gradient(w, X, y), w))}
    )


def test_overflow_is_called_divergence_with_the_limit():
    problem = Problem.of(np.array([[100.0], [200], [300]]), BASE_Y)
    outcome = try_settings(HAND, Landscape.raw(problem), np.zeros(2), 0.01, 1000)
    assert outcome.status == "diverged"
    assert "under 4.29e-05" in outcome.reason
    assert problem.closed_form.tolist() == [0.02, 1]


@pytest.mark.parametrize(
    ("share", "status"), [(0.99, "converged"), (1.01, "diverged"), (1e-4, "too slow")]
)
def test_the_forecast_limit_is_the_real_one(share, status):
    landscape = standardise(builtin.worked_example())
    rate = share * landscape.curvature.rate_limit
    assert try_settings(HAND, landscape, np.zeros(3), rate, 2000).status == status


@pytest.mark.parametrize("budget", [0, 1000])
def test_weights_come_back_in_the_original_units(budget):
    problem = Problem.of(np.array([[1.0], [2], [3]]), BASE_Y)
    outcome = reach_optimum(HAND, standardise(problem), budget)
    assert outcome.path.optimiser == ("descent" if budget else "conjugate gradients")
    assert in_original_units(problem, outcome.path.points[-1]) == pytest.approx([2, 1], rel=1e-14)


@pytest.mark.parametrize("budget", [0, 1000])
@pytest.mark.parametrize(
    "change",
    [lambda g, w: -g, lambda g, w: g + 1e-9 * w, lambda g, w: g * np.nan, lambda g, w: 0 * g],
)
def test_a_wrong_gradient_is_never_called_converged(change, budget):
    outcome = reach_optimum(altered(change), standardise(builtin.worked_example()), budget)
    assert outcome.status != "converged"
    assert not outcome.as_promised


def test_a_target_that_the_features_barely_touch_still_converges():
    X, y = np.array([[1.0, 2], [2, 1], [0, 1], [0, 0], [3, 1]]), np.array([3, 4, 2, 9e4, 7])
    assert (
        reach_optimum(HAND, standardise(Problem.of(X, y, intercept=False)), 1000).status
        == "converged"
    )


def test_kappa_is_right_beyond_the_reach_of_float64():
    X = np.array([[1.0, 1], [1, 1 + 2.0**-40]])
    curvature = Landscape.raw(Problem.of(X, np.ones(2), intercept=False)).curvature
    assert curvature.condition == pytest.approx(2.0**84, rel=1e-9)  # trace² / det
