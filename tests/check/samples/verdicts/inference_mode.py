# PASS: (or a refusal) torch.sin's gradient is right
import torch

from study import assert_autodiff

x = torch.tensor([0.5, -1, 2], requires_grad=True)
with torch.inference_mode():
    try:
        print(assert_autodiff(torch.sin, x))
    except AssertionError as e:
        print(str(e).splitlines()[0])
