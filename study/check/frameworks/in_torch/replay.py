"""PyTorch's operations, caught on their way to its kernels.

Each storage has a twin of cell numbers, so views and writes in place need no rule. Most other
operations are broken into simpler ones by PyTorch's own decompositions.
"""

import sys
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from study.check.exact.cells import Cells, from_floats
from study.check.exact.derivative import pull_back
from study.check.exact.functions import operations as ops
from study.check.exact.steps import Origin
from study.check.exact.tape import Tape
from study.check.frameworks.in_numpy.replay import traced_arguments
from study.check.frameworks.in_torch.layers import LAYERS, PER_CHANNEL, per_channel
from study.check.frameworks.in_torch.rules import BLANKS, FILLED, MOVES, POSITIONS, RULES
from study.check.frameworks.in_torch.storage import is_inexact, is_plain, stored, with_bits
from study.check.frameworks.in_torch.widening import run_kernel, tensors_in
from study.check.running import source_lines
from study.check.running.source_lines import Operation, Place
from study.check.running.trees import roundoff_of, to_array
from study.errors import Unreplayable

UNSEEN, BLANK = -1, -2  # in a twin: a constant, and what `empty` made
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
DEEPEST = 20  # some decompositions lead back to where they began
CELLS_PER_CALL = 100  # what catching an operation costs


class Kernel(NamedTuple):
    """What we know of one of PyTorch's operations before it runs."""

    name: str  # without the underscore of an operation in place; empty unless it is PyTorch's own
    is_composite: bool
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
    composite = torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE)
    # One such as `reshape`, which may have to copy, is first broken into its parts.
    view = (op.is_view and not composite) or torch.Tag.inplace_view in op.tags
    return Kernel(name, composite, view or name == "_unsafe_view", (RULES | LAYERS).get(name))


def _with_each_tensor(change: Callable, value: Any) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(
            [_with_each_tensor(change, each) for each in value]
        )
    if isinstance(value, dict):
        return {key: _with_each_tensor(change, each) for key, each in value.items()}
    return value


def _flat(results: Any) -> list:
    return list(results) if isinstance(results, list | tuple) else [results]


class Follower(TorchDispatchMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape, self.depth = tape, 0
        self.twins: dict[int, tuple[Any, np.ndarray]] = {}
        self.detached: dict[int, tuple[Tensor, Place]] = {}
        self.forward: dict[int, Forward] = {}  # by autograd's number for each operation

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def twin(self, tensor: Tensor) -> np.ndarray:
        """A view to write to, laid out as the tensor is."""
        storage = tensor.untyped_storage()
        if storage._cdata not in self.twins:
            size = storage.nbytes() // tensor.element_size()
            self.tape.charge(size / 50)
            self.twins[storage._cdata] = storage, np.full(size, UNSEEN)
        ids = self.twins[storage._cdata][1]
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
        if tensor._is_zerotensor():  # forward mode's zeros have no storage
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

    def __torch_dispatch__(self, op: Any, _types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs, kernel = kwargs or {}, _kernel(op)
        if kernel.is_view or kernel.name in BLANKS:
            return self._unchanged(op, args, kwargs)
        tensors = tensors_in((args, tuple(kwargs.values())))
        floats = [x for x in tensors if x.is_floating_point() or x.is_complex()]
        if not floats:
            self.tape.charge(CELLS_PER_CALL / 4)
            return op(*args, **kwargs)
        if kernel.is_composite and not kernel.rule:
            with self:
                return op._op_dk(COMPOSITE, *args, **kwargs)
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
        real = run_kernel(op, args, kwargs)
        if isinstance(real, bool | int | float):
            return real if exact is None else bool(exact)
        if exact is None and op._schema.is_mutable and is_inexact(args[0]):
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
        if _kernel(op).name in BLANKS:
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
        place, node = source_lines.here(), torch._C._current_autograd_node()
        if torch.is_grad_enabled():
            number = torch.autograd._get_sequence_nr() - 1
            self.forward.setdefault(number, Forward(op, args, kwargs, place))
        if node is not None and (recorded := self._forward_of(node)):
            place = recorded.place
        self.tape.begin(Operation(op.overloadpacket.__name__, place))

    def _forward_of(self, node: Any) -> Forward | None:
        """The call that autograd itself is differentiating, unless a rule or a hook is running."""
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            return None
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "_engine_run_backward":
            if source_lines.is_users(frame.f_code.co_filename):
                return None
            frame = frame.f_back
        return self.forward.get(node._sequence_nr())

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
        name, _, _, rule = _kernel(op)
        if name in FILLED or name.startswith(("_assert", "_linalg_check")):
            return None
        if torch.Tag.nondeterministic_seeded in op.tags and self._are_constant(args[:2]):
            return None
        if name == "_local_scalar_dense":
            if not self._are_constant(args):
                raise Unreplayable(f"{self.tape.operation} takes a number out of a tensor")
            return None
        if rule:
            args, kwargs = _with_each_tensor(self.read, (args, kwargs))
            return rule(*args, **kwargs)
        if name in MOVES and "reduce" not in kwargs:
            return self._move(op, args, kwargs)
        if name in PER_CHANNEL:
            return per_channel(op, self.read(args[0]), args[1:], kwargs)
        if name and op._schema.is_mutable and op.overloadpacket.__name__.endswith("_"):
            functional = getattr(getattr(torch.ops.aten, name, None), op._overloadname, None)
            if functional is not None:
                return self._exact(functional, args, kwargs)
        if "backward" in name and (op not in decomposition_table or "pool" in name):
            return self._pulled_back(name, args[0])
        return self._decomposed(op, args, kwargs)

    def _decomposed(self, op: Any, args: tuple, kwargs: dict) -> Any:
        simpler = decomposition_table.get(op) or getattr(op, "impl_aten", None) or op.decompose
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

        names = [argument.name for argument in op._schema.arguments]
        result = op(*map(converted, names, args), **{k: converted(k, v) for k, v in kwargs.items()})
        return _with_each_tensor(lambda x: from_floats(self.tape, _values(x)), result)

    def _pulled_back(self, name: str, outer: Tensor) -> list[Cells]:
        """A backward kernel stands for the derivative of the call that autograd runs it for."""
        node = torch._C._current_autograd_node()
        recorded = self._forward_of(node) if node is not None and self.depth == 1 else None
        if recorded is None or _kernel(recorded.op).name.removesuffix("_forward") not in name:
            raise Unreplayable(f"there is no rule for PyTorch's {self.tape.operation}")
        op, given, kwargs, _ = recorded
        varied = [k for k, x in enumerate(given) if isinstance(x, Tensor) and is_inexact(x)]

        def forward(*inputs: Cells) -> Cells:
            again = list(given)
            for k, cells in zip(varied, inputs, strict=True):
                again[k] = given[k].detach().clone()
                self.write(again[k], cells)
            return _flat(self._exact(op, tuple(again), kwargs))[0]

        return pull_back(forward, [self.read(given[k]) for k in varied], self.read(outer))


def _is_users_forward() -> bool:
    """Whether we are outside the backward pass and outside any custom rule's forward."""
    return torch._C._is_fwd_grad_enabled() and torch._C._current_autograd_node() is None


def _values(tensor: Tensor) -> np.ndarray:
    if not torch._C._len_torch_dispatch_stack():
        return to_array(tensor)
    with _disable_current_modes():
        return to_array(tensor)
