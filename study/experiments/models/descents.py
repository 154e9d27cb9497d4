"""Do the three descents reach a convex loss's optimum, and when do they part on any other?"""

import math

import numpy as np
from flint import arb
from scipy import optimize

from study.check.exact.evaluation import Assumptions
from study.check.gradients.by_replay.recording import replay_function
from study.check.gradients.least_squares.method import Gradient
from study.experiments.models.blame import blaming
from study.experiments.models.gradients import program
from study.experiments.models.others import Model
from study.fit.descent.optimisers import EPSILON, gradient_descent
from study.fit.descent.trajectory import SIX_DIGITS, follow
from study.results.descent import Optimiser
from study.results.models import DescentGaps, ModelDescent, ModelRun
from study.text import tenths

DIGITS = 9  # that every descent must reach, in every coefficient
FLAT = 1e-14  # a gradient no longer than this is as near zero as float64 gets
RATES, PARTING_STEPS, KEPT_EVERY = (1 / 8, 1 / 2), 400, 4
TWIN = "By hand, nudged"


def locate(model: Model, gradients: dict[str, Gradient]) -> tuple[np.ndarray, float]:
    """An optimum, found without descent, and a proved bound on the true gradient's length there.

    The bound rests on the loss alone, so a wrong gradient can't move the optimum: it only hands
    the search on to the next.
    """
    found = [(model.start, math.inf)]
    for gradient in gradients.values():
        w = model.closed_form(model) if model.closed_form else _search(model, gradient)
        if np.isfinite(w).all():
            found.append((w, steepness(model, w)))
        if found[-1][1] <= FLAT:
            break
    return min(found, key=lambda each: each[1])


def steepness(model: Model, w: np.ndarray) -> float:
    with blaming(model.ways[0], "checked"):
        loss = program(model.ways[0], "loss")
        slopes = replay_function(loss, [w, *model.args], Assumptions()).gradient
    length = sum((slope.abs_upper() ** 2 for slope in slopes), arb(0)).sqrt()
    return math.nextafter(float(length.upper()), math.inf)


@np.errstate(all="ignore")
def _search(model: Model, gradient: Gradient) -> np.ndarray:
    """Minimising stalls where the loss is level to its last digit, so a root finder goes on."""
    shape, loss = model.start.shape, model.ways[0].function("loss")

    def slopes(flat: np.ndarray) -> np.ndarray:
        return gradient(flat.reshape(shape)).ravel()

    near = optimize.minimize(
        lambda flat: loss(flat.reshape(shape), *model.args), model.start.ravel(), jac=slopes
    )
    return optimize.root(slopes, near.x, tol=EPSILON).x.reshape(shape)


def reach(
    model: Model, bend: float, gradients: dict[str, Gradient], optimum: np.ndarray, slope: float
) -> ModelDescent:
    """The loss curves by at least λ, so ‖w − w*‖ ≤ ‖∇L‖/λ, and each step shrinks that distance."""
    least, radius = model.penalty, math.nextafter(slope / model.penalty, math.inf)
    most = least + bend * float(np.linalg.norm(model.X, 2)) ** 2 / len(model.X)
    rate, shrink = 2 / (most + least), (most - least) / (most + least)
    steps, runs = math.ceil(math.log(FLAT) / math.log(shrink)), []

    def distance(w: np.ndarray) -> float:
        return float((np.linalg.norm(w - optimum) + radius) / np.linalg.norm(optimum))

    for name, gradient in gradients.items():
        iterates = gradient_descent(gradient, model.start, rate, steps)
        path = follow(Optimiser.DESCENT, model.start, iterates, distance)
        w = path.points[-1]
        with np.errstate(all="ignore"):
            off = np.max((np.abs(w - optimum) + radius) / np.maximum(np.abs(optimum) - radius, 0))
        digits = tenths(-math.log10(off)) if off < 1 else 0.0
        runs.append(ModelRun(name, path.ending(), path.six_digits_at, w.ravel().tolist(), digits))
    return ModelDescent(optimum.ravel().tolist(), radius, rate, steps, runs)


def faults(descent: ModelDescent) -> dict[str, str]:
    return {
        run.method: f"its descent reaches {run.digits:g} digits of the optimum, not {DIGITS}."
        for run in descent.runs
        if run.digits < DIGITS
    }


@np.errstate(all="ignore")
def part(model: Model, gradients: dict[str, Gradient], rate: float) -> DescentGaps:
    """The twin is the very same code, from a start that is one ulp away in each entry."""

    def walk(gradient: Gradient, start: np.ndarray) -> np.ndarray:
        path = [start, *gradient_descent(gradient, start, rate, PARTING_STEPS)]
        return np.array(path + [path[-1]] * (PARTING_STEPS + 1 - len(path)))

    paths = {name: walk(gradient, model.start) for name, gradient in gradients.items()}
    first, loss = model.ways[0].name, model.ways[0].function("loss")
    paths[TWIN] = walk(gradients[first], np.nextafter(model.start, np.inf))
    losses = {name: float(loss(path[-1], *model.args)) for name, path in paths.items()}
    own, gaps, parted_at = paths.pop(first), {}, {}
    for name, path in paths.items():
        gap = np.linalg.norm(path - own, axis=(1, 2)) / np.linalg.norm(own, axis=(1, 2))
        gaps[name] = [float(f"{each:.3g}") for each in gap[::KEPT_EVERY]]
        parted_at[name] = next((k for k, each in enumerate(gap) if not each <= SIX_DIGITS), None)
    return DescentGaps(rate, list(range(0, PARTING_STEPS + 1, KEPT_EVERY)), gaps, parted_at, losses)
