"""Which framework a function is likely written in. Running it settles that."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from study.check.frameworks import Library
from study.check.running.source_lines import names_in
from study.check.running.state import Surroundings, closure_of

# NumPy comes last, as the others' code uses it too.
_WORDS = {
    Library.TORCH: {"torch", "backward", "requires_grad_", "detach"},
    Library.JAX: {"jax", "jaxlib", "optax", "flax", "equinox"},
    Library.NUMPY: {"numpy", "scipy"},
}


def named_by(function: Callable) -> list[Library]:
    """The frameworks that its code names, itself or through what it uses."""
    words = _packages_of([function, getattr(function, "__self__", None)])
    for each in Surroundings(function, keep=False).functions:
        named = {name: each.__globals__.get(name) for name in names_in(each.__code__)}
        words |= {*named, *_packages_of([*named.values(), *closure_of(each).values()])}
    return _libraries(words)


def imported_beside(function: Callable) -> list[Library]:
    """The frameworks that its file imports."""
    functions = Surroundings(function, keep=False).functions
    return _libraries(
        _packages_of(x for each in functions for x in list(each.__globals__.values()))
    )


def _packages_of(values: Iterable[Any]) -> set[str]:
    """Those that these modules, functions, classes and instances come from."""
    homes: set[Any] = set()
    for value in values:
        kinds = inspect.getmro(value if inspect.isclass(value) else type(value))
        homes |= {kind.__module__ for kind in kinds}
        if inspect.ismodule(value) or inspect.isroutine(value):
            homes.add(
                value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            )
    return {home.partition(".")[0] for home in homes if isinstance(home, str)}


def _libraries(words: set[str]) -> list[Library]:
    return [library for library, own in _WORDS.items() if own & words]
