"""What is to be checked: a function, its supposed gradient, and the points to try them at."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from study import SEED
from study.check.frameworks.method import CallFailed
from study.check.trace.places import failure_of
from study.check.trace.program import Arrays, Library, Program, quietly
from study.check.trace.tape import MOST_WORK, Settings, TooLarge, Unreplayable
from study.check.trees import finfo

BESIDE = 2.0**-10  # how far off a kink it is judged, as a share of the values' size


@dataclass(frozen=True, eq=False)
class Point:
    name: str
    values: list[Any]
    weights: np.ndarray  # the incoming gradient: one number for each entry of the results
    given: bool = False  # these are the example's own inputs


@dataclass(frozen=True)
class Subject:
    names: list[str]
    values: list[Any]  # arrays are NumPy's, whatever the programs take
    function: Program
    gradient: Program  # returns an array for each varied value
    backward: bool = False  # it takes the incoming gradient as one more value
    example: str = "your inputs"
    most_work: float = MOST_WORK

    @property
    def varied(self) -> tuple[int, ...]:
        return self.function.varied

    @cached_property
    def dtype(self) -> np.dtype:
        """The coarsest of the varied arrays'."""
        return min((self.values[k].dtype for k in self.varied), key=lambda dtype: dtype.itemsize)

    @property
    def roundoff(self) -> float:
        return float(finfo(self.dtype).eps) / 2

    @property
    def most_digits(self) -> int:
        """That the dtype always holds: 15, 6, or 2 for bfloat16."""
        return int(finfo(self.dtype).precision)

    @property
    def settings(self) -> Settings:
        """Float32 code can't tell constants apart that round to the same float32."""
        return Settings(most_work=self.most_work, constants=2 * min(self.roundoff, 2.0**-24))

    @cached_property
    def owners(self) -> np.ndarray:
        """For each entry of the flat gradient, the value that it belongs to."""
        return np.repeat(self.varied, [self.values[k].size for k in self.varied])

    def entry(self, j: int) -> str:
        k = self.owners[j]
        index = np.unravel_index(j - np.argmax(self.owners == k), self.values[k].shape)
        return self.names[k] + (f"[{', '.join(map(str, index))}]" if index else "")

    def flat(self, point: Point) -> np.ndarray:
        return end_to_end([point.values[k] for k in self.varied])

    def for_gradient(self, point: Point) -> list[Any]:
        return [*point.values, point.weights] if self.backward else point.values

    def received(self, point: Point) -> np.ndarray:
        if not self.backward:  # a model's gradient may use what its forward pass has kept
            self.function.run(point.values)
        return end_to_end(self.gradient.run(self.for_gradient(point)))

    def moved(self, point: Point, name: str, flat: np.ndarray) -> Point:
        values = list(point.values)
        with np.errstate(over="ignore"):
            for k in self.varied:
                values[k] = flat[self.owners == k].astype(values[k].dtype).reshape(values[k].shape)
        return replace(point, name=name, values=values, given=False)

    def start(self) -> Point:
        """For one result the incoming gradient is 1, so that we can show the gradient itself."""
        count = len(end_to_end(self.function.run(self.values)))
        point = Point(self.example, self.values, np.ones(count, self.dtype), given=True)
        return self._reweighted(point) if self.backward and count > 1 else point

    def beside(self, point: Point) -> Point:
        w, rng = self.flat(point), np.random.default_rng(SEED)
        size = np.abs(w) + (np.abs(w[np.isfinite(w)]).mean() or 1) / 4
        step = max(BESIDE, 16 * self.roundoff) * np.nan_to_num(size, posinf=0)
        moved = w + step * rng.uniform(0.5, 1, len(w))
        return self.moved(point, f"a point just beside {point.name}", moved)

    def others(self, start: Point) -> Iterator[Point]:
        """Multiples keep what the example may rely on, such as a symmetric matrix."""
        w, rng = self.flat(start), np.random.default_rng(SEED)
        uniform = [k for k in self.varied if np.ptp(w[self.owners == k]) == 0]
        lifeless = np.isin(self.owners, uniform) & (
            (w == 0) | (np.bincount(self.owners) > 1)[self.owners]
        )
        start = self._reweighted(start) if self.backward else start
        name = self.example
        if lifeless.any():  # zeros and ones hide too many mistakes
            w, name = np.where(lifeless, rng.uniform(0.25, 1, len(w)), w), "random inputs"
            yield self.moved(start, name, w)
        for factor in (-1, 1 / 16, 4, -4):
            yield self.moved(start, f"{name} × {factor:g}", w * factor)
        yield self.moved(start, "zero", np.zeros(len(w)))

    def _reweighted(self, point: Point) -> Point:
        rng, count = np.random.default_rng([SEED, point.given]), len(point.weights)
        weights = rng.uniform(1.25, 2, count) * rng.choice([-1, 0.5], count)
        return replace(point, weights=weights.astype(self.dtype))


def end_to_end(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.astype(np.float64).ravel() for array in arrays])


def differentiable(function: Program, values: list[Any]) -> list[bool]:
    """Which results PyTorch tracks: a rule may mark others, such as a running mean, as fixed."""
    if function.arrays.library is not Library.TORCH:
        return []
    import torch

    tensors = replace(function, arrays=replace(function.arrays, tracked=True)).converted(values)
    with torch.enable_grad(), quietly(), suppress(CallFailed):
        results = function.call([x.clone() if torch.is_tensor(x) else x for x in tensors])
        return [getattr(result, "requires_grad", False) for result in results]
    return []


def autodiff(function: Program) -> Program:
    """The framework's own gradient of `function`, with the incoming one as a last value."""
    varied = function.varied

    def results(given: list, new: Any) -> list:
        replaced = dict(zip(varied, new, strict=True))
        return function.call([replaced.get(k, value) for k, value in enumerate(given[:-1])])

    def in_pieces(weights: Any, outputs: list) -> list:
        ends = np.cumsum([np.prod(output.shape, dtype=int) for output in outputs]).tolist()
        spans = zip([0, *ends], ends, outputs, strict=False)
        return [weights[low:high].reshape(output.shape) for low, high, output in spans]

    def in_jax(given: list) -> list:
        import jax

        outputs, back = jax.vjp(lambda new: results(given, new), [given[k] for k in varied])
        pairs = zip(in_pieces(given[-1], outputs), outputs, strict=True)
        return back([weights.astype(output.dtype) for weights, output in pairs])[0]

    def in_torch(given: list) -> list:
        import torch

        inputs = [given[k] for k in varied]
        with torch.enable_grad():
            outputs = results(given, [x.clone() for x in inputs])  # it may work in place
        pairs = zip(outputs, in_pieces(given[-1], outputs), strict=True)
        reached = [(x, weights.to(x.dtype)) for x, weights in pairs if x.requires_grad]
        if not reached:
            return [torch.zeros_like(x) for x in inputs]
        tracked, weights = zip(*reached, strict=True)
        return list(torch.autograd.grad(tracked, inputs, weights, materialize_grads=True))

    def call(given: list) -> list:
        try:
            return in_jax(given) if function.library is Library.JAX else in_torch(given)
        except (CallFailed, Unreplayable, TooLarge):
            raise
        except Exception as error:  # in a backward rule, or for want of one
            raise failure_of(error) from error

    if function.library is Library.JAX:
        return replace(function, call=call)
    return replace(function, call=call, arrays=Arrays(Library.TORCH, function.arrays.device, True))
