# PASS: and the module should be left as it was. A layer used twice loses its Parameters and stops training
import torch

from study import assert_autodiff

layer = torch.nn.Linear(3, 3)
net = torch.nn.Sequential(layer, torch.nn.Tanh(), layer)
weight, opt, x = layer.weight, torch.optim.SGD(net.parameters(), 0.1), torch.randn(2, 3)
print(assert_autodiff(net, x).proved, "same parameter:", layer.weight is weight, type(layer.weight))
for _ in range(3):
    opt.zero_grad()
    loss = net(x).pow(2).sum()
    loss.backward()
    opt.step()
    print(loss.item(), weight.grad)
