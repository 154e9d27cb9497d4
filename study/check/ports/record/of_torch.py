"""A PyTorch function or module, run on copies of its weights."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from study.check.frameworks import Library
from study.check.frameworks.in_torch.interceptor import Calls, tensors_in
from study.check.frameworks.in_torch.widening import widened
from study.check.ports.record.journal import (
    Changes,
    Journal,
    Key,
    Output,
    Source,
    State,
    in_float64,
)
from study.check.ports.record.side import Cotangents, Side, returned_arrays
from study.check.ports.record.sites import Site
from study.check.ports.record.torch_steps import TorchRun, as_tensor, note_call, unwatched
from study.check.running.caller import call_users_code
from study.check.running.state import lent
from study.check.running.trees import to_array
from study.errors import BadInput, CallFailed

_COPYING = {"__get__", "detach", "to", "float", "double", "clone", "cpu", "t", "permute"}


class TorchSide(Side):
    library = Library.TORCH

    def __init__(self, *side: Any, takes_numpy: bool = False) -> None:
        super().__init__(*side)
        self.takes_numpy = takes_numpy  # it makes its own tensors of its arguments
        found = [(name, x) for name, x in self.around.tensors.values() if _is_dense_float(x)]
        self._names, self._tensors = [name for name, _ in found], [x for _, x in found]
        self._originals = [x.detach() for x in self._tensors]  # untouched while those are lent
        self._trains = [
            x.requires_grad if isinstance(x, Parameter) else None for x in self._tensors
        ]
        self._dtype: torch.dtype | None = None  # that the inputs had to be cast to
        self._tracks_all, self._reenters = True, False
        self._sources = {source.key: source for source in self.inputs.values()}

    def run_as_written(self) -> list[Output]:
        """Where the code won't take the inputs as they are, they get its weights' precision."""
        given = set(map(id, self.given))
        weights = [tensor for tensor in self._tensors if id(tensor) not in given]
        if device := next((tensor.device for tensor in weights if not tensor.is_cpu), None):
            raise BadInput(f"Programs are compared on the CPU, and one has weights on {device}.")
        try:
            return self._run_in(None)
        except CallFailed:
            dtypes = Counter([*(tensor.dtype for tensor in weights), torch.float32])
        return self._run_in(dtypes.most_common(1)[0][0])

    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        self.around.release(self._tensors)  # from here on it is known to work on copies of ours
        if cotangents is not None and self._tracks_all:
            try:
                return self._record(changes, cotangents, track_all=True)
            except (CallFailed, RuntimeError):  # it does what a tracked tensor may not: `w -= step`
                self._tracks_all = False
        return self._record(changes, cotangents, track_all=False)

    def gradients_as_written(self, cotangents: Cotangents) -> dict[Key, np.ndarray]:
        with self.leaving_no_trace(), torch.inference_mode(False), self._lending(wide=False):
            arrays = {k: self._argument(k, x.array, self._dtype) for k, x in self.inputs.items()}
            tensors = self._leaves(arrays, self._tracks_all)
            with torch.enable_grad():
                outputs = [x for _, x in returned_arrays(self.call(self._writable(arrays)))]
                seeds = {k: x.to(outputs[k].dtype) for k, x in _seeds(outputs, cotangents).items()}
                found = self._gradients(outputs, seeds, tensors)
            return {key: to_array(x, copy=False) for key, x in found.items() if x is not None}

    def _run_in(self, dtype: torch.dtype | None) -> list[Output]:
        self._dtype = dtype
        arrays = {k: self._argument(k, source.array, dtype) for k, source in self.inputs.items()}
        with self.leaving_no_trace(), self._lending(wide=False):
            return self.copied(self.call(arrays))

    def _record(self, changes: Changes, cotangents: Cotangents | None, track_all: bool) -> Journal:
        journal = Journal(changes)
        run = TorchRun(journal, self._source, self.around.layers)
        with self.leaving_no_trace(), torch.inference_mode(False), self._lending(wide=True):
            arrays = {k: self._argument(k, in_float64(x.array)) for k, x in self.inputs.items()}
            tensors = self._leaves(arrays, track_all)
            run.keys = {id(tensor): key for key, tensor in tensors.items()}
            with torch.enable_grad(), widened(run):
                arrays = self._writable(arrays) if track_all else arrays
                with Calls(partial(note_call, run)):
                    returned = returned_arrays(self.call(arrays))
                outputs = [output for _, output in returned]
                journal.outputs = [run.returned(*each) for each in returned]
                journal.carry_gradient = [getattr(x, "requires_grad", False) for x in outputs]
                for k in (k for k, array in arrays.items() if id(array) in run.copied):
                    tensors.pop(("input", k), None)
                if cotangents is None:
                    journal.state = list(self._state(run, tensors))
                else:
                    self._go_back(run, outputs, cotangents, tensors)
        if (
            run.reenters
        ):  # what trains inside such a checkpoint depends on what is tracked before it
            self._tracks_all, self._reenters = False, True
        return journal

    def _leaves(self, arrays: dict[int, Any], track_all: bool) -> dict[Key, Tensor]:
        """The inputs and the held tensors by their keys, and if asked for, all tracked."""
        tensors = {("input", k): x for k, x in arrays.items() if isinstance(x, Tensor)}
        tensors |= {("held", k): x for k, x in enumerate(self._tensors)}
        for x in tensors.values() if track_all else ():
            if x.is_floating_point() and x.is_leaf and id(x) not in self.around.buffers:
                x.requires_grad_()
        return tensors

    def _writable(self, arrays: dict[int, Any]) -> dict[int, Any]:
        """Copies of the inputs, as the code may not write to a tracked leaf."""
        return arrays if self.takes_numpy else {k: tensor.clone() for k, tensor in arrays.items()}

    def _state(self, run: TorchRun, tensors: dict[Key, Tensor]) -> Iterator[State]:
        """What the call has written in place, left in `.grad`, or stored anew."""
        for key, tensor in tensors.items():
            source, gradient = self._source(key), tensor.grad if tensor.is_leaf else None
            if tensor.is_floating_point() and run.has_written(tensor):
                yield State(source.name, source.array, run.returned((), tensor))
            if gradient is not None and _is_dense_float(gradient) and run.has_written(gradient):
                yield State(f"{source.name}.grad", source.array, run.returned((), gradient))
        with unwatched():
            assigned = self.assigned()
        for name, before, after in assigned:
            if isinstance(after, Tensor) and _is_dense_float(after):
                with unwatched():
                    array = None if before is None else to_array(before)
                yield State(name, array, run.returned((), after))

    def _go_back(
        self, run: TorchRun, outputs: list, cotangents: Cotangents, tensors: dict[Key, Tensor]
    ) -> None:
        """Sends the cotangents back, and notes the gradient by each source that was used."""
        journal = run.journal
        with unwatched():
            seeds = _seeds(outputs, cotangents)
            for k, seed in seeds.items():
                run.start_from(seed, Site(None), ("cotangent", k))
        run.is_going_back = True
        used = {key: x for key, x in tensors.items() if key in journal.sources}
        gradients = self._gradients(outputs, seeds, used)
        with unwatched():
            for key, gradient in gradients.items():
                step = None if gradient is None else run.step_of(gradient, Site(None))
                value = torch.zeros_like(used[key]) if gradient is None else gradient
                journal.gradients[key] = Output((), value.numpy(force=True), step)

    def _gradients(
        self, outputs: list, seeds: dict[int, Tensor], tensors: dict[Key, Tensor]
    ) -> dict[Key, Tensor | None]:
        """The gradient by each tracked tensor. A graph from before the call is not freed."""
        by = {key: x for key, x in tensors.items() if x.requires_grad}
        ends, sent = [outputs[k] for k in seeds], [*seeds.values()]
        if not (ends and by):
            return dict.fromkeys(by)
        if not self._reenters:
            found = call_users_code(
                torch.autograd.grad, ends, [*by.values()], sent, True, allow_unused=True
            )
            return dict(zip(by, found, strict=True))
        leaves = {key: x for key, x in by.items() if x.is_leaf}
        for tensor in leaves.values():
            tensor.grad = None
        # A reentrant checkpoint gives its gradients only in `.grad`.
        call_users_code(torch.autograd.backward, ends, sent, retain_graph=True)
        return {key: tensor.grad for key, tensor in leaves.items()}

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
            self._sources[key] = Source(key, array, self._names[key[1]], self._trains[key[1]])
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


def works_in_torch(side: Side) -> bool:
    """Whether PyTorch works out any tensor from another in its run, beyond handing weights over."""
    worked = []

    def notice(func: Callable, args: tuple, kwargs: dict) -> Any:
        result = func(*args, **kwargs)
        is_work = getattr(func, "__name__", "") not in _COPYING and bool(tensors_in(args))
        worked.append(is_work and isinstance(result, Tensor))
        return result

    def watched(*args: Any) -> Any:
        with Calls(notice):
            return side.function(*args)

    twin = copy(side)
    twin.function = watched
    twin.run_as_written()
    return any(worked)


def _seeds(outputs: list, cotangents: Cotangents) -> dict[int, Tensor]:
    """The cotangents of those outputs that carry a gradient, by their places."""
    tracked = (k for k, output in enumerate(outputs) if getattr(output, "requires_grad", False))
    return {k: as_tensor(sent) for k in tracked if (sent := cotangents[k]) is not None}


def _is_dense_float(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.is_floating_point() and not tensor.is_meta
