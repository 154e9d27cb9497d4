"""The same loss in other words, which one framework or the other runs more quickly."""

from typing import Any


def by_rows(w: Any, X: Any, y: Any) -> Any:
    """A product and a sum, which the compiler makes one loop of. It can beat @ on a tall table."""
    return (((X * w).sum(axis=1) - y) ** 2).mean() / 2


def transposed(w: Any, XT: Any, y: Any) -> Any:
    """JAX has only row-major arrays, so it takes a column-major X as its transpose."""
    return ((w @ XT - y) ** 2).mean() / 2


def built_in(w: Any, X: Any, y: Any) -> Any:
    """One operation for PyTorch to record in place of three."""
    from torch.nn.functional import mse_loss

    return mse_loss(X @ w, y) / 2
