"""Where an implementation is and what it is written in, and the one way to load it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from study.check import frameworks
from study.check.frameworks.framework import Framework
from study.check.gradients.least_squares.method import About, Function, LocalMethod
from study.results.agreement import Quantity
from study.results.cost import Kind


@dataclass(frozen=True)
class Idiom:
    """The loss in other words, and the framework's variants that it is timed with."""

    name: str
    loss: str
    variants: tuple[str, ...]
    prepare: str | None = None
    transposed: bool = False  # it takes Xᵀ


@dataclass(frozen=True)
class Implementation:
    """A module with loss(w, *args) and gradient(w, *args). Nothing is imported until it is used."""

    name: str
    module: str
    framework: Callable[[], Framework] = frameworks.numpy
    kind: Kind = Kind.AUTODIFF
    gradient: str = "gradient"
    loss: str | None = "loss"
    prepare: str | None = None  # work done once, whose results take the place of `args`
    idioms: tuple[Idiom, ...] = ()

    def function(self, name: str) -> Callable:
        """By its name in the module, or as module:name."""
        return resolve_name(name if ":" in name else f"{self.module}:{name}")

    def load(self, device: str = "cpu") -> LocalMethod:
        framework = self.framework()
        calls = {Quantity.GRADIENT: self.function(self.gradient)}
        if self.loss:
            calls[Quantity.LOSS] = self.function(self.loss)
        source = "\n\n".join(inspect.getsource(call) for call in reversed(calls.values()))
        if self.prepare:
            gradient, prepare = calls[Quantity.GRADIENT], self.function(self.prepare)
            calls[Quantity.GRADIENT] = lambda w, *args: gradient(w, *prepare(*args))
        array = framework.arrays_on(device)
        functions = {
            quantity: Function(framework.compile(call), array, framework.parameter)
            for quantity, call in calls.items()
        }
        return LocalMethod(About(self.name, tuple(calls), source), functions, framework.precision)


def three_ways(package: str) -> tuple[Implementation, Implementation, Implementation]:
    return (
        Implementation("By hand", f"{package}.by_hand", frameworks.numpy, Kind.HAND),
        Implementation("JAX", f"{package}.with_jax", frameworks.jax),
        Implementation("PyTorch", f"{package}.with_torch", frameworks.torch),
    )
