"""Watch a run's distance to w*, and say how it ended. Any loss will do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from study.errors import CallFailed
from study.results.descent import Ending, Optimiser

SIX_DIGITS = 1e-6  # no run further off is called converged, however little float64 promises


@dataclass
class Trajectory:
    """Where a run went. Only some steps are kept: all the first, then ever fewer."""

    optimiser: Optimiser
    steps: list[int] = field(default_factory=list)
    points: list[np.ndarray] = field(default_factory=list)
    distances: list[float] = field(default_factory=list)
    six_digits_at: int | None = None
    error: str = ""

    def ending(self, target: float = SIX_DIGITS, stable: bool = True) -> Ending:
        """A run whose settings are not `stable` diverges, even if it stopped too soon to show."""
        if self.error:
            return Ending.DIVERGED
        if self.distances[-1] <= min(target, SIX_DIGITS):
            return Ending.CONVERGED
        if stable and self.distances[-1] <= max(self.distances[0] + SIX_DIGITS, target):
            return Ending.TOO_SLOW
        return Ending.DIVERGED


def follow(
    optimiser: Optimiser,
    start: np.ndarray,
    iterates: Iterator[np.ndarray],
    distance: Callable[[np.ndarray], float],
) -> Trajectory:
    trajectory = Trajectory(optimiser)

    def keep(step: int, w: np.ndarray) -> None:
        trajectory.steps.append(step)
        trajectory.points.append(w)
        trajectory.distances.append(distance(w))

    step, w = 0, start
    keep(step, w)
    if trajectory.distances[0] <= SIX_DIGITS:
        trajectory.six_digits_at = 0
    try:
        with np.errstate(all="ignore"):
            for step, w in enumerate(iterates, 1):
                if step >= 1.05 * trajectory.steps[-1]:
                    keep(step, w)
                if trajectory.six_digits_at is None and distance(w) <= SIX_DIGITS:
                    trajectory.six_digits_at = step
    except CallFailed as failure:
        trajectory.error = str(failure)
    if step > trajectory.steps[-1]:
        keep(step, w)
    return trajectory
