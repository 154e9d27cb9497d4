"""The weights after each step of `torch.optim` and of Optax, paired by where they began."""

from collections import defaultdict
from collections.abc import Iterator

from study.check.ports import layouts
from study.check.ports.layouts import Rearrangement
from study.check.ports.record.journal import Intermediate, Journal, Made, origin

_UPDATES = ("add", "addcdiv", "addcmul")


def updated_weights(
    first: Journal, second: Journal
) -> Iterator[tuple[Intermediate, Intermediate, Rearrangement]]:
    """Each weight of the first after each step, with the second's and their arrangement."""
    ours, theirs = _histories(first), _histories(second)
    for start, history in ours.items():
        for other, counterpart in theirs.items():
            if start.value is None or other.value is None or len(history) != len(counterpart):
                continue
            if start.size == other.size and (fit := layouts.fitting(start.value, other.value)):
                yield from ((a, b, fit) for a, b in zip(history, counterpart, strict=True))


def _histories(journal: Journal) -> dict[Intermediate, list[Intermediate]]:
    """For each source that an optimiser changes, the steps that hold its later values."""
    starts = {step: step for step in journal.sources.values() if step.fingerprint.is_telling}
    histories = defaultdict(list)
    for step in journal.steps:
        if step.made is not Made.COMPUTED or not step.parents:
            continue
        before = origin(step.parents[0])
        is_in_place = step.site.is_within("step") and step.operation in ("mul", *_UPDATES)
        is_applied = step.site.is_within("apply_updates") and step.operation == "add"
        if before in starts and before.shape == step.shape and (is_in_place or is_applied):
            starts[step] = starts[before]
            if step.operation in _UPDATES:
                histories[starts[step]].append(step)
    return histories
