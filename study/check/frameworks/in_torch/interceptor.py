"""The one hook on PyTorch's operations, and the one on the Python calls above them.

A handler of operations subclasses `Interceptor`: there is one each to widen, replay and journal.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

from study.check.frameworks.in_torch import private
from study.check.running.trees import flattened

Kept = TypeVar("Kept")

DETACHING = (Tensor.detach, torch.detach, Tensor.data.__get__)  # type: ignore[attr-defined]
UNFILLED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


class Interceptor(private.DispatchMode):
    """While it is entered, each operation of this thread goes to `handle`, backward ones too."""

    def __torch_dispatch__(self, op: Any, _types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if private.is_composite(op) and not self.takes_whole(op):
            with self:
                return private.run_in_parts(op, args, kwargs or {})
        return self.handle(op, args, kwargs or {})

    def takes_whole(self, op: Any) -> bool:
        """Whether a composite operation, as inference mode lets through, is handled as it is."""
        return False

    def handle(self, op: Any, args: tuple, kwargs: dict) -> Any:
        """The operation's result."""
        raise NotImplementedError


class Calls(TorchFunctionMode):
    """While it is entered, each call of PyTorch's Python interface goes to `handle`.

    That shows what never reaches a kernel, such as a user's `detach`. It also makes PyTorch's
    transformer layers run step by step.
    """

    def __init__(self, handle: Callable[[Callable, tuple, dict], Any]) -> None:
        super().__init__()
        self.handle = handle

    def __torch_function__(self, func: Any, _: Any, args: tuple = (), kwargs: Any = None) -> Any:
        return self.handle(func, args, kwargs or {})


class Shadow(Generic[Kept]):
    """Something of a handler's for each storage, which all its views therefore share."""

    def __init__(self, make: Callable[[Tensor], Kept]) -> None:
        self._make, self._kept = make, dict[int, tuple[StorageWeakRef, Kept]]()

    def of(self, tensor: Tensor) -> Kept:
        """That of the tensor's storage, which is made on first use."""
        storage = tensor.untyped_storage()
        if (address := private.address_of(storage)) not in self._kept:
            self._kept[address] = (
                StorageWeakRef(storage),
                self._make(tensor),
            )  # reserves the address
        return self._kept[address][1]

    def __contains__(self, tensor: Tensor) -> bool:
        return bool(self._kept) and private.address_of(tensor.untyped_storage()) in self._kept


def is_view(op: Any) -> bool:
    """Whether the operation only gives another look at the memory that it was handed."""
    return op.is_view or torch.Tag.inplace_view in op.tags


def tensors_in(values: Any) -> list[Tensor]:
    """The tensors among an operation's arguments or results."""
    return [value for value in flattened(values) if isinstance(value, Tensor)]


def by_name(op: Any, args: tuple, kwargs: dict) -> dict[str, Any]:
    """The arguments that an operation was given, under the names in its signature."""
    names = (each.name for each in private.schema(op).arguments)
    return dict(zip(names, args, strict=False)) | kwargs


def written_by(op: Any, args: tuple, kwargs: dict) -> list[Tensor]:
    """The tensors that an operation changes in place."""
    if not (schema := private.schema(op)).is_mutable:
        return []
    given = by_name(op, args, kwargs)
    return tensors_in([given.get(each.name) for each in schema.arguments if each.is_write])
