"""PyTorch's layers and losses, with ATen's signatures.

Some have no decomposition. The commonest are here too, as a rule is far quicker than theirs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from study.check.exact.cells import Cells, join, where
from study.check.exact.derivative import pull_back
from study.check.exact.functions import operations as ops
from study.check.exact.functions.windows import convolve, windows
from study.check.exact.steps import ZERO
from study.check.frameworks.in_torch.rules import positions_in, scaled
from study.errors import Unreplayable

PER_CHANNEL = {
    *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"),
    *(f"upsample_{kind}d" for kind in ("linear1", "bilinear2", "bicubic2", "trilinear3")),
    *(f"{kind}{k}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for k in (1, 2, 3)),
}
MOST_PIXELS = 4096


def per_channel(op: Any, x: Cells, args: tuple, kwargs: dict) -> Cells:
    """A linear map of each channel. Its matrix is what PyTorch makes of the identity's rows."""
    rank = int(op.overloadpacket.__name__[-2])
    pixels = int(np.prod(x.shape[-rank:]))
    if pixels > MOST_PIXELS:
        raise Unreplayable(f"{x.tape.operation} has over {MOST_PIXELS:,} entries in a channel")
    identity = torch.eye(pixels, dtype=torch.float64).reshape(pixels, 1, *x.shape[-rank:])
    images = op(identity, *args, **kwargs).numpy()
    matrix, rows = images.reshape(pixels, -1), x.reshape((-1, pixels))
    source, target = np.nonzero(matrix)
    bins = target + matrix.shape[1] * np.arange(len(rows))[:, None]
    sums = (rows[:, source] * matrix[source, target]).collect(bins, len(rows) * matrix.shape[1])
    return sums.reshape(x.shape[:-rank] + images.shape[2:])


def _linear(bias: Cells, a: Cells, b: Cells, beta: float = 1, alpha: float = 1) -> Cells:
    return scaled(a @ b, alpha, a) + (scaled(bias, beta, a) if beta else 0)


def _softmax(x: Cells, dim: int, _half_to_float: bool = False) -> Cells:
    powers = ops.exp(x - ops.top_of(x, dim))
    return powers / powers.sum(dim, True)


def _picked(scores: Cells, labels: np.ndarray, weight: Cells | None, ignored: int) -> tuple:
    """Where each row's label is among the flattened scores, and the weight of each row."""
    classes, counts = scores.shape[-1], labels != ignored
    labels = np.where(counts, labels, 0)
    weights = scores.lift(counts) if weight is None else where(counts, weight[labels], 0)
    return labels + classes * np.arange(labels.size).reshape(labels.shape), weights


def _nll(x: Cells, labels: np.ndarray, weight: Any, reduction: int, ignored: int) -> tuple:
    at, weights = _picked(x, labels, weight, ignored)
    losses = where(labels != ignored, -x.reshape(-1)[at] * weights, 0)
    if reduction == 0:
        return (losses,)
    total = weights.sum()
    return losses.sum() / total if reduction == 1 else losses.sum(), total


def _nll_backward(
    outer: Cells,
    x: Cells,
    labels: np.ndarray,
    weight: Any,
    reduction: int,
    ignored: int,
    total: Any,
) -> Cells:
    at, weights = _picked(x, labels, weight, ignored)
    slopes = x.moved(np.zeros_like).reshape(-1)
    slopes[at] = where(
        labels != ignored, -weights * (outer / total if reduction == 1 else outer), 0
    )
    return slopes.reshape(x.shape)


def _layer_norm(x: Cells, shape: list[int], weight: Any, bias: Any, epsilon: float) -> tuple:
    axes = range(-len(shape), 0)
    centred = x - (mean := x.mean(axes, True))
    scale = 1 / ops.sqrt((centred * centred).mean(axes, True) + epsilon)
    result = centred * scale if weight is None else centred * scale * weight
    return result if bias is None else result + bias, mean, scale


def _embedding(table: Cells, indices: np.ndarray, padding: int = -1, *_: Any) -> Cells:
    """The row of `padding_idx` is documented to get no gradient."""
    rows = table[indices]
    return rows.documented_as(where((indices == padding)[..., None], 0, rows))


def _embedding_bag(
    table: Cells,
    indices: np.ndarray,
    starts: np.ndarray,
    _by_frequency: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    weights: Cells | None = None,
    has_end: bool = False,
    padding: int = -1,
) -> tuple[Cells]:
    rows = table[indices] if weights is None else table[indices] * weights[:, None]
    bags = np.split(np.arange(len(indices)), starts)[1 : len(starts) + 1 - has_end]
    reduce: Callable = (Cells.sum, Cells.mean, ops.largest)[mode]
    kept = [bag[indices[bag] != padding] for bag in bags]
    return (join([(reduce if len(bag) else Cells.sum)(rows[bag], 0, True) for bag in kept], 0),)


def _for_each_axis(sizes: Any, rank: int) -> list[int]:
    return np.broadcast_to(sizes, rank).tolist()


def _convolve(x: Cells, kernel: Cells, bias: Any, *settings: Any) -> Cells:
    stride, padding, dilation, transposed, extra, groups = settings
    rank, spread = kernel.ndim - 2, None
    stride, padding, dilation, extra = (
        _for_each_axis(sizes, rank) for sizes in (stride, padding, dilation, extra)
    )
    pads = [(p, p) for p in padding]
    if transposed:  # an ordinary one, with the kernel turned round, on entries set apart
        grouped = kernel.reshape((groups, -1, *kernel.shape[1:])).moved(np.swapaxes, 1, 2)
        kernel = grouped.reshape((-1, *grouped.shape[2:])).moved(np.flip, range(2, 2 + rank))
        reach = np.multiply(dilation, np.subtract(kernel.shape[2:], 1)) - padding
        pads, spread, stride = list(zip(reach, reach + extra, strict=True)), stride, [1] * rank
    result = convolve(x, kernel, stride, pads, dilation, spread, groups)
    return result if bias is None else result + bias.reshape((-1, *[1] * rank))


def _convolution_backward(outer: Cells, x: Cells, kernel: Cells, _: Any, *settings: Any) -> list:
    """It is linear in each of x and the kernel, so the slope by one needs only that one's shape."""
    *settings, wanted = settings  # type: ignore[assignment]
    slopes: list[Cells | None] = [None, None, outer.sum([0, *range(2, outer.ndim)])]
    if wanted[0]:
        blank = x.moved(np.zeros_like)
        (slopes[0],) = pull_back(lambda x: _convolve(x, kernel, None, *settings), [blank], outer)
    if wanted[1]:
        blank = kernel.moved(np.zeros_like)
        (slopes[1],) = pull_back(lambda k: _convolve(x, k, None, *settings), [blank], outer)
    return slopes


def _unpool(rank: int, outer: Cells, x: Cells, *settings: Any) -> Cells:
    """Each incoming gradient goes to the pixel that won its window."""
    winners, corners = settings[-1], positions_in(x).min(tuple(range(-rank, 0)), keepdims=True)
    return outer.collect(corners + winners, x.ids.size).reshape(x.shape)


def _largest_among(x: Cells, positions: np.ndarray, rank: int) -> tuple[Cells, np.ndarray]:
    """The last axis of `positions` lists a window's pixels, with −1 for one that is outside."""
    candidates = join(
        [x.reshape((*x.shape[:-rank], -1)), np.full((*x.shape[:-rank], 1), -np.inf)], -1
    )
    candidates = candidates[..., positions]
    winners = ops.argmax(candidates, -1, True)
    where_from = np.take_along_axis(np.broadcast_to(positions, candidates.shape), winners, -1)
    return candidates.moved(np.take_along_axis, winners, -1)[..., 0], where_from[..., 0]


def _max_pool(
    rank: int,
    x: Cells,
    size: Any,
    stride: Any = (),
    pad: Any = 0,
    apart: Any = 1,
    ceil: bool = False,
) -> tuple[Cells, np.ndarray]:
    size, stride, pad, apart = (_for_each_axis(s, rank) for s in (size, stride or size, pad, apart))
    pixels = positions_in(x[(0,) * (x.ndim - rank)])
    pool = getattr(torch.nn.functional, f"max_pool{rank}d")
    shape = pool(torch.zeros(1, *pixels.shape), size, stride, pad, apart, ceil).shape[1:]
    pads = [(p, p + s) for p, s in zip(pad, stride, strict=True)]
    positions = windows(pixels, size, stride, pads, apart, fill=-1)[tuple(map(slice, shape))]
    return _largest_among(x, positions, rank)


def _adaptive_max_pool(x: Cells, shape: list[int]) -> tuple[Cells, np.ndarray]:
    pixels, rank = positions_in(x[(0,) * (x.ndim - len(shape))]), len(shape)
    spans = [
        [np.arange(k * n // m, -((k + 1) * n // -m)) for k in range(m)]
        for n, m in zip(pixels.shape, shape, strict=True)
    ]
    positions = np.full((*shape, np.prod([max(map(len, each)) for each in spans])), -1)
    for at in np.ndindex(*shape):
        inside = pixels[np.ix_(*(each[k] for each, k in zip(spans, at, strict=True)))].ravel()
        positions[at][: len(inside)] = inside
    return _largest_among(x, positions, rank)


def _grid_sample(x: Cells, grid: Cells, mode: int, padding: int, align_corners: bool) -> Any:
    """Linear interpolation, along one axis after another. Other modes are left to PyTorch."""
    if mode != 0 or padding == 2:
        return NotImplemented
    rank, sizes = x.ndim - 2, np.array(x.shape[:1:-1])  # as in the grid, the last axis first
    at = grid * ((sizes - align_corners) / 2) + (sizes - 1) / 2
    at = ops.clip(at, 0, sizes - 1) if padding == 1 else at
    below = ops.floor(at)
    corners = np.indices([2] * rank).T.reshape([2] * rank + [1] * (grid.ndim - 1) + [rank])
    pixels = np.nan_to_num(below.floats()).clip(-2, sizes).astype(int) + corners
    is_inside = ((pixels >= 0) & (pixels < sizes)).all(-1)
    image = np.arange(len(x)).reshape([-1] + [1] * rank)
    index = (image, *np.moveaxis(pixels.clip(0, sizes - 1), -1, 0)[::-1])
    values = where(is_inside[..., None], x.moved(np.moveaxis, 1, -1)[index], Cells(x.tape, ZERO))
    shares = at - below
    for axis in reversed(range(rank)):
        values = values[0] + (values[1] - values[0]) * shares[..., axis, None]
    return values.moved(np.moveaxis, -1, 1)


def _ctc(
    scores: Cells, targets: np.ndarray, frames: Any, lengths: Any, blank: int = 0, *_: Any
) -> tuple:
    """Minus the log of the probability of all alignments, by the forward recursion."""
    losses, totals, starts = [], [], np.cumsum([0, *lengths])
    for k, length in enumerate(lengths):
        labels = np.full(2 * length + 1, blank)
        labels[1::2] = (
            targets[k, :length] if targets.ndim == 2 else targets[starts[k] : starts[k + 1]]
        )
        may_skip = np.r_[False, False, labels[2:] != labels[:-2]][: len(labels)]
        chances = ops.exp(scores[: frames[k], k, labels])
        alive = where(np.arange(len(labels)) < 2, chances[0], 0)
        for t in range(1, frames[k]):
            padded = join([np.zeros(2), alive], 0)
            alive = (alive + padded[1:-1] + where(may_skip, padded[:-2], 0)) * chances[t]
        losses.append(-ops.log(alive[-2:].sum())[None])
        totals.append(ops.exp(scores[: frames[k], k]).sum()[None])
    # PyTorch documents that the scores come from a log_softmax, and its slope relies on that.
    return (join(losses, 0).documented_as(join(losses, 0) + join(totals, 0)),)


def _multilabel_margin(x: Cells, labels: np.ndarray, reduction: int) -> tuple[Cells]:
    """PyTorch's own decomposition counts the labels after the first −1, and its kernel doesn't."""
    listed, count = np.cumprod(labels >= 0, axis=-1) > 0, x.shape[-1]
    others = ~((labels[..., None] == np.arange(count)) & listed[..., None]).any(axis=-2)
    margins = 1 - x.moved(np.take_along_axis, labels, -1)[..., None] + x[..., None, :]
    losses = ops.maximum(where(listed[..., None] & others[..., None, :], margins, 0), 0)
    losses = losses.sum((-2, -1)) / count
    return ((losses, losses.mean(), losses.sum())[reduction],)


def _distances(a: Cells, b: Cells, p: float, *_: Any) -> Cells:
    return ops.norm(a[..., None, :] - b[..., None, :, :], p, -1)


def _trilinear(*arguments: Any) -> Cells:
    factors, new_axes, summed = arguments[:3], arguments[3:6], arguments[6]
    a, b, c = (x.moved(np.expand_dims, axes) for x, axes in zip(factors, new_axes, strict=True))
    return (a * b * c).sum(summed)


LAYERS: dict[str, Callable] = {
    "addmm": _linear,
    "_softmax": _softmax,
    "_softmax_backward_data": lambda outer, y, dim, _: y * (outer - (outer * y).sum(dim, True)),
    "_log_softmax": lambda x, dim, _: x - ops.logsumexp(x, dim, True),
    "_log_softmax_backward_data": lambda outer, y, dim, _: (
        outer - ops.exp(y) * outer.sum(dim, True)
    ),
    "nll_loss_forward": _nll,
    "nll_loss_backward": _nll_backward,
    "tanh_backward": lambda outer, y: outer * (1 - y * y).conj(),
    "sigmoid_backward": lambda outer, y: outer * ((1 - y) * y).conj(),
    "threshold_backward": lambda outer, x, limit: where(x <= limit, 0, outer),
    "native_layer_norm": _layer_norm,
    "embedding": _embedding,
    "convolution_backward": _convolution_backward,
    **{f"max_pool{k}d_with_indices_backward": partial(_unpool, k) for k in (2, 3)},
    **dict.fromkeys(["_embedding_bag", "_embedding_bag_forward_only"], _embedding_bag),
    "convolution": _convolve,
    **{f"max_pool{k}d_with_indices": partial(_max_pool, k) for k in (2, 3)},
    **{f"adaptive_max_pool{k}d": _adaptive_max_pool for k in (2, 3)},
    **{f"grid_sampler_{k}d": _grid_sample for k in (2, 3)},
    "_cdist_forward": _distances,
    "_cdist_backward": lambda outer, a, b, p, _: pull_back(
        lambda a: _distances(a, b, p), [a], outer
    ),
    "_ctc_loss": _ctc,
    "multilabel_margin_loss_forward": _multilabel_margin,
    "_trilinear": _trilinear,
}
