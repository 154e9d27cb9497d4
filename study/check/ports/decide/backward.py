"""Both programs run backward, from one random cotangent for their outputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from study.check.frameworks import Library
from study.check.ports.decide import gradients
from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.pairs import Gap, Pair, Tolerance
from study.check.ports.decide.weights import array_of, names_of
from study.check.ports.record.fingerprint import MASKED
from study.check.ports.record.journal import (
    Changes,
    Intermediate,
    Journal,
    Key,
    ancestors,
    in_float64,
    is_inexact,
)
from study.check.ports.tolerances import KINK_MARGIN, NUDGE
from study.check.ports.verdict import Observation, Topic
from study.check.running.caller import failure_of

_NEVER_TRACKED = ("return", "running_mean", "running_var")  # what is no tensor, and a norm's state
_ANY_GAP = Tolerance(rtol=np.inf)


class NoGradients(Exception):
    """There are none to compare. Its argument is the Observation that says why."""


def of_gradients(values: Comparison) -> tuple[Comparison, list[Observation]]:
    """The comparison of the gradients, with a remark on any outputs that had to be left out."""
    sides, outputs, observations = values.sides, values.outputs, []
    for k, (side, journal) in enumerate(zip(sides, values.journals, strict=True)):
        if side.library is Library.NUMPY:
            raise NoGradients(Observation(Topic.NUMPY, k))
        if journal.no_gradient:
            raise NoGradients(Observation(Topic.UNDIFFERENTIABLE, k, detail=journal.no_gradient))
    random = np.random.default_rng(0)
    sent = {
        n: random.normal(size=pair.values[0].shape)
        for n, pair in enumerate(outputs)
        if all(is_inexact(value) and np.isrealobj(value) for value in pair.values)
    }
    if unsent := [pair.name for pair in outputs if any(map(np.iscomplexobj, pair.values))]:
        observations.append(Observation(Topic.COMPLEX_OUTPUT, names=tuple(unsent)))
    found: Comparison = replace(values, tolerances={})
    # PyTorch goes first, as only its run tells which of its outputs carry a gradient.
    waiting = sorted((0, 1), key=lambda k: sides[k].library is not Library.TORCH)
    while waiting:
        k = waiting.pop(0)
        found = _run_backward(found, k, sent)
        journal, places = found.journals[k], {n: values.order[n] if k else n for n in sent}
        if not journal.gradients:
            raise NoGradients(Observation(Topic.NO_FLOATS))
        # An output that the code itself stops has a gradient of 0, and so must the other side's.
        bare = {n for n, place in places.items() if not _has_gradient(journal, place)}
        if bare == sent.keys():
            raise NoGradients(Observation(Topic.UNTRACKED, k))
        if bare:
            names = tuple(outputs[n].name for n in sorted(bare))
            observations.append(Observation(Topic.UNTRACKED_OUTPUT, k, names))
            sent, waiting = {n: x for n, x in sent.items() if n not in bare}, [1 - k]
    if not any(any(journal.carry_gradient) for journal in found.journals):
        raise NoGradients(Observation(Topic.UNTRACKED))
    found = replace(found, blanks=gradients.paired_blanks(found.summaries, found.weights))
    if not found.pairs:
        raise NoGradients(Observation(Topic.NO_FLOATS))
    return found, observations


def left_out(comparison: Comparison) -> Iterator[Observation]:
    """Remarks on the inputs and weights whose gradients were not compared."""
    journals = comparison.journals
    compared = journals[0].gradients.keys() & journals[1].gradients.keys()
    unpaired = gradients.left_out(comparison.summaries, comparison.weights, comparison.blanks)
    for k, journal in enumerate(journals):
        inputs = {key: x for key, x in journal.sources.items() if key[0] == "input"}
        alone = [x for key, x in inputs.items() if key in journal.gradients.keys() - compared]
        if steps := [*alone, *unpaired[k]]:
            yield Observation(Topic.UNPAIRED_GRADIENT, k, names_of(steps))
        found = {key: x for key, x in journal.sources.items() if np.iscomplexobj(array_of(x))}
        if steps := [x for key, x in found.items() if key not in inputs or key not in compared]:
            yield Observation(Topic.COMPLEX_SOURCE, k, names_of(steps))


def allowing_for_masks(values: Comparison, found: Comparison) -> tuple[Comparison, list[Pair]]:
    """The comparison without the gradients by masks and one-hot labels, and those that it drops.

    Such an array holds only 0 and 1, and the two are the same function only while it does.
    """

    def is_by_mask(pair: Pair) -> bool:
        sources = [[found.journals[k].sources[key] for key in pair.by[k]] for k in (0, 1)]
        arrays = [array_of(step) for step in [*sources[0], *sources[1]]]
        if not all(((x == 0) | (x == 1) | (x.real < MASKED)).all() for x in arrays):
            return False
        is_unused = not all(value.any() for value in pair.values)
        if not (is_unused or np.unique(arrays[0]).size > 1):
            return False
        moved = values
        for k, steps in enumerate(sources):
            arrays = [in_float64(array_of(step)) for step in steps]
            nudged = [x + 100 * NUDGE * (2 - x) for x in arrays]
            moved = moved.changed(k, Changes(sources=dict(zip(pair.by[k], nudged, strict=True))))
        return bool(moved.wrong)

    masks = list(filter(is_by_mask, found.wrong)) if len(found.wrong) < len(found.pairs) else []
    return found.allowing(dict.fromkeys(masks, _ANY_GAP)), masks


def allowing_for_kinks(found: Comparison) -> tuple[Comparison, list[Pair]]:
    """The comparison without the gradients that differ only at a kink, and those that it drops.

    At a kink the two agree a little to either side, and between those the gradient jumps.
    """
    if not found.wrong or not all(np.isfinite(pair.gap.overall) for pair in found.wrong):
        return found, []
    random, nudges = np.random.default_rng(0), dict[Key, tuple[np.ndarray, np.ndarray]]()
    for pair in found.pairs:
        if (key := pair.by[0][0])[0] == "input" and found.tolerance(pair) is not _ANY_GAP:
            step = found.journals[0].sources[key]
            size = NUDGE * (step.fingerprint.magnitude or 1)
            nudges[key] = in_float64(array_of(step)), size * random.normal(size=step.shape)
    beside = []
    for sign in (1, -1) if nudges else ():
        changes = Changes(sources={key: x + sign * nudge for key, (x, nudge) in nudges.items()})
        moved = found.changed(0, changes).changed(1, changes)
        if moved.wrong or len(moved.pairs) != len(found.pairs):
            return found, []
        beside.append(moved.pairs)
    kinks = (
        [
            pair
            for pair, up, down in zip(found.pairs, *beside, strict=True)
            if pair in found.wrong and _jumps(pair, up, down)
        ]
        if beside
        else []
    )
    return found.allowing(dict.fromkeys(kinks, _ANY_GAP)), kinks


def _jumps(pair: Pair, up: Pair, down: Pair) -> bool:
    """Whether the gradient jumps by far more than a smooth one would move, and by about the gap."""
    jump = Gap.between(up.values[0], down.values[0], pair.floor).overall
    return max(pair.gap.overall, 1e3 * NUDGE) <= KINK_MARGIN * jump


def _run_backward(comparison: Comparison, k: int, sent: dict[int, np.ndarray]) -> Comparison:
    """The comparison once side `k` has been sent these cotangents, by the first's places."""
    if not sent:
        raise NoGradients(Observation(Topic.NO_FLOATS))
    places = range(len(comparison.order)), np.argsort(comparison.order).tolist()
    cotangents = [[sent.get(n) for n in each] for each in places]
    try:
        return replace(comparison, cotangents=cotangents).changed(k, Changes())
    except Exception as error:
        detail = f"can't be differentiated ({failure_of(error)})"
        raise NoGradients(Observation(Topic.UNDIFFERENTIABLE, k, detail=detail)) from None


def _has_gradient(journal: Journal, place: int) -> bool:
    """Whether an output carries a gradient, or is a tensor that the code has cut off from one."""

    def is_never_tracked(step: Intermediate) -> bool:
        return step.operation in _NEVER_TRACKED

    step = journal.outputs[place].step
    if journal.carry_gradient[place]:
        return True
    if step is None or is_never_tracked(step) or not journal.is_tracked:
        return False
    steps = ancestors([step], is_never_tracked)
    return not any(journal.carry_gradient) or any(
        x.stops_gradient or x.operation == "tensor" for x in steps
    )
