"""One of the two programs, with its arguments: what each framework's recorder provides."""

import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Number
from typing import Any

import numpy as np

from study.check.frameworks import Library, library_of
from study.check.ports.record.journal import Changes, Journal, Key, Output, Source
from study.check.running.caller import Guard, call_users_code, quietly
from study.check.running.state import Surroundings
from study.check.running.trees import is_array, label, leaves, rebuilt, to_array

Cotangents = Sequence[np.ndarray | None]  # a gradient to send into each output, or None


class Holdings(Surroundings):
    """What a function reaches, with a name for every array in it."""

    def __init__(self, *roots: Any, keep: bool = True) -> None:
        self.arrays: dict[int, tuple[str, Any]] = {}
        self.buffers: set[int] = set()  # the ids of PyTorch's, which are state and not weights
        self.layers: dict[int, str] = {}  # the names of its modules, by their ids
        self._generators: list[np.random.Generator | np.random.RandomState] = []
        super().__init__(*roots, keep=keep)

    def numpy_draws(self) -> bytes:
        """Something that changes whenever one of NumPy's generators is drawn from."""
        return pickle.dumps([np.random.get_state(), *self._generators])

    @property
    def named(self) -> dict[int, tuple[str, Any]]:
        """The arrays and tensors by their ids, each with its name."""
        return self.arrays | self.tensors

    def name_of(self, array: Any) -> str:
        """Empty if it was made during the call. JAX puts a view or a copy in NumPy's place."""
        if id(array) in self.arrays:
            return self.arrays[id(array)][0]
        if not isinstance(array, np.ndarray) or array.size == 0:
            return ""
        held = [(name, x) for name, x in self.arrays.values() if isinstance(x, np.ndarray)]
        alike = [
            (name, x)
            for name, x in held
            if x.shape == array.shape and x.dtype.kind == array.dtype.kind
        ]
        views = (name for name, x in held if np.may_share_memory(x, array))
        copies = (
            name for name, x in alike if x.flat[0] == array.flat[0] and np.array_equal(x, array)
        )
        return next(views, "") or next(copies, "")

    def _visit(self, name: str, value: Any) -> Iterable[tuple[str, Any]]:
        if isinstance(value, np.ndarray) or library_of(value) is Library.JAX:
            self.arrays[id(value)] = name.replace("._dict", "").removesuffix("._raw_value"), value
        if isinstance(value, np.random.Generator | np.random.RandomState):
            self._generators.append(value)
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module):
            self.buffers.update(map(id, value.buffers(recurse=False)))
            self.layers[id(value)] = name
        return super()._visit(name, value)


class Side(ABC):
    library: Library

    def __init__(
        self, function: Callable, arguments: tuple, around: Holdings, guard: Guard
    ) -> None:
        self.function, self.arguments, self.around = function, arguments, around
        self.guard = guard
        self.given = [leaf for _, leaf in leaves(arguments)]
        self.inputs = {
            k: Source(("input", k), to_array(leaf), _name_of_argument(path))
            for k, (path, leaf) in enumerate(leaves(arguments))
            if _is_numeric(leaf)
        }
        self.returns: set[Library] = set()  # whose arrays it was last seen to return
        self.unreadable: list[type] = []  # what it returned besides arrays and numbers

    @abstractmethod
    def run_as_written(self) -> list[Output]:
        """What it returns when it runs untouched, in its own precision."""

    @abstractmethod
    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        """Runs it in float64, and backward too if there are cotangents."""

    def gradients_as_written(self, cotangents: Cotangents) -> dict[Key, np.ndarray]:
        """The gradients in its own precision, under the keys that `record` gives them."""
        return {}

    def assigned(self) -> list[tuple[str, Any, Any]]:
        """The arrays of floats that the last call stored, each as its name, before and after."""
        usual, now = self.around.named, Holdings(self.function, self.arguments, keep=False).named
        before = dict(usual.values())
        new = (entry for key, entry in now.items() if key not in usual)
        return [
            (name, before.get(name), x)
            for name, x in new
            if _is_numeric(x) and "float" in str(x.dtype)
        ]

    def call(self, arrays: dict[int, Any]) -> Any:
        """Calls the function with these arrays for its inputs."""
        values = (arrays.get(k, leaf) for k, leaf in enumerate(self.given))
        with self.guard():
            return call_users_code(self.function, *rebuilt(self.arguments, values))

    def copied(self, result: Any) -> list[Output]:
        """The outputs, safe from the putting back of the state that they may be part of."""
        self.unreadable = [
            type(leaf)
            for _, leaf in leaves(result)
            if not (leaf is None or isinstance(leaf, Number) or _is_numeric(leaf) or _is_key(leaf))
        ]
        outputs = returned_arrays(result)
        self.returns = {library_of(output) for _, output in outputs}
        return [Output(path, to_array(output), None) for path, output in outputs]

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        try:
            with quietly():
                yield
        finally:
            self.around.put_back()


def returned_arrays(result: Any) -> list[tuple[tuple, Any]]:
    """The arrays and numbers in what a function returned, each with the way to it."""
    return [(path, x) for path, x in leaves(result) if _is_numeric(x) or isinstance(x, Number)]


def _is_numeric(value: Any) -> bool:
    """Text and JAX's random keys are arrays too, and are passed on as they are."""
    is_other = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "OSUMm"
    return is_array(value) and not is_other and not _is_key(value)


def _is_key(value: Any) -> bool:
    return is_array(value) and str(value.dtype).startswith("key<")


def _name_of_argument(path: tuple) -> str:
    return label((f"argument {path[0] + 1}", *path[1:]))
