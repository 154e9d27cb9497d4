"""NumPy's operations, on arrays of objects that each stand for a cell.

NumPy moves such objects about by itself. Arithmetic is caught for a whole array where it can be,
and one number at a time where it can't. No such object turns into a float unseen.
"""

import operator
import threading
from collections.abc import Callable
from functools import partial, partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.linalg import _linalg

from study.check.exact.cells import Cells, where
from study.check.exact.functions import fourier, matrices, spectra
from study.check.exact.functions import operations as ops
from study.check.exact.functions.operations import FUNCTIONS
from study.check.exact.steps import Origin
from study.check.exact.tape import Tape
from study.check.running import source_lines
from study.check.running.source_lines import Operation
from study.errors import Unreplayable

CELLS_PER_CALL = 20  # what catching an operation costs


class _Current(threading.local):
    """The replay that this thread is in."""

    tape: Tape | None = None
    in_numpy = False  # the function's own arrays are NumPy's
    handler: object = None  # or else they are tensors, which this follows
    dtype: np.dtype = np.dtype(np.float64)  # that the real run works in


current = _Current()


def _tape() -> Tape:
    if current.tape is None:
        raise Unreplayable("it uses a value kept from an earlier call")
    return current.tape


class Number(NDArrayOperatorsMixin):
    """What the user's NumPy code gets in place of a float: a cell of the tape."""

    __slots__ = ("_cell", "_tape")
    shape, ndim, size = (), 0, 1

    def __init__(self, cell: Any) -> None:
        self._cell, self._tape = cell, current.tape

    @property
    def cell(self) -> Any:
        """A whole number, or a complex one that holds two, as in `Cells`."""
        if self._tape is not current.tape:
            raise Unreplayable("it uses a value kept from an earlier call")
        return self._cell

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Callable, _types: Any, args: tuple, kwargs: dict) -> Any:
        return dispatch(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        """Those of an array, and the methods that NumPy calls on a plain array of objects."""
        if name.startswith("__"):
            raise AttributeError(name)
        if name in FUNCTIONS:
            return partial(perform, name, FUNCTIONS[name], getattr(np, name, None), self)
        return getattr(traced(self), name)

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self) if source_lines.is_called_by_user() else np.dtype(object)

    @property
    def real(self) -> Any:
        return _part(self, "real") if _is_complex(self) else self

    @property
    def imag(self) -> Any:
        return _part(self, "imag")

    def __round__(self, digits: int | None = None) -> Any:
        return int(np.rint(self)) if digits is None else np.rint(self * 10**digits) / 10**digits

    def __getitem__(self, index: Any) -> Any:
        return traced(self)[index]

    __iter__ = None

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        return int(traced(self).astype(int))

    def __float__(self) -> float:
        if _is_complex(self) or _tape().origins[self.cell] != Origin.CONSTANT:
            raise Unreplayable(f"{Operation('float', source_lines.here())} needs a plain float")
        return float(_tape().floats(np.array(self.cell)))

    def __format__(self, form: str) -> str:
        return format(unwrap(self).floats().item(), form)

    def __repr__(self) -> str:
        return format(self)


for _name in ("add", "sub", "mul", "truediv", "pow"):  # x += 1 makes a new number, as for a float
    setattr(Number, f"__i{_name}__", getattr(Number, f"__{_name}__"))


class Traced(np.ndarray):
    """Its entries are `Number`s, or plain floats that are constants."""

    __array_ufunc__ = Number.__array_ufunc__
    __array_function__: Any = Number.__array_function__

    dtype: Any = Number.dtype
    real: Any = Number.real
    imag: Any = Number.imag

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        if np.dtype(dtype).kind == "O":
            return self.copy()
        cast, real = partial(ops.cast, dtype=dtype), operator.methodcaller("astype", dtype)
        result = perform("astype", cast, real, self)
        return traced(result) if isinstance(result, Number) else result

    def __repr__(self) -> str:
        return repr(unwrap(self).floats())

    __str__ = __repr__


def _as_method(array: Traced, function: Callable, *args: Any, **kwargs: Any) -> Any:
    return function(array, *args, **kwargs)


for _name in ("dot", "mean", "var", "std", "clip", "argmax", "argmin", "argsort"):
    setattr(Traced, _name, partialmethod(_as_method, getattr(np, _name)))

_numbers = np.frompyfunc(Number, 1, 1)


def traced(value: Any) -> Traced:
    return np.asarray(value, object).view(Traced)


def _is_complex(value: Any) -> bool:
    if isinstance(value, Cells):
        return value.is_complex
    entries = np.asarray(value, object).ravel().tolist()
    kinds = {type(x.cell if type(x) is Number else x) for x in entries}
    return any(issubclass(kind, complex | np.complexfloating) for kind in kinds)


def dtype_of(value: Any) -> np.dtype:
    """The one that it has in the real run."""
    return np.result_type(current.dtype, 1j) if _is_complex(value) else current.dtype


def _part(value: Any, name: str) -> Any:
    """NumPy's would be a view. Ours is not, so it can't be written to."""
    part = wrap(getattr(unwrap(value), name))
    if isinstance(part, Traced):
        part.flags.writeable = False
    return part


def wrap(result: Any) -> Any:
    """Cells as the user's code is to see them: a `Number`, or an array of those."""
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(map(wrap, result))
    if not isinstance(result, Cells):
        return result[()] if isinstance(result, np.ndarray) else result
    return traced(_numbers(result.ids)) if result.ndim else Number(result.ids.item())


def traced_arguments(arguments: list, cells: list[Cells | None]) -> list:
    """The arguments, with the cells of each array of floats in its place."""
    return [x if known is None else wrap(known) for x, known in zip(arguments, cells, strict=True)]


def is_traced(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_traced, value))
    return isinstance(value, Number) or (isinstance(value, np.ndarray) and value.dtype == object)


def unwrap(value: Any) -> Cells:
    """The cells of a value from the user's code. Plain numbers become constants."""
    tape = _tape()
    if isinstance(value, Number):
        return Cells(tape, value.cell)
    if hasattr(value, "detach"):
        raise Unreplayable(f"{tape.operation} joins a tensor with a number taken out of one")
    if not is_traced(value):
        return Cells(tape, tape.constant(value))
    array = np.asarray(value, object)
    entries = array.ravel().tolist()
    ids = np.array([x.cell if type(x) is Number else -1 for x in entries] or np.zeros(0, int))
    cells, plain = Cells(tape, ids), np.flatnonzero(ids == -1)
    if any(isinstance(entries[k], np.ndarray) for k in plain):  # as `g[j] = row @ column` leaves
        cells[plain] = Cells(tape, [unwrap(entries[k]).ids.item() for k in plain])
    elif len(plain):
        numbers = [entries[k] for k in plain]
        cells[plain] = np.array(numbers, complex if _is_complex(numbers) else float)
    return cells.reshape(array.shape)


@np.errstate(all="ignore")
def perform(name: str, exact: Callable, real: Callable | None, *operands: Any) -> Any:
    """One operation: `exact` on the cells and, in an audit, `real` on their floats."""
    tape = _tape()
    tape.begin(Operation(name, source_lines.here()))
    tape.charge(CELLS_PER_CALL)
    cells = [unwrap(operand) for operand in operands]
    result = exact(*cells)
    if tape.real_run and isinstance(result, Cells | tuple) and real:
        reals = real(*(tape.real_run.reals(each.ids, current.dtype) for each in cells))
        pairs = zip(result, reals, strict=True) if isinstance(result, tuple) else [(result, reals)]
        for made, numbers in pairs:
            tape.observe([each.ids for each in cells], made.ids, np.asarray(numbers))
    return wrap(result)


_REDUCTIONS: dict[str, Callable] = {
    "add": Cells.sum,
    "multiply": ops.product,
    "maximum": ops.largest,
    "minimum": ops.smallest,
    "logaddexp": ops.logsumexp,
}


def _ufunc(ufunc: np.ufunc, method: str, inputs: tuple, options: dict) -> Any:
    name, (out,) = ufunc.__name__, options.pop("out", (None,))
    if (dtype := options.pop("dtype", None)) is not None and np.dtype(dtype).kind in "iuf":
        inputs = tuple(traced(x).astype(dtype) if is_traced(x) else x for x in inputs)
        if not is_traced((*inputs, out)):
            return getattr(ufunc, method)(*inputs, dtype=dtype, out=out, **options)
    chosen = options.pop("where", True)
    if name.endswith("(vectorized)"):
        return retraced(ufunc(*(np.asarray(x, object) for x in inputs)))
    if name.startswith("logical_"):
        return getattr(ufunc, method)(*(x != 0 for x in inputs), **options)
    if method == "at" and name in ("add", "subtract"):
        out, index, updates = inputs
        targets = np.arange(out.size).reshape(out.shape)[index]
        inputs, method = (out, updates if name == "add" else -updates), "add.at"
    axis, keep, rule = options.get("axis", 0), options.get("keepdims", False), FUNCTIONS.get(name)
    ways: dict[str, Callable | None] = {
        "__call__": rule,
        "outer": rule and (lambda a, b: rule(a.reshape(a.shape + (1,) * b.ndim), b)),
        "accumulate": rule and (lambda x: ops.running(rule, x, axis)),
        "reduce": lambda x: _REDUCTIONS[name](x, axis, keep),
        "add.at": lambda x, updates: ops.scatter_add(x, targets, updates),
    }
    exact = ways.get(method)
    understood = options.keys() <= {"axis", "keepdims", "casting", "subok"}
    if not (exact and understood) or (chosen is not True and method != "__call__"):
        raise Unreplayable(f"there is no rule for NumPy's {Operation(name, source_lines.here())}")
    real = partial(getattr(ufunc, method), **options) if method != "add.at" else None
    result = perform(name, exact, real, *inputs)
    if out is None:
        return result
    if is_traced(result) and not is_traced(out):
        raise Unreplayable(f"{_tape().operation} writes to an array from outside the function")
    np.asarray(out)[...] = np.where(chosen, result, out)
    return out


def _dot(a: Cells, b: Cells) -> Cells:
    return ops.contract(a, b, ([-1], [max(b.ndim - 2, 0)])) if a.ndim and b.ndim else a * b


def _norm(x: Cells, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Cells:
    of_matrix = np.size(axis) == 2 or (axis is None and x.ndim == 2)
    if not of_matrix or ord in (None, "fro"):
        return ops.norm(x, 2 if ord in (None, "fro") else ord, axis, keepdims)
    axes = (0, 1) if axis is None else axis
    A = x.moved(np.moveaxis, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        sizes = spectra.singular_values(A)
    else:
        sizes = ops.absolute(A).sum(-2 if abs(ord) == 1 else -1)
    size = sizes.sum(-1) if ord == "nuc" else (ops.largest if ord > 0 else ops.smallest)(sizes, -1)
    return size.moved(np.expand_dims, axes) if keepdims else size


def _eigh(A: Cells, UPLO: str = "L") -> tuple:
    kernel = partial(np.linalg.eigh, UPLO=UPLO)
    return _linalg.EighResult._make(spectra.eigh(A, UPLO.upper() == "L", kernel))


def _svd(A: Cells, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return spectra.singular_values(A)
    return _linalg.SVDResult._make(
        spectra.svd(A, lambda floats: np.linalg.svd(floats, full_matrices))
    )


def _qr(A: Cells, mode: str = "reduced") -> Any:
    Q, R = spectra.qr(A, {"reduced": False, "r": False, "complete": True}[mode])
    return R if mode == "r" else _linalg.QRResult._make((Q, R))


def _variance(x: Cells, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Cells:
    return ops.variance(x, axis, keepdims, ddof)


def _along(reduce: Callable) -> Callable:
    return lambda x, axis=None, *, keepdims=False, dtype=None: reduce(x, axis, keepdims)


# name: (how many of the first arguments are arrays, the rule)
_FUNCTIONS: dict[str, tuple[int, Callable]] = {
    "dot": (2, _dot),
    "vdot": (2, lambda a, b: a.reshape(-1).conj() @ b.reshape(-1)),
    "outer": (2, lambda a, b: a.reshape((-1, 1)) * b.reshape(-1)),
    "mean": (1, _along(Cells.mean)),
    "argmax": (1, _along(ops.argmax)),
    "argmin": (1, _along(ops.argmin)),
    "logsumexp": (1, _along(ops.logsumexp)),
    "argsort": (1, lambda x, axis=-1, kind=None: ops.argsort(x, axis)),
    "var": (1, _variance),
    "std": (1, lambda *args, **kwargs: ops.sqrt(_variance(*args, **kwargs))),
    "norm": (1, _norm),
    "nan_to_num": (1, lambda x, nan=0: where(np.isnan(x.floats()), nan, x)),
    "sinc": (1, FUNCTIONS["sinc"]),
    "solve": (2, matrices.solve),
    "inv": (1, matrices.inverse),
    "det": (1, matrices.determinant),
    "slogdet": (1, matrices.signed_log_determinant),
    "cholesky": (1, matrices.cholesky),
    "eigh": (1, _eigh),
    "eigvalsh": (1, lambda A, UPLO="L": spectra.eigh(A, UPLO.upper() == "L", None)[0]),
    "svd": (1, _svd),
    "svdvals": (1, spectra.singular_values),
    "qr": (1, _qr),
    "angle": (1, FUNCTIONS["angle"]),
    **{name: (1, rule) for name, rule in fourier.IN_NUMPY.items()},
    "log_softmax": (1, lambda x, axis=None: x - ops.logsumexp(x, axis, True)),
    "softmax": (1, lambda x, axis=None: ops.exp(x - ops.logsumexp(x, axis, True))),
}


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, pick in zip(
        (a_min, min, a_max, max), 2 * [np.maximum] + 2 * [np.minimum], strict=True
    ):
        a = a if limit is None else pick(a, limit)
    return a


def dispatch(function: Callable, args: tuple, kwargs: dict) -> Any:
    """The result of one of NumPy's functions on traced arrays."""
    name = function.__name__
    if name in _FUNCTIONS:
        count, rule = _FUNCTIONS[name]
        rest, kwargs = args[count:], {k: v for k, v in kwargs.items() if v is not None}
        return perform(
            name,
            lambda *cells: rule(*cells, *rest, **kwargs),
            lambda *reals: function(*reals, *rest, **kwargs),
            *args[:count],
        )
    if name == "clip":
        return _clip(*args, **kwargs)
    if name in ("iscomplexobj", "isrealobj"):
        return _is_complex(args[0]) == (name == "iscomplexobj")
    if name in ("isclose", "allclose"):  # guards, which decide nothing about a formula
        return function(*(unwrap(x).floats() for x in args), **kwargs)
    if name.endswith("_like") and np.dtype(kwargs.get("dtype") or float).kind in "fc":
        kwargs = kwargs | {"dtype": object}
    if name == "einsum":  # its other options are about speed and types, which objects have not
        kwargs = {"out": kwargs["out"]} if "out" in kwargs else {}
    arrays = [traced(x) if isinstance(x, Number) else x for x in args]
    return retraced(function._implementation(*arrays, **kwargs))  # type: ignore[attr-defined]


def retraced(result: Any) -> Any:
    if type(result) in (list, tuple):
        return type(result)(map(retraced, result))
    if not (isinstance(result, np.ndarray) and is_traced(result)):
        return result
    return traced(result) if result.ndim else result[()]
