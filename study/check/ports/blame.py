"""What is different at a parting, and which line of each program is to blame."""

import linecache
import math
import re
from dataclasses import replace

from study.check.frameworks import Library
from study.check.ports import known, order
from study.check.ports.difference import Cause, Difference, PortSpot
from study.check.ports.fingerprint import MASKED
from study.check.ports.known import Known
from study.check.ports.pairs import Pair
from study.check.ports.parting import PortParting
from study.check.ports.recognise import Sighting, recognised, transposed_convolution
from study.check.ports.record.journal import Intermediate, Made, is_inexact, origin
from study.check.ports.runs import PortStanding
from study.check.ports.stretch import Stretch
from study.check.ports.weights import Weights, name_of
from study.check.running.source_lines import Place

_PLAIN = (0, 1, -1, 2, 0.5)  # constants that one way of writing a formula has and another hasn't
_MOST_SWAPS = 4  # of constants that are tried at one parting
_OPTIMISERS = (known.ADAMW, known.RMSPROP, known.ADAGRAD, known.NADAM, known.RADAM, known.RPROP)
_SETTINGS = (
    *("dim", "axis", "axes", "dimension", "dimensions", "padding", "stride", "window_strides"),
    *("dilation", "align_corners", "is_causal", "correction", "ddof", "diagonal", "reduction", "y"),
    *("ceil_mode", "count_include_pad", "output_padding", "padding_idx", "start_indices", "start"),
)


def differences_at(parting: PortParting) -> tuple[list[Difference], PortStanding | None]:
    """What differs there. If mending a weight or a constant took it away, also how things stand."""
    if found := [_known(*each, parting) for each in recognised(*parting.stretches)]:
        return found, None
    if lonely := _lonely_weights(parting):
        return [lonely], None
    difference, mended = (
        _of_constant(parting)
        or (not parting.is_backward and (order.of_weight(parting) or order.of_step(parting)))
        or (_of_operation(parting), None)
    )
    first, second = map(transposed_convolution, parting.stretches)
    if first and second and first.habit != second.habit:  # the kernel may be flipped beforehand
        difference = replace(difference, known=known.TRANSPOSED_CONVOLUTION)
    return [difference], mended


def with_shapes(difference: Difference, pair: Pair) -> Difference:
    """Where the results can't even be laid over each other, that is the thing to say."""
    shapes = [value.shape for value in pair.values]
    if shapes[0] == shapes[1] or difference.cause is not Cause.OPERATION or difference.known:
        return difference
    first, second = (
        replace(spot, settings=(*spot.settings, f"giving {pair.name} the shape {shape}"))
        for spot, shape in zip((difference.first, difference.second), shapes, strict=True)
    )
    return Difference(Cause.SHAPE, first, second, subject=pair.name)


def of_plain_number(pair: Pair) -> Difference | None:
    """For an output that is one number on each side, with no line to trace it back to.

    A whole number may come from code that we can't see, as it needs no float64.
    """
    if pair.is_gradient or any(value.ndim for value in pair.values):
        return None
    cause = Cause.CONSTANT
    for value, steps in zip(pair.values, pair.steps, strict=True):
        for step in steps:
            if step.made is Made.UNSEEN and not is_inexact(value):
                cause = Cause.OPERATION
            elif step.made is not Made.CONSTANT or step.site.place:
                return None
    first, second = (PortSpot(settings=(f"returns {value}",)) for value in pair.values)
    return Difference(cause, first, second, subject=pair.name)


def of_uncopied_weights(weights: Weights) -> Difference | None:
    """Weights that were never copied would make every layer a difference."""
    named = [[x for x in side if x.source and x.source.name] for side in weights.lonely]
    if weights.families or min(map(len, named)) < 4:
        return None
    first, second = (
        PortSpot(side[0].site.place, weights=tuple(map(name_of, side))) for side in named
    )
    return Difference(Cause.WEIGHT, first, second)


def _known(
    difference: Known, first: Sighting, second: Sighting, parting: PortParting
) -> Difference:
    def spot(ours: Sighting, theirs: Sighting, stretch: Stretch) -> PortSpot:
        wanted = theirs.filled
        codes = {Library.TORCH: wanted.torch, Library.JAX: wanted.jax, Library.NUMPY: wanted.numpy}
        advice = codes[stretch.library]
        if ours.value is not None and not ours.by_library:
            advice = _in_place_of(theirs.value or 0, ours.value)
        constants = () if ours.value is None or ours.value == theirs.value else (ours.value,)
        found = stretch.spot(ours.step, alone=True)
        also = (
            _made_on(found.place, advice or ours.filled.torch) if difference in _OPTIMISERS else ()
        )
        return replace(found, habit=ours.filled, advice=advice, constants=constants, also=also)

    spots = spot(first, second, parting.stretches[0]), spot(second, first, parting.stretches[1])
    cause = Cause.OPERATION if first.value is None else Cause.CONSTANT
    return Difference(cause, *spots, difference)


def _made_on(step: Place | None, code: str) -> tuple[Place, ...]:
    """The line that makes an optimiser, if just one in the file of its step has such a call."""
    if step is None or (call := re.search(r"\.(\w+)\(", code)) is None:
        return ()
    lines = enumerate(linecache.getlines(step.file), 1)
    found = [Place(step.file, n) for n, text in lines if re.search(rf"\b{call[1]}\(", text)]
    return tuple(found) if len(found) == 1 else ()


def _lonely_weights(parting: PortParting) -> Difference | None:
    def spot(k: int) -> PortSpot:
        weights, stretch = parting.lonely(k), parting.stretches[k]
        uses = [x for x in stretch.computed if any(origin(p) in weights for p in x.parents)]
        found = stretch.spot(next(iter([*uses, *weights]), None), alone=bool(weights))
        return replace(found, weights=tuple(map(name_of, weights)))

    spots = spot(0), spot(1)
    return Difference(Cause.WEIGHT, *spots) if any(each.weights for each in spots) else None


def _of_constant(parting: PortParting) -> tuple[Difference, PortStanding | None] | None:
    """A constant of each, if the gap closes when one side is given the other's."""
    own = _own_numbers(*parting.stretches), _own_numbers(*parting.stretches[::-1])
    swaps = [(a, b) for a in own[0] for b in own[1]] if parting.arrangement else []
    for swap, k in [(swap, k) for swap in swaps[:_MOST_SWAPS] for k in (1, 0)]:
        after = parting.standing.changed(k, numbers={swap[k]: swap[1 - k]})
        if parting.is_closed_in(after):
            first, second = (
                replace(
                    stretch.spot(next(x for x in stretch.steps if ours in x.numbers), alone=True),
                    constants=(ours,),
                    advice="" if parting.is_backward else _in_place_of(theirs, ours),
                )
                for stretch, ours, theirs in zip(parting.stretches, swap, swap[::-1], strict=True)
            )
            uses = {x.site for x in parting.standing.journals[k].steps if swap[k] in x.numbers}
            return Difference(Cause.CONSTANT, first, second), after if len(uses) == 1 else None
    return None


def _of_operation(parting: PortParting) -> Difference:
    stretches = parting.stretches
    steps = _suspect(*stretches), _suspect(*stretches[::-1])
    first, second = (
        replace(
            stretches[k].spot(steps[k]),
            constants=tuple(_own_numbers(stretches[k], stretches[1 - k])),
            settings=_settings(steps[k], steps[1 - k]),
        )
        for k in (0, 1)
    )
    return Difference(Cause.OPERATION, first, second)


def _own_numbers(stretch: Stretch, other: Stretch) -> list[float]:
    """The constants that the other stretch has neither as they are nor as their inverses."""

    def is_shared(number: float) -> bool:
        sizes = (abs(each) for each in other.numbers)
        return any(_is_same(x, abs(number)) or _is_same(x * abs(number), 1) for x in sizes)

    found = [x for x in stretch.numbers if abs(x) < -MASKED and not is_shared(x)]
    return [x for x in found if x not in _PLAIN] or (found if len(stretch.computed) <= 2 else [])


def _suspect(stretch: Stretch, other: Stretch) -> Intermediate | None:
    """The first step that the other lacks; or a constant's, if the other has one for it."""
    own = set(_own_numbers(stretch, other))
    is_likely = _own_numbers(other, stretch) or any(x.is_backward for x in stretch.computed)
    opening = stretch.opening
    odd = [
        x for x in stretch.computed if opening and x.index >= opening.index and own & {*x.numbers}
    ]
    return odd[0] if odd and is_likely else opening


def _settings(step: Intermediate | None, other: Intermediate | None) -> tuple[str, ...]:
    ours, theirs = (each.settings if each else {} for each in (step, other))
    found = {
        name: ours[name] for name in _SETTINGS if repr(ours.get(name)) not in ("None", "False")
    }
    return tuple(f"{k}={value}" for k, value in found.items() if repr(value) != repr(theirs.get(k)))


def _in_place_of(wanted: float, number: float) -> str:
    return f"{wanted:.12g} in place of {number:.12g}"


def _is_same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-13)
