"""Ordinary code raises no error of ours, and one that we do raise is not taken for a FAIL."""

from pathlib import Path
from unittest import mock

import pytest
import torch

from study import assert_autodiff, assert_gradient, assert_same
from study.check.files.file import UserFile
from study.check.running.state import Surroundings
from study.errors import InternalError
from tests.check.answers import answer, holds, tensor, with_rule


def test_a_parameter_that_is_one_number_may_take_no_part():
    class Clip(torch.nn.Linear):
        def __init__(self):
            super().__init__(3, 2)
            self.logit_scale = torch.nn.Parameter(torch.tensor(2.66))

    holds(answer(assert_autodiff, Clip(), torch.ones(4, 3)), "PASS", held_still=("logit_scale",))


@pytest.mark.parametrize("name", ["b", "w", "size"])
def test_a_tuple_of_whole_numbers_arrives_as_it_was_given(name):
    pool = eval(f"lambda image, {name}: torch.nn.functional.avg_pool2d(image, {name})")
    assert assert_autodiff(pool, tensor([[[1.0, 2], [3, 5]]]), (2, 2)).proved


@pytest.mark.parametrize("check", [assert_autodiff, assert_gradient, assert_same])
def test_an_assertion_says_whose_fault_it_is(check):
    broken = mock.patch.object(Surroundings, "refuse_lazy_modules", side_effect=KeyError("oops"))
    arguments = [torch.sin] * (1 + (check is assert_same))
    with broken, pytest.raises(InternalError, match=r"fault is gradstudy's.*KeyError: 'oops'"):
        check(*arguments, tensor([1.0]))


def test_the_command_exits_2(cli):
    Path("f.py").write_text("")
    with mock.patch.object(UserFile, "check", side_effect=KeyError("oops")):
        result = cli("check", "f.py")
    assert result.exit_code == 2 and "The fault is gradstudy's" in result.output


@pytest.mark.parametrize(
    "part",
    ["study.check.gradients.explain.patterns.factor", "study.check.gradients.custom_rules.alone"],
    ids=["naming", "locating"],
)
def test_a_failure_to_explain_does_not_cost_the_verdict(part):
    with mock.patch(part, side_effect=KeyError("oops")):
        found = answer(assert_autodiff, with_rule(torch.sin, lambda x, g: g * x), tensor([1.0, 2]))
    holds(found, "FAIL", wrong_by=("x",))
    assert "oops" in str(found)
