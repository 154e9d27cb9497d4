"""The models beyond least squares: each one's data, and what is known of its loss."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from flint import fmpq, fmpq_mat

from study import SEED
from study.check.gradients.least_squares.method import Args
from study.fit.implementation import Implementation, three_ways

PENALTY = 1 / 32  # a power of two, so that it is the same number in float32
SURE = 20  # the lead of the right class's score, in a saturated classifier


@dataclass(frozen=True)
class TrialPoint:
    """Where a gradient is tried."""

    name: str
    w: np.ndarray
    args: Args
    counted: slice = field(default_factory=lambda: slice(None))  # the entries whose digits count


@dataclass(frozen=True)
class Model:
    """A loss(w, X, y, penalty), which includes penalty·‖w‖²/2, written in the three ways."""

    name: str
    data: str
    X: np.ndarray
    y: np.ndarray
    start: np.ndarray
    saturate: Callable[["Model", np.ndarray], TrialPoint] | None = None  # given the optimum
    bend: float | None = None  # the most that a row's loss curves in its scores; None if not convex
    closed_form: Callable[["Model"], np.ndarray] | None = None
    penalty: float = PENALTY

    @property
    def args(self) -> Args:
        return self.X, self.y, self.penalty

    @property
    def ways(self) -> tuple[Implementation, ...]:
        return three_ways(f"implementations.{self.name}")


def all_models() -> list[Model]:
    from sklearn import datasets  # slow to import, and a table needs none of it

    def start(*shape: int) -> np.ndarray:
        return np.random.default_rng(SEED).normal(size=shape) / 2  # zeros would hide the penalty

    X, y = datasets.load_diabetes(return_X_y=True)
    ridge = Model("ridge", "diabetes", _design(X), y, start(11), bend=1, closed_form=_solve_ridge)
    X, y = _design(X[:64]), _standard(y[:64])
    network = Model("network", "diabetes", X, y, start(12, 6), _flat_units, penalty=1 / 256)
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X, y = _design(X[:, :10]), y.astype(float)  # the ten means
    logistic = Model("logistic", "breast cancer", X, y, start(11), _sure_of_two, bend=1 / 4)
    X, y = datasets.load_iris(return_X_y=True)
    softmax = Model("softmax", "iris", _design(X), y, start(5, 3), _sure_of_many, bend=1 / 2)
    return [ridge, logistic, softmax, network]


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _design(features: np.ndarray) -> np.ndarray:
    return np.column_stack([_standard(features), np.ones(len(features))])


def _solve_ridge(model: Model) -> np.ndarray:
    """(XᵀX + nλI)⁻¹Xᵀy in fractions, rounded once."""

    def exact(matrix: np.ndarray) -> fmpq_mat:
        return fmpq_mat([[fmpq(*x.as_integer_ratio()) for x in row] for row in matrix.tolist()])

    (n, d), X, y = model.X.shape, exact(model.X), exact(model.y[:, None])
    w = (X.transpose() * X + n * exact(model.penalty * np.eye(d))).solve(X.transpose() * y)
    return np.array([int(x.p) / int(x.q) for x in w.entries()])


def _sure_of_two(model: Model, w: np.ndarray) -> TrialPoint:
    return _sure(model, w, (2 * model.y - 1) * (model.X @ w))


def _sure_of_many(model: Model, w: np.ndarray) -> TrialPoint:
    scores = model.X @ w
    return _sure(model, w, scores[np.arange(len(scores)), model.y] - np.sort(scores)[:, -2])


def _sure(model: Model, w: np.ndarray, leads: np.ndarray) -> TrialPoint:
    """The rows that it is surest of, and w scaled up. A penalty would drown their gradient."""
    rows = np.resize(np.flatnonzero(leads > np.median(leads)), len(leads))  # one shape to compile
    return TrialPoint(
        "saturated", w * SURE / leads[rows].min(), (model.X[rows], model.y[rows], 0.0)
    )


def _flat_units(model: Model, _: np.ndarray) -> TrialPoint:
    """Each unit's intercept puts it far out on tanh. The slopes for v would drown those for U."""
    w = model.start.copy()
    w[-2] += SURE / 2 - (model.X @ w[:-1]).min(axis=0)  # half, as tanh(a) = 2σ(2a) − 1
    return TrialPoint("saturated", w, (model.X, model.y, 0.0), counted=slice(w[:-1].size))
