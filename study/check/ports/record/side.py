"""One of the two programs, with its arguments: what each framework's recorder provides."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from numbers import Number
from typing import Any

import numpy as np

from study.check.frameworks import Library, library_of
from study.check.ports.record.journal import Changes, Journal, Key, Returned, Source
from study.check.ports.record.sites import call_users_code
from study.check.program import quietly
from study.check.state import Surroundings
from study.check.trees import is_array, leaves, rebuilt, to_array

Guard = Callable[[], AbstractContextManager]  # what each call of the user's code runs inside
Cotangents = Sequence[np.ndarray | None]  # a gradient to send into each output, or None


class Holdings(Surroundings):
    """What a function reaches, with a name for every array in it."""

    def __init__(self, *roots: Any) -> None:
        self.arrays: dict[int, tuple[str, Any]] = {}
        self.buffers: set[int] = set()  # the ids of PyTorch's, which are state and not weights
        super().__init__(*roots)

    def name_of(self, array: Any) -> str:
        """Empty if it was made during the call. JAX puts a view in the place of NumPy's array."""
        if id(array) in self.arrays:
            return self.arrays[id(array)][0]
        if isinstance(array, np.ndarray):
            for name, held in self.arrays.values():
                if isinstance(held, np.ndarray) and np.may_share_memory(held, array):
                    return name
        return ""

    def _visit(self, name: str, value: Any) -> Iterable[tuple[str, Any]]:
        if isinstance(value, np.ndarray) or library_of(value) is Library.JAX:
            self.arrays[id(value)] = name.replace("._dict", "").removesuffix("._raw_value"), value
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module):
            self.buffers.update(map(id, value.buffers(recurse=False)))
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
        self._held: dict[Key, Source] = {}

    @abstractmethod
    def run_as_written(self) -> list[Returned]:
        """What it returns when it runs untouched, in its own precision."""

    @abstractmethod
    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        """Runs it in float64, and backward too if there are cotangents."""

    def close(self) -> None:  # noqa: B027  (only JAX has anything to do)
        """Lets go of whatever would outlast the comparison."""

    def call(self, arrays: dict[int, Any]) -> Any:
        """Calls the function with these arrays for its inputs."""
        values = (arrays.get(k, leaf) for k, leaf in enumerate(self.given))
        with self.guard():
            return call_users_code(self.function, rebuilt(self.arguments, values))

    def copied(self, result: Any) -> list[Returned]:
        """The outputs, safe from the putting back of the state that they may be part of."""
        outputs = returned_arrays(result)
        self.returns = {library_of(output) for _, output in outputs}
        return [Returned(path, to_array(output), None) for path, output in outputs]

    @contextmanager
    def leaving_no_trace(self) -> Iterator[None]:
        try:
            with quietly():
                yield
        finally:
            self.around.put_back()

    def held(self, key: Key, make: Callable[[], np.ndarray], name: str) -> Source:
        """A weight that is the same in every run, and so is read only once."""
        if key not in self._held:
            self._held[key] = Source(key, make(), name)
        return self._held[key]


def returned_arrays(result: Any) -> list[tuple[tuple, Any]]:
    """The arrays and numbers in what a function returned, each with the way to it."""
    return [(path, x) for path, x in leaves(result) if _is_numeric(x) or isinstance(x, Number)]


def _is_numeric(value: Any) -> bool:
    """Text and JAX's random keys are arrays too, and are passed on as they are."""
    is_other = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "OSUMm"
    return is_array(value) and not is_other and not str(value.dtype).startswith("key<")


def _name_of_argument(path: tuple) -> str:
    return f"argument {path[0] + 1}" + "".join(f"[{key!r}]" for key in path[1:])
