"""What is no fault, and yet something that the user can act on."""

from collections.abc import Iterator, Sequence

from study.check.exact import branches
from study.check.finding import Finding, Whose
from study.check.gather import one_sided
from study.check.margins import APPROXIMATE, FAR_GAP
from study.check.trace.places import is_editable
from study.check.trees import length
from study.text import number

MOST = 3  # of one kind


def of(findings: Sequence[Finding]) -> list[str]:
    further = [finding for finding in findings if finding.point.whose is Whose.FURTHER]
    lines = [*_kink(findings[0]), *list(filter(None, map(_excused, further)))[:1]]
    if findings[0].finite:
        lines += list(filter(None, map(_not_finite, further)))[:1]
    places = sorted({operation.place for operation, _ in one_sided(findings) if operation.place})
    for place in places[:MOST]:
        lines.append(
            f"One branch on {place} was never taken, and so is not checked: `{place.code}`"
        )
    return lines


def _kink(finding: Finding) -> Iterator[str]:
    if finding.kinks is None:
        return
    ties = finding.replay.ties if finding.replay else []
    where = f", from {ties[0].operation}" if ties else ""
    yield f"At {finding.point.name} there is a kink{where}. That is no fault."
    for j, low, high in finding.kinks[:MOST]:
        if low < high:
            entry = finding.entries.label(j)
            yield f"  By {entry}, any slope from {low:.6g} to {high:.6g} will do."


def _excused(finding: Finding) -> str:
    """That a guard flattens the function far from the example is what the guard is for."""
    replay = finding.replay
    if not finding.off.any() or (replay and branches.guards(replay.tape)):
        return ""
    at = f"At a point of ours, {finding.point.name},"
    if finding.tolerated:
        return _far_off(finding, at)
    if replay and replay.ties:
        operation = replay.ties[0].operation
        return (
            f"{at} it is wrong: {operation} is exactly at a corner."
            if is_editable(operation.place)
            else ""
        )
    share = length(finding.error[finding.off]) / max(finding.size, 1e-300)
    if not 1e-12 < share < FAR_GAP:
        return ""
    return f"{at} it is off by {number(share, 1)} of its size."


def _far_off(finding: Finding, at: str) -> str:
    """An approximation need not hold there, but a wrong branch would look the same."""
    steps = finding.replay.function_steps if finding.replay else ()
    has_choice = any(branches.is_choice(step.operation) for step in branches.comparisons(steps))
    if not (has_choice and finding.gap > APPROXIMATE):
        return ""
    return (
        f"{at} it is off by {number(finding.gap, 1)} of its size. If that matters, check it there."
    )


def _not_finite(finding: Finding) -> str:
    culprit = finding.stability and finding.stability.culprit
    if finding.finite or not culprit or not is_editable(culprit.operation.place):
        return ""
    return f"At a point of ours, {finding.point.name}, {culprit.operation} gives NaN or infinity."
