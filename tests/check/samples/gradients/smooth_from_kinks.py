# FAIL: the loss is smooth and its gradient at 0 is (0, -0.09375), but autodiff gives (0.5, 0.25).
import numpy as np
import torch

example = dict(
    w=np.zeros(2), X=np.array([[1, 0.5], [1, -2], [1, 3], [1, 1.25]]), y=np.array([1.0, 0, 0, 1])
)


def loss(w, X, y):
    z = X @ w
    return (z.clamp(min=0) - z * y + torch.log1p(torch.exp(-z.abs()))).mean()
