"""Where float32 parts two calls that are the same in float64, and what mends that."""

import numpy as np

from study.experiments.disagreements.autodiff import SlopeAnswer
from study.experiments.disagreements.batches import Purpose, as_tuple
from study.experiments.disagreements.likeness import APART, relative_gaps
from study.experiments.disagreements.rewritings import count_troubles, graded_everywhere
from study.experiments.disagreements.trial import CaseTrial
from study.results.disagreements import FRAMEWORKS, Float32Gap, Imitation
from study.results.float32 import Condition

PURPOSES = {
    Condition.ORDINARY: (Purpose.TAIL, Purpose.FURTHER),
    Condition.OFFSET: (Purpose.OFFSET,),
    Condition.MASK: (Purpose.MASK,),
}
LEAST = float(np.finfo(np.float32).tiny / np.finfo(np.float32).eps)  # below it, steps may underflow


def partings(trial: CaseTrial) -> list[Float32Gap]:
    """One for each condition under which the two usual calls part."""
    narrow, wide = (
        _gaps(trial, *(trial.usual(name, dtype) for name in FRAMEWORKS))
        for dtype in ("float32", "float64")
    )
    apart = np.flatnonzero((narrow > APART) & (wide <= APART / 100))
    return [
        _parting(trial, condition, rows)
        for condition, purposes in PURPOSES.items()
        if len(rows := np.intersect1d(trial.batch.rows(*purposes), apart))
    ]


def _parting(trial: CaseTrial, condition: Condition, rows: np.ndarray) -> Float32Gap:
    """At the worst of the rows, to a tenth; and among those, at the one nearest to ±1."""
    errors = {name: _errors(trial, name, trial.case.call(name)) for name in FRAMEWORKS}
    worst, firsts = np.maximum(*errors.values()).clip(max=1).round(1), trial.batch.x.T.ravel()
    row = min(rows, key=lambda row: (-worst[row], abs(np.log(abs(firsts[row])))))
    at_fault = [name for name in FRAMEWORKS if errors[name][row] > APART / 2]
    shown = [*(trial.usual(name, "float32") for name in FRAMEWORKS), trial.usual("JAX")]
    values = [list(as_tuple(each.values[row])) for each in shown]
    slopes = [each.slopes[row].tolist() for each in shown]
    cure = _cure(trial, at_fault, rows)
    return Float32Gap(condition, *trial.grader.point(row), values, slopes, at_fault, *cure)


def _cure(trial: CaseTrial, at_fault: list[str], rows: np.ndarray) -> tuple[str, list[Imitation]]:
    """Of the first remedy that mends these rows: the cause, if it is about them, and the code."""
    for remedy in sorted(trial.remedies, key=lambda each: each.at is not None):
        lines = []
        for name in at_fault:
            code = remedy.call(name)
            if trial.ran(name, code) and _errors(trial, name, code)[rows].max() <= APART / 2:
                misses = count_troubles(trial, name, code, graded_everywhere(trial, name, code))
                lines.append(Imitation(name, code, trial.count, misses))
        if lines:
            return remedy.cause if remedy.at is None else "", lines
    return "", []


def _errors(trial: CaseTrial, framework: str, code: str) -> np.ndarray:
    return _gaps(trial, trial.answers[framework, "float32", code], trial.usual("JAX", "float64"))


def _gaps(trial: CaseTrial, first: SlopeAnswer, second: SlopeAnswer) -> np.ndarray:
    """For each row. Where the tails have found lost digits, the slopes there are accounted for."""
    in_values = relative_gaps(first.values, second.values, LEAST)
    in_slopes = relative_gaps(first.slopes, second.slopes, LEAST)
    if trial.loses_digits and (trial.case.beside or trial.case.y_like_x):
        in_slopes[trial.batch.rows(*PURPOSES[Condition.ORDINARY])] = 0
    elif trial.loses_digits:  # for a function of one number, an offset or a mask is a tail too
        return in_values
    return np.maximum(in_values, in_slopes)
