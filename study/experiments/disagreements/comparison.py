"""Where the two usual calls of a case part, and whether the lines for that end it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from study.experiments.disagreements import in_float32, likeness
from study.experiments.disagreements.batches import Purpose, as_tuple
from study.experiments.disagreements.trial import CaseTrial
from study.results.disagreements import FRAMEWORKS, ComparedOperation, Grade, Imitation, ValueGap


def comparison(trial: CaseTrial) -> ComparedOperation:
    """The two usual calls against each other, in float64 and then in float32."""
    in_jax, in_torch = map(trial.usual, FRAMEWORKS)
    same_values = likeness.alike(in_jax.values, in_torch.values)
    apart = ~(same_values & likeness.alike(in_jax.slopes, in_torch.slopes))

    def partings(rows: Sequence[int] | np.ndarray) -> list[ValueGap]:
        return [
            ValueGap(
                *trial.grader.point(row),
                values=[list(as_tuple(each.values[row])) for each in (in_jax, in_torch)],
                gradients=[each.slopes[row].tolist() for each in (in_jax, in_torch)],
                same_values=bool(same_values[row]),
            )
            for row in rows
            if apart[row]
        ]

    special = zip(trial.batch.rows(Purpose.SPECIAL), trial.special_points, strict=True)
    kinks = [row for row, pair in special if all(s.grade is Grade.FREE for s in pair)]
    rows = trial.batch.rows(*set(Purpose) - {Purpose.EXTREME})
    edges = trial.batch.rows(Purpose.EDGE)
    # Where a grade has found a fault, that accounts for the two parting at ordinary inputs.
    has_a_fault = any(slope.grade.is_fault for slope in trial.graded)
    # Far from 0 even float64 loses digits, and a row that is all masked is a tie.
    hard = trial.batch.rows(Purpose.OFFSET, Purpose.MASK)
    excused = (
        hard if partings(kinks) else hard[likeness.gaps(in_jax, in_torch)[hard] < likeness.APART]
    )
    ungraded = [] if has_a_fault else partings(np.setdiff1d(rows, [*kinks, *edges, *excused]))
    imitations = [
        _imitation(trial, name, code, rows)
        for name, code in trial.other_choices.items()
        if trial.ran(name, code)
    ]
    return ComparedOperation(
        name=trial.case.name,
        calls=[trial.case.jax, trial.case.torch],
        inputs=len(rows),
        width=1 + len(trial.case.beside),
        returns_rows=trial.case.returns_rows,
        at_kinks=partings(kinks),
        elsewhere=partings(edges) + ungraded[:1],
        imitations=imitations,
        float32_gaps=in_float32.partings(trial),
        second_shape=trial.reshaped(("JAX", trial.case.jax), ("PyTorch", trial.case.torch)),
    )


def _imitation(trial: CaseTrial, framework: str, code: str, rows: np.ndarray) -> Imitation:
    (other,) = set(FRAMEWORKS) - {framework}
    answer, model = trial.answers[framework, "float32", code], trial.usual(other, "float32")
    gaps = np.where(likeness.is_finite(model), likeness.gaps(answer, model), 0)
    trials = [
        likeness.in_float32(condition, gaps[trial.batch.rows(*purposes)])
        for condition, purposes in in_float32.PURPOSES.items()
    ]
    trials.append(trial.reshaped((framework, code), (other, trial.case.call(other))))
    wide = trial.answers[framework, "float64", code], trial.usual(other)
    return replace(likeness.imitation(framework, code, *wide, rows), trials=trials)
