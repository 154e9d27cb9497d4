"""A PyTorch function or module, watched on its way to the kernels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

from study.check.frameworks import Library
from study.check.ports.record import fused
from study.check.ports.record.journal import (
    Changes,
    Intermediate,
    Journal,
    Key,
    Made,
    Returned,
    Source,
    in_float64,
    is_large_weight,
)
from study.check.ports.record.memory import Block
from study.check.ports.record.side import Cotangents, Side, returned_arrays
from study.check.ports.record.sites import Site, current_site, stack
from study.check.rerun.in_torch import (
    WIDER,
    Widening,
    by_name,
    is_view,
    tensors_in,
    widened,
    written_by,
)
from study.check.state import lent
from study.check.trees import to_array

_REARRANGING = {
    *("view", "_unsafe_view", "_reshape_alias", "t", "transpose", "permute", "expand", "flip"),
    *("squeeze", "unsqueeze", "alias", "detach", "clone", "_to_copy", "copy", "roll", "repeat"),
}
_UNFILLED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_OVERWRITING = {"copy", "fill", "zero", "normal", "uniform"}  # their first argument is not read
_SHAPED_LIKE = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
_EXPORTING = (Tensor.numpy, Tensor.__array__, Tensor.tolist)
_DETACHING = (Tensor.detach, torch.detach, Tensor.data.__get__)  # type: ignore[attr-defined]


class TorchSide(Side):
    library = Library.TORCH

    def __init__(self, *side: Any, takes_numpy: bool = False) -> None:
        super().__init__(*side)
        self.takes_numpy = takes_numpy  # it makes its own tensors of its arguments

    @cached_property
    def tensors(self) -> list[tuple[str, Tensor]]:
        """The dense floats that it can reach, each with a name."""
        found = self.around.tensors.values()
        return [(name, x) for name, x in found if x.is_floating_point() and _is_dense(x)]

    def run_as_written(self) -> list[Returned]:
        """Where its weights won't take the inputs as they are, they get the weights' precision."""
        try:
            return self._run_in(None)
        except RuntimeError:
            if not self.tensors:
                raise
        return self._run_in(Counter(x.dtype for _, x in self.tensors).most_common(1)[0][0])

    def _run_in(self, dtype: torch.dtype | None) -> list[Returned]:
        arrays = {k: self._argument(k, source.array, dtype) for k, source in self.inputs.items()}
        with self.leaving_no_trace(), self._lending(wide=False):
            return self.copied(self.call(arrays))

    def record(self, changes: Changes, cotangents: Cotangents | None = None) -> Journal:
        if cotangents is None:
            return self._record(changes, None, track_all=False)
        try:
            return self._record(changes, cotangents, track_all=True)
        except RuntimeError:  # it does what a tensor with a gradient may not, such as `w -= step`
            return self._record(changes, cotangents, track_all=False)

    def _record(self, changes: Changes, cotangents: Cotangents | None, track_all: bool) -> Journal:
        journal = Journal(changes)
        watcher = _Watcher(journal, self)
        with self.leaving_no_trace(), torch.inference_mode(False), self._lending(wide=True):
            arrays = {k: self._argument(k, in_float64(x.array)) for k, x in self.inputs.items()}
            tracked = {("input", k): x for k, x in arrays.items() if isinstance(x, Tensor)}
            tracked |= {("held", k): x for k, (_, x) in enumerate(self.tensors)}
            watcher.keys = {id(tensor): key for key, tensor in tracked.items()}
            for tensor in tracked.values() if track_all else ():
                if tensor.is_floating_point() and tensor.is_leaf and not self._is_buffer(tensor):
                    tensor.requires_grad_()
            with torch.enable_grad(), widened(watcher):
                with _Intentions(watcher):
                    outputs = returned_arrays(self.call(arrays))
                journal.outputs = [watcher.returned(path, x) for path, x in outputs]
                journal.carry_gradient = [getattr(x, "requires_grad", False) for _, x in outputs]
                if cotangents is not None:
                    watcher.go_back([x for _, x in outputs], cotangents, tracked)
        return journal

    def _argument(self, k: int, array: np.ndarray, dtype: torch.dtype | None = None) -> Any:
        if self.takes_numpy:
            return array.copy()
        given, tensor = self.given[k], _tensor(array)
        if tensor.is_floating_point() and dtype:
            tensor = tensor.to(dtype)
        elif tensor.dtype == torch.int32 and not isinstance(given, Tensor):
            tensor = tensor.long()  # JAX's whole numbers are too short for PyTorch's indices
        return tensor.requires_grad_(getattr(given, "requires_grad", False))

    def _is_buffer(self, tensor: Tensor) -> bool:
        return id(tensor) in self.around.buffers

    @contextmanager
    def _lending(self, wide: bool) -> Iterator[None]:
        """The code works on copies of the weights and of their gradients, as it may train them."""
        tensors = [tensor for _, tensor in self.tensors]
        dtypes = [torch.float64 if wide else tensor.dtype for tensor in tensors]
        copies = [x.detach().to(dtype, copy=True) for x, dtype in zip(tensors, dtypes, strict=True)]
        gradients = [(x, x.grad) for x in tensors if x.is_leaf and x.grad is not None]
        try:
            with lent(tensors, copies):
                for tensor, gradient in gradients:
                    tensor.grad = gradient.to(tensor.dtype, copy=True)
                yield
        finally:
            for tensor, gradient in gradients:
                tensor.grad = gradient

    @cached_property
    def originals(self) -> list[Tensor]:
        """The weights' own memory, which stays as it is while they are lent other values."""
        return [tensor.detach() for _, tensor in self.tensors]


class _Watcher(Widening):
    """Writes each operation into the journal."""

    def __init__(self, journal: Journal, side: TorchSide) -> None:
        super().__init__()
        self.journal, self.side, self.originals = journal, side, side.originals
        self.keys: dict[int, Key] = {}  # of the inputs and the weights, by their ids
        self.exported: list[Intermediate] = []  # steps that went to NumPy, and may come back
        self.is_detaching, self.autocast = False, ""
        self._blocks: dict[int, Block] = {}
        self._forward_sites: dict[int, Site] = {}  # by autograd's number for each operation
        self.copied: set[Key | None] = set()  # inputs that the code took for plain arrays
        self._is_our_backward = False

    def widely(self, op: Any, args: tuple, kwargs: dict) -> Any:
        name, site = op.overloadpacket.__name__.removesuffix("_"), self._site()
        if name == "lift_fresh":
            return self._made_outside(super().widely(op, args, kwargs), site)
        args, kwargs = self._prepared(args), {k: self._prepared(v) for k, v in kwargs.items()}
        given = by_name(op, args, kwargs)
        written = written_by(op, args, kwargs)
        read = tensors_in([value for key, value in given.items() if key != "out"])
        parents = [self.step_of(tensor, site) for tensor in read]
        if name in _SHAPED_LIKE or name in _UNFILLED or (name in _OVERWRITING and written):
            parents = parents[1:]
        is_seeded = torch.Tag.nondeterministic_seeded in op.tags
        before = torch.get_rng_state() if is_seeded else None
        result = super().widely(op, args, kwargs)
        if name == "_local_scalar_dense":
            self.journal.escape(parents[0], result)
        results = written or tensors_in(result)
        draws = before is not None and not torch.equal(before, torch.get_rng_state())
        step = self._step(name, site, op, given, parents)
        step.is_random = draws or given.get("generator") is not None
        step.stops_gradient = self.is_detaching or _is_untracked_use(read, site)
        self.journal.trains |= any(x.requires_grad and x.is_leaf for x in written)
        for tensor in results:
            noted = self._note(step, tensor, is_view(op), is_new=not written)
            if noted is not tensor and isinstance(result, Tensor):
                return noted
        self._note_inner_work(name, site, given, parents, results)
        return result

    def _step(self, name: str, site: Site, op: Any, given: dict, parents: list) -> Intermediate:
        settings = {each.name: each.default_value for each in op._schema.arguments} | given
        settings = {key: value for key, value in settings.items() if not tensors_in(value)}
        numeric = [x.name for x in op._schema.arguments if str(x.type) in ("Tensor", "number")]
        numbers = [
            value
            for key, value in given.items()
            if type(value) is float or (type(value) is int and key in numeric)
        ]
        if site.is_within("Adam", "RMSprop"):
            settings |= _optimisers_settings()
        dtype = given.get("dtype") if name == "_to_copy" else None
        cast = str(dtype).removeprefix("torch.") if dtype in WIDER else ""
        made = Made.REARRANGED if name in _REARRANGING else Made.COMPUTED
        return Intermediate(
            name, site, made, tuple(parents), tuple(numbers), settings, cast=cast or self.autocast
        )

    def _note(self, like: Intermediate, tensor: Tensor, is_alias: bool, is_new: bool) -> Tensor:
        """Notes one result of an operation, and returns the tensor to go on with."""
        step = Intermediate(
            *(like.operation, like.site, like.made, like.parents, like.numbers, like.settings),
            *(like.is_random, like.stops_gradient, like.cast),
        )
        if step.made is Made.REARRANGED and not tensor.is_floating_point():
            step.made = Made.REARRANGED if is_alias else Made.COMPUTED
        step.shape = tuple(tensor.shape)
        is_skipped = step.operation in _UNFILLED or (is_alias and is_large_weight(step))
        changed = self.journal.note(step, None if is_skipped else self._array(tensor))
        if changed is not None and is_alias:
            tensor, is_alias = _tensor(changed), False
        elif changed is not None:
            self.wide(tensor).copy_(_tensor(changed))
        if is_alias:
            self._block(tensor).look(_view(tensor), step)
        else:
            whole = tensor.numel() * tensor.element_size() >= tensor.untyped_storage().nbytes()
            self._block(tensor).write(_view(tensor), step, whole or is_new)
        return tensor

    def _note_inner_work(
        self, name: str, site: Site, given: dict, parents: list, results: list[Tensor]
    ) -> None:
        """What a fused kernel works out on its way, or changes without saying so."""
        wide = (
            {key: self.wide(value) for key, value in given.items()} if name in fused.INNER else {}
        )
        for landmark in fused.INNER[name](results[0], **wide) if wide else ():
            self.journal.note(
                Intermediate(name, site, Made.LANDMARK, tuple(parents)), self._array(landmark)
            )
        for statistic in ("running_mean", "running_var") if given.get("training") else ():
            if (tensor := given.get(statistic)) is not None and "backward" not in name:
                makers = parents[0], self.step_of(tensor, site)
                step = Intermediate(statistic, site, Made.COMPUTED, makers, (given["momentum"],))
                self._note(step, tensor, is_alias=False, is_new=False)

    def step_of(self, tensor: Tensor, site: Site) -> Intermediate:
        """The step that made what a tensor holds now."""
        block, view = self._block(tensor), _view(tensor)
        makers, is_current = block.makers(view)
        if is_current:
            return makers[0]
        if not makers:
            return self._start_from(tensor, site)
        step = Intermediate("view", site, Made.COMPUTED, tuple(makers))
        self.journal.note(step, self._array(tensor))
        block.look(view, step)
        return step

    def _start_from(self, tensor: Tensor, site: Site, key: Key | None = None) -> Intermediate:
        key = key or self.keys.get(id(tensor))
        is_ours = key is not None
        if key is None or key[0] == "cotangent":
            key = key or ("found", len(self.journal.sources))
            source = Source(key, to_array(tensor))
        elif key[0] == "input":
            source = self.side.inputs[key[1]]
        else:
            original, name = self.originals[key[1]], self.side.tensors[key[1]][0]
            source = self.side.held(key, lambda: _shared_array(original), name)
        made = Made.HELD if key[0] in ("held", "found") else Made.INPUT
        changed = self.journal.start_from(source, made, site)
        if changed is not None and (is_ours or tensor.dtype in WIDER):
            if tensor.dtype in WIDER:
                self._make_twin(tensor)
            self.wide(tensor).copy_(_tensor(changed))
        self._block(tensor).write(_view(tensor), self.journal.sources[key], whole=False)
        return self.journal.sources[key]

    def _made_outside(self, tensor: Tensor, site: Site) -> Tensor:
        """As by `torch.tensor`: a constant, or else what NumPy made of our own steps."""
        if tensor.ndim and not self.exported:
            return tensor  # it will be met as a held array when it is used
        if tensor.ndim == 0 and tensor.dtype == torch.float64:
            tensor = torch.full_like(tensor, self.journal.number(tensor.item()))
        made = Made.UNSEEN if tensor.ndim else Made.COMPUTED
        parents, numbers = (
            (tuple(self.exported), ()) if tensor.ndim else ((), (abs(tensor.item()),))
        )
        step = Intermediate("tensor", site, made, parents, numbers)
        return self._note(step, tensor, is_alias=False, is_new=True)

    def _prepared(self, value: Any) -> Any:
        if type(value) is float:
            return self.journal.number(value)
        return tuple(map(self._prepared, value)) if type(value) is tuple else value

    def returned(self, path: tuple, output: Any) -> Returned:
        if not isinstance(output, Tensor):
            step = Intermediate("return", Site(None), Made.UNSEEN, tuple(self.exported))
            if not isinstance(output, np.ndarray):
                step = Intermediate("return", Site(None), Made.REARRANGED, numbers=(output.real,))
            self.journal.note(step, np.array(output))
            self._see_through(step)
            return Returned(path, np.array(output), step)
        with _disabled(), torch.no_grad():
            return Returned(path, self._array(output), self.step_of(output, Site(None)))

    def _see_through(self, step: Intermediate) -> None:
        """An array that comes back from NumPy with the numbers that it left with is that step."""
        same = [parent for parent in step.parents if parent.fingerprint == step.fingerprint]
        if same:
            step.made, step.parents, step.site = Made.REARRANGED, (same[-1],), same[-1].site

    def go_back(self, outputs: list, cotangents: Cotangents, tracked: dict[Key, Tensor]) -> None:
        """Sends the cotangents back, and notes the gradient by each source that was used."""
        carrying = zip(outputs, cotangents, self.journal.carry_gradient, strict=True)
        sent = {
            k: (x, c) for k, (x, c, carries) in enumerate(carrying) if carries and c is not None
        }
        by = {k: x for k, x in tracked.items() if x.requires_grad and k in self.journal.sources}
        by = {key: tensor for key, tensor in by.items() if key not in self.copied}
        with _disabled(), torch.no_grad():
            seeds = [_tensor(cotangent) for _, cotangent in sent.values()]
            for k, seed in zip(sent, seeds, strict=True):
                self._start_from(seed, Site(None), ("cotangent", k))
        self._is_our_backward = True
        gradients: Sequence[Tensor | None] = [None] * len(by)
        if sent and by:
            ends = [output for output, _ in sent.values()]
            gradients = torch.autograd.grad(
                ends, list(by.values()), seeds, retain_graph=True, allow_unused=True
            )
        with _disabled():
            for (key, tensor), gradient in zip(by.items(), gradients, strict=True):
                if gradient is None:
                    self.journal.gradients[key] = Returned((), np.zeros(tensor.shape), None)
                else:
                    step = self.step_of(gradient, Site(None))
                    self.journal.gradients[key] = Returned(
                        (), gradient.to_dense().numpy(force=True), step
                    )

    def _site(self) -> Site:
        """A step of the backward pass belongs to the line of its forward step."""
        node = torch._C._current_autograd_node()
        if node is None:
            site = current_site()
            self._forward_sites.setdefault(torch.autograd._get_sequence_nr() - 1, site)
            return site
        self.journal.trains |= not (self._is_our_backward or torch.is_grad_enabled())
        is_custom = isinstance(node, torch.autograd.function.BackwardCFunction)
        if is_custom and (site := current_site()).place:
            return site
        return self._forward_sites.get(node._sequence_nr()) or current_site()

    def _block(self, tensor: Tensor) -> Block:
        storage = tensor.untyped_storage()
        if storage._cdata not in self._blocks:  # the weak reference reserves that address
            self._blocks[storage._cdata] = Block(StorageWeakRef(storage))
        return self._blocks[storage._cdata]

    def _array(self, tensor: Tensor) -> np.ndarray:
        return self.wide(tensor).detach().clone().numpy(force=True)


class _Intentions(TorchFunctionMode):
    """Sees what never reaches the kernels: a user's `detach`, a way out to NumPy, and autocast.

    While any such mode is on, PyTorch's transformer layers also run step by step.
    """

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__()
        self.watcher = watcher

    def __torch_function__(
        self, func: Any, _types: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        watcher, kwargs = self.watcher, kwargs or {}
        is_cast = torch.is_autocast_enabled("cpu")
        watcher.autocast = str(torch.get_autocast_dtype("cpu"))[len("torch.") :] * is_cast
        if func in (torch.tensor, *_EXPORTING) and args:
            watcher.copied.add(watcher.keys.get(id(args[0])))
        if func in _EXPORTING:
            with _disabled(), torch.no_grad():
                if (step := watcher.step_of(args[0], current_site())).made is not Made.HELD:
                    watcher.exported.append(step)
                return func(watcher.wide(args[0]).detach(), *args[1:], **kwargs)
        watcher.is_detaching = func in _DETACHING and args[0].requires_grad
        try:
            if watcher.is_detaching and current_site().place in watcher.journal.changes.lifted:
                watcher.is_detaching = False
                return args[0]
            return func(*args, **kwargs)
        finally:
            watcher.is_detaching = False


class Noticing(TorchFunctionMode):
    """Adds to a list when PyTorch works out a tensor of floats from another."""

    def __init__(self, used: list) -> None:
        super().__init__()
        self.used = used

    def __torch_function__(
        self, func: Any, _types: Any, args: tuple = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        is_copy = getattr(func, "__name__", "") in (
            "detach",
            "__get__",
            "to",
            "double",
            "clone",
            "cpu",
            "t",
            "permute",
        )
        if isinstance(result, Tensor) and tensors_in(args) and not is_copy:
            self.used[:] = [func]
        return result


_disabled = torch.utils._python_dispatch._disable_current_modes


def _is_untracked_use(read: list[Tensor], site: Site) -> bool:
    """Whether `no_grad` hides a use of a tracked tensor. A custom function's own steps aren't."""
    is_forward = torch._C._current_autograd_node() is None and not torch.is_grad_enabled()
    if not (is_forward and any(tensor.requires_grad for tensor in read)):
        return False
    return all(frame.f_code.co_qualname != "Function.apply" for frame in stack())


def _optimisers_settings() -> dict[str, Any]:
    """They reach the kernels only mixed with the rate, so they are read from the running call."""
    wanted = ("weight_decay", "decoupled_weight_decay", "alpha")
    for frame in islice(stack(), 20):
        if frame.f_code.co_name.startswith(("_single_tensor_", "_multi_tensor_")):
            return {f"optimiser's {k}": frame.f_locals.get(k) for k in wanted}
    return {}


def _view(tensor: Tensor) -> tuple:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (
        tensor.is_meta or torch.nn.parameter.is_lazy(tensor)
    )


def _tensor(array: np.ndarray) -> Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.astype(np.float32)).bfloat16()
    return torch.from_numpy(np.array(array, order="C"))


def _shared_array(tensor: Tensor) -> np.ndarray:
    """Without a copy where that can be. `numpy()` would forbid the user ever to resize it."""
    if tensor.dtype == torch.bfloat16 or not tensor.is_cpu:
        return to_array(tensor)
    return np.from_dlpack(tensor)
