"""PyTorch's derivatives of a program, and the hand-written rules in it."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function, forward_ad
from torch.autograd.function import BackwardCFunction, FunctionMeta
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from study.check.frameworks import Arrays, Library
from study.check.frameworks.autodiff import Graph, RuleCall
from study.check.frameworks.in_torch import eagerly
from study.check.mistakes import Diagnosis, Mistake
from study.check.program import Program
from study.check.rerun.in_torch import tensors_in
from study.check.state import Surroundings
from study.check.trace import of_numpy, places
from study.check.trace.places import Place
from study.check.trees import end_to_end, length, roundoff_of, to_array
from study.errors import CallFailed


@dataclass
class Applied:
    """One call of a `Function`'s `apply`, filled in as it goes."""

    kind: Any
    number: int  # that autograd gives its node
    is_tracked: bool
    args: tuple = ()
    kwargs: dict = field(default_factory=dict)
    results: tuple = ()


class TorchAutodiff:
    runs_function_itself = True

    def pull_back(self, function: Program, count: int, again: bool = False) -> Program:
        def call(arguments: list) -> list:
            given, incoming = arguments[:count], arguments[count:]
            outputs = forward(function, given)
            if tape := of_numpy.current.tape:
                tape.function_ends = len(tape.steps)
            inputs = [given[k] for k in function.varied]
            return [*outputs, *_back(outputs, inputs, incoming, create_graph=again)]

        return function.calling(call, arrays=tracking(function).arrays)

    def push_forward(self, function: Program, arguments: list, tangents: list) -> list:
        with forward_ad.dual_level():
            duals = list(arguments)
            for k, tangent in zip(function.varied, tangents, strict=True):
                dual = forward_ad.make_dual(arguments[k].detach().clone(), tangent.clone())
                duals[k] = _take_tangent(arguments[k], dual) if k in function.held else dual
            pairs = [forward_ad.unpack_dual(output) for output in function.call(duals)]
            return [torch.zeros_like(y) if moved is None else moved for y, moved in pairs]

    def can_track(self, function: Program, values: Sequence[Any]) -> bool:
        try:
            with tracking(function).entered(values) as given:
                forward(function, given)
        except CallFailed:
            return False
        finally:
            function.surroundings.put_back()
        return True

    def graph(self, function: Program, values: Sequence[Any]) -> Graph:
        with tracking(function).entered(values) as given:
            outputs = forward(function, given)  # which keep the nodes of custom rules alive
            nodes = list(nodes_behind(outputs))
            positions = {id(x): k for k, x in enumerate(given)}
            frozen = {
                positions[id(table)]: node._saved_padding_idx
                for node in nodes
                if node.name() == "EmbeddingBackward0"
                for table in leaves_behind(node, through="CloneBackward0")
                if id(table) in positions and node._saved_padding_idx < len(table)
            }
        kinds = {node._forward_cls for node in filter(_is_hand_written, nodes)}
        return Graph(
            has_rules=bool(kinds),
            has_users_rules=any(places.is_editable(_place_of(kind.backward)) for kind in kinds),
            has_forward_rules=any(map(_has_forward_rule, kinds)),
            frozen_rows=frozen,
        )

    def rule_calls(self, function: Program, values: Sequence[Any]) -> list[RuleCall]:
        calls: list[tuple[Applied, RuleCall, list[int]]] = []
        with tracking(function).entered(values) as given:
            positions = {id(x): k for k, x in enumerate(given)}

            def note(applied: Applied) -> None:
                counted: list[int] = []
                if applied.is_tracked:
                    calls.append((applied, _alone(applied, positions, counted), counted))

            with _watching_rules(note):
                outputs = forward(function, given)
            used = _used_results(outputs)
        for applied, _, counted in calls:
            # A call that leads to no output keeps all, since an outer rule may go back through it.
            tracked = [k for k, y in enumerate(applied.results) if getattr(y, "grad_fn", None)]
            counted += sorted(used[applied.number]) or tracked
        return [call for _, call, _ in calls if call.fed_by]

    def stops(self, function: Program, values: Sequence[Any]) -> list[Place]:
        with tracking(function).entered(values) as given, eagerly(), _Stops(()) as stops:
            forward(function, given)
        function.surroundings.put_back()
        return sorted(stops.seen)

    def without_stops(self, function: Program, places: Sequence[Place]) -> Program:
        def call(arguments: list) -> list:
            with eagerly(), _Stops(places):
                return function.call(arguments)

        return function.calling(call)

    def misuse(
        self, function: Program, values: Sequence[Any], incoming: list[np.ndarray]
    ) -> Diagnosis | None:
        function = tracking(function)
        weights = [function.arrays.convert(each) for each in incoming]
        with function.entered(values) as given:
            inputs = [given[k] for k in function.varied]
            return _misuse_in_backward(forward(function, given), inputs, weights) or (
                _fails_without_incoming(lambda: forward(function, given), inputs, weights)
            )


def tracking(function: Program) -> Program:
    """The same program, on tensors that require a gradient."""
    return replace(function, arrays=Arrays(Library.TORCH, function.arrays.device, tracked=True))


def forward(function: Program, given: list) -> list[Tensor]:
    """Its arguments are copied, since it may work in place and a leaf can't be written to."""
    copied = set(function.varied) - function.held.keys()
    results = function([x.clone() if k in copied else x for k, x in enumerate(given)])
    return [y if isinstance(y, Tensor) else torch.as_tensor(y) for y in results]


def _take_tangent(tensor: Tensor, dual: Tensor) -> Tensor:
    """For a parameter, which the function reaches by itself. Its values stay as they are."""
    with torch.no_grad(), torch.autograd._unsafe_preserve_version_counter(tensor):
        return tensor.copy_(dual)


def nodes_behind(outputs: Iterable[Tensor]) -> Iterator[Any]:
    """Each node of autograd's graph that leads to these tensors."""
    waiting, seen = [y.grad_fn for y in outputs], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            yield node


def leaves_behind(node: Any, through: str) -> Iterator[Tensor]:
    """The leaves that go into a node directly, or `through` nodes of one name."""
    for earlier, _ in node.next_functions:
        if hasattr(earlier, "variable"):
            yield earlier.variable
        elif earlier is not None and earlier.name() == through:
            yield from leaves_behind(earlier, through)


def leaves_of(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The tensors that require a gradient, and that autograd has seen these to depend on."""
    behind = [node.variable for node in nodes_behind(outputs) if hasattr(node, "variable")]
    return behind + [y for y in outputs if y.requires_grad and y.is_leaf]


class _Stops(TorchFunctionMode):
    """Notes the lines that detach a tensor, and leaves it attached on those that are `lifted`."""

    def __init__(self, lifted: Sequence[Place]) -> None:
        super().__init__()
        self.lifted, self.seen = lifted, set[Place]()

    def __torch_function__(self, func: Any, _: Any, args: tuple = (), kwargs: Any = None) -> Any:
        is_stop = func in (Tensor.detach, torch.detach, Tensor.data.__get__)  # type: ignore[attr-defined]
        if is_stop and args[0].requires_grad and torch.is_grad_enabled() and (at := places.here()):
            self.seen.add(at)
            if at in self.lifted:
                return args[0]
        return func(*args, **kwargs or {})


class JointResults(TorchDispatchMode):
    """Notes the results that an operation or a rule returns several of at once."""

    def __init__(self) -> None:
        super().__init__()
        self.together: list[list[Tensor]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(self, op: Any, _types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        results = op(*args, **kwargs or {})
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
        with self, _watching_rules(rules.append):
            yield
        self.together += [tensors_in(applied.results) for applied in rules]


@contextmanager
def _watching_rules(note: Callable[[Applied], None]) -> Iterator[None]:
    """Tells `note` of each rule that is applied in this thread, before its `forward` runs.

    In every release `apply` ends in a built-in method of that name, which calls `forward`.
    """
    running: list[tuple[Applied, list[FrameType]]] = []  # each with the frame of its `forward`

    def profile(frame: FrameType, event: str, argument: Any) -> None:
        if event.startswith("c_"):
            kind = getattr(argument, "__self__", None)
            if argument.__name__ == "apply" and isinstance(kind, FunctionMeta):
                if event == "c_call":
                    number = torch.autograd._get_sequence_nr()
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
            sys.setprofile(usual)


def _arguments_of(frame: FrameType) -> tuple[tuple, dict]:
    """The positional and the keyword arguments of a call that has just begun."""
    names, more, more_by_name, values = inspect.getargvalues(frame)
    positional = [values[name] for name in names[: frame.f_code.co_argcount]]
    return (*positional, *values.get(more or "", ())), dict(values.get(more_by_name or "", {}))


def _back(outputs: list[Tensor], inputs: list, incoming: list, **options: bool) -> list[Tensor]:
    pairs = zip(outputs, incoming, strict=True)
    reached = [(y, weights.to(y.dtype)) for y, weights in pairs if y.requires_grad]
    slopes: Sequence[Tensor | None] = [None] * len(inputs)
    if reached:
        tracked, weights = zip(*reached, strict=True)
        slopes = torch.autograd.grad(tracked, inputs, weights, allow_unused=True, **options)
    return [
        torch.zeros_like(x) if slope is None else slope.to_dense() if slope.is_sparse else slope
        for x, slope in zip(inputs, slopes, strict=True)
    ]


def takes_context(kind: type[Function]) -> bool:
    """Whether the first argument of its `forward` is the context, whatever that is called."""
    return kind.setup_context is Function.setup_context


def _is_hand_written(node: Any) -> bool:
    return isinstance(node, BackwardCFunction)


def _has_forward_rule(kind: type[Function]) -> bool:
    return kind.jvp is not Function.jvp and _place_of(kind.jvp) is not None


def _place_of(rule: Callable) -> Place | None:
    code = getattr(inspect.unwrap(rule), "__code__", None)
    if code is None or not places.is_users(code.co_filename):
        return None
    with suppress(OSError):  # its first line may be a decorator
        lines, first = inspect.getsourcelines(code)
        start = next((k for k, line in enumerate(lines) if "def " in line), 0)
        return Place(code.co_filename, first + start)
    return Place(code.co_filename, code.co_firstlineno)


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
    backward = _place_of(kind.backward) or places.here()
    own_forward = _place_of(kind.jvp) if _has_forward_rule(kind) else None
    return RuleCall(kind.__name__, backward, own_forward, program, names, values, fed_by)


def _used_results(outputs: list[Tensor]) -> dict[int, set[int]]:
    """For the number of each rule's node, which of its results lead to an output."""
    edges = [edge for node in nodes_behind(outputs) for edge in node.next_functions]
    used = defaultdict[int, set[int]](set)
    for node, k in [*edges, *((y.grad_fn, y.output_nr) for y in outputs)]:
        if isinstance(node, BackwardCFunction):
            used[node._sequence_nr()].add(k)
    return used


def _own_copy(value: Any) -> Any:
    """A rule may take entries out of the options that it is handed."""
    return copy(value) if isinstance(value, dict | list | set) else value


def _describe(node: Any) -> str:
    kind = node._forward_cls
    place = _place_of(kind.backward)
    return f"The backward rule of {kind.__name__}" + (f", on {place}," if place else "")


def _misuse_in_backward(outputs: list[Tensor], inputs: list, weights: list) -> Diagnosis | None:
    """Runs the backward pass twice over one forward pass, and watches each rule's incoming."""
    rules = list(filter(_is_hand_written, nodes_behind(outputs)))
    writers: list[str] = []
    handles = [handle for node in rules for handle in _watch_incoming(node, writers)]

    def back() -> np.ndarray:
        slopes = _back(outputs, inputs, [each.clone() for each in weights], retain_graph=True)
        return end_to_end(to_array(slope, copy=False) for slope in slopes)

    try:
        first = back()
    except RuntimeError:  # compiled code may refuse to keep its graph
        return None
    finally:
        for handle in handles:
            handle.remove()
    if writers:
        return Mistake.WRITES_TO_INCOMING.told(rule=writers[0])
    try:
        second = back()
    except Exception as error:
        return Mistake.SECOND_CALL.told(what=f"fails ({places.failure_of(error)})")
    roundoff = max(roundoff_of(str(x.dtype).removeprefix("torch.")) for x in (*inputs, *outputs))
    if length(second - first) > roundoff**0.5 * length(first):  # a GPU may sum in any order
        return Mistake.SECOND_CALL.told(what="gives another answer")
    return None


def _watch_incoming(node: Any, writers: list[str]) -> list:
    kept: list[tuple[Tensor, Tensor]] = []

    def before(incoming: tuple) -> None:
        kept[:] = [(x, x.clone()) for x in incoming if x is not None and not x.is_sparse]

    def after(*_: tuple) -> None:
        if not all(torch.allclose(x, copy, 0, 0, equal_nan=True) for x, copy in kept):
            writers.append(_describe(node))
        kept.clear()

    return [node.register_prehook(before), node.register_hook(after)]


def _fails_without_incoming(run: Callable, inputs: list, weights: list) -> Diagnosis | None:
    """A rule that has asked for None in place of zeros gets it for each result that is unused."""
    undefined: Any = torch._C._functions.UndefinedGrad()
    for unused in [None, *range(min(len(weights), 4) if len(weights) > 1 else 0)]:
        outputs = [undefined(y) if unused in (None, k) else y for k, y in enumerate(run())]
        try:
            _back(outputs, inputs, [each.clone() for each in weights])
        except Exception as error:
            return Mistake.MISSING_INCOMING.told(failure=places.failure_of(error))
    return None
