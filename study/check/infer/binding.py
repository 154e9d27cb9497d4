"""A function bound to an example: its arguments, and which arrays it wants them as."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from study.check.frameworks import Arrays, Library
from study.check.frameworks.guess import named_by
from study.check.frameworks.program import Program
from study.check.infer.example import Example, library_among
from study.check.infer.roles import Role
from study.check.running.caller import Guard, call_users_code, quietly
from study.check.running.state import Surroundings
from study.check.running.trees import Keys, is_array, leaves, part, rebuilt, to_array
from study.errors import BadInput, CallFailed
from study.host.device import INSTALL
from study.text import printable


@dataclass(frozen=True)
class Caller:
    """A function, and which of an example's arguments it gets in which place."""

    function: Callable
    positional: tuple[Any, ...]
    by_name: dict[str, Any]
    guard: Guard = nullcontext

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __call__(self, arguments: dict) -> Any:
        args = [arguments[key] for key in self.positional]
        return self.function(*args, **{name: arguments[key] for name, key in self.by_name.items()})

    def guarded(self, arguments: dict) -> Any:
        """Raises CallFailed, with the user's line, for whatever goes wrong."""
        with self.guard():
            return call_users_code(self, arguments)


@dataclass(frozen=True)
class Invocation:
    """A call that has worked."""

    caller: Caller
    example: Example
    arrays: Arrays
    result: Any

    @cached_property
    def library(self) -> Library:
        seen = [library_among(self.result), self.arrays.library]
        if all(each is Library.NUMPY for each in seen):
            seen = named_by(self.caller.function)
        return next((each for each in seen if each is not Library.NUMPY), Library.NUMPY)

    @property
    def in_single(self) -> bool:
        arrays = [leaf for _, leaf in leaves(self.result) if is_array(leaf)]
        dtypes = {str(array.dtype).removeprefix("torch.") for array in arrays}
        return bool(dtypes & {"float32", "complex64"}) and not dtypes & {"float64", "complex128"}

    def numbers(self, keys: Keys = ()) -> np.ndarray:
        return np.concatenate([to_array(x).ravel() for _, x in leaves(part(self.result, keys))])

    def program(
        self,
        surroundings: Surroundings,
        varied: Sequence[int],
        wanted: Sequence[Keys],
        missing: Sequence[np.ndarray] = (),
    ) -> Program:
        """It returns the parts `wanted`. Where one is None, it returns that one of `missing`."""
        caller, arguments = self.caller, self.example.arguments

        def call(values: list) -> list:
            result = caller(rebuilt(arguments, iter(values)))
            try:
                parts = [part(result, keys) for keys in wanted]
            except KeyError:
                raise CallFailed("it returned other things than for other inputs") from None
            found = [missing[k] if x is None and missing else x for k, x in enumerate(parts)]
            return [leaf for _, leaf in leaves(found)]

        return Program(
            call, surroundings, self.arrays, self.library, tuple(varied), guard=caller.guard
        )


def name_of(function: Callable) -> str:
    owner = getattr(function, "__self__", None)
    if getattr(function, "__name__", "") == "apply" and owner is not None:
        function = owner if isinstance(owner, type) else type(owner)
    return printable(getattr(function, "__name__", type(function).__name__))


def bind(
    caller: Caller, example: Example, device: str, given: Library = Library.NUMPY
) -> Invocation:
    """Offers each kind of array in turn. If none works, raises the failure that got furthest."""
    failures, floats = [], example.floats()
    tracked = [k for k in floats if example.role(k) not in (Role.TARGET, Role.PENALTY)] or floats[
        :1
    ]
    for arrays in _kinds_of_array(caller.function, device, given):
        try:
            values = [arrays.convert(x, k in tracked) for k, x in enumerate(example.values)]
        except (AssertionError, RuntimeError) as error:  # as PyTorch and JAX say so
            raise BadInput(f"No usable GPU: {error}. {INSTALL}") from None
        try:
            with quietly():
                result = caller.guarded(rebuilt(example.arguments, iter(values)))
        except CallFailed as failure:
            failures.append(failure)
            continue
        if device == "cpu" or library_among(result) is arrays.library:
            return Invocation(caller, example, arrays, result)
    if failures:
        raise max(failures, key=lambda failure: failure.reached)
    raise BadInput(f"{caller.name} uses neither JAX nor PyTorch, so it can't run on a GPU.")


def _kinds_of_array(function: Callable, device: str, given: Library) -> Iterator[Arrays]:
    """Only of frameworks that the user's code has imported, which an earlier attempt may do."""
    likely = [*(each for each in named_by(function) if each is not Library.NUMPY), given]
    if given in likely[:-1]:
        likely.insert(0, given)
    if Library.JAX in likely and given is not Library.JAX:
        # JAX takes NumPy's arrays, and then rounds them as it does for its user.
        likely.insert(likely.index(Library.JAX), Library.NUMPY)
    for library in dict.fromkeys([*likely, Library.NUMPY, Library.TORCH, Library.JAX]):
        if library is Library.TORCH and "torch" in sys.modules:
            yield from (Arrays(library, device, tracked) for tracked in (False, True))
        elif library is Library.JAX and "jax" in sys.modules:
            yield Arrays(library, device)
        elif library is Library.NUMPY and device == "cpu":
            yield Arrays()
