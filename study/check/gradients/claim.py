"""One thing to be checked: that a program is the gradient of a function. All modes come to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from study import SEED
from study.check.frameworks.autodiff import Autodiff, Graph
from study.check.frameworks.program import Program
from study.check.gradients.call import Options
from study.check.gradients.measurement import Entries, Point, Whose
from study.check.running.loop_limit import PythonCost, cost_of, has_while
from study.check.running.trees import as_real, finfo, from_real, is_float, roundoff_of
from study.errors import CallFailed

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

    @property
    def is_frameworks_own(self) -> bool:
        """Whether autodiff makes the derivative with no rule that anyone else wrote."""
        first = self.first_order or self
        return first.autodiff is not None and not first.graph.has_rules

    @cached_property
    def has_loop(self) -> bool:
        """Whether the function has a loop that may be a solver's, and not one over its data."""
        shapes = [value.shape for value in self.values if isinstance(value, np.ndarray)]
        lengths = {math.prod(shape[a:b]) for shape in shapes for b in range(4) for a in range(b)}
        over_data = {
            n + k for n in lengths for k in (0, 1, 2, *lengths)
        }  # a loop's head runs again
        return self.graph.loops or not cost_of(lambda: self.results(self.start)).rounds <= over_data

    @cached_property
    def may_never_end(self) -> bool:
        """Whether the code has a loop that ends only when its values tell it to."""
        functions = self.function.surroundings.functions
        return any(has_while(each.__code__) for each in functions) or self.graph.may_never_end

    @cached_property
    def gradient_cost(self) -> PythonCost:
        return cost_of(lambda: self.received(self.start))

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
        return point.with_incoming([random_like(each, rng) for each in point.incoming])


def random_like(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """No entry is near 0 or 1, where it would hide a mistake."""
    count = as_real(array).size
    return from_real(rng.uniform(1.25, 2, count) * rng.choice([-1, 0.4], count), array)
