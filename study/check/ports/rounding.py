"""Gaps that are no difference: one side's weight, table or constant was rounded to float32."""

from collections.abc import Sequence

from study.check.ports import remarks
from study.check.ports.constants import looks_rounded, meant
from study.check.ports.difference import Aside, Caveat
from study.check.ports.parting import PortParting
from study.check.ports.precision import OwnPrecision
from study.check.ports.record.journal import Intermediate
from study.check.ports.runs import PortStanding
from study.check.ports.sides import Entrant
from study.check.ports.weights import dtype_of, name_of
from study.check.ports.wording import SIDES
from study.text import number

_EPSILON_32, _EPSILON_64 = 2.0**-23, 2.0**-52
_ROUNDING = 2.0**-21  # a few times float32's, as a rounded number may be used more than once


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


def rounding_at(parting: PortParting) -> Aside | None:
    """A remark, if a number that only one side holds was rounded, and that explains the gap."""
    tables = [[x for x in parting.lonely(k) if dtype_of(x).itemsize <= 4] for k in (0, 1)]
    if parting.gap > _ROUNDING * _amplification(parting, [*tables[0], *tables[1]]):
        return None
    for k, stretch in enumerate(parting.stretches):
        rounded = set(filter(looks_rounded, stretch.numbers)) - {*parting.stretches[1 - k].numbers}
        for step in [*tables[k], *(x for x in stretch.steps if not rounded.isdisjoint(x.numbers))]:
            what = name_of(step) if step.source else f"a constant on {step.site.place}"
            text = (
                f"In the {SIDES[k]}, {what} was worked out or stored in float32. That alone makes "
                f"a gap of {number(parting.gap, 1)}, which we took away."
            )
            return Aside(Caveat.ROUNDED, text, step.site.place)
    return None


def _amplification(parting: PortParting, tables: list[Intermediate]) -> float:
    """A table of sines is as wrong as its angles were, and they grow with the position."""
    steps = [step for stretch in parting.stretches for step in stretch.steps]
    sines = [x for x in steps if x.operation in ("sin", "cos", "polar") and x.parents]
    angles = [x.parents[-1].fingerprint.peak for x in sines if tables]
    lengths = [max(x.shape, default=1) for x in tables if x.fingerprint.peak == 1]
    return max([1, *(angles or lengths)])
