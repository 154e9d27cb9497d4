"""PyTorch's operations, caught on their way to its kernels. All use of its private names is here.

Each storage has a twin of cell numbers, so views and writes in place need no rule. Most other
operations are broken into simpler ones by PyTorch's own decompositions.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from study.check.exact.audit import AuditedTape
from study.check.trace import operations as ops
from study.check.trace import places
from study.check.trace.cells import Cells
from study.check.trace.of_numpy import current, is_traced, traced, unwrap, wrap
from study.check.trace.patches import patched, stand_in
from study.check.trace.places import Operation
from study.check.trace.tape import Origin, Tape, Unreplayable
from study.check.trace.torch_rules import BLANKS, MOVES, PER_CHANNEL, POSITIONS, RULES, per_channel
from study.check.trees import to_array

UNSEEN, BLANK = -1, -2  # in a twin: a constant, and what `empty` made
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
DEEPEST = 20  # some decompositions lead back to where they began


def _is_composite(op: Any) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), COMPOSITE)


def _is_view(op: Any) -> bool:
    """One such as `reshape`, which may have to copy, is first broken into its parts."""
    composite = _is_composite(op)
    return (
        (op.is_view and not composite)
        or op is torch.ops.aten._unsafe_view.default
        or (torch.Tag.inplace_view in op.tags)
    )


class Follower(TorchDispatchMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape, self.depth = tape, 0
        self.twins: dict[int, tuple[Any, np.ndarray]] = {}
        self.forward: dict[int, tuple] = {}  # by autograd's number for each operation

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def twin(self, tensor: Tensor) -> np.ndarray:
        """A view to write to, laid out as the tensor is."""
        storage = tensor.untyped_storage()
        if storage._cdata not in self.twins:
            size = storage.nbytes() // tensor.element_size()
            self.twins[storage._cdata] = storage, np.full(size, UNSEEN)
        ids = self.twins[storage._cdata][1][tensor.storage_offset() :]
        return as_strided(ids, tuple(tensor.shape), [ids.itemsize * k for k in tensor.stride()])

    def read(self, tensor: Tensor) -> Any:
        with _disable_current_modes():
            if tensor.is_complex():
                raise Unreplayable(f"{self.tape.operation} takes complex numbers")
            if not tensor.is_floating_point():
                return to_array(tensor)
            ids = self.twin(tensor)
            if (unseen := ids < 0).any():
                values = to_array(tensor)
                if (values[ids == BLANK] % 1 > 0).any():  # PyTorch itself writes lengths so
                    raise Unreplayable(f"compiled code fills a tensor for {self.tape.operation}")
                ids[unseen] = self.tape.constant(values[unseen])
        return Cells(self.tape, ids.copy("K"))

    def __torch_dispatch__(self, op: Any, _types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        floats = [x for x in tensors if x.is_floating_point()]
        if not floats or _is_view(op) or name in BLANKS:
            return self._unchanged(op, args, kwargs)
        if _is_composite(op) and name not in RULES:
            with self:
                return op._op_dk(COMPOSITE, *args, **kwargs)
        if self.depth == 0:
            self._begin(name, op, args, kwargs)
        inputs = [self.read(x) for x in floats] if isinstance(self.tape, AuditedTape) else []
        self.depth += 1
        try:
            exact = self._exact(op, args, {k: v for k, v in kwargs.items() if k != "out"})
        finally:
            self.depth -= 1
        real = op(*args, **kwargs)
        if isinstance(real, bool | int | float):
            return real if exact is None else bool(exact)
        results = real if real is not None else args[0]
        if exact is None and op._schema.is_mutable and args[0].is_floating_point():
            self.twin(args[0])[...] = UNSEEN  # as by bernoulli_: new constants
        for tensor, result in zip(tree_leaves(results), tree_leaves(exact), strict=False):
            if tensor is not None and result is not None:
                self._keep(tensor, result, inputs)
        return real

    def _unchanged(self, op: Any, args: tuple, kwargs: dict) -> Any:
        result = op(*args, **kwargs)
        if op is torch.ops.aten.view.dtype and result.dtype != args[0].dtype:
            raise Unreplayable(f"{Operation('view', places.here())} reads the bits of a float")
        if op.overloadpacket.__name__ in BLANKS and result.is_floating_point():
            self.twin(result.fill_(np.nan))[...] = BLANK
        return result

    def _begin(self, name: str, op: Any, args: tuple, kwargs: dict) -> None:
        """A step of the backward pass belongs to the line of its forward step."""
        place, node = places.here(), torch._C._current_autograd_node()
        if node is None:
            self.forward.setdefault(
                torch.autograd._get_sequence_nr() - 1, (op, args, kwargs, place)
            )
        elif not isinstance(node, torch.autograd.function.BackwardCFunction):
            place = self.forward.get(node._sequence_nr(), [place])[-1]
        self.tape.begin(Operation(name, place))

    def _keep(self, tensor: Tensor, result: Any, inputs: list[Cells]) -> None:
        if not tensor.is_floating_point():  # the code goes on with the exact decision
            decided = (
                ops.cast(result, to_array(tensor).dtype) if isinstance(result, Cells) else result
            )
            tensor.copy_(torch.tensor(np.array(decided)).reshape(tensor.shape))
            return
        cells = Cells(self.tape, 0).lift(result)
        if self.depth == 0 and not torch.is_grad_enabled():
            cells = cells.stopped()
        if tensor.numel():
            same = cells.ids.size == tensor.numel()
            self.twin(tensor)[...] = cells.ids.reshape(tensor.shape) if same else cells.ids
        if isinstance(self.tape, AuditedTape) and self.depth == 0:
            self.tape.witness(inputs, self.read(tensor), to_array(tensor))

    def _exact(self, op: Any, args: tuple, kwargs: dict) -> Any:
        name = op.overloadpacket.__name__.removesuffix("_")
        if name.endswith("_like") or name.startswith(("new_", "_assert", "_linalg_check", "is_")):
            return None
        if torch.Tag.nondeterministic_seeded in op.tags and self._are_constant(args[:2]):
            return None
        if name == "_local_scalar_dense":
            return self._as_python(args[0])
        if name in MOVES and not kwargs.keys() & {"reduce"}:
            return self._move(op, args, kwargs)
        if name in PER_CHANNEL:
            return per_channel(op, self.read(args[0]), args[1:], kwargs)
        if name in RULES and op.namespace == "aten":
            args, kwargs = tree_map_only(Tensor, self.read, (args, kwargs))
            return RULES[name](*args, **kwargs)
        if op._schema.is_mutable and op.overloadpacket.__name__.endswith("_"):
            functional = getattr(getattr(torch.ops.aten, name, None), op._overloadname, None)
            if functional is not None:
                return self._exact(functional, args, kwargs)
        if "backward" in name and (op not in decomposition_table or "pool" in name):
            return self._pulled_back(args)
        return self._decomposed(op, args, kwargs)

    def _decomposed(self, op: Any, args: tuple, kwargs: dict) -> Any:
        simpler = decomposition_table.get(op) or getattr(op, "impl_aten", None) or op.decompose
        results = NotImplemented
        if self.depth < DEEPEST:
            with self:
                results = simpler(*args, **kwargs)
        if results is not NotImplemented:
            return tree_map_only(Tensor, self.read, results)
        if self._are_constant((args, kwargs)):
            return None
        raise Unreplayable(f"there is no rule for PyTorch's {self.tape.operation}")

    def _are_constant(self, arguments: Any) -> bool:
        tensors = [x for x in tree_leaves(arguments) if isinstance(x, Tensor)]
        floats = [self.read(x) for x in tensors if x.is_floating_point()]
        return all((self.tape.origins[x.ids] == Origin.CONSTANT).all() for x in floats)

    def _as_python(self, tensor: Tensor) -> None:
        if not self._are_constant(tensor):
            raise Unreplayable(f"{self.tape.operation} takes a number out of a tensor")

    def _move(self, op: Any, args: tuple, kwargs: dict) -> Any:
        """PyTorch moves the cell numbers as it would the values."""

        def numbered(value: Any) -> Tensor:
            ids = Cells(self.tape, 0).lift(self.read(value)).ids
            return torch.tensor(ids, dtype=torch.float64, device=value.device)

        def converted(name: str, value: Any) -> Any:
            if name in ("value", "fill_value") and not isinstance(value, Tensor):
                return float(self.tape.constant(value))
            return value if name in POSITIONS else tree_map_only(Tensor, numbered, value)

        names = [argument.name for argument in op._schema.arguments]
        result = op(*map(converted, names, args), **{k: converted(k, v) for k, v in kwargs.items()})
        return tree_map_only(Tensor, lambda x: Cells(self.tape, to_array(x).astype(int)), result)

    def _pulled_back(self, args: tuple) -> list[Cells]:
        node = torch._C._current_autograd_node()
        if node is None or node._sequence_nr() not in self.forward:
            raise Unreplayable(f"there is no rule for PyTorch's {self.tape.operation}")
        op, given, kwargs, _ = self.forward[node._sequence_nr()]
        varied = [k for k, x in enumerate(given) if isinstance(x, Tensor) and x.is_floating_point()]

        def forward(*inputs: Cells) -> Cells:
            again = list(given)
            for k, cells in zip(varied, inputs, strict=True):
                again[k] = given[k].detach().clone()
                self.twin(again[k])[...] = cells.ids
            return tree_leaves(self._exact(op, tuple(again), kwargs))[0]

        return ops.pull_back(forward, [self.read(given[k]) for k in varied], self.read(args[0]))


@contextmanager
def _exits_watched(follower: Follower) -> Iterator[None]:
    """The ways into and out of a tensor that no dispatch sees."""
    tape = follower.tape

    def followed(usual: Callable, instead: Callable) -> Callable:
        def method(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
            inside = places.is_inside(sys._getframe(1).f_code.co_filename)
            if inside or not tensor.is_floating_point():
                return usual(tensor, *args, **kwargs)
            tape.begin(Operation(usual.__name__, places.here()))
            return instead(tensor)

        return method

    def refuse(tensor: Tensor) -> None:
        raise Unreplayable(f"{tape.operation} leaves PyTorch")

    def detach(tensor: Tensor, usual: Callable = Tensor.detach) -> Tensor:
        try:
            cells = follower.read(tensor)
        except (NotImplementedError, RuntimeError):  # inside torch.func it has no storage
            return usual(tensor)
        if (stopped := cells.stopped()) is cells:
            return usual(tensor)
        copy = usual(tensor).clone()
        follower.twin(copy)[...] = stopped.ids
        return copy

    def left(tensor: Tensor) -> Any:
        tape.begin(Operation("item", places.here()))
        cells = follower.read(tensor)
        return wrap(cells.stopped() if isinstance(cells, Cells) else cells)

    def as_float(tensor: Tensor) -> float:
        return float(left(tensor.reshape(())))

    def enter(usual: Callable, value: Any, *args: Any, **kwargs: Any) -> Tensor:
        if isinstance(value, list | tuple):  # of tensors: autodiff loses sight of them here
            value = tree_map_only(Tensor, left, value)
        if not is_traced(value):
            return usual(value, *args, **kwargs)
        cells, tracked = unwrap(value), kwargs.pop("requires_grad", False)
        tensor = usual(np.array(cells.floats(), current.dtype), *args, **kwargs)
        if tensor.is_floating_point():
            follower.twin(tensor)[...] = cells.ids
        return tensor.requires_grad_(tracked)

    replacements = {
        "numpy": lambda tensor: traced(left(tensor)),
        "item": lambda tensor: left(tensor.reshape(())),
        "tolist": lambda tensor: traced(left(tensor)).tolist(),
        "__float__": as_float,
        "detach": detach,
        **dict.fromkeys(["data_ptr", "__array__", "__dlpack__"], refuse),
    }
    with ExitStack() as stack:
        for name, instead in replacements.items():
            stack.enter_context(patched(Tensor, name, followed(getattr(Tensor, name), instead)))
        for name in ("from_numpy", "as_tensor", "tensor"):
            stack.enter_context(patched(torch, name, stand_in(getattr(torch, name), enter)))
        stack.enter_context(patched(Tensor, "__repr__", lambda *_, **__: "tensor(…)"))
        yield


def has_own_backward(tensor: Tensor) -> bool:
    waiting, seen = [tensor.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in seen)


def follow(tape: Tape, call: Callable, tensors: list, cells: list) -> list:
    """`cells` has those of each float tensor, and None for anything else."""
    follower = Follower(tape)
    for k, known in enumerate(cells):
        if known is not None and isinstance(tensors[k], Tensor):
            follower.twin(tensors[k])[...] = known.ids
        elif known is not None:  # it makes its own tensors
            tensors[k] = wrap(known)
    # Fused attention and recurrent kernels have twins made of simple operations.
    unfused = sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(False, None, None, None)
    with unfused[0], unfused[1], _exits_watched(follower), follower:
        results = call(tensors)
    return [follower.read(x) if isinstance(x, Tensor) else x for x in results]
