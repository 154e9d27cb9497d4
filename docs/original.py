"""A block of a network in PyTorch. port.py is its port to JAX."""

import torch
from torch import nn

torch.manual_seed(0)
example = {"x": torch.randn(4, 16)}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(16)
        self.up, self.down = nn.Linear(16, 64), nn.Linear(64, 16)

    def forward(self, x):
        h = self.norm(x)
        h = nn.functional.gelu(self.up(h))
        return x + self.down(h)


model = Block()
