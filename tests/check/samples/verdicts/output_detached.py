# FAIL: the second output is cut off by detach, so its gradient is lost
import torch

from study import assert_autodiff

x = torch.tensor([0.5, -1, 2], dtype=torch.float64, requires_grad=True)
v = assert_autodiff(lambda x: ((x**2).sum(), x.detach().exp().sum()), x)
print(v.proved, v)
try:
    assert_autodiff(lambda x: x.detach().exp().sum(), x)
except AssertionError as e:
    print("alone:", str(e).splitlines()[0])
