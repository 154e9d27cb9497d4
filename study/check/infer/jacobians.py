"""The ways in which a result can be the Jacobian of another function's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from study.check.infer.example import Example
from study.check.infer.results import Shape, form, parts_of
from study.check.running.trees import Keys


def layouts(
    jacobian: Any, outputs: dict[Keys, Shape], example: Example, wrt: Sequence[str] | None
) -> Iterator[tuple[list[int], list[Keys]]]:
    """The leaves that it may be by, and its parts: one matrix, or a block for each result and leaf.

    Keys bind before shapes, as JAX sorts a dict and its user may not.
    """
    blocks, rows = parts_of(jacobian), sum(map(math.prod, outputs.values()))
    for varied in _choices(example, wrt) if rows > 1 else ():
        inputs = [np.shape(example.values[k]) for k in varied]
        due = [form(output + own) for output in outputs.values() for own in inputs]
        keyed = [output + keys for output in outputs for keys in _keys_of(varied, example)]
        order = keyed if set(keyed) == blocks.keys() else list(blocks)
        if [form(blocks[keys]) for keys in order] == due:
            yield varied, order
        elif _as_matrix(jacobian) == (rows, sum(map(math.prod, inputs))):
            yield varied, [()]


def _choices(example: Example, wrt: Sequence[str] | None) -> list[list[int]]:
    """Each argument alone, the likeliest first, and then each run of neighbours."""
    floats = example.floats(wrt)

    def leaves_of(names: Sequence[str]) -> list[int]:
        return [k for name in names for k in sorted(floats) if example.paths[k][0] == name]

    if wrt:
        return [sorted(floats, key=lambda k: example.turn(k, wrt))] if floats else []
    likely = list(dict.fromkeys(example.paths[k][0] for k in floats))
    names = [name for name in example.arguments if name in likely]
    runs = [names[k : k + n] for n in range(len(names), 1, -1) for k in range(len(names) - n + 1)]
    return [leaves_of(each) for each in [*([name] for name in likely), *runs]]


def _keys_of(varied: list[int], example: Example) -> list[Keys]:
    """As frameworks have them: several arguments are numbered, and a single one is not."""
    names = list(dict.fromkeys(example.paths[k][0] for k in varied))
    paths = [example.paths[k] for k in varied]
    if len(names) == 1:
        return [path[1:] for path in paths]
    return [(names.index(path[0]), *path[1:]) for path in paths]


def _as_matrix(result: Any) -> Shape:
    """Its shape, if it is one array or a list of rows."""
    shapes = list(parts_of(result, whole_lists=True).values())
    if len(shapes) > 1 and isinstance(result, list | tuple) and len(set(shapes)) == 1:
        return (len(shapes), *shapes[0])
    return shapes[0] if len(shapes) == 1 else ()
