"""Where the two usual calls of a case part, and whether the lines for that end it."""

from collections.abc import Sequence

import numpy as np

from study.experiments.disagreements import likeness
from study.experiments.disagreements.batches import Purpose, as_tuple
from study.experiments.disagreements.trial import CaseTrial
from study.results.disagreements import FRAMEWORKS, ComparedOperation, Grade, ValueGap


def comparison(trial: CaseTrial) -> ComparedOperation:
    """The two usual calls against each other, in float64."""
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
    ungraded = [] if has_a_fault else partings(np.setdiff1d(rows, [*kinks, *edges]))
    models = {"JAX": in_torch, "PyTorch": in_jax}
    imitations = [
        likeness.imitation(name, code, trial.answers[name, "float64", code], models[name], rows)
        for name, code in trial.other_choices.items()
        if (name, "float64", code) in trial.answers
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
    )
