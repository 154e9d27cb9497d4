"""A check does no work that can't change its verdict, and skips none that can. Work is counted."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from study import assert_autodiff, assert_gradient
from study.check.exact.tape import MOST_WORK, Tape
from tests.check.answers import answer, holds, tensor, with_rule

x = [0.5, 1.25, 2.0]


@pytest.fixture
def tapes(monkeypatch):
    """Every tape that is recorded."""
    made, start = [], Tape.__init__

    def noted(tape, *args):
        made.append(tape)
        start(tape, *args)

    monkeypatch.setattr(Tape, "__init__", noted)
    return made


def test_a_frameworks_own_branches_are_recorded_once_and_earn_no_remark(tapes):
    verdict = assert_autodiff(lambda x: torch.where(x > 100, x, x.clamp(min=0).sin()), tensor(x))
    holds(verdict, "PASS", proved=True, remarks=0)
    assert len(tapes) == 1


def test_a_hand_written_rule_is_recorded_at_every_point_and_told_of_its_untaken_branch(tapes):
    rule = with_rule(lambda x: torch.where(x > 9, 9, x), lambda x, g: g * (x <= 9))
    assert "never taken" in assert_autodiff(rule, tensor(x)).remarks[0]
    assert len(tapes) >= 6


@pytest.mark.parametrize("units", [1e-7, 1, 1e7])
@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: x + 1e-5 * x.detach(),
        lambda x: x + 1e-5 * x.sum().item(),
        with_rule(lambda x: x.clone(), lambda x, g: 1.00001 * g),
    ],
)
def test_a_small_fault_in_a_branch_that_the_example_misses_still_fails(wrong, units):
    def function(x, other):
        return (x if x[0] > 0 else wrong(x)).sin() + units * other.exp()

    holds(answer(assert_autodiff, function, tensor(x), tensor(x)), "FAIL", wrong_by=("x",))


def test_differences_on_a_singular_point_of_ours_accuse_nobody():
    def project(matrix, points):
        moved = points @ matrix[:, :3].T + matrix[:, 3]
        return moved[:, :2] / (moved[:, 2:] + 1e-12)

    rng = np.random.default_rng(0)
    inputs = tensor(rng.uniform(1, 2, (3, 4))), tensor(rng.uniform(1, 2, (40, 3)))
    with_a_branch = with_rule(torch.relu, lambda x, g: g * (x > 0))
    verdict = answer(assert_autodiff, lambda a, b: project(a, with_a_branch(b)), *inputs)
    holds(verdict, "PASS", proved=True)


def test_rounding_that_differences_find_at_a_point_of_ours_is_a_remark():
    def function(x):
        no_replay = torch.special.bessel_j0(x.detach() * 0)
        return x.sin() * no_replay + (x / x - 1) * (1 if x[0] > 0 else 1e15)

    verdict = answer(assert_autodiff, function, tensor(np.linspace(1, 2, 30)))
    holds(verdict, "PASS", evidence="differences")
    assert "only by a corner or by rounding" in verdict.remarks[0]


def test_a_long_sums_rounding_sets_off_no_audit(tapes):
    def loss(w):
        return sum(np.sin(w[i % 3] * (i % 7)) for i in range(3000))

    def gradient(w):
        counts = np.bincount(np.arange(3000) % 21)
        terms = [n * (i % 7) * np.cos(w[i % 3] * (i % 7)) for i, n in enumerate(counts.tolist())]
        return np.array([sum(terms[k::3]) for k in range(3)])

    assert assert_gradient(gradient, np.array([0.3, 0.5, 0.9]), loss=loss).proved
    assert [tape.real_run for tape in tapes] == [None]


def test_a_replay_that_will_not_fit_is_given_up_early(tapes):
    verdict = assert_autodiff(F.gelu, tensor(np.linspace(-3, 3, 200_000)))
    holds(verdict, "PASS", evidence="differences")
    assert sum(tape.size for tape in tapes) < MOST_WORK / 2
