"""A NumPy function, run on arrays that report what is done to them.

NumPy has no hook for every operation. An array of our own class sees its operators, its methods and
most of NumPy's functions. For the rest, such as `np.zeros` and SciPy's, the user's own names for
those libraries stand for watched ones during the run. What still escapes is noted as unseen.
"""

import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from study.check.frameworks import Library
from study.check.frameworks.in_numpy.stand_ins import StandIns, stand_ins
from study.check.ports.record.journal import (
    Changes,
    Intermediate,
    Journal,
    Made,
    Output,
    Source,
    State,
    in_float64,
    is_inexact,
)
from study.check.ports.record.memory import Block
from study.check.ports.record.side import Cotangents, Side, returned_arrays
from study.check.ports.record.sites import Site, current_site
from study.check.running.source_lines import is_installed, names_in
from study.check.running.trees import mapped

_REARRANGING = {
    *("reshape", "transpose", "T", "mT", "swapaxes", "moveaxis", "squeeze", "expand_dims", "ravel"),
    *("flatten", "copy", "astype", "array", "asarray", "ascontiguousarray", "flip", "roll"),
    "broadcast_to",
}
_WRITING = {"setitem", "fill", "copyto", "put", "putmask", "place", "fill_diagonal", "at"}
_SHAPED_LIKE = {"zeros_like", "ones_like", "full_like", "empty_like"}
_ABOUT_TYPES = {"result_type", "promote_types", "can_cast", "issubdtype", "shape", "ndim", "size"}
_METHODS = (
    *("sum", "mean", "var", "std", "max", "min", "prod", "cumsum", "cumprod", "argmax", "argmin"),
    *("argsort", "dot", "clip", "round", "trace", "diagonal", "take", "repeat", "reshape", "fill"),
    *("transpose", "swapaxes", "squeeze", "ravel", "flatten", "copy", "astype", "any", "all"),
    *("__getitem__", "__setitem__"),
)

_running = threading.local()


class NumpySide(Side):
    library = Library.NUMPY

    def run_as_written(self) -> list[Output]:
        with self.leaving_no_trace():
            result = self.call({k: source.array.copy() for k, source in self.inputs.items()})
            return self.copied(result)

    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        journal = Journal(changes)
        run = NumpyRun(journal, self)
        # Numba must find the real NumPy under its name.
        functions = [] if self.around.has_numba else self.around.functions
        held = [(name, x, x.copy()) for name, x in self.around.arrays.values() if _is_writable(x)]
        with self.leaving_no_trace():
            with _watching(functions, run):
                arrays = {k: run.given(x) for k, x in self.inputs.items()}
                outputs = returned_arrays(self.call(arrays))
            journal.outputs = [run.returned(path, output) for path, output in outputs]
            for k, array in arrays.items():
                held.append((self.inputs[k].name, array, journal.sources["input", k].value))
            written = [(name, old, x) for name, x, old in held if _has_changed(old, x)]
            for name, before, after in [*written, *self.assigned()]:
                if isinstance(after, np.ndarray):
                    journal.state.append(State(name, before, run.returned((), after)))
        return journal


def _is_writable(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.flags.writeable and is_inexact(array)


def _has_changed(before: np.ndarray, after: np.ndarray) -> bool:
    return is_inexact(after) and not np.array_equal(before, np.asarray(after), equal_nan=True)


class Watched(np.ndarray):
    """An array whose operations go through the run."""

    is_scalar = False  # NumPy would have given a scalar, which `+=` replaces and doesn't change

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(getattr(each, "is_scalar", False) for each in kwargs.get("out", ())):
            del kwargs["out"]
        name = {"__call__": ufunc.__name__, "at": "at"}.get(method, f"{ufunc.__name__}.{method}")
        return _call(name, getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        return _call(function.__name__, function, *args, **kwargs)

    def __float__(self) -> float:
        number = float(self.view(np.ndarray))
        if run := getattr(_running, "run", None):
            run.journal.escape(run.read(self, current_site(), ())[1], number)
        return number

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))


def _method(name: str) -> Callable:
    return lambda *args, **kwargs: _call(
        name.strip("_"), getattr(np.ndarray, name), *args, **kwargs
    )


for _name in _METHODS:
    setattr(Watched, _name, _method(_name))
for _name in ("T", "mT"):
    setattr(Watched, _name, property(lambda x, name=_name: _call(name, getattr, x, name)))  # type: ignore[misc]


def _call(name: str, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    """Other threads, and calls inside a call that is being noted, run as they always do."""
    run = getattr(_running, "run", None)
    if run is None or name in _ABOUT_TYPES:
        return function(*mapped(_plain, args), **mapped(_plain, kwargs))
    _running.run = None
    try:
        return run.call(name, function, args, kwargs)
    finally:
        _running.run = run


class NumpyRun:
    """Writes each call into the journal. It works on wide twins of the arrays that it is shown."""

    def __init__(self, journal: Journal, side: NumpySide) -> None:
        self.journal, self.side = journal, side
        self._blocks: dict[int, Block] = {}
        self._twins: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}  # it, as seen, wide
        self._unused: dict[Intermediate, None] = {}  # steps that nothing has been seen to read

    def given(self, source: Source) -> Watched:
        changed = self.journal.start_from(source, Site(None))
        array = np.array(in_float64(source.array if changed is None else changed))
        step = self.journal.sources[source.key]
        self._unused[step] = None
        self._new_block(array).write(_view(array), step, whole=True)
        return array.view(Watched)

    def returned(self, path: tuple, output: Any) -> Output:
        if not isinstance(output, np.ndarray):
            step = Intermediate("return", Site(None), Made.REARRANGED, numbers=(output.real,))
            self.journal.note(step, np.array(output))
            if step.made is Made.CONSTANT and self._unused:
                step.made, step.parents = Made.UNSEEN, tuple(self._unused)
            return Output(path, np.array(output), step)
        array, step = self.read(output, Site(None), ())
        return Output(path, array.copy(), step)

    def call(self, name: str, function: Callable, args: tuple, kwargs: dict) -> Any:
        site, parents, numbers, casts = current_site(), [], [], []
        beside = [
            self.read(x, site, ())[1] for x in (*args, *kwargs.values()) if type(x) is Watched
        ]

        def widen(value: Any) -> Any:
            if type(value) in (np.ndarray, Watched) and _is_numeric(value):
                array, step = self.read(value, site, beside)
                parents.append(step)
                return array
            if isinstance(value, float | np.floating):
                numbers.append(self.journal.number(float(value)))
                return numbers[-1]
            if narrow := _narrow_type(value):
                casts.append(narrow.name)
                return complex if narrow.kind == "c" else float
            return value

        result = function(*mapped(widen, args), **mapped(widen, kwargs))
        if isinstance(getattr(function, "__self__", None), np.ufunc) and "." not in name:
            numbers += [value for value in args if type(value) is int]
        for parent in parents:
            self._unused.pop(parent, None)
        settings = {
            key: value for key, value in kwargs.items() if not isinstance(value, np.ndarray)
        }
        is_move = name in _REARRANGING and len(parents) == 1 and parents[0].is_float
        step = partial(
            Intermediate,
            *(name, site, Made.REARRANGED if is_move else Made.COMPUTED),
            *(() if name in _SHAPED_LIKE else tuple(parents), tuple(numbers), settings),
            cast=casts[0] if casts else "",
        )
        if (targets := args[0] if name in _WRITING else kwargs.get("out")) is not None:
            targets = targets if isinstance(targets, tuple) else (targets,)
            for target in targets:
                self._written(target, step(), site)
            return None if result is None else targets[0] if len(targets) == 1 else targets
        return mapped(lambda each: self._made(each, step), result)

    def read(self, array: np.ndarray, site: Site, beside: Any) -> tuple[np.ndarray, Intermediate]:
        """The plain wide array to work on, and the step that made what it holds now."""
        wide = array.view(np.ndarray)
        if self._block(wide) is None:
            wide = self._twin(array, site, beside)
        block = self._block(wide)
        assert block is not None
        makers, is_current = block.makers(_view(wide))
        if is_current:
            return wide, makers[0]
        is_whole = len(makers) == 1 and makers[0].size == wide.size
        step = Intermediate(
            "view", site, Made.REARRANGED if is_whole else Made.COMPUTED, (*makers,)
        )
        changed = self.journal.note(step, wide.copy())
        block.look(_view(wide), step)
        return (wide if changed is None else changed), step

    def _twin(self, array: np.ndarray, site: Site, beside: Any) -> np.ndarray:
        """An array that we did not make is a weight, or else the work of unseen code."""
        root = (
            _root(array) if _root(array).flags.forc and _root(array).dtype == array.dtype else array
        )
        known = self._twins.get(id(root))
        if known is None or _like(array, root, known[1]).tobytes() != array.tobytes():
            seen = np.array(root, order="K")
            self._twins[id(root)] = known = root, seen, self._start_from(root, seen, site, beside)
        return _like(array, root, known[2])

    def _start_from(
        self, root: np.ndarray, seen: np.ndarray, site: Site, beside: Any
    ) -> np.ndarray:
        name, wide = self.side.around.name_of(root), np.array(in_float64(seen), order="K")
        lost = tuple(step for step in self._unused if step not in beside)
        if name or not lost:
            source = Source(("held", len(self.journal.sources)), seen.copy(), name)
            changed = self.journal.start_from(source, site)
            step = self.journal.sources[source.key]
        else:
            step = Intermediate("array", site, Made.UNSEEN, lost)
            changed = self.journal.note(step, wide.copy())
        if changed is not None:
            wide[...] = changed
        self._new_block(wide).write(_view(wide), step, whole=True)
        return wide

    def _made(self, result: Any, new_step: Callable[[], Intermediate]) -> Any:
        if not (type(result) is np.ndarray or isinstance(result, np.inexact)):
            return result
        if not _is_numeric(result):
            return result
        step, array = new_step(), np.asarray(result)
        is_alias = self._block(array) is not None
        if not is_alias:
            array = np.array(in_float64(array), order="K")
        if step.operation.startswith("empty"):
            array[...] = 0
        if step.made is Made.REARRANGED and not is_inexact(array):
            step.made = Made.COMPUTED
        changed = self.journal.note(step, array.copy())
        if changed is not None:
            array, is_alias = changed.copy(), False
        if is_alias:
            self._block(array).look(_view(array), step)  # type: ignore[union-attr]
        else:
            self._new_block(array).write(_view(array), step, whole=True)
        if step.made is not Made.CONSTANT:
            self._unused[step] = None
        watched = array.view(Watched)
        watched.is_scalar = isinstance(result, np.generic)
        return watched

    def _written(self, target: np.ndarray, step: Intermediate, site: Site) -> None:
        wide, _ = self.read(target, site, ())
        if (changed := self.journal.note(step, wide.copy())) is not None:
            wide[...] = changed
        self._block(wide).write(_view(wide), step, wide.size == _root(wide).size)  # type: ignore[union-attr]
        if not np.may_share_memory(wide, target):  # the user's own array, which their code writes
            target[...] = wide
            root = _root(target) if id(_root(target)) in self._twins else target
            _like(target, root, self._twins[id(root)][1])[...] = target

    def _block(self, array: np.ndarray) -> Block | None:
        root = _root(array)
        block = self._blocks.get(id(root))
        return block if block and block.owner() is root else None

    def _new_block(self, array: np.ndarray) -> Block:
        self._blocks[id(array)] = Block(weakref.ref(array))
        return self._blocks[id(array)]


@contextmanager
def _watching(functions: list, run: NumpyRun) -> Iterator[None]:
    """Inside, each function of NumPy or SciPy that the user's own code names reports its call."""
    own = [each for each in functions if not is_installed(each.__code__.co_filename)]
    _running.run = run
    try:
        with stand_ins(_library_functions(own), own):
            yield
    finally:
        _running.run = None


def _library_functions(functions: list) -> StandIns:
    """A stand-in for each of those functions, however the code gets at it."""
    names = {name for each in functions for name in names_in(each.__code__)}
    waiting = [("", each.__globals__.get(name)) for each in functions for name in names]
    table, seen = defaultdict[str, dict[str, Callable]](dict), set[str]()
    while waiting:
        holder, value = waiting.pop()
        is_module = isinstance(value, ModuleType)
        home = str(value.__name__ if is_module else getattr(value, "__module__", ""))
        if home.partition(".")[0] not in ("numpy", "scipy") or home.startswith("numpy.random"):
            continue
        if is_module and home not in seen:
            seen.add(home)
            waiting += [(home, getattr(value, name)) for name in names & set(dir(value))]
        elif callable(value) and not isinstance(value, type | np.ufunc):
            for name, each in vars(sys.modules[holder or home]).items():
                if each is value:
                    table[holder or home][name] = partial(_call, getattr(value, "__name__", name))
    return table


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, Watched) else value


def _is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biu" or is_inexact(array)


def _narrow_type(value: Any) -> np.dtype | None:
    names = ("float32", "float16", "bfloat16", "complex64")
    is_type = isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )
    if (is_type and np.dtype(value).name in names) or (type(value) is str and value in names):
        return np.dtype(value)
    return None


def _root(array: np.ndarray) -> np.ndarray:
    """The array that owns the memory. NumPy's windows keep theirs behind an object of their own."""
    root, behind = array, array.base
    while behind is not None:
        root = behind if isinstance(behind, np.ndarray) else root
        behind = getattr(behind, "base", None)
    return root


def _view(array: np.ndarray) -> tuple:
    return array.__array_interface__["data"][0], array.shape, array.strides


def _like(array: np.ndarray, root: np.ndarray, twin: np.ndarray) -> np.ndarray:
    """The part of `twin` that `array` is of `root`."""
    if array is root:
        return twin
    offset = (_view(array)[0] - _view(root)[0]) // root.itemsize * twin.itemsize
    strides = [stride // root.itemsize * twin.itemsize for stride in array.strides]
    return np.ndarray(array.shape, twin.dtype, twin.ravel("K"), offset, strides)
