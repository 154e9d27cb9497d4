"""Partings where both sides start from the same numbers, but hold them in another order."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, permutations

import numpy as np

from study.check.frameworks import Library
from study.check.ports import layouts
from study.check.ports.difference import Cause, Difference, PortSpot
from study.check.ports.fingerprint import apart
from study.check.ports.pairs import Pair
from study.check.ports.parting import PortParting
from study.check.ports.record.journal import Intermediate, Made, origin
from study.check.ports.runs import PortStanding
from study.check.ports.stretch import Stretch
from study.check.ports.weights import array_of, key_of, name_of

_MOST_TRIED = 14  # rearrangements of weights, at one parting
_KEEPING_ORDER = {
    *("convert_element_type", "broadcast_in_dim", "squeeze", "unsqueeze", "expand", "expand_dims"),
    *("copy", "clone", "_to_copy", "astype", "detach", "stop_gradient", "asarray", "_unsafe_view"),
}


def of_weight(parting: PortParting) -> tuple[Difference, PortStanding | None] | None:
    """A weight whose rearranging closes the gap, and how the programs stand once that is done.

    The last is None if other lines use the weight too, as they may be right.
    """
    trials = (
        (k, weight, *variant)
        for k in (1, 0)
        for weight in _weights_in(parting, k)
        for variant in _variants(weight, parting.standing.matching.twin_of(k, weight))
    )
    for k, weight, cause, code, array in islice(trials, _MOST_TRIED if parting.arrangement else 0):
        after = parting.standing.changed(k, sources={key_of(weight): array})
        if parting.is_closed_in(after):
            twin = parting.standing.matching.twin_of(k, weight)
            ours = _use_of(weight, parting.stretches[k])
            theirs = _use_of(twin and origin(twin), parting.stretches[1 - k])
            spots = {k: replace(ours, advice=code), 1 - k: theirs}
            steps = parting.standing.journals[k].steps
            uses = {
                x.site
                for x in steps
                if x.made is Made.COMPUTED and weight in map(origin, x.parents)
            }
            return Difference(cause, spots[0], spots[1]), after if len(uses) == 1 else None
    return None


def of_step(parting: PortParting) -> tuple[Difference, None] | None:
    """An array that both have, but that a reshape or a transposition has put in another order."""
    pairs = [
        (a, b)
        for b in parting.stretches[1].operands
        if origin(b).made is not Made.HELD and b.value is not None
        for a in _twins(b, parting.stretches[0].operands)[:1]
    ]
    for a, b in pairs:
        if all(_is_scrambled(x, b) for x in _twins(b, parting.stretches[0].operands)):
            return Difference(Cause.ORDER, *_spots(a, b, parting.stretches)), None
    for a, b in pairs:
        assert b.value is not None
        for axes in (
            layouts.swapped_axes(b.shape)[:3] if b.source is None and parting.arrangement else ()
        ):
            after = parting.standing.changed(1, steps={b.index: b.value.swapaxes(*axes)})
            if parting.is_closed_in(after):
                return Difference(Cause.ORDER, *_spots(a, b, parting.stretches)), None
    return None


def of_result(pair: Pair, standing: PortStanding) -> Difference:
    """Results with the same numbers. The advice is an arrangement that was seen to fit."""
    spots = [PortSpot(), PortSpot()]
    if all(pair.steps):
        ends = [standing.stretch(k, pair.steps[k]) for k in (0, 1)]
        spots = list(_spots(pair.steps[0][-1], pair.steps[1][-1], ends))
    for k in (0, 1):
        if (found := layouts.fitting(pair.values[k], pair.values[1 - k])) is not None:
            spots[k] = replace(
                spots[k], advice=_code(found, pair.values[k], standing.runs.sides[k].library)
            )
    return Difference(
        Cause.OUTPUT_ORDER, spots[0], spots[1], in_gradient=pair.is_gradient, subject=pair.name
    )


def _code(found: layouts.Rearrangement, array: np.ndarray, library: Library) -> str:
    permute = "permute" if library is Library.TORCH else "transpose"
    if found.axes == tuple(sorted(found.axes)):
        return f"y.reshape({found.shape})"
    for axes in permutations(range(array.ndim)) if array.ndim <= 5 else ():
        if np.array_equal(array.transpose(axes), found.of(array)):
            return f"y.{permute}{axes}"
    return f"y.reshape({found.split}).{permute}{found.axes}.reshape({found.shape})"


def _weights_in(parting: PortParting, k: int) -> list[Intermediate]:
    """Those with a twin on the first side have been tried on the second."""
    stretch = parting.stretches[k]
    found = [origin(step) for step in [*stretch.steps, *(stretch.operands if k == 1 else [])]]
    weights = [step for step in found if step.made is Made.HELD and step.fingerprint.is_telling]
    return sorted(dict.fromkeys(weights), key=lambda step: -len(step.shape))


def _variants(
    weight: Intermediate, twin: Intermediate | None
) -> Iterator[tuple[Cause, str, np.ndarray]]:
    array, swaps = array_of(weight), layouts.swapped_axes(weight.shape)
    for i, j in swaps:
        code = "w.T" if array.ndim == 2 else f"w.swapaxes({i}, {j})"
        yield Cause.TRANSPOSED, code, array.swapaxes(i, j)
    axes = tuple(range(array.ndim))
    for flips in [axes[:-2], axes[2:]] if array.ndim > 2 else [(axis,) for axis in axes]:
        yield Cause.FLIPPED, f"np.flip(w, {flips})", np.flip(array, flips)
        for i, j in (swap for swap in swaps if array.ndim > 2 and set(swap).isdisjoint(flips)):
            code = f"np.flip(w, {flips}).swapaxes({i}, {j})"
            yield Cause.FLIPPED, code, np.flip(array, flips).swapaxes(i, j)
    if twin is not None and origin(twin).source is not None:  # reshaped where it needed transposing
        other = array_of(origin(twin))
        for each in layouts.arrangements(other.shape, array.shape):
            if not np.array_equal(each.of(other), array):
                yield Cause.ORDER, "", each.of(other)


def _use_of(weight: Intermediate | None, stretch: Stretch) -> PortSpot:
    """Where a weight is rearranged on its way into the stretch, or else where it is used."""
    for step in stretch.computed if weight else ():
        for operand in (parent for parent in step.parents if origin(parent) is weight):
            assert weight is not None
            moves = [x for x in _moves(operand) if x.site.place != step.site.place]
            return replace(
                stretch.spot(next(iter(moves), step), alone=True), weights=(name_of(weight),)
            )
    return stretch.spot()


def _twins(step: Intermediate, among: list[Intermediate]) -> list[Intermediate]:
    alike = (x for x in among if x.size == step.size and x.value is not None)
    return [x for x in alike if apart(x.fingerprint, step.fingerprint) < 1e-9]


def _is_scrambled(a: Intermediate, b: Intermediate) -> bool:
    """Whether no permuting, joining or splitting of whole axes makes one the other."""
    if a.value is None or b.value is None or a.size != b.size:
        return False
    return layouts.fitting(a.value, b.value) is None


def _spots(
    a: Intermediate, b: Intermediate, stretches: tuple[Stretch, Stretch] | list[Stretch]
) -> tuple[PortSpot, PortSpot]:
    """The moves to blame, going back through any steps that work entry by entry."""
    differ: Callable = _is_scrambled if _is_scrambled(a, b) else _is_transposed
    while differ(origin(a), origin(b)):
        earlier = [(x, y) for y in origin(b).parents for x in _twins(y, list(origin(a).parents))]
        if not (earlier := [(x, y) for x, y in earlier if differ(x, y)]):
            break
        a, b = earlier[0]
    spots = []
    for ours, theirs, stretch in zip((a, b), (b, a), stretches, strict=True):
        moves = _moves(ours)
        blamed = next(
            (x for x in moves if _is_scrambled(x, theirs)), moves[-1] if moves else origin(ours)
        )
        spot = stretch.spot(None if blamed.source else blamed, alone=True)
        spots.append(replace(spot, settings=(f"shape {blamed.shape}",)))
    return spots[0], spots[1]


def _is_transposed(a: Intermediate, b: Intermediate) -> bool:
    if a.value is None or b.value is None or a.size != b.size:
        return False
    return not np.allclose(a.value.ravel(), b.value.ravel())


def _moves(step: Intermediate) -> list[Intermediate]:
    """The rearrangements that led to it and could change its order, the earliest first."""
    found = []
    while step.made is Made.REARRANGED and step.parents:
        found.append(step)
        step = step.parents[0]
    return [each for each in reversed(found) if each.operation not in _KEEPING_ORDER]
