# PASS, then FAIL: the implicit rule of a bisection is right, and a backward of zeros is wrong
def show(name, f):
    try:
        v = f()
        print(f"--- {name}: returned, proved={getattr(v, 'proved', v)}\n{v}")
    except Exception as e:
        print(f"--- {name}: {type(e).__name__}\n{e}")


import torch

from study import assert_autodiff


class Root(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        lo, step = torch.full_like(a, -4.0), 8.0
        for _ in range(50):
            step /= 2
            t = lo + step
            lo = torch.where(t**3 + t <= a, t, lo)
        ctx.save_for_backward(lo)
        return lo

    @staticmethod
    def backward(ctx, g):
        (t,) = ctx.saved_tensors
        return g / (3 * t**2 + 1)


a = torch.tensor([0.3, 1.7], dtype=torch.float64, requires_grad=True)
show("gradcheck", lambda: torch.autograd.gradcheck(Root.apply, a))
show("assert_autodiff", lambda: assert_autodiff(Root.apply, a))


class Missing(Root):
    @staticmethod
    def backward(ctx, g):
        return 0 * g  # wrong: no gradient at all


show(
    "zero backward, gradcheck",
    lambda: torch.autograd.gradcheck(Missing.apply, a, raise_exception=False),
)
show("zero backward, assert_autodiff", lambda: assert_autodiff(Missing.apply, a))
