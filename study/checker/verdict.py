"""Run a method through a list of probes, and put the outcome into words."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from study.checker.diagnosis import Diagnosis, diagnose
from study.checker.judge import Trial, judge
from study.checker.probes import LIVE_ROWS, TF32_SHAPE, Probe, standard_probes, uncancelled
from study.errors import BadInput
from study.methods import About, Method

DTYPES = ("float64", "float32")
LARGE = 10_000  # rows; a broadcasting fault would need the square of this in memory
PATIENCE = 20.0  # seconds that a large probe may be expected to take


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
    def conclusive(self) -> list[Trial]:
        return [t for t in self.trials if t.quantity == "gradient" and t.status == "pass"]

    @property
    def passed(self) -> bool:
        return self.failure is None and bool(self.conclusive)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        failure = self.failure
        if failure is None:
            return None
        return diagnose([trial for trial in self.trials if trial.quantity == failure.quantity])

    def describe(self) -> str:
        failure, diagnosis, notes = self.failure, self.diagnosis, self.about.notes
        if failure and diagnosis:
            what = "gradient is wrong" if failure.quantity == "gradient" else "loss does not match"
            headline = f"FAIL: the {what}: {diagnosis.name}."
            return "\n".join([headline, diagnosis.advice, *notes, "", *_show(failure)])
        lines = ["INCONCLUSIVE: nothing failed, but no check could have seen an error of 1%."]
        if self.passed:
            lines = ["PASS: any difference from the exact gradient is rounding.", *self._evidence()]
        skipped = [f"Not tried, as it would be too slow: {probe.name}." for probe in self.skipped]
        return "\n".join([*lines, *skipped, *notes])

    def _evidence(self) -> list[str]:
        gradients, sharp = [t for t in self.trials if t.quantity == "gradient"], self.conclusive
        exact = [trial.same_bits for trial in gradients if trial.probe.nothing_rounds]
        return [
            f"{len(sharp)} checks in {sharp[0].probe.X.dtype} passed, with "
            f"{len(gradients) - len(sharp)} more too blunt to count.",
            f"The largest error is {max(t.share_of_bound for t in sharp):.0%} of the proved "
            f"bound, and the sharpest bound is {min(t.resolution for t in sharp):.0e} of the "
            "gradient.",
            *[f"Where nothing rounds, {sum(exact)} of {len(exact)} gradients are exact to the bit."]
            * bool(exact),
        ]


def probes_for(dtype: str, device: str = "cpu", chosen: list[Probe] | None = None) -> list[Probe]:
    if dtype not in DTYPES:
        raise BadInput(f"The dtype must be {' or '.join(DTYPES)}, not {dtype!r}.")
    large = (
        [uncancelled("a large product", *TF32_SHAPE, live=LIVE_ROWS)] if device == "cuda" else []
    )
    return [
        rounded
        for probe in chosen or standard_probes() + large
        for rounded in probe.rounded_to(dtype)
    ]


def check(method: Method, probes: list[Probe], patience: float = PATIENCE) -> Verdict:
    """`probes` go from small to large. The large ones are for code that has got that far."""
    trials: list[Trial] = []
    skipped, seconds_per_row = [], 0.0
    for probe in probes:
        n = len(probe.y)
        if n > LARGE and (any(trial.fault for trial in trials) or seconds_per_row * n > patience):
            skipped.append(probe)
            continue
        trials += judge(method, probe)
        if 1000 <= n <= LARGE:  # timed on a repeat, when any compiling is done
            start = time.perf_counter()
            method.observe("gradient", [trials[-1].w], probe.X, probe.y)
            seconds_per_row = (time.perf_counter() - start) / n
    return Verdict(trials, skipped, method.about)


def _show(trial: Trial) -> list[str]:
    def text(values: np.ndarray) -> str:
        formatter: Any = {"float_kind": lambda value: str(value).removesuffix(".0")}
        return np.array2string(
            values, threshold=24, edgeitems=3, separator=", ", formatter=formatter, prefix=" " * 6
        )

    n, d = trial.probe.X.shape
    lines = [
        f"Smallest failing input ({trial.probe.name}, {n} × {d}, {trial.point}), "
        f"where {trial.fault}:",
        f"  X = {text(trial.probe.X)}",
        f"  y = {text(trial.probe.y)}",
        f"  w = {text(trial.w)}",
        "",
    ]
    value = trial.reply.value
    if value is None or value.shape != trial.expected.shape:
        return [
            *lines,
            f"  expected {text(trial.expected)}",
            f"  received {'nothing' if value is None else text(value)}",
        ]
    lines.append(f"  {'entry':<5} {'expected':>24} {'received':>24} {'bound':>8}")
    right = np.atleast_1d(trial.within(trial.expected, trial.bound))
    for j in sorted(np.argsort(right, kind="stable")[:8]):
        expected, received, bound = (
            float(a.flat[j]) for a in map(np.asarray, (trial.expected, trial.received, trial.bound))
        )
        lines.append(
            f"  {j:<5} {expected!r:>24} {received!r:>24} {bound:>8.0e}{'' if right[j] else '  ←'}"
        )
    if not trial.repeats and trial.reply.again is not None:
        lines.append(f"  second call: {text(trial.reply.again)}")
    return lines
