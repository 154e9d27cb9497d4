"""A function bound to an example: its arguments, and which arrays it wants them as."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from study.check.frameworks.method import CallFailed
from study.check.infer.roles import Role, role_of
from study.check.trace.places import failure_of
from study.check.trace.program import Arrays, Library, Program, library_of, quietly, users_functions
from study.check.trace.tape import TooLarge, Unreplayable
from study.check.trees import finfo, is_array, is_float, leaves, part, rebuilt, to_array
from study.errors import BadInput
from study.host.device import INSTALL
from study.text import printable

Guard = Callable[[], AbstractContextManager]
Keys = tuple  # the way to a part of a tree

TORCH_WORDS = {"torch", "backward", "requires_grad_", "detach"}


@dataclass(frozen=True)
class Example:
    """Arguments by name. Every array is NumPy's."""

    arguments: dict[str, Any]
    roles: dict[str, Role | None]
    name: str = "your inputs"
    dtype: str = "float64"  # for a Python float, if there is no array to go by

    @classmethod
    def of(
        cls, arguments: dict[str, Any], roles: dict[str, Role | None] | None = None
    ) -> "Example":
        all_whole = all(
            type(x) is int or getattr(x, "dtype", None) == np.int64 for _, x in leaves(arguments)
        )

        def plain(name: str, tree: Any) -> Any:
            found = [leaf for _, leaf in leaves(tree)]
            numbers = type(tree) is list and all(isinstance(x, int | float) for x in found)
            weights = all_whole or role_of(name) in (Role.WEIGHTS, Role.BIAS)
            if numbers and (weights or any(type(x) is float for x in found)):
                return np.array(tree, float)
            values = [to_array(x) if is_array(x) and not _is_opaque(x) else x for x in found]
            if weights:  # as in w = np.array([1, 2]), or b = 0
                values = [x * 1.0 if np.asarray(x).dtype.kind == "i" else x for x in values]
            return rebuilt(tree, iter(values))

        arguments = {name: plain(name, tree) for name, tree in arguments.items()}
        return cls(arguments, {name: role_of(name) for name in arguments} | (roles or {}))

    @cached_property
    def paths(self) -> list[Keys]:
        return [path for path, _ in leaves(self.arguments)]

    @cached_property
    def values(self) -> list[Any]:
        return [value for _, value in leaves(self.arguments)]

    @property
    def names(self) -> list[str]:
        return [
            printable(name + "".join(f"[{key!r}]" for key in keys)) for name, *keys in self.paths
        ]

    @property
    def weights(self) -> list[str]:
        return [name for name, role in self.roles.items() if role in (Role.WEIGHTS, Role.BIAS)]

    @property
    def in_double(self) -> bool:
        return np.float64 in (
            [x.dtype for x in self.values if is_float(x)] or [np.dtype(self.dtype)]
        )

    def with_values(self, values: Sequence[Any]) -> "Example":
        return replace(self, arguments=rebuilt(self.arguments, iter(values)))

    def in_dtype(self, dtype: str) -> "Example":
        with np.errstate(over="ignore"):
            values = [x.astype(finfo(dtype).dtype) if is_float(x) else x for x in self.values]
        return replace(self.with_values(values), dtype=dtype)

    def varying(self, varied: Sequence[int]) -> "Example":
        """A Python float that the derivative is by becomes an array, like the others."""
        dtype = next((x.dtype for x in self.values if is_float(x)), self.dtype)
        values = list(self.values)
        for k in varied:
            values[k] = values[k] if is_float(values[k]) else np.array(values[k], dtype)
        return self.with_values(values)

    def floats(self, wrt: Sequence[str] | None) -> list[int]:
        """The leaves that a derivative could be by, the likeliest first."""
        rank = {Role.WEIGHTS: 0, Role.BIAS: 0, Role.PREDICTION: 0, None: 1, Role.TABLE: 2}
        if Role.WEIGHTS not in self.roles.values():  # then b and x are only letters
            rank |= {Role.BIAS: 1, Role.TABLE: 1}
        found = [
            (rank.get(self.roles[name], 3), not is_float(value), k)
            for k, ((name, *_), value) in enumerate(zip(self.paths, self.values, strict=True))
            if (is_float(value) or isinstance(value, float)) and (wrt is None or name in wrt)
        ]
        return [k for *_, k in (found if wrt else sorted(found))]

    def described(self) -> str:
        def describe(value: Any) -> str:
            if isinstance(value, np.ndarray):
                whole = " in whole numbers" if value.dtype.kind in "iu" else ""
                return f" of shape {value.shape}{whole}" if value.ndim else " a number"
            return f" = {value}" if isinstance(value, int | float) else ""

        each = [printable(name) + describe(x) for name, x in self.arguments.items()]
        return ", ".join(each[:6]) + (f" and {len(each) - 6} more" if each[6:] else "")


def library_among(tree: Any) -> Library:
    found = (library_of(leaf) for _, leaf in leaves(tree))
    return next((library for library in found if library is not Library.NUMPY), Library.NUMPY)


def _is_opaque(value: Any) -> bool:
    """JAX's random keys and SciPy's sparse matrices, which no NumPy array can hold."""
    return str(value.dtype).startswith("key<") or hasattr(value, "toarray")


@dataclass(frozen=True)
class Caller:
    function: Callable
    positional: tuple[Any, ...]  # the keys of the arguments that it gets
    by_name: dict[str, Any]
    guard: Guard = nullcontext

    @property
    def name(self) -> str:
        return printable(getattr(self.function, "__name__", type(self.function).__name__))

    def __call__(self, arguments: dict) -> Any:
        args = [arguments[key] for key in self.positional]
        kwargs = {name: arguments[key] for name, key in self.by_name.items()}
        try:
            with self.guard():
                return self.function(*args, **kwargs)
        except (Unreplayable, TooLarge):
            raise
        except (Exception, SystemExit) as error:
            raise failure_of(error) from error


@dataclass(frozen=True)
class Bound:
    """A call that has worked."""

    caller: Caller
    example: Example
    arrays: Arrays
    result: Any

    @cached_property
    def library(self) -> Library:
        seen = [library_among(self.result), self.arrays.library, *_mentioned(self.caller.function)]
        return next((each for each in seen if each is not Library.NUMPY), Library.NUMPY)

    @property
    def in_single(self) -> bool:
        dtypes = {to_array(leaf).dtype.name for _, leaf in leaves(self.result) if is_array(leaf)}
        return "float32" in dtypes and "float64" not in dtypes

    def numbers(self, keys: Keys = ()) -> np.ndarray:
        return np.concatenate([to_array(x).ravel() for _, x in leaves(part(self.result, keys))])

    def program(self, varied: Sequence[int], wanted: Sequence[Keys]) -> Program:
        def call(values: list) -> list:
            result = self.caller(rebuilt(self.example.arguments, iter(values)))
            return [leaf for keys in wanted for _, leaf in leaves(part(result, keys))]

        return Program(call, tuple(varied), self.arrays, self.library, (self.caller.function,))


def bind(caller: Caller, example: Example, device: str, given: Library = Library.NUMPY) -> Bound:
    """Offers each kind of array in turn. If none works, raises the failure that got furthest."""
    failures = []
    floats = example.floats(None)
    tracked = [k for k in floats if example.roles[example.paths[k][0]] not in _DATA] or floats[:1]
    for arrays in _kinds_of_array(caller.function, device, given):
        try:
            values = [arrays.convert(x, k in tracked) for k, x in enumerate(example.values)]
        except (AssertionError, RuntimeError) as error:  # as PyTorch and JAX say so
            raise BadInput(f"No usable GPU: {error}. {INSTALL}") from None
        try:
            with quietly():
                result = caller(rebuilt(example.arguments, iter(values)))
        except CallFailed as failure:
            failures.append(failure)
            continue
        if device == "cpu" or library_among(result) is arrays.library:
            return Bound(caller, example, arrays, result)
    if failures:
        raise max(failures, key=lambda failure: failure.reached)
    raise BadInput(f"{caller.name} uses neither JAX nor PyTorch, so it can't run on a GPU.")


_DATA = (Role.TARGET, Role.PENALTY)


def _kinds_of_array(function: Callable, device: str, given: Library) -> Iterator[Arrays]:
    """Only of frameworks that the user's code has imported, which an earlier attempt may do."""
    likely = [*_mentioned(function), given]
    if (
        Library.JAX in likely and given is not Library.JAX
    ):  # it takes NumPy's, and then rounds them as it does for its user
        likely.insert(likely.index(Library.JAX), Library.NUMPY)
    for library in dict.fromkeys([*likely, Library.NUMPY, Library.TORCH, Library.JAX]):
        if library is Library.TORCH and "torch" in sys.modules:
            yield from (Arrays(library, device, tracked) for tracked in (False, True))
        elif library is Library.JAX and "jax" in sys.modules:
            yield Arrays(library, device)
        elif library is Library.NUMPY and device == "cpu":
            yield Arrays()


def _mentioned(function: Callable) -> list[Library]:
    """The frameworks that its code names, itself or through what it uses."""
    homes = {type(function).__module__}
    for each in users_functions(function):
        for name in each.__code__.co_names:
            value = each.__globals__.get(name)
            kinds = inspect.getmro(value if inspect.isclass(value) else type(value))
            homes |= {name, getattr(value, "__package__", ""), *(kind.__module__ for kind in kinds)}
    words = {home.partition(".")[0] for home in homes if isinstance(home, str)}
    found = {Library.TORCH: words & TORCH_WORDS, Library.JAX: words & {"jax", "optax"}}
    return [library for library, evidence in found.items() if evidence]
