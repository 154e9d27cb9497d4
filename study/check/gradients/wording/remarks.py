"""What is no fault, and yet something that the user should know."""

from collections.abc import Iterator

import numpy as np

from study.check.exact import branches
from study.check.gradients.by_replay.digits import narrowings
from study.check.gradients.decision import Decision, Excuse
from study.check.gradients.evidence import one_sided
from study.check.gradients.finding import Finding
from study.check.gradients.measurement import Measurement, Whose
from study.check.running.source_lines import is_editable
from study.text import number

MOST = 3  # of one kind


def of(finding: Finding) -> list[str]:
    """The remarks on a finding that is no FAIL."""
    measurements = finding.decision.measurements
    lines = [*_excused(finding.decision), *_narrow_data(finding)]
    if measurements[0].finite:
        further = (each for each in measurements if each.point.whose is Whose.FURTHER)
        lines += list(filter(None, map(_not_finite, further)))[:1]
    if (
        finding.claim and finding.claim.is_frameworks_own
    ):  # its kinks and branches aren't the user's
        return lines
    places = {operation.place for operation, _ in one_sided(measurements)}
    untaken = [
        f"One branch on {place} was never taken, and so is not checked: `{place.code}`"
        for place in sorted(filter(None, places))[:MOST]
    ]
    return [*_kink(measurements[0]), *lines, *untaken]


def _kink(measured: Measurement) -> Iterator[str]:
    if measured.kinks is None:
        return
    ties = measured.replay.ties if measured.replay else []
    where = f", from {ties[0].operation}" if ties else ""
    yield f"At {measured.point.name} there is a kink{where}. That is no fault."
    for j, low, high in measured.kinks[:MOST]:
        if low < high:
            entry = measured.entries.label(j)
            yield f"  By {entry}, any slope from {low:.6g} to {high:.6g} will do."


def _excused(decision: Decision) -> Iterator[str]:
    """One line for each excuse, with the points that needed it."""
    for excuse in Excuse:
        if points := [each for each, own in decision.excused if own is excuse]:
            names = " and ".join(each.point.name for each in points)
            at = f"At {'a point' if len(points) == 1 else 'points'} of ours, {names},"
            yield f"{at} {_how_far_off(points, excuse)}"


def _how_far_off(points: list[Measurement], excuse: Excuse) -> str:
    if excuse is Excuse.SMALL:
        error = max(np.abs(each.error[each.off]).max() for each in points)
        return f"it is off, but by no more than {number(error, 1)} in any entry."
    if excuse is Excuse.APPROXIMATE:
        gap = number(max(each.gap for each in points), 1)
        return f"it is off by {gap} of its size. If that matters, check it there."
    if (replay := points[0].replay) is None:
        return "it is off, but only by a corner or by rounding."
    if guards := branches.guards(replay.tape, replay.function_steps, replay.results):
        return f"{guards[0].operation} makes the function flat, and the gradient ignores that."
    return f"it is wrong: {replay.ties[0].operation} is exactly at a corner."


def _narrow_data(finding: Finding) -> Iterator[str]:
    first, claim = finding.decision.measurements[0], finding.claim
    if claim and first.dtype != claim.dtype:
        steps = narrowings(claim, first.replay) if first.replay else []
        met = (x.operation for dtype, x in steps if dtype == first.dtype and x.operation.place)
        where = f" The first come in at {operation}." if (operation := next(met, None)) else ""
        yield (
            f"It works on constants, data or results in {first.dtype}, and so has only that many "
            f"digits although its inputs are {claim.dtype}.{where}"
        )


def _not_finite(measured: Measurement) -> str:
    culprit = measured.stability and measured.stability.culprit
    if measured.finite or not culprit or not is_editable(culprit.operation.place):
        return ""
    return f"At a point of ours, {measured.point.name}, {culprit.operation} gives NaN or infinity."
