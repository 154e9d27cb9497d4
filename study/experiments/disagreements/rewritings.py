"""Whether a remedy's trouble is there, and whether its rewriting can replace the usual call."""

from collections.abc import Iterator

import numpy as np

from study.experiments.disagreements import autodiff, likeness
from study.experiments.disagreements.batches import Purpose, as_tuple
from study.experiments.disagreements.remedies import Remedy
from study.experiments.disagreements.trial import CaseTrial
from study.results.disagreements import DTYPES, FRAMEWORKS, Explanation, Grade, Rewriting, Slope


def explanations(trial: CaseTrial) -> Iterator[Explanation]:
    """One for each remedy whose trouble this run has found."""
    for remedy in (each for each in trial.remedies if each.at is not None):
        y = as_tuple(trial.case.labels[remedy.label]) if trial.case.has_labels else ()
        point = as_tuple(np.array(remedy.at, np.float32)), y
        there = [slope for slope in trial.graded if (slope.x, slope.y) == point]
        rewritings = []
        for framework in FRAMEWORKS:
            faults = [s for s in there if s.framework == framework and s.grade.is_fault]
            if faults and trial.ran(framework, remedy.call(framework)):
                worst = max(faults, key=lambda slope: slope.grade.is_trouble)
                rewritings.append(_rewriting(trial, remedy, worst))
        if rewritings:
            yield Explanation(remedy.cause, there, rewritings)


def graded_everywhere(trial: CaseTrial, framework: str, code: str) -> list[Slope]:
    in_tails = trial.in_tails(framework, code, Purpose.TAIL, Purpose.FURTHER)
    return trial.at_special_points(framework, code) + in_tails


def count_troubles(trial: CaseTrial, framework: str, code: str, graded: list[Slope]) -> int:
    """It is held to the truth at every input that has one, and to the usual call's values."""
    troubles = {(s.x, s.y, s.dtype) for s in graded if s.grade.is_trouble}
    for dtype in DTYPES:
        rewritten, usual = trial.answers[framework, dtype, code], trial.usual(framework, dtype)
        fits = likeness.stands_in(rewritten, usual, trial.usual(framework), trial.batch)
        troubles |= {(*trial.grader.point(int(row)), dtype) for row in np.flatnonzero(~fits)}
    reshaped = trial.reshaped((framework, code), (framework, trial.case.call(framework)))
    return len(troubles) + (not reshaped.agree)


def _rewriting(trial: CaseTrial, remedy: Remedy, before: Slope) -> Rewriting:
    framework, code = before.framework, remedy.call(before.framework)
    graded = graded_everywhere(trial, framework, code)
    after = next(s for s in graded if (s.x, s.y, s.dtype) == (before.x, before.y, before.dtype))
    assert remedy.at is not None
    label = trial.case.labels[remedy.label]
    return Rewriting(
        before,
        after,
        code=autodiff.program(framework, before.dtype, trial.case, remedy.at, label, code),
        inputs=trial.count,
        still_in_trouble=count_troubles(trial, framework, code, graded),
        still_short=sum(slope.grade is Grade.SHORT for slope in graded),
        replacement=code,
    )
