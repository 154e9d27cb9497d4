"""An array on the tape, with enough of NumPy's manners for a rule to read like its formula."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from study.check.exact import complex_numbers
from study.check.exact.steps import ZERO, Origin, Reason
from study.check.exact.tape import Tape
from study.check.running.trees import as_real
from study.errors import Unreplayable

Axes = int | Sequence[int] | None


def _arithmetic(name: str) -> tuple[Callable, Callable]:
    return (lambda a, b: apply(name, a, b)), (lambda a, b: apply(name, b, a))


def _comparison(test: np.ufunc) -> Callable:
    def compare(a: "Cells", b: Any) -> np.ndarray:
        b = a.lift(b)
        if a.is_complex or b.is_complex:
            if test not in (np.equal, np.not_equal):
                raise Unreplayable(f"{a.tape.operation} puts complex numbers in order")
            a, b = complex_numbers.squared_modulus(a - b), a.lift(0)
        return test(a.tape.order(a.ids, b.ids), 0)

    return compare


class Cells:
    """Comparisons give plain arrays of booleans: the decisions of exact arithmetic.

    A complex array has complex `ids`: the cell of each real part, plus i times that of its
    imaginary part. So whatever moves real cells moves these, and a real array among complex ones
    gets the imaginary part ZERO.
    """

    __array_ufunc__ = None  # or NumPy would take it apart

    __slots__ = ("ids", "tape")

    def __init__(self, tape: Tape, ids: Any) -> None:
        self.tape, self.ids = tape, np.asarray(ids)

    __add__: Callable
    __sub__: Callable
    __mul__: Callable
    __truediv__: Callable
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
        if (value := self.lift(value)).is_complex:
            self.ids = self.ids.astype(complex, copy=False)
        self.ids[index] = value.ids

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
    def mH(self) -> "Cells":
        return self.mT.conj()

    @property
    def is_complex(self) -> bool:
        return self.ids.dtype.kind == "c"

    @property
    def real(self) -> "Cells":
        return Cells(self.tape, self.ids.real.astype(int))

    @property
    def imag(self) -> "Cells":
        return Cells(self.tape, self.ids.imag.astype(int))

    def plus_i(self, imaginary: "Cells") -> "Cells":
        """The complex array that has these real parts."""
        return Cells(self.tape, self.ids + 1j * imaginary.ids)

    def conj(self) -> "Cells":
        return self.real.plus_i(-self.imag) if self.is_complex else self

    def partwise(self, change: Callable[["Cells"], "Cells"]) -> "Cells":
        """A complex array, with the same change to its real and to its imaginary parts."""
        return change(self.real).plus_i(change(self.imag))

    def as_complex(self) -> "Cells":
        return Cells(self.tape, self.ids.astype(complex, copy=False))

    def as_real(self) -> "Cells":
        """A complex array gets a last axis for its two parts. A real one stays as it is."""
        return Cells(self.tape, as_real(self.ids).astype(int)) if self.is_complex else self

    def paired(self) -> "Cells":
        """The complex array whose two parts are along the last axis."""
        return self[..., 0].plus_i(self[..., 1])

    @property
    def varies(self) -> bool:
        return bool((self.tape.origins[self.as_real().ids] == Origin.VARIED).any())

    @property
    def is_whole(self) -> bool:
        """Whether it holds only small whole numbers, exactly, that don't vary."""
        balls = np.ravel(self.tape.balls.values[self.as_real().ids])
        return not self.varies and all(ball.is_integer() and abs(ball) < 2**53 for ball in balls)

    def moved(self, move: Callable, *arguments: Any, **options: Any) -> "Cells":
        return Cells(self.tape, move(self.ids, *arguments, **options))

    def reshape(self, shape: Any) -> "Cells":
        return self.moved(np.reshape, shape)

    def lift(self, value: Any) -> "Cells":
        return value if isinstance(value, Cells) else Cells(self.tape, self.tape.constant(value))

    def floats(self) -> np.ndarray:
        if self.is_complex:
            return np.ascontiguousarray(self.as_real().floats()).view(complex)[..., 0]
        return self.tape.floats(self.ids)

    def then(self, function: str, *others: Any) -> "Cells":
        """One of the `ELEMENTARY` functions of this and `others`."""
        return apply(function, self, *others)

    def stopped(self) -> "Cells":
        """`stop_gradient` and `detach` change no value, so the true derivative goes through."""
        if self.tape.operation.place is None or not self.varies:
            return self
        if self.is_complex:
            return self.as_real().stopped().paired()
        return Cells(self.tape, self.tape.detour(self.ids, np.array(ZERO), Reason.STOP))

    def documented_as(self, other: "Cells") -> "Cells":
        """The same values, whose slope the framework documents to be that of `other`."""
        if self.is_complex:
            return self.as_real().documented_as(other.as_real()).paired()
        return Cells(self.tape, self.tape.detour(self.ids, other.ids, Reason.CONVENTION))

    def reduce(self, of_rows: Callable, axes: Axes = None, keep: bool = False) -> Any:
        """`of_rows` reduces each row of a matrix. Here a row runs over all of `axes`."""
        chosen = range(self.ndim) if axes is None else np.atleast_1d(axes)
        over = sorted(axis % self.ndim for axis in chosen) if self.ndim else []
        rest = [axis for axis in range(self.ndim) if axis not in over]
        size = [math.prod(self.shape[axis] for axis in group) for group in (rest, over)]
        shape = [1 if k in over else n for k, n in enumerate(self.shape) if keep or k in rest]
        return of_rows(self.moved(np.transpose, rest + over).reshape(size)).reshape(shape)

    def sum(self, axes: Axes = None, keep: bool = False) -> "Cells":
        if self.is_complex:
            return self.partwise(lambda part: part.sum(axes, keep))

        def of_rows(rows: Cells) -> Cells:
            bins = np.arange(len(rows)).repeat(rows.shape[1])
            return Cells(self.tape, self.tape.collect(rows.ids.flatten(), bins, len(rows)))

        return self.reduce(of_rows, axes, keep)

    def mean(self, axes: Axes = None, keep: bool = False) -> "Cells":
        total = self.sum(axes, keep)
        return total / (self.ids.size // max(total.ids.size, 1))

    def collect(self, bins: np.ndarray, count: int) -> "Cells":
        """`count` sums: each entry goes to the one that `bins` names, or to none for −1."""
        if self.is_complex:
            return self.partwise(lambda part: part.collect(bins, count))
        ids, bins = (each.ravel() for each in np.broadcast_arrays(self.ids, bins))
        return Cells(self.tape, self.tape.collect(ids[bins >= 0], bins[bins >= 0], count))

    def __matmul__(self, other: Any) -> "Cells":
        a, b = self, self.lift(other)
        if a.is_complex or b.is_complex:
            return complex_numbers.product(operator.matmul, a, b)
        if a.ndim == 1:
            return (a[None] @ b).moved(np.squeeze, -2 if b.ndim > 1 else -1)
        if b.ndim == 1:
            return (a @ b[:, None])[..., 0]
        if a.shape[-1] != b.shape[-2]:
            raise Unreplayable(f"{self.tape.operation} multiplies {a.shape} by {b.shape}")
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape = a.shape[-2], b.shape[-1]
        left, right = (np.broadcast_to(x.ids, batch + x.shape[-2:]) for x in (a, b))
        stacks = (x.reshape(math.prod(batch), *x.shape[-2:]) for x in (left, right))
        return Cells(self.tape, self.tape.product(*stacks).reshape(*batch, *shape))

    def __rmatmul__(self, other: Any) -> "Cells":
        return self.lift(other) @ self


def lifted(*values: Any) -> list[Cells]:
    """All as cells. One of them must be so already."""
    first = next(value for value in values if isinstance(value, Cells))
    return [first.lift(value) for value in values]


def from_floats(tape: Tape, ids: np.ndarray) -> Cells:
    """From cell numbers that a framework has moved about as if they were values."""
    return Cells(tape, ids.astype(complex if ids.dtype.kind == "c" else int))


def apply(name: str, *operands: Any) -> Cells:
    """The elementary function of that name, entry by entry, with a step on the tape."""
    cells = lifted(*operands)
    if cells[0].is_complex or cells[-1].is_complex:
        if name not in complex_numbers.OF_COMPLEX:
            raise Unreplayable(f"there is no rule for {cells[0].tape.operation} of complex numbers")
        return complex_numbers.OF_COMPLEX[name](*cells)
    if name == "power" and not cells[1].ndim and cells[1].is_whole and cells[1].floats() == 2:
        name, cells = "multiply", cells[:1] * 2  # which is much quicker
    tape = cells[0].tape
    return Cells(tape, tape.apply(name, *(each.ids for each in cells)))


def where(condition: np.ndarray, yes: Any, no: Any) -> Cells:
    yes, no = lifted(yes, no)
    return Cells(yes.tape, np.where(condition, yes.ids, no.ids))


def join(parts: Sequence[Any], axis: int) -> Cells:
    cells = lifted(*parts)
    return Cells(cells[0].tape, np.concatenate([part.ids for part in cells], axis))
