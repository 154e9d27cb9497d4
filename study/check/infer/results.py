"""Which part of a result is the gradient by which argument. Keys and order bind before shapes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import islice, permutations, product
from numbers import Number
from typing import Any

import numpy as np

from study.check.infer.example import Example
from study.check.infer.roles import Role, role_of
from study.check.running.trees import (
    NOWHERE,
    Attribute,
    Keys,
    is_array,
    is_float,
    label,
    leaves,
    part,
)
from study.errors import BadInput
from study.text import printable

Shape = tuple[int, ...]
Match = dict[int, Keys]  # a leaf of the example, and the part of the result that is by it

LOSS_WORDS = ("loss", "cost", "j", "value", "objective", "total", "total_loss")
MOST_MATCHES = 12


def parts_of(result: Any, whole_lists: bool = False) -> dict[Keys, Shape]:
    """The shape of each array in a result. With `whole_lists`, a list of numbers counts as one."""
    shapes = {}
    for keys, leaf in leaves(result):
        if is_array(leaf) or isinstance(leaf, int | float | complex):
            shape = tuple(getattr(leaf, "shape", ()))
            while whole_lists and keys and _is_like_array(siblings := part(result, keys[:-1])):
                keys, shape = keys[:-1], (len(siblings), *shape)
            shapes[keys] = shape
    return shapes


def refuse_opaque(result: Any) -> None:
    """A check of autodiff must not pass over a result whose arrays it can't get at."""
    for keys, leaf in leaves(result):
        if not is_array(leaf) and _may_hold_arrays(leaf):
            raise BadInput(
                f"{printable(label(('The result', *keys)))} is a {printable(type(leaf).__name__)}, "
                "and we can't tell which arrays in it count. Return the arrays themselves, in a "
                "tuple or a dict, or leave it out."
            )


def _may_hold_arrays(value: Any, depth: int = 3) -> bool:
    """An object whose attributes are all plain, such as a solver's count of steps, holds none."""
    is_plain = value is None or isinstance(value, Number | str | bytes | range | Enum | type)
    if is_plain or isinstance(value, np.dtype) or type(value).__name__ in ("dtype", "device"):
        return False
    if is_array(value) or callable(value) or not (depth and getattr(value, "__dict__", None)):
        return True
    return any(_may_hold_arrays(leaf, depth - 1) for _, leaf in leaves(vars(value)))


def _is_like_array(tree: Any) -> bool:
    if not isinstance(tree, list | tuple) or any(x is None for x in tree):
        return False
    shapes = {tuple(getattr(leaf, "shape", ())) for _, leaf in leaves(tree)}
    return len(shapes) == 1 and shapes <= {(), (1,)} and len({type(x) is list for x in tree}) == 1


def is_scalar(shape: Shape) -> bool:
    return all(n == 1 for n in shape)


def form(shape: Shape) -> Shape:
    return () if is_scalar(shape) else shape


def numbers_in(result: Any, alone: bool = False) -> list[Keys]:
    """The parts that could be a loss: one by that name, or the first, the last and any others.

    A number that is the whole result counts only if it may stand `alone`.
    """
    shapes = parts_of(result)
    found = [
        keys for keys, shape in shapes.items() if is_scalar(shape) and (alone or len(shapes) > 1)
    ]
    for word in LOSS_WORDS:
        if named := [keys for keys in found if _word(keys).lower() == word]:
            return named
    ends = [keys for keys in (next(iter(shapes)), next(reversed(shapes))) if keys in found]
    return list(dict.fromkeys(ends + found))[:3]


def without(shapes: dict[Keys, Any], left_out: Keys | None) -> dict[Keys, Any]:
    if left_out is None:
        return shapes
    return {keys: shape for keys, shape in shapes.items() if keys[: len(left_out)] != left_out}


def matches(
    result: Any, example: Example, wrt: Sequence[str] | None, loss: Keys | None = None
) -> Iterator[Match]:
    """Each way to give all the parts but the `loss` to arguments, the likeliest first."""
    nones = without({keys: None for keys, leaf in leaves(result) if leaf is None}, loss)
    for whole_lists, split in ((False, False), (True, False), (False, True)):
        shapes = without(parts_of(result, whole_lists), loss)
        if split:  # as in np.array([dw, db])
            vectors = [
                (keys, shape[0]) for keys, shape in shapes.items() if len(shape) == len(shapes) == 1
            ]
            shapes = {(*keys, k): () for keys, count in vectors for k in range(count)}
        order = _in_order(result, shapes, nones) if nones and not split else list(shapes)
        parts: dict[Keys, Shape | None] = {keys: shapes.get(keys) for keys in order}
        some = islice(_matches(parts, example, wrt) if shapes else (), MOST_MATCHES)
        found = [_with_missing(match, result, example, wrt) for match in some]
        if found := [each for each in found if not wrt or len(each) == len(example.floats(wrt))]:
            yield from found
            return


def _with_missing(match: Match, result: Any, example: Example, wrt: Sequence[str] | None) -> Match:
    """A dict or a list of gradients has one for every weight. One that it lacks is missing."""
    holders = {k: part(result, keys[:-1]) for k, keys in match.items() if keys}
    begun = {
        example.paths[k][0]
        for k in match
        if isinstance(holders.get(k), Mapping | list) or example.role(k) is Role.WEIGHTS
    }
    is_by_name = any(
        isinstance(holder, Mapping) and (wrt is not None or example.role(k) is Role.WEIGHTS)
        for k, holder in holders.items()
    )

    def is_missing(k: int) -> bool:
        path = example.paths[k]
        if path[0] not in begun:
            return is_by_name and (wrt is not None or example.role(k) in (Role.WEIGHTS, Role.BIAS))
        own = role_of(_word(path))
        if is_float(example.values[k]):  # the dict may hold the data too
            return wrt is not None or own not in (Role.TABLE, Role.TARGET, Role.PENALTY)
        return wrt is not None or own in (Role.WEIGHTS, Role.BIAS)

    due = [k for k in example.floats(wrt) if k in match or is_missing(k)]
    return {k: match.get(k, NOWHERE) for k in sorted(due)}


def _in_order(result: Any, shapes: dict[Keys, Shape], nones: dict[Keys, None]) -> list[Keys]:
    heads = (keys[:n] for keys, _ in leaves(result) for n in range(len(keys) + 1))
    return [keys for keys in dict.fromkeys(heads) if keys in shapes or keys in nones]


def refuse_misplaced(result: Any, example: Example, match: Match) -> None:
    """A key or a place says which argument a part is for, and its shape must then agree."""
    shapes = parts_of(result) | parts_of(result, whole_lists=True)
    for k, keys in match.items():
        due = np.shape(example.values[k])
        if keys in shapes and form(shapes[keys]) != form(due):
            raise BadInput(
                f"{printable(label(('The result', *keys)))} is in the place of the gradient by "
                f"{example.names[k]}, which has shape {due}, but it has shape {shapes[keys]}."
            )


def _word(keys: Keys) -> str:
    return keys[-1] if keys and isinstance(keys[-1], str) else ""


def _matches(
    parts: dict[Keys, Shape | None], example: Example, wrt: Sequence[str] | None
) -> Iterator[Match]:
    """A part whose shape is None is None itself."""
    free = {k: form(np.shape(example.values[k])) for k in example.floats(wrt)}
    bound = _by_key(parts, example, example.floats())
    # A part under the key of an argument that `wrt` leaves out is no other's gradient.
    unwanted = [keys for k, keys in bound.items() if k not in free]
    parts = {keys: shape for keys, shape in parts.items() if keys not in unwanted}
    bound = {k: keys for k, keys in bound.items() if k in free}
    for binder in (_by_structure, _by_order):
        rest = {keys: shape for keys, shape in parts.items() if keys not in bound.values()}
        bound |= binder(rest, example, [k for k in free if k not in bound], wrt)
    groups: dict[Shape, list[Keys]] = {}
    for keys, shape in parts.items():
        if shape is not None and keys not in bound.values():
            groups.setdefault(form(shape), []).append(keys)

    def takers(shape: Shape) -> list[tuple[int, ...]]:
        """The likeliest ones in the order of the arguments, and then any others in any order."""
        able = [k for k in free if free[k] == shape and k not in bound]
        first = sorted(able[: len(groups[shape])], key=lambda k: _turn(k, example, wrt))
        others = islice(permutations(able, len(groups[shape])), MOST_MATCHES)
        return (
            list(dict.fromkeys([tuple(first), *others])) if len(first) == len(groups[shape]) else []
        )

    for choice in product(*map(takers, groups)):
        pairs = (
            zip(ks, group, strict=True) for ks, group in zip(choice, groups.values(), strict=True)
        )
        match = bound | {k: keys for each in pairs for k, keys in each}
        # None says that nothing is claimed for data. For a weight it is a missing gradient.
        match = {
            k: keys
            for k, keys in match.items()
            if parts[keys] is not None or _is_due(k, example, wrt)
        }
        if match:
            yield dict(sorted(match.items()))


def _is_due(k: int, example: Example, wrt: Sequence[str] | None) -> bool:
    """Whether it is a weight. A plain float inside a module is a setting, such as a layer's ε."""
    if len(example.paths[k]) == 1:
        return wrt is not None or example.role(k) in (Role.WEIGHTS, Role.BIAS)
    if not is_float(example.values[k]) and isinstance(example.paths[k][-1], Attribute):
        return False
    return wrt is not None or example.role(k) not in (Role.TABLE, Role.TARGET)


def _by_key(parts: dict[Keys, Shape | None], example: Example, free: list[int]) -> Match:
    """A part under the path of an argument's leaf, or under a name such as `w` or `dw`."""

    def is_named(k: int, keys: Keys) -> bool:
        word = _word(example.paths[k])
        spellings = [word, f"d{word}", f"d_{word}", f"grad_{word}", f"{word}_grad", f"dJ_d{word}"]
        return bool(word) and _word(keys) in spellings

    def has_path(k: int, keys: Keys) -> bool:
        inner = example.paths[k][1:]
        has_word = any(isinstance(key, str) for key in inner)
        return keys == example.paths[k] or (has_word and keys[-len(inner) :] == inner)

    match: Match = {}
    for test in (has_path, is_named):
        for keys in (keys for keys in parts if keys not in match.values()):
            named = [k for k in free if k not in match and test(k, keys)]
            if len(named) == 1:
                match[named[0]] = keys
    return match


def _by_structure(
    parts: dict[Keys, Shape | None], example: Example, free: list[int], _: Sequence[str] | None
) -> Match:
    """A list in the result that holds the same arrays as a list among the arguments, by place."""
    match: Match = {}
    for name in dict.fromkeys(example.paths[k][0] for k in free):
        own = {example.paths[k][1:]: k for k in free if example.paths[k][0] == name}
        if len(own) < 2 or not all(is_float(example.values[k]) for k in own.values()):
            continue
        due = Counter(form(example.values[k].shape) for k in own.values())
        for head in dict.fromkeys(keys[:n] for keys in parts for n in range(len(keys))):
            inside = {keys[len(head) :]: keys for keys in parts if keys[: len(head)] == head}
            shapes = (parts[keys] for keys in inside.values())
            fits = Counter(form(shape) for shape in shapes if shape is not None) <= due
            if (
                inside.keys() == own.keys()
                and fits
                and not set(inside.values()) & set(match.values())
            ):
                match |= {own[path]: keys for path, keys in inside.items()}
                break
    return match


def _by_order(
    parts: dict[Keys, Shape | None], example: Example, free: list[int], wrt: Sequence[str] | None
) -> Match:
    """One part for each leaf that the user named, or a None that holds an argument's place."""
    ordered = sorted(free, key=lambda k: _turn(k, example, wrt))
    if wrt is not None and example.is_given and len(parts) == len(free) > 1:
        return dict(zip(ordered, parts, strict=True))
    if None not in parts.values():
        return {}
    weights = [k for k in ordered if example.role(k) in (Role.WEIGHTS, Role.BIAS)]
    for places in (ordered, range(len(example.values)), weights):
        if len(places) == len(parts):
            return {k: keys for k, keys in zip(places, parts, strict=True) if k in free}
    return {}


def _turn(k: int, example: Example, wrt: Sequence[str] | None) -> tuple[int, int]:
    return example.turn(k, wrt) if wrt else 0, k
