"""Changes to one program that could take the next difference away, the most telling first.

Each is only a guess until the program has been run with it.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np

from study.check.ports.decide import layouts
from study.check.ports.decide.weights import array_of, key_of
from study.check.ports.locate.matching import Matching
from study.check.ports.locate.region import Region
from study.check.ports.record.fingerprint import MASKED, distance, is_round, twins
from study.check.ports.record.journal import Changes, Intermediate, Made, fingerprints_of, origin
from study.check.ports.verdict import Cause

LIFTABLE = ("detach", "stop_gradient")
PLAIN = (0, 1, -1, 2, 0.5)  # constants that one way of writing a formula has and another hasn't
_HARMLESS_IN = ("softmax", "_softmax", "log_softmax", "logsumexp")  # they stop a shift that cancels
_SCALING = ("mul", "multiply", "div", "divide", "true_divide")
_FIRST_STEPS, _FIRST_ENDS = 12, 80  # of each side: for constants and weights, and for realigning
_MOST_LIKENED = 150  # pairs whose entries are compared, to choose which are run
_MISSING = 2  # steps that it counts for to suppose that one side has left a step out
_MOST_STOPS, _MOST_CONSTANTS, _MOST_WEIGHTS, _MOST_PAIRS = 8, 10, 14, 30

Steps = tuple[Intermediate | None, Intermediate | None]


class Repair(NamedTuple):
    cause: Cause
    side: int  # that is changed
    changes: Changes
    steps: Steps  # of each side: those at fault, or for an operation, those that should be equal
    code: str = ""  # that rearranges a weight `w` in this way


def repairs(regions: Sequence[Region]) -> Iterator[Repair]:
    yield from islice(_lifted_stops(regions), _MOST_STOPS)
    yield from islice(_constants(regions), _MOST_CONSTANTS)
    if not regions[0].matching.comparison.is_backward:
        yield from islice(_weights(regions), _MOST_WEIGHTS)
    yield from islice(realignments(regions), _MOST_PAIRS)


def realignments(regions: Sequence[Region], like: Sequence[Steps] = ()) -> Iterator[Repair]:
    """The second given a value of the first's. If they then agree further on, it was one quantity.

    With `like`, only at steps on the same lines as one of those pairs, as in the next layer.
    """
    matching = regions[0].matching
    given = matching.journals[1].changes.steps
    first, second = (_ends(each) for each in regions)
    pairs = [(a, b) for a in first for b in second if a.size == b.size and b.index not in given]
    pairs = [(a, b) for a, b in pairs if a in regions[0].soon or b in regions[1].soon]
    if like:
        lines = {tuple(map(_signature, each)) for each in like}
        pairs = [pair for pair in pairs if tuple(map(_signature, pair)) in lines]
    behind = {
        step: Region.behind(matching, k, step) for k in (0, 1) for step in {x[k] for x in pairs}
    }

    def cost(pair: tuple[Intermediate, Intermediate]) -> float:
        """Steps since the last agreement, weighed by what else the two have in common."""
        a, b = pair
        length = len(behind[a].computed) + len(behind[b].computed)
        length += _MISSING * (matching.agrees(0, a) or matching.agrees(1, b))
        is_near = distance(np.array(a.fingerprint), np.array(b.fingerprint)) < 0.02
        weight = (1 if is_near else 4) * (1 if a.operation == b.operation else 2)
        return length * weight * (1 if _starts(behind[a]) == _starts(behind[b]) else 3)

    def cost_by_entry(pair: tuple[Intermediate, Intermediate]) -> float:
        """The same, weighed by whether their entries go up and down together."""
        alike = layouts.likeness_of(array_of(pair[0]), array_of(pair[1]))
        is_akin = alike > 0.5 or pair[0].operation == pair[1].operation
        return cost(pair) * (0.5 if alike > 0.9 else 1 if is_akin else 8)

    for a, b in sorted(sorted(pairs, key=cost)[:_MOST_LIKENED], key=cost_by_entry):
        for arrangement in layouts.likeliest(array_of(a), array_of(b))[:3]:
            changes = Changes(steps={b.index: arrangement.of(array_of(a))})
            yield Repair(Cause.OPERATION, 1, changes, (a, b))


def further_repeats(matching: Matching, earlier: Steps, latest: Steps) -> list[Repair]:
    """Realignments at the steps that follow two like pairs at the same distances, as layers do."""
    found = []
    assert earlier[0] and earlier[1] and latest[0] and latest[1]
    starts, strides = (
        (latest[0].index, latest[1].index),
        (latest[0].index - earlier[0].index, latest[1].index - earlier[1].index),
    )
    later = (matching.journals[k].steps[starts[k] :: max(1, strides[k])][1:] for k in (0, 1))
    for a, b in zip(*later, strict=False):
        is_alike = (_signature(a), _signature(b)) == (_signature(latest[0]), _signature(latest[1]))
        if not (is_alike and a.value is not None and a.size == b.size):
            break
        like = np.broadcast_to(0.0, b.shape) if b.value is None else b.value
        for arrangement in layouts.likeliest(a.value, like)[:1]:
            changes = Changes(steps={b.index: arrangement.of(a.value)})
            found.append(Repair(Cause.OPERATION, 1, changes, (a, b)))
    return found


def own_stops(matching: Matching, k: int) -> list[Intermediate]:
    """Side `k`'s steps that stop a gradient, where the other side stops none."""
    ours, theirs = (
        [x for x in journal.steps if x.stops_gradient and not x.site.is_within(*_HARMLESS_IN)]
        for journal in (matching.journals[k], matching.journals[1 - k])
    )
    shared = twins(fingerprints_of(ours), fingerprints_of(theirs), 1e-9) >= 0
    return [step for step, is_shared in zip(ours, shared, strict=True) if not is_shared]


def own_numbers(numbers: Sequence[float], others: Sequence[float]) -> list[float]:
    """The constants that are not among the others, as they are or as their inverses."""

    def is_shared(number: float) -> bool:
        sizes = [abs(each) for each in others]
        return any(_is_same(x, abs(number)) or _is_same(x * abs(number), 1) for x in sizes)

    return [x for x in dict.fromkeys(numbers) if 0 < abs(x) < -MASKED and not is_shared(x)]


def by_side(k: int, ours: Intermediate | None, theirs: Intermediate | None) -> Steps:
    return (theirs, ours) if k else (ours, theirs)


def _lifted_stops(regions: Sequence[Region]) -> Iterator[Repair]:
    matching = regions[0].matching
    for k in (1, 0) if matching.comparison.is_backward else ():
        stops = {x.site.place: x for x in own_stops(matching, k) if x.operation in LIFTABLE}
        for place, stop in reversed(stops.items()):
            changes = Changes(lifted=frozenset([place]))
            yield Repair(Cause.STOPPED, k, changes, by_side(k, stop, None))


def _constants(regions: Sequence[Region]) -> Iterator[Repair]:
    """A constant of one for a constant of the other, or for the one that would close the gap."""
    soon = [_first_steps(each) for each in regions]
    numbers = [[number for step in side for number in step.numbers] for side in soon]
    own = [set(own_numbers(numbers[k], numbers[1 - k])) for k in (0, 1)]
    uses = [[(x, n) for x in soon[k] for n in x.numbers if n in own[k]] for k in (0, 1)]
    uses = [sorted(side, key=lambda use: use[1] in PLAIN)[:3] for side in uses]
    tried: set[tuple] = set()
    swaps = [(k, *pair) for pair in product(*uses) for k in (1, 0)]
    swaps = [(k, *((b, a) if k else (a, b))) for k, a, b in swaps]
    for k, (step, number), (other, wanted) in chain(swaps[:6], _factors(regions)):
        if (k, number, wanted) not in tried:
            tried.add((k, number, wanted))
            yield Repair(Cause.CONSTANT, k, Changes({number: wanted}), by_side(k, step, other))


def _factors(regions: Sequence[Region]) -> Iterator[tuple]:
    """Steps that scale by a number, with the number that would make them one of the other's."""
    matching, soon = regions[0].matching, [each.soon[:_FIRST_ENDS] for each in regions]
    for k in (1, 0):
        others = matching.journals[1 - k]
        shared = {x.numbers for x in regions[1 - k].soon if x.operation in _SCALING}
        scaling = (x for x in soon[k] if x.operation in _SCALING and len(x.numbers) == 1)
        for step in (x for x in scaling if x.numbers not in shared):
            ratios = others.fingerprints[:, 2] / (step.fingerprint.rms or math.nan)
            scaled = np.array(step.fingerprint) * ratios[:, None]
            alike = np.flatnonzero(distance(scaled, others.fingerprints) < matching.tolerance)
            for other in (others.steps[n] for n in alike if ratios[n] > 0):
                power = -1 if "div" in step.operation else 1
                wanted = float(step.numbers[0] * ratios[other.index] ** power)
                is_likely = step.size > 1 or (other in soon[1 - k] and is_round(wanted))
                if is_likely and other.size == step.size and not matching.agrees(1 - k, other):
                    yield k, (step, step.numbers[0]), (other, wanted)


def _weights(regions: Sequence[Region]) -> Iterator[Repair]:
    """A weight that changes places with another, or that is put in another order."""
    matching = regions[0].matching
    ours, theirs = (
        {
            weight: step
            for step in (regions[1].frontier if k else regions[0].soon)[:_FIRST_STEPS][::-1]
            for weight in map(origin, step.parents)
            if weight.made is Made.HELD and weight.is_float and weight.fingerprint.is_telling
            if not matching.is_move(step)
        }
        for k in (1, 0)
    )
    ours, theirs = dict(reversed(ours.items())), dict(reversed(theirs.items()))
    wanted = {origin(twin): x for x in theirs if (twin := matching.twin(0, x))}
    for weight, step in ours.items():
        twin = matching.twin(1, weight)
        if twin is None:
            continue
        twin, array = origin(twin), array_of(weight)
        rivals = [x for x in wanted if x.source and x.shape == weight.shape and x is not weight]
        is_later = {
            x: twin not in theirs or theirs[wanted[x]].index < theirs[twin].index for x in rivals
        }
        for rival in [x for x in rivals if is_later[x]][:2]:
            sources = {key_of(weight): array_of(rival), key_of(rival): array}
            steps = theirs[wanted[rival]], step
            yield Repair(Cause.SWAPPED_WEIGHTS, 1, Changes(sources=sources), steps)
        for cause, code, other in _orders(array, twin) if twin in theirs else ():
            changes = Changes(sources={key_of(weight): other})
            yield Repair(cause, 1, changes, (theirs[twin], step), code)


def _orders(array: np.ndarray, twin: Intermediate) -> Iterator[tuple[Cause, str, np.ndarray]]:
    """The orders that a weight may have been meant to have, each with its code."""
    swaps, axes = layouts.swapped_axes(array.shape), tuple(range(array.ndim))
    for i, j in swaps:
        code = "w.T" if array.ndim == 2 else f"w.swapaxes({i}, {j})"
        yield Cause.TRANSPOSED, code, array.swapaxes(i, j)
    for flips in [axes[:-2], axes[2:]] if array.ndim > 2 else [(axis,) for axis in axes]:
        yield Cause.FLIPPED, f"np.flip(w, {flips})", np.flip(array, flips)
        for i, j in (swap for swap in swaps if array.ndim > 2 and set(swap).isdisjoint(flips)):
            code = f"np.flip(w, {flips}).swapaxes({i}, {j})"
            yield Cause.FLIPPED, code, np.flip(array, flips).swapaxes(i, j)
    for each in layouts.arrangements(twin.shape, array.shape):  # reshaped, and not transposed
        if not np.array_equal(other := each.of(array_of(twin)), array):
            yield Cause.ORDER, "", other


def _first_steps(region: Region) -> list[Intermediate]:
    """Those on the lines of its first wrong steps, and the few that follow."""
    lines = {step.site.place for step in region.frontier[:_FIRST_STEPS]}
    start = region.soon.index(region.frontier[0]) if region.frontier else 0
    steps = region.soon[max(0, start - _FIRST_STEPS) : start + _FIRST_STEPS]
    return [x for x in steps if x.site.place in lines or x in region.soon[: start + 3]]


def _ends(region: Region) -> list[Intermediate]:
    """Its first steps, and the last that agreed, one of which is the end if a step is missing."""
    agreed = [
        origin(x) for step in region.frontier[:8] for x in step.parents if x in region.operands
    ]
    agreed = [x for x in dict.fromkeys(agreed) if x.made is Made.COMPUTED]
    steps = [*region.soon[:_FIRST_ENDS], *agreed]
    return [x for x in steps if x.value is not None and Matching.has_numbers(x)]


def _starts(region: Region) -> set[str]:
    """What it starts from, in terms that mean the same in the other program."""
    telling = (x for x in region.operands if x.is_float and x.fingerprint.is_telling)
    return {f"{x.fingerprint.rms:.6g}" for x in telling}


def _signature(step: Intermediate | None) -> tuple | None:
    return (step.operation, step.site.place, step.site.frames[-1:]) if step else None


def _is_same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-13)
