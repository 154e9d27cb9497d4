# FAIL: each of the four rules, and the module however it is handed over
def show(name, f):
    try:
        v = f()
        print(f"--- {name}: returned, proved={getattr(v, 'proved', v)}\n{v}")
    except Exception as e:
        print(f"--- {name}: {type(e).__name__}\n{e}")


import torch

from study import assert_autodiff

gc = torch.autograd.gradcheck
x = torch.tensor([[0.3, -1.2, 0.8], [0.5, 2.0, -0.4]], dtype=torch.float64, requires_grad=True)


class Undefined(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return 2 * x, 3 * x

    @staticmethod
    def backward(ctx, a, b):
        return 2 * a + 3 * b


class Overwrites(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.y = x.exp()
        return ctx.y.clone()

    @staticmethod
    def backward(ctx, g):
        return ctx.y.mul_(g)


class Clips(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, g):
        return 2 * g / g.norm() * g.norm()


class MutatesIncoming(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, g):
        return g.mul_(2)


for c in Undefined, Overwrites, Clips, MutatesIncoming:
    show(c.__name__ + " gradcheck", lambda: gc(c.apply, x, raise_exception=False))
    show(c.__name__, lambda: assert_autodiff(c.apply, x))


class BadW(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        return g * w, -g * x


class M(torch.nn.Module):
    def __init__(s):
        super().__init__()
        s.w = torch.nn.Parameter(torch.randn(2, 3).double())

    def forward(s, x, scale=1.0):
        return BadW.apply(x, s.w) * scale


m = M()
show("module, wrong weight gradient", lambda: assert_autodiff(m, x))
show("lambda round it", lambda: assert_autodiff(lambda x: m(x, scale=2.0), x))
show("bound method", lambda: assert_autodiff(m.forward, x))
