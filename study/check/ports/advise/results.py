"""Differences that show in the results or the weights themselves, and need no search."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from study.check.frameworks import Library
from study.check.ports.decide import layouts
from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.pairs import Kind, Pair, largest_gap, likeliest_order
from study.check.ports.decide.weights import Weights, is_named, names_of
from study.check.ports.locate.matching import Matching
from study.check.ports.locate.region import Region, places_of
from study.check.ports.locate.suspects import MOST_LINES
from study.check.ports.record.journal import Made
from study.check.ports.tolerances import TIGHT
from study.check.ports.verdict import Cause, Difference, Location


def of_uncopied_weights(weights: Weights) -> Difference | None:
    """One difference for weights that were never copied, which would make every layer one."""
    named = [list(filter(is_named, side)) for side in weights.unpaired]
    sizes = [sum(x.size for x in side) for side in named]  # of which folding leaves fewer
    if weights.families or min(map(len, named)) < 4 or sizes[0] != sizes[1]:
        return None
    first, second = (Location(x[0].site.own_place, weights=names_of(x)) for x in named)
    return Difference(Cause.WEIGHT, first, second)


def of_swapped_outputs(comparison: Comparison) -> tuple[Comparison, list[Difference]]:
    """The comparison with its outputs in the order that fits, and a difference if they moved."""
    if len(comparison.wrong) < 2 or comparison.is_backward:
        return comparison, []
    order = likeliest_order(comparison.journals[0].outputs, comparison.journals[1].outputs)
    other = replace(comparison, order=order)
    moved = [other.pairs[k] for k, n in enumerate(order) if n != comparison.order[k]]
    if not moved or largest_gap(moved) > TIGHT:
        return comparison, []
    subject = ", ".join(pair.name for pair in moved)
    return other, [Difference(Cause.SWAPPED, Location(), Location(), subject=subject)]


def of_plain_number(pair: Pair) -> Difference:
    """The difference in an output that is one number on each side, with no line behind it."""
    is_unseen = any(step.made is Made.UNSEEN for steps in pair.steps for step in steps)
    first, second = (Location(settings=(f"returns {value}",)) for value in pair.values)
    cause = Cause.OPERATION if is_unseen else Cause.CONSTANT
    return Difference(cause, first, second, subject=pair.name)


def of_reordered(pair: Pair, matching: Matching) -> Difference:
    """The difference in a result with the same numbers. The advice was seen to fit."""
    locations = []
    for k, value in enumerate(pair.values):
        found, step = layouts.fitting(value, pair.values[1 - k]), next(iter(pair.steps[k]), None)
        region = Region.behind(matching, k, step)
        code = _code(found, value, region.library) if found else ""
        place, operation = (step.site.own_place, step.operation) if step else (None, "")
        moves = [] if found else places_of(region.feeding(region.steps[-1:]))
        also = tuple(x for x in moves if x != place)[: MOST_LINES - 1]
        locations.append(Location(place, also, operation, shape=value.shape, advice=code))
    first, second = locations
    in_gradient = pair.kind is Kind.GRADIENT
    return Difference(Cause.OUTPUT_ORDER, first, second, None, in_gradient, pair.name)


def _code(found: layouts.Rearrangement, array: np.ndarray, library: Library) -> str:
    permute = "permute" if library is Library.TORCH else "transpose"
    if found.axes == tuple(sorted(found.axes)):
        return f"y.reshape({found.shape})"
    for axes in permutations(range(array.ndim)) if array.ndim <= 5 else ():
        if np.array_equal(array.transpose(axes), found.of(array)):
            return f"y.{permute}{axes}"
    return f"y.reshape({found.split}).{permute}{found.axes}.reshape({found.shape})"
