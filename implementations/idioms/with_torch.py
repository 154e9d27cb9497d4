from torch import Tensor
from torch.nn.functional import mse_loss


def built_in(w: Tensor, X: Tensor, y: Tensor) -> Tensor:
    """One operation for PyTorch to record in place of three."""
    return mse_loss(X @ w, y) / 2
