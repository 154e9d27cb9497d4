"""The mistakes that only tables of many shapes and scales can show."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from study.check.gradients.explain import patterns
from study.check.gradients.explain.patterns import SLACK
from study.check.gradients.least_squares.bound import (
    SPARE_ROUNDINGS,
    TF32_ROUNDOFF,
    Magnitude,
    gamma,
)
from study.check.gradients.least_squares.probe import LIVE_ROWS
from study.check.gradients.least_squares.trials import Trial
from study.check.mistakes import Diagnosis, Mistake
from study.check.tolerances import SHARP
from study.results.agreement import Quantity


def _failures(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.fails]


def _inputs_changed(trials: list[Trial]) -> Diagnosis | None:
    changed = next((trial.changed for trial in trials if trial.changed), "")
    return Mistake.INPUTS_CHANGED.told(name=changed) if changed else None


def _state(trials: list[Trial]) -> Diagnosis | None:
    if unsteady := [trial for trial in trials if not trial.repeats]:
        by_rounding = (
            t.is_right and t.within(np.ravel(t.reply.again), 2 * t.doubt).all()  # type: ignore[arg-type]
            for t in unsteady
        )
        return (Mistake.UNREPEATABLE if all(by_rounding) else Mistake.ACCUMULATES).told()

    def is_stale(trial: Trial) -> bool:
        others = [t for t in trials if t is not trial and t.probe.shape == trial.probe.shape]
        return any(trial.within(other.true, other.doubt).all() for other in others)

    if not all(trial.is_right for trial in trials) and all(map(is_stale, _failures(trials))):
        return Mistake.STALE.told()
    return None


def _nan_at_zero(trials: list[Trial]) -> Diagnosis | None:
    def explained(trial: Trial) -> bool:
        w, X, y = trial.point.values
        return bool(trial.has_right_shape and np.isnan(trial.received).any() and (X @ w == y).any())

    return Mistake.NAN_AT_ZERO.told() if all(map(explained, _failures(trials))) else None


def _broadcasting(trials: list[Trial]) -> Diagnosis | None:
    """A column minus a row holds every prediction minus every target."""

    def outcomes(trial: Trial) -> list[tuple[np.ndarray, np.ndarray]]:
        w, X, y = (a.astype(np.float64) for a in trial.point.values)
        p, size = X @ w, np.max(np.abs(X) @ np.abs(w)) + np.abs(y).max()
        if trial.quantity is Quantity.LOSS:
            values, reach = [(np.mean((p - y.mean()) ** 2) + y.var()) / 2], size**2
        else:
            values = [X.T @ r / trial.n for r in (p - y.mean(), p.mean() - y)]
            reach = np.abs(X).mean(axis=0) * size
        bound = reach * gamma(2 * (trial.n + len(w) + SPARE_ROUNDINGS), trial.probe.dtype)
        factors = trial.loss.scale(trial.n), trial.loss.scale(trial.n) * trial.n
        return [(value * k, bound * k) for value in values for k in factors]

    failed = _failures(trials)
    has_n_columns = (
        all(t.shape == (len(t.at), t.n) for t in failed) and max(t.n for t in failed) > 1
    )
    matches = [[trial.within(*outcome).all() for outcome in outcomes(trial)] for trial in trials]
    far_off = any(not t.within(t.true, SHARP * abs(t.true)).all() for t in failed)
    if far_off and (np.all(matches, axis=0).any() or has_n_columns):
        return Mistake.BROADCASTING.told()
    return None


def _entry_left_out(trials: list[Trial]) -> Diagnosis | None:
    """The result is one entry short."""

    def lacks_only(trial: Trial, j: int) -> bool:
        if trial.reply.value is None or trial.shape != (len(trial.true) - 1,):
            return False
        errors = np.abs(trial.reply.value - np.delete(trial.true, j))
        return bool((errors <= np.delete(trial.doubt, j)).all())

    several = [trial for trial in trials if len(trial.true) > 1]
    for j, entry in ((0, "The first entry"), (-1, "The last entry")):
        if several and all(lacks_only(trial, j) for trial in several):
            return Mistake.ENTRY_MISSING.told(entry=entry, how="left out")
    return None


def _one_entry(trials: list[Trial]) -> Diagnosis | None:
    """An intercept's entry is often written as if its column were all ones."""
    found = patterns.one_entry([*trials])
    for j in (0, -1) if found and found.mistake is Mistake.ENTRY_WRONG else ():
        tall = [trial for trial in trials if trial.n > 1 and len(trial.true) > 1]
        ones = [trial for trial in tall if (trial.probe.args[0][:, j] == 1).all()]
        if found and ones and not _failures(ones) and all(t.wrong[j] for t in _failures(tall)):
            hint = " It is right only where that column of X is all ones."
            return replace(found, advice=found.advice + hint)
    return found


def _last_rows(trials: list[Trial]) -> Diagnosis | None:
    """Each wrong value is the sum over the first m rows only, over n or over m."""

    def stops_early(trial: Trial) -> bool:
        w, X, y = (a.astype(np.float64) for a in trial.point.values)
        terms = X * (X @ w - y)[:, None] * trial.loss.scale(trial.n)
        sums = np.vstack([0 * w, np.cumsum(terms, axis=0)[:-1]])
        return any(
            trial.within(sums / count, SLACK * trial.doubt * trial.n / count).all(axis=1).any()
            for count in (trial.n, np.arange(trial.n).clip(1)[:, None])
        )

    wrong = _failures(trials)
    if trials[0].quantity is Quantity.LOSS or any(trial.is_right for trial in wrong):
        return None
    if any(trial.received.any() for trial in wrong) and all(map(stops_early, wrong)):
        return Mistake.LAST_ROWS.told()
    return None


def _low_precision(trials: list[Trial]) -> Diagnosis | None:
    """Exact where nothing rounds, and elsewhere within the bound of a shorter format."""
    double = trials[0].probe.dtype == np.float64
    exact = all(trial.same_bits for trial in trials if trial.probe.nothing_rounds)
    worst = max(np.max(abs(t.error) / (t.doubt + t.magnitude.size)) for t in trials)

    def explained(bound: Callable[[Magnitude], np.ndarray], roundoff: float) -> bool:
        # A format leaves errors near its own roundoff. Far smaller ones have another cause.
        inside = all(t.within(t.true, bound(t.magnitude)).all() for t in trials)
        return exact and inside and worst > roundoff / 256

    if double and explained(lambda magnitude: magnitude.bound(np.float32), gamma(1, np.float32)):
        return Mistake.FLOAT32.told(sign="The errors are those of single precision.")
    # Among many rows, a mistake in one of them is as small as TF32's rounding.
    few_rows = [t for t in trials if t.probe.args[0].any(axis=1).sum() <= LIVE_ROWS]
    is_off = not all(trial.is_right for trial in few_rows)
    if is_off and explained(Magnitude.bound_with_tf32, TF32_ROUNDOFF):
        return Mistake.TF32.told()
    return None


def _form(trials: list[Trial]) -> Diagnosis | None:
    """Faults that speak for themselves."""
    failed = _failures(trials)
    if all(trial.reply.error for trial in failed):
        return Mistake.RAISES.told()
    if all(trial.shape == trial.probe.shape for trial in failed):
        return Mistake.SHAPE.told(advice="It has the shape of X. Is argnums that of w?")
    if failed[0].reply.value is None:
        return None
    if not any(trial.has_right_shape for trial in failed):
        advice = "Return one entry for each weight in a flat array, and the loss as one number."
        return Mistake.SHAPE.told(advice=advice)
    return Mistake.DTYPE.told() if all(trial.is_right for trial in trials) else None


def _on_comparable(pattern: Callable) -> Callable:
    """For the trials of the quantity that fails, but not those where right code may overflow."""

    def applied(trials: list[Trial]) -> Diagnosis | None:
        same = [trial for trial in trials if trial.quantity is trials[0].quantity]
        return pattern([trial for trial in same if trial.in_range or trial.fails])

    return applied


def _of_gradients(pattern: Callable) -> Callable:
    return lambda trials: pattern(trials) if trials[0].quantity is Quantity.GRADIENT else None


PATTERNS = [
    _on_comparable(pattern)
    for pattern in (
        _inputs_changed,
        _state,
        _nan_at_zero,
        patterns.factor,
        _broadcasting,
        _of_gradients(patterns.penalty),
        _entry_left_out,
        _one_entry,
        _last_rows,
        _low_precision,
        _form,
    )
]
