"""The tensors that a function reaches by itself become values, like any argument's arrays."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge
from torch.nn import Parameter

from study import SEED
from study.check.frameworks import Library
from study.check.frameworks.in_torch import private
from study.check.frameworks.in_torch.custom_rules import JointResults
from study.check.frameworks.in_torch.graph import forward, leaves_of, nodes_behind, tracking
from study.check.frameworks.program import Program
from study.check.gradients.call import Call
from study.check.infer.example import refuse_unusable
from study.check.running.trees import as_real, from_real, to_array
from study.errors import BadInput, CallFailed
from study.text import printable


def with_tensors_reached(call: Call, originals: Sequence[Any], vary_them: bool) -> Call:
    """Every tensor that requires a gradient and that the run uses is varied, whatever holds it.

    Results that their own maker has marked as not differentiable are left out.
    """
    function, known = call.function, call.function.surroundings.tensors
    torch.clear_autocast_cache()  # its rounded weights would look as if computed before the run
    first_node = private.next_node_number()
    outputs = _tracked_results(function, call.values)
    _refuse_reentrant_checkpoint(outputs)
    in_graph, upstream = _sources(outputs, first_node, [tensor for _, tensor in known.values()])

    # An argument that the function also reaches by another way must change there too.
    held = {
        k: x
        for k, x in enumerate(originals)
        if k in function.varied and id(x) in in_graph.keys() | known.keys()
        if x.requires_grad and id(x) not in upstream
    }
    named = [each for key, each in known.items() if key in in_graph or _is_weight(each[1])]
    # The leaves that a run makes for itself, like our copies of its arguments, are new each time.
    lasting = {id(x): x for x in leaves_of(_tracked_results(function, call.values))}
    unnamed = [x for key, x in in_graph.items() if key not in known and key in lasting]
    named += [(f"parameter {k} of shape {tuple(x.shape)}", x) for k, x in enumerate(unnamed)]
    named = [(name, x) for name, x in named if not any(x is each for each in held.values())]
    if vary_them:
        _refuse_used_twice([each for each in named if id(each[1]) in upstream], outputs, first_node)
    able = [x for _, x in named if vary_them and x.requires_grad and id(x) not in upstream]
    unseen = _with_effect(call, [x for x in able if id(x) not in in_graph])
    chosen = {id(x) for x in able if x.numel() and id(x) in in_graph} | set(map(id, unseen))

    names, values, still = list(call.names), list(call.values), []
    for name, tensor in named:
        if id(tensor) in chosen:
            refuse_unusable(tensor)
            held[len(values)] = tensor
            names.append(printable(name) + "'" * (name in names))
            values.append(to_array(tensor, copy=False))
        elif isinstance(tensor, Parameter) or id(tensor) in in_graph or not vary_them:
            still.append(printable(name))
    counted = _differentiable(function, call.values, outputs)

    def counted_results(arguments: list) -> list:
        results = function.call(arguments)
        return [results[k] for k in counted]

    varied = tuple(sorted({*function.varied, *held}))
    program = function.calling(counted_results, varied=varied, held=held)
    return replace(call, names=names, values=values, function=program, held_still=tuple(still))


def _refuse_reentrant_checkpoint(outputs: list[Tensor]) -> None:
    rules = filter(None, map(private.function_of, nodes_behind(outputs)))
    if any(rule.__module__ == "torch.utils.checkpoint" for rule in rules):
        raise BadInput(
            "It uses a reentrant checkpoint, which gives its gradients only by adding them to "
            ".grad, and a check leaves .grad alone. Give the checkpoint use_reentrant=False."
        )


def _refuse_used_twice(
    upstream: list[tuple[str, Tensor]], outputs: list[Tensor], first_node: int
) -> None:
    """Autograd would follow such a tensor into an old result, which no change of it reaches."""
    own = (node for node in nodes_behind(outputs) if private.number_of(node) >= first_node)
    used = {earlier for node in own for earlier, _ in node.next_functions}
    for name, tensor in upstream:
        if get_gradient_edge(tensor).node in used:
            raise BadInput(
                f"It uses {printable(name)}, and also a tensor that was computed from that before "
                "the call. Compute that tensor inside the function, or detach it."
            )


def _is_weight(tensor: Tensor) -> bool:
    return isinstance(tensor, Parameter) or (tensor.requires_grad and tensor.is_leaf)


def _sources(
    outputs: list[Tensor], first_node: int, known: list[Tensor]
) -> tuple[dict[int, Tensor], set[int]]:
    """The tensors at which this run's graph starts, by id, and the ids of those further upstream.

    A tensor that was computed before the run would not follow a change upstream of it.
    """
    nodes = set(nodes_behind(outputs))
    leaves = {node: [node.variable] for node in nodes if hasattr(node, "variable")}
    older = {node for node in nodes - leaves.keys() if private.number_of(node) < first_node}
    made_by = leaves | {node: [x for x in known if x.grad_fn is node] for node in older}
    behind_older = {earlier for node in older for earlier, _ in node.next_functions}
    sources = [x for node in nodes_behind(outputs) for x in made_by.get(node, ())]
    sources += [y for y in outputs if y.requires_grad and y.is_leaf]
    upstream = {id(x) for node in behind_older for x in made_by.get(node, ())}
    return {id(x): x for x in sources}, upstream


def _with_effect(call: Call, tensors: list[Tensor]) -> list[Tensor]:
    """Those that change the results although autograd has not seen them, as after `detach`."""
    function, rng = call.function, np.random.default_rng(SEED)

    def results_after_moving(moved: list[Tensor]) -> np.ndarray | None:
        arrays = [to_array(tensor, copy=False) for tensor in moved]
        others = [from_real(rng.uniform(0.5, 1, as_real(x).size), x) + x for x in arrays]
        held = dict(enumerate(moved, len(call.values)))
        try:
            return replace(function, held=held).run([*call.values, *others])
        except CallFailed:
            return None
        finally:
            function.surroundings.put_back()

    def have_effect(moved: list[Tensor]) -> bool:
        found = results_after_moving(moved)
        return found is None or usual is None or not np.array_equal(found, usual, equal_nan=True)

    usual = results_after_moving([]) if tensors else None
    return [x for x in tensors if have_effect([x])] if tensors and have_effect(tensors) else []


def _differentiable(function: Program, values: list[Any], outputs: list[Tensor]) -> list[int]:
    if all(y.requires_grad for y in outputs):
        return list(range(len(outputs)))
    joint = JointResults()
    outputs = _tracked_results(function, values, joint)
    return [k for k, y in enumerate(outputs) if not joint.is_marked_fixed(y)]


def _tracked_results(
    function: Program, values: list[Any], joint: JointResults | None = None
) -> list[Tensor]:
    untracked = replace(function, arrays=replace(function.arrays, library=Library.TORCH))
    for program in (tracking(function), untracked):  # it may refuse to track what we chose
        try:
            with program.entered(values) as given, joint.watching() if joint else nullcontext():
                return forward(program, given)
        except CallFailed as error:
            failure = error
        finally:
            function.surroundings.put_back()
    raise BadInput(f"It failed when called with tensors: {failure}.") from failure.__cause__
