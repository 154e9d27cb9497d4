"""The pass that gives each cell its ball: a midpoint, and a radius sure to hold the exact value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from flint import arb, arb_mat

from study.check.exact.arithmetic import ELEMENTARY, in_floats
from study.check.exact.eigen import enclosures
from study.check.exact.precision import working_precision
from study.check.exact.steps import (
    Apply,
    Collect,
    Constant,
    Copy,
    Detour,
    Eigen,
    Input,
    Product,
    Step,
)
from study.check.running.trees import finfo
from study.check.tolerances import CONSTANT_ULPS, SHORT_BITS

_around = np.frompyfunc(arb, 2, 1)
_is_finite = np.frompyfunc(arb.is_finite, 1, 1)
_radius = np.frompyfunc(lambda ball: float(ball.rad()), 1, 1)


@dataclass(frozen=True)
class Assumptions:
    """How the numbers of a replay are to be taken."""

    bits: int = 192
    constants: float | None = 0  # the least relative doubt in a long constant; None for no doubt
    rounded: tuple[int, ...] = ()  # inputs that, like constants, were rounded before we saw them
    shaken: int | None = None  # a seed: move each constant within its doubt, and take it as exact
    replaced: tuple[float, float] | None = None  # a constant, and what to take in its place
    conjugated: int | None = None  # which of the tape's complex factors to take the conjugate of
    other_gauge: bool = False  # where a kernel is free to choose a vector, choose another one
    roundoff: float = 0  # widen each operation by this, to see what rounding could do
    moves: Mapping[int, np.ndarray] = field(default_factory=dict)  # added to inputs, exactly


def as_balls(numbers: np.ndarray) -> np.ndarray:
    return np.fromiter(map(arb, numbers.ravel().tolist()), object, numbers.size)


@np.errstate(all="ignore")  # FLINT's own use of floats raises flags that mean nothing here
def midpoints(balls: np.ndarray) -> np.ndarray:
    return balls.astype(float)


def radii(balls: np.ndarray) -> np.ndarray:
    return midpoints(_radius(balls))


def are_finite(balls: np.ndarray) -> np.ndarray:
    return _is_finite(balls).astype(bool)


def are_short(floats: np.ndarray) -> np.ndarray:
    """For each, whether it has so few bits that it can't have been rounded to its dtype."""
    bits, numbers = finfo(floats.dtype).nmant, floats.astype(np.float64)
    short = np.ldexp(np.frexp(numbers)[0], min(SHORT_BITS, bits // 2 + 1))
    is_whole = (numbers == np.rint(numbers)) & (bits > 20)
    return (short == np.rint(short)) | np.isnan(numbers) | is_whole


def evaluated(steps: Iterable[Step], assumptions: Assumptions) -> "Balls":
    """The same steps under other assumptions. Each comparison stays as it was decided."""
    balls = Balls(assumptions)
    with working_precision(assumptions.bits), np.errstate(all="ignore"):
        for step in steps:
            balls.evaluate(step)
    return balls


class Balls:
    """The value of each cell. Use it inside `working_precision`."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.values, self.finite = np.empty(1024, object), np.ones(1024, bool)
        self.all_finite = True
        self.poles: list[tuple[Apply, np.ndarray]] = []  # entries made infinite from finite ones

    def evaluate(self, step: Step) -> None:
        if not step.count:
            return
        if (end := step.first + step.count) > len(self.values):
            self.values = np.concatenate([self.values, np.empty(end, object)])
            self.finite = np.concatenate([self.finite, np.ones(end, bool)])
        match step:
            case Apply():
                self._apply(step)
            case Collect():
                self._collect(step)
            case Product():
                self._multiply(step)
            case Constant():
                self._enter(step, step.numbers, rounded=True)
            case Input():
                self._enter(step, step.numbers, step.position in self.assumptions.rounded)
            case Copy() | Detour():
                self._copy(step)
            case Eigen():
                self._decompose(step)

    def floats(self, cells: np.ndarray) -> np.ndarray:
        """The nearest float64, where only a cell that is not finite becomes NaN or infinite."""
        numbers, largest = midpoints(np.asarray(self.values[cells], object)), np.finfo(float).max
        within = np.minimum(np.maximum(numbers, -largest), largest)
        if self.all_finite:
            return np.asarray(within)
        return np.where(self.finite[cells], within, np.where(np.isinf(numbers), numbers, np.nan))

    def _enter(self, step: Input | Constant, given: np.ndarray, rounded: bool) -> None:
        assumed, numbers = self.assumptions, given.astype(np.float64)
        if assumed.replaced and step.count == 1 and numbers[0] == assumed.replaced[0]:
            numbers[0] = assumed.replaced[1]
        doubt = self._doubt(numbers, given) if rounded else None
        if doubt is None:
            values = as_balls(numbers)
        elif assumed.shaken is None:
            values = _around(numbers, doubt)
        else:
            rng = np.random.default_rng([assumed.shaken, step.first])
            values = as_balls(numbers + doubt * rng.choice([-1, 1], step.count))
        finite = np.isfinite(numbers)
        if isinstance(step, Input) and step.position in assumed.moves:
            values = np.where(finite, values + assumed.moves[step.position].ravel(), values)
        self._store(step, values, finite)

    def _doubt(self, numbers: np.ndarray, given: np.ndarray) -> np.ndarray | None:
        """1/3 or √(2/π) was rounded before we saw it, so it stands for any number that near."""
        if given.dtype.kind in "biu" or self.assumptions.constants is None:
            return None
        if (exact := are_short(given)).all():
            return None
        share = CONSTANT_ULPS * max(float(finfo(given.dtype).eps), self.assumptions.constants)
        return np.where(exact, 0, share * np.abs(numbers))

    def _apply(self, step: Apply) -> None:
        rule = ELEMENTARY[step.function]
        values = rule.value(*(self.values[cells] for cells in step.inputs))
        values = self._widened(values, 1 if step.function != "negative" else 0)
        if step.function == "subtract" and (same := step.inputs[0] == step.inputs[1]).any():
            values[same] = arb(0)  # as on the diagonal of a table of distances
        if rule.always_finite and self.all_finite:
            self.values[step.cells] = values
            return
        finite = are_finite(values)
        from_finite = np.logical_and.reduce([self.finite[cells] for cells in step.inputs])
        if (odd := ~(finite & from_finite)).any():
            limits = in_floats(step.function, *(self.floats(cells[odd]) for cells in step.inputs))
            limits[from_finite[odd] & np.isfinite(limits)] = np.nan  # the ball was too wide to tell
            if (poles := from_finite[odd] & np.isinf(limits)).any():
                self.poles.append((step, np.flatnonzero(odd)[poles]))
            values[odd], finite[odd] = as_balls(limits), np.isfinite(limits)
        self._store(step, values, finite)

    def _copy(self, step: Copy | Detour) -> None:
        values = self.values[step.inputs[0]]
        if self.assumptions.roundoff and isinstance(step, Copy) and step.roundoff:
            values = values * arb(1, min(step.roundoff, self.assumptions.roundoff))
        self._store(step, values, self.finite[step.inputs[0]])

    def _collect(self, step: Collect) -> None:
        (cells,), bins = step.inputs, step.bins
        terms, sums = self.values[cells], np.full(step.count, arb(0))
        if self.assumptions.roundoff and len(bins):
            terms = self._widened(terms, int(np.bincount(bins).max()))
        np.add.at(sums, bins, terms)
        self.values[step.cells] = sums
        if not self.all_finite and (odd := ~self.finite[cells]).any():
            limits = np.bincount(bins[odd], self.floats(cells[odd]), step.count)
            sums[bins[odd]] = as_balls(limits[bins[odd]])
            self._store(step, sums, np.isfinite(limits))

    def _multiply(self, step: Product) -> None:
        a, b = step.inputs
        (_, n, inner), m, entries = a.shape, b.shape[2], []
        left = self._widened(self.values[a], inner).reshape(len(a), -1).tolist()
        right = self.values[b].reshape(len(b), -1).tolist()
        for first, second in zip(left, right, strict=True):
            entries += (arb_mat(n, inner, first) * arb_mat(inner, m, second)).entries()
        values = np.fromiter(entries, object, step.count)
        self.values[step.cells] = values
        if not self.all_finite:
            self._store(step, values, are_finite(values))

    def _decompose(self, step: Eigen) -> None:
        n = step.inputs[0].shape[-1]
        parts = [self._widened(self.values[cells], n) for cells in step.inputs]
        found = [enclosures(*matrix)[: 1 + n * len(parts)] for matrix in zip(*parts, strict=True)]
        values = np.ravel(found)
        self._store(step, values, are_finite(values))

    def _store(self, step: Step, values: np.ndarray, finite: np.ndarray) -> None:
        self.values[step.cells] = values
        if not finite.all():
            self.finite[step.cells], self.all_finite = finite, False

    def _widened(self, values: np.ndarray, roundings: int) -> np.ndarray:
        """Long sums are added up in float32 at least, whatever their terms are stored in."""
        u = self.assumptions.roundoff
        if not (u and roundings):
            return values
        return values * arb(1, u + (roundings - 1) * min(u, 2.0**-24))
