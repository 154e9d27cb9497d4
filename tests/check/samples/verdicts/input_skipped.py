# FAIL: dx is transposed. With no requires_grad, every float is varied
import torch

from study import assert_autodiff


class Lin(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, scale=(1.0,)):
        ctx.save_for_backward(x, weight)
        return x @ weight.T

    @staticmethod
    def backward(ctx, g):
        x, weight = ctx.saved_tensors
        return (g @ weight.T, g.T @ x, None)[: len(ctx.needs_input_grad)]  # dx should be g @ weight


torch.manual_seed(0)
x, w = torch.randn(4, 3).double(), torch.randn(3, 3).double()
print(assert_autodiff(Lin.apply, x, w))
x.requires_grad_(), w.requires_grad_()
print(
    "x.requires_grad, and a list of floats as a setting:",
    assert_autodiff(Lin.apply, x, w, [1.0, 2.0]),
)
print("gradcheck:", torch.autograd.gradcheck(Lin.apply, (x, w), raise_exception=False))
