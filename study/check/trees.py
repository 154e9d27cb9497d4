"""Nested dicts, lists and tuples of arrays, as a flat list of named leaves and back."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np


def finfo(dtype: Any) -> np.finfo:
    """NumPy has no bfloat16, and the library that adds it is slow to import."""
    if str(dtype) != "bfloat16":
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(ml_dtypes.bfloat16)


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def is_float(value: Any) -> bool:
    """Whether it is a NumPy array of floats."""
    if not isinstance(value, np.ndarray):
        return False
    return value.dtype.kind == "f" or value.dtype.name == "bfloat16"


def to_array(value: Any) -> np.ndarray:
    """A copy, from any framework and device."""
    if not hasattr(value, "detach"):
        return np.array(value)
    if str(value.dtype) == "torch.bfloat16":
        return value.float().numpy(force=True).astype(finfo("bfloat16").dtype)
    return value.numpy(force=True).copy()


def _branches(tree: Any) -> tuple[list[tuple[Any, Any]], Callable[[list], Any]] | None:
    """Its parts with their keys, and how to put such parts together; None for a leaf."""
    if isinstance(tree, Mapping):
        return list(tree.items()), lambda parts: dict(zip(tree, parts, strict=True))
    if isinstance(tree, tuple) and hasattr(tree, "_make"):
        return list(zip(tree._fields, tree, strict=True)), tree._make  # type: ignore[attr-defined]
    if isinstance(tree, list | tuple):
        return list(enumerate(tree)), type(tree)
    if "jax" in sys.modules and tree is not None and not is_array(tree):  # a registered pytree
        pairs, shape = sys.modules["jax"].tree.flatten_with_path(
            tree, lambda part: part is not tree
        )
        if not any(part is tree for _, part in pairs):
            return [(str(path[0]).strip(".[]'"), part) for path, part in pairs], shape.unflatten
    if is_dataclass(tree) and not isinstance(tree, type):
        names = [field.name for field in fields(tree) if field.init]
        return [(name, getattr(tree, name)) for name in names], lambda parts: replace(
            tree, **dict(zip(names, parts, strict=True))
        )
    return None


def leaves(tree: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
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
    for key in path:
        branches = _branches(tree)
        tree = tree[key] if is_array(tree) else dict(branches[0] if branches else [])[key]
    return tree
