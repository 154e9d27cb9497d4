"""Run a method through a list of probes, and put the outcome into words."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from study.check.frameworks.method import About, Method
from study.check.least_squares.bound import SHARP
from study.check.least_squares.diagnosis import Diagnosis, diagnose
from study.check.least_squares.judge import Loss, Trial, judge
from study.check.least_squares.probe import Probe
from study.results.agreement import Check, Quantity, Status
from study.text import number

BLUNT = f"INCONCLUSIVE: nothing failed, but no check could have seen an error of {SHARP:.0%}."
LARGE = 10_000  # rows; a broadcasting fault would need the square of this in memory
PATIENCE = 20.0  # seconds that a large probe may be expected to take


def conclude(checks: Sequence[Trial | Check]) -> Status:
    """One failure fails, and only a sharp check of the gradient passes."""
    if any(check.status is Status.FAIL for check in checks):
        return Status.FAIL
    return Status.PASS if any(map(_proves, checks)) else Status.INCONCLUSIVE


def _proves(check: Trial | Check) -> bool:
    return check.quantity is Quantity.GRADIENT and check.status is Status.PASS


@dataclass(frozen=True)
class Verdict:
    trials: list[Trial]
    skipped: list[Probe]
    about: About

    @property
    def failure(self) -> Trial | None:
        """The smallest input that fails, of the first quantity that does."""
        failed = [trial for trial in self.trials if trial.fault]
        return min(failed, key=lambda t: self.about.quantities.index(t.quantity), default=None)

    @property
    def passed(self) -> bool:
        return conclude(self.trials) is Status.PASS

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        if (failure := self.failure) is None:
            return None
        return diagnose([trial for trial in self.trials if trial.quantity == failure.quantity])

    def describe(self) -> str:
        failure, diagnosis, notes = self.failure, self.diagnosis, self.about.notes
        if failure and diagnosis:
            of_loss = failure.quantity is Quantity.LOSS
            what = "loss does not match" if of_loss else "gradient is wrong"
            headline = f"FAIL: the {what}: {diagnosis.name}."
            return "\n".join([headline, diagnosis.advice, *notes, "", *_show(failure)])
        lines = [BLUNT]
        if self.passed:
            lines = ["PASS: any difference from the exact gradient is rounding.", *self._evidence()]
        skipped = [f"Not tried, as it would be too slow: {probe.name}." for probe in self.skipped]
        return "\n".join([*lines, *skipped, *notes])

    def _evidence(self) -> list[str]:
        gradients = [trial for trial in self.trials if trial.quantity is Quantity.GRADIENT]
        sharp = list(filter(_proves, gradients))
        exact = [trial.same_bits for trial in gradients if trial.probe.nothing_rounds]
        lines = [
            f"{len(sharp)} checks in {sharp[0].probe.dtype} passed, with "
            f"{len(gradients) - len(sharp)} more too blunt to count.",
            f"The largest error is {max(t.share_of_bound for t in sharp):.0%} of the proved "
            f"bound, and the sharpest bound is {number(min(t.resolution for t in sharp), 1)} of "
            "the gradient.",
        ]
        if exact:
            share = f"{sum(exact)} of {len(exact)}"
            lines.append(f"Where nothing rounds, {share} gradients are exact to the bit.")
        return lines


def check(method: Method, loss: Loss, probes: list[Probe], patience: float = PATIENCE) -> Verdict:
    """`probes` go from small to large. The large ones are for code that has got that far."""
    trials: list[Trial] = []
    skipped, seconds_per_row = [], 0.0
    for probe in probes:
        n = probe.shape[0]
        if n > LARGE and (any(trial.fault for trial in trials) or seconds_per_row * n > patience):
            skipped.append(probe)
            continue
        trials += judge(method, loss, probe)
        if 1000 <= n <= LARGE:  # timed on a repeat, when any compiling is done
            start = time.perf_counter()
            method.observe(Quantity.GRADIENT, [trials[-1].w], probe.args)
            seconds_per_row = (time.perf_counter() - start) / n
    return Verdict(trials, skipped, method.about)


def _show(trial: Trial) -> list[str]:
    def text(values: np.ndarray) -> str:
        formatter: Any = {"float_kind": lambda value: str(value).removesuffix(".0")}
        return np.array2string(
            values, threshold=24, edgeitems=3, separator=", ", formatter=formatter, prefix=" " * 6
        )

    shape = " × ".join(map(str, trial.probe.shape))
    w, *names = trial.loss.arguments
    lines = [
        f"Smallest failing input ({trial.probe.name}, {shape}, {trial.point}), "
        f"where {trial.fault}:",
        *(f"  {name} = {text(a)}" for name, a in zip(names, trial.probe.args, strict=True)),
        f"  {w} = {text(trial.w)}",
        "",
    ]
    value = trial.reply.value
    if value is None or value.shape != trial.expected.shape:
        received = "nothing" if value is None else text(value)
        return [*lines, f"  expected {text(trial.expected)}", f"  received {received}"]
    width = max(9, *(len(str(x)) + 1 for x in np.append(trial.expected, trial.received)))
    lines.append(f"  {'entry':<5}{'expected':>{width}} {'received':>{width}} {'bound':>8}")
    right = np.atleast_1d(trial.within(trial.expected, trial.bound))
    for j in sorted(np.argsort(right, kind="stable")[:8]):
        exact, got, bound = (np.ravel(a)[j] for a in (trial.expected, trial.received, trial.bound))
        row = f"  {j:<5}{exact:>{width}} {got:>{width}} {number(bound, 1):>8}"
        lines.append(row if right[j] else f"{row}  ←")
    if not trial.repeats and trial.reply.again is not None:
        lines.append(f"  second call: {text(trial.reply.again)}")
    return lines
