"""The probes' trials of a user's code, which may round in a way that the bound doesn't cover."""

from dataclasses import replace

import numpy as np

from study.check.claim import Claim
from study.check.examine import examine
from study.check.least_squares.bound import gamma
from study.check.least_squares.probe import Probe
from study.check.least_squares.trials import MANY_ROWS, Probing, Trial, run_probes
from study.errors import CallFailed, Unreplayable
from study.results.agreement import Quantity

FEW_ROWS = 100  # a probe with more is slow to replay, if the code is a loop


def probed(claim: Claim, probing: Probing) -> tuple[list[Trial], list[Probe]]:
    """The trials and the probes that were too slow; neither, if it is not least squares after all.

    A trial over the bound is excused if the gradient is right there as any other loss's would be.
    """
    method, loss, patience = probing.method, probing.loss, probing.patience
    trials, skipped = run_probes(method, loss, probing.probes, patience)
    if any(trial.fails and trial.quantity is Quantity.LOSS for trial in trials):
        return [], []
    trials = [trial for trial in trials if trial.quantity is Quantity.GRADIENT]
    if _knows_its_width(claim, trials):
        return [], []
    if any(trial.fails for trial in trials):
        trials = _excused(claim, probing, trials)
        if not any(trial.fails for trial in trials):
            larger, skipped = run_probes(method, loss, skipped, patience)
            larger = [trial for trial in larger if trial.quantity is Quantity.GRADIENT]
            trials += _excused(claim, probing, larger)
    return trials, skipped


def _knows_its_width(claim: Claim, trials: list[Trial]) -> bool:
    """Whether it is written for just as many columns as our example has."""
    others = [trial for trial in trials if len(trial.true) != claim.entries.size]
    return all(trial.fails for trial in others) and any(trial.reply.error for trial in others)


def _excused(claim: Claim, probing: Probing, trials: list[Trial]) -> list[Trial]:
    """The trials with no bound on any that failed, if all of those failed only by rounding."""
    failed = [trial for trial in trials if trial.fails]
    if any(trial.misbehaviour for trial in failed):
        return trials
    if not all(_is_only_rounding(claim, probing, trial) for trial in failed):
        return trials
    return [replace(x, doubt=x.doubt + np.inf, rounds_more=True) if x.fails else x for x in trials]


def _is_only_rounding(claim: Claim, probing: Probing, trial: Trial) -> bool:
    """A running mean rounds at every row, even at a row of zeros."""
    at_every_row = gamma(4 * trial.n, trial.probe.dtype) * trial.magnitude.size
    if trial.n > FEW_ROWS and trial.within(trial.true, at_every_row).all():
        return True
    # If it is too long to replay, only a loss of digits at the example excuses it.
    is_too_long = trial.n > MANY_ROWS
    there = claim if is_too_long else replace(claim, values=probing.values_at(*trial.point.values))
    try:
        measurement = examine(there, there.start)
    except (CallFailed, Unreplayable):
        return False
    if measurement is None or measurement.gap or not np.isfinite(measurement.error).all():
        return False
    return measurement.is_unstable() or not is_too_long
