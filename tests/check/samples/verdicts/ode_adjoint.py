# PASS, not proved: both solvers are right to their tolerance. Needs torchdiffeq
def show(name, f):
    try:
        v = f()
        print(f"--- {name}: returned, proved={getattr(v, 'proved', v)}\n{v}")
    except Exception as e:
        print(f"--- {name}: {type(e).__name__}\n{e}")


import mpmath as mp
import torch
import torchdiffeq

from study import assert_autodiff


class F(torch.nn.Module):
    def forward(self, t, y):
        return -torch.tanh(y)


T = torch.tensor([0.0, 1.0], dtype=torch.float64)
y = torch.tensor([1.3, -0.7], dtype=torch.float64, requires_grad=True)
for solve in torchdiffeq.odeint, torchdiffeq.odeint_adjoint:
    f = lambda y: solve(F(), y, T)[-1]
    g = [torch.autograd.grad(f(y), y, torch.full_like(y, c))[0] for c in (1.0, 2.0)]
    print(
        solve.__name__,
        g[0].tolist(),
        "exact",
        [float(mp.diff(lambda v: mp.asinh(mp.sinh(v) / mp.e), v)) for v in y.tolist()],
        "g(2)/g(1)",
        (g[1] / g[0]).tolist(),
    )
    show("gradcheck", lambda: torch.autograd.gradcheck(f, y))
    show("assert_autodiff", lambda: assert_autodiff(f, y))


class G(torch.nn.Module):
    def __init__(s):
        super().__init__()
        s.l = torch.nn.Linear(2, 2).double()

    def forward(s, t, y):
        return torch.tanh(s.l(y))


torch.manual_seed(0)
net = G()
y = torch.randn(2, dtype=torch.float64, requires_grad=True)
f = lambda y: torchdiffeq.odeint_adjoint(net, y, T)
g = [torch.autograd.grad(f(y), y, torch.full((2, 2), c).double())[0] for c in (1.0, 2.0)]
print("g(2)/g(1)", (g[1] / g[0]).tolist())
show("'the incoming gradient is ignored'", lambda: assert_autodiff(f, y))
