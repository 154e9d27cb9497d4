"""Why do the two textbook recipes miss the closed form of the worked example?"""

from dataclasses import replace

import numpy as np

from study.check.gradients.least_squares.loss import SUM, Subject
from study.check.gradients.least_squares.method import LocalMethod
from study.experiments.convergence import follow_recipe
from study.experiments.rates import playground
from study.fit import builtin
from study.fit.problem import Problem
from study.results.agreement import Quantity
from study.results.descent import WorkedExample

START, STEPS = 1.0, 50
CENTRED_RATE, DUMMY_COLUMN_RATE = 3e-5, 0.01


def worked_example(subjects: list[Subject], by_coordinate: list[Subject]) -> WorkedExample:
    """`by_coordinate` are the same, taking one partial derivative at a time if they can."""
    problem = builtin.worked_example()
    means = problem.moments.means
    centred = Problem.of(problem.features - means[:-1], problem.y - means[-1], intercept=False)
    restored = np.append(centred.closed_form, means[-1] - means[:-1] @ centred.closed_form)
    summed = list(map(_summed, by_coordinate))
    return WorkedExample(
        rows=builtin.HEIGHT_WAIST_WEIGHT.tolist(),
        centred=follow_recipe(summed, centred, START, CENTRED_RATE, STEPS),
        dummy_column=follow_recipe(subjects, problem, START, DUMMY_COLUMN_RATE, STEPS),
        digits_shared=problem.digits(restored),
        centred_closed_form=restored.tolist(),
        playground=playground(subjects[0].method),
    )


def _summed(subject: Subject) -> Subject:
    """One of ours, made the gradient of the sum of squares. A user's stays as it was written."""
    method = subject.method
    if not isinstance(method, LocalMethod):
        return subject
    half_mean = method.functions[Quantity.GRADIENT]
    summed = replace(half_mean, call=lambda w, X, y: SUM.scale(len(y)) * half_mean.call(w, X, y))
    return Subject(replace(method, functions={Quantity.GRADIENT: summed}), SUM)
