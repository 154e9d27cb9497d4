"""PyTorch, as the checker and the study run it. Its default precision is left alone."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from study.check.frameworks.framework import Framework, Variant
from study.check.frameworks.in_torch.widening import widened
from study.check.running.loop_limit import eagerly
from study.check.running.trees import is_bfloat16

if TYPE_CHECKING:
    from study.check.exact.tape import Tape
    from study.check.frameworks.autodiff import Autodiff
    from study.check.frameworks.program import Program


def _array(values: np.ndarray, device: str) -> Tensor:
    if not values.flags.writeable or min(values.strides, default=0) < 0:  # no tensor shares these
        values = values.copy()
    if is_bfloat16(values):
        return torch.from_numpy(values.astype(np.float32)).to(device, torch.bfloat16)
    return torch.from_numpy(values).to(device)


def _run(program: "Program", values: Sequence[Any], own: bool) -> list:
    with program.entered(values, own) as given, widened() if program.written_for else nullcontext():
        # A result may be a parameter itself, which is about to get its own values back.
        return [y.detach() if isinstance(y, Tensor) else y for y in program(given)]


def _replay(program: "Program", tape: "Tape", values: Sequence[Any], cells: list) -> list:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    from study.check.frameworks.in_numpy.conversions import conversions_caught
    from study.check.frameworks.in_torch.exits import STAND_INS, exits_watched
    from study.check.frameworks.in_torch.replay import Replaying

    handler = Replaying(tape)
    with program.entered(values) as given, eagerly():
        given = handler.take_in(given, cells)
        # Fused attention and recurrent kernels have twins made of simple operations.
        with (
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.mkldnn.flags(False, None, None, None),
            conversions_caught(program.surroundings.functions, STAND_INS),
            exits_watched(handler),
            handler,
        ):
            results = program(given)
        return [handler.read(y) if isinstance(y, Tensor) else y for y in results]


def _autodiff() -> "Autodiff":
    from study.check.frameworks.in_torch.autodiff import TorchAutodiff

    return TorchAutodiff()


def _wait(result: Tensor) -> None:
    if result.is_cuda:
        torch.cuda.synchronize()


def _recorded(loss: Callable) -> tuple[Callable, Callable]:
    def gradient(w: Tensor, *args: Any) -> Tensor:
        w = w.detach().requires_grad_()
        return torch.autograd.grad(loss(w, *args), w)[0]

    return loss, gradient


def _functional(loss: Callable) -> tuple[Callable, Callable]:
    return loss, torch.func.grad(loss)


def _compiled(loss: Callable) -> tuple[Callable, Callable]:
    return _afresh(loss), _afresh(torch.func.grad(loss))


def _afresh(function: Callable) -> Callable:
    """PyTorch files its programs under a code object: a new one shares nothing, as with jax.jit."""

    def call(*args: Any) -> Tensor:
        return function(*args)

    call.__code__ = call.__code__.replace()
    return torch.compile(call, dynamic=False, fullgraph=True)


TORCH = Framework(
    name="PyTorch",
    array=_array,
    run=_run,
    replay=_replay,
    autodiff=_autodiff,
    wait=_wait,
    variants=(
        Variant("autograd.grad", "torch.autograd.grad(loss(w, X, y), w)", _recorded),
        Variant("func.grad", "torch.func.grad(loss)", _functional, slow_to_start=True),
        Variant("compile", "torch.compile(torch.func.grad(loss))", _compiled, needs_compiler=True),
    ),
)
