"""The PyTorch operations that its own decompositions end in, with ATen's signatures."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from study.check.trace import matrices
from study.check.trace import operations as ops
from study.check.trace.cells import Cells, join, lifted, where
from study.check.trace.operations import FUNCTIONS
from study.check.trace.tape import Unreplayable
from study.check.trace.windows import convolve, windows

BLANKS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
POSITIONS = {"index", "indices", "mask", "condition", "repeats"}  # arguments that are not values
MOVES = {
    *("clone", "cat", "stack", "flip", "roll", "repeat", "tril", "triu", "diag_embed", "where"),
    *("index", "_unsafe_index", "index_select", "gather", "take", "embedding", "masked_select"),
    *("masked_fill", "masked_scatter", "index_fill", "index_copy", "scatter", "fill", "zero"),
    *("select_scatter", "slice_scatter", "diagonal_scatter", "as_strided_scatter", "im2col"),
    *("select_backward", "slice_backward", "diagonal_backward", "constant_pad_nd"),
    *(f"{kind}_pad{k}d" for kind in ("reflection", "replication") for k in (1, 2, 3)),
}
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


def _reduction(reduce: Callable) -> Callable:
    return lambda x, dim=None, keepdim=False, **_: reduce(x, None if dim == [] else dim, keepdim)


def _extreme(position: Callable, pairwise: Callable, reduce: Callable) -> Callable:
    def extreme(x: Cells, dim: Any = None, keepdim: bool = False) -> Any:
        if not isinstance(dim, int):
            return reduce(x) if dim is None else pairwise(x, dim)
        at = position(x, dim, True)
        return x.moved(np.take_along_axis, at, dim) if x.ndim else x, at

    return extreme


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Cells:
    quotient = FUNCTIONS["divide"](a, b)
    return FUNCTIONS[rounding_mode](quotient) if rounding_mode else quotient


def _scaled(x: Any, factor: Any, like: Any) -> Any:
    return x if factor == 1 else lifted(x, like)[0] * factor


def _sort(x: Cells, dim: int = -1, descending: bool = False, **_: Any) -> tuple:
    order = ops.argsort(x, dim, descending)
    return x.moved(np.take_along_axis, order, dim), order


def _top(x: Cells, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True) -> tuple:
    values, order = _sort(x, dim, largest)
    return values.moved(np.take, range(k), dim), np.take(order, range(k), dim)


def _ranked(x: Cells, k: int, dim: int = -1, _keepdim: bool = False) -> tuple:
    values, order = _sort(x, dim)
    return values.moved(np.take, k - 1, dim), np.take(order, k - 1, dim)


def _median(x: Cells, dim: int | None = None, _keepdim: bool = False) -> Any:
    if dim is None:
        return _median(x.reshape(-1), 0)[0]
    return _ranked(x, (x.shape[dim] + 1) // 2, dim)


def _variance(x: Cells, dim: Any = None, correction: Any = None, *_: Any, **__: Any) -> Cells:
    return ops.variance(x, dim or None, False, 1 if correction is None else int(correction))


def _numbers(x: Cells) -> np.ndarray:
    return np.arange(x.ids.size).reshape(x.shape)


def _index_put(x: Cells, indices: list, values: Any, accumulate: bool = False, *_: Any) -> Cells:
    index = tuple(slice(None) if each is None else each for each in indices)
    if accumulate:
        return ops.scatter_add(x, _numbers(x)[index], x.lift(values))
    x[index] = values
    return x


def _scatter_add(x: Cells, dim: int, index: np.ndarray, source: Cells) -> Cells:
    targets = torch.gather(torch.tensor(_numbers(x)), dim, torch.tensor(index)).numpy()
    return ops.scatter_add(x, targets, source[tuple(map(slice, index.shape))])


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
    pixels = _numbers(x[(0,) * (x.ndim - rank)])
    pool = getattr(torch.nn.functional, f"max_pool{rank}d")
    shape = pool(torch.zeros(1, *pixels.shape), size, stride, pad, apart, ceil).shape[1:]
    pads = [(p, p + s) for p, s in zip(pad, stride, strict=True)]
    positions = windows(pixels, size, stride, pads, apart, fill=-1)[tuple(map(slice, shape))]
    return _largest_among(x, positions, rank)


def _adaptive_max_pool(x: Cells, shape: list[int]) -> tuple[Cells, np.ndarray]:
    pixels, rank = _numbers(x[(0,) * (x.ndim - len(shape))]), len(shape)
    spans = [
        [np.arange(k * n // m, -((k + 1) * n // -m)) for k in range(m)]
        for n, m in zip(pixels.shape, shape, strict=True)
    ]
    positions = np.full((*shape, np.prod([max(map(len, each)) for each in spans])), -1)
    for at in np.ndindex(*shape):
        inside = pixels[np.ix_(*(each[k] for each, k in zip(spans, at, strict=True)))].ravel()
        positions[at][: len(inside)] = inside
    return _largest_among(x, positions, rank)


def _ctc(
    scores: Cells, targets: np.ndarray, frames: Any, lengths: Any, blank: int = 0, *_: Any
) -> tuple:
    """Minus the log of the probability of all alignments, by the forward recursion."""
    losses, starts = [], np.cumsum([0, *lengths])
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
    return (join(losses, 0),)


def _multilabel_margin(x: Cells, labels: np.ndarray, reduction: int) -> tuple[Cells]:
    """PyTorch's own decomposition counts the labels after the first −1, and its kernel doesn't."""
    listed, count = np.cumprod(labels >= 0, axis=-1) > 0, x.shape[-1]
    others = ~((labels[..., None] == np.arange(count)) & listed[..., None]).any(axis=-2)
    margins = 1 - x.moved(np.take_along_axis, labels, -1)[..., None] + x[..., None, :]
    losses = ops.maximum(where(listed[..., None] & others[..., None, :], margins, 0), 0)
    losses = losses.sum((-2, -1)) / count
    return ((losses, losses.mean(), losses.sum())[reduction],)


def _solve(A: Cells, B: Cells, *, left: bool = True, **_: Any) -> tuple:
    if B.ndim == A.ndim - 1 and B.shape == A.shape[:-1]:
        return _solve(A, B[..., None])[0][..., 0], *_lu(A)
    return matrices.solve(A, B) if left else matrices.solve(A.mT, B.mT).mT, *_lu(A)


def _lu(A: Cells, **_: Any) -> tuple[Cells, np.ndarray]:
    factors, swaps, _order = matrices.lu(A)
    return factors, swaps + 1


def _by_columns(A: Cells) -> tuple[Cells, np.ndarray]:
    """For a determinant, PyTorch factors the transpose if that saves a copy."""
    return _lu(A.mT if A.ids.flags.c_contiguous else A)


def _distances(a: Cells, b: Cells, p: float, *_: Any) -> Cells:
    return ops.norm(a[..., None, :] - b[..., None, :, :], p, -1)


def _lu_solve(
    LU: Cells, swaps: np.ndarray, B: Cells, left: bool = True, adjoint: bool = False
) -> Cells:
    P = torch.lu_unpack(torch.zeros(LU.shape), torch.tensor(swaps), unpack_data=False)[0].numpy()
    n = LU.shape[-1]
    A = P @ where(np.tri(n, k=-1, dtype=bool), LU, np.eye(n)) @ LU.moved(np.triu)
    return _solve(A.mT if adjoint else A, B, left=left)[0]


def _trilinear(*arguments: Any) -> Cells:
    factors, new_axes, summed = arguments[:3], arguments[3:6], arguments[6]
    a, b, c = (x.moved(np.expand_dims, axes) for x, axes in zip(factors, new_axes, strict=True))
    return (a * b * c).sum(summed)


def _cholesky(A: Cells, upper: bool = False, **_: Any) -> tuple[Cells]:
    return (matrices.cholesky(A.mT).mT if upper else matrices.cholesky(A),)


_SAME_SIGNATURE = """positive neg mul pow sqrt rsqrt exp exp2 expm1 log log1p log2 log10 sigmoid sin
cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh erf erfc erfinv lgamma digamma sinc
reciprocal hypot logaddexp xlogy maximum minimum fmax fmin abs sign sgn copysign floor ceil trunc
polygamma remainder fmod floor_divide lt le gt ge eq ne isnan isinf"""

RULES: dict[str, Callable] = {
    **{name: FUNCTIONS[name] for name in _SAME_SIGNATURE.split()},
    **{f"special_{name}": FUNCTIONS[name] for name in ("ndtr", "log_ndtr", "xlog1py")},
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], operator.matmul),
    "add": lambda a, b, alpha=1: FUNCTIONS["add"](a, _scaled(b, alpha, a)),
    "sub": lambda a, b, alpha=1: FUNCTIONS["sub"](a, _scaled(b, alpha, a)),
    "div": _divide,
    "round": lambda x, decimals=0: FUNCTIONS["rint"](x * 10**decimals) / 10**decimals,
    "clamp": lambda x, min=None, max=None: ops.clip(x, min, max),
    "relu": lambda x: ops.maximum(x, 0),
    "signbit": lambda x: x < 0,
    "equal": lambda a, b: a.shape == b.shape and (a == b).all(),
    "_to_copy": lambda x, **_: ops.cast(x, float),
    "copy": lambda x, source, *_: ops.cast(x.lift(source), float).moved(np.broadcast_to, x.shape),
    "sum": _reduction(Cells.sum),
    "mean": _reduction(Cells.mean),
    "prod": _reduction(ops.product),
    "amax": _reduction(ops.largest),
    "amin": _reduction(ops.smallest),
    "argmax": _reduction(ops.argmax),
    "argmin": _reduction(ops.argmin),
    "logsumexp": _reduction(ops.logsumexp),
    "max": _extreme(ops.argmax, ops.maximum, ops.largest),
    "min": _extreme(ops.argmin, ops.minimum, ops.smallest),
    "var": _variance,
    "var_mean": lambda x, dim=None, *_, **p: (_variance(x, dim, *_, **p), x.mean(dim or None)),
    "linalg_vector_norm": lambda x, order=2, dim=None, *_, **__: ops.norm(x, order, dim),
    "cumsum": lambda x, dim, **_: ops.running(operator.add, x, dim),
    "cumprod": lambda x, dim, **_: ops.running(operator.mul, x, dim),
    "logcumsumexp": partial(ops.running, FUNCTIONS["logaddexp"]),
    "sort": _sort,
    "topk": _top,
    "kthvalue": _ranked,
    "median": _median,
    **dict.fromkeys(["index_put", "_unsafe_index_put", "_index_put_impl"], _index_put),
    "scatter_add": _scatter_add,
    **dict.fromkeys(["_embedding_bag", "_embedding_bag_forward_only"], _embedding_bag),
    "convolution": _convolve,
    **{f"max_pool{k}d_with_indices": partial(_max_pool, k) for k in (2, 3)},
    **{f"adaptive_max_pool{k}d": _adaptive_max_pool for k in (2, 3)},
    "_cdist_forward": _distances,
    "_cdist_backward": lambda outer, a, b, p, _: ops.pull_back(
        lambda a: _distances(a, b, p), [a], outer
    ),
    "_ctc_loss": _ctc,
    "multilabel_margin_loss_forward": _multilabel_margin,
    "_trilinear": _trilinear,
    "_linalg_solve_ex": _solve,
    "linalg_lu_factor_ex": _lu,
    "linalg_lu_solve": _lu_solve,
    "linalg_inv_ex": lambda A, **_: (matrices.inverse(A),),
    "_linalg_det": lambda A: (matrices.determinant(A), *_by_columns(A)),
    "_linalg_slogdet": lambda A: (*matrices.signed_log_determinant(A), *_by_columns(A)),
    "linalg_cholesky_ex": _cholesky,
    "linalg_solve_triangular": lambda A, B, upper, left=True, unitriangular=False: (
        matrices.solve_triangular(A, B, not upper, unitriangular, left)
    ),
}
