"""Gradients that one program stops and the other lets through."""

from collections.abc import Iterator

from study.check.ports.difference import Cause, Difference, PortSpot
from study.check.ports.matching import prints_of, twins
from study.check.ports.parting import PortParting
from study.check.ports.record.journal import Intermediate, origin
from study.check.ports.runs import PortStanding

_MOST_TRIED = 8
_LIFTABLE = ("detach", "stop_gradient")
_HARMLESS_IN = ("softmax", "_softmax", "log_softmax", "logsumexp")  # they stop a shift that cancels


def lifted(standing: PortStanding) -> tuple[Difference, PortStanding] | None:
    """A stop whose lifting brings the backward passes together, and how they stand then."""
    for k in (1, 0):
        stops = [step for step in _own_stops(standing, k) if step.operation in _LIFTABLE]
        for place, stop in list({step.site.place: step for step in stops}.items())[-_MOST_TRIED:]:
            after = standing.changed(k, lifted=standing.journals[k].changes.lifted | {place})
            if _agreement(after, 1 - k) > _agreement(standing, 1 - k):
                return _difference(standing, k, stop), after
    return None


def behind(parting: PortParting) -> Difference | None:
    """A stop that can't be lifted, as by `no_grad`, on a line where the other's gradient flows."""
    standing = parting.standing
    for k in (1, 0):
        for stop in _own_stops(standing, k):
            is_untried = stop.operation not in _LIFTABLE or standing.journals[1].changes.steps
            flowing = {step.site.place for step in _flowing(standing, k, stop)}
            if is_untried and not flowing.isdisjoint(parting.stretches[1 - k].places):
                return _difference(standing, k, stop)
    return None


def _own_stops(standing: PortStanding, k: int) -> list[Intermediate]:
    """Those of side `k` at which the other side stops nothing."""
    ours, theirs = (
        [
            x
            for x in standing.journals[n].steps
            if x.stops_gradient and not x.site.is_within(*_HARMLESS_IN)
        ]
        for n in (k, 1 - k)
    )
    shared = twins(prints_of(ours), prints_of(theirs), 1e-9) >= 0
    return [step for step, is_shared in zip(ours, shared, strict=True) if not is_shared]


def _agreement(standing: PortStanding, k: int) -> tuple[int, int]:
    met = standing.matching.is_met[k]
    return -len(standing.wrong), sum(
        met[x.index] for x in standing.journals[k].steps if x.is_backward
    )


def _flowing(standing: PortStanding, k: int, stop: Intermediate) -> Iterator[Intermediate]:
    """The other side's twins of the steps that use the stopped value, and of that value."""
    users = [x for x in standing.journals[k].steps if stop in x.parents and not x.is_backward]
    for step in [*(users if stop.operation in _LIFTABLE else []), stop]:
        if twin := standing.matching.twin_of(k, step):
            yield origin(twin)


def _difference(standing: PortStanding, k: int, stop: Intermediate) -> Difference:
    operation = stop.operation if stop.operation in _LIFTABLE else "no_grad"
    twin = next((x for x in _flowing(standing, k, stop) if x.source is None), None)
    spots = {
        k: PortSpot(stop.site.place, operation, settings=("stops the gradient",)),
        1 - k: PortSpot(twin.site.place, twin.operation, twin.site.library_call)
        if twin
        else PortSpot(),
    }
    return Difference(Cause.STOPPED, spots[0], spots[1], in_gradient=True)
