"""Finite differences, for a function that can't be replayed. They estimate; they prove nothing."""

import numpy as np

from study import SEED
from study.check.finding import Evidence, Finding
from study.check.least_squares.bound import ESTIMATE_MARGIN
from study.check.subject import Point, Subject, end_to_end
from study.check.trees import finfo

MOST_ENTRIES = 300  # that are moved one by one; beyond that, they move in as many random groups


@np.errstate(all="ignore")
def estimate(subject: Subject, point: Point, why_not: str) -> Finding | None:
    from scipy.differentiate import derivative

    w, received = subject.flat(point), subject.received(point)
    results = subject.function.run(point.values)
    size = np.abs(end_to_end(results)) @ np.abs(point.weights.astype(float))
    if not np.isfinite(size):
        return None
    roundoff = max(subject.roundoff, *(float(finfo(r.dtype).eps) / 2 for r in results))
    rng, count = np.random.default_rng(SEED), min(len(w), MOST_ENTRIES)
    groups = rng.permutation(len(w)) % count
    finite = np.nan_to_num(np.abs(w), posinf=0)
    reach = finite + (finite.mean() or 1) / 8
    if count < len(w):
        reach *= rng.uniform(0.5, 1, len(w)) * rng.choice([-1, 1], len(w))

    @np.vectorize(otypes=[float])
    def along(t: float, group: int) -> float:
        values = subject.moved(point, "", w + t * reach * (groups == group)).values
        try:
            return float(end_to_end(subject.function.run(values)) @ point.weights.astype(float))
        except Exception:  # a step has left its domain
            return np.nan

    # One run's own estimate of its error can be fooled by a corner, so there are two.
    step = roundoff**0.2 / 2
    first, second = (
        derivative(
            along, np.zeros(count), args=(np.arange(count),), initial_step=h, order=4, maxiter=2
        )
        for h in (step, step / 3)
    )
    noise = roundoff * (size / step + np.bincount(groups, np.abs(received * reach)) / step)
    doubt = ESTIMATE_MARGIN * (np.fmax(second.error, abs(first.df - second.df)) + noise)
    # With half of its digits right it is no FAIL, and differences can't tell formula from rounding.
    doubt += roundoff**0.5 * abs(second.df)
    # Each entry of a group gets an equal share of the group's error.
    shares = np.bincount(groups)[groups] * reach
    error = (np.bincount(groups, received * reach) - second.df)[groups] / shares
    true = second.df[groups] / reach if count == len(w) else received - error
    return Finding(
        subject,
        point,
        Evidence.ESTIMATE,
        true,
        received,
        error,
        abs(doubt[groups] / shares),
        why_not,
    )
