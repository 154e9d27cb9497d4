# FAIL: the backward flips the kernel, so dx is wrong
import torch
import torch.nn.functional as F

from study import assert_autodiff


class Conv(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return F.conv2d(x, w, padding=1)

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        return (
            torch.nn.grad.conv2d_input(x.shape, w.flip(2, 3), g, padding=1),
            torch.nn.grad.conv2d_weight(x, w.shape, g, padding=1),
        )


torch.manual_seed(0)
x = torch.randn(1, 1, 4, 4).double().requires_grad_()
for w in (torch.ones(1, 1, 3, 3), torch.randn(1, 1, 3, 3)):
    w = w.double().requires_grad_()
    try:
        v = assert_autodiff(Conv.apply, x, w)
        print(v.proved, v)
    except AssertionError as e:
        print(*str(e).splitlines()[:4], sep="\n")
print("gradcheck, random w:", torch.autograd.gradcheck(Conv.apply, (x, w), raise_exception=False))
