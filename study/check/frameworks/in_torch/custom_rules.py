"""Each call of an `autograd.Function` in a real run, as a program by itself."""

import cProfile
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import FunctionMeta

from study.check.frameworks import Arrays, Library
from study.check.frameworks.autodiff import RuleCall
from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.graph import forward, leaves_of, nodes_behind, tracking
from study.check.frameworks.in_torch.interceptor import Interceptor, tensors_in
from study.check.frameworks.program import Program
from study.check.running import source_lines
from study.check.running.loop_limit import eagerly
from study.check.running.source_lines import Place
from study.check.running.state import Surroundings
from study.check.running.trees import to_array


@dataclass
class Applied:
    """One call of a `Function`'s `apply`, filled in as it goes."""

    kind: Any
    number: int  # that autograd gives its node
    is_tracked: bool
    args: tuple = ()
    kwargs: dict = field(default_factory=dict)
    results: tuple = ()


@contextmanager
def watching_rules(note: Callable[[Applied], None]) -> Iterator[None]:
    """Tells `note` of each rule that is applied in this thread, before its `forward` runs.

    In every release `apply` ends in a built-in method of that name, which calls `forward`.
    """
    running: list[tuple[Applied, list[FrameType]]] = []  # each with the frame of its `forward`

    def profile(frame: FrameType, event: str, argument: Any) -> None:
        if event.startswith("c_"):
            kind = getattr(argument, "__self__", None)
            if argument.__name__ == "apply" and isinstance(kind, FunctionMeta):
                if event == "c_call":
                    number = private.next_node_number()
                    running.append((Applied(kind, number, torch.is_grad_enabled()), []))
                else:
                    running.pop()
        elif running:
            applied, own = running[-1]
            if not own and frame.f_code is getattr(applied.kind.forward, "__code__", None):
                own.append(frame)
                args, applied.kwargs = _arguments_of(frame)
                applied.args = args[takes_context(applied.kind) :]
                note(applied)
            elif event == "return" and frame in own:
                applied.results = argument if isinstance(argument, tuple) else (argument,)

    usual = sys.getprofile()
    with eagerly():
        sys.setprofile(profile)
        try:
            yield
        finally:
            if isinstance(usual, cProfile.Profile):  # which is no function, and hooks itself in
                usual.enable()
            else:
                sys.setprofile(usual)


def _arguments_of(frame: FrameType) -> tuple[tuple, dict]:
    """The positional and the keyword arguments of a call that has just begun."""
    names, more, more_by_name, values = inspect.getargvalues(frame)
    positional = [values[name] for name in names[: frame.f_code.co_argcount]]
    return (*positional, *values.get(more or "", ())), dict(values.get(more_by_name or "", {}))


def takes_context(kind: type[Function]) -> bool:
    """Whether the first argument of its `forward` is the context, whatever that is called."""
    return kind.setup_context is Function.setup_context


def has_forward_rule(kind: type[Function]) -> bool:
    return kind.jvp is not Function.jvp and place_of_rule(kind.jvp) is not None


def place_of_rule(rule: Callable) -> Place | None:
    """The line of its `def`; None if it is PyTorch's own."""
    code = getattr(inspect.unwrap(rule), "__code__", None)
    if code is None or not source_lines.is_users(code.co_filename):
        return None
    with suppress(OSError):  # its first line may be a decorator
        lines, first = inspect.getsourcelines(code)
        start = next((k for k, line in enumerate(lines) if "def " in line), 0)
        return Place(code.co_filename, first + start)
    return Place(code.co_filename, code.co_firstlineno)


def rule_calls(function: Program, values: Sequence[Any]) -> list[RuleCall]:
    """Each call of a rule that a varied value feeds, in one real run."""
    calls: list[tuple[Applied, RuleCall, list[int]]] = []
    with tracking(function).entered(values) as given:
        positions = {id(x): k for k, x in enumerate(given)}

        def note(applied: Applied) -> None:
            counted: list[int] = []
            if applied.is_tracked:
                calls.append((applied, _alone(applied, positions, counted), counted))

        with watching_rules(note):
            outputs = forward(function, given)
        used = _used_results(outputs)
    for applied, _, counted in calls:
        # A call that leads to no output keeps all, since an outer rule may go back through it.
        tracked = [k for k, y in enumerate(applied.results) if getattr(y, "grad_fn", None)]
        counted += sorted(used[applied.number]) or tracked
    return [call for _, call, counted in calls if call.fed_by and counted]


def _alone(applied: Applied, positions: dict[int, int], counted: list[int]) -> RuleCall:
    """`counted` is to be filled with the places of the results that get a gradient."""
    kind, args, kwargs = applied.kind, applied.args, applied.kwargs

    def call(values: list) -> list:
        results = kind.apply(*map(_own_copy, values), **kwargs)
        return [results[k] if isinstance(results, tuple) else results for k in counted]

    tracked = [k for k, x in enumerate(args) if isinstance(x, Tensor) and x.requires_grad]
    fed_by = {
        k: {positions[id(x)] for x in leaves_of([args[k]]) if id(x) in positions} for k in tracked
    }
    fed_by = {k: sources for k, sources in fed_by.items() if sources}
    arrays = Arrays(Library.TORCH, args[tracked[0]].device.type if tracked else "cpu")
    # An adjoint method is handed a module's weights, and yet reads them through the module.
    options = [x for x in (*args, *kwargs.values()) if not isinstance(x, Tensor)]
    reached = Surroundings(kind, *options, keep=False).tensors
    held = {k: args[k] for k in fed_by if id(args[k]) in reached}
    program = Program(call, Surroundings(kind), arrays, Library.TORCH, tuple(fed_by), held)
    known = list(inspect.signature(kind.forward).parameters)[takes_context(kind) :]
    names = known[: len(args)] + [f"args[{k}]" for k in range(len(known), len(args))]
    values = [to_array(x) if isinstance(x, Tensor) else _own_copy(x) for x in args]
    backward = place_of_rule(kind.backward) or source_lines.here()
    own_forward = place_of_rule(kind.jvp) if has_forward_rule(kind) else None
    return RuleCall(kind.__name__, backward, own_forward, program, names, values, fed_by)


def _used_results(outputs: list[Tensor]) -> dict[int, set[int]]:
    """For the number of each rule's node, which of its results lead to an output."""
    edges = [edge for node in nodes_behind(outputs) for edge in node.next_functions]
    used = defaultdict[int, set[int]](set)
    for node, k in [*edges, *((y.grad_fn, y.output_nr) for y in outputs)]:
        if private.function_of(node):
            used[private.number_of(node)].add(k)
    return used


def _own_copy(value: Any) -> Any:
    """A rule may take entries out of the options that it is handed."""
    return copy(value) if isinstance(value, dict | list | set) else value


class JointResults(Interceptor):
    """The handler that notes results of which an operation or a rule returns several at once."""

    def __init__(self) -> None:
        super().__init__()
        self.together: list[list[Tensor]] = []

    def handle(self, op: Any, args: tuple, kwargs: dict) -> Any:
        results = op(*args, **kwargs)
        if isinstance(results, tuple):
            self.together.append(tensors_in(results))
        return results

    def is_marked_fixed(self, tensor: Tensor) -> bool:
        """Whether its maker gave it no gradient, beside results that have one."""
        groups = [group for group in self.together if any(tensor is each for each in group)]
        return not tensor.requires_grad and any(x.requires_grad for each in groups for x in each)

    @contextmanager
    def watching(self) -> Iterator[None]:
        rules: list[Applied] = []
        with self, watching_rules(rules.append):
            yield
        self.together += [tensors_in(applied.results) for applied in rules]
