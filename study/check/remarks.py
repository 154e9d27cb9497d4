"""What is no fault, and yet something that the user can act on."""

from collections.abc import Iterator, Sequence

from study.check.exact import branches
from study.check.gather import one_sided
from study.check.margins import APPROXIMATE, FAR_GAP
from study.check.measurement import Measurement, Whose
from study.check.trace.places import is_editable
from study.check.trees import length
from study.text import number

MOST = 3  # of one kind


def of(measurements: Sequence[Measurement]) -> list[str]:
    further = [
        measurement for measurement in measurements if measurement.point.whose is Whose.FURTHER
    ]
    lines = [*_kink(measurements[0]), *list(filter(None, map(_excused, further)))[:1]]
    if measurements[0].finite:
        lines += list(filter(None, map(_not_finite, further)))[:1]
    places = sorted(
        {operation.place for operation, _ in one_sided(measurements) if operation.place}
    )
    for place in places[:MOST]:
        lines.append(
            f"One branch on {place} was never taken, and so is not checked: `{place.code}`"
        )
    return lines


def _kink(measurement: Measurement) -> Iterator[str]:
    if measurement.kinks is None:
        return
    ties = measurement.replay.ties if measurement.replay else []
    where = f", from {ties[0].operation}" if ties else ""
    yield f"At {measurement.point.name} there is a kink{where}. That is no fault."
    for j, low, high in measurement.kinks[:MOST]:
        if low < high:
            entry = measurement.entries.label(j)
            yield f"  By {entry}, any slope from {low:.6g} to {high:.6g} will do."


def _excused(measurement: Measurement) -> str:
    """That a guard flattens the function far from the example is what the guard is for."""
    replay = measurement.replay
    if not measurement.off.any() or (replay and branches.guards(replay.tape)):
        return ""
    at = f"At a point of ours, {measurement.point.name},"
    if measurement.tolerated:
        return _far_off(measurement, at)
    if replay and replay.ties:
        operation = replay.ties[0].operation
        return (
            f"{at} it is wrong: {operation} is exactly at a corner."
            if is_editable(operation.place)
            else ""
        )
    share = length(measurement.error[measurement.off]) / max(measurement.size, 1e-300)
    if not 1e-12 < share < FAR_GAP:
        return ""
    return f"{at} it is off by {number(share, 1)} of its size."


def _far_off(measurement: Measurement, at: str) -> str:
    """An approximation need not hold there, but a wrong branch would look the same."""
    steps = measurement.replay.function_steps if measurement.replay else ()
    has_choice = any(branches.is_choice(step.operation) for step in branches.comparisons(steps))
    if not (has_choice and measurement.gap > APPROXIMATE):
        return ""
    return f"{at} it is off by {number(measurement.gap, 1)} of its size. If that matters, check it there."


def _not_finite(measurement: Measurement) -> str:
    culprit = measurement.stability and measurement.stability.culprit
    if measurement.finite or not culprit or not is_editable(culprit.operation.place):
        return ""
    return (
        f"At a point of ours, {measurement.point.name}, {culprit.operation} gives NaN or infinity."
    )
