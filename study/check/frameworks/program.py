"""A function in any framework, which can be run for real, rerun in float64, or replayed."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from study.check.exact.cells import Cells
from study.check.exact.tape import Tape
from study.check.frameworks import Arrays, Library
from study.check.frameworks.in_numpy import replay
from study.check.running import source_lines
from study.check.running.caller import Guard, call_users_code, quietly
from study.check.running.state import Surroundings, lent
from study.check.running.trees import as_real, end_to_end, is_float, to_array
from study.errors import CallFailed, Unreplayable

# From a program's results and its inputs to the results that count. It gets real arrays in a run
# and cells in a replay, so it may use only what the two have in common.
Finish = Callable[[list, list], list]


@dataclass(frozen=True)
class Program:
    """`call` takes a flat list of values and returns one, in its framework's arrays.

    Everything else here takes and returns NumPy's.
    """

    call: Callable[[list], list]
    surroundings: Surroundings
    arrays: Arrays = field(default_factory=Arrays)
    library: Library = Library.NUMPY  # that does the work: JAX takes NumPy arrays too
    varied: tuple[int, ...] = (0,)  # the values that the derivative is by
    held: Mapping[int, Any] = field(default_factory=dict)  # values that live in the user's tensors
    finish: Finish | None = None
    guard: Guard = nullcontext  # around each call, such as a limit on its time
    compiles: bool = False  # the call is ours, to compile and to run in the dtypes of its values
    written_for: Sequence[Any] = ()  # if it is to be rerun in float64: values in its own dtypes
    traces: dict = field(default_factory=dict, repr=False, compare=False)  # JAX's, by input types

    @classmethod
    def of(cls, function: Callable, library: Library) -> "Program":
        """From a function(w, *args) that returns one array."""
        surroundings = Surroundings(function)
        return cls(lambda values: [function(*values)], surroundings, Arrays(library), library)

    def calling(self, call: Callable[[list], list], **changes: Any) -> "Program":
        """Another program, with the same arrays and surroundings."""
        return replace(replace(self, call=call, finish=None, traces={}), **changes)

    @contextmanager
    def entered(self, values: Sequence[Any], own: bool = False) -> Iterator[list]:
        """The arguments for `call`. They are copies, unless the varied values are our `own`."""
        arrays = [
            self.arrays.convert(value, k in self.varied, copy=not (own and k in self.varied))
            for k, value in enumerate(values)
        ]
        tensors, theirs = list(self.held.values()), [arrays[k] for k in self.held]
        with self.guard(), quietly(), lent(tensors, theirs):
            yield [self.held.get(k, array) for k, array in enumerate(arrays)]

    def results(self, values: Sequence[Any], own: bool = False) -> list[np.ndarray]:
        """As they come, so they may share memory with what the function keeps."""
        found = self.library.framework.run(self, values, own)
        arrays = [to_array(result, copy=False) for result in found]
        if self.finish is None:
            return arrays
        inputs = [as_real(value) if is_float(value) else value for value in values]
        return self.finish([as_real(array) for array in arrays], inputs)

    def run(self, values: Sequence[Any], own: bool = False) -> np.ndarray:
        """All the real numbers of its results, end to end."""
        with np.errstate(all="ignore"):
            return end_to_end(self.results(values, own))

    def replay(self, tape: Tape, values: Sequence[Any], cells: list[Cells | None]) -> np.ndarray:
        """The cells of what `run` returns. `cells` has those of each array of floats."""
        current = replay.current
        current.tape, current.dtype = tape, as_real(values[self.varied[0]]).dtype
        current.in_numpy = self.library is Library.NUMPY
        try:
            given = [
                known.paired() if known is not None and value.dtype.kind == "c" else known
                for value, known in zip(values, cells, strict=True)
            ]
            found = self.library.framework.replay(self, tape, values, given)
            results = [(x if isinstance(x, Cells) else replay.unwrap(x)).as_real() for x in found]
            results = self.finish(results, cells) if self.finish else results
            return np.concatenate([Cells(tape, 0).lift(x).ids.ravel() for x in results])
        except Unreplayable:
            raise
        except Exception as error:
            cause = error.__cause__ if isinstance(error, CallFailed) else None
            raise _not_followed(cause or error) from error
        finally:
            current.tape, current.in_numpy = None, False

    def __call__(self, arguments: list) -> list:
        """Its results, in its framework's arrays. Raises CallFailed."""
        return call_users_code(self.call, arguments)


def _not_followed(error: BaseException) -> Unreplayable:
    frames = inspect.getinnerframes(error.__traceback__, 0) if error.__traceback__ else []
    place = source_lines.innermost(
        (frame.filename, frame.lineno, frame.function) for frame in reversed(frames)
    )
    if type(error).__module__.startswith("numba"):
        return Unreplayable("it is compiled by Numba")
    code = f" (`{place.code}`)" if place and place.code else ""
    return Unreplayable(f"{place or 'it'}{code} needs real floats")
