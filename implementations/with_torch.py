"""The loss in PyTorch, differentiated by `torch.autograd`."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

NAME = "PyTorch"


def loss(w: Tensor, X: Tensor, y: Tensor) -> Tensor:
    return mse_loss(array(X) @ array(w), array(y).reshape(len(X))) / 2


@torch.enable_grad()
def gradient(w: Tensor, X: Tensor, y: Tensor) -> Tensor:
    w = array(w).detach().requires_grad_()
    return torch.autograd.grad(loss(w, X, y), w)[0]


def array(values: np.ndarray | Tensor, device: str = "cpu") -> Tensor:
    if isinstance(values, Tensor):
        return values
    if not values.flags.writeable or min(values.strides) < 0:  # no tensor can share these
        values = values.copy()
    return torch.from_numpy(values).to(device)


def wait(result: Tensor) -> None:
    if result.is_cuda:
        torch.cuda.synchronize()


def _compiled() -> tuple:
    torch.compiler.reset()  # a fresh program for each shape, as jax.jit has
    return tuple(
        torch.compile(f, dynamic=False, fullgraph=True) for f in (loss, torch.func.grad(loss))
    )


VARIANTS = {
    "autograd.grad": lambda: (loss, gradient),
    "func.grad": lambda: (loss, torch.func.grad(loss)),
    "compile": _compiled,
}
TRAITS = {"func.grad": ("slow to start",), "compile": ("slow to start", "needs a compiler")}
gradient_at_defaults = gradient
FULL_PRECISION = 'torch.set_float32_matmul_precision("highest")'
