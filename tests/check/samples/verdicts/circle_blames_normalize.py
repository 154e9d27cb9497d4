# FAIL: the cause is the loss's own detach, not F.normalize. Needs pytorch-metric-learning
def show(name, f):
    try:
        v = f()
        print(f"--- {name}: returned, proved={getattr(v, 'proved', v)}\n{v}")
    except Exception as e:
        print(f"--- {name}: {type(e).__name__}\n{e}")


import torch
from pytorch_metric_learning.losses import CircleLoss

from study import assert_autodiff

torch.manual_seed(0)
e = torch.randn(6, 4, dtype=torch.float64, requires_grad=True)
f = lambda e: CircleLoss()(e, torch.tensor([0, 0, 1, 1, 2, 2]))
show("assert_autodiff", lambda: assert_autodiff(f, e))
real = torch.Tensor.detach
torch.Tensor.detach = lambda t: t  # control: no detach, same normalize
(g,) = torch.autograd.grad(f(e), e)
torch.Tensor.detach = real
d = torch.zeros_like(e)
d[2, 0] = 1e-6
print("without detach", g[2, 0].item(), "finite difference", ((f(e + d) - f(e - d)) / 2e-6).item())
