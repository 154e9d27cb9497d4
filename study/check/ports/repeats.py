"""A difference comes back in each layer and at each step of training. This saves a run for each.

Where the same two lines run again with like numbers, the programs are realigned at once. That could
hide another difference before one of those steps, so each is checked when all else is done.
"""

from dataclasses import replace

from study.check.ports.candidates import are_alike
from study.check.ports.fingerprint import apart
from study.check.ports.parting import Parting, signature
from study.check.ports.record.journal import Intermediate, Made
from study.check.ports.runs import Standing


class Repeats:
    def __init__(self) -> None:
        self._presumed: dict[int, tuple[int, Parting]] = {}  # the first's step, by the second's
        self._withdrawn: set[int] = set()

    def realigned(self, model: Parting, standing: Standing) -> tuple[list[int], Standing]:
        """The second's later steps that are like the end of `model`, and all of them realigned."""
        firsts, seconds = (
            [step for step in journal.steps if signature(step) == wanted]
            for journal, wanted in zip(standing.journals, model.signature, strict=True)
        )
        assert model.arrangement and model.ends[1]
        values = {}
        for a, b in zip(firsts, seconds, strict=True) if len(firsts) == len(seconds) else ():
            is_new = b.index > model.ends[1].index and b.index not in self._presumed
            is_open = is_new and b.source is None and not standing.matching.is_met[1][b.index]
            if not is_open or a.value is None or b.value is None:
                continue
            value = model.arrangement.of(a.value)
            if are_alike(value, b.value) and apart(a.fingerprint, b.fingerprint) < 0.9:
                values[b.index] = value
                self._presumed[b.index] = a.index, model
        return list(values), standing.changed(1, steps=values) if values else standing

    def checked(self, standing: Standing) -> Standing:
        """Without the realignments that turn out to cover more lines than their model did."""
        changes = standing.journals[1].changes
        kept = {n: value for n, value in changes.steps.items() if self._is_sound(n, standing)}
        if len(kept) == len(changes.steps):
            return standing
        return standing.retaken(1, replace(changes, steps=kept))

    def _is_sound(self, index: int, standing: Standing) -> bool:
        if index not in self._presumed or index in self._withdrawn:
            return True
        donor, model = self._presumed[index]
        for k, end in enumerate((donor, index)):
            steps = standing.matching.behind(k, standing.journals[k].steps[end : end + 1])
            if not _covered(steps) <= _covered(model.stretches[k].steps):
                self._withdrawn.add(index)
                return False
        return True


def _covered(steps: list[Intermediate]) -> set:
    """The lines that they compute on, and the weights among them."""
    working = (step for step in steps if step.made is not Made.REARRANGED)
    return {step.source.key if step.source else step.site.place for step in working}
