"""The two optimisers, written once for every implementation. Neither knows w*."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from study.check.gradients.least_squares.method import Gradient

MOST_SWEEPS = 60
AVERAGED_SWEEPS = 16
SETTLED = 1e-12  # a sweep that moves w by less than this share has only polished it
EPSILON = float(np.finfo(np.float64).eps)


def descend(w: Any, gradient: Any, rate: float) -> Any:
    """One step, in the arrays of any framework."""
    return w - rate * gradient


def gradient_descent(
    gradient: Gradient, w: np.ndarray, rate: float, steps: int
) -> Iterator[np.ndarray]:
    """Yields w after each step. Stops early if the gradient is zero, or w is no longer finite."""
    for _ in range(steps):
        g = gradient(w)
        if not g.any():
            return
        yield (w := descend(w, g, rate))
        if not np.isfinite(w).all():
            return


def conjugate_gradients(
    gradient: Gradient, hessian_times: Gradient, w: np.ndarray, flattest: float
) -> Iterator[np.ndarray]:
    """Yields w after each step. For this loss, H·v is the gradient at v with y set to zero.

    `flattest` is λmin. One sweep would end at w* in exact arithmetic; here each starts afresh from
    the true gradient. Once sweeps stop shrinking, they scatter about w* with the gradient's
    rounding, and the last few are averaged.
    """
    smallest_move, scattered = np.inf, 0
    for _ in range(MOST_SWEEPS):
        start, correction = w, np.zeros_like(w)
        for correction, slope in _sweep(hessian_times, -gradient(start)):
            yield (w := start + correction / (1 + scattered))
            if slope <= flattest * EPSILON * np.linalg.norm(w):  # what is left can't move w
                break
        move = float(np.linalg.norm(correction))
        scattered += bool(scattered or move > smallest_move / 2)
        smallest_move = min(smallest_move, move)
        if scattered == AVERAGED_SWEEPS or not move > SETTLED * np.linalg.norm(w):
            return


def _sweep(hessian_times: Gradient, downhill: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """Solves H·x = downhill. Each direction is made conjugate to all earlier ones, not just the
    last, because on ill-conditioned data rounding soon undoes the textbook's short recurrence."""
    d, x, at_first = len(downhill), np.zeros_like(downhill), np.linalg.norm(downhill)
    directions, products = np.zeros((d, d)), np.zeros((d, d))
    for k in range(d):
        p = downhill
        for _ in range(2):  # twice is enough
            p = p - directions[:k].T @ (products[:k] @ p)
        if not np.linalg.norm(p) > 0:
            return
        p = p / np.linalg.norm(p)
        product = hessian_times(p)
        if not (curvature := p @ product) > 0:
            return
        directions[k], products[k] = p, product / curvature
        length = p @ downhill / curvature
        x, downhill = x + length * p, downhill - length * product
        yield x, (slope := np.linalg.norm(downhill))
        # What is left is then the rounding of earlier steps, which no new direction can reach.
        if slope <= SETTLED * at_first and abs(length) <= EPSILON * np.linalg.norm(x):
            return
