"""Try a subject at its example and at a few points of ours, and come to a verdict."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from study.check import wording
from study.check.estimate import estimate
from study.check.finding import Evidence, Finding, examine, length
from study.check.least_squares.bound import cancellation
from study.check.mistakes import name_the_mistake
from study.check.subject import Point, Subject, end_to_end
from study.check.trace.tape import MOST_WORK, TooLarge, Unreplayable
from study.check.trees import is_float, to_array
from study.check.verdict import Verdict
from study.errors import BadInput

LARGE = 50_000  # cells. Past this, points of ours are tried only while there is something to gain.
PATIENCE = 30  # how many times the example's work a point of ours may take


def prove(subject: Subject) -> Verdict:
    if 4 * sum(value.size for value in subject.values if is_float(value)) > MOST_WORK:
        raise TooLarge
    start = subject.start()
    if misbehaviour := _misbehaviour(subject, start):
        return misbehaviour
    verdict = _judge(subject, start)
    subject.received(start)  # so that what a model keeps from its last call is real
    return verdict


def _judge(subject: Subject, start: Point) -> Verdict:
    try:
        findings = _replay(subject, start)
    except Unreplayable as obstacle:
        findings = _estimate(subject, start, str(obstacle))

    judged = [finding for finding in findings if not finding.excuse]
    wrong, sharp = [f for f in judged if f.wrong.any()], [f for f in judged if f.sharp]
    remarks = wording.remarks(findings)
    if wrong:
        mistake = name_the_mistake(wrong + [f for f in sharp if not f.wrong.any()])
        return wording.wrong(wrong[0], mistake)
    if not sharp and not any(finding.finite for finding in findings):
        return wording.never_finite(findings[0])
    if not sharp:
        return wording.inconclusive(findings[0]).adding(*remarks)
    if findings[0].point.given and findings[0].unstable:
        return wording.unstable(findings[0], sharp).adding(*remarks)
    return wording.right(findings, sharp).adding(*remarks)


def _misbehaviour(subject: Subject, start: Point) -> Verdict | None:
    """Only a function of its inputs alone has a gradient."""

    def differ(a: np.ndarray, b: np.ndarray) -> bool:
        return length(a - b) > subject.roundoff**0.5 * length(a)  # a GPU may sum in any order

    with np.errstate(all="ignore"):
        if differ(*(end_to_end(subject.function.run(start.values)) for _ in range(2))):
            raise BadInput(
                "The function gives another value each time it is called. Fix its random "
                "numbers with a seed inside it, or call .eval() on a module that has dropout."
            )
        if subject.backward:  # its forward pass may well update a running mean
            return None
        values = subject.for_gradient(start)
        given, results = subject.gradient.converted(values), []
        for _ in range(2):
            results.append(end_to_end(list(map(to_array, subject.gradient.call(list(given))))))
            for name, before, now in zip(subject.names, values, given, strict=False):
                if is_float(before) and to_array(now).tobytes() != before.tobytes():
                    advice = f"The call wrote to {name}. Look for an operation such as -= or *=."
                    return wording.misbehaves(subject, "inputs changed", advice)
        if differ(*results):
            advice = (
                "The same arguments gave another answer the second time. Start sums from zero on "
                "each call; in PyTorch .grad accumulates, so use torch.autograd.grad."
            )
            return wording.misbehaves(subject, "state kept between calls", advice)
    return None


def _replay(subject: Subject, start: Point) -> list[Finding]:
    first = examine(subject, start)
    if first is None or first.truth is None:
        results = end_to_end(subject.function.run(start.values))
        if len(results) and np.isfinite(results).all():
            raise Unreplayable("it is finite in floats, and not in exact arithmetic")
        raise BadInput(
            f"The function has no finite value at {subject.example}, even in exact "
            "arithmetic. Give an example inside its domain."
        )
    findings, large = [first], first.truth.tape.work > LARGE
    # At a point of ours, an iteration may never converge.
    subject = replace(subject, most_work=min(MOST_WORK, LARGE + PATIENCE * first.truth.tape.work))
    points = [subject.beside(start)] if first.at_kink else []
    for point in subject.others(start):
        points.append(subject.beside(point) if first.ties and point.name != "zero" else point)
    for point in points:
        settled = len(findings) > 1 and any(f.sharp or f.wrong.any() for f in findings[1:])
        if large and settled and not wording.untaken(findings):
            break
        findings += _if_it_runs(examine, subject, point, 0 if large else 2)
    # Another method may cancel terms as large as the gradient ever gets, as 1 − tanh² does.
    sizes = [np.abs(f.true).max() for f in findings if np.isfinite(f.true).all()]
    floor = cancellation(subject.roundoff) * max(sizes, default=0)
    return [
        replace(f, doubt=f.doubt + floor) if f.evidence is Evidence.OUTPUT else f for f in findings
    ]


def _estimate(subject: Subject, start: Point, why_not: str) -> list[Finding]:
    """Off each point by a little, since a difference across a kink looks like a slope."""
    findings = []
    for point in [start, *subject.others(start)][:4]:
        findings += _if_it_runs(estimate, subject, subject.beside(point), why_not)
    if not findings:
        raise BadInput(f"The function is not finite near {subject.example}. Give another example.")
    received = subject.received(start)
    if not np.isfinite(received).all():
        findings.insert(
            0, replace(findings[0], point=start, received=received, error=received * np.nan)
        )
    return findings


def _if_it_runs(look: Callable, subject: Subject, point: Point, setting: object) -> list[Finding]:
    """A point of ours may be outside the function's domain."""
    try:
        return list(filter(None, [look(subject, point, setting)]))
    except Exception:
        return []
