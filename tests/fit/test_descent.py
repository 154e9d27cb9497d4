import numpy as np
import pytest

from implementations.by_hand import gradient
from study.check.gradients.least_squares.method import LocalMethod
from study.fit import builtin
from study.fit.descent.landscape import Landscape, in_original_units, standardise
from study.fit.descent.optimisers import gradient_descent
from study.fit.descent.quadratic import reach_optimum, try_settings
from study.fit.descent.trajectory import follow
from study.fit.problem import Problem
from study.fit.ways import BY_HAND
from study.results.descent import Optimiser
from tests.oracle import BASE_Y

HAND = BY_HAND.load()


def altered(change):
    return LocalMethod.of(lambda w, X, y: change(gradient(w, X, y), w))


def test_overflow_is_called_divergence_with_the_limit():
    problem = Problem.of(np.array([[100.0], [200], [300]]), BASE_Y)
    outcome = try_settings(HAND, Landscape.raw(problem), np.zeros(2), 0.01, 1000)
    assert outcome.ending == "diverged"
    assert "under 4.29e-5" in outcome.reason
    assert problem.closed_form.tolist() == [0.02, 1]


@pytest.mark.parametrize(
    ("share", "status"), [(0.99, "converged"), (1.01, "diverged"), (1e-4, "too slow")]
)
def test_the_forecast_limit_is_the_real_one(share, status):
    landscape = standardise(builtin.worked_example())
    rate = share * landscape.curvature.rate_limit
    assert try_settings(HAND, landscape, np.zeros(3), rate, 2000).ending == status


@pytest.mark.parametrize("budget", [0, 1000])
def test_weights_come_back_in_the_original_units(budget):
    problem = Problem.of(np.array([[1.0], [2], [3]]), BASE_Y)
    outcome = reach_optimum(HAND, standardise(problem), budget)
    assert outcome.trajectory.optimiser == ("descent" if budget else "conjugate gradients")
    assert in_original_units(problem, outcome.trajectory.points[-1]) == pytest.approx(
        [2, 1], rel=1e-14
    )


@pytest.mark.parametrize("budget", [0, 1000])
@pytest.mark.parametrize(
    "change",
    [lambda g, w: -g, lambda g, w: g + 1e-9 * w, lambda g, w: g * np.nan, lambda g, w: 0 * g],
)
def test_a_wrong_gradient_is_never_called_converged(change, budget):
    outcome = reach_optimum(altered(change), standardise(builtin.worked_example()), budget)
    assert outcome.ending != "converged"
    assert not outcome.as_promised


def test_a_target_that_the_features_barely_touch_still_converges():
    X, y = np.array([[1.0, 2], [2, 1], [0, 1], [0, 0], [3, 1]]), np.array([3, 4, 2, 9e4, 7])
    assert (
        reach_optimum(HAND, standardise(Problem.of(X, y, intercept=False)), 1000).ending
        == "converged"
    )


def test_kappa_is_right_beyond_the_reach_of_float64():
    X = np.array([[1.0, 1], [1, 1 + 2.0**-40]])
    curvature = Landscape.raw(Problem.of(X, np.ones(2), intercept=False)).curvature
    assert curvature.condition == pytest.approx(2.0**84, rel=1e-9)  # trace² / det


def test_descent_passes_on_arguments_that_it_knows_nothing_of():
    method = LocalMethod.of(lambda w, centre, stiffness: stiffness * (w - centre))
    centre, start = np.array([1.0, 2]), np.zeros(2)
    iterates = gradient_descent(method.bind((centre, 4.0)), start, 0.125, 30)
    run = follow(Optimiser.DESCENT, start, iterates, lambda w: np.abs(w - centre).max())
    assert (run.six_digits_at, run.ending()) == (21, "converged")


@pytest.mark.parametrize("seed", range(4))
def test_conjugate_gradients_stop_at_the_floor(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 150))
    landscape = standardise(Problem.of(X, X @ rng.normal(size=150) + rng.normal(size=3000)))
    outcome = reach_optimum(HAND, landscape, 0)
    assert outcome.ending == "converged"
    assert outcome.trajectory.steps[-1] < 60
