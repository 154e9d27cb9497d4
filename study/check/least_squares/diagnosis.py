"""Name the mistake. A name is given only if it accounts for every trial, the right ones too."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from study.check.least_squares.bound import TF32_ROUNDOFF, Magnitude, gamma
from study.check.least_squares.judge import Trial
from study.check.least_squares.probe import LIVE_ROWS
from study.results.agreement import Quantity

# A constant fitted to one trial is itself uncertain, by up to that trial's bound.
SLACK = 4


@dataclass(frozen=True)
class Diagnosis:
    name: str
    advice: str


Hypothesis = Callable[[list[Trial]], Diagnosis | None]

UNKNOWN = Diagnosis("no known pattern", "None of the usual mistakes accounts for every probe.")


def diagnose(trials: list[Trial]) -> Diagnosis:
    """From the trials of one quantity, of which at least one failed."""
    trials = [trial for trial in trials if trial.in_range or trial.fault]
    with np.errstate(all="ignore"):
        for hypothesis in trials[0].loss.hypotheses():
            if found := hypothesis(trials):
                return found
    return UNKNOWN


def failures(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.fault]


def right(trial: Trial) -> np.ndarray:
    return trial.within(trial.expected, trial.bound)


def inputs_changed(trials: list[Trial]) -> Diagnosis | None:
    changed = next((trial.changed for trial in trials if trial.changed), "")
    advice = f"The call wrote to {changed}. Look for an in-place operation such as -= or *=."
    return Diagnosis("inputs changed", advice) if changed else None


def state(trials: list[Trial]) -> Diagnosis | None:
    name = "state kept between calls"
    unsteady = [trial for trial in trials if not trial.repeats]
    if unsteady and all(
        right(t).all() and t.within(np.asarray(t.reply.again), 2 * t.bound).all() for t in unsteady
    ):
        return Diagnosis("not repeatable", "Two calls differ by rounding: sum in a fixed order.")
    if unsteady:
        return Diagnosis(
            name,
            "The same arguments gave another answer the second time. Start sums from zero on each "
            "call; in PyTorch .grad accumulates, so use torch.autograd.grad.",
        )

    def stale(trial: Trial) -> bool:
        others = [t for t in trials if t is not trial and t.probe.shape == trial.probe.shape]
        return any(trial.within(other.expected, other.bound).all() for other in others)

    if not all(right(trial).all() for trial in trials) and all(map(stale, failures(trials))):
        return Diagnosis(name, "It gave the answer to another call's arguments. Look for a cache.")
    return None


def penalty(trials: list[Trial]) -> Diagnosis | None:
    """Extra λw, as from ridge or weight decay, perhaps over n and perhaps sparing the intercept."""
    if trials[0].quantity is Quantity.LOSS or all(right(trial).all() for trial in trials):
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
            doubt = doubts[k][j] + abs(strength) * np.finfo(trials[k].probe.dtype).eps
            if all(
                t.within(t.expected + strength * term, SLACK * (t.bound + doubt * abs(term))).all()
                for t, term in zip(trials, terms, strict=True)
            ):
                advice = f"It adds {strength:.4g}·w{over}, as a ridge penalty or weight decay does."
                return Diagnosis("an extra term proportional to w", advice)
    return None


def low_precision(trials: list[Trial]) -> Diagnosis | None:
    """Exact where nothing rounds, and elsewhere within the bound of a shorter format."""
    double = trials[0].probe.dtype == np.float64
    exact = all(trial.same_bits for trial in trials if trial.probe.nothing_rounds)
    worst = max(np.max(abs(t.received - t.expected) / (t.bound + t.magnitude.size)) for t in trials)

    def explained(bound: Callable[[Magnitude], np.ndarray], roundoff: float) -> bool:
        # A format leaves errors near its own roundoff. Far smaller ones have another cause.
        inside = all(t.within(t.expected, bound(t.magnitude)).all() for t in trials)
        return exact and inside and worst > roundoff / 256

    advice = (
        "Look for a cast or a default dtype. In JAX, turn on float64 with "
        'jax.config.update("jax_enable_x64", True); in PyTorch, avoid torch.Tensor() and .float().'
    )
    if double and explained(lambda magnitude: magnitude.bound(np.float32), gamma(1, np.float32)):
        return Diagnosis("float32 inside", f"The errors are those of single precision. {advice}")
    # Among many rows, a mistake in one of them is as small as TF32's rounding.
    few_rows = [t for t in trials if t.probe.args[0].any(axis=1).sum() <= LIVE_ROWS]
    off = not all(right(trial).all() for trial in few_rows)
    if off and explained(Magnitude.bound_with_tf32, TF32_ROUNDOFF):
        return Diagnosis(
            "reduced-precision products (TF32)",
            "The errors are those of factors cut to 11 bits, as a GPU may do in a large float32 "
            'product. In JAX use jax.config.update("jax_default_matmul_precision", "highest"); in '
            'PyTorch, torch.set_float32_matmul_precision("highest").',
        )
    values = [trial.reply.value for trial in trials]
    if double and any(v is not None and v.dtype == np.float32 for v in values):
        advice = f"It returns float32, which may hide a second fault. {advice}"
        return Diagnosis("float32 inside", advice)
    return None


def form(trials: list[Trial]) -> Diagnosis | None:
    """Faults that speak for themselves."""
    failed = failures(trials)
    if all(trial.reply.error for trial in failed):
        return Diagnosis("an error on some inputs", "Where it gives an answer, that is right.")
    if all(trial.shape == trial.probe.shape for trial in failed):
        return Diagnosis("wrong shape", "It has the shape of X. Is argnums that of w?")
    if failed[0].reply.value is None:
        return None
    if all(trial.shape != trial.expected.shape for trial in failed):
        advice = "Return one entry for each weight in a flat array, and the loss as one number."
        return Diagnosis("wrong shape", advice)
    if all(right(trial).all() for trial in trials):
        return Diagnosis("wrong dtype", "The values are right. Make new arrays with dtype=X.dtype.")
    return None
