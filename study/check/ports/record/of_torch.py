"""A PyTorch function or module, run on copies of its weights."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from study.check.frameworks import Library
from study.check.frameworks.in_torch.widening import tensors_in, widened
from study.check.ports.record.journal import Changes, Journal, Key, Output, Source, in_float64
from study.check.ports.record.side import Cotangents, Side, returned_arrays
from study.check.ports.record.sites import Site
from study.check.ports.record.torch_steps import Intentions, TorchRun, as_tensor, unwatched
from study.check.running.state import lent
from study.check.running.trees import to_array
from study.errors import BadInput

_COPYING = {"__get__", "detach", "to", "float", "double", "clone", "cpu", "t", "permute"}


class TorchSide(Side):
    library = Library.TORCH

    def __init__(self, *side: Any, takes_numpy: bool = False) -> None:
        super().__init__(*side)
        self.takes_numpy = takes_numpy  # it makes its own tensors of its arguments
        found = [(name, x) for name, x in self.around.tensors.values() if _is_dense_float(x)]
        self._names, self._tensors = [name for name, _ in found], [x for _, x in found]
        self._originals = [x.detach() for x in self._tensors]  # untouched while those are lent
        self._sources = {source.key: source for source in self.inputs.values()}

    def run_as_written(self) -> list[Output]:
        """Where the code won't take the inputs as they are, they get its weights' precision."""
        given = set(map(id, self.given))
        weights = [tensor for tensor in self._tensors if id(tensor) not in given]
        if device := next((tensor.device for tensor in weights if not tensor.is_cpu), None):
            raise BadInput(f"Programs are compared on the CPU, and one has weights on {device}.")
        try:
            return self._run_in(None)
        except RuntimeError:
            dtypes = Counter([*(tensor.dtype for tensor in weights), torch.float32])
        return self._run_in(dtypes.most_common(1)[0][0])

    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        if cotangents is None:
            return self._record(changes, None, track_all=False)
        try:
            return self._record(changes, cotangents, track_all=True)
        except RuntimeError:  # it does what a tensor with a gradient may not, such as `w -= step`
            return self._record(changes, cotangents, track_all=False)

    def _run_in(self, dtype: torch.dtype | None) -> list[Output]:
        arrays = {k: self._argument(k, source.array, dtype) for k, source in self.inputs.items()}
        with self.leaving_no_trace(), self._lending(wide=False):
            return self.copied(self.call(arrays))

    def _record(self, changes: Changes, cotangents: Cotangents | None, track_all: bool) -> Journal:
        journal = Journal(changes)
        run = TorchRun(journal, self._source, self.around.layers)
        with self.leaving_no_trace(), torch.inference_mode(False), self._lending(wide=True):
            arrays = {k: self._argument(k, in_float64(x.array)) for k, x in self.inputs.items()}
            tensors = {("input", k): x for k, x in arrays.items() if isinstance(x, Tensor)}
            tensors |= {("held", k): x for k, x in enumerate(self._tensors)}
            run.keys = {id(tensor): key for key, tensor in tensors.items()}
            for x in tensors.values() if track_all else ():
                if x.is_floating_point() and x.is_leaf and id(x) not in self.around.buffers:
                    x.requires_grad_()
            with torch.enable_grad(), widened(run):
                if track_all and not self.takes_numpy:  # so that the code may write to them
                    arrays = {k: tensor.clone() for k, tensor in arrays.items()}
                with Intentions(run):
                    returned = returned_arrays(self.call(arrays))
                outputs = [output for _, output in returned]
                journal.outputs = [run.returned(*each) for each in returned]
                journal.carry_gradient = [getattr(x, "requires_grad", False) for x in outputs]
                for k in (k for k, array in arrays.items() if id(array) in run.copied):
                    tensors.pop(("input", k), None)
                if cotangents is not None:
                    _go_back(run, outputs, cotangents, tensors)
        return journal

    def _argument(self, k: int, array: np.ndarray, dtype: torch.dtype | None = None) -> Any:
        if self.takes_numpy:
            return array.copy()
        given, tensor = self.given[k], as_tensor(array)
        if tensor.is_floating_point() and dtype:
            tensor = tensor.to(dtype)
        elif tensor.dtype == torch.int32 and not isinstance(given, Tensor):
            tensor = tensor.long()  # JAX's whole numbers are too short for PyTorch's indices
        return tensor.requires_grad_(getattr(given, "requires_grad", False))

    def _source(self, key: Key) -> Source:
        if key not in self._sources:
            tensor = self._originals[key[1]]
            # `numpy()` would share its memory too, but forbid the user ever to resize it.
            array = to_array(tensor) if tensor.dtype == torch.bfloat16 else np.from_dlpack(tensor)
            self._sources[key] = Source(key, array, self._names[key[1]])
        return self._sources[key]

    @contextmanager
    def _lending(self, wide: bool) -> Iterator[None]:
        """The code works on copies of the weights and of their gradients, as it may train them."""
        copies = [x.to(torch.float64 if wide else x.dtype, copy=True) for x in self._originals]
        gradients = [(x, x.grad) for x in self._tensors if x.is_leaf and x.grad is not None]
        try:
            with lent(self._tensors, copies):
                for tensor, gradient in gradients:
                    tensor.grad = gradient.to(tensor.dtype, copy=True)
                yield
        finally:
            for tensor, gradient in gradients:
                tensor.grad = gradient


class Noticing(TorchFunctionMode):
    """Sees whether PyTorch works out any tensor from another, beyond handing weights over."""

    has_worked = False

    def call(self, function: Callable, *args: Any) -> Any:
        with self:
            return function(*args)

    def __torch_function__(
        self, func: Any, _types: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        is_work = getattr(func, "__name__", "") not in _COPYING and bool(tensors_in(args))
        self.has_worked |= is_work and isinstance(result, Tensor)
        return result


def _go_back(
    run: TorchRun, outputs: list, cotangents: Cotangents, tensors: dict[Key, Tensor]
) -> None:
    """Sends the cotangents back, and notes the gradient by each source that was used."""
    journal = run.journal
    by = {key: x for key, x in tensors.items() if x.requires_grad and key in journal.sources}
    with unwatched():
        seeds = {
            k: as_tensor(x)
            for k, x in enumerate(cotangents)
            if x is not None and journal.carry_gradient[k]
        }
        for k, seed in seeds.items():
            run.start_from(seed, Site(None), ("cotangent", k))
    run.is_going_back = True
    gradients: Sequence[Tensor | None] = [None] * len(by)
    if seeds and by:
        ends = [outputs[k] for k in seeds]
        # A graph that the user built before the call must not be freed.
        gradients = torch.autograd.grad(
            ends, [*by.values()], [*seeds.values()], retain_graph=True, allow_unused=True
        )
    with unwatched():
        for (key, tensor), gradient in zip(by.items(), gradients, strict=True):
            step = None if gradient is None else run.step_of(gradient, Site(None))
            value = np.zeros(tensor.shape) if gradient is None else gradient.numpy(force=True)
            journal.gradients[key] = Output((), value, step)


def _is_dense_float(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.is_floating_point() and not tensor.is_meta
