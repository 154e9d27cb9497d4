"""The libraries' defaults change between releases, so no test here says what they are."""

import inspect
from itertools import islice

import numpy as np
import pytest
import torch

from implementations.optimisers import by_hand, with_torch
from study import compare
from study.check.ports import known
from study.check.ports.known import Convention, Known
from study.experiments import optimisers
from study.experiments.optimisers import destinations, matched, namesakes, porting, running
from study.experiments.optimisers.course import RATE, SIZES, Course
from study.fit import builtin
from study.results.float32 import Condition
from study.results.optimisers import Fate, StepMatch

EVERY_SETTING = [(name, key) for name, settings in matched.SETTINGS.items() for key in settings]


@pytest.fixture(scope="module")
def course():
    return Course.of(builtin.diabetes())


@pytest.fixture(autouse=True)
def _in_float64():
    with running.in_precision("float64"):
        yield


def rewrite(monkeypatch, module, name, old, new):
    """Plants a fault in the function's own text."""
    source, names = inspect.getsource(getattr(module, name)), dict(vars(module))
    assert old in source
    exec(source.replace(old, new), names)
    monkeypatch.setattr(module, name, lambda *args, **settings: names[name](*args, **settings))


def faults(name, course):
    return matched.check(name, course.shared_gradients()).faults


@pytest.mark.parametrize("name", matched.SETTINGS)
def test_the_three_take_the_same_steps(course, name):
    found = matched.check(name, course.shared_gradients())
    assert (found.faults, len(found.sources)) == ({}, 3)
    assert found.gap <= found.bound < 1e-12


@pytest.mark.parametrize(("name", "key"), EVERY_SETTING)
def test_one_part_in_a_billion_of_any_setting_is_caught(monkeypatch, course, name, key):
    right = getattr(by_hand, name.lower())

    def nudged(gradient, w, **settings):
        return right(gradient, w, **settings | {key: settings[key] * (1 + 1e-9)})

    monkeypatch.setattr(by_hand, name.lower(), nudged)
    assert list(faults(name, course)) == ["By hand"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("yield w", "yield w + 1e-9"),
        ("gradient(w)", "gradient(w) + 1e-9"),
        ("gradient(w)", "gradient(w - rate * beta * m)"),
        ("rate * m", "rate * m * np.nan"),
        ("rate * m", "(rate * m).astype(np.float32)"),
        ("rate * m", "rate * undefined"),
        ("yield w", "yield w[0]"),
        ("while True", "for _ in range(3)"),
        ("yield w", "return w"),
    ],
)
def test_a_wrong_or_broken_rule_is_blamed_alone(monkeypatch, course, old, new):
    rewrite(monkeypatch, by_hand, "momentum", old, new)
    assert list(faults("Momentum", course)) == ["By hand"]


def test_a_library_that_is_asked_wrongly_takes_the_blame(monkeypatch, course):
    rewrite(monkeypatch, with_torch, "rmsprop", ", eps=eps", "")
    assert list(faults("RMSprop", course)) == ["PyTorch"]


def test_a_planted_fault_fails_the_run_by_name(monkeypatch):
    monkeypatch.setattr(namesakes, "CALLS", ())
    rewrite(monkeypatch, by_hand, "adam", "rate * m_hat", "rate * (1 + 1e-9) * m_hat")
    monkeypatch.delattr(by_hand, "adagrad")
    results = compare._blank("", "cpu")
    compare._add_optimisers(results, lambda stage: None)
    assert [rule.name for rule in results.optimisers.matched if rule.faults] == ["Adagrad", "Adam"]
    for failure, name in zip(results.failures, ["Adagrad", "Adam"], strict=True):
        assert {"hand", name} <= set(failure.split())


def test_a_call_that_a_library_refuses_is_left_out_and_fails_nothing(monkeypatch):
    monkeypatch.setattr(namesakes, "CALLS", [namesakes.Calls("Gone", "torch.optim.Gone()", "")])
    monkeypatch.setattr(matched, "SETTINGS", {})
    found = optimisers.study()
    assert (list(found.left_out), found.namesakes, optimisers.failures(found)) == (["Gone"], [], [])


def test_the_libraries_are_left_as_they_were():
    torch.set_default_dtype(torch.float32)
    with running.in_precision("float64"):
        assert torch.zeros(1).dtype == torch.float64
    assert torch.zeros(1).dtype == torch.float32


@pytest.mark.parametrize(
    ("change", "match"),
    [
        (1 + 1e-15, StepMatch.SAME),
        (1 + 1e-9, StepMatch.CLOSE),
        (np.where(SIZES < 1e-6, 2, 1), StepMatch.CLOSE),
        (np.where(SIZES == 0, np.nan, 1), StepMatch.DIFFERENT),
        (1.001, StepMatch.DIFFERENT),
    ],
)
def test_paths_are_graded_from_the_step_where_they_part(course, change, match):
    path = np.cumsum([course.start, *course.shared_gradients()], axis=0)
    found = namesakes.compare(path, np.concatenate([path[:7], path[7:] * change]))
    assert (found.match, found.parts_at) == (match, None if match is StepMatch.SAME else 7)


@pytest.mark.parametrize(
    ("code", "match"),
    [
        ("torch.optim.SGD(params, rate / 2)", StepMatch.SAME),
        ("torch.optim.SGD(params, rate / 2 + 1e-12)", StepMatch.CLOSE),
        ("torch.optim.SGD(params, rate / 3)", None),
        ("torch.optim.SGD(params, rate, gone=True)", None),
    ],
)
def test_a_line_is_passed_on_only_as_far_as_it_works(course, code, match):
    halved = Known(
        "SGD", "Half the rate.", Convention("is whole"), Convention("is halved", torch=code)
    )
    calls = namesakes.Calls("SGD", "torch.optim.SGD(params, rate)", "optax.sgd(rate / 2)", halved)
    found = namesakes.study(calls, course)
    assert found.comparison.match is StepMatch.DIFFERENT
    assert found.gaps[0] == 0.5
    line = found.torch.line
    assert (line and (line.code, line.comparison.match)) == (match and (code, match))


@pytest.mark.parametrize(
    "calls", [calls for calls in namesakes.CALLS if calls.difference], ids=lambda calls: calls.name
)
def test_every_known_line_runs(course, calls):
    """The study would pass over a line with a slip in it, as if there were none."""
    lines = namesakes._lines(calls.difference)
    for way, code in zip((running.TORCH, running.OPTAX), lines, strict=True):
        if code:
            path = running.feed(way, running.rule_of(way, code, RATE), course.shared_gradients())
            assert np.isfinite(path).all()


def end_of(course, rule, *settings, decay=None):
    path = islice(rule(course.gradient, course.start, *settings), destinations.STEPS)
    return destinations.destination(course, np.array([course.start, *path]), decay)


def test_rmsprop_hovers_half_a_step_from_the_best_fit(course):
    end = end_of(course, by_hand.rmsprop, RATE, 0.9, 1e-8)
    assert end.fate is Fate.HOVERS
    assert end.stride == pytest.approx(RATE, rel=0.01)
    assert end.distance == pytest.approx(end.step_length / 2, rel=0.01)
    assert end.effective_rate == pytest.approx(course.rate_limit, rel=0.1)


@pytest.mark.parametrize(("believed", "explained"), [(0.01, True), (0.02, False)])
def test_only_the_right_decay_explains_where_adamw_ends(course, believed, explained):
    decay = destinations.Decay(believed, 0.999, 1e-8)
    end = end_of(course, by_hand.adamw, RATE, 0.9, 0.999, 1e-8, 0.01, decay=decay)
    assert (end.fate is Fate.HELD_OFF) == explained


@pytest.mark.parametrize(
    ("rate", "fate"), [(0.3, Fate.ARRIVES), (RATE, Fate.UNDER_WAY), (10, Fate.UNEXPLAINED)]
)
def test_momentum_ends_as_its_rate_allows(course, rate, fate):
    with np.errstate(all="ignore"):
        assert end_of(course, by_hand.momentum, rate, 0.9).fate is fate


def test_momentum_is_plain_descent_at_a_higher_rate(course):
    end = end_of(course, by_hand.momentum, RATE, 0.9)
    assert end.effective_rate == pytest.approx(RATE / (1 - 0.9), rel=0.02)
    assert end.loss_fall == pytest.approx(end.valley_fall, rel=1e-3)


def test_tiny_steps_to_and_fro_are_a_stall(course):
    path = 1e-6 * (np.arange(destinations.STEPS + 1)[:, None] % 2) + course.start
    assert destinations.destination(course, path, None).fate is Fate.STALLS


def test_the_study_runs_every_optimiser(study):
    found = study.results["optimisers"]
    assert (len(found["matched"]), len(found["namesakes"]), found["left_out"]) == (5, 13, {})


def test_a_line_for_adafactor_is_tried_on_a_kernel():
    convention = known.ADAFACTOR.of_torch
    by_setting = "optax.adafactor(rate, min_dim_size_to_factor=0)"  # which holds for a matrix
    for code, holds in (convention.jax, True), (by_setting, False):
        assert {trial.agree for trial in porting.in_float32(convention.torch, code)} == {holds}


def test_an_epsilon_that_only_small_gradients_feel_is_found_in_float32():
    trials = porting.in_float32("torch.optim.Adam(params, rate, eps=2e-8)", "optax.adam(rate)")
    assert [trial.condition for trial in trials if not trial.agree] == [Condition.SMALL]


def test_adam_is_thrown_out_again_and_momentum_stays(course):
    def run_on(rule, *settings):
        path = islice(rule(course.gradient, course.start, *settings), destinations.STEPS_RUN_ON)
        return destinations.run_on(course, np.array([course.start, *path]))

    adam = run_on(by_hand.adam, RATE, 0.9, 0.999, 1e-8)
    assert 6000 < adam.thrown_out_at < 6600
    assert adam.farthest > 1e-3
    assert run_on(by_hand.momentum, 0.3, 0.9).thrown_out_at is None
