"""For each kind of object, a function that puts it back as it is now."""

import random
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import is_
from types import CellType, FunctionType
from typing import Any

import numpy as np

from study.check.running import progress
from study.check.running.source_lines import names_in

ABSENT = object()  # in place of a value that a variable or a key didn't have

Undo = Callable[[], object]


def is_plain(tensor: Any) -> bool:
    """Whether it is dense and has numbers, which a lazy or a meta tensor has not."""
    torch = sys.modules["torch"]
    ordinary = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return ordinary and tensor.layout == torch.strided and not tensor.is_meta


def set_content(cell: CellType, value: Any) -> None:
    if value is not ABSENT:
        cell.cell_contents = value


def set_entry(table: dict, name: str, value: Any) -> None:
    if value is ABSENT:
        table.pop(name, None)
    else:
        table[name] = value


def reset_class(kind: type, attributes: dict[str, Any]) -> None:
    """Gives a class these attributes again, and takes away any that it has gained."""
    for name, now in list(vars(kind).items()):
        if name.startswith("__") or now is attributes.get(name, ABSENT):
            continue
        if name in attributes:
            setattr(kind, name, attributes[name])
        else:
            delattr(kind, name)


def refiller(containers: list[Any]) -> Undo:
    """A function that gives each container its present entries again.

    A module has dozens and a call seldom changes any, so all are first looked at in one go.
    """
    views = [*containers, *(each.values() for each in containers if isinstance(each, dict))]
    lengths, contents = list(map(len, containers)), list(chain.from_iterable(views))
    kept = [list(each.items() if isinstance(each, dict) else each) for each in containers]

    def refill() -> None:
        is_same_size = list(map(len, containers)) == lengths
        if not (is_same_size and all(map(is_, chain.from_iterable(views), contents))):
            for container, entries in zip(containers, kept, strict=True):
                _refill(container, entries)

    return refill


def _refill(container: Any, entries: list) -> None:
    if isinstance(container, dict):  # entry by entry, so that no other thread finds it empty
        for key in set(container) - {key for key, _ in entries}:
            del container[key]
        for key, value in entries:
            if key not in container or container[key] is not value:
                container[key] = value
    elif len(container) != len(entries) or not all(map(is_, container, entries)):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(entries)


def array_refiller(array: np.ndarray) -> Undo:
    """A function that writes its numbers back, and returns whether they had changed."""
    kept = array.copy()

    def refill() -> bool:
        if has_changed := array.shape == kept.shape and array.tobytes() != kept.tobytes():
            array[...] = kept
        return has_changed

    return refill


def tensor_refiller(tensor: Any) -> Undo:
    """The same for a tensor. It writes through `.data`, so that the user's graphs stay valid."""
    own = tensor.data
    kept = own.clone()

    def refill() -> bool:
        if has_changed := own.shape == kept.shape and not own.equal(kept):
            with sys.modules["torch"].inference_mode(own.is_inference()), suppress(RuntimeError):
                own.copy_(kept)  # which refuses only an expanded tensor, that nobody can write to
        return has_changed

    return refill


def tensor_resetter(tensor: Any) -> Undo:
    """Gives a tensor back its own storage, its `.grad` and its `requires_grad`."""
    own, tracked = tensor.data, tensor.requires_grad
    gradient = tensor.grad if tensor.is_leaf else None
    refill = tensor_refiller(gradient) if gradient is not None and is_plain(gradient) else None

    def reset() -> None:
        if tensor.data_ptr() != own.data_ptr():  # as after `.double()`, or an interrupt in `lent`
            tensor.data = own
        if tensor.is_leaf and tensor.requires_grad != tracked:
            tensor.requires_grad_(tracked)
        if tensor.is_leaf and tensor.grad is not gradient:
            tensor.grad = gradient
        if refill:
            refill()

    return reset


def rewinder(value: Any) -> Undo | None:
    """How to put a random generator back, if `value` is one."""
    torch = sys.modules.get("torch")
    if isinstance(value, np.random.Generator):
        return partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if type(value) is random.Random:
        return partial(value.setstate, value.getstate())
    if isinstance(value, np.random.RandomState) or (torch and isinstance(value, torch.Generator)):
        return partial(value.set_state, value.get_state())
    return None


def shared_generators(functions: Iterable[FunctionType]) -> list[Undo]:
    """How to put back the generators that the whole process draws from.

    Another thread would then draw its numbers twice. So beside one, a generator is put back only if
    the functions set its seed, which leaves that thread no numbers of its own anyway.
    """
    names = {name for function in functions for name in names_in(function.__code__)}
    is_alone = all(
        thread is threading.current_thread() or thread.name == progress.THREAD
        for thread in threading.enumerate()
    )
    found: list[Undo] = []
    if is_alone or "seed" in names:
        found.append(partial(random.setstate, random.getstate()))
        found.append(partial(np.random.set_state, np.random.get_state()))
    if (torch := sys.modules.get("torch")) and (is_alone or "manual_seed" in names):
        found.append(partial(torch.set_rng_state, torch.get_rng_state()))
        if torch.cuda.is_initialized():
            found.append(partial(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all()))
    return found
