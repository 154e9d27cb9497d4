"""Gaps that are no difference: one side's weight, table or constant was rounded to float32."""

from collections.abc import Iterator, Sequence

import numpy as np

from study.check.ports import layouts, remarks
from study.check.ports.constants import looks_rounded, meant
from study.check.ports.difference import Aside, Caveat
from study.check.ports.fingerprint import distance
from study.check.ports.matching import prints_of
from study.check.ports.pairs import TIGHT, Gap
from study.check.ports.parting import PortParting
from study.check.ports.precision import OwnPrecision
from study.check.ports.record.journal import Intermediate, Made, in_float64
from study.check.ports.runs import PortStanding
from study.check.ports.sides import Entrant
from study.check.ports.weights import array_of, dtype_of, key_of, name_of
from study.check.ports.wording import SIDES
from study.text import number

_EPSILON_32, _EPSILON_64 = 2.0**-23, 2.0**-52
_ROUNDING = 2.0**-21  # a few times float32's, as a rounded number may be used more than once
_MARGIN = 16  # roundings that a table may have been through
_SOON, _MOST_TRIED = 100, 3  # of the first steps astray, and of the pairs among them


def with_own_epsilons(standing: PortStanding, entrants: Sequence[Entrant]) -> PortStanding:
    """Code that asks for the ε of its precision, as PyTorch's RMS norm does, must get float32's.

    If a program that is float64 anyway has float64's, the other is taken to mean that one too.
    """
    asking = [k for k in (0, 1) if _EPSILON_64 in standing.journals[k].numbers]
    if all(
        OwnPrecision.of(entrants[k].written, entrants[k].journal).dtype != "float64" for k in asking
    ):
        for k in asking:
            standing = standing.changed(k, numbers={_EPSILON_64: _EPSILON_32})
    return standing


def with_the_same_digits(standing: PortStanding) -> tuple[PortStanding, list[Aside]]:
    """Gives both the same constants and weights, where those differ only by their rounding."""
    weights, numbers = standing.runs.weights, [journal.numbers for journal in standing.journals]
    asides = list(remarks.of_rounded_weights(weights))
    for k in (0, 1):
        swaps = {x: exact for x in sorted(numbers[k]) if (exact := meant(x, numbers[1 - k])) != x}
        asides += remarks.of_rounded_constants(k, swaps)
        if swaps or weights.rounded[k]:
            standing = standing.changed(k, numbers=swaps, sources=weights.rounded[k])
    return standing, asides


def first_rounded(
    standing: PortStanding, astray: Sequence[list[Intermediate]]
) -> tuple[PortParting, Aside] | None:
    """The earliest steps that are twins but for a rounded table. This needs no search by trial."""
    first, second = (
        [x for x in side[:_SOON] if x.made is Made.COMPUTED and x.is_float and x.value is not None]
        for side in astray
    )
    far = distance(prints_of(first)[:, None], prints_of(second)[None])
    near = np.argwhere((far > TIGHT) & (far < _MARGIN * _ROUNDING))
    for i, j in near[np.argsort(near.sum(axis=1), kind="stable")][:_MOST_TRIED]:
        a, b = first[i], second[j]
        assert a.value is not None and b.value is not None
        parting = PortParting(standing, (a, b), layouts.repeating(a.value, b.value))
        if b.index not in standing.journals[1].changes.steps and (aside := rounding_at(parting)):
            return parting, aside
    return None


def rounding_at(parting: PortParting) -> Aside | None:
    """A remark, if a number that only one side holds was rounded, and that explains the gap."""
    tables = [[x for x in parting.lonely(k) if dtype_of(x).itemsize <= 4] for k in (0, 1)]
    positions = _positions(parting, [*tables[0], *tables[1]])
    if parting.gap > _ROUNDING * max(positions, _largest_angle(parting) if any(tables) else 1):
        return None
    for k, stretch in enumerate(parting.stretches):
        rounded = set(filter(looks_rounded, stretch.numbers)) - {*parting.stretches[1 - k].numbers}
        steps = [*tables[k], *(x for x in stretch.steps if not rounded.isdisjoint(x.numbers))]
        effects = _effects_of_rounding(parting, k, tables[k], rounded) if steps else ()
        if any(parting.gap <= _MARGIN * positions * effect for effect in effects):
            step = steps[0]
            what = name_of(step) if step.source else f"a constant on {step.site.place}"
            text = (
                f"In the {SIDES[k]}, {what} was worked out or stored in float32. That alone makes "
                f"a gap of {number(parting.gap, 1)}, which we took away."
            )
            return Aside(Caveat.ROUNDED, text, step.site.place)
    return None


def _effects_of_rounding(
    parting: PortParting, k: int, tables: list[Intermediate], numbers: set[float]
) -> Iterator[float]:
    """How far side `k`'s end moves if these are rounded once more: all up, and then either way."""
    end, random = parting.ends[k], np.random.default_rng(0)
    assert end is not None and end.value is not None
    for signs in ([1], [-1, 1]):
        sources = {
            key_of(x): in_float64(array_of(x))
            * (1 + random.choice(signs, x.shape) * _EPSILON_32 / 2)
            for x in tables
        }
        constants = {x: x * (1 + random.choice(signs) * _EPSILON_32 / 2) for x in numbers}
        after = parting.standing.changed(k, sources=sources, numbers=constants).journals[k]
        moved = after.steps[end.index].value if end.index < len(after.steps) else None
        if moved is not None:
            yield Gap.between(end.value, moved).overall


def _positions(parting: PortParting, tables: list[Intermediate]) -> int:
    """A table of sines is as wrong as its angles were, and they grow with the position.

    So this is the length of an axis along which the gap grows in that way, or else 1.
    """
    first, second = (end.value if end else None for end in parting.ends)
    has_sines = any(0.999 < table.fingerprint.peak <= 1 for table in tables)
    if not has_sines or first is None or second is None or parting.arrangement is None:
        return 1
    errors = np.abs(parting.arrangement.of(first) * 1.0 - second) / np.abs(second).max()
    for axis, length in enumerate(errors.shape):
        by_position = np.moveaxis(errors, axis, 0).reshape(length, -1).max(axis=1)
        if length > 1 and (by_position <= _ROUNDING * np.arange(1, length + 1)).all():
            return length
    return 1


def _largest_angle(parting: PortParting) -> float:
    steps = [step for stretch in parting.stretches for step in stretch.steps]
    sines = [x for x in steps if x.operation in ("sin", "cos", "polar") and x.parents]
    return max((x.parents[-1].fingerprint.peak for x in sines), default=1)
