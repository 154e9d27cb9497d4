"""What differs at one divergence, and which lines of each program to show for it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from study.check.ports import known
from study.check.ports.advise import arguments
from study.check.ports.advise.recognise import Usage, recognised, transposed_convolution
from study.check.ports.decide import layouts
from study.check.ports.decide.pairs import Pair, differences
from study.check.ports.decide.weights import array_of, names_of
from study.check.ports.known import Known
from study.check.ports.locate.assignments import (
    has_literal,
    keyword_line,
    making_of,
    setup_of,
    statements,
)
from study.check.ports.locate.matching import Matching
from study.check.ports.locate.region import Region, places_of
from study.check.ports.locate.repairs import LIFTABLE, PLAIN, Repair, own_numbers, own_stops
from study.check.ports.locate.search import Divergence
from study.check.ports.locate.suspects import MOST_LINES, suspects
from study.check.ports.record.fingerprint import MASKED, apart, is_round
from study.check.ports.record.journal import Intermediate, Made, ancestors, origin
from study.check.ports.verdict import Cause, Difference, Entry, Location
from study.check.running.source_lines import Place, is_editable

_SETTINGS = (
    *("dim", "axis", "axes", "dimension", "dimensions", "padding", "stride", "window_strides"),
    *("dilation", "align_corners", "is_causal", "correction", "ddof", "diagonal", "reduction", "y"),
    *("ceil_mode", "count_include_pad", "output_padding", "padding_idx", "scale", "ignore_index"),
)
Regions = Sequence[Region]


def differences_at(divergence: Divergence) -> list[Difference]:
    """The known differences there, or else the one that fits best."""
    regions, repair, _ = divergence
    matching = regions[0].matching
    if repair and repair.cause is Cause.STOPPED:
        return [_of_stop(regions, repair.side, repair.steps[repair.side])]
    if repair and repair.changes.sources:
        return [_of_weight(regions, repair)]
    regions = regions[0].beyond(regions[1]), regions[1].beyond(regions[0])
    near = regions if repair else [x.up_to(x.opening) for x in regions]
    if found := [_of_known(*each, near) for each in recognised(*near)]:
        return found
    if repair and repair.cause is Cause.CONSTANT:
        return [_of_constant(regions, repair)]
    difference = (
        _of_unliftable_stop(regions)
        or _of_unpaired_weights(near)
        or _of_mask(near)
        or _of_order(near)
        or _of_operation(
            [x.narrowed() for x in regions], matching.wrong[0] if repair is None else None
        )
    )
    if repair and (end := repair.steps[1]):
        entries = first_entries(repair.changes.steps[end.index], array_of(end))
        return [replace(difference, entries=entries)]
    pair = matching.wrong[0]
    return [replace(difference, entries=() if pair.floor else first_entries(*pair.values))]


def first_entries(first: np.ndarray, second: np.ndarray) -> tuple[Entry, ...]:
    """The first three entries that differ by about as large a share as any."""
    if first.shape != second.shape or not first.size:
        return ()
    first, second = np.atleast_1d(first, second)
    shares = differences(first, second) / (np.abs(first * 1.0) + np.abs(second * 1.0))
    shares = np.where(np.isfinite(first) == np.isfinite(second), np.nan_to_num(shares), 1)
    places = map(tuple, np.argwhere(shares > shares.max() / 1e3)[:3].tolist())
    return tuple(Entry(at, first[at].item(), second[at].item()) for at in places)


def _at(step: Intermediate | None, lines: Sequence[Place] | None = None) -> Location:
    """A step's location, on its own line or on these. A library's line follows the user's."""
    if step is None:
        return Location()
    site = step.site
    lines = [*filter(None, [site.place])] if lines is None else lines
    if site.own_place and site.own_place != site.place:
        lines = [site.own_place, *lines]
    shown = tuple(dict.fromkeys(lines))[:MOST_LINES]
    within = site.library_call + (f" `{step.layer}`" if step.layer else "")
    return Location(
        next(iter(shown), None),
        shown[1:],
        "" if step.source else step.operation,
        within,
        site.place,
    )


def _with_setup(step: Intermediate, region: Region) -> Location:
    """A step's location, with its caller and the lines without steps that set up what they use."""
    place, caller = [*filter(None, [step.site.place])], step.site.callers[:1]
    near, passed = (setup_of(each, region.busy_lines) for each in (place, caller))
    return _at(step, [*place, *near[:2], *passed[:1], *caller, *near[2:], *passed[1:]])


def _of_known(difference: Known, first: Usage, second: Usage, regions: Regions) -> Difference:
    def location(ours: Usage, theirs: Usage, region: Region) -> Location:
        step, place = ours.step, ours.step.site.place
        advice = arguments.advice(difference, ours, theirs, region.library)
        name = step.site.library_call or step.operation
        is_named = place is not None and f"{name}(" in place.code and not ours.value
        is_elsewhere = ours.value and place and not has_literal(place, ours.value)
        is_here = is_named or (ours.value and not is_elsewhere)
        found = _at(step) if is_here else _with_setup(step, region)
        lines = [x for x in found.places if is_elsewhere or x not in step.site.callers]
        return replace(
            _at(step, [keyword_line(x, advice.partition("=")[0]) for x in lines]),
            does=ours.does,
            advice=advice,
            constants=() if ours.value is None or ours.value == theirs.value else (ours.value,),
        )

    locations = location(first, second, regions[0]), location(second, first, regions[1])
    return Difference(
        Cause.OPERATION if first.value is None else Cause.CONSTANT, *locations, difference
    )


def _of_constant(regions: Regions, repair: Repair) -> Difference:
    ((old, new),) = repair.changes.numbers.items()

    def location(k: int, ours: float, theirs: float) -> Location:
        step = repair.steps[k]
        assert step is not None
        if ours not in step.numbers:  # it is inside a kernel, or was applied on an earlier line
            behind = Region.behind(regions[k].matching, k, step)
            return _at(step, [*places_of([step]), *suspects(behind, regions[1 - k])])
        is_here = step.site.place is None or has_literal(step.site.place, ours)
        found = _at(step) if is_here else _with_setup(step, regions[k])
        is_librarys = step.site.library_call and not is_round(ours)  # so no argument sets it
        advice = "" if step.is_backward or is_librarys else arguments.in_place_of(theirs, ours)
        return replace(found, constants=(ours,), advice=advice)

    numbers = (new, old) if repair.side else (old, new)
    return Difference(Cause.CONSTANT, location(0, *numbers), location(1, *numbers[::-1]))


def _of_weight(regions: Regions, repair: Repair) -> Difference:
    """The second's weight that was rearranged or swapped, and the first's that is used there."""
    matching, (theirs, ours) = regions[0].matching, repair.steps
    assert ours is not None and theirs is not None
    weights = [matching.journals[1].sources[key] for key in repair.changes.sources]
    twins = [origin(x) for x in [matching.twin(1, weights[-1])] if x and origin(x).source]
    first = replace(_at(theirs), weights=names_of(twins))
    second = _with_setup(ours, regions[1])
    moves = [x for x in regions[1].journal.steps[: ours.index] if origin(x) is weights[0]]
    lines = [*filter(None, (x.site.place for x in moves[:1])), *second.places]
    second = replace(_at(ours, lines), weights=names_of(weights), advice=repair.code)
    conventions = {usage and usage.convention for usage in map(transposed_convolution, regions)}
    is_known = (
        None not in conventions and len(conventions) == 2
    )  # the kernel may be flipped beforehand
    return Difference(
        repair.cause, first, second, known.TRANSPOSED_CONVOLUTION if is_known else None
    )


def _of_unpaired_weights(regions: Regions) -> Difference | None:
    def location(region: Region) -> Location:
        likely = suspects(region, regions[1 - region.side])
        is_unpaired = region.matching.comparison.weights.is_unpaired
        weights = [x for x in region.steps if is_unpaired(region.side, x)]
        uses = [x for x in region.computed if any(origin(p) in weights for p in x.parents)]
        if not weights:
            return _at(region.opening, likely)
        found = _with_setup([*uses, *weights][0], region)
        making = making_of(found.ran_on, region.busy_lines) if found.ran_on else []
        lines = [*found.places[:1], *making[:3], *likely, *found.places[1:]]
        lines = [x for x in lines if is_editable(x) or x == found.ran_on]
        return replace(_at([*uses, *weights][0], lines), weights=names_of(weights))

    first, second = map(location, regions)
    return Difference(Cause.WEIGHT, first, second) if first.weights or second.weights else None


def _of_mask(regions: Regions) -> Difference | None:
    """Numbers that both have, of which one masks more than the other."""

    def hidden(step: Intermediate) -> int:
        is_read = step.value is not None and Matching.has_numbers(step)
        return int((array_of(step).real < MASKED).sum()) if is_read else 0

    def location(region: Region, step: Intermediate) -> Location:
        masks = places_of(x for x in region.feeding([step]) if not Matching.has_numbers(x))
        given = setup_of(masks, region.busy_lines)
        lines = statements([*masks, step.site.place, *step.site.callers[:1], *given])
        return replace(_at(step, lines), shape=step.shape, masked=hidden(step))

    first, second = (
        next(filter(hidden, x.opening.parents if x.opening else ()), None) for x in regions
    )
    if first and second and first.size == second.size and hidden(first) != hidden(second):
        locations = location(regions[0], first), location(regions[1], second)
        return Difference(Cause.OPERATION, *locations)
    return None


def _of_order(regions: Regions) -> Difference | None:
    """An operand that both have, but that no permuting of whole axes makes equal."""

    def is_scrambled(a: Intermediate, b: Intermediate) -> bool:
        return a.size == b.size and layouts.fitting(array_of(a), array_of(b), 1e-6) is None

    first, second = ([x for x in each.operands if x.value is not None] for each in regions)
    for b in (x for x in second if x.is_float and origin(x).made is not Made.HELD):
        twins = [
            a for a in first if a.size == b.size and apart(a.fingerprint, b.fingerprint) < 1e-9
        ]
        if twins and all(is_scrambled(a, b) for a in twins):
            locations = []
            for region, ours, theirs in zip(regions, (twins[0], b), (b, twins[0]), strict=True):
                moves = [
                    x for x in region.arranging(ours)[::-1] if x.value is not None and x.is_float
                ]
                blamed = next((x for x in moves if is_scrambled(x, theirs)), [ours, *moves][-1])
                lines = [
                    *filter(None, [blamed.site.place]),
                    *suspects(region, regions[1 - region.side]),
                ]
                locations.append(replace(_at(blamed, lines), shape=blamed.shape))
            return Difference(Cause.ORDER, locations[0], locations[1])
    return None


def _of_operation(regions: Regions, result: Pair | None) -> Difference:
    """What each side does there. With no repair, `result` is the first that is wrong."""

    def location(ours: Region, theirs: Region) -> Location:
        step, other = ours.opening, theirs.opening
        if step is None:
            return Location()
        on_line = [n for x in ours.steps if x.site.place == step.site.place for n in x.numbers]
        numbers = own_numbers(on_line, theirs.numbers) if result is None else step.numbers
        earlier = [x for x in ancestors(step.parents) if x.layer and x.layer != step.layer]
        agreed = (x.layer for x in earlier[::-1] if ours.matching.agrees(ours.side, x))
        return replace(
            _at(step, suspects(ours, theirs)),
            shape=step.shape,
            agreed=next(agreed, ""),
            constants=tuple(x for x in numbers if x not in PLAIN or len(ours.computed) <= 2),
            settings=_settings(step, other),
        )

    first, second = location(*regions), location(*regions[::-1])
    if result and result.values[0].shape != result.values[1].shape:
        first, second = (
            replace(
                each, settings=(*each.settings, f"giving {result.name} the shape {value.shape}")
            )
            for each, value in zip((first, second), result.values, strict=True)
        )
        return Difference(Cause.SHAPE, first, second, subject=result.name)
    return Difference(Cause.OPERATION, first, second)


def _settings(step: Intermediate, other: Intermediate | None) -> tuple[str, ...]:
    """Those of its settings that the other step has not."""
    ours, theirs = step.settings, other.settings if other else {}
    found = {
        name: ours[name] for name in _SETTINGS if repr(ours.get(name)) not in ("None", "False")
    }
    return tuple(f"{k}={value}" for k, value in found.items() if repr(value) != repr(theirs.get(k)))


def _of_unliftable_stop(regions: Regions) -> Difference | None:
    """A stop that no run can lift, as by `no_grad`, where the other's gradient flows."""
    matching = regions[0].matching
    for k in (1, 0) if matching.comparison.is_backward else ():
        stops = own_stops(matching, k)
        for stop in stops:
            flowing = {step.site.place for step in _flowing(regions[k], stop)}
            if not flowing.isdisjoint(regions[1 - k].places):
                return _of_stop(regions, k, stop)
        for pair in (x for x in matching.wrong if not x.steps[k]):  # no gradient arrives at all
            sources = {matching.journals[k].sources[key] for key in pair.by[k]}
            steps = ancestors(output.step for output in matching.journals[k].outputs)
            cuts = [x for x in steps if x.operation == "tensor" and x.parents]
            uses = [
                x for x in steps if x.made is Made.COMPUTED and sources & {*map(origin, x.parents)}
            ]
            for stop in [*stops, *cuts, *uses, *steps[::-1]]:
                return _of_stop(regions, k, stop)
    return None


def _of_stop(regions: Regions, k: int, stop: Intermediate | None) -> Difference:
    assert stop is not None
    is_hidden = stop.stops_gradient and stop.operation not in LIFTABLE
    ours = replace(_at(stop), settings=("passes no gradient back",))
    ours = replace(ours, operation="no_grad", within="") if is_hidden else ours
    theirs = _at(next((x for x in _flowing(regions[k], stop) if x.source is None), None))
    return Difference(Cause.STOPPED, *((theirs, ours) if k else (ours, theirs)))


def _flowing(region: Region, stop: Intermediate) -> list[Intermediate]:
    """The other side's twins of the steps that use the stopped value, and of that value."""
    users = [x for x in region.journal.steps if origin(stop) in map(origin, x.parents)]
    users = [
        x for x in users if x.index > stop.index and x.made is Made.COMPUTED and not x.is_backward
    ]
    steps = [*(users if stop.operation in LIFTABLE else []), stop]
    return [origin(twin) for step in steps if (twin := region.matching.twin(region.side, step))]
