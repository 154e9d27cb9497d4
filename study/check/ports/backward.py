"""Both programs run backward, from one random gradient that is sent into their outputs."""

from dataclasses import replace

import numpy as np

from study.check.frameworks import Library
from study.check.ports import remarks
from study.check.ports.difference import Aside, Caveat
from study.check.ports.gradients import paired_blanks
from study.check.ports.record.journal import Journal, Made, Output, ancestors, is_inexact
from study.check.ports.runs import PortStanding, Runs, Take
from study.check.ports.wording import SIDES, listed
from study.check.running.source_lines import failure_of

_SEED = 0
_NEVER_TRACKED = ("return", "running_mean", "running_var")  # what is no tensor, and a norm's state


class NoGradients(Exception):
    """The message completes "Gradients were not compared:"."""


def backward_runs(values: PortStanding) -> tuple[PortStanding, list[Aside]]:
    """With a remark on any outputs, inputs or weights that had to be left out."""
    sides, asides = values.runs.sides, []
    for name, side, journal in zip(SIDES, sides, values.journals, strict=True):
        if side.library is Library.NUMPY:
            raise NoGradients(f"the {name} is NumPy, which has none")
        if journal.no_gradient:
            raise NoGradients(f"the {name} {journal.no_gradient}")
    random = np.random.default_rng(_SEED)
    sent = {
        n: random.normal(size=pair.values[0].shape)
        for n, pair in enumerate(values.pairs)
        if all(is_inexact(value) and np.isrealobj(value) for value in pair.values)
    }
    if unsent := [pair.name for pair in values.pairs if any(map(np.iscomplexobj, pair.values))]:
        text = f"No gradient was sent into {listed(unsent)}, which is complex."
        asides.append(Aside(Caveat.NO_GRADIENT, text))
    takes: dict[int, Take] = {}
    while waiting := {0, 1} - takes.keys():
        # PyTorch goes first, as only its run tells which of its outputs carry a gradient.
        k = min(waiting, key=lambda k: sides[k].library is not Library.TORCH)
        runs = _sending(values.runs, sent)
        takes[k] = _take(runs, k, values.journals[k])
        journal, places = takes[k].journal, {n: runs.order[n] if k else n for n in sent}
        bare = {n for n in sent if not journal.carry_gradient[places[n]]}
        if bare == sent.keys() and not journal.gradients:
            raise NoGradients(f"the {SIDES[k]} has no tensor of real floats to differentiate by")
        if bare == sent.keys() and not _stops_on_the_way(journal):
            raise NoGradients(f"the {SIDES[k]}'s output carries none, as under `no_grad`")
        # An output that the code itself stops has a gradient of 0, and so must the other side's.
        unable = {n for n in bare if not _is_stopped(journal, journal.outputs[places[n]])}
        if unable and bare != sent.keys():
            names = listed([values.pairs[n].name for n in sorted(unable)])
            text = f"In the {SIDES[k]}, {names} carries no gradient to compare."
            asides.append(Aside(Caveat.NO_GRADIENT, text))
            sent, takes = {n: x for n, x in sent.items() if n not in unable}, {k: takes[k]}
    runs = _sending(values.runs, sent)
    runs.blanks = paired_blanks([takes[0].slopes, takes[1].slopes], runs.weights)
    standing = PortStanding(runs, (takes[0], takes[1]))
    if not any(pair.is_gradient for pair in standing.pairs):
        raise NoGradients("the two share no input or weight of real floats")
    return standing, [*asides, *remarks.of_complex_sources(standing.journals)]


def _sending(runs: Runs, sent: dict[int, np.ndarray]) -> Runs:
    """`sent` has a gradient for some of the outputs, in the first's order."""
    if not sent:
        raise NoGradients("no output is of real floats")
    places = range(len(runs.order)), np.argsort(runs.order).tolist()
    return Runs(runs.sides, runs.order, runs.weights, [[sent.get(n) for n in x] for x in places])


def _take(runs: Runs, k: int, forward: Journal) -> Take:
    """Steps are numbered anew in this run, so only the changes to its sources carry over."""
    try:
        return runs.take(k, replace(forward.changes, steps={}, keep_from=0))
    except Exception as error:
        raise NoGradients(f"the {SIDES[k]} can't be differentiated ({failure_of(error)})") from None


def _is_stopped(journal: Journal, output: Output) -> bool:
    """Whether `detach` or `no_grad` is why it carries no gradient."""
    barred = [step.operation in _NEVER_TRACKED for step in journal.steps]
    if output.step is None or barred[output.step.index]:
        return False
    return any(step.stops_gradient for step in ancestors([output.step], barred))


def _stops_on_the_way(journal: Journal) -> bool:
    """Whether it works on with a detached step, and doesn't just detach what it takes or gives."""
    steps = ancestors(output.step for output in journal.outputs)
    working = ancestors(step for step in steps if step.made is Made.COMPUTED)
    stops = (step for step in working if step.stops_gradient and step.operation == "detach")
    return any(stop.parents and stop.parents[0].made is Made.COMPUTED for stop in stops)
