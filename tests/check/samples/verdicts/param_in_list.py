# FAIL: dw has the wrong sign. The module reaches its registered parameter through a plain list
import torch

from study import assert_autodiff


class Mul(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        return g * w, -g * x


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.tensor([1.0, 2, 3]))
        self.weights = [self.w]

    def forward(self, x):
        return Mul.apply(x, self.weights[0])


net, x = Net(), torch.tensor([0.5, -1, 2], requires_grad=True)
v = assert_autodiff(net, x)
print(v.proved, v)
print(torch.autograd.grad(net(x).sum(), net.w)[0], "should be", x.detach())
