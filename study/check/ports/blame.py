"""What is different at a parting, and which line of each program is to blame."""

import math
from dataclasses import replace

from study.check.frameworks import Library
from study.check.ports import known, order
from study.check.ports.constants import looks_rounded
from study.check.ports.difference import Aside, Cause, Caveat, Difference, Spot
from study.check.ports.known import Habit, Known
from study.check.ports.parting import Parting
from study.check.ports.recognise import Sighting, recognised, transposed_convolution
from study.check.ports.record.journal import Intermediate, Made, origin
from study.check.ports.runs import Standing
from study.check.ports.stretch import Stretch
from study.check.ports.weights import array_of, name_of
from study.text import number

_ROUNDING = 2.0**-21  # a few times float32's, as a rounded number may be used more than once
_PLAIN = (0, 1, -1, 2, 0.5)  # constants that one way of writing a formula has and another hasn't
_SETTINGS = (
    *("dim", "axis", "axes", "dimension", "dimensions", "padding", "stride", "window_strides"),
    *("dilation", "align_corners", "is_causal", "correction", "ddof", "diagonal", "reduction", "y"),
    *("ceil_mode", "count_include_pad", "output_padding", "padding_idx", "start_indices", "start"),
)


def differences_at(parting: Parting) -> tuple[list[Difference], Standing | None]:
    """What differs there. If mending a weight closed the gap, also how the programs stand then."""
    stretches = parting.stretches
    if found := [_known(*each, parting) for each in recognised(*stretches)]:
        return found, None
    if lonely := _lonely_weights(parting):
        return [lonely], None
    is_forward = not any(end and end.is_backward for end in parting.ends)
    if is_forward and parting.arrangement and (mended := order.of_weight(parting)):
        return [_of_transposed_convolution(mended[0], stretches)], mended[1]
    if is_forward and (reordered := order.of_step(parting)):
        return [reordered], None
    return [_of_transposed_convolution(_of_operation(parting), stretches)], None


def rounding_at(parting: Parting) -> Aside | None:
    """A remark, if a number that only one side holds was rounded, and explains the whole gap."""
    for k, stretch in enumerate(parting.stretches):
        tables = [x for x in _lonely(parting, k) if array_of(x).itemsize <= 4]
        others = parting.stretches[1 - k].numbers
        steps = [
            x for x in stretch.steps if any(looks_rounded(n) and n not in others for n in x.numbers)
        ]
        for step in [*tables, *steps]:
            if parting.gap <= _ROUNDING * _amplification(parting, tables):
                what = name_of(step) if step.source else f"a constant on {step.site.place}"
                text = (
                    f"In the {('first', 'second')[k]}, {what} was worked out or stored in float32. "
                    f"That makes it differ by {number(parting.gap, 1)}, which we took away."
                )
                return Aside(Caveat.ROUNDED, text, step.site.place)
    return None


def _amplification(parting: Parting, tables: list[Intermediate]) -> float:
    """A table of sines is as wrong as its angles were, and they grow with the position."""
    steps = [step for stretch in parting.stretches for step in stretch.steps]
    sines = [x for x in steps if x.operation in ("sin", "cos", "polar") and x.parents]
    angles = [x.parents[-1].fingerprint.peak for x in sines]
    lengths = [max(x.shape, default=1) for x in tables if 0.999 < x.fingerprint.peak <= 1]
    return max([1, *(angles or lengths)])


def _known(difference: Known, first: Sighting, second: Sighting, parting: Parting) -> Difference:
    def spot(ours: Sighting, theirs: Sighting, stretch: Stretch) -> Spot:
        advice = _code(theirs.filled, stretch.library)
        if ours.value is not None and not ours.by_library:
            advice = f"{theirs.value:.12g} in place of {ours.value:.12g}"
        constants = () if ours.value in (None, theirs.value) else (ours.value,)
        found = stretch.spot(ours.step, alone=True)
        return replace(found, habit=ours.filled, advice=advice, constants=constants)

    spots = spot(first, second, parting.stretches[0]), spot(second, first, parting.stretches[1])
    return Difference(
        Cause.OPERATION if first.value is None else Cause.CONSTANT, *spots, difference
    )


def _code(habit: Habit, library: Library) -> str:
    return {Library.TORCH: habit.torch, Library.JAX: habit.jax, Library.NUMPY: habit.numpy}[library]


def _of_transposed_convolution(
    difference: Difference, stretches: tuple[Stretch, Stretch]
) -> Difference:
    """Adds what is known, as the steps alone don't show whether a kernel was flipped beforehand."""
    first, second = map(transposed_convolution, stretches)
    if first and second and first.habit != second.habit:
        return replace(difference, known=known.TRANSPOSED_CONVOLUTION)
    return difference


def _lonely(parting: Parting, k: int) -> list[Intermediate]:
    weights = parting.standing.runs.weights
    return [
        x for x in parting.stretches[k].steps if x.made is Made.HELD and weights.is_lonely(k, x)
    ]


def _lonely_weights(parting: Parting) -> Difference | None:
    def spot(k: int) -> Spot:
        weights, stretch = _lonely(parting, k), parting.stretches[k]
        uses = [x for x in stretch.computed if any(origin(p) in weights for p in x.parents)]
        step = next(iter([*uses, *weights]), None)
        return replace(
            stretch.spot(step, alone=bool(weights)), weights=tuple(map(name_of, weights))
        )

    spots = spot(0), spot(1)
    return Difference(Cause.WEIGHT, *spots) if any(each.weights for each in spots) else None


def _of_operation(parting: Parting) -> Difference:
    first, second = parting.stretches
    own = [_own_numbers(first, second), _own_numbers(second, first)]
    if swap := _constant_to_swap(parting, own):
        spots = [
            replace(
                stretch.spot(next(x for x in stretch.steps if ours in x.numbers), alone=True),
                constants=(ours,),
                advice=f"{theirs:.12g} in place of {ours:.12g}",
            )
            for stretch, ours, theirs in zip(parting.stretches, swap, swap[::-1], strict=True)
        ]
        return Difference(Cause.CONSTANT, spots[0], spots[1])
    steps = [
        _suspect(stretch, numbers) for stretch, numbers in zip((first, second), own, strict=True)
    ]
    spots = [
        replace(
            stretch.spot(steps[k]),
            constants=tuple(own[k][:4]),
            settings=_settings(steps[k], steps[1 - k]),
        )
        for k, stretch in enumerate(parting.stretches)
    ]
    return Difference(Cause.OPERATION, spots[0], spots[1])


def _own_numbers(stretch: Stretch, other: Stretch) -> list[float]:
    """The constants that the other stretch has neither as they are nor as their inverses."""

    def is_shared(number: float) -> bool:
        return any(
            math.isclose(abs(x), abs(number), rel_tol=1e-13)
            or math.isclose(abs(x * number), 1, rel_tol=1e-13)
            for x in other.numbers
        )

    found = [x for x in stretch.numbers if abs(x) < 0.99e9 and not is_shared(x)]
    return [x for x in found if x not in _PLAIN] or (found if len(stretch.computed) == 1 else [])


def _constant_to_swap(parting: Parting, own: list[list[float]]) -> tuple[float, float] | None:
    """A constant of each, if the gap closes when one side is given the other's."""
    for first, second in (
        [(a, b) for a in own[0] for b in own[1]][:4] if parting.arrangement else ()
    ):
        for k, swap in ((1, {second: first}), (0, {first: second})):
            if parting.is_closed_in(parting.standing.changed(k, numbers=swap)):
                return first, second
    return None


def _suspect(stretch: Stretch, own: list[float]) -> Intermediate | None:
    """In a backward pass, a rule's odd constant. Else the first step that the other lacks."""
    odd = [x for x in stretch.computed if x.is_backward and any(n in own for n in x.numbers)]
    return next(iter(odd), stretch.opening)


def _settings(step: Intermediate | None, other: Intermediate | None) -> tuple[str, ...]:
    if step is None:
        return ()
    theirs = other.settings if other else {}
    found = {name: step.settings.get(name) for name in _SETTINGS}
    return tuple(
        f"{name}={value}"
        for name, value in found.items()
        if value is not None and repr(value) != repr(theirs.get(name))
    )
