"""The loss in PyTorch, differentiated by `torch.autograd`."""

import torch
from torch import Tensor


def loss(w: Tensor, X: Tensor, y: Tensor) -> Tensor:
    """L = mean(r²)/2 for w (d,), X (n, d) and y (n,). The ½ cancels the 2 of the derivative."""
    r = X @ w - y.reshape(len(X))
    return torch.mean(r**2) / 2


@torch.enable_grad()
def gradient(w: Tensor, X: Tensor, y: Tensor) -> Tensor:
    """∇L, of shape (d,): PyTorch records what is done to w, and plays the record backwards."""
    w = w.detach().requires_grad_()
    return torch.autograd.grad(loss(w, X, y), w)[0]
