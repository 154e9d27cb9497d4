# FAIL: dx is transposed and x requires a gradient
import torch


class Lin(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, scale=(1.0,)):
        ctx.save_for_backward(x, weight)
        return x @ weight.T

    @staticmethod
    def backward(ctx, g):
        x, weight = ctx.saved_tensors
        return (g @ weight.T, g.T @ x, None)[: len(ctx.needs_input_grad)]  # dx should be g @ weight


def loss(x, weight):
    return Lin.apply(x, weight).pow(2).sum()


torch.manual_seed(0)
example = dict(
    x=torch.randn(4, 3, requires_grad=True), weight=torch.randn(3, 3, requires_grad=True)
)
