"""A difference comes back in each layer and at each step of training. This saves a run for each.

Where the same two lines run again with like numbers, the programs are realigned at once. That could
hide another difference before one of those steps, so each is checked when all else is done.
"""

from collections.abc import Iterator
from dataclasses import replace

from study.check.ports.candidates import are_alike
from study.check.ports.fingerprint import apart
from study.check.ports.layouts import Rearrangement
from study.check.ports.parting import PortParting, signature
from study.check.ports.record.journal import Intermediate, Made
from study.check.ports.runs import PortStanding
from study.check.ports.training import updated_weights


class Repeats:
    def __init__(self) -> None:
        # By the second's step: the first's, and what the two may cover without hiding anything.
        self._presumed: dict[int, tuple[int, set]] = {}
        self._withdrawn: set[int] = set()

    def realigned(
        self, model: PortParting, standing: PortStanding, is_optimiser: bool = False
    ) -> tuple[list[int], PortStanding]:
        """The second's later steps that repeat `model`, and all of them realigned."""
        covered = _covered([*model.stretches[0].steps, *model.stretches[1].steps])
        updates = list(updated_weights(*standing.journals)) if is_optimiser else []
        values = {}
        for a, b, arrangement in updates or _like(model, standing):
            is_new = b.index not in self._presumed and not standing.matching.is_met[1][b.index]
            if is_new and a.value is not None:
                values[b.index] = arrangement.of(a.value)
                self._presumed[b.index] = a.index, covered | _covered([a, b])
        return list(values), standing.changed(1, steps=values) if values else standing

    def checked(self, standing: PortStanding) -> PortStanding:
        """Without the realignments that turn out to cover more lines than their model did."""
        changes = standing.journals[1].changes
        doubtful = {index for index in changes.steps if not self._is_sound(index, standing)}
        if not doubtful:
            return standing
        self._withdrawn |= doubtful
        kept = {index: value for index, value in changes.steps.items() if index not in doubtful}
        return standing.retaken(1, replace(changes, steps=kept))

    def _is_sound(self, index: int, standing: PortStanding) -> bool:
        if index not in self._presumed or index in self._withdrawn:
            return True
        donor, allowed = self._presumed[index]
        ends = [x.steps[n : n + 1] for x, n in zip(standing.journals, (donor, index), strict=True)]
        return all(_covered(standing.matching.behind(k, ends[k])) <= allowed for k in (0, 1))


def _like(
    model: PortParting, standing: PortStanding
) -> Iterator[tuple[Intermediate, Intermediate, Rearrangement]]:
    """The later runs of its two lines, in pairs, if both run equally often."""
    firsts, seconds = (
        [step for step in journal.steps if signature(step) == wanted]
        for journal, wanted in zip(standing.journals, model.signature, strict=True)
    )
    assert model.arrangement and model.ends[1]
    for a, b in zip(firsts, seconds, strict=True) if len(firsts) == len(seconds) else ():
        if b.index <= model.ends[1].index or b.source or a.value is None or b.value is None:
            continue
        is_near = apart(a.fingerprint, b.fingerprint) < 0.9
        if is_near and are_alike(model.arrangement.of(a.value), b.value):
            yield a, b, model.arrangement


def _covered(steps: list[Intermediate]) -> set:
    """The lines that they compute on, and the weights among them."""
    working = (step for step in steps if step.made is not Made.REARRANGED)
    return {step.source.key if step.source else step.site.place for step in working}
