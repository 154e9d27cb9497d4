"""The one way in which we take the place of a module's functions, such as `np.zeros`.

NumPy has no hook for those that get no array of ours. Only the user's own code gets a stand-in, and
only in the thread that asked for it.
"""

import dis
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

from study.check.running import source_lines

# By module and by name. Each takes the usual function, and then its arguments.
StandIns = Mapping[str, Mapping[str, Callable]]

_LOOKUPS = {dis.opmap[name] for name in ("LOAD_ATTR", "LOAD_METHOD") if name in dis.opmap}


class _Active(threading.local):
    table: StandIns | None = None


_active = _Active()


@contextmanager
def stand_ins(
    table: StandIns, functions: Iterable[FunctionType], builtins: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Inside, the user's code gets those of the `table`, and its `functions` these `builtins`."""
    modules = {name: sys.modules[name] for name in table if name in sys.modules}
    kinds: dict[str, Any] = {name: type(module) for name, module in modules.items()}
    replaced, outer = [], _active.table
    try:
        _active.table = table
        for names, name, stand_in in _named_directly(table, functions, builtins or {}):
            replaced.append((names, name, names.get(name)))
            names[name] = stand_in
        for name, module in modules.items():
            module.__class__ = _intercepting(name, kinds[name], frozenset(table[name]))
        yield
    finally:
        _active.table = outer
        for name, module in modules.items():
            module.__class__ = kinds[name]
        for names, name, before in reversed(replaced):
            if before is None:
                del names[name]
            else:
                names[name] = before


def are_active() -> bool:
    """Whether this thread is inside `stand_ins`."""
    return _active.table is not None


class _Attribute:
    """Takes the place of a module's function, without touching the module's own table.

    Compiled code must not get the stand-in: if it asked NumPy for floats, it would write to an
    array of objects. Its lookups come from no instruction of Python's, which tells them apart.
    """

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name

    def __get__(self, module: ModuleType, _: type) -> Callable:
        usual, frame = module.__dict__[self.name], sys._getframe(1)
        if not source_lines.is_users(frame.f_code.co_filename) or not are_active():
            return usual
        if frame.f_code.co_code[frame.f_lasti] not in _LOOKUPS or source_lines.is_importing():
            return usual
        return partial(_instead, self.module, self.name, usual)

    def __set__(self, module: ModuleType, value: Any) -> None:
        module.__dict__[self.name] = value


def _instead(module: str, name: str, usual: Callable, /, *args: Any, **kwargs: Any) -> Any:
    """Another thread may call it too, and the code may keep it for later."""
    stand_in = (_active.table or {}).get(module, {}).get(name)
    return stand_in(usual, *args, **kwargs) if stand_in else usual(*args, **kwargs)


@cache
def _intercepting(module: str, usual: type, names: frozenset[str]) -> type:
    return type(usual.__name__, (usual,), {name: _Attribute(module, name) for name in names})


def _named_directly(
    table: StandIns, functions: Iterable[FunctionType], builtins: Mapping[str, Any]
) -> Iterator[tuple[dict, str, Any]]:
    """The globals to replace: `builtins`, and those from a line such as `from math import exp`."""
    homes = {
        id(vars(sys.modules[module])[name]): (module, name)
        for module, names in table.items()
        if module in sys.modules
        for name in names
    }
    for function in functions:
        names = function.__globals__
        for name in source_lines.names_in(function.__code__):
            if name in builtins and name not in names:
                yield names, name, builtins[name]
            elif home := homes.get(id(names.get(name))):
                yield names, name, partial(_instead, *home, names[name])
