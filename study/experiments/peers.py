"""The frameworks' own checkers, at their defaults, on a custom backward pass as their docs show."""

import jax
import numpy as np
import torch
from jax.test_util import check_grads

from implementations.by_hand import loss
from study.experiments.catalogue import Candidate


def gradcheck_accepts(gradient: Candidate, w: np.ndarray, X: np.ndarray, y: np.ndarray) -> bool:
    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(context: torch.autograd.function.FunctionCtx, w: torch.Tensor) -> torch.Tensor:
            context.save_for_backward(w)
            return torch.tensor(loss(w.detach().numpy(), X, y))

        @staticmethod
        def backward(context, upstream: torch.Tensor) -> torch.Tensor:  # type: ignore[no-untyped-def]
            (w,) = context.saved_tensors
            return upstream * torch.from_numpy(gradient(w.detach().numpy(), X, y))

    point = torch.tensor(w, requires_grad=True)
    return torch.autograd.gradcheck(Loss.apply, point, raise_exception=False)


def check_grads_accepts(gradient: Candidate, w: np.ndarray, X: np.ndarray, y: np.ndarray) -> bool:
    function = jax.custom_vjp(lambda w: loss(np.asarray(w), X, y))
    function.defvjp(
        lambda w: (loss(np.asarray(w), X, y), w),
        lambda w, upstream: (np.asarray(upstream) * gradient(np.asarray(w), X, y),),
    )
    try:
        with jax.enable_x64(True):
            check_grads(function, (w,), order=1, modes=["rev"])
    except AssertionError:
        return False
    return True


# name: (whether it accepts a gradient at one point, the dtypes that it is meant for)
PEERS = {
    "gradcheck": (gradcheck_accepts, ("float64",)),
    "check_grads": (check_grads_accepts, ("float64", "float32")),
}
