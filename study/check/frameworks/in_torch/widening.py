"""PyTorch code in float64, whatever precision it was written for."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.interceptor import (
    Interceptor,
    Shadow,
    is_view,
    tensors_in,
    written_by,
)
from study.check.running.loop_limit import eagerly
from study.check.running.trees import mapped
from study.errors import CannotWiden

WIDER = {
    torch.float32: torch.float64,
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.complex64: torch.complex128,
}


class Widening(Interceptor):
    """The handler that gives every kernel float64 where it would have had a narrower float.

    What is made under the mode is wide from the start. A narrow tensor from before stays narrow,
    as do its views, and is widened each time it is read. Once the code writes to one, its storage
    gets a wide twin, so that what is read back has not been rounded.
    """

    def __init__(self) -> None:
        super().__init__()
        self.twins = Shadow(_whole_storage_widened)

    def handle(self, op: Any, args: tuple, kwargs: dict) -> Any:
        if is_view(op):
            return _view(op, args, kwargs)
        if torch.Tag.nondeterministic_seeded in op.tags and not tensors_in(args):
            return self.wide(op(*args, **kwargs))  # in float64 a seed would give other numbers
        narrow = [x for x in written_by(op, args, kwargs) if x.dtype in WIDER]
        for tensor in narrow:
            self.twins.of(tensor)
        wide_args, wide_kwargs = self.wide((args, kwargs))
        if op is torch.ops.aten.full.default and isinstance(args[1], float):
            wide_kwargs["dtype"] = wide_kwargs.get("dtype") or torch.float64  # it may not fit less
        result = private.run_kernel(op, wide_args, wide_kwargs)
        for tensor in narrow:
            tensor.copy_(self.wide(tensor))
        if narrow:
            return result  # PyTorch hands the caller the tensor that it gave, not this one
        if isinstance(result, Tensor) and result.dtype in WIDER:
            return _without_default_dtype(op, wide_args, wide_kwargs, result)
        return result

    def wide(self, values: Any) -> Any:
        """The same arguments, with each tensor and dtype among them in float64."""
        return mapped(self._wide, values)

    def _wide(self, value: Any) -> Any:
        if isinstance(value, Tensor) and value.dtype in WIDER:
            if value not in self.twins:
                return value.to(WIDER[value.dtype])
            return self.twins.of(value).as_strided(
                value.shape, value.stride(), value.storage_offset()
            )
        return WIDER.get(value, value) if isinstance(value, torch.dtype) else value


def _whole_storage_widened(tensor: Tensor) -> Tensor:
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    return tensor.as_strided([size], [1], 0).to(WIDER[tensor.dtype])


@contextmanager
def widened(mode: Widening | None = None) -> Iterator[None]:
    """Run PyTorch in float64, forward and backward, eagerly and without autocast.

    The leaves that gradients are wanted by must be float64 already.
    """
    with ExitStack() as stack:
        stack.enter_context(eagerly())
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        stack.enter_context(mode or Widening())
        yield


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
    if any(each.name == "dtype" and each.kwarg_only for each in private.schema(op).arguments):
        return op(*args, **kwargs | {"dtype": wide})
    if torch.Tag.pointwise in op.tags:
        return op(*(x.to(wide) if isinstance(x, Tensor) else x for x in args), **kwargs)
    return result.to(wide)
