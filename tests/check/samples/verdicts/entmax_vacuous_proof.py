# FAIL: the backward is multiplied by -7. Needs entmax
def show(name, f):
    try:
        v = f()
        print(f"--- {name}: returned, proved={getattr(v, 'proved', v)}\n{v}")
    except Exception as e:
        print(f"--- {name}: {type(e).__name__}\n{e}")


import entmax
import torch

from study import assert_autodiff


class Wrong(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, g):
        return -7 * g


torch.manual_seed(0)
x = torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
a = torch.tensor(1.3, dtype=torch.float64, requires_grad=True)
f = lambda x, a: Wrong.apply(entmax.entmax_bisect(x, a))
show("gradcheck", lambda: torch.autograd.gradcheck(f, (x, a), raise_exception=False))
show("assert_autodiff", lambda: assert_autodiff(f, x, a))
