"""What a check answers, whichever way it ends, and inputs that several tests share."""

import inspect

import numpy as np
import torch

from study.check.verdict import Verdict


def answer(check, *args, **options):
    """The verdict, or the error that says why there is none."""
    try:
        return check(*args, **options)
    except AssertionError as error:
        return error.verdict
    except ValueError as error:
        return error


def holds(found, outcome, **fields):
    """For "Error", `says` is a part of the message. `line` is a part of the line that is blamed."""
    if outcome == "Error":
        assert isinstance(found, ValueError) and fields["says"] in str(found), found
        return
    assert isinstance(found, Verdict) and found.outcome.value == outcome, found
    if "line" in fields:
        assert fields.pop("line") in found.line.code, found
    if "remarks" in fields:
        assert len(found.remarks) == fields.pop("remarks"), found
    if "evidence" in fields:
        assert found.evidence.value == fields.pop("evidence"), found
    assert {name: getattr(found, name) for name in fields} == fields, found


def tensor(values, dtype=torch.float64):
    return torch.tensor(np.asarray(values), dtype=dtype, requires_grad=True)


def with_rule(forward, backward):
    """A PyTorch function of one tensor. `backward` takes it, the result if it likes, and g."""

    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, y := forward(x))
            return y

        @staticmethod
        def backward(ctx, incoming):
            count = len(inspect.signature(backward).parameters) - 1
            return backward(*ctx.saved_tensors[:count], incoming)

    return Rule.apply
