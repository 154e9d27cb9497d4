"""The loss in PyTorch, differentiated by `torch.autograd`."""

import torch
from torch import Tensor


def loss(w: Tensor, X: Tensor, y: Tensor, penalty: float) -> Tensor:
    r = X @ w - y
    return torch.mean(r**2) / 2 + penalty * torch.sum(w**2) / 2


@torch.enable_grad()
def gradient(w: Tensor, X: Tensor, y: Tensor, penalty: float) -> Tensor:
    w = w.detach().requires_grad_()
    return torch.autograd.grad(loss(w, X, y, penalty), w)[0]
