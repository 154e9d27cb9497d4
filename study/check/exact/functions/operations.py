"""Everyday functions in terms of the elementary ones, under NumPy's and SciPy's names.

A function with a corner compares, and then picks. So it needs no derivative rule of its own.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flint import arb

from study.check.exact.arithmetic import ELEMENTARY
from study.check.exact.cells import Axes, Cells, apply, join, lifted, where
from study.check.exact.complex_numbers import angle, modulus, polar, squared_modulus
from study.check.running.trees import roundoff_of
from study.errors import Unreplayable

exp, log, log1p, sqrt = (partial(apply, name) for name in ("exp", "log", "log1p", "sqrt"))


def pi(like: Cells) -> Cells:
    return 4 * like.lift(1).then("arctan")


def copy(x: Cells, roundoff: float = 0) -> Cells:
    if x.is_complex:
        return copy(x.as_real(), roundoff).paired()
    return Cells(x.tape, x.tape.copy(x.ids, roundoff))


def maximum(a: Any, b: Any) -> Cells:
    a, b = lifted(a, b)
    return where((a >= b) | np.isnan(a.floats()), a, b)


def minimum(a: Any, b: Any) -> Cells:
    a, b = lifted(a, b)
    return where((a <= b) | np.isnan(a.floats()), a, b)


def clip(x: Cells, low: Any = None, high: Any = None) -> Cells:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def absolute(x: Cells) -> Cells:
    return modulus(x) if x.is_complex else where(x < 0, -x, x)


def sign(x: Cells) -> Cells:
    if x.is_complex:
        return x / modulus(where(x == 0, 1, x))
    return x.lift(x.tape.order(x.ids, x.lift(0).ids))


def floor(x: Cells) -> Cells:
    nearest = np.rint(x.floats())
    return x.lift(nearest - (x < nearest))


def _rint(x: Cells) -> Cells:
    below = floor(x + 0.5)
    return below - ((below == x + 0.5) & (below.floats() % 2 == 1))


def trunc(x: Cells) -> Cells:
    return sign(x) * floor(absolute(x))


def _logaddexp(a: Any, b: Any) -> Cells:
    pair = join([x[..., None] for x in _broadcast(a, b)], -1)
    return logsumexp(pair, -1)


def top_of(x: Cells, axes: Axes = None) -> Cells:
    """About the largest entry, for a formula in which any shift cancels. It is no branch."""
    top = x.reduce(lambda rows: _picked(rows, np.argmax(rows.floats(), axis=1)), axes, keep=True)
    return where(np.isfinite(top.floats()), top, 0)


def logsumexp(x: Cells, axes: Axes = None, keep: bool = False) -> Cells:
    """Balls don't overflow. The shift is for the digits of a term that is nearly all of the sum."""
    top = top_of(x, axes)
    total = log(exp(x - top).sum(axes, keep))
    return total + top.reshape(total.shape)


def _broadcast(*values: Any) -> list[Cells]:
    cells = lifted(*values)
    return [Cells(cells[0].tape, ids) for ids in np.broadcast_arrays(*(c.ids for c in cells))]


def _times_log(x: Any, y: Any, logarithm: Callable) -> Cells:
    x, y = lifted(x, y)
    product = x * logarithm(y)
    return where((x.floats() == 0) & np.isnan(product.floats()), 0, product)


def _normal(x: Cells) -> Cells:
    return apply("erfc", -x / sqrt(x.lift(2))) / 2


def _sinc(x: Cells) -> Cells:
    turn = x * pi(x)
    return where(x.floats() == 0, 1, apply("sin", turn) / turn)


def _copysign(a: Any, b: Any) -> Cells:
    a, b = lifted(a, b)
    if (b == 0).any():
        raise Unreplayable(f"{a.tape.operation} reads the sign of a zero, which a ball has not")
    return np.where(b < 0, -1, 1) * absolute(a)


def _compare(test: Callable) -> Callable:
    return lambda a, b: test(*lifted(a, b))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, name) for name in ELEMENTARY},
    "positive": copy,
    "conjugate": lambda x: x.conj() if x.is_complex else copy(x),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "complex": lambda a, b: Cells.plus_i(*lifted(a, b)),
    "angle": lambda x: angle(x) if x.is_complex else pi(x) * (x < 0),
    "polar": polar,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "cbrt": lambda x: sign(x) * absolute(x) ** (1 / x.lift(3)),
    "hypot": lambda a, b: sqrt(a * a + b * b),
    "exp2": lambda x: 2**x,
    "exp2m1": lambda x: 2**x - 1,
    "log2p1": lambda x: log1p(x) / log(x.lift(2)),
    **{f"{f}pi": lambda x, f=f: apply(f, x * pi(x)) for f in ("sin", "cos", "tan")},
    **{f"a{f}pi": lambda x, f=f: apply(f"arc{f}", x) / pi(x) for f in ("sin", "cos", "tan")},
    "log2": lambda x: log(x) / log(x.lift(2)),
    "log10": lambda x: log(x) / log(x.lift(10)),
    "logaddexp": _logaddexp,
    "logit": lambda p: log(p) - log1p(-p),
    "log_expit": lambda x: -log1p(exp(-x)),
    "xlogy": lambda x, y: _times_log(x, y, log),
    "xlog1py": lambda x, y: _times_log(x, y, log1p),
    "ndtr": _normal,
    "log_ndtr": lambda x: where(x.floats() > 0, log1p(-_normal(-x)), log(_normal(x))),
    "sinc": _sinc,
    "maximum": maximum,
    "minimum": minimum,
    "clip": clip,
    "absolute": absolute,
    "sign": sign,
    "copysign": _copysign,
    "heaviside": lambda x, at_zero: where(x == 0, at_zero, x.lift(x > 0)),
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": trunc,
    "rint": _rint,
    "floor_divide": lambda a, b: floor(a / b),
    "remainder": lambda a, b: a - floor(a / b) * b,
    "fmod": lambda a, b: a - trunc(a / b) * b,
    "less": _compare(operator.lt),
    "less_equal": _compare(operator.le),
    "greater": _compare(operator.gt),
    "greater_equal": _compare(operator.ge),
    "equal": _compare(operator.eq),
    "not_equal": _compare(operator.ne),
    "isnan": lambda x: np.isnan(x.floats()),
    "isinf": lambda x: np.isinf(x.floats()),
    "isfinite": lambda x: np.isfinite(x.floats()),
    "matmul": operator.matmul,
}

# What JAX, PyTorch and `math` call them, and NumPy's second names.
_ALIASES = """neg:negative sub:subtract mul:multiply div:divide true_divide:divide pow:power
float_power:power abs:absolute fabs:absolute sgn:sign logistic:expit sigmoid:expit asin:arcsin
acos:arccos atan:arctan atan2:arctan2 asinh:arcsinh acosh:arccosh atanh:arctanh erf_inv:erfinv
lgamma:gammaln psi:digamma fmax:maximum fmin:minimum lt:less le:less_equal gt:greater
ge:greater_equal eq:equal ne:not_equal is_finite:isfinite rem:fmod conj:conjugate"""
FUNCTIONS |= {
    alias: FUNCTIONS[name] for alias, name in (pair.split(":") for pair in _ALIASES.split())
}


def cast(x: Cells, dtype: Any) -> Any:
    """A float keeps its exact value, but gets a new cell, which its rounding can be blamed on."""
    kind = np.dtype(dtype).kind
    if kind == "c":
        return copy(x, roundoff_of(dtype)).as_complex()
    if kind == "b":
        return x != 0
    x = x.real if x.is_complex else x
    return trunc(x).floats().astype(dtype) if kind in "iu" else copy(x, roundoff_of(dtype))


def _picked(rows: Cells, positions: np.ndarray) -> Cells:
    return rows[np.arange(len(rows)), positions]


def _winners(rows: Cells, beats: Callable) -> np.ndarray:
    """By knockout, in which the earlier entry wins a tie."""
    row, left = np.arange(len(rows))[:, None], np.indices(rows.shape)[1]
    while (count := left.shape[1]) > 1:
        first, second = left[:, : count - 1 : 2], left[:, 1::2]
        upset = beats(rows[row, second], rows[row, first]) | np.isnan(rows[row, second].floats())
        left = np.hstack([np.where(upset, second, first), left[:, count - count % 2 :]])
    return left[:, 0]


def position_of_best(beats: Callable, x: Cells, axes: Axes = None, keep: bool = False) -> Any:
    return x.reduce(partial(_winners, beats=beats), axes, keep)


def best(beats: Callable, x: Cells, axes: Axes = None, keep: bool = False) -> Cells:
    return x.reduce(lambda rows: _picked(rows, _winners(rows, beats)), axes, keep)


argmax, argmin = partial(position_of_best, operator.gt), partial(position_of_best, operator.lt)
largest, smallest = partial(best, operator.gt), partial(best, operator.lt)


def argsort(x: Cells, axis: int = -1, descending: bool = False) -> np.ndarray:
    middles = np.frompyfunc(arb.mid, 1, 1)(x.tape.balls.values[x.ids])
    order = np.argsort(-middles if descending else middles, axis, kind="stable")
    ranked = np.moveaxis(np.take_along_axis(x.ids, order, axis), axis, 0)
    x.tape.order(ranked[:-1], ranked[1:])  # for the tape to see any ties
    return order


def running(combine: Callable, x: Cells, axis: int, reverse: bool = False) -> Cells:
    """A cumulative sum, product or the like, by doubling the reach in each round."""
    direction = slice(None, None, -1 if reverse else 1)
    x, reach = x.moved(np.moveaxis, axis, 0)[direction], 1
    while reach < len(x):
        x, reach = join([x[:reach], combine(x[:-reach], x[reach:])], 0), 2 * reach
    return x[direction].moved(np.moveaxis, 0, axis)


def product(x: Cells, axes: Axes = None, keep: bool = False) -> Cells:
    def of_rows(rows: Cells) -> Cells:
        return running(operator.mul, join([np.ones((len(rows), 1), int), rows], 1), 1)[:, -1]

    return x.reduce(of_rows, axes, keep)


def variance(x: Cells, axes: Axes = None, keep: bool = False, correction: float = 0) -> Cells:
    squares = squared_modulus(x - x.mean(axes, keep=True)).sum(axes, keep)
    return squares / (x.ids.size // squares.ids.size - correction)


def norm(x: Cells, order: float = 2, axes: Axes = None, keep: bool = False) -> Cells:
    if order == 2:
        return sqrt(squared_modulus(x).sum(axes, keep))
    if np.isinf(order):
        return (largest if order > 0 else smallest)(absolute(x), axes, keep)
    if order == 0:
        return x.lift(x != 0).sum(axes, keep)
    return (absolute(x) ** order).sum(axes, keep) ** (1 / x.lift(order))


def contract(a: Any, b: Any, summed: tuple, shared: tuple = ((), ())) -> Cells:
    """The result has the `shared` axes, then the other axes of a, then those of b."""
    matrices, shapes = [], []
    for x, over, batch in zip(lifted(a, b), summed, shared, strict=True):
        over = [axis % x.ndim for axis in over]
        free = [axis for axis in range(x.ndim) if axis not in (*over, *batch)]
        sizes = [[x.shape[axis] for axis in group] for group in (batch, free, over)]
        matrices.append(
            x.moved(np.transpose, [*batch, *free, *over]).reshape(
                [np.prod(s, dtype=int) for s in sizes]
            )
        )
        shapes.append(sizes)
    return (matrices[0] @ matrices[1].mT).reshape(shapes[0][0] + shapes[0][1] + shapes[1][1])


def scatter_add(x: Cells, targets: np.ndarray, updates: Cells) -> Cells:
    """`targets` are positions in the flattened x, or −1 for an update that is dropped."""
    return x + updates.collect(targets, x.ids.size).reshape(x.shape)
