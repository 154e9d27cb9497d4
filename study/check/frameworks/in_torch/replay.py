"""PyTorch's operations, caught on their way to its kernels.

Each storage has a twin of cell numbers, so views and writes in place need no rule. Most other
operations are broken into simpler ones by PyTorch's own decompositions.
"""

from collections.abc import Callable
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from study.check.exact.cells import Cells, from_floats
from study.check.exact.derivative import pull_back
from study.check.exact.functions import operations as ops
from study.check.exact.steps import Origin
from study.check.exact.tape import Tape
from study.check.frameworks.in_numpy.replay import traced_arguments
from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.interceptor import UNFILLED, Interceptor, Shadow, tensors_in
from study.check.frameworks.in_torch.layers import LAYERS, PER_CHANNEL, per_channel
from study.check.frameworks.in_torch.rules import DETERMINANTS, FILLED, MOVES, POSITIONS, RULES
from study.check.frameworks.in_torch.storage import is_inexact, is_plain, stored, with_bits
from study.check.running import source_lines
from study.check.running.source_lines import Operation, Place, running_frames
from study.check.running.trees import mapped, roundoff_of, to_array
from study.errors import Unreplayable

UNSEEN, BLANK = -1, -2  # in a twin: a constant, and what `empty` made
DEEPEST = 20  # some decompositions lead back to where they began
CELLS_PER_CALL = 100  # what catching an operation costs


class Kernel(NamedTuple):
    """What we know of one of PyTorch's operations before it runs."""

    name: str  # without the underscore of an operation in place; empty unless it is PyTorch's own
    is_view: bool
    rule: Callable | None


class Forward(NamedTuple):
    """A call that autograd has recorded."""

    op: Any
    args: tuple
    kwargs: dict
    place: Place | None


@cache
def _kernel(op: Any) -> Kernel:
    """A name means something only among PyTorch's own: anyone may call theirs `new_act`."""
    name = op.overloadpacket.__name__.removesuffix("_") if op.namespace == "aten" else ""
    # One such as `reshape`, which may have to copy, is first broken into its parts.
    view = (op.is_view and not private.is_composite(op)) or torch.Tag.inplace_view in op.tags
    return Kernel(name, view or name == "_unsafe_view", (RULES | LAYERS).get(name))


def _with_each_tensor(change: Callable, arguments: Any) -> Any:
    return mapped(lambda x: change(x) if isinstance(x, Tensor) else x, arguments)


def _flat(results: Any) -> list:
    return list(results) if isinstance(results, list | tuple) else [results]


class Replaying(Interceptor):
    """The handler that replays."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape, self.depth = tape, 0
        self.twins = Shadow(self._unseen_cells)
        self.detached: dict[int, tuple[Tensor, Place]] = {}
        self.forward: dict[int, Forward] = {}  # by autograd's number for each operation

    def _unseen_cells(self, tensor: Tensor) -> np.ndarray:
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        self.tape.charge(size / 50)
        return np.full(size, UNSEEN)

    def twin(self, tensor: Tensor) -> np.ndarray:
        """Its cell numbers, as a view to write to that is laid out as the tensor is."""
        ids = self.twins.of(tensor)
        if not tensor.numel():
            return np.zeros(tensor.shape, int)
        strides = [ids.itemsize * k for k in tensor.stride()]
        return np.ndarray(tensor.shape, int, ids, ids.itemsize * tensor.storage_offset(), strides)

    def take_in(self, arguments: list, cells: list[Cells | None]) -> list:
        """Ties each tensor to its cells. Code that makes its own tensors gets traced arrays."""
        plain = [
            None if isinstance(x, Tensor) else known
            for x, known in zip(arguments, cells, strict=True)
        ]
        for tensor, known in zip(arguments, cells, strict=True):
            if known is not None and isinstance(tensor, Tensor):
                self.write(tensor, known)
        return traced_arguments(arguments, plain)

    def write(self, tensor: Tensor, cells: Cells) -> None:
        """As in a cast, a real tensor keeps only the real parts."""
        if cells.is_complex or not is_plain(tensor):
            cells = with_bits(tensor, cells.as_complex() if tensor.is_complex() else cells.real)
            tensor, cells = stored(tensor), cells.as_real()
        self.twin(tensor)[...] = cells.ids

    def read(self, tensor: Tensor) -> Any:
        """The cells of a tensor of floats, and the values of any other."""
        if not is_inexact(tensor):
            return _values(tensor)
        if private.is_symbolic_zero(tensor):
            return Cells(self.tape, np.zeros(tensor.shape, complex if tensor.is_complex() else int))
        if is_plain(tensor):
            cells = self._held_by(tensor)
        else:
            cells = self._held_by(stored(tensor))
            cells = with_bits(tensor, cells.paired() if tensor.is_complex() else cells)
        if id(tensor) in self.detached and tensor.grad_fn is None:
            present = self.tape.operation
            self.tape.operation = Operation("detach", self.detached[id(tensor)][1])
            cells, self.tape.operation = cells.stopped(), present
        return cells

    def _held_by(self, tensor: Tensor) -> Cells:
        ids = self.twin(tensor)
        if (unseen := ids < 0).any():
            values = _values(tensor)
            if (values[ids == BLANK] % 1 > 0).any():  # PyTorch itself writes lengths so
                raise Unreplayable(f"compiled code fills a tensor for {self.tape.operation}")
            ids[unseen] = self.tape.constant(values[unseen])
        return Cells(self.tape, ids.copy("K"))

    def takes_whole(self, op: Any) -> bool:
        kernel = _kernel(op)
        return kernel.is_view or kernel.rule is not None

    def handle(self, op: Any, args: tuple, kwargs: dict) -> Any:
        kernel = _kernel(op)
        if kernel.is_view or kernel.name in UNFILLED:
            return self._unchanged(op, args, kwargs)
        if self.depth and kernel.name.startswith("_assert"):  # the real kernel checks its inputs
            return None
        tensors = tensors_in((args, tuple(kwargs.values())))
        floats = [x for x in tensors if x.is_floating_point() or x.is_complex()]
        if not floats:
            self.tape.charge(CELLS_PER_CALL / 4)
            return op(*args, **kwargs)
        self.tape.charge(CELLS_PER_CALL)
        if self.depth == 0:
            self._begin(op, args, kwargs)
        audited = self.tape.real_run is not None and self.depth == 0
        inputs = [self.read(x).ids for x in floats] if audited else []
        self.depth += 1
        try:
            exact = self._exact(op, args, {k: v for k, v in kwargs.items() if k != "out"})
        finally:
            self.depth -= 1
        real = private.run_kernel(op, args, kwargs)
        if isinstance(real, bool | int | float):
            return real if exact is None else bool(exact)
        if exact is None and private.schema(op).is_mutable and is_inexact(args[0]):
            self.twin(stored(args[0]))[...] = UNSEEN  # as by bernoulli_: new constants
        results = _flat(real if real is not None else args[0])
        for tensor, result in zip(results, _flat(exact), strict=False):
            if tensor is not None and result is not None:
                self._keep(tensor, result, floats)
                if audited and is_inexact(tensor):
                    made = self.twin(tensor).copy() if is_plain(tensor) else self.read(tensor).ids
                    self.tape.observe(inputs, made, _values(tensor))
        return real

    def _unchanged(self, op: Any, args: tuple, kwargs: dict) -> Any:
        result = op(*args, **kwargs)
        if op is torch.ops.aten.view.dtype and result.dtype != args[0].dtype:
            raise Unreplayable(
                f"{Operation('view', source_lines.here())} reads the bits of a float"
            )
        if _kernel(op).name in UNFILLED:
            if is_inexact(result):
                plain = result if is_plain(result) else stored(result)
                self.twin(plain.fill_(np.nan))[...] = BLANK
        elif id(args[0]) in self.detached:
            place = self.detached[id(args[0])][1]
            self.detached |= {id(view): (view, place) for view in tensors_in(result)}
        elif (
            op is torch.ops.aten.detach.default
            and _is_users_forward()
            and (at := source_lines.here())
        ):
            self.detached[id(result)] = result, at
        return result

    def _begin(self, op: Any, args: tuple, kwargs: dict) -> None:
        """A step of the backward pass belongs to the line of its forward step."""
        place, node = source_lines.here(), private.running_node()
        if torch.is_grad_enabled():
            number = private.next_node_number() - 1
            self.forward.setdefault(number, Forward(op, args, kwargs, place))
        if node is not None and (recorded := self._forward_of(node)):
            place = recorded.place
        self.tape.begin(Operation(op.overloadpacket.__name__, place))

    def _forward_of(self, node: Any) -> Forward | None:
        """The call that autograd itself is differentiating, unless a rule or a hook is running."""
        if private.function_of(node):
            return None
        beyond_engine = takewhile(lambda frame: frame[2] != private.ENGINE, running_frames())
        if any(source_lines.is_users(file) for file, *_ in beyond_engine):
            return None
        return self.forward.get(private.number_of(node))

    def _keep(self, tensor: Tensor, result: Any, inputs: list[Tensor]) -> None:
        if not is_inexact(tensor):  # the code goes on with the exact decision
            dtype = _values(tensor).dtype
            decided = ops.cast(result, dtype) if isinstance(result, Cells) else result
            tensor.copy_(torch.tensor(np.array(decided)).reshape(tensor.shape))
            return
        cells = Cells(self.tape, 0).lift(result)
        if self.depth == 0:
            if any(x.dtype.to_real().itemsize > tensor.dtype.to_real().itemsize for x in inputs):
                cells = ops.copy(cells, roundoff_of(str(tensor.dtype).removeprefix("torch.")))
            if not torch.is_grad_enabled() and _is_users_forward():
                cells = cells.stopped()
        if tensor.numel():
            same = cells.ids.size == tensor.numel()
            self.write(tensor, cells.reshape(tensor.shape) if same else cells)

    def _exact(self, op: Any, args: tuple, kwargs: dict) -> Any:
        """The operation's results as cells; None if they are constants."""
        name, _, rule = _kernel(op)
        if name in FILLED or name.startswith(("_assert", "_linalg_check")):
            return None
        if torch.Tag.nondeterministic_seeded in op.tags and self._are_constant(args[:2]):
            return None
        if name == "_local_scalar_dense":
            if not self._are_constant(args):
                raise Unreplayable(f"{self.tape.operation} takes a number out of a tensor")
            return None
        if name in DETERMINANTS:
            kwargs = {"is_contiguous": args[0].is_contiguous()}
        if rule:
            given, named = _with_each_tensor(self.read, (args, kwargs))
            if (results := rule(*given, **named)) is not NotImplemented:
                return results
        if name in MOVES and "reduce" not in kwargs:
            return self._move(op, args, kwargs)
        if name in PER_CHANNEL:
            return per_channel(op, self.read(args[0]), args[1:], kwargs)
        if name and private.schema(op).is_mutable and op.overloadpacket.__name__.endswith("_"):
            functional = private.out_of_place(op, name)
            if functional is not None:
                return self._exact(functional, args, kwargs)
        if "backward" in name and (not private.decomposition(op) or "pool" in name):
            return self._pulled_back(name, args[0])
        return self._decomposed(op, args, kwargs)

    def _decomposed(self, op: Any, args: tuple, kwargs: dict) -> Any:
        simpler = private.decomposition(op) or getattr(op, "impl_aten", None) or op.decompose
        results = NotImplemented
        if self.depth < DEEPEST:
            with self:
                results = simpler(*args, **kwargs)
        if results is not NotImplemented:
            return _with_each_tensor(self.read, results)
        if self._are_constant((args, tuple(kwargs.values()))):
            return None
        raise Unreplayable(f"there is no rule for PyTorch's {self.tape.operation}")

    def _are_constant(self, arguments: tuple) -> bool:
        floats = [x for x in tensors_in(arguments) if x.is_floating_point() or x.is_complex()]
        origins = (self.tape.origins[self.read(x).as_real().ids] for x in floats)
        return all((each == Origin.CONSTANT).all() for each in origins)

    def _move(self, op: Any, args: tuple, kwargs: dict) -> Any:
        """PyTorch moves the cell numbers as it would the values."""

        def numbered(value: Tensor) -> Tensor:
            ids = Cells(self.tape, 0).lift(self.read(value)).ids
            return torch.from_numpy(np.asarray(1.0 * ids)).to(value.device)

        def converted(name: str, value: Any) -> Any:
            if name in ("value", "fill_value") and not isinstance(value, Tensor):
                return 1.0 * self.tape.constant(value).item()
            return value if name in POSITIONS else _with_each_tensor(numbered, value)

        names = [argument.name for argument in private.schema(op).arguments]
        result = op(*map(converted, names, args), **{k: converted(k, v) for k, v in kwargs.items()})
        return _with_each_tensor(lambda x: from_floats(self.tape, _values(x)), result)

    def _pulled_back(self, name: str, outer: Tensor) -> list[Cells | None]:
        """A backward kernel stands for the derivative of the call that autograd runs it for."""
        node = private.running_node()
        recorded = self._forward_of(node) if node is not None and self.depth == 1 else None
        if recorded is None or _kernel(recorded.op).name.removesuffix("_forward") not in name:
            raise Unreplayable(f"there is no rule for PyTorch's {self.tape.operation}")
        op, given, kwargs, _ = recorded
        floats = [k for k, x in enumerate(given) if isinstance(x, Tensor) and is_inexact(x)]
        varied = [k for k in floats if given[k].requires_grad]  # autograd drops any other slope

        def forward(*inputs: Cells) -> Cells:
            again = list(given)
            for k, cells in zip(varied, inputs, strict=True):
                again[k] = given[k].detach().clone()
                self.write(again[k], cells)
            return _flat(self._exact(op, tuple(again), kwargs))[0]

        slopes = iter(pull_back(forward, [self.read(given[k]) for k in varied], self.read(outer)))
        return [next(slopes) if k in varied else None for k in floats]


def _is_users_forward() -> bool:
    """Whether we are outside the backward pass and outside any custom rule's forward."""
    return not private.is_in_custom_forward() and private.running_node() is None


def _values(tensor: Tensor) -> np.ndarray:
    with private.without_modes():
        return to_array(tensor)
