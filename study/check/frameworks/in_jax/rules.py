"""JAX's primitives in terms of the tape's operations, with their parameters as a jaxpr has them."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import numpy as np

from study.check.exact.cells import Cells, join
from study.check.exact.derivative import pull_back
from study.check.exact.functions import fourier, matrices, spectra
from study.check.exact.functions import operations as ops
from study.check.exact.functions.operations import FUNCTIONS
from study.check.exact.functions.windows import convolve, windows
from study.check.frameworks.in_jax import shortcuts
from study.errors import Unreplayable


def _either(move: Callable) -> Callable:
    """A NumPy function that only moves entries, made to take cells as well as plain arrays."""
    return lambda x, *_, **p: x.moved(move, **p) if isinstance(x, Cells) else move(x, **p)


def _select(which: np.ndarray, *cases: Any) -> Any:
    if isinstance(cases[0], Cells):
        return Cells(cases[0].tape, _select(which, *(case.ids for case in cases)))
    return np.choose(np.asarray(which, int), cases)


def _as_array(x: Any) -> Any:
    return x if isinstance(x, Cells) else np.asarray(x)


def _concatenate(*parts: Any, dimension: int) -> Any:
    is_cells = isinstance(parts[0], Cells)
    return join(parts, dimension) if is_cells else np.concatenate(parts, dimension)


def _split(x: Any, sizes: Sequence[int], axis: int) -> list:
    take, ends = _either(np.take), np.cumsum(sizes)
    return [take(x, indices=range(e - n, e), axis=axis) for n, e in zip(sizes, ends, strict=True)]


def _box(x: Any, starts: Sequence[Any], sizes: Sequence[int]) -> tuple[slice, ...]:
    """JAX moves a slice that would stick out of the array back inside it."""
    corner = np.clip(np.array(starts, int), 0, np.subtract(x.shape, sizes))
    return tuple(map(slice, corner, corner + sizes))


def _update_slice(x: Any, update: Any, *starts: Any) -> Any:
    result = _either(np.copy)(x)
    result[_box(x, starts, update.shape)] = update
    return result


# The commonest moves, which JAX would compile anew for every shape.
IN_NUMPY: dict[str, Callable] = {
    **{name: _either(move) for name, move in shortcuts.REARRANGEMENTS.items()},
    "select_n": _select,
    "concatenate": _concatenate,
    "split": _split,
    "dynamic_slice": lambda x, *starts, slice_sizes: _as_array(x)[_box(x, starts, slice_sizes)],
    "dynamic_update_slice": _update_slice,
    "iota": lambda dtype, shape, dimension, **_: np.indices(shape)[dimension].astype(dtype),
    "stop_gradient": lambda x: x.stopped() if isinstance(x, Cells) else x,
}
# A loop's counters and tests, which NumPy works out far sooner than JAX.
OF_WHOLE_NUMBERS: dict[str, Callable] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne")
    },
    **{
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "not": np.invert,
        "convert_element_type": np.asarray,
    },
}
# These only move entries, so JAX's own kernel runs on the cell numbers.
MOVES = {
    *("gather", "scatter", "pad", "stack", "unstack", "tile", "copy", "copy_p", "device_put"),
    *("name", "optimization_barrier"),
}


def _scatter_add(x: Cells, indices: Any, updates: Cells, **params: Any) -> Cells:
    """Its transpose picks from x at the very places that it adds to."""

    def add(values: jax.Array) -> jax.Array:
        clips = params["mode"] is jax.lax.GatherScatterMode.CLIP  # every other mode drops
        layout, mode = params["dimension_numbers"], "clip" if clips else "drop"
        return jax.lax.scatter_add(np.zeros(x.shape), indices, values, layout, mode=mode)

    with jax.enable_x64(True):
        numbers = np.arange(1.0, x.ids.size + 1).reshape(x.shape)
        (targets,) = jax.vjp(add, np.zeros(updates.shape))[1](numbers)
    return ops.scatter_add(x, np.asarray(targets).astype(int) - 1, updates)


def _sort(*operands: Any, dimension: int, num_keys: int, **_: Any) -> list:
    if num_keys != 1 or not isinstance(operands[0], Cells):
        keys = [x.floats() if isinstance(x, Cells) else x for x in operands[:num_keys]]
        order = np.lexsort(keys[::-1], dimension)
    else:
        order = ops.argsort(operands[0], dimension)
    take = _either(partial(np.take_along_axis, indices=order, axis=dimension))
    return [take(x if isinstance(x, Cells) else np.asarray(x)) for x in operands]


def _top_k(x: Cells, k: int, axis: int = -1, **_: Any) -> tuple[Cells, np.ndarray]:
    order = np.take(ops.argsort(x, axis, descending=True), range(k), axis)
    return x.moved(np.take_along_axis, order, axis), order


def _convolve(x: Cells, kernel: Cells, dimension_numbers: Any, **p: Any) -> Cells:
    x, kernel = (
        each.moved(np.transpose, axes)
        for each, axes in zip((x, kernel), dimension_numbers, strict=False)
    )
    groups = p["batch_group_count"]  # its groups of examples are groups of channels, in effect
    x = x.reshape((groups, -1, *x.shape[1:])).moved(np.swapaxes, 0, 1)
    x = x.reshape((len(x), -1, *x.shape[3:]))
    steps = p["window_strides"], p["padding"], p["rhs_dilation"], p["lhs_dilation"]
    result = convolve(x, kernel, *steps, groups * p["feature_group_count"])
    return result.moved(np.transpose, np.argsort(dimension_numbers.out_spec))


def _pool(reduce: Callable, fill: float, x: Cells, **p: Any) -> Cells:
    size, ones = p["window_dimensions"], [1] * x.ndim
    steps = (
        p["window_strides"],
        p["padding"],
        p.get("window_dilation", ones),
        p.get("base_dilation"),
    )
    return reduce(x.moved(windows, size, *steps, int(x.lift(fill).ids)), -1)


def _unpool(outer: Cells, x: Cells, select_prim: Any, **p: Any) -> Cells:
    """The VJP of pooling by the maximum or the minimum."""
    name = "reduce_window_max" if select_prim.name == "ge" else "reduce_window_min"
    return pull_back(partial(RULES[name], **p), [x], outer)[0]


def _pick_pooled(picked: Cells, x: Cells, select_prim: Any, **p: Any) -> Cells:
    """From each window of `picked`, the entry at which that window of x is largest, or least."""
    find, fill = (ops.argmax, -np.inf) if select_prim.name == "ge" else (ops.argmin, np.inf)
    at = _pool(lambda each, _: find(each, [each.ndim - 1]), fill, x, **p)
    take = partial(np.take_along_axis, indices=np.asarray(at)[..., None], axis=-1)
    return _pool(lambda each, axis: each.moved(take).sum(axis), 0, picked, **p)


def _triangular(A: Cells, B: Cells, transpose_a: bool, lower: bool, **p: Any) -> Cells:
    A = A.conj() if p["conjugate_a"] else A
    A = A.mT if transpose_a else A
    return matrices.solve_triangular(A, B, lower != transpose_a, p["unit_diagonal"], p["left_side"])


def _fft(x: Cells, fft_type: Any, fft_lengths: Sequence[int]) -> Cells:
    kinds, axes = jax.lax.FftType, range(-len(fft_lengths), 0)
    if fft_type == kinds.RFFT:
        return fourier.half_spectrum(x, axes)
    if fft_type == kinds.IRFFT:
        return fourier.from_half_spectrum(x, axes, fft_lengths[-1]) / math.prod(fft_lengths)
    if fft_type == kinds.IFFT:
        return fourier.transform(x, axes, inverse=True) / math.prod(fft_lengths)
    return fourier.transform(x, axes)


def _kernel(primitive: Any, **params: Any) -> Callable:
    return jax.enable_x64(True)(partial(primitive.bind, **params))


def _eigh(A: Cells, **p: Any) -> tuple[Cells, Cells]:
    kernel = _kernel(jax.lax.linalg.eigh_p, **p)
    return spectra.eigh(A, p["lower"], lambda floats: kernel(floats)[::-1])[::-1]


def _svd(A: Cells, **p: Any) -> list[Cells]:
    """JAX has the singular values first."""
    if not p["compute_uv"]:
        return [spectra.singular_values(A)]
    kernel = _kernel(jax.lax.linalg.svd_p, **p)
    U, values, Vh = spectra.svd(A, lambda floats: operator.itemgetter(1, 0, 2)(kernel(floats)))
    return [values, U, Vh]


def _qr(A: Cells, full_matrices: bool, pivoting: bool, **_: Any) -> tuple[Cells, Cells]:
    if pivoting:
        raise Unreplayable(f"there is no rule for pivoting in {A.tape.operation}")
    return spectra.qr(A, full_matrices)


def _over_axes(reduce: Callable) -> Callable:
    return lambda x, axes, **_: reduce(x, axes)


# Each takes a primitive's inputs and parameters, and returns its results as cells.
RULES: dict[str, Callable] = {
    **IN_NUMPY,
    "convert_element_type": lambda x, new_dtype, **_: ops.cast(x, new_dtype),
    "add_any": operator.add,
    "max": ops.maximum,
    "min": ops.minimum,
    "clamp": lambda low, x, high: ops.clip(x, low, high),
    "one_minus_square": lambda x: 1 - x * x,
    "polynomial": lambda x, *rising, **_: reduce(lambda total, a: total * x + a, rising[::-1]),
    **dict.fromkeys(["fma", "fmuladd"], lambda a, b, c, **_: a * b + c),
    "integer_pow": lambda x, y: x**y,
    "round": lambda x, rounding_method: (
        FUNCTIONS["rint"](x) if rounding_method else ops.sign(x) * ops.floor(ops.absolute(x) + 0.5)
    ),
    "lt_to": operator.lt,
    "le_to": operator.le,
    "eq_to": operator.eq,
    "reduce_sum": _over_axes(Cells.sum),
    "reduce_prod": _over_axes(ops.product),
    "reduce_max": _over_axes(ops.largest),
    "reduce_min": _over_axes(ops.smallest),
    "argmax": _over_axes(ops.argmax),
    "argmin": _over_axes(ops.argmin),
    "cumsum": partial(ops.running, operator.add),
    "cumprod": partial(ops.running, operator.mul),
    "cummax": partial(ops.running, ops.maximum),
    "cummin": partial(ops.running, ops.minimum),
    "cumlogsumexp": partial(ops.running, FUNCTIONS["logaddexp"]),
    "dot_general": lambda a, b, dimension_numbers, **_: ops.contract(a, b, *dimension_numbers),
    "scatter-add": _scatter_add,
    "sort": _sort,
    "top_k": _top_k,
    "conv_general_dilated": _convolve,
    "reduce_window_sum": partial(_pool, Cells.sum, 0),
    "reduce_window_max": partial(_pool, ops.largest, -np.inf),
    "reduce_window_min": partial(_pool, ops.smallest, np.inf),
    "select_and_scatter_add": _unpool,
    "select_and_gather_add": _pick_pooled,
    "psum": _over_axes(Cells.sum),
    "lu": matrices.lu,
    "cholesky": matrices.cholesky,
    "triangular_solve": _triangular,
    "eigh": _eigh,
    "svd": _svd,
    "qr": _qr,
    "fft": _fft,
    "conj": lambda x, **_: x.conj(),
}
