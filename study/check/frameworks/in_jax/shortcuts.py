"""JAX's commonest primitives in NumPy. JAX would compile each anew for every shape."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from study.check.frameworks.in_jax.interpreter import Interpreter, bind, programs_in


def _broadcast(x: np.ndarray, shape: tuple, broadcast_dimensions: tuple, **_: Any) -> np.ndarray:
    new = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, new), shape)


def _reshape(x: np.ndarray, new_sizes: tuple, dimensions: tuple | None, **_: Any) -> np.ndarray:
    return np.reshape(np.transpose(x, dimensions) if dimensions else x, new_sizes)


def _slice(x: np.ndarray, start_indices: tuple, limit_indices: tuple, strides: Any) -> np.ndarray:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _product(a: np.ndarray, b: np.ndarray, dimension_numbers: tuple, **_: Any) -> np.ndarray:
    """The result's axes are those of the batch, then the rest of a's, then the rest of b's."""
    matrices, shapes = [], []
    for x, summed, batch in zip((a, b), *dimension_numbers, strict=True):
        rest = [axis for axis in range(x.ndim) if axis not in (*summed, *batch)]
        shapes.append([[x.shape[axis] for axis in axes] for axes in (batch, rest, summed)])
        matrices.append(x.transpose(*batch, *rest, *summed).reshape([*map(math.prod, shapes[-1])]))
    return (matrices[0] @ matrices[1].mT).reshape([*shapes[0][0], *shapes[0][1], *shapes[1][1]])


def _by_entry(function: Callable) -> Callable:
    return lambda *arrays, **_: function(*arrays)


# These only move the entries of one array about, whatever its type.
REARRANGEMENTS: dict[str, Callable] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "slice": _slice,
    "transpose": lambda x, permutation: np.transpose(x, permutation),
    "squeeze": lambda x, dimensions: np.squeeze(x, dimensions),
    "rev": lambda x, dimensions: np.flip(x, dimensions),
}
_MOVES: dict[str, Callable] = {
    **REARRANGEMENTS,
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "select_n": lambda which, *cases: np.choose(which.astype(int), cases, mode="clip"),
    **dict.fromkeys(["stop_gradient", "copy"], lambda x: x),
}

# IEEE 754 fixes these to the last bit.
_CORRECTLY_ROUNDED: dict[str, Callable] = {
    **{"add": np.add, "add_any": np.add, "sub": np.subtract, "neg": np.negative},
    **{"mul": np.multiply, "abs": np.abs},
}

# In float64, the two libraries' results of these differ at most by rounding.
_BY_ENTRY: dict[str, Callable] = {
    **_CORRECTLY_ROUNDED,
    **{"div": np.divide, "max": np.maximum, "min": np.minimum, "square": np.square},
    **{"eq": np.equal, "ne": np.not_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"lt": np.less, "le": np.less_equal, "sin": np.sin, "cos": np.cos},
    **{"sqrt": np.sqrt, "exp": np.exp, "log": np.log, "tanh": np.tanh},
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_ARITHMETIC: dict[str, Callable] = {
    "dot_general": _product,
    "reduce_sum": lambda x, axes, **_: np.sum(x, tuple(axes)),
    "reduce_max": lambda x, axes, **_: np.max(x, tuple(axes), initial=-np.inf),
    "integer_pow": lambda x, y: x**y,
    **{name: _by_entry(function) for name, function in _BY_ENTRY.items()},
}


def in_numpy(name: str, arrays: Sequence[Any], params: dict) -> np.ndarray | None:
    """The result of a primitive, or None if JAX has to work it out."""
    if not all(isinstance(array.dtype, np.dtype) for array in arrays):  # a random key
        return None
    is_wide = all(array.dtype == np.float64 for array in arrays)
    function = _MOVES.get(name) or (_ARITHMETIC.get(name) if is_wide else None)
    return function and np.asarray(function(*map(np.asarray, arrays), **params))


class AsWritten(Interpreter):
    """The handler that gives JAX's very results, and has it compile only what NumPy can't match."""

    def step(self, equation: Any, inputs: list) -> list:
        name = equation.primitive.name
        if any(programs_in(equation)):  # a loop is compiled once, and not entered
            return self.apply(equation, inputs)
        is_move = name in _MOVES
        result = in_numpy(name, inputs, equation.params) if is_move else bit_for_bit(name, inputs)
        return bind(equation, inputs) if result is None else [result]

    def literal(self, atom: Any) -> Any:
        return np.asarray(atom.val, atom.aval.dtype)


def bit_for_bit(name: str, arrays: Sequence[Any]) -> np.ndarray | None:
    """JAX's very result, or None. It flushes numbers under the least normal one to zero."""
    if name not in _CORRECTLY_ROUNDED or any(
        x.dtype not in (np.float32, np.float64) for x in arrays
    ):
        return None
    arrays = [np.asarray(x) for x in arrays]
    result = np.asarray(_CORRECTLY_ROUNDED[name](*arrays))
    is_tiny = (((x != 0) & (np.abs(x) < np.finfo(x.dtype).tiny)).any() for x in (*arrays, result))
    return None if any(is_tiny) else result
