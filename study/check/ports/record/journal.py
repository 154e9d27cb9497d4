"""What is written down of a run, and the changes that a run can be asked to make."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from study.check.ports.record.fingerprint import BLANK, Fingerprint
from study.check.ports.record.sites import Site
from study.check.running.source_lines import Place
from study.errors import BadInput

MOST_STEPS = 500_000
MOST_KEPT = 1 << 24  # entries of the steps' values that one journal holds on to
LARGE = 1 << 20  # entries of a weight that is not worth copying
_CUTTING = ("split", "split_with_sizes", "slice", "select", "unbind")

Key = tuple[str, int]  # of an input or a held array: the same in every run of one program


class Made(Enum):
    """How a step's array came about."""

    INPUT = auto()
    HELD = auto()  # a weight, a table, or any other array from before the call
    CONSTANT = auto()  # one number, or an array filled with it
    REARRANGED = auto()  # all the numbers of its parent, as by a reshape or a cast
    COMPUTED = auto()
    LANDMARK = auto()  # what a fused kernel works out on its way, noted only to be matched
    UNSEEN = auto()  # by code that we could not watch


@dataclass(eq=False, slots=True)
class Intermediate:
    """One step of a run: an array, and what made it."""

    operation: str
    site: Site
    made: Made = Made.COMPUTED
    parents: tuple["Intermediate", ...] = field(default=(), repr=False)
    numbers: tuple[float, ...] = ()  # the constants that went in
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_random: bool = False
    stops_gradient: bool = False
    layer: str = ""  # the name of the module that ran it
    cast: str = ""  # the narrow float that the code asked for here, and didn't get
    # The rest is filled in by the journal.
    index: int = -1
    given_on: tuple[Place | None, ...] = ()  # the lines that made its constants, the latest first
    shape: tuple[int, ...] = ()
    is_float: bool = True
    is_backward: bool = False  # it depends on the gradient that we sent in
    known_fingerprint: Fingerprint | None = None
    value: np.ndarray | None = field(default=None, repr=False)
    source: "Source | None" = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def fingerprint(self) -> Fingerprint:
        """Worked out when it is first wanted, which for a pass is seldom."""
        if self.known_fingerprint is None:
            start = origin(self)
            if start is not self:
                self.known_fingerprint = start.fingerprint
            else:
                self.known_fingerprint = BLANK if self.value is None else Fingerprint.of(self.value)
        return self.known_fingerprint


@dataclass(eq=False)
class Source:
    """An array that the program starts from, in the precision that it is stored in."""

    key: Key
    array: np.ndarray
    name: str = ""
    trains: bool | None = None  # None unless it is a parameter of PyTorch's, which says so
    fingerprint: Fingerprint | None = None  # kept, as a weight is the same in every run

    @cached_property
    def dtype(self) -> np.dtype:
        """That of its digits: a float32 that has been widened is still one."""
        is_widened = self.array.dtype == float and np.array_equal(
            self.array, self.array.astype("f")
        )
        return np.dtype(np.float32) if is_widened else self.array.dtype


@dataclass(frozen=True)
class Changes:
    """What to do otherwise in a run than the code says."""

    numbers: Mapping[float, float] = field(default_factory=dict)
    sources: Mapping[Key, np.ndarray] = field(default_factory=dict)
    steps: Mapping[int, np.ndarray] = field(default_factory=dict)  # values, by the steps' indices
    shifts: Mapping[int, np.ndarray] = field(default_factory=dict)  # to be added to steps
    lifted: frozenset[Place | None] = frozenset()  # lines where a gradient is not to be stopped
    jiggle: float = 0  # a share to add to the sources, to see what rounding can do
    keep_from: int = 0  # the first step whose value is wanted

    def __or__(self, more: "Changes") -> "Changes":
        return Changes(
            {**self.numbers, **more.numbers},
            {**self.sources, **more.sources},
            {**self.steps, **more.steps},
            {**self.shifts, **more.shifts},
            self.lifted | more.lifted,
            more.jiggle or self.jiggle,
            more.keep_from or self.keep_from,
        )


@dataclass(frozen=True)
class Output:
    """One array among the outputs, or the gradient by one source."""

    path: tuple
    value: np.ndarray
    step: Intermediate | None


class State(NamedTuple):
    """An array that outlives a call, and that the call has changed or made."""

    name: str
    before: np.ndarray | None
    after: Output


class Journal:
    """The steps of one run. A framework's recorder calls `start_from` and `note`."""

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.steps: list[Intermediate] = []
        self.sources: dict[Key, Intermediate] = {}
        self.outputs: list[Output] = []
        self.state: list[State] = []
        self.gradients: dict[Key, Output] = {}
        self.carry_gradient: list[bool] = []  # for each output, where the framework says so
        self.is_tracked = True  # False if autograd saw none of it, as under `no_grad`
        self.no_gradient = ""  # why it can't be differentiated, if it can't: "It …"
        self.shifts: dict[int, np.ndarray] = {}  # how far each of `changes.steps` moved its step
        self._escaped: dict[float, Intermediate] = {}
        self._room = MOST_KEPT

    @cached_property
    def numbers(self) -> set[float]:
        """All the constants in its steps."""
        return {number for step in self.steps for number in step.numbers if math.isfinite(number)}

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return fingerprints_of(self.steps)

    @cached_property
    def entries(self) -> np.ndarray:
        """All the real floats of the steps that were kept, sorted."""
        steps = (x for x in self.steps if x.is_float and x.made is not Made.REARRANGED)
        values = [x.value for x in steps if x.value is not None and not is_large_weight(x)]
        entries = np.concatenate([np.zeros(1), *(x.real.ravel("K") for x in values)], dtype=float)
        entries.sort()
        return entries

    def start_from(self, source: Source, site: Site) -> np.ndarray | None:
        """Notes an input or a held array. Returns what to use in its place, if anything."""
        made = Made.INPUT if source.key[0] in ("input", "cotangent") else Made.HELD
        changed = self.changes.sources.get(source.key)
        array = source.array if changed is None else changed
        if self.changes.jiggle and array.size <= LARGE and is_inexact(array):
            changed = array = _jiggled(array, self.changes.jiggle)
        if changed is None and source.fingerprint is None:
            source.fingerprint = Fingerprint.of(array)
        step = Intermediate(made.name.lower(), site, made, source=source, value=array)
        step.is_backward = source.key[0] == "cotangent"
        step.known_fingerprint = source.fingerprint if changed is None else None
        self._append(step, array)
        self.sources[source.key] = step
        return changed

    def note(self, step: Intermediate, value: np.ndarray | None) -> np.ndarray | None:
        """Adds a step. Returns the value that the program must go on with instead, if any.

        A step that only rearranges its parent may come without a value.
        """
        self._fold_constants(step)
        step.is_backward = any(parent.is_backward for parent in step.parents)
        changed = None if value is None else self._changed(len(self.steps), value)
        is_same = step.made is Made.REARRANGED and len(step.parents) == 1 and changed is None
        if step.made is Made.REARRANGED and not is_same:
            step.made = Made.COMPUTED
        value = value if changed is None else changed
        self._append(step, value)
        is_given = not (step.parents or step.is_random or step.made is Made.UNSEEN)
        if is_given and (value is None or _is_constant(value)):
            step.made, step.value = Made.CONSTANT, value
        elif value is not None and self._has_room(step, step.index):
            step.value, self._room = value, self._room - value.size
        elif value is not None and not is_same:
            step.known_fingerprint = Fingerprint.of(value)
        return changed

    def may_keep(self, step: Intermediate) -> bool:
        """If not, the value of this next step is only read, and need not be a copy."""
        may_be_constant = all(parent.made is Made.CONSTANT for parent in step.parents)
        return may_be_constant or self._has_room(step, len(self.steps))

    def number(self, number: float) -> float:
        """What to use for a constant in the code."""
        return self.changes.numbers.get(number, number)

    def escape(self, step: Intermediate, number: float) -> None:
        """A step has become a Python number, by which it will be known if it comes back."""
        if step.fingerprint.is_telling:
            self._escaped[number] = step

    def _fold_constants(self, step: Intermediate) -> None:
        filled = [parent for parent in step.parents if parent.made is Made.CONSTANT]
        numbers = [*step.numbers, *(x.fingerprint.mean for x in filled if x.is_float)]
        back = [self._escaped[number] for number in numbers if number in self._escaped]
        step.numbers = tuple(float(number) for number in numbers if number not in self._escaped)
        step.given_on = tuple({y: 0 for x in filled for y in (x.site.place, *x.given_on)})
        step.parents = (*(x for x in step.parents if x.made is not Made.CONSTANT), *back)

    def _changed(self, index: int, value: np.ndarray) -> np.ndarray | None:
        shift, other = self.changes.shifts.get(index), self.changes.steps.get(index)
        if shift is not None and shift.shape == value.shape:
            return (value + shift).astype(value.dtype)
        if other is None or other.shape != value.shape:
            return None
        self.shifts[index] = np.nan_to_num(other * 1.0 - value, posinf=0, neginf=0)
        return other.astype(value.dtype)

    def _append(self, step: Intermediate, value: np.ndarray | None) -> None:
        if len(self.steps) == MOST_STEPS:
            raise BadInput(f"It takes over {MOST_STEPS:,} steps. Give it fewer, or less data.")
        step.index = len(self.steps)
        if value is not None:
            step.shape, step.is_float = value.shape, is_inexact(value)
        self.steps.append(step)

    def _has_room(self, step: Intermediate, index: int) -> bool:
        is_wanted = index >= self.changes.keep_from and not is_large_weight(step)
        return is_wanted and step.size <= self._room


def fingerprints_of(steps: Sequence[Intermediate]) -> np.ndarray:
    """One row for each step."""
    return np.array([step.fingerprint for step in steps]).reshape(-1, 5)


def is_large_weight(step: Intermediate) -> bool:
    """Whether it is a large held array, a large part of one, or either in another order."""
    start = origin(step)
    is_part = start.operation in _CUTTING and len(start.parents) == 1
    is_held = is_large_weight(start.parents[0]) if is_part else start.made is Made.HELD
    return is_held and start.size > LARGE // 4


def origin(step: Intermediate) -> Intermediate:
    """The step that made these numbers, before they were rearranged."""
    while step.made is Made.REARRANGED and step.parents:
        step = step.parents[0]
    return step


def ancestors(
    roots: Iterable[Intermediate | None], barred: Callable[[Intermediate], bool] | None = None
) -> list[Intermediate]:
    """The roots and all that they come from, in order, short of the steps that are `barred`."""
    found = {root for root in roots if root is not None}
    waiting = list(found)
    while waiting:
        for parent in waiting.pop().parents:
            if parent not in found and not (barred and barred(parent)):
                found.add(parent)
                waiting.append(parent)
    return sorted(found, key=lambda step: step.index)


def descendants(journal: Journal, root: Intermediate | None) -> set[Intermediate]:
    """All the steps that come from one, without itself."""
    found = {root}
    for step in journal.steps[root.index :] if root else ():
        if not found.isdisjoint(step.parents):
            found.add(step)
    return {step for step in found if step and step is not root}


def is_inexact(array: np.ndarray) -> bool:
    """Whether it holds real or complex floats, of which NumPy counts bfloat16 as neither."""
    return array.dtype.kind in "fc" or "float" in array.dtype.name


def in_float64(array: np.ndarray) -> np.ndarray:
    """Floats as a wide copy, and anything else as it is."""
    if not is_inexact(array):
        return array
    return array.astype(complex if array.dtype.kind == "c" else float)


def _is_constant(value: np.ndarray) -> bool:
    """Whether it stands for one number. Indices and masks keep their step, and so their line."""
    return value.size <= 1 or (is_inexact(value) and bool((value == value.flat[0]).all()))


def _jiggled(array: np.ndarray, share: float) -> np.ndarray:
    """Whole numbers and halves stay, as code may compare them exactly."""
    wide = in_float64(array)
    return np.where(np.round(2 * wide) == 2 * wide, wide, wide * (1 + share))
