"""Which framework a function is written in, found by running it, and its first two runs."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from study.check.frameworks import Library, library_of
from study.check.frameworks.guess import imported_beside, named_by
from study.check.ports.record.journal import Changes, Journal, Output, ancestors
from study.check.ports.record.of_numpy import NumpySide
from study.check.ports.record.side import Holdings, Side
from study.check.running.caller import Guard, failure_of
from study.check.running.trees import leaves
from study.errors import BadInput, CallFailed, CannotWiden
from study.host.releases import refuse_old
from study.text import printable


class Recording(NamedTuple):
    """A program and its first two runs."""

    side: Side
    written: list[Output]  # what it returns when it runs untouched
    journal: Journal  # of its run in float64


def recorded(
    name: str, function: Callable, args: tuple, around: Holdings, guard: Guard
) -> Recording:
    """The function's first two runs. BadInput if it can't be run or followed, or is random."""
    if not callable(function):
        raise BadInput(f"The {name} must be a function or a module, not {type(function).__name__}.")
    args, problems = tuple(map(_as_array, args)), []
    likeliest = _likeliest(function, args, around)
    for side in _sides(likeliest, function, args, around, guard):
        try:
            written = side.run_as_written()
        except CallFailed as failure:
            problems.append(f"could not be run on these arguments: {failure}")
            continue
        if side.unreadable:
            raise BadInput(
                f"The {name} returns a {printable(side.unreadable[0].__name__)}, which we can't "
                "compare. Wrap it in a function that returns only arrays and numbers."
            )
        if not written:
            raise BadInput(f"The {name} returns no arrays or numbers to compare.")
        if side.library in _worked_in(side, likeliest[0]):
            return _with_journal(name, side, written)
    raise BadInput(f"The {name} {next(iter(problems), 'mixes frameworks, so it has no rerun')}.")


def repeats(recording: Recording) -> bool:
    """Whether another call gives the very same numbers."""
    again = recording.side.run_as_written()
    pairs = zip(again, recording.written, strict=False)
    return len(again) == len(recording.written) and all(
        a.value.tobytes() == b.value.tobytes() for a, b in pairs
    )


def _with_journal(name: str, side: Side, written: list[Output]) -> Recording:
    draws = side.around.numpy_draws()
    try:
        journal = side.record(Changes())
    except BadInput:
        raise
    except Exception as error:  # it has run as it is written, so this is no fault of the user's
        reason = error if isinstance(error, CannotWiden) else failure_of(error)
        raise BadInput(f"The {name} can't be followed in float64: {reason}.") from error
    drawn = [x for x in ancestors(output.step for output in journal.outputs) if x.is_random]
    recording = Recording(side, written, journal)
    # NumPy's draws may be another thread's, so they count only if the results change.
    if drawn or (side.around.numpy_draws() != draws and not repeats(recording)):
        place = drawn[0].site.place if drawn else None
        where = f" on {place} (`{place.code}`)" if place else ""
        raise BadInput(
            f"The {name} draws random numbers{where}, and no two frameworks draw alike. Turn "
            "dropout off, with `.eval()` or `deterministic=True`, or pass the numbers in."
        )
    return recording


def _as_array(argument: Any) -> Any:
    """A list of floats stands for an array. One of whole numbers may be a shape, and stays."""
    found = [leaf for _, leaf in leaves(argument)] if type(argument) is list else []
    is_table = found and all(isinstance(leaf, int | float) for leaf in found)
    return np.array(argument) if is_table and float in map(type, found) else argument


def _sides(likeliest: list[Library], *side: Any) -> Iterator[Side]:
    for library in dict.fromkeys([*likeliest, *Library]):
        if library in likeliest and library is not Library.NUMPY:
            refuse_old(library.name.lower())
        if library is Library.NUMPY:
            yield NumpySide(*side)
        elif library is Library.JAX and "jax" in sys.modules:
            from study.check.ports.record.of_jax import JaxSide

            yield JaxSide(*side)
        elif library is Library.TORCH and "torch" in sys.modules:
            from study.check.ports.record.of_torch import TorchSide

            yield TorchSide(*side)
            yield TorchSide(*side, takes_numpy=True)


def _likeliest(function: Callable, args: tuple, around: Holdings) -> list[Library]:
    """The frameworks to try: by its code, its weights, its file's imports and its arguments."""
    given = {id(leaf): library_of(leaf) for _, leaf in leaves(args)}
    held = [library_of(array) for _, array in around.named.values() if id(array) not in given]
    frameworks = [each for each in imported_beside(function) if each is not Library.NUMPY]
    clues = named_by(function), held, frameworks * (len(frameworks) == 1), [*given.values()]
    # NumPy comes last within each clue, as the others' code uses it too.
    found = [x for clue in clues for x in sorted(clue, key=lambda each: each is Library.NUMPY)]
    return found or [Library.NUMPY]


def _worked_in(side: Side, likeliest: Library) -> set[Library]:
    """What comes back as NumPy's arrays may have been worked out in another framework."""
    if found := side.returns - {Library.NUMPY}:
        return found
    if "torch" in sys.modules:
        from study.check.ports.record.of_torch import works_in_torch

        if works_in_torch(side):
            return {Library.TORCH}
    return {Library.JAX if likeliest is Library.JAX else Library.NUMPY}
