"""The frameworks' own checkers, at their defaults, on a custom backward pass as their docs show."""

from collections.abc import Callable

import jax
import numpy as np
import torch
from jax.test_util import check_grads


def gradcheck_accepts(function: Callable, backward: Callable, x: np.ndarray) -> bool:
    """Both are of NumPy arrays: `backward` takes x and the incoming gradient."""

    class Rule(torch.autograd.Function):
        @staticmethod
        def forward(context: torch.autograd.function.FunctionCtx, x: torch.Tensor) -> torch.Tensor:
            context.save_for_backward(x)
            return torch.tensor(function(x.detach().numpy()))

        @staticmethod
        def backward(context, incoming: torch.Tensor) -> torch.Tensor:  # type: ignore[no-untyped-def]
            (x,) = context.saved_tensors
            return torch.tensor(backward(x.detach().numpy(), incoming.numpy()))

    point = torch.tensor(x, requires_grad=True)
    return torch.autograd.gradcheck(Rule.apply, point, raise_exception=False)


def check_grads_accepts(function: Callable, backward: Callable, x: np.ndarray) -> bool:
    rule = jax.custom_vjp(lambda x: function(np.asarray(x)))
    rule.defvjp(
        lambda x: (function(np.asarray(x)), x),
        lambda x, incoming: (backward(np.asarray(x), np.asarray(incoming)),),
    )
    try:
        with jax.enable_x64(True):
            check_grads(rule, (x,), order=1, modes=["rev"])
    except AssertionError:
        return False
    return True


# name: (whether it accepts a gradient at one point, the dtypes that it is meant for)
PEERS = {
    "gradcheck": (gradcheck_accepts, ("float64",)),
    "check_grads": (check_grads_accepts, ("float64", "float32")),
}
