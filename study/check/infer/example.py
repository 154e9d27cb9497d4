"""A function's arguments by name, as a flat list of NumPy arrays and other values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from study.check.frameworks import Library, library_of
from study.check.infer.roles import Role, role_of
from study.check.running.trees import (
    Keys,
    finfo,
    is_array,
    is_float,
    label,
    leaves,
    rebuilt,
    to_array,
)
from study.errors import BadInput
from study.text import printable

DEVICES = ("cpu", "cuda", "gpu")


@dataclass(frozen=True)
class Example:
    """The arguments to check at, as a tree by name."""

    arguments: dict[str, Any]
    roles: dict[str, Role | None]
    name: str = "your inputs"
    dtype: str = "float64"  # for a Python float, if there is no array to go by
    is_given: bool = True  # by the user, and not one of ours
    originals: tuple[Any, ...] = ()  # the user's own leaves, one for each of `values`

    @classmethod
    def of(
        cls,
        arguments: dict[str, Any],
        roles: dict[str, Role | None] | None = None,
        by_names: bool = True,
    ) -> "Example":
        """Without `by_names`, no argument has a role, and its name decides nothing."""
        roles = {name: role_of(name) if by_names else None for name in arguments} | (roles or {})
        found = [leaf for _, leaf in leaves(arguments)]
        all_whole = all(type(x) is int or getattr(x, "dtype", None) == np.int64 for x in found)
        has_tensors = library_among(found) is not Library.NUMPY

        def typed_out(name: str, tree: Any) -> Any:
            """As in w = [1, 2], w = np.array([1, 2]) or b = 0, where floats are meant."""
            parts = [leaf for _, leaf in leaves(tree)]
            is_weights = all_whole or (by_names and role_of(name) in (Role.WEIGHTS, Role.BIAS))
            if type(tree) is list and parts and all(isinstance(x, int | float) for x in parts):
                is_data = not has_tensors and any(type(x) is float for x in parts)
                return np.array(tree, float) if is_weights or is_data else tree
            if type(tree) is tuple and not all_whole:  # such as a shape, whatever it is called
                return tree
            return rebuilt(tree, (x * 1.0 if is_weights and _is_whole(x) else x for x in parts))

        arguments = {name: typed_out(name, tree) for name, tree in arguments.items()}
        originals = tuple(leaf for _, leaf in leaves(arguments))
        arguments = rebuilt(arguments, map(_in_numpy, originals))
        return cls(arguments, roles, originals=originals)

    @cached_property
    def paths(self) -> list[Keys]:
        return [path for path, _ in leaves(self.arguments)]

    @cached_property
    def values(self) -> list[Any]:
        return [value for _, value in leaves(self.arguments)]

    @property
    def names(self) -> list[str]:
        return [printable(label(path)) for path in self.paths]

    @property
    def weights(self) -> list[str]:
        return [name for name, role in self.roles.items() if role in (Role.WEIGHTS, Role.BIAS)]

    @property
    def in_double(self) -> bool:
        dtypes = [finfo(x.dtype).dtype for x in self.values if is_float(x)]
        return np.float64 in (dtypes or [np.dtype(self.dtype)])

    def role(self, k: int) -> Role | None:
        return self.roles[self.paths[k][0]]

    def with_values(self, values: Sequence[Any]) -> "Example":
        return replace(self, arguments=rebuilt(self.arguments, iter(values)))

    def in_dtype(self, dtype: str) -> "Example":
        def cast(x: np.ndarray) -> np.ndarray:
            real = finfo(dtype).dtype
            return x.astype(
                (complex if real == np.float64 else np.complex64) if x.dtype.kind == "c" else real
            )

        with np.errstate(over="ignore"):
            values = [cast(x) if is_float(x) else x for x in self.values]
        return replace(self.with_values(values), dtype=dtype)

    def varying(self, varied: Sequence[int]) -> "Example":
        """A Python number that the derivative is by becomes an array, like the others."""
        dtype = next((finfo(x.dtype).dtype for x in self.values if is_float(x)), self.dtype)
        values = list(self.values)
        for k in (k for k in varied if not is_float(values[k])):
            is_complex = isinstance(values[k], complex)
            values[k] = np.array(values[k], np.result_type(dtype, 1j) if is_complex else dtype)
        return self.with_values(values)

    def turn(self, k: int, wrt: Sequence[str]) -> int:
        """The place in `wrt` of the argument or the part that has this leaf, or else its length."""
        own = names_along(self.paths[k])
        return next((n for n, name in enumerate(wrt) if name in own), len(wrt))

    def floats(self, wrt: Sequence[str] | None = None) -> list[int]:
        """The leaves that a derivative could be by, the likeliest first."""
        rank = {Role.WEIGHTS: 0, Role.BIAS: 0, Role.PREDICTION: 0, None: 1, Role.TABLE: 2}
        if Role.WEIGHTS not in self.roles.values():  # then b and x are only letters
            rank |= {Role.BIAS: 1, Role.TABLE: 1}
        found = [
            (rank.get(self.roles[name], 3), not is_float(value), k)
            for k, ((name, *_), value) in enumerate(zip(self.paths, self.values, strict=True))
            if (is_float(value) or isinstance(value, float | complex))
            and (wrt is None or self.turn(k, wrt) < len(wrt))
        ]
        return [k for *_, k in (found if wrt else sorted(found))]

    def described(self) -> str:
        def describe(value: Any) -> str:
            if isinstance(value, np.ndarray):
                whole = " in whole numbers" if value.dtype.kind in "iu" else ""
                return f" of shape {value.shape}{whole}" if value.ndim else " a number"
            return f" = {value}" if isinstance(value, int | float) else ""

        each = [printable(name) + describe(x) for name, x in self.arguments.items() if name]
        return ", ".join(each[:6]) + (f" and {len(each) - 6} more" if each[6:] else "") or "nothing"


def names_along(path: Keys) -> list[str]:
    """What `wrt` may call a leaf: as in params, params['top'] and params['top']['W']."""
    return [path[0], *(label(path[:n]) for n in range(2, len(path) + 1))]


def library_among(tree: Any) -> Library:
    found = (library_of(leaf) for _, leaf in leaves(tree))
    return next((library for library in found if library is not Library.NUMPY), Library.NUMPY)


def device_of(array: Any) -> str:
    """Refuses a device that we can't use: a check elsewhere would say nothing of its kernels."""
    device = getattr(array, "device", "cpu")
    kind = getattr(device, "type", None) or getattr(device, "platform", "cpu")
    if kind not in DEVICES:
        raise BadInput(
            f"An array is on the {printable(kind)} device, and a check runs only on cpu or cuda. "
            "Move the inputs and any module to the CPU; that checks the CPU's kernels."
        )
    return "cpu" if kind == "cpu" else "cuda"


def refuse_unusable(array: Any) -> None:
    """For an array that a derivative may be by."""
    device_of(array)
    if _is_sparse(array) or getattr(array, "is_nested", False):
        raise BadInput(
            "Gradients by a sparse or nested tensor are not checked. Give it as a dense one."
        )


def _is_sparse(array: Any) -> bool:
    return hasattr(array, "toarray") or "sparse" in str(getattr(array, "layout", ""))


def _is_whole(value: Any) -> bool:
    is_numpy = isinstance(value, np.ndarray | np.generic)
    return type(value) is int or (is_numpy and value.dtype.kind == "i")


def _in_numpy(value: Any) -> Any:
    """JAX's random keys and sparse matrices stay as they are: no NumPy array can hold them."""
    if not is_array(value) or str(value.dtype).startswith("key<"):
        return value
    if _is_sparse(value) and not getattr(value, "requires_grad", False):
        device_of(value)
        return value
    refuse_unusable(value)
    return to_array(value)
