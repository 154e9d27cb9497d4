"""Name the mistake. A name is given only if it accounts for every trial, the right ones too."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from study.checker.judge import Trial
from study.checker.probes import LIVE_ROWS
from study.reference.bound import SHARP, SPARE_ROUNDINGS, TF32_ROUNDOFF, Magnitude, gamma

# A constant fitted to one trial is itself uncertain, by up to that trial's bound.
SLACK = 4

# (c, p): the name and the advice, for c·nᵖ times the right value
USUAL_FACTORS: dict[tuple[float, int], tuple[str, str]] = {
    (-1, 0): ("sign flipped", "With r = y − Xw the gradient is −Xᵀr/n: carry the sign."),
    (2, 0): (
        "a factor of 2",
        "It is twice the right value. If the loss has no ½, use --loss mean.",
    ),
    (0.5, 0): ("a factor of 2", "It is half the right value. Is there a ½ on one side only?"),
    (1, 1): ("sum for mean", "It is n times the right value: the 1/n is missing."),
    (2, 1): ("sum for mean", "It is 2n times the right value, as it should be for --loss sum."),
    (1, -1): ("mean for sum", "It is the right value over n: there is one 1/n too many."),
    (0.5, -1): ("mean for sum", "It is the right value over 2n, as for half the mean."),
}


@dataclass(frozen=True)
class Diagnosis:
    name: str
    advice: str


UNKNOWN = Diagnosis("no known pattern", "None of the usual mistakes accounts for every probe.")


def diagnose(trials: list[Trial]) -> Diagnosis:
    """From the trials of one quantity, of which at least one failed."""
    trials = [trial for trial in trials if trial.in_range or trial.fault]
    with np.errstate(all="ignore"):
        return next((found for hypothesis in HYPOTHESES if (found := hypothesis(trials))), UNKNOWN)


def _failed(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.fault]


def _right(trial: Trial) -> np.ndarray:
    return trial.within(trial.expected, trial.bound)


def _inputs_changed(trials: list[Trial]) -> Diagnosis | None:
    changed = next((trial.reply.changed for trial in trials if trial.reply.changed), "")
    advice = f"The call wrote to {changed}. Look for an in-place operation such as -= or *=."
    return Diagnosis("inputs changed", advice) if changed else None


def _state(trials: list[Trial]) -> Diagnosis | None:
    name = "state kept between calls"
    unsteady = [trial for trial in trials if not trial.repeats]
    if unsteady and all(
        _right(t).all() and t.within(np.asarray(t.reply.again), 2 * t.bound).all() for t in unsteady
    ):
        return Diagnosis("not repeatable", "Two calls differ by rounding: sum in a fixed order.")
    if unsteady:
        return Diagnosis(
            name,
            "The same arguments gave another answer the second time. Start sums from zero on each "
            "call; in PyTorch .grad accumulates, so use torch.autograd.grad.",
        )

    def stale(trial: Trial) -> bool:
        others = [t for t in trials if t is not trial and t.probe.X.shape == trial.probe.X.shape]
        return any(trial.within(other.expected, other.bound).all() for other in others)

    if not all(_right(trial).all() for trial in trials) and all(map(stale, _failed(trials))):
        return Diagnosis(name, "It gave the answer to another call's arguments. Look for a cache.")
    return None


def _is_multiple(trials: list[Trial], constant: float, power: int, doubt: float = 0) -> bool:
    """Whether every value is constant·n^power times the right one."""
    return all(_scaled_by(trial, constant * trial.n**power, doubt) for trial in trials)


def _scaled_by(trial: Trial, factor: float, doubt: float = 0) -> bool:
    allowed = abs(factor) * (SLACK * trial.bound + doubt * abs(trial.expected))
    return bool(trial.within(factor * trial.expected, allowed).all())


def _factor(trials: list[Trial]) -> Diagnosis | None:
    several_rows = [trial for trial in trials if trial.n > 1]
    if all(_right(trial).all() for trial in several_rows):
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
            excess = f"(1 {'+-'[constant < 1]} {abs(constant - 1):.3g})"
            shown = excess if 0 < abs(constant - 1) < 1e-3 else f"{constant:.6g}"
            return Diagnosis("a constant factor", f"It is the right value × {shown}{times}.")
    return None


def _broadcasting(trials: list[Trial]) -> Diagnosis | None:
    """A column minus a row holds every prediction minus every target."""

    def outcomes(trial: Trial) -> list[tuple[np.ndarray, np.ndarray]]:
        X, y, w = (a.astype(np.float64) for a in (trial.probe.X, trial.probe.y, trial.w))
        p, size = X @ w, np.max(np.abs(X) @ np.abs(w)) + np.abs(y).max()
        if trial.quantity == "loss":
            values, scale = [(np.mean((p - y.mean()) ** 2) + y.var()) / 2], size**2
        else:
            values = [X.T @ r / trial.n for r in (p - y.mean(), p.mean() - y)]
            scale = np.abs(X).mean(axis=0) * size
        bound = scale * gamma(2 * (trial.n + len(w) + SPARE_ROUNDINGS), trial.probe.X.dtype)
        return [
            (v * k * trial.factor, bound * k * trial.factor) for v in values for k in (1, trial.n)
        ]

    def has_n_columns(trial: Trial) -> bool:
        shape, d = trial.shape, len(trial.w)
        return shape == (d, trial.n) and any(t.n > 1 for t in _failed(trials))

    matches = [[trial.within(*outcome).all() for outcome in outcomes(trial)] for trial in trials]
    far_off = any(not t.within(t.expected, SHARP * abs(t.expected)).all() for t in _failed(trials))
    if far_off and (np.all(matches, axis=0).any() or all(map(has_n_columns, _failed(trials)))):
        return Diagnosis(
            "broadcasting to n × n",
            "One of Xw and y has shape (n, 1) and the other (n,), so their difference is n × n. "
            "Flatten both.",
        )
    return None


def _nan_at_zero(trials: list[Trial]) -> Diagnosis | None:
    if all(
        np.isnan(t.received).any() and t.shape == t.w.shape and (t.probe.X @ t.w == t.probe.y).any()
        for t in _failed(trials)
    ):
        return Diagnosis(
            "NaN at a zero residual",
            "A norm or a square root has no derivative at 0. Write sum(r**2), not norm(r)**2.",
        )
    return None


def _penalty(trials: list[Trial]) -> Diagnosis | None:
    """Extra λw, as from ridge or weight decay, perhaps over n and perhaps sparing the intercept."""
    if trials[0].quantity == "loss" or all(_right(trial).all() for trial in trials):
        return None
    for spared in (slice(0), slice(0, 1), slice(-1, None)):
        for power, over in ((0, ""), (-1, "/n")):
            terms = [trial.w.astype(np.float64) * float(trial.n) ** power for trial in trials]
            for term in terms:
                term[spared] = 0
            doubts = [trial.bound / np.abs(term) for trial, term in zip(trials, terms, strict=True)]
            k = int(np.argmin([doubt.min() for doubt in doubts]))
            j = int(np.argmin(doubts[k]))
            strength = (trials[k].received[j] - trials[k].expected[j]) / terms[k][j]
            doubt = doubts[k][j] + abs(strength) * np.finfo(trials[k].probe.X.dtype).eps
            if all(
                trial.within(
                    trial.expected + strength * term, SLACK * (trial.bound + doubt * abs(term))
                ).all()
                for trial, term in zip(trials, terms, strict=True)
            ):
                advice = f"It adds {strength:.4g}·w{over}, as a ridge penalty or weight decay does."
                return Diagnosis("an extra term proportional to w", advice)
    return None


def _one_entry(trials: list[Trial]) -> Diagnosis | None:
    if trials[0].quantity == "loss":
        return None
    several = [trial for trial in trials if len(trial.w) > 1]
    failed = _failed(several)
    wrong = [np.flatnonzero(~_right(trial)) for trial in failed]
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
            ones = [t for t in several if j < len(t.w) and t.n > 1 and (t.probe.X[:, j] == 1).all()]
            if ones and not _failed(ones):
                hint = " It is right only where that column of X is all ones."
            return Diagnosis("one entry wrong", f"{which} is wrong; the rest are right.{hint}")
    return None


def _lacks_only(trial: Trial, j: int) -> bool:
    value = trial.reply.value
    if value is None or value.shape != (len(trial.w) - 1,) or j >= len(trial.w):
        return False
    return bool(np.all(np.abs(value - np.delete(trial.expected, j)) <= np.delete(trial.bound, j)))


def _last_rows(trials: list[Trial]) -> Diagnosis | None:
    """Each wrong value is the sum over the first m rows only, over n or over m."""

    def stops_early(trial: Trial) -> bool:
        X, y, w = (a.astype(np.float64) for a in (trial.probe.X, trial.probe.y, trial.w))
        terms = X * (X @ w - y)[:, None] * trial.factor
        sums = np.vstack([0 * w, np.cumsum(terms, axis=0)[:-1]])
        return any(
            trial.within(sums / count, SLACK * trial.bound * trial.n / count).all(axis=1).any()
            for count in (trial.n, np.arange(trial.n).clip(1)[:, None])
        )

    wrong = _failed(trials)
    if trials[0].quantity == "loss" or any(_right(trial).all() for trial in wrong):
        return None
    if any(trial.received.any() for trial in wrong) and all(map(stops_early, wrong)):
        return Diagnosis("the last rows left out", "Look at a loop's end, or a last partial block.")
    return None


def _low_precision(trials: list[Trial]) -> Diagnosis | None:
    """Exact where nothing rounds, and elsewhere within the bound of a shorter format."""
    double = trials[0].probe.X.dtype == np.float64
    exact = all(trial.same_bits for trial in trials if trial.probe.nothing_rounds)
    worst = max(np.max(abs(t.received - t.expected) / (t.bound + t.size)) for t in trials)

    def explained(bound: Callable[[Magnitude], np.ndarray], roundoff: float) -> bool:
        # A format leaves errors near its own roundoff. Far smaller ones have another cause.
        inside = all(
            t.within(t.expected, t.factor * bound(t.truth.magnitude)).all() for t in trials
        )
        return exact and inside and worst > roundoff / 256

    advice = (
        "Look for a cast or a default dtype. In JAX, turn on float64 with "
        'jax.config.update("jax_enable_x64", True); in PyTorch, avoid torch.Tensor() and .float().'
    )
    if double and explained(lambda magnitude: magnitude.bound(np.float32), gamma(1, np.float32)):
        return Diagnosis("float32 inside", f"The errors are those of single precision. {advice}")
    # Among many rows, a mistake in one of them is as small as TF32's rounding.
    few_rows = [t for t in trials if np.count_nonzero(t.probe.y) <= LIVE_ROWS]
    if not all(_right(t).all() for t in few_rows) and explained(
        Magnitude.bound_with_tf32, TF32_ROUNDOFF
    ):
        return Diagnosis(
            "reduced-precision products (TF32)",
            "The errors are those of factors cut to 11 bits, as a GPU may do in a large float32 "
            'product. In JAX use jax.config.update("jax_default_matmul_precision", "highest"); in '
            'PyTorch, torch.set_float32_matmul_precision("highest").',
        )
    if double and any(getattr(t.reply.value, "dtype", None) == np.float32 for t in trials):
        return Diagnosis(
            "float32 inside", f"It returns float32, which may hide a second fault. {advice}"
        )
    return None


def _form(trials: list[Trial]) -> Diagnosis | None:
    """Faults that speak for themselves."""
    failed = _failed(trials)
    value = failed[0].reply.value
    if all(trial.reply.error for trial in failed):
        return Diagnosis(
            "an error on some inputs", "Where it gives an answer, the answer is right."
        )
    if all(trial.shape == trial.probe.X.shape for trial in failed):
        return Diagnosis(
            "wrong shape", "It has the shape of X. Is the derivative taken for w (argnums)?"
        )
    if value is not None and all(t.shape != t.expected.shape for t in failed):
        return Diagnosis(
            "wrong shape",
            "Return one entry for each weight in a flat array, and the loss as one number.",
        )
    if value is not None and all(_right(trial).all() for trial in trials):
        return Diagnosis("wrong dtype", "The values are right. Make new arrays with dtype=X.dtype.")
    return None


HYPOTHESES = (
    _inputs_changed,
    _state,
    _nan_at_zero,
    _factor,
    _broadcasting,
    _penalty,
    _one_entry,
    _last_rows,
    _low_precision,
    _form,
)
