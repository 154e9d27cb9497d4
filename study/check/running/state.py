"""All that a user's functions can reach, and how to put it back as it was found.

A check calls a function many times, at other inputs and on numbers that are not floats. Whatever
those calls leave behind, in a cache, a running mean or a random generator, must not outlast them.
"""

import dis
import inspect
import re
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from study.check.running import restoring
from study.check.running.restoring import ABSENT, Undo
from study.check.running.source_lines import is_installed, is_users, names_in
from study.errors import BadInput

MOST_FUNCTIONS = 300
MOST_OBJECTS = 200_000
LARGE = 100_000  # entries. Comparing such an array after every call could cost more than the call
FIRST_CALLS = 8  # a large array that these leave alone is compared again only at the end

# Hold it from before `Surroundings` are made until they are left, or another check's changes
# would be taken for the user's own state.
ONE_AT_A_TIME = threading.RLock()

_ATOMS = {type(None), bool, int, float, complex, str, bytes}


class Surroundings:
    """What `roots` reach through closures, globals, attributes and containers, as it is now."""

    def __init__(
        self, *roots: Any, named: Sequence[tuple[str, Any]] = (), keep: bool = True
    ) -> None:
        """`named` are further roots. Without `keep` it only looks, and can put nothing back."""
        self.functions: list[FunctionType] = []  # those that belong to no framework
        self.tensors: dict[int, tuple[str, Any]] = {}  # PyTorch's by id, each with a name
        self.jax_modules: list[tuple[str, Any]] = []  # of Flax or Equinox, or their states
        self.jax_arrays: list[tuple[str, Any]] = []
        self.has_numba = False
        self.arrays_of_numpy: list[np.ndarray] = []
        self._containers: list[Any] = []
        self._undo: list[Undo] = []
        self._rewind: list[Undo] = []
        self._large: dict[int, Undo] = {}  # by the arrays' ids. Each says if it found a change
        self._calls = 0
        self._walk([*(("", root) for root in roots), *named])
        if keep:
            self._rewind += restoring.shared_generators(self.functions)
            self._undo.append(restoring.refiller(self._containers))
            self._keep_numbers()

    @property
    def parameters(self) -> list[tuple[str, Any]]:
        """PyTorch's, each with a name, and with layer 2 before layer 10."""
        if not self.tensors:
            return []
        kind = sys.modules["torch"].nn.Parameter
        found = [(name, x) for name, x in self.tensors.values() if isinstance(x, kind)]
        return sorted(found, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(9), each[0]))

    def refuse_lazy_modules(self) -> None:
        """A lazy module's first call changes it in ways that can't be put back."""
        torch = sys.modules.get("torch")
        if torch and any(torch.nn.parameter.is_lazy(x) for _, x in self.tensors.values()):
            raise BadInput(
                "A lazy module has no weights yet, and a check would leave it with some. "
                "Call it once first."
            )

    def put_back(self) -> None:
        """Restores everything but the random generators, so that a function's draws still show."""
        self._calls += 1
        for undo in self._undo:
            undo()
        for undo in self._large.values() if self._calls <= FIRST_CALLS else ():
            if undo() and undo not in self._undo:
                self._undo.append(undo)

    def release(self, tensors: Iterable[Any]) -> None:
        """Frees the copies of large tensors that will be `lent` in every call from now on."""
        for tensor in tensors:
            self._large.pop(id(tensor), None)

    def __enter__(self) -> "Surroundings":
        return self

    def __exit__(self, *_: object) -> None:
        self.put_back()
        for undo in (*self._large.values(), *self._rewind):
            undo()

    def _walk(self, roots: Sequence[tuple[str, Any]]) -> None:
        """Goes breadth first, so that each thing gets its shortest name."""
        waiting, seen = deque(roots), dict[int, Any]()
        while waiting and len(seen) < MOST_OBJECTS:
            name, value = waiting.popleft()
            if type(value) not in _ATOMS and id(value) not in seen:
                seen[id(value)] = value
                waiting.extend(self._visit(name, value))

    def _visit(self, name: str, value: Any) -> Iterable[tuple[str, Any]]:
        """Notes how to restore `value`, and returns what it leads to."""
        kind, torch = type(value), sys.modules.get("torch")
        if issubclass(kind, dict | list | set | deque):
            return self._visit_container(name, value)
        if issubclass(kind, tuple):
            return [(f"{name}[{k}]", part) for k, part in enumerate(value[:MOST_OBJECTS])]
        if kind is FunctionType:
            return self._visit_function(value)
        if kind is MethodType:
            return [(name, value.__self__), (name, value.__func__)]
        if kind is BuiltinMethodType:  # as `Function.apply` is in some releases of PyTorch
            return [(name, value.__self__)]
        if kind is partial:
            given = (f"{name}.args".removeprefix("."), value.args)
            return [(name, value.func), given, *value.keywords.items()]
        if issubclass(kind, type):
            return self._visit_class(value)
        if issubclass(kind, np.ndarray):
            self.arrays_of_numpy.append(value)
        elif torch and issubclass(kind, torch.Tensor):
            self.tensors[id(value)] = name or "a tensor", value
        elif (jax := sys.modules.get("jax")) and isinstance(value, jax.Array):
            self.jax_arrays.append((name, value))
        elif rewind := restoring.rewinder(value):
            self._rewind.append(rewind)
        elif not issubclass(kind, ModuleType):
            return self._visit_instance(name, value)
        return []

    def _visit_container(self, name: str, container: Any) -> Iterable[tuple[str, Any]]:
        if len(container) > MOST_OBJECTS:
            return []
        self._containers.append(container)
        pairs = container.items() if isinstance(container, dict) else enumerate(container)
        return [(f"{name}[{key!r}]", x) for key, x in list(pairs) if type(x) not in _ATOMS]

    def _visit_function(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        code, names = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        held = closure_of(function)
        yield "", vars(function).get("__wrapped__")
        if not is_users(code.co_filename):  # a framework's wrapper around the user's function
            yield from (("", value) for value in held.values() if callable(value))
            return
        if len(self.functions) == MOST_FUNCTIONS:
            return
        self.functions.append(function)
        yield from held.items()
        read = names_in(code)
        named = [(name, names[name]) for name in read if name in names]
        if is_installed(code.co_filename):  # a library's own registries are not ours to touch
            yield from ((name, value) for name, value in named if type(value) is FunctionType)
            return
        yield from named
        last_first = code.co_varnames[: code.co_argcount][::-1]
        yield from zip(last_first, reversed(function.__defaults__ or ()), strict=False)
        yield from (function.__kwdefaults__ or {}).items()
        yield function.__name__, vars(function)
        for _, module in (*named, *held.items()):
            if isinstance(module, ModuleType) and _is_own_file(vars(module).get("__file__")):
                yield from ((name, vars(module)[name]) for name in read if name in vars(module))
        for name in _assigned_in(code):
            if name in cells:
                self._undo.append(partial(restoring.set_content, cells[name], held[name]))
            elif name in read:
                self._undo.append(
                    partial(restoring.set_entry, names, name, names.get(name, ABSENT))
                )

    def _visit_class(self, kind: type) -> Iterator[tuple[str, Any]]:
        for each in kind.__mro__:
            file = _file_of(each)
            if each.__module__ == "builtins" or (file and not is_users(file)):
                continue
            attributes = dict(vars(each))
            if own := not is_installed(file):
                self._undo.append(partial(restoring.reset_class, each, attributes))
            for name, value in attributes.items():
                value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
                value = value.fget if isinstance(value, property) else value
                if type(value) is FunctionType or (own and not name.startswith("__")):
                    yield f"{each.__name__}.{name}", value

    def _visit_instance(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        kind, prefix = type(value), f"{name}." if name else ""
        homes = {each.__module__.partition(".")[0] for each in kind.__mro__}
        attributes = vars(value) if kind.__dictoffset__ else {}
        if homes & {"flax", "equinox"} and any(
            k.__name__ in ("Module", "State") for k in kind.__mro__
        ):
            self.jax_modules.append((name, value))
        self.has_numba |= "numba" in homes
        file = _file_of(kind)
        has_state = kind is SimpleNamespace or bool(homes & {"torch", "flax", "equinox", "sklearn"})
        if not has_state and (kind.__module__ == "builtins" or (file and not is_users(file))):
            # A wrapper such as jax.jit or lru_cache: only the functions inside it matter.
            yield from ((name, each) for each in list(attributes.values()) if callable(each))
            return
        self._containers.append(attributes)
        for table in ("_parameters", "_buffers", "_modules") if "torch" in homes else ():
            yield from ((prefix + key, x) for key, x in attributes.get(table, {}).items())
        yield from ((prefix + key, x) for key, x in list(attributes.items()))
        for each in kind.__mro__:
            for key, slot in vars(each).items() if "__slots__" in vars(each) else ():
                if inspect.ismemberdescriptor(slot) and hasattr(value, key):
                    self._undo.append(partial(slot.__set__, value, getattr(value, key)))
                    yield prefix + key, getattr(value, key)
        yield "", kind

    def _keep_numbers(self) -> None:
        """Copies arrays and tensors, which code may write to in place."""
        for array in self.arrays_of_numpy:
            if array.flags.writeable and array.dtype.kind in "biufc":
                self._keep(array, array.size, restoring.array_refiller(array))
        for tensor in (x for _, x in self.tensors.values() if restoring.is_plain(x)):
            self._undo.append(restoring.tensor_resetter(tensor))
            self._keep(tensor, tensor.numel(), restoring.tensor_refiller(tensor))

    def _keep(self, array: Any, size: int, refill: Undo) -> None:
        if size > LARGE:
            self._large[id(array)] = refill
        else:
            self._undo.append(refill)


@contextmanager
def lent(tensors: Sequence[Any], values: Sequence[Any]) -> Iterator[None]:
    """Inside, each PyTorch tensor holds one of `values`, however the code gets at that tensor.

    It is the same object throughout, and its own storage is never written to.
    """
    usual = [tensor.data for tensor in tensors]
    try:
        _hold(tensors, values)
        yield
    finally:
        _hold(tensors, usual)


def _hold(tensors: Sequence[Any], values: Sequence[Any]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.data = value
    if tensors:  # autocast keeps a rounded copy of each weight that it has seen
        sys.modules["torch"].clear_autocast_cache()


@lru_cache(maxsize=4096)
def _assigned_in(code: CodeType) -> frozenset[str]:
    """The outer variables that it and its inner functions assign to."""
    stores = ("STORE_GLOBAL", "STORE_DEREF")
    own = {each.argval for each in dis.get_instructions(code) if each.opname in stores}
    return frozenset(own.union(*map(_assigned_in, filter(inspect.iscode, code.co_consts))))


def _file_of(kind: type) -> str:
    """Empty for a class from a notebook or a prompt."""
    if kind.__module__ in sys.builtin_module_names:
        return "<frozen>"
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


def _is_own_file(file: str | None) -> bool:
    return bool(file and is_users(file) and not is_installed(file))


def closure_of(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: _content(cell) for name, cell in cells}


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # a variable that is not yet assigned
        return cell.cell_contents
    return ABSENT
