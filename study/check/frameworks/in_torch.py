"""PyTorch, as the study runs it. Its default precision is full, and is left alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from study.check.frameworks.record import Framework, Variant


def _array(values: np.ndarray, device: str) -> Tensor:
    if not values.flags.writeable or min(values.strides, default=0) < 0:  # no tensor shares these
        values = values.copy()
    return torch.from_numpy(values).to(device)


def _wait(result: Tensor) -> None:
    if result.is_cuda:
        torch.cuda.synchronize()


def _recorded(loss: Callable) -> tuple[Callable, Callable]:
    def gradient(w: Tensor, *args: Any) -> Tensor:
        w = w.detach().requires_grad_()
        return torch.autograd.grad(loss(w, *args), w)[0]

    return loss, gradient


def _functional(loss: Callable) -> tuple[Callable, Callable]:
    return loss, torch.func.grad(loss)


def _compiled(loss: Callable) -> tuple[Callable, Callable]:
    return _afresh(loss), _afresh(torch.func.grad(loss))


def _afresh(function: Callable) -> Callable:
    """PyTorch files its programs under a code object: a new one shares nothing, as with jax.jit."""

    def call(*args: Any) -> Tensor:
        return function(*args)

    call.__code__ = call.__code__.replace()
    return torch.compile(call, dynamic=False, fullgraph=True)


TORCH = Framework(
    name="PyTorch",
    array=_array,
    to_numpy=lambda tensor: tensor.numpy(force=True),
    wait=_wait,
    variants=(
        Variant("autograd.grad", "torch.autograd.grad(loss(w, X, y), w)", _recorded),
        Variant("func.grad", "torch.func.grad(loss)", _functional, slow_to_start=True),
        Variant("compile", "torch.compile(torch.func.grad(loss))", _compiled, needs_compiler=True),
    ),
)
