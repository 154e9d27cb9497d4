"""Nested dicts, lists and tuples of arrays, as a flat list of named leaves and back."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from study.errors import BadInput

Keys = tuple  # the way to a part of a tree
NOWHERE: Keys = (...,)  # the way to a part that is left out, which is None


@cache
def finfo(dtype: Any) -> np.finfo:
    """NumPy has no bfloat16, and the library that adds it is slow to import."""
    if str(dtype) != "bfloat16":
        return np.finfo(dtype)
    try:
        import ml_dtypes
    except ImportError:
        raise BadInput(
            "A check in bfloat16 needs one more package:", "pip install ml-dtypes"
        ) from None

    return ml_dtypes.finfo(ml_dtypes.bfloat16)


def roundoff_of(dtype: Any) -> float:
    """The most that rounding to this dtype changes a number by, as a share of it."""
    return float(finfo(dtype).eps) / 2


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def is_bfloat16(array: np.ndarray) -> bool:
    return array.dtype.kind == "V" and array.dtype.name == "bfloat16"


def is_float(value: Any) -> bool:
    """Whether it is a NumPy array of floats, real or complex."""
    if not isinstance(value, np.ndarray):
        return False
    return value.dtype.kind in "fc" or is_bfloat16(value)


def to_array(value: Any, copy: bool = True) -> np.ndarray:
    """From a number, a list of numbers, or an array of any framework and device."""
    if isinstance(value, list | tuple):
        return np.array([to_array(entry, copy=False) for entry in value])
    if hasattr(value, "toarray"):  # a sparse matrix of SciPy's
        return value.toarray()
    if not hasattr(value, "detach"):
        return np.array(value, copy=copy or None)
    if str(value.dtype) == "torch.bfloat16":
        return value.float().numpy(force=True).astype(finfo("bfloat16").dtype)
    array = (value.to_dense() if value.is_sparse else value).numpy(force=True)
    return array.copy() if copy else array


def as_real(array: np.ndarray) -> np.ndarray:
    """A complex array gets a last axis for the real and the imaginary part. Others stay as is."""
    if array.dtype.kind != "c":
        return array
    return np.stack([array.real, array.imag], axis=-1)


def from_real(parts: np.ndarray, like: np.ndarray, copy: bool = True) -> np.ndarray:
    """The reverse of `as_real`, from flat numbers to the shape and the dtype of `like`."""
    if like.dtype.kind == "c":
        parts = np.ascontiguousarray(parts, np.float64).view(np.complex128)
    with np.errstate(over="ignore"):
        return parts.astype(like.dtype, copy=copy).reshape(like.shape)


def end_to_end(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """All their real numbers in one flat array of float64."""
    flat = [as_real(array).ravel() for array in arrays]
    return np.concatenate(flat or [np.zeros(0)], dtype=np.float64, casting="unsafe")


def length(vector: np.ndarray) -> float:
    """The Euclidean length, even where the squares would overflow or underflow."""
    flat = np.ravel(vector)
    with np.errstate(all="ignore"):
        # BLAS would wake threads that then spin, and slow the framework's own.
        if 1e-100 < (plain := float(np.einsum("i,i", flat, flat, dtype=float)) ** 0.5) < 1e100:
            return plain
        largest = np.abs(flat).max(initial=0)
        scalable = 0 < largest < np.inf
        return float(largest * length(flat / largest) if scalable else largest)


def typical_size(array: np.ndarray) -> float:
    """The mean size of its finite entries, or 1 if they are all zero."""
    return float(np.nan_to_num(np.abs(end_to_end([array])), posinf=0).mean()) or 1.0


class Attribute(str):
    """A key that is written after a dot."""


class TupleField(str):
    """A key of a named tuple, whose part can also be had by its place."""

    place: int

    @classmethod
    def at(cls, place: int, name: str) -> "TupleField":
        key = cls(name)
        key.place = place
        return key


def label(path: Keys) -> str:
    """A path as it would be written in Python. A variable of Flax stands for its `value`."""
    name, *keys = path
    if keys[-1:] == ["value"] and isinstance(keys[-1], Attribute):
        keys.pop()
    steps = (f".{key}" if isinstance(key, Attribute) else f"[{key!r}]" for key in keys)
    return (str(name) + "".join(steps)).removeprefix(".")


def is_linen_module(value: Any) -> bool:
    return "flax.linen" in sys.modules and isinstance(value, sys.modules["flax.linen"].Module)


def _branches(tree: Any) -> tuple[list[tuple[Any, Any]], Callable[[list], Any]] | None:
    """Its parts with their keys, and how to put such parts together; None for a leaf."""
    if tree is None or isinstance(tree, int | float | str) or _is_tensor_or_array(tree):
        return None
    if isinstance(tree, tuple) and hasattr(tree, "_make"):
        keys = [TupleField.at(*each) for each in enumerate(tree._fields)]  # type: ignore[attr-defined]
        return list(zip(keys, tree, strict=True)), tree._make
    if isinstance(tree, list | tuple):
        return list(enumerate(tree)), type(tree)
    if "jax" in sys.modules and not isinstance(tree, dict):  # it may be a registered pytree
        flatten = sys.modules["jax"].tree.flatten_with_path
        pairs, shape = flatten(tree, lambda part: part is not tree)
        if not any(part is tree for _, part in pairs):
            return [(_key_of(path[0]), part) for path, part in pairs], shape.unflatten
    if isinstance(tree, Mapping):
        return list(tree.items()), lambda parts: dict(zip(tree, parts, strict=True))
    if type(tree) is SimpleNamespace and any(map(is_array, vars(tree).values())):
        named = [(Attribute(name), part) for name, part in vars(tree).items()]
        return named, lambda parts: SimpleNamespace(**dict(zip(vars(tree), parts, strict=True)))
    is_module = is_linen_module(tree) or hasattr(tree, "named_parameters")
    if is_dataclass(tree) and not isinstance(tree, type) and not is_module:
        names = [Attribute(field.name) for field in fields(tree) if field.init]
        return [(name, getattr(tree, name)) for name in names], lambda parts: replace(
            tree, **dict(zip(map(str, names), parts, strict=True))
        )
    return None


def _key_of(step: Any) -> Any:
    """From one step of a path of JAX's."""
    return (
        Attribute(step.name)
        if hasattr(step, "name")
        else getattr(step, "key", getattr(step, "idx", 0))
    )


def _is_tensor_or_array(value: Any) -> bool:
    """A variable of Flax has a shape and a dtype too, but only holds an array."""
    return is_array(value) and not type(value).__module__.startswith("flax")


def leaves(tree: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Each leaf of a tree, with the keys that lead to it."""
    if (branches := _branches(tree)) is None:
        yield path, tree
        return
    for key, part in branches[0]:
        yield from leaves(part, (*path, key))


def rebuilt(tree: Any, values: Iterator[Any]) -> Any:
    """`tree` with the next of `values` for each leaf."""
    if (branches := _branches(tree)) is None:
        return next(values)
    parts, assemble = branches
    return assemble([rebuilt(part, values) for _, part in parts])


def part(tree: Any, path: tuple) -> Any:
    """The part of a tree that these keys lead to."""
    if path == NOWHERE:
        return None
    for key in path:
        branches = _branches(tree)
        tree = (
            tree[key] if _is_tensor_or_array(tree) else dict(branches[0] if branches else [])[key]
        )
    return tree


def mapped(change: Callable[[Any], Any], arguments: Any) -> Any:
    """An operation's arguments or results, each changed. They nest only in plain containers."""
    if isinstance(arguments, list | tuple):
        parts = [mapped(change, each) for each in arguments]
        return getattr(arguments, "_make", type(arguments))(parts)
    if type(arguments) is dict:
        return {key: mapped(change, each) for key, each in arguments.items()}
    return change(arguments)


def flattened(arguments: Any) -> list[Any]:
    """An operation's arguments or results, in one list."""
    if isinstance(arguments, list | tuple):
        return [value for each in arguments for value in flattened(each)]
    return [arguments]
