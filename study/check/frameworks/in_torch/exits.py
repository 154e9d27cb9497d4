"""The ways into and out of a tensor that no dispatch sees, such as `.numpy()` and `.item()`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import Tensor

from study.check.exact.cells import Cells
from study.check.frameworks.in_numpy.replay import (
    current,
    dtype_of,
    is_traced,
    traced,
    unwrap,
    wrap,
)
from study.check.frameworks.in_torch.replay import Replaying
from study.check.frameworks.in_torch.storage import is_inexact
from study.check.running import source_lines
from study.check.running.source_lines import Operation
from study.check.running.trees import leaves, rebuilt
from study.errors import Unreplayable


class _Method:
    """Takes the place of a method of tensors. Other threads, and PyTorch itself, get the usual."""

    def __init__(self, name: str, instead: Callable[[Tensor], Any]) -> None:
        self.own, self.instead = vars(Tensor).get(name), instead
        self.usual = getattr(Tensor, name)

    def __get__(self, tensor: Tensor | None, owner: type) -> Callable:
        is_followed = tensor is not None and current.tape is not None and is_inexact(tensor)
        if is_followed and not source_lines.is_inside(sys._getframe(1).f_code.co_filename):
            return lambda *_, **__: self.instead(tensor)  # type: ignore[arg-type]
        return self.usual.__get__(tensor, owner)


def _handler() -> Replaying:
    if not isinstance(current.handler, Replaying):
        raise Unreplayable("it mixes PyTorch with another framework")
    return current.handler


def _taken_out(tensor: Tensor) -> Any:
    """Its entries as NumPy's front end follows them. Autodiff loses sight of them here."""
    handler = _handler()
    handler.tape.begin(Operation("item", source_lines.here()))
    cells = handler.read(tensor)
    return wrap(cells.stopped() if isinstance(cells, Cells) else cells)


def _refuse(_: Tensor) -> None:
    raise Unreplayable(f"{Operation('data_ptr', source_lines.here())} leaves PyTorch")


def _put_in(usual: Callable, value: Any, *args: Any, **kwargs: Any) -> Tensor:
    if isinstance(value, list | tuple):
        parts = (_taken_out(x) if isinstance(x, Tensor) else x for _, x in leaves(value))
        value = rebuilt(value, parts)
    if not is_traced(value):
        return usual(value, *args, **kwargs)
    cells, tracked = unwrap(value), kwargs.pop("requires_grad", False)
    tensor = usual(np.array(cells.floats(), dtype_of(cells)), *args, **kwargs)
    if is_inexact(tensor):
        _handler().write(tensor, cells)
    return tensor.requires_grad_(tracked)


STAND_INS = {"torch": dict.fromkeys(["from_numpy", "as_tensor", "tensor"], _put_in)}

_METHODS = {
    name: _Method(name, instead)
    for name, instead in {
        "numpy": lambda tensor: traced(_taken_out(tensor)),
        "item": lambda tensor: _taken_out(tensor.reshape(())),
        "tolist": lambda tensor: traced(_taken_out(tensor)).tolist(),
        "__float__": lambda tensor: float(_taken_out(tensor.reshape(()))),
        **dict.fromkeys(["__complex__", "data_ptr", "__array__", "__dlpack__"], _refuse),
    }.items()
}


@contextmanager
def exits_watched(handler: Replaying) -> Iterator[None]:
    current.handler = handler
    try:
        for name, method in _METHODS.items():
            setattr(Tensor, name, method)
        yield
    finally:
        current.handler = None
        for name, method in _METHODS.items():
            if method.own is None:
                delattr(Tensor, name)
            else:
                setattr(Tensor, name, method.own)
