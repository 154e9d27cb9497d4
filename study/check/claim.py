"""One thing to be checked: that a program is the gradient of a function. All modes come to it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from study import SEED
from study.check.call import Options
from study.check.conduct import Conduct, watch
from study.check.frameworks.autodiff import Autodiff, Graph
from study.check.measurement import Entries, Point, Whose
from study.check.program import Program
from study.check.trees import (
    as_real,
    end_to_end,
    finfo,
    from_real,
    is_float,
    roundoff_of,
    typical_size,
)
from study.errors import CallFailed

BESIDE = 2.0**-10  # how far off a kink it is judged, as a share of the values' size
WIDE_LAYER = 64  # entries of a matrix, from which on its random numbers get signs and a scale

Restriction = Callable[[np.ndarray], np.ndarray]


class Mode(Enum):
    """Each is named as the verdict names it."""

    GRADIENT = "gradient"
    JACOBIAN = "Jacobian"
    DIAGONAL = "diagonal of the Hessian"
    FORWARD = "forward rule"
    SECOND = "second derivative"


@dataclass(frozen=True)
class Claim:
    """That `gradient` is the derivative of Σ incoming·results of `function` by its varied values.

    That is in the last numbers that it returns. Any before them are its own version of the results.
    """

    names: list[str]
    values: list[Any]
    function: Program
    gradient: Program
    mode: Mode = Mode.GRADIENT
    takes_incoming: bool = False  # as further values; otherwise the incoming gradient is all ones
    autodiff: Autodiff | None = None  # that made `gradient`
    restrict: Restriction | None = None  # projects a flat gradient on the part that is claimed
    bluntness: float = 1  # by how much more a single entry must be off for that part to show it
    domain: Program | None = None  # nothing is claimed at a far point where this has no value
    first_order: "Claim | None" = None  # about reverse mode, if this one is made from it
    settings: tuple[int, ...] = ()  # plain numbers beside arrays, which our multiples leave alone
    options: Options = field(default_factory=Options)
    example: str = "your inputs"

    @property
    def varied(self) -> tuple[int, ...]:
        return self.function.varied

    @cached_property
    def dtype(self) -> np.dtype:
        """The coarsest of the varied arrays', or of their parts if they are complex."""
        dtypes = [np.dtype(finfo(self.values[k].dtype).dtype) for k in self.varied]
        return max(dtypes, key=roundoff_of)

    @property
    def roundoff(self) -> float:
        return roundoff_of(self.dtype)

    @cached_property
    def data_dtype(self) -> np.dtype:
        """The coarsest of `dtype` and of NumPy's arrays that the code reaches by itself.

        It may work on those in their own precision before we see the results.
        """
        arrays = filter(is_float, self.function.surroundings.arrays_of_numpy)
        return max([self.dtype, *(np.dtype(finfo(x.dtype).dtype) for x in arrays)], key=roundoff_of)

    @cached_property
    def entries(self) -> Entries:
        arrays = [self.values[k] for k in self.varied]
        return Entries.of([self.names[k] for k in self.varied], arrays)

    @cached_property
    def graph(self) -> Graph:
        """What the function's framework sees of it; nothing, if it has no autodiff."""
        autodiff = self.function.library.framework.autodiff
        try:
            return autodiff().graph(self.function, self.values) if autodiff else Graph()
        except CallFailed:
            return Graph()
        finally:
            self.function.surroundings.put_back()

    @cached_property
    def has_loop(self) -> bool:
        """Whether the function has a loop that may be a solver's, and not one over its data."""
        shapes = [value.shape for value in self.values if isinstance(value, np.ndarray)]
        lengths = {math.prod(shape[a:b]) for shape in shapes for b in range(4) for a in range(b)}
        over_data = {
            n + k for n in lengths for k in (0, 1, 2, *lengths)
        }  # a loop's head runs again
        return self.graph.loops or not watch(lambda: self.results(self.start)).rounds <= over_data

    @cached_property
    def gradient_conduct(self) -> Conduct:
        return watch(lambda: self.received(self.start))

    @cached_property
    def failure(self) -> CallFailed | None:
        """What goes wrong when the derivative is asked for at the example, if anything does."""
        try:
            self.received(self.start)
        except CallFailed as failure:
            return failure
        return None

    def for_gradient(self, point: Point) -> list[Any]:
        return [*point.values, *point.incoming] if self.takes_incoming else point.values

    def results(self, point: Point) -> np.ndarray:
        try:
            return self.function.run(point.values)
        finally:
            self.function.surroundings.put_back()

    def received(self, point: Point) -> np.ndarray:
        """The gradient as the code really computes it."""
        return self.returned(point)[1]

    def returned(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The function's results as the gradient's code saw them, and the gradient."""
        try:
            # A model's gradient may use what its forward pass has kept.
            results = None if self.autodiff else self.function.run(point.values)
            found = self.gradient.run(self.for_gradient(point))
        finally:
            self.function.surroundings.put_back()
        if (extra := len(found) - self.entries.size) and not self.autodiff:
            raise CallFailed(f"it returned {len(found)} real numbers, not {self.entries.size}")
        return found[:extra] if results is None else results, found[extra:]

    def restricted(self, vector: np.ndarray) -> np.ndarray:
        return self.restrict(vector) if self.restrict else vector

    def flat(self, point: Point) -> np.ndarray:
        return point.flat(self.varied)

    @cached_property
    def start(self) -> Point:
        """For one result the incoming gradient is 1, so that we can show the gradient itself."""
        try:
            results = self.function.results(self.values)
        finally:
            self.function.surroundings.put_back()
        # They are in the results' own dtypes, so that no cast of ours rounds them.
        dtypes = [y.dtype if y.dtype.kind in "fcV" else self.dtype for y in results]
        ones = [np.ones(y.shape, dtype) for y, dtype in zip(results, dtypes, strict=True)]
        point = Point(self.example, self.values, ones, Whose.GIVEN)
        return self._reweighted(point) if len(point.weights) > 1 else point

    def moved(self, point: Point, name: str, flat: np.ndarray, whose: Whose) -> Point:
        values = list(point.values)
        for k, block in zip(self.varied, self.entries.blocks, strict=True):
            values[k] = from_real(flat[block], values[k])
        return Point(name, values, point.incoming, whose)

    def beside(self, point: Point) -> Point:
        """A point so near that it stands for this one, and yet off any kink that this one is on."""
        w, rng = self.flat(point), np.random.default_rng(SEED)
        step = rng.uniform(0.5, 1, len(w))
        for k, block in zip(self.varied, self.entries.blocks, strict=True):
            size = np.nan_to_num(np.abs(w[block]), posinf=0)
            size += (size.mean() or typical_size(self.values[k])) / 4
            step[block] *= max(BESIDE, 16 * self.roundoff) * size
        whose = Whose.FURTHER if point.whose is Whose.FURTHER else Whose.BESIDE
        step += w
        return self.moved(point, f"a point just beside {point.name}", step, whose)

    def at_random(self) -> Point | None:
        """The example with random numbers in each array that is all one number, if it has any.

        Zeros and ones hide too many mistakes.
        """
        rng, values = np.random.default_rng(SEED), list(self.values)
        lifeless = [k for k in self.varied if _is_lifeless(as_real(values[k]))]
        for k in lifeless:
            parts = end_to_end([values[k]])  # in the units that it has, if they show
            numbers = rng.uniform(0.25, 1, len(parts)) * (
                np.nan_to_num(parts[0], posinf=0, neginf=0) or 1
            )
            if values[k].ndim > 1 and numbers.size > WIDE_LAYER:  # or its sums would saturate
                numbers *= rng.choice([-1, 1], numbers.size) / values[k].shape[-1] ** 0.5
            values[k] = from_real(numbers, values[k])
        incoming = self._against(self.start).incoming if lifeless else []
        return Point("random inputs", values, incoming, Whose.FURTHER) if lifeless else None

    def further(self) -> Iterator[Point]:
        """Our points. Multiples keep what the example may rely on, such as a symmetric matrix."""
        if random := self.at_random():
            yield random
        start, rng = random or self._against(self.start), np.random.default_rng(SEED)
        if any(_is_on_an_axis(self.values[k]) for k in self.varied):  # which hides a conjugate
            turned = end_to_end(_off_the_axes(self.values[k], rng) for k in self.varied)
            yield self.moved(start, f"{self.example}, off the axes", turned, Whose.FURTHER)
        w, is_setting = (
            self.flat(start),
            self.entries.spread([k in self.settings for k in self.varied]),
        )
        for factor in (-1 / 2, 1 / 16, 4, -4, 0):  # the first may be the only one
            name = f"{start.name} × {factor:g}" if factor else "zero"
            multiple = np.where(is_setting, w, w * factor if factor else 0)
            yield self.moved(start, name, multiple, Whose.FURTHER)

    def is_made_at(self, point: Point) -> bool:
        if self.domain is None:
            return True
        try:
            return bool(np.isfinite(self.domain.run(point.values)).all())
        except CallFailed:
            return False
        finally:
            self.domain.surroundings.put_back()

    def _reweighted(self, point: Point) -> Point:
        if not self.takes_incoming:
            return point
        rng = np.random.default_rng([SEED, 0])
        return point.with_incoming([_random_like(each, rng) for each in point.incoming])

    def _against(self, point: Point) -> Point:
        """With another incoming gradient, in which each entry has the other sign."""
        if not self.takes_incoming:
            return point
        rng, incoming = np.random.default_rng([SEED, 1]), []
        for each in point.incoming:
            signs = np.where(end_to_end([each]) > 0, -1, 1)
            incoming.append(from_real(signs * np.abs(end_to_end([_random_like(each, rng)])), each))
        return point.with_incoming(incoming)


def _random_like(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """No entry is near 0 or 1, where it would hide a mistake."""
    count = as_real(array).size
    return from_real(rng.uniform(1.25, 2, count) * rng.choice([-1, 0.4], count), array)


def _is_on_an_axis(array: np.ndarray) -> bool:
    return array.dtype.kind == "c" and array.real.any() != array.imag.any()


def _off_the_axes(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With each entry turned a little. A Hermitian matrix stays one, and keeps its eigenvalues."""
    if not _is_on_an_axis(array):
        return array
    if array.ndim > 1 and np.array_equal(array, array.conj().swapaxes(-1, -2)):
        turns = np.exp(1j * rng.uniform(0, 0.5, array.shape[-1]))
        return array * np.outer(turns, turns.conj())
    return array * np.exp(1j * rng.uniform(0.1, 0.5, array.shape))


def _is_lifeless(array: np.ndarray) -> bool:
    first = array.flat[0] if array.size else np.nan
    return bool((array == first).all() and (array.size > 1 or first in (0, 1)))
