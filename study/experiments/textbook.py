"""Why do the two textbook recipes miss the closed form of the worked example?"""

import numpy as np

from study.data import builtin
from study.data.problem import Problem
from study.descent.landscape import Landscape, standardise
from study.descent.run import try_settings
from study.experiments.convergence import follow_recipe
from study.methods import Method
from study.results import Contours, WorkedExample

START, STEPS = 1.0, 50
CENTRED_RATE, DUMMY_COLUMN_RATE = 3e-5, 0.01


def worked_example(methods: list[Method], by_coordinate: list[Method]) -> WorkedExample:
    """`by_coordinate` are the same methods, taking one partial derivative at a time if they can."""
    problem, alone = builtin.worked_example(), builtin.height_alone()
    means = problem.moments.means
    centred = Problem.of(problem.features - means[:-1], problem.y - means[-1], intercept=False)
    sum_of_squares = 2 * len(problem.y)  # as a multiple of half the mean
    restored = np.append(centred.closed_form, means[-1] - means[:-1] @ centred.closed_form)

    def picture(
        title: str, axes: list[str], landscape: Landscape, rate: float | None = None
    ) -> Contours:
        curvature = landscape.curvature
        start = np.full_like(landscape.optimum, START)
        path = try_settings(methods[0], landscape, start, rate or curvature.best_rate, STEPS).path
        plane = slice(2)  # a standardised intercept is independent of the slopes
        points = [point[plane].tolist() for point in path.points]
        hessian, optimum = (
            curvature.hessian[plane, plane].tolist(),
            landscape.optimum[plane].tolist(),
        )
        return Contours(title, axes, hessian, optimum, curvature.condition, points)

    raw = Landscape.raw(alone)
    return WorkedExample(
        rows=builtin.HEIGHT_WAIST_WEIGHT.tolist(),
        centred=follow_recipe(by_coordinate, centred, START, CENTRED_RATE, STEPS, sum_of_squares),
        dummy_column=follow_recipe(methods, problem, START, DUMMY_COLUMN_RATE, STEPS),
        digits_shared=problem.digits(restored),
        centred_closed_form=restored.tolist(),
        pictures=[
            picture("Height alone, raw", alone.columns, raw, raw.curvature.rate_limit / 2),
            picture("Height alone, standardised", alone.columns, standardise(alone)),
            picture(
                "The centred recipe",
                problem.feature_names,
                Landscape.raw(centred),
                CENTRED_RATE * sum_of_squares,
            ),
            picture("Standardised", problem.feature_names, standardise(problem)),
        ],
    )
