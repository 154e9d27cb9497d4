"""Convolution and pooling: lay the sliding windows out side by side, then multiply or pick."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from study.check.exact.cells import Cells
from study.check.exact.steps import ZERO

Sizes = Sequence[int]


def windows(
    ids: np.ndarray,
    size: Sizes,
    stride: Sizes,
    padding: Sequence[Sizes],
    dilation: Sizes,
    spread: Sizes | None = None,
    fill: int = ZERO,
) -> np.ndarray:
    """Over the last axes: [..., *where the window is, an entry of it].

    `dilation` sets a window's entries apart, and `spread` those of the array. Padding may be
    negative.
    """
    axes = range(ids.ndim - len(size), ids.ndim)
    for axis, (low, high), step in zip(axes, padding, spread or [1] * len(size), strict=True):
        length = (ids.shape[axis] - 1) * step + 1
        at = np.arange(-low, length + high)
        inside = (at >= 0) & (at < length) & (at % step == 0)
        picked = np.take(np.moveaxis(ids, axis, -1), at // step, axis=-1, mode="clip")
        ids = np.moveaxis(np.where(inside, picked, fill), -1, axis)
    reach = [(k - 1) * step + 1 for k, step in zip(size, dilation, strict=True)]
    view = sliding_window_view(ids, reach, tuple(axes))
    steps: tuple = (..., *(slice(None, None, step) for step in (*stride, *dilation)))
    view = view[steps]
    return view.reshape(*view.shape[: -len(size)], -1)


def convolve(
    x: Cells,
    kernel: Cells,
    stride: Sizes,
    padding: Sequence[Sizes],
    dilation: Sizes,
    spread: Sizes | None,
    groups: int,
) -> Cells:
    """x is [example, channel, ...], and the kernel [channel out, channel in its group, ...]."""
    patches = x.moved(windows, kernel.shape[2:], stride, padding, dilation, spread)
    examples, _, *places, _ = patches.shape
    columns = patches.moved(np.moveaxis, -1, 2).reshape((examples, groups, -1, np.prod(places)))
    rows = kernel.reshape((groups, len(kernel) // groups, -1))
    return (rows @ columns).reshape((examples, len(kernel), *places))
