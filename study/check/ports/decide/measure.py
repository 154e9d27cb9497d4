"""All the runs that a verdict rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from study.check.ports.decide import backward, precision, rounding, state
from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.decision import Measurements, unexplained_as_written
from study.check.ports.decide.pairs import of_outputs, order_of
from study.check.ports.decide.precision import OwnPrecision
from study.check.ports.decide.weights import Weights, is_named, names_of
from study.check.ports.record.journal import Intermediate
from study.check.ports.record.recording import Recording, repeats
from study.check.ports.verdict import SIDES, Observation, Topic
from study.check.running.caller import failure_of
from study.errors import BadInput


def measure(recordings: Sequence[Recording], gradients: bool, rtol: float) -> Measurements:
    """The comparison of the values, and if those agree, of the gradients and as written too."""
    sides, written, journals = zip(*recordings, strict=True)
    own = [OwnPrecision.of(each) for each in recordings]
    order = order_of(journals[0].outputs, journals[1].outputs)
    values = Comparison(sides, journals, order, Weights(journals), rtol, state.paired(journals))
    values = rounding.with_own_epsilons(values, [each.dtype for each in own])
    observations = list(precision.casts_that_matter(own))
    if values.wrong:
        _refuse_unsteady(recordings)
        values, rounded = rounding.with_the_same_digits(values)
        values, allowed = _allowing_for_rounding(values)
        observations += [*rounded, *allowed]
    as_written = of_outputs(written[0], written[1], order)
    wide = of_outputs(journals[0].outputs, journals[1].outputs, order)
    found = Measurements(values, None, as_written, wide, own, observations)
    if values.wrong:
        return found
    if unexplained_as_written(found) and not values.tolerances:
        found = replace(found, values=rounding.allowing_for_float64(values, insist=True))
    found = _with_gradients(found) if gradients else found
    return replace(found, observations=[*found.observations, *_limits_of_a_pass(found)])


def _allowing_for_rounding(comparison: Comparison) -> tuple[Comparison, list[Observation]]:
    comparison, tiny = rounding.allowing_for_kernels(rounding.allowing_for_float64(comparison))
    comparison, observations = rounding.allowing_for_tables(comparison)
    if tiny:
        observations.append(Observation(Topic.TINY_ENTRIES, names=tuple(tiny)))
    return comparison, observations


def _with_gradients(found: Measurements) -> Measurements:
    try:
        gradients, observations = backward.of_gradients(found.values)
    except backward.NoGradients as reason:
        return replace(found, observations=[*found.observations, reason.args[0]])
    gradients, allowed = _allowing_for_rounding(gradients)
    gradients, masks = backward.allowing_for_masks(found.values, gradients)
    gradients, kinks = backward.allowing_for_kinks(gradients)
    said = {each.topic for each in found.observations}
    observations += [each for each in allowed if each.topic not in said]
    for topic, pairs in (Topic.MASK, masks), (Topic.KINK, kinks):
        observations += [Observation(topic, names=tuple(x.name for x in pairs))] * bool(pairs)
    own = list(found.own)
    for k in (0, 1) if not gradients.wrong else ():
        try:
            error, by = precision.gradient_error(gradients, k)
            own[k] = replace(own[k], gradient_error=error, gradient_by=by)
        except Exception as failure:
            observations.append(Observation(Topic.NOT_AS_WRITTEN, k, (), str(failure_of(failure))))
    observations += backward.left_out(gradients) if not gradients.wrong else ()
    observations[:0] = found.observations
    return replace(found, gradients=gradients, own=own, observations=observations)


def _limits_of_a_pass(found: Measurements) -> Iterator[Observation]:
    """Remarks on what agreement leaves open."""

    def could_hide(step: Intermediate) -> bool:
        return is_named(step) and step.fingerprint.mean in ((0, 1) if step.size > 1 else (0,))

    def trains(steps: list[Intermediate]) -> set[bool | None]:
        return {step.source.trains for step in steps if step.source}

    values, weights = found.values, found.values.weights
    yield from state.left_out(values.journals, values.states)
    for k in (0, 1):
        sides = [(x.members[k], x.members[1 - k]) for x in weights.families]
        frozen = [x for a, b in sides if trains(a) == {False} and trains(b) == {True} for x in a]
        if frozen:
            yield Observation(Topic.FROZEN, k, names_of(frozen))
        if found.gradients is None and (named := list(filter(is_named, weights.unpaired[k]))):
            yield Observation(Topic.UNPAIRED_WEIGHTS, k, names_of(named))
    blank = [list(filter(could_hide, side)) for side in weights.blank]
    if longest := max(blank, key=len):
        yield Observation(Topic.BLANK_WEIGHTS, blank.index(longest), names_of(longest))
    if all(x.values[0].dtype.kind in "biu" or not x.values[0].any() for x in values.outputs):
        yield Observation(Topic.BLUNT_OUTPUT)


def _refuse_unsteady(recordings: Sequence[Recording]) -> None:
    for name, recording in zip(SIDES, recordings, strict=True):
        if not repeats(recording):
            raise BadInput(
                f"The {name} gives other numbers each time it is called, so it can't be compared. "
                "If it draws random numbers, pass them in as an argument."
            )
