"""The same loss in other words, which one framework or the other runs more quickly."""

from typing import Any


def by_rows(w: Any, X: Any, y: Any) -> Any:
    """A compiler fuses a product and a sum into its own loop, which beats `@` on tall tables."""
    return (((X * w).sum(axis=1) - y) ** 2).mean() / 2


def built_in(w: Any, X: Any, y: Any) -> Any:
    """One operation for PyTorch to record in place of three."""
    import torch

    return torch.nn.functional.mse_loss(X @ w, y) / 2
