"""Which part of a function's result is the loss, and which the gradient by which argument."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from study.check.infer.binding import Bound, Example, Keys
from study.check.trees import is_array, leaves, part


@dataclass(frozen=True)
class Reading:
    """Which part of a result is the gradient by which leaf of the example."""

    gradients: dict[int, Keys]
    loss: Keys | None = None


def parts_of(result: Any, whole_lists: bool = False) -> dict[Keys, tuple[int, ...]]:
    """The shape of each array in a result. With `whole_lists`, a list of numbers counts as one."""
    shapes = {}
    for keys, leaf in leaves(result):
        if is_array(leaf) or isinstance(leaf, int | float):
            shape = tuple(getattr(leaf, "shape", ()))
            while whole_lists and keys and _is_like_array(siblings := part(result, keys[:-1])):
                keys, shape = keys[:-1], (len(siblings), *shape)
            shapes[keys] = shape
    return shapes


def _is_like_array(tree: Any) -> bool:
    if not isinstance(tree, list | tuple):
        return False
    shapes = {tuple(getattr(leaf, "shape", ())) for _, leaf in leaves(tree)}
    return len(shapes) == 1 and shapes <= {(), (1,)} and len({type(x) is list for x in tree}) == 1


def is_scalar(shape: tuple[int, ...]) -> bool:
    return all(n == 1 for n in shape)


def numbers_in(bound: Bound) -> list[Keys]:
    """The parts that could be a loss: the first, the last, and then any others."""
    shapes = parts_of(bound.result)
    found = [keys for keys, shape in shapes.items() if is_scalar(shape) and len(shapes) > 1]
    if named := [keys for keys in found if str(keys[-1]).lower() in ("loss", "cost", "j", "value")]:
        return named
    ends = [keys for keys in (next(iter(shapes)), next(reversed(shapes))) if keys in found]
    return list(dict.fromkeys(ends + found))[:3]


def readings(
    bound: Bound, wrt: Sequence[str] | None, loss: Keys | None = None
) -> Iterator[Reading]:
    """Results go to arguments of their shape: by name where there is one, or else in order.

    After the first come those with the plain numbers in another order, as in (db, dw).
    """
    example = bound.example
    for whole_lists, split in ((False, False), (True, False), (False, True)):
        shapes = parts_of(bound.result, whole_lists)
        if loss is not None:
            shapes = {keys: shape for keys, shape in shapes.items() if keys[: len(loss)] != loss}
        if split:  # as in np.array([dw, db])
            vectors = [
                (keys, *shape) for keys, shape in shapes.items() if len(shape) == len(shapes) == 1
            ]
            shapes = {(*keys, k): () for keys, count in vectors for k in range(count)}
        if not (matched := _matched(shapes, example, wrt)):
            continue
        loose = [k for k, keys in matched.items() if is_scalar(shapes[keys]) and not _word(keys)]
        for order in permutations(loose) if len(loose) <= 3 else [loose]:
            swapped = {k: matched[other] for k, other in zip(loose, order, strict=True)}
            yield Reading(dict(sorted((matched | swapped).items())), loss)
        return


def _word(keys: Keys) -> str:
    return keys[-1] if keys and isinstance(keys[-1], str) else ""


def _matched(
    shapes: dict[Keys, tuple], example: Example, wrt: Sequence[str] | None
) -> dict[int, Keys]:
    def form(shape: tuple) -> tuple:
        return () if is_scalar(shape) else shape

    def is_named(k: int, keys: Keys) -> bool:
        path, word = example.paths[k], _word(example.paths[k])
        spellings = [word, f"d{word}", f"d_{word}", f"grad_{word}", f"{word}_grad", f"dJ_d{word}"]
        return bool(_word(keys)) and (keys == path[1:] or _word(keys) in spellings)

    free = {k: form(np.shape(example.values[k])) for k in example.floats(wrt)}
    matched: dict[int, Keys] = {}
    for keys in shapes:
        named = [k for k in free if free[k] == form(shapes[keys]) and is_named(k, keys)]
        if len(named) == 1:
            matched[named[0]] = keys
            del free[named[0]]
    rest = [keys for keys in shapes if keys not in matched.values()]
    for shape in {form(shapes[keys]) for keys in rest}:
        results = [keys for keys in rest if form(shapes[keys]) == shape]
        takers = [k for k in free if free[k] == shape][: len(results)]
        if len(takers) < len(results):
            return {}
        matched |= dict(
            zip(sorted(takers, key=lambda k: _turn(k, example, wrt)), results, strict=True)
        )
    return matched if wrt is None or len(matched) == len(example.floats(wrt)) else {}


def _turn(k: int, example: Example, wrt: Sequence[str] | None) -> tuple[int, int]:
    return wrt.index(example.paths[k][0]) if wrt else 0, k
