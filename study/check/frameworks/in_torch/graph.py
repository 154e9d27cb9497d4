"""A program's forward and backward pass, and the graph that autograd keeps between them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from study.check.frameworks import Arrays, Library
from study.check.frameworks.program import Program


def tracking(function: Program) -> Program:
    """The same program, on tensors that require a gradient."""
    return replace(function, arrays=Arrays(Library.TORCH, function.arrays.device, tracked=True))


def forward(function: Program, given: list) -> list[Tensor]:
    """Its arguments are copied, since it may work in place and a leaf can't be written to."""
    copied = set(function.varied) - function.held.keys()
    results = function([x.clone() if k in copied else x for k, x in enumerate(given)])
    return [y if isinstance(y, Tensor) else torch.as_tensor(y) for y in results]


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


def backward(outputs: list[Tensor], inputs: list, incoming: list, **options: bool) -> list[Tensor]:
    """The VJP by each input, with zeros for one that no gradient reaches."""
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
