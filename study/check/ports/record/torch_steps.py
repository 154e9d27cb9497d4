"""PyTorch's operations, written into a journal on their way to the kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.adapter import TORCH
from study.check.frameworks.in_torch.interceptor import (
    DETACHING,
    UNFILLED,
    Shadow,
    by_name,
    is_view,
    tensors_in,
    written_by,
)
from study.check.frameworks.in_torch.widening import WIDER, Widening
from study.check.ports.record import fused
from study.check.ports.record.journal import (
    Intermediate,
    Journal,
    Key,
    Made,
    Output,
    Source,
    is_large_weight,
    origin,
)
from study.check.ports.record.memory import Block
from study.check.ports.record.sites import Site, current_site
from study.check.ports.record.torch_operations import described, is_hidden_from_autograd, name_of
from study.check.running.source_lines import stack
from study.check.running.trees import to_array

_EXPORTING = (Tensor.numpy, Tensor.__array__, Tensor.tolist)
_SCALING = ("mul", "div", "mul_", "div_")  # in which a whole number is a constant like any other


class TorchRun(Widening):
    """The handler that journals: it widens each operation, and notes it as a step."""

    def __init__(
        self, journal: Journal, source: Callable[[Key], Source], layers: dict[int, str]
    ) -> None:
        super().__init__()
        self.journal, self._source, self._layers = journal, source, layers
        self.keys: dict[int, Key] = {}  # of the inputs and the weights, by their ids
        self.is_going_back = False  # for us, and not for the code's own training
        # What `note_call` sees above the kernels:
        self.exported: list[Intermediate] = []  # steps that went to NumPy, and may come back
        self.copied: set[int] = set()  # the ids of tensors that the code took for plain arrays
        self.is_detaching, self.autocast = False, ""
        self.reenters = False  # whether it has been through a reentrant checkpoint
        journal.is_tracked = False
        self._has_leaked = False  # whether a tensor has become one of Python's numbers
        self._blocks = Shadow(lambda _: Block())
        self._forward_sites: dict[int, Site] = {}  # by autograd's number for each operation

    def handle(self, op: Any, args: tuple, kwargs: dict) -> Any:
        site = self._site()
        if op is torch.ops.aten.lift_fresh.default:
            return self._made_outside(super().handle(op, args, kwargs), site)
        if op.overloadpacket.__name__ in _SCALING and type(args[-1]) is int:
            args = (*args[:-1], self.journal.number(args[-1]))
        args, kwargs = self._changed(args), {key: self._changed(x) for key, x in kwargs.items()}
        given, written = by_name(op, args, kwargs), written_by(op, args, kwargs)
        read = tensors_in([value for key, value in given.items() if key != "out"])
        step = described(op, given, [self.step_of(x, site) for x in read], site, self._layers)
        step.stops_gradient = self.is_detaching or is_hidden_from_autograd(read)
        step.cast = step.cast or self.autocast
        if any(tensor.requires_grad and tensor.is_leaf for tensor in written):
            self._note_training()
        is_seeded = torch.Tag.nondeterministic_seeded in op.tags  # as attention always is
        is_seeded &= step.settings.get("dropout_p") != 0
        before = torch.get_rng_state() if is_seeded else None
        result = super().handle(op, args, kwargs)
        draws = before is not None and not torch.equal(before, torch.get_rng_state())
        step.is_random = draws or given.get("generator") is not None
        if step.operation == "_local_scalar_dense":
            for parent in step.parents:
                self.journal.escape(parent, result)
            self._has_leaked = True
        for tensor in written or tensors_in(result):
            noted = self._note(copy(step), tensor, is_view(op))
            if noted is not tensor and isinstance(result, Tensor):
                return noted
        self._note_inner_work(step, given, result)
        return result

    def step_of(self, tensor: Tensor, site: Site) -> Intermediate:
        """The step that made what a tensor holds now."""
        block, view = self._blocks.of(tensor), _view(tensor)
        makers, is_current = block.makers(view)
        if is_current:
            return makers[0]
        if not makers:
            return self.start_from(tensor, site, self.keys.get(id(tensor)))
        step = Intermediate("view", site, Made.COMPUTED, tuple(makers))
        self.journal.note(step, self._array(tensor))
        block.look(view, step)
        return step

    def has_written(self, tensor: Tensor) -> bool:
        """Whether a step of this run has put numbers into the tensor's memory."""
        return any(step.source is None for step in self._blocks.of(tensor).writes)

    def start_from(self, tensor: Tensor, site: Site, key: Key | None) -> Intermediate:
        """A tensor with a key is a copy of ours. One without was made where we couldn't see."""
        if key is None or key[0] == "cotangent":
            source = Source(key or ("found", len(self.journal.sources)), to_array(tensor))
        else:
            source = self._source(key)
        changed = self.journal.start_from(source, site)
        if changed is not None and tensor.dtype in WIDER:
            self.twins.of(tensor)
        if changed is not None and (key or tensor.dtype in WIDER):
            self.wide(tensor).data.copy_(as_tensor(changed))
        self._blocks.of(tensor).write(_view(tensor), self.journal.sources[source.key], whole=False)
        return self.journal.sources[source.key]

    def returned(self, path: tuple, output: Any) -> Output:
        """What comes back from NumPy or as a number may be known by its value."""
        if isinstance(output, Tensor):
            with unwatched():
                return Output(path, self._array(output), self.step_of(output, Site(None)))
        is_constant = type(output) in (bool, int, float) and not (self.exported or self._has_leaked)
        made, value = Made.CONSTANT if is_constant else Made.UNSEEN, np.array(output)
        step = Intermediate("return", Site(None), made, (*self.exported,))
        step.numbers = (output,) if isinstance(output, float) else ()
        self.journal.note(step, value)
        for parent in (each for each in step.parents if each.fingerprint == step.fingerprint):
            step.made, step.parents, step.site = Made.REARRANGED, (parent,), parent.site
        return Output(path, value, step)

    def _note(self, step: Intermediate, tensor: Tensor, is_alias: bool = False) -> Tensor:
        """Notes one result of an operation, and returns the tensor to go on with."""
        if step.made is Made.REARRANGED and not (is_alias or tensor.is_floating_point()):
            step.made = Made.COMPUTED  # a cast to whole numbers changes them
        step.shape = tuple(tensor.shape)
        is_skipped = is_alias and step.made is Made.REARRANGED and is_large_weight(step)
        value = None if is_skipped or step.operation in UNFILLED else self._to_note(step, tensor)
        changed = self.journal.note(step, value)
        if changed is not None and is_alias:
            tensor, is_alias = as_tensor(changed), False
        elif changed is not None:
            self.wide(tensor).data.copy_(as_tensor(changed))
        if is_alias:
            self._blocks.of(tensor).look(_view(tensor), step)
        else:
            whole = tensor.numel() * tensor.element_size() >= tensor.untyped_storage().nbytes()
            self._blocks.of(tensor).write(_view(tensor), step, whole)
        return tensor

    def _note_inner_work(self, step: Intermediate, given: dict, result: Any) -> None:
        """What a fused kernel works out on its way, or changes without saying so."""
        if step.operation not in fused.INNER:
            return
        wide = {key: self.wide(value) for key, value in given.items()}
        for landmark in fused.INNER[step.operation](tensors_in(result)[0], **wide):
            inner = Intermediate(step.operation, step.site, Made.LANDMARK, step.parents)
            self.journal.note(inner, self._array(landmark))
        for statistic in ("running_mean", "running_var") if given.get("training") else ():
            if (tensor := given[statistic]) is not None:
                makers = step.parents[0], self.step_of(tensor, step.site)
                update = Intermediate(statistic, step.site, parents=makers, layer=step.layer)
                update.numbers = (given["momentum"],)
                self._note(update, tensor)

    def _made_outside(self, tensor: Tensor, site: Site) -> Tensor:
        """As by `torch.tensor`: a constant, or else what NumPy made of our own steps."""
        if tensor.ndim and self.exported:
            return self._note(Intermediate("tensor", site, Made.UNSEEN, (*self.exported,)), tensor)
        if tensor.ndim or tensor.dtype != torch.float64:
            return tensor  # it will be met as a held array when it is used
        tensor = torch.full_like(tensor, self.journal.number(tensor.item()))
        return self._note(Intermediate("tensor", site, numbers=(tensor.item(),)), tensor)

    def _changed(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._changed, value))
        return self.journal.number(value) if type(value) is float else value

    def _site(self) -> Site:
        """A step of the backward pass belongs to the line of its forward step."""
        node = private.running_node()
        if node is None:
            site = current_site()
            self._forward_sites.setdefault(private.next_node_number() - 1, site)
            return site
        if not (self.is_going_back or torch.is_grad_enabled()):
            self._note_training()
        is_custom = isinstance(node, torch.autograd.function.BackwardCFunction)
        if is_custom and (site := current_site()).place:
            return site
        return self._forward_sites.get(private.number_of(node)) or current_site()

    def _note_training(self) -> None:
        self.journal.no_gradient = "takes gradients itself, in steps that can't be differentiated"

    def _array(self, tensor: Tensor) -> np.ndarray:
        return self.wide(tensor).detach().clone().numpy(force=True)

    def _to_note(self, step: Intermediate, tensor: Tensor) -> np.ndarray:
        """Without a copy where the journal would only read it.

        `numpy()` would share its memory too, but forbid the code ever to resize it.
        """
        if self.journal.may_keep(step):
            return self._array(tensor)
        return np.from_dlpack(self.wide(tensor).detach().resolve_conj().resolve_neg())


def note_call(run: TorchRun, func: Callable, args: tuple, kwargs: dict) -> Any:
    """The call's result. The run is told what no kernel sees: `detach`, NumPy and autocast."""
    run.autocast = name_of(torch.get_autocast_dtype("cpu")) * torch.is_autocast_enabled("cpu")
    if func in (torch.tensor, *_EXPORTING) and args:
        run.copied.add(id(args[0]))
    if func in _EXPORTING:
        with unwatched():
            if origin(step := run.step_of(args[0], current_site())).made is not Made.HELD:
                run.exported.append(step)
            return func(run.wide(args[0]).detach(), *args[1:], **kwargs)
    is_tracked = any(tensor.requires_grad for tensor in tensors_in(args))
    if is_tracked and not torch.is_grad_enabled() and not run.reenters:
        run.reenters = any(x.f_code.co_qualname == "CheckpointFunction.forward" for x in stack())
    if getattr(func, "__name__", "") != "__get__":
        run.journal.is_tracked |= is_tracked and torch.is_grad_enabled()
    is_stop = func in DETACHING and (is_tracked or run.reenters)
    if is_stop:
        with unwatched():  # or a weight would first be met under another name
            run.step_of(args[0], site := current_site())
        if site.place in run.journal.changes.lifted:
            return args[0]
    run.is_detaching = is_stop
    try:
        return func(*args, **kwargs)
    finally:
        run.is_detaching = False


@contextmanager
def unwatched() -> Iterator[None]:
    """For our own use of tensors, outside any operation of the user's."""
    with private.without_modes(), torch.no_grad():
        yield


def as_tensor(array: np.ndarray) -> Tensor:
    return TORCH.array(np.array(array, order="C"), "cpu")


def _view(tensor: Tensor) -> tuple:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
