"""The PyTorch operations that its own decompositions end in, with ATen's signatures."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from study.check.exact.cells import Cells, lifted, where
from study.check.exact.complex_numbers import squared_modulus
from study.check.exact.functions import fourier, matrices, spectra
from study.check.exact.functions import operations as ops
from study.check.exact.functions.operations import FUNCTIONS
from study.check.exact.steps import Origin

FILLED = {  # results that owe only their shape, if that, to the tensor that they are made from
    *(f"{kind}_like" for kind in ("zeros", "ones", "full", "rand", "randn", "randint")),
    *("new_zeros", "new_ones", "new_full", "_new_zeros_with_same_feature_meta"),
    *("is_same_size", "is_pinned", "is_set_to", "_has_same_storage_numel"),
}
DETERMINANTS = {"_linalg_det", "_linalg_slogdet"}
POSITIONS = {"index", "indices", "mask", "condition", "repeats"}  # arguments that are not values
MOVES = {
    *("cat", "stack", "flip", "roll", "repeat", "tril", "triu", "diag_embed", "where"),
    *("index", "_unsafe_index", "index_select", "gather", "take", "masked_select"),
    *("masked_fill", "masked_scatter", "index_fill", "index_copy", "scatter", "fill", "zero"),
    *("select_scatter", "slice_scatter", "diagonal_scatter", "as_strided_scatter", "im2col"),
    *("select_backward", "slice_backward", "diagonal_backward", "constant_pad_nd"),
    *(f"{kind}_pad{k}d" for kind in ("reflection", "replication") for k in (1, 2, 3)),
}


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


def scaled(x: Any, factor: Any, like: Any) -> Any:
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
    return ops.variance(x, dim or None, False, 1 if correction is None else correction)


def positions_in(x: Cells) -> np.ndarray:
    """The place of each entry in the flattened array."""
    return np.arange(x.ids.size).reshape(x.shape)


def _index_put(x: Cells, indices: list, values: Any, accumulate: bool = False, *_: Any) -> Cells:
    index = tuple(slice(None) if each is None else each for each in indices)
    if accumulate:
        return ops.scatter_add(x, positions_in(x)[index], x.lift(values))
    x[index] = values
    return x


def _scatter_add(x: Cells, dim: int, index: np.ndarray, source: Cells) -> Cells:
    targets = torch.gather(torch.tensor(positions_in(x)), dim, torch.tensor(index)).numpy()
    return ops.scatter_add(x, targets, source[tuple(map(slice, index.shape))])


def _solve(A: Cells, B: Cells, *, left: bool = True, **_: Any) -> tuple:
    if B.ndim == A.ndim - 1 and B.shape == A.shape[:-1]:
        return _solve(A, B[..., None])[0][..., 0], *_lu(A)
    return matrices.solve(A, B) if left else matrices.solve(A.mT, B.mT).mT, *_lu(A)


def _lu(A: Cells, **_: Any) -> tuple[Cells, np.ndarray]:
    factors, swaps, _order = matrices.lu(A)
    return factors, swaps + 1


def _with_factors(determinant: Callable, A: Cells, is_contiguous: bool) -> tuple:
    """PyTorch factors the transpose if that saves a copy."""
    return *determinant(A), *_lu(A.mT if is_contiguous and not A.is_complex else A)


def _lu_unpack(LU: Cells, swaps: np.ndarray, data: bool = True, pivots: bool = True) -> tuple:
    (m, n), blank = LU.shape[-2:], torch.zeros(LU.shape)
    P = torch.lu_unpack(blank, torch.tensor(swaps), unpack_data=False)[0] if pivots else None
    L = where(np.tri(m, n, -1, bool), LU, np.eye(m, n))[..., :m] if data else None
    return None if P is None else P.numpy(), L, LU.moved(np.triu)[..., :n, :] if data else None


def _next_after(x: Cells, _: Any) -> Any:
    """A step to the next float is one more rounding. That of a constant is a constant."""
    is_constant = (x.tape.origins[x.ids] == Origin.CONSTANT).all()
    return NotImplemented if is_constant else ops.copy(x)


def _lu_solve(
    LU: Cells, swaps: np.ndarray, B: Cells, left: bool = True, adjoint: bool = False
) -> Cells:
    P, L, U = _lu_unpack(LU, swaps)
    A = P @ L @ U
    return _solve(A.mH if adjoint else A, B, left=left)[0]


def _cholesky(A: Cells, upper: bool = False, **_: Any) -> tuple[Cells]:
    return (matrices.cholesky(A.mT).mT if upper else matrices.cholesky(A),)


def _all_close(a: Cells, b: Cells, rtol: float = 1e-5, atol: float = 1e-8, *_: Any) -> bool:
    """In squares, so that a gap of zero is no corner."""
    a, b = lifted(a, b)
    return bool((squared_modulus(a - b) <= (atol + rtol * ops.absolute(b)) ** 2).all())


def _eigh(A: Cells, UPLO: str = "L", compute_v: bool = True) -> tuple[Cells, ...]:
    if not compute_v:
        return spectra.eigh(A, UPLO.upper() == "L", None)[:1]
    return spectra.eigh(A, UPLO.upper() == "L", _kernel(torch.linalg.eigh, UPLO))


def _svd(A: Cells, full_matrices: bool = False, compute_uv: bool = True, **_: Any) -> tuple:
    if not compute_uv:
        return None, spectra.singular_values(A)
    return spectra.svd(A, _kernel(torch.linalg.svd, full_matrices))


def _kernel(function: Callable, *options: Any) -> Callable:
    return lambda floats: [y.numpy(force=True) for y in function(torch.tensor(floats), *options)]


def _fft_scaled(x: Cells, shape: tuple, dim: list[int], normalization: int) -> Cells:
    return fourier.scaled(x, math.prod(shape[axis] for axis in dim), normalization)


def _fft_of_complex(x: Cells, dim: list[int], normalization: int, forward: bool) -> Cells:
    return _fft_scaled(fourier.transform(x, dim, not forward), x.shape, dim, normalization)


def _fft_of_real(x: Cells, dim: list[int], normalization: int, onesided: bool) -> Cells:
    spectrum = (fourier.half_spectrum if onesided else fourier.transform)(x, dim)
    return _fft_scaled(spectrum, x.shape, dim, normalization)


def _fft_to_real(x: Cells, dim: list[int], normalization: int, last_dim_size: int) -> Cells:
    signal = fourier.from_half_spectrum(x, dim, last_dim_size)
    return _fft_scaled(signal, signal.shape, dim, normalization)


_SAME_SIGNATURE = """positive neg mul pow sqrt rsqrt exp exp2 expm1 log log1p log2 log10 sigmoid sin
cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh erf erfc erfinv lgamma digamma sinc
reciprocal hypot logaddexp xlogy maximum minimum fmax fmin abs sign sgn copysign floor ceil trunc
polygamma remainder fmod floor_divide lt le gt ge eq ne isnan isinf complex polar angle"""

RULES: dict[str, Callable] = {
    **{name: FUNCTIONS[name] for name in _SAME_SIGNATURE.split()},
    **{f"special_{name}": FUNCTIONS[name] for name in ("ndtr", "log_ndtr", "xlog1py")},
    **dict.fromkeys(["mm", "bmm", "mv", "dot"], operator.matmul),
    **dict.fromkeys(["conj_physical", "_conj_physical"], FUNCTIONS["conjugate"]),
    "vdot": lambda a, b: a.conj() @ b,
    "add": lambda a, b, alpha=1: FUNCTIONS["add"](a, scaled(b, alpha, a)),
    "sub": lambda a, b, alpha=1: FUNCTIONS["sub"](a, scaled(b, alpha, a)),
    "div": _divide,
    "round": lambda x, decimals=0: FUNCTIONS["rint"](x * 10**decimals) / 10**decimals,
    "clamp": lambda x, min=None, max=None: ops.clip(x, min, max),
    "relu": lambda x: ops.maximum(x, 0),
    "nextafter": _next_after,
    "signbit": lambda x: x < 0,
    "equal": lambda a, b: a.shape == b.shape and (a == b).all(),
    "allclose": _all_close,
    "_to_copy": lambda x, **_: ops.copy(x),
    "clone": lambda x, **_: x,
    "is_nonzero": lambda x: (x != 0).all(),
    "copy": lambda x, source, *_: ops.copy(x.lift(source)).moved(np.broadcast_to, x.shape),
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
    "_linalg_solve_ex": _solve,
    "linalg_lu_factor_ex": _lu,
    "linalg_lu_solve": _lu_solve,
    "linalg_inv_ex": lambda A, **_: (matrices.inverse(A),),
    "lu_unpack": _lu_unpack,
    "_linalg_det": partial(_with_factors, lambda A: (matrices.determinant(A),)),
    "_linalg_slogdet": partial(_with_factors, matrices.signed_log_determinant),
    "linalg_cholesky_ex": _cholesky,
    "_linalg_eigh": _eigh,
    "_linalg_svd": _svd,
    "linalg_qr": lambda A, mode="reduced": spectra.qr(A, mode == "complete"),
    "_fft_c2c": _fft_of_complex,
    "_fft_r2c": _fft_of_real,
    "_fft_c2r": _fft_to_real,
    "linalg_solve_triangular": lambda A, B, upper, left=True, unitriangular=False: (
        matrices.solve_triangular(A, B, not upper, unitriangular, left)
    ),
}
