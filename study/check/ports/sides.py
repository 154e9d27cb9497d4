"""Which framework a function is written in, found by running it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType

from study.check.frameworks import Library, library_of
from study.check.ports.record.journal import Returned
from study.check.ports.record.of_numpy import NumpySide
from study.check.ports.record.side import Guard, Holdings, Side
from study.check.trace.places import failure_of
from study.check.trees import leaves
from study.errors import BadInput

_PACKAGES = {
    "numpy": Library.NUMPY,
    "scipy": Library.NUMPY,
    "torch": Library.TORCH,
    **dict.fromkeys(["jax", "jaxlib", "flax", "optax", "equinox"], Library.JAX),
}


def side_of(
    function: Callable, args: tuple, around: Holdings, guard: Guard, name: str
) -> tuple[Side, list]:
    """The function with its recorder, and what it returns when it runs as it is written."""
    errors: list[Exception] = []
    for side in _possible(function, args, around, guard):
        try:
            with _noticing_torch() as used:
                outputs: list[Returned] = side.run_as_written()
        except Exception as error:
            errors.append(error)
            continue
        if not outputs:
            raise BadInput(
                f"The {name} returns no arrays or numbers, so there's nothing to compare."
            )
        works_in = side.returns - {Library.NUMPY} or {Library.TORCH if used else Library.NUMPY}
        if side.library in works_in or (side.library is Library.JAX and _is_narrow(outputs)):
            return side, outputs
    failure = f": {failure_of(errors[0])}" if errors else " in any one framework"
    raise BadInput(f"The {name} could not be run on these arguments{failure}.")


def _possible(function: Callable, args: tuple, around: Holdings, guard: Guard) -> Iterator[Side]:
    for library in dict.fromkeys([*_likeliest(function, args, around), *Library]):
        if library is Library.NUMPY:
            yield NumpySide(function, args, around, guard)
        elif library is Library.JAX and "jax" in sys.modules:
            from study.check.ports.record.of_jax import JaxSide

            yield JaxSide(function, args, around, guard)
        elif library is Library.TORCH and "torch" in sys.modules:
            from study.check.ports.record.of_torch import TorchSide

            yield TorchSide(function, args, around, guard)
            yield TorchSide(function, args, around, guard, takes_numpy=True)


def _likeliest(function: Callable, args: tuple, around: Holdings) -> list[Library]:
    """By its class, the names in its code, its weights, its arguments and its file's imports."""
    owner = getattr(function, "__self__", function)
    named = [each.__module__ for each in type(owner).__mro__] + [_home(function)]
    imported: list[str] = []
    for each in around.functions:
        named += [_home(each.__globals__.get(name)) for name in each.__code__.co_names]
        imported += map(_home, each.__globals__.values())
    held = [library_of(x) for _, x in [*around.arrays.values(), *around.tensors.values()]]
    found = [*_libraries(named), *held]
    if found:  # NumPy comes last, as the others' code uses it too
        return sorted(found, key=lambda library: library is Library.NUMPY)
    given = [library_of(leaf) for _, leaf in leaves(args)]
    frameworks = set(_libraries(imported)) - {Library.NUMPY}
    if len(frameworks) == 1:
        return list(frameworks)
    return [library for library in given if library is not Library.NUMPY] or [Library.NUMPY]


def _home(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value, "__module__", "")) if callable(value) else ""


def _libraries(modules: list[str]) -> list[Library]:
    packages = [name.partition(".")[0] for name in modules]
    return [_PACKAGES[package] for package in packages if package in _PACKAGES]


def _is_narrow(outputs: list[Returned]) -> bool:
    """Whether JAX may have done the work, though what comes back is NumPy's."""
    return any(output.value.dtype.name in ("float32", "bfloat16") for output in outputs)


@contextmanager
def _noticing_torch() -> Iterator[list]:
    """The list gets an entry if PyTorch does any arithmetic, as code may return NumPy's arrays."""
    used: list = []
    if "torch" not in sys.modules:
        yield used
        return
    from study.check.ports.record.of_torch import Noticing

    with Noticing(used):
        yield used
