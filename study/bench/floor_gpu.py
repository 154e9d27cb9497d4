"""One read of X and y on a GPU, dressed as an implementation: no gradient can be quicker."""

from torch import Tensor

from implementations.with_torch import array, wait

__all__ = ["array", "gradient", "wait"]

NAME = "One read of X and y"
KIND = "floor"


def gradient(w: Tensor, X: Tensor, y: Tensor) -> Tensor:
    return X.sum() + y.sum()
