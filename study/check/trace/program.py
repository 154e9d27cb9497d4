"""A function in any framework, which can be run for real or replayed on a tape."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from study.check.frameworks.method import CallFailed
from study.check.trace import of_numpy, places
from study.check.trace.cells import Cells
from study.check.trace.patches import stand_ins
from study.check.trace.tape import Tape, TooLarge, Unreplayable
from study.check.trees import is_float, to_array

MOST_FUNCTIONS = 200


class Library(Enum):
    NUMPY = "NumPy"
    JAX = "JAX"
    TORCH = "PyTorch"

    @property
    def rounds_doubles(self) -> bool:
        """JAX does, unless it is told not to."""
        return self is Library.JAX and not sys.modules["jax"].enable_x64.value


def library_of(value: Any) -> Library:
    home = type(value).__module__.partition(".")[0]
    return {"torch": Library.TORCH, "jax": Library.JAX, "jaxlib": Library.JAX}.get(
        home, Library.NUMPY
    )


@dataclass(frozen=True)
class Arrays:
    """What a function wants its arrays as."""

    library: Library = Library.NUMPY
    device: str = "cpu"
    tracked: bool = False  # PyTorch's requires_grad, on those that the derivative is by

    def convert(self, value: Any, varied: bool = False) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if self.library is Library.NUMPY:
            return value.copy()[()]
        if self.library is Library.JAX:
            import jax

            with jax.enable_x64(is_float(value) or not self.library.rounds_doubles):
                return jax.device_put(value.copy(), jax.devices(self.device)[0])
        import torch

        wide = value.astype(np.float32) if value.dtype.name == "bfloat16" else value.copy()
        tensor = torch.from_numpy(wide).to(self.device, getattr(torch, value.dtype.name))
        return tensor.requires_grad_(self.tracked and varied)


@dataclass(frozen=True)
class Program:
    """`call` takes a flat list of values and returns one, in its framework's arrays."""

    call: Callable[[list], list]
    varied: tuple[int, ...] = (0,)  # the values that the derivative is by
    arrays: Arrays = Arrays()
    library: Library = Library.NUMPY  # that does the work: JAX takes NumPy arrays too
    functions: tuple[Callable, ...] = ()  # the user's own, whose globals a replay may need
    _jaxprs: dict = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, function: Callable, library: Library) -> "Program":
        """From a function(w, *args) that returns one array."""
        arrays = Arrays(library)
        return cls(lambda values: [function(*values)], (0,), arrays, library, (function,))

    def converted(self, values: Sequence[Any]) -> list:
        return [self.arrays.convert(value, k in self.varied) for k, value in enumerate(values)]

    def run(self, values: Sequence[Any]) -> list[np.ndarray]:
        with quietly():
            return [to_array(result) for result in self.call(self.converted(values))]

    def replay(self, tape: Tape, values: Sequence[Any], cells: list[Cells | None]) -> list[Cells]:
        """`cells` has those of each array of floats among `values`."""
        follow = {
            Library.NUMPY: self._in_numpy,
            Library.JAX: self._in_jax,
            Library.TORCH: self._in_torch,
        }[self.library]
        current = of_numpy.current
        current.tape, current.dtype = tape, values[self.varied[0]].dtype
        try:
            with quietly():
                results = follow(tape, values, cells)
            return [x if isinstance(x, Cells) else of_numpy.unwrap(x) for x in results]
        except (Unreplayable, TooLarge):
            raise
        except Exception as error:
            cause = error.__cause__ if isinstance(error, CallFailed) else None
            raise _not_followed(cause or error) from error
        finally:
            current.tape = None

    def has_own_backward(self, values: Sequence[Any]) -> bool:
        """Whether autodiff of it would use a backward rule that someone wrote by hand."""
        if self.library is Library.TORCH:
            from study.check.trace.of_torch import has_own_backward

            tracked = replace(self, arrays=replace(self.arrays, tracked=True))
            with quietly(), suppress(CallFailed):
                results = self.call(tracked.converted(values))
                return any(has_own_backward(x) for x in results if library_of(x) is Library.TORCH)
            return False
        with quietly(), suppress(CallFailed):
            return "custom_vjp_call" in str(self._jaxpr(values))
        return False

    def _in_numpy(self, _tape: Tape, values: Sequence[Any], cells: list) -> list:
        pairs = zip(self.converted(values), cells, strict=True)
        arguments = [value if known is None else of_numpy.wrap(known) for value, known in pairs]
        with self._stand_ins():
            return self.call(arguments)

    def _in_torch(self, tape: Tape, values: Sequence[Any], cells: list) -> list:
        from study.check.trace import of_torch

        tensors = self.converted(values)
        with self._stand_ins():
            return of_torch.follow(tape, self.call, tensors, cells)

    def _in_jax(self, tape: Tape, values: Sequence[Any], cells: list) -> list:
        from study.check.trace import of_jax

        return of_jax.evaluate(tape, self._jaxpr(values), [x for x in cells if x is not None])

    def _jaxpr(self, values: Sequence[Any]) -> Any:
        import jax

        floats = {k: value for k, value in enumerate(values) if is_float(value)}
        # The points of one check differ in their floats alone, so they share one trace.
        key = tuple((v.shape, v.dtype) if is_float(v) else id(v) for v in values)
        if key not in self._jaxprs:
            rest = self.converted(values)
            wide = not self.library.rounds_doubles or any(v.dtype == float for v in floats.values())
            with jax.enable_x64(wide), self._stand_ins():
                trace = jax.make_jaxpr(
                    lambda new: self.call([new.get(*x) for x in enumerate(rest)])
                )
                self._jaxprs[key] = trace(floats), values  # kept, so that no id is used again
        return self._jaxprs[key][0]

    def _stand_ins(self) -> Any:
        reached = [each for function in self.functions for each in users_functions(function)]
        namespaces = {id(each.__globals__): each.__globals__ for each in reached}
        return stand_ins(namespaces.values(), self.library is Library.NUMPY)


def users_functions(function: Any) -> list[FunctionType]:
    """A user's function, and those of theirs that it can reach by name."""
    found, waiting = list[FunctionType](), list[tuple[Any, tuple]]([(function, ())])
    while waiting and len(found) < MOST_FUNCTIONS:
        value, names = waiting.pop()
        if isinstance(value, ModuleType):
            if places.is_users(getattr(value, "__file__", None) or "<frozen"):
                waiting += [(vars(value)[n], ()) for n in names if callable(vars(value).get(n))]
            continue
        value = inspect.unwrap(value.func if isinstance(value, partial) else value)
        value = getattr(value, "__func__", value)
        if not inspect.isfunction(value):
            kind = value if inspect.isclass(value) else type(value)
            waiting += [(each, ()) for each in vars(kind).values() if inspect.isfunction(each)]
        elif places.is_users(value.__code__.co_filename) and value not in found:
            found.append(value)
            names = value.__code__.co_names
            reach = [value.__globals__[name] for name in names if name in value.__globals__]
            with suppress(ValueError):  # a variable that is not yet assigned
                reach += [cell.cell_contents for cell in value.__closure__ or ()]
            waiting += [(each, names) for each in reach]
    return found


def _not_followed(error: BaseException) -> Unreplayable:
    frames = inspect.getinnerframes(error.__traceback__, 0) if error.__traceback__ else []
    place = places.innermost((frame.filename, frame.lineno) for frame in reversed(frames))
    if type(error).__module__.startswith("numba"):
        return Unreplayable("it is compiled by Numba")
    what = f"{place} (`{place.code}`)" if place else "it"
    first_line = str(error).strip().partition("\n")[0][:120]
    return Unreplayable(f"{what} needs real floats ({type(error).__name__}: {first_line})")


@contextmanager
def quietly() -> Iterator[None]:
    """An overflow is for us to report, with its line."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield
