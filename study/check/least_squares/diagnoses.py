"""The mistakes that are particular to least squares."""

from collections.abc import Callable
from functools import partial

import numpy as np

from study.check.least_squares import diagnosis
from study.check.least_squares.bound import SHARP, SPARE_ROUNDINGS, gamma
from study.check.least_squares.diagnosis import SLACK, Diagnosis, Hypothesis, failures, right
from study.check.least_squares.judge import Trial
from study.results.agreement import Quantity
from study.text import number

Scale = Callable[[int], int]  # the loss on n rows, as a multiple of mean(r²)/2

# (c, p): the name and the advice, for c·nᵖ times the right value
USUAL_FACTORS: dict[tuple[float, int], tuple[str, str]] = {
    (-1, 0): ("sign flipped", "With r = y − Xw the gradient is −Xᵀr/n: carry the sign."),
    (2, 0): ("a factor of 2", "It is twice the right value. With no ½, use --loss mean."),
    (0.5, 0): ("a factor of 2", "It is half the right value. Is there a ½ on one side only?"),
    (1, 1): ("sum for mean", "It is n times the right value: the 1/n is missing."),
    (2, 1): ("sum for mean", "It is 2n times the right value, as it should be for --loss sum."),
    (1, -1): ("mean for sum", "It is the right value over n: there is one 1/n too many."),
    (0.5, -1): ("mean for sum", "It is the right value over 2n, as for half the mean."),
}


def hypotheses(scale: Scale) -> tuple[Hypothesis, ...]:
    return (
        diagnosis.inputs_changed,
        diagnosis.state,
        _nan_at_zero,
        _factor,
        partial(_broadcasting, scale),
        diagnosis.penalty,
        _one_entry,
        partial(_last_rows, scale),
        diagnosis.low_precision,
        diagnosis.form,
    )


def _is_multiple(trials: list[Trial], constant: float, power: int, doubt: float = 0) -> bool:
    """Whether every value is constant·n^power times the right one."""
    return all(_scaled_by(trial, constant * trial.n**power, doubt) for trial in trials)


def _scaled_by(trial: Trial, factor: float, doubt: float = 0) -> bool:
    allowed = abs(factor) * (SLACK * trial.bound + doubt * abs(trial.expected))
    return bool(trial.within(factor * trial.expected, allowed).all())


def _factor(trials: list[Trial]) -> Diagnosis | None:
    several_rows = [trial for trial in trials if trial.n > 1]
    if all(right(trial).all() for trial in several_rows):
        return None
    for (constant, power), words in USUAL_FACTORS.items():
        if _is_multiple(trials, constant, power):
            return Diagnosis(*words)
    if all(_scaled_by(trial, trial.n / (trial.n - 1)) for trial in several_rows):
        return Diagnosis("n − 1 for n", "It divides by n − 1, as a sample variance does. Use n.")
    sharpest = min(trials, key=lambda trial: trial.resolution)
    ratio = float(np.sum(sharpest.received * sharpest.expected) / np.sum(sharpest.expected**2))
    doubt = SLACK * sharpest.resolution
    for power, times in ((0, ""), (1, " × n"), (-1, " / n")):
        constant = ratio / sharpest.n**power
        if constant and doubt < SHARP and _is_multiple(trials, constant, power, doubt):
            sign = "-" if constant < 1 else "+"
            excess = f"(1 {sign} {number(abs(constant - 1))})"
            shown = excess if 0 < abs(constant - 1) < 1e-3 else f"{constant:.6g}"
            return Diagnosis("a constant factor", f"It is the right value × {shown}{times}.")
    return None


def _broadcasting(scale: Scale, trials: list[Trial]) -> Diagnosis | None:
    """A column minus a row holds every prediction minus every target."""

    def outcomes(trial: Trial) -> list[tuple[np.ndarray, np.ndarray]]:
        X, y, w = (a.astype(np.float64) for a in (*trial.probe.args, trial.w))
        p, size = X @ w, np.max(np.abs(X) @ np.abs(w)) + np.abs(y).max()
        if trial.quantity is Quantity.LOSS:
            values, reach = [(np.mean((p - y.mean()) ** 2) + y.var()) / 2], size**2
        else:
            values = [X.T @ r / trial.n for r in (p - y.mean(), p.mean() - y)]
            reach = np.abs(X).mean(axis=0) * size
        bound = reach * gamma(2 * (trial.n + len(w) + SPARE_ROUNDINGS), trial.probe.dtype)
        factors = scale(trial.n), scale(trial.n) * trial.n
        return [(value * k, bound * k) for value in values for k in factors]

    def has_n_columns(trial: Trial) -> bool:
        shape, d = trial.shape, len(trial.w)
        return shape == (d, trial.n) and any(t.n > 1 for t in failures(trials))

    matches = [[trial.within(*outcome).all() for outcome in outcomes(trial)] for trial in trials]
    far_off = any(not t.within(t.expected, SHARP * abs(t.expected)).all() for t in failures(trials))
    if far_off and (np.all(matches, axis=0).any() or all(map(has_n_columns, failures(trials)))):
        advice = (
            "One of Xw and y has shape (n, 1) and the other (n,), so their difference is n × n."
        )
        return Diagnosis("broadcasting to n × n", f"{advice} Flatten both.")
    return None


def _nan_at_zero(trials: list[Trial]) -> Diagnosis | None:
    def explained(trial: Trial) -> bool:
        X, y = trial.probe.args
        is_nan = np.isnan(trial.received).any() and trial.shape == trial.w.shape
        return bool(is_nan and (X @ trial.w == y).any())

    if all(map(explained, failures(trials))):
        advice = "A norm or a square root has no derivative at 0. Write sum(r**2), not norm(r)**2."
        return Diagnosis("NaN at a zero residual", advice)
    return None


def _one_entry(trials: list[Trial]) -> Diagnosis | None:
    if trials[0].quantity is Quantity.LOSS:
        return None
    several = [trial for trial in trials if len(trial.w) > 1]
    failed = failures(several)
    wrong = [np.flatnonzero(~right(trial)) for trial in failed]
    if not failed or not len(wrong[0]):
        return None
    for j in dict.fromkeys((0, -1, int(wrong[0][0]))):
        which = {0: "The first entry", -1: "The last entry"}.get(j, f"Entry {j}, counting from 0,")
        hint = " Is that the intercept's?" if j < 1 else ""
        if all(_lacks_only(trial, j) for trial in several):
            return Diagnosis("one entry missing", f"{which} is left out; the rest are right.{hint}")
        if all(list(entries) == [j % len(t.w)] for t, entries in zip(failed, wrong, strict=True)):
            if all(trial.received[j] == 0 for trial in failed):
                return Diagnosis("one entry missing", f"{which} is 0; the rest are right.{hint}")
            tall = [t for t in several if j < len(t.w) and t.n > 1]
            ones = [t for t in tall if (t.probe.args[0][:, j] == 1).all()]
            if ones and not failures(ones):
                hint = " It is right only where that column of X is all ones."
            return Diagnosis("one entry wrong", f"{which} is wrong; the rest are right.{hint}")
    return None


def _lacks_only(trial: Trial, j: int) -> bool:
    value = trial.reply.value
    if value is None or value.shape != (len(trial.w) - 1,) or j >= len(trial.w):
        return False
    return bool(np.all(np.abs(value - np.delete(trial.expected, j)) <= np.delete(trial.bound, j)))


def _last_rows(scale: Scale, trials: list[Trial]) -> Diagnosis | None:
    """Each wrong value is the sum over the first m rows only, over n or over m."""

    def stops_early(trial: Trial) -> bool:
        X, y, w = (a.astype(np.float64) for a in (*trial.probe.args, trial.w))
        terms = X * (X @ w - y)[:, None] * scale(trial.n)
        sums = np.vstack([0 * w, np.cumsum(terms, axis=0)[:-1]])
        return any(
            trial.within(sums / count, SLACK * trial.bound * trial.n / count).all(axis=1).any()
            for count in (trial.n, np.arange(trial.n).clip(1)[:, None])
        )

    wrong = failures(trials)
    if trials[0].quantity is Quantity.LOSS or any(right(trial).all() for trial in wrong):
        return None
    if any(trial.received.any() for trial in wrong) and all(map(stops_early, wrong)):
        return Diagnosis("the last rows left out", "Look at a loop's end, or a last partial block.")
    return None
