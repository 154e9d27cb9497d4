"""An array on the tape, with enough of NumPy's manners for a rule to read like its formula."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from study.check.trace.tape import ZERO, Origin, Tape, Unreplayable

SMALL = 1e-3  # an added constant under this is a guard, such as the ε under a root

Axes = int | Sequence[int] | None


def _arithmetic(name: str) -> tuple[Callable, Callable]:
    return (lambda a, b: apply(name, a, b)), (lambda a, b: apply(name, b, a))


def _comparison(test: np.ufunc) -> Callable:
    return lambda a, b: test(a.tape.order(a.ids, a.lift(b).ids), 0)


class Cells:
    """Comparisons give plain arrays of booleans: the decisions of exact arithmetic."""

    __array_ufunc__ = None  # or NumPy would take it apart

    def __init__(self, tape: Tape, ids: Any) -> None:
        self.tape, self.ids = tape, np.asarray(ids)

    __add__, __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("subtract")
    __mul__, __rmul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__ = _arithmetic("divide")
    __pow__, __rpow__ = _arithmetic("power")
    __lt__, __le__, __gt__, __ge__ = map(
        _comparison, (np.less, np.less_equal, np.greater, np.greater_equal)
    )
    __eq__, __ne__ = map(_comparison, (np.equal, np.not_equal))

    def __neg__(self) -> "Cells":
        return apply("negative", self)

    def __getitem__(self, index: Any) -> "Cells":
        return Cells(self.tape, self.ids[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.ids[index] = self.lift(value).ids

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ids.shape

    @property
    def ndim(self) -> int:
        return self.ids.ndim

    @property
    def mT(self) -> "Cells":
        return self.moved(np.swapaxes, -1, -2)

    @property
    def varies(self) -> bool:
        return bool((self.tape.origins[self.ids] == Origin.VARIED).any())

    def moved(self, move: Callable, *arguments: Any, **options: Any) -> "Cells":
        return Cells(self.tape, move(self.ids, *arguments, **options))

    def reshape(self, shape: Any) -> "Cells":
        return self.moved(np.reshape, shape)

    def lift(self, value: Any) -> "Cells":
        return value if isinstance(value, Cells) else Cells(self.tape, self.tape.constant(value))

    def floats(self) -> np.ndarray:
        return self.tape.floats(self.ids)

    def stopped(self) -> "Cells":
        """`stop_gradient` and `detach` change no value, so the true derivative goes through."""
        tape, place = self.tape, self.tape.operation.place
        if place is None or not self.varies:
            return self
        tape.stops.add(place)
        if place != tape.settings.stop_at:
            return self
        return Cells(tape, tape.new(np.asarray(tape.values[self.ids], object), Origin.DATA))

    def reduce(self, of_rows: Callable, axes: Axes = None, keep: bool = False) -> Any:
        """`of_rows` reduces each row of a matrix. Here a row runs over all of `axes`."""
        chosen = range(self.ndim) if axes is None else np.atleast_1d(axes)
        over = sorted(axis % self.ndim for axis in chosen) if self.ndim else []
        rest = [axis for axis in range(self.ndim) if axis not in over]
        size = [math.prod(self.shape[axis] for axis in group) for group in (rest, over)]
        shape = [1 if k in over else n for k, n in enumerate(self.shape) if keep or k in rest]
        return of_rows(self.moved(np.transpose, rest + over).reshape(size)).reshape(shape)

    def sum(self, axes: Axes = None, keep: bool = False) -> "Cells":
        def of_rows(rows: Cells) -> Cells:
            return rows.collect(np.arange(len(rows))[:, None], len(rows))

        return self.reduce(of_rows, axes, keep)

    def mean(self, axes: Axes = None, keep: bool = False) -> "Cells":
        total = self.sum(axes, keep)
        return total / (self.ids.size // max(total.ids.size, 1))

    def collect(self, bins: np.ndarray, count: int) -> "Cells":
        """`count` sums: each entry goes to the one that `bins` names, or to none for −1."""
        ids, bins = (each.ravel() for each in np.broadcast_arrays(self.ids, bins))
        return Cells(self.tape, self.tape.collect(ids[bins >= 0], bins[bins >= 0], count))

    def __matmul__(self, other: Any) -> "Cells":
        a, b = self, self.lift(other)
        if a.ndim == 1:
            return (a[None] @ b).moved(np.squeeze, -2 if b.ndim > 1 else -1)
        if b.ndim == 1:
            return (a @ b[:, None])[..., 0]
        if a.shape[-1] != b.shape[-2]:
            raise Unreplayable(f"{self.tape.operation} multiplies {a.shape} by {b.shape}")
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        left, right = (np.broadcast_to(x.ids, batch + x.shape[-2:]) for x in (a, b))
        result = np.full((*batch, a.shape[-2], b.shape[-1]), ZERO)
        for k in np.ndindex(batch):
            result[k] = self.tape.product(left[k], right[k])
        return Cells(self.tape, result)

    def __rmatmul__(self, other: Any) -> "Cells":
        return self.lift(other) @ self


def lifted(*values: Any) -> list[Cells]:
    """All as cells. One of them must be so already."""
    first = next(value for value in values if isinstance(value, Cells))
    return [first.lift(value) for value in values]


def apply(name: str, *operands: Any) -> Cells:
    cells = lifted(*operands)
    tape = cells[0].tape
    if name in ("add", "subtract"):
        cells = [_noted(term) for term in cells]
    return Cells(tape, tape.apply(name, *(each.ids for each in cells)))


def _noted(term: Cells) -> Cells:
    """Remembers small added constants, as derivations often drop them."""
    tape = term.tape
    if term.ids.size != 1 or tape.origins[term.ids].item() != Origin.CONSTANT:
        return term
    value = term.floats().item()
    if 0 < value < SMALL:
        tape.added.setdefault(value, tape.operation.place)
    return term.moved(np.full_like, ZERO) if value == tape.settings.without else term


def where(condition: np.ndarray, yes: Any, no: Any) -> Cells:
    yes, no = lifted(yes, no)
    return Cells(yes.tape, np.where(condition, yes.ids, no.ids))


def join(parts: Sequence[Any], axis: int) -> Cells:
    cells = lifted(*parts)
    return Cells(cells[0].tape, np.concatenate([part.ids for part in cells], axis))
