"""PyTorch code in float64, whatever precision it was written for."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from study.errors import CannotWiden

WIDER = {
    torch.float32: torch.float64,
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.complex64: torch.complex128,
}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Widening(TorchDispatchMode):
    """Gives every kernel float64 where it would have had a narrower float.

    What is made under the mode is wide from the start. A narrow tensor from before stays narrow,
    as do its views, and is widened each time it is read. Once the code writes to one, its storage
    gets a wide twin, so that what is read back has not been rounded.
    """

    def __init__(self) -> None:
        super().__init__()
        self._twins: dict[int, tuple[torch.UntypedStorage, Tensor]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(self, op: Any, _types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _COMPOSITE):
            with self:  # only in inference mode does such an operation arrive whole
                return op._op_dk(_COMPOSITE, *args, **kwargs)
        return self.widely(op, args, kwargs)

    def widely(self, op: Any, args: tuple, kwargs: dict) -> Any:
        """Run one operation. A subclass that watches the run overrides this."""
        if is_view(op):
            return _view(op, args, kwargs)
        if torch.Tag.nondeterministic_seeded in op.tags and not tensors_in(args):
            return self.wide(op(*args, **kwargs))  # in float64 a seed would give other numbers
        narrow = [x for x in written_by(op, args, kwargs) if x.dtype in WIDER]
        for tensor in narrow:
            self._make_twin(tensor)
        wide_args = self.wide(args)
        wide_kwargs = {name: self.wide(value) for name, value in kwargs.items()}
        result = run_kernel(op, wide_args, wide_kwargs)
        for tensor in narrow:
            tensor.copy_(self.wide(tensor))
        if narrow:
            return result  # PyTorch hands the caller the tensor that it gave, not this one
        if isinstance(result, Tensor) and result.dtype in WIDER:
            return _without_default_dtype(op, wide_args, wide_kwargs, result)
        return result

    def wide(self, value: Any) -> Any:
        """A tensor, a dtype or a sequence of them in float64. Anything else is left as it is."""
        if isinstance(value, Tensor):
            if value.dtype not in WIDER:
                return value
            if self._twins and (found := self._twins.get(value.untyped_storage()._cdata)):
                return found[1].as_strided(value.shape, value.stride(), value.storage_offset())
            return value.to(WIDER[value.dtype])
        if isinstance(value, torch.dtype):
            return WIDER.get(value, value)
        if isinstance(value, list | tuple):
            return type(value)([self.wide(each) for each in value])
        return value

    def _make_twin(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        if storage._cdata not in self._twins:
            whole = tensor.as_strided([storage.nbytes() // tensor.element_size()], [1], 0)
            self._twins[storage._cdata] = storage, whole.to(WIDER[tensor.dtype])


@contextmanager
def widened(mode: Widening | None = None) -> Iterator[None]:
    """Run PyTorch in float64, forward and backward, eagerly and without autocast.

    The leaves that gradients are wanted by must be float64 already.
    """
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # or it would give up on compiled functions for good
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        stack.enter_context(mode or Widening())
        yield


def run_kernel(op: Any, args: tuple, kwargs: dict) -> Any:
    """Inside a mode PyTorch ignores the bit that conjugates a tensor, which `pinv` relies on."""
    keys, excluding = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with excluding(keys.Conjugate, False), excluding(keys.Negative, False):
        return op(*args, **kwargs)


def is_view(op: Any) -> bool:
    """Whether the operation only gives another look at the memory that it was handed."""
    return op.is_view or torch.Tag.inplace_view in op.tags


def tensors_in(values: Any) -> list[Tensor]:
    """The tensors among an operation's arguments or results."""
    if isinstance(values, list | tuple):
        return [tensor for each in values for tensor in tensors_in(each)]
    return [values] if isinstance(values, Tensor) else []


def by_name(op: Any, args: tuple, kwargs: dict) -> dict[str, Any]:
    """The arguments that an operation was given, under the names in its signature."""
    return {
        each.name: value for each, value in zip(op._schema.arguments, args, strict=False)
    } | kwargs


def written_by(op: Any, args: tuple, kwargs: dict) -> list[Tensor]:
    """The tensors that an operation changes in place."""
    if not op._schema.is_mutable:
        return []
    given = by_name(op, args, kwargs)
    return tensors_in([given.get(each.name) for each in op._schema.arguments if each.is_write])


def _view(op: Any, args: tuple, kwargs: dict) -> Any:
    tensor = args[0]
    if op is torch.ops.aten.view.dtype and tensor.dtype in WIDER.values():
        dtype = WIDER.get(args[1], args[1])
        if dtype.itemsize < 8:
            raise CannotWiden("it reads the bits of a float")
        return op(tensor, dtype)
    is_new = op is torch.ops.aten.lift_fresh.default and tensor.untyped_storage().resizable()
    if is_new and tensor.dtype in WIDER:  # from torch.tensor, and shared with no NumPy array
        return tensor.to(WIDER[tensor.dtype])
    return op(*args, **kwargs)


def _without_default_dtype(op: Any, args: tuple, kwargs: dict, result: Tensor) -> Tensor:
    """Redo what came out narrow by default, such as `torch.ones(3)` or a ratio of integers.

    Setting the default dtype would be simpler, but every other thread would see it.
    """
    wide = WIDER[result.dtype]
    if any(each.name == "dtype" and each.kwarg_only for each in op._schema.arguments):
        return op(*args, **kwargs | {"dtype": wide})
    if torch.Tag.pointwise in op.tags:
        return op(*(x.to(wide) if isinstance(x, Tensor) else x for x in args), **kwargs)
    return result.to(wide)
