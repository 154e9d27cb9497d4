"""All that we use of PyTorch that it doesn't promise to keep. A new release may break it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

_KEYS = torch._C.DispatchKey
ENGINE = "_engine_run_backward"  # the last Python function before autograd's own steps


class DispatchMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds


@contextmanager
def without_modes() -> Iterator[None]:
    """Inside, no interceptor sees our own use of tensors."""
    if not torch._C._len_torch_dispatch_stack():
        yield
        return
    with _disable_current_modes():
        yield


without_functorch = torch._C._DisableFuncTorch


# Operations


@cache
def is_composite(op: Any) -> bool:
    """Whether PyTorch itself writes the operation in terms of others."""
    key = _KEYS.CompositeImplicitAutograd
    return torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)


def run_in_parts(op: Any, args: tuple, kwargs: dict) -> Any:
    """The result of a composite operation, whose parts an interceptor then sees."""
    return op._op_dk(_KEYS.CompositeImplicitAutograd, *args, **kwargs)


def run_kernel(op: Any, args: tuple, kwargs: dict) -> Any:
    """The operation's result. Inside a mode PyTorch would ignore a tensor's conjugate bit."""
    excluding = torch._C._SetExcludeDispatchKeyGuard
    with excluding(_KEYS.Conjugate, False), excluding(_KEYS.Negative, False):
        return op(*args, **kwargs)


def decomposition(op: Any) -> Callable | None:
    """The operation in simpler ones, if PyTorch's compiler has that."""
    return decomposition_table.get(op)


def schema(op: Any) -> Any:
    """Its signature, which has its `arguments` and says if it `is_mutable`."""
    return op._schema


def out_of_place(op: Any, name: str) -> Any:
    """The overload of ATen's operation `name` that matches one in place; None if there is none."""
    return getattr(getattr(torch.ops.aten, name, None), op._overloadname, None)


# Tensors


def address_of(storage: torch.UntypedStorage) -> int:
    """What tells a storage from every other that is alive."""
    return storage._cdata


def is_symbolic_zero(tensor: Tensor) -> bool:
    """Whether it is one of forward mode's zeros, which have no storage."""
    return tensor._is_zerotensor()


def keeping_version(tensor: Tensor) -> Any:
    """A context in which a write to the tensor spoils no graph that the user holds."""
    return torch.autograd._unsafe_preserve_version_counter(tensor)


def with_undefined_cotangent(tensor: Tensor) -> Tensor:
    """The tensor, whose maker will get None in the backward pass, as if it had not been used."""
    undefined: Any = torch._C._functions.UndefinedGrad()
    return undefined(tensor)


# Autograd's graph


def running_node() -> Any:
    """The node whose backward step is running; None in the forward pass."""
    return torch._C._current_autograd_node()


def is_in_custom_forward() -> bool:
    """Whether the `forward` of a `Function` is running."""
    return not torch._C._is_fwd_grad_enabled()


def next_node_number() -> int:
    """The number that this thread's next node will get. They rise."""
    return torch.autograd._get_sequence_nr()


def number_of(node: Any) -> int:
    return node._sequence_nr()


def function_of(node: Any) -> Any:
    """The `Function` whose rule the node runs; None for one of PyTorch's own."""
    return getattr(node, "_forward_cls", None)


def padding_row(node: Any) -> int | None:
    """The `padding_idx` of an embedding's node, which is past the end if it has none."""
    return node._saved_padding_idx if node.name() == "EmbeddingBackward0" else None
