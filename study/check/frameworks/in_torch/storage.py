"""What a tensor's storage holds, where that is not plainly its values.

A complex number is stored as two real ones. And PyTorch conjugates or negates a tensor by setting
a bit on it, leaving its storage as it was.
"""

import torch
from torch import Tensor

from study.check.exact.cells import Cells
from study.check.frameworks.in_torch import private


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def is_plain(tensor: Tensor) -> bool:
    """Whether its storage holds its values as they are, with no pair and no pending sign."""
    return not (tensor.is_complex() or tensor.is_neg())


def stored(tensor: Tensor) -> Tensor:
    """A plain view of its storage, with a last axis of 2 if it is complex."""
    with private.without_modes(), private.without_functorch():
        dtype, shape, strides = tensor.dtype, tuple(tensor.shape), tensor.stride()
        view, offset = torch.empty(0, dtype=dtype.to_real(), device=tensor.device), 1
        if dtype.is_complex:
            shape, strides, offset = (*shape, 2), (*(2 * k for k in strides), 1), 2
        return view.set_(tensor.untyped_storage(), offset * tensor.storage_offset(), shape, strides)


def with_bits(tensor: Tensor, cells: Cells) -> Cells:
    """From what is stored to the tensor's values, or back: each bit undoes itself."""
    cells = cells.conj() if tensor.is_conj() else cells
    return -cells if tensor.is_neg() else cells
