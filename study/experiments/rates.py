"""What does the learning rate do? With height alone there are two weights, which can be drawn."""

import numpy as np

from study.check.gradients.least_squares.method import Method
from study.experiments.convergence import forecast_for
from study.fit import builtin
from study.fit.descent.landscape import Landscape, standardise
from study.fit.descent.quadratic import try_settings
from study.fit.descent.trajectory import SIX_DIGITS
from study.fit.problem import Problem
from study.results.descent import Bowl, Playground, Walk

START, STEPS = np.ones(2), 100
DECADE = (1, 1.2, 1.5, 1.8, 2.2, 3, 4, 5, 6, 8)
RATES = [rate for power in range(-6, 1) for k in DECADE if (rate := float(f"{k}e{power}")) <= 3]
SHOWN = {"raw": (0.01, 6e-5), "centred": (0.01, 0.3), "standardised": (2.2, 0.01, 1)}


def landscapes() -> dict[str, Landscape]:
    raw = builtin.height_alone()
    centred = Problem.of(raw.features - raw.features.mean(), raw.y - raw.y.mean())
    found = Landscape.raw(raw), Landscape.raw(centred), standardise(raw)
    return dict(zip(SHOWN, found, strict=True))


def walk(method: Method, landscape: Landscape, rate: float) -> Walk:
    outcome = try_settings(method, landscape, START, rate, STEPS)
    run, overshoots = outcome.trajectory, rate > landscape.curvature.rate_limit / 2
    path = [point.tolist() for point in run.points]
    return Walk(rate, outcome.ending, overshoots, run.steps, path, run.distances)


def playground(method: Method) -> Playground:
    bowls = [
        Bowl(
            scaling=scaling,
            X=landscape.X.tolist(),
            y=landscape.y.tolist(),
            hessian=landscape.curvature.hessian.tolist(),
            optimum=landscape.optimum.tolist(),
            unit=landscape.unit,
            forecast=forecast_for(landscape, None, START),
            walks=[walk(method, landscape, rate) for rate in SHOWN[scaling]],
        )
        for scaling, landscape in landscapes().items()
    ]
    return Playground(method.about.name, START.tolist(), STEPS, SIX_DIGITS, RATES, bowls)
