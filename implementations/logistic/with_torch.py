"""The loss in PyTorch, differentiated by `torch.autograd`."""

import torch
import torch.nn.functional as F
from torch import Tensor


def loss(w: Tensor, X: Tensor, y: Tensor, penalty: float) -> Tensor:
    surprise = F.binary_cross_entropy_with_logits(X @ w, y, reduction="none")
    return torch.mean(surprise) + penalty * torch.sum(w**2) / 2


@torch.enable_grad()
def gradient(w: Tensor, X: Tensor, y: Tensor, penalty: float) -> Tensor:
    w = w.detach().requires_grad_()
    return torch.autograd.grad(loss(w, X, y, penalty), w)[0]
