"""JAX's operations, read from the jaxpr. A custom backward rule's are in there too."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from study.check.exact.cells import Cells, from_floats, join
from study.check.exact.derivative import pull_back
from study.check.exact.functions import fourier, matrices, spectra
from study.check.exact.functions import operations as ops
from study.check.exact.functions.operations import FUNCTIONS
from study.check.exact.functions.windows import convolve, windows
from study.check.exact.tape import Tape
from study.check.frameworks.in_jax import shortcuts
from study.check.running.source_lines import Operation, Place, innermost, is_users
from study.errors import Unreplayable

CELLS_PER_EQUATION, CELLS_PER_KERNEL = 40, 400  # what reading one costs, and what running one does


def _dtype(atom: Any) -> np.dtype:
    return atom.aval.dtype


def _is_float(aval: Any) -> bool:
    return bool(jnp.issubdtype(aval.dtype, jnp.inexact))


def evaluate(tape: Tape, closed: Any, arguments: Sequence[Any], place: Place | None = None) -> list:
    """Floats are `Cells`; integers and booleans are plain arrays."""
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())

    def enter(value: Any, aval: Any) -> Any:
        if isinstance(value, Cells):
            return value.as_complex() if aval.dtype.kind == "c" else value
        return Cells(tape, tape.constant(value, aval.dtype)) if _is_float(aval) else value

    def read(atom: Any) -> Any:
        if isinstance(atom, Literal):
            return enter(np.asarray(atom.val, _dtype(atom)), atom.aval)
        return known[atom]

    given = zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True)
    known = {variable: enter(value, variable.aval) for variable, value in given}
    # A jitted library function is traced once, and so remembers only its first caller.
    caller = place if _from_library(jaxpr) else None
    for equation in jaxpr.eqns:
        tape.charge(CELLS_PER_EQUATION)
        name, inputs = equation.primitive.name, [read(atom) for atom in equation.invars]
        tape.begin(Operation(name, caller or place_of(equation) or place))
        if name in CALLS:
            results = CALLS[name](tape, *inputs, **equation.params)
        else:
            results = _primitive(tape, equation, inputs)
        for variable, result in zip(equation.outvars, results, strict=True):
            known[variable] = enter(result, variable.aval)
    return [read(atom) for atom in jaxpr.outvars]


def place_of(equation: Any) -> Place | None:
    if (trace := equation.source_info.traceback) is None:
        return None
    codes, offsets = trace.raw_frames()
    frames = zip(codes, offsets, strict=True)
    return innermost((code.co_filename, trace.code_addr2line(code, at)) for code, at in frames)


def _from_library(jaxpr: Any) -> bool:
    return not is_users(jaxpr.debug_info.func_filename or "")


def _primitive(tape: Tape, equation: Any, inputs: list) -> list:
    name, cells = equation.primitive.name, [x for x in inputs if isinstance(x, Cells)]
    if (
        any(jnp.issubdtype(x.aval.dtype, jax.dtypes.prng_key) for x in equation.outvars)
        and not cells
    ):
        return _bind(equation, inputs)  # no array of NumPy's holds a random key
    if not cells and name in _OF_WHOLE_NUMBERS:
        return [np.asarray(_OF_WHOLE_NUMBERS[name](*inputs)).astype(_dtype(equation.outvars[0]))]
    if not cells and name not in _IN_NUMPY:
        tape.charge(CELLS_PER_KERNEL)
        return _bind(equation, inputs)
    if name in RULES:
        results = RULES[name](*inputs, **equation.params)
    elif name in MOVES:
        return _move(tape, equation, inputs)
    elif name in FUNCTIONS:
        results = FUNCTIONS[name](*inputs)
    elif not equation.outvars:  # printing
        return []
    else:
        raise Unreplayable(f"there is no rule for JAX's {tape.operation}")
    results = list(results) if equation.primitive.multiple_results else [results]
    for k, variable in enumerate(equation.outvars):
        if not _is_float(variable.aval):
            results[k] = np.asarray(results[k], variable.aval.dtype)
    has_cells = any(isinstance(result, Cells) for result in results)
    if (run := tape.real_run) and has_cells and name not in _IN_NUMPY:
        pairs = zip(inputs, equation.invars, strict=True)
        reals = [run.reals(x.ids, _dtype(atom)) if isinstance(x, Cells) else x for x, atom in pairs]
        quick = shortcuts.bit_for_bit(name, reals)
        returned = _bind(equation, reals) if quick is None else [quick]
        for result, real in zip(results, returned, strict=True):
            if isinstance(result, Cells):
                tape.observe([x.ids for x in cells], result.ids, np.asarray(real))
    return results


def _bind(equation: Any, inputs: list, **changes: Any) -> list:
    with jax.enable_x64(True):
        results = equation.primitive.bind(*inputs, **equation.params | changes)
    return results if equation.primitive.multiple_results else [results]


def _move(tape: Tape, equation: Any, inputs: list) -> list:
    """JAX moves the cell numbers as it would the values."""
    changes = {}
    tape.charge(CELLS_PER_KERNEL)
    if equation.params.get("fill_value") is not None:
        changes["fill_value"] = 1.0 * tape.constant(equation.params["fill_value"]).item()
    numbered = [1.0 * x.ids if isinstance(x, Cells) else x for x in inputs]
    results = _bind(equation, numbered, **changes)
    return [from_floats(tape, np.asarray(result)) for result in results]


def _either(move: Callable) -> Callable:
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
_IN_NUMPY: dict[str, Callable] = {
    **{name: _either(move) for name, move in shortcuts.REARRANGEMENTS.items()},
    "select_n": _select,
    "concatenate": _concatenate,
    "split": _split,
    "dynamic_slice": lambda x, *starts, slice_sizes: _as_array(x)[_box(x, starts, slice_sizes)],
    "dynamic_update_slice": _update_slice,
    "iota": lambda dtype, shape, dimension, **_: np.indices(shape)[dimension].astype(dtype),
    "stop_gradient": lambda x: x.stopped() if isinstance(x, Cells) else x,
}

_OF_WHOLE_NUMBERS: dict[str, Callable] = {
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


RULES: dict[str, Callable] = {
    **_IN_NUMPY,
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


def _call(key: str) -> Callable:
    def call(tape: Tape, *inputs: Any, **params: Any) -> list:
        inner = params[key]
        source = getattr(inner, "jaxpr", inner).debug_info
        if (
            "jvp_jaxpr_fun" in params
            and source.func_name == "log_ndtr"
            and _from_library(inner.jaxpr)
        ):
            return [FUNCTIONS["log_ndtr"](inputs[0])]  # JAX has only a series that is near it
        return evaluate(tape, inner, inputs, tape.operation.place)

    return call


def _scan(tape: Tape, *inputs: Any, jaxpr: Any, **p: Any) -> list:
    if "ft_in" in p:  # from JAX 0.11
        num_consts, num_carry, _ = map(len, p["ft_in"].unpack())
    else:
        num_consts, num_carry = p["num_consts"], p["num_carry"]
    fixed, carried = inputs[:num_consts], inputs[num_consts : num_consts + num_carry]
    place, rounds, direction = tape.operation.place, [], -1 if p["reverse"] else 1
    for k in range(p["length"])[::direction]:
        rows = [x[k] for x in inputs[num_consts + num_carry :]]
        results = evaluate(tape, jaxpr, [*fixed, *carried, *rows], place)
        carried = tuple(results[:num_carry])
        rounds.append([result[None] for result in results[num_carry:]])
    stacks = zip(*rounds[::direction], strict=True)
    return [
        *carried,
        *(join(s, 0) if isinstance(s[0], Cells) else np.concatenate(s) for s in stacks),
    ]


def _while(tape: Tape, *inputs: Any, cond_nconsts: int, body_nconsts: int, **p: Any) -> list:
    start, place = cond_nconsts + body_nconsts, tape.operation.place
    carried = list(inputs[start:])
    while evaluate(tape, p["cond_jaxpr"], [*inputs[:cond_nconsts], *carried], place)[0]:
        carried = evaluate(tape, p["body_jaxpr"], [*inputs[cond_nconsts:start], *carried], place)
    return carried


def _linear_solve(tape: Tape, *inputs: Any, const_lengths: Any, jaxprs: Any) -> list:
    start = const_lengths.matvec + const_lengths.vecmat
    needed = [*inputs[start : start + const_lengths.solve], *inputs[sum(const_lengths) :]]
    return evaluate(tape, jaxprs.solve, needed, tape.operation.place)


CALLS: dict[str, Callable[..., list]] = {
    **dict.fromkeys(["jit", "remat2", "checkpoint"], _call("jaxpr")),
    **dict.fromkeys(["custom_jvp_call", "custom_vjp_call", "closed_call"], _call("call_jaxpr")),
    "scan": _scan,
    "while": _while,
    "cond": lambda tape, which, *inputs, branches, **_: evaluate(
        tape, branches[int(which)], inputs, tape.operation.place
    ),
    "custom_linear_solve": _linear_solve,
}
