"""The loss in PyTorch, differentiated by `torch.autograd`."""

import torch
from torch import Tensor


def loss(w: Tensor, X: Tensor, y: Tensor, penalty: float) -> Tensor:
    U, v = w[:-1], w[-1]
    r = torch.tanh(X @ U) @ v - y
    return torch.mean(r**2) / 2 + penalty * torch.sum(w**2) / 2


@torch.enable_grad()
def gradient(w: Tensor, X: Tensor, y: Tensor, penalty: float) -> Tensor:
    w = w.detach().requires_grad_()
    return torch.autograd.grad(loss(w, X, y, penalty), w)[0]
