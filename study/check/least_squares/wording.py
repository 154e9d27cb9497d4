"""Trials in words."""

from typing import Any

import numpy as np

from study.check.least_squares.trials import ARGUMENTS, Trial
from study.text import number


def evidence(trials: list[Trial]) -> list[str]:
    """What the trials of a gradient that passes have shown."""
    sharp = [trial for trial in trials if trial.is_telling and not trial.gap]
    if not sharp:
        return []
    lines = [
        f"On tables of many shapes and scales, {len(sharp)} checks in {sharp[0].dtype} passed, "
        f"with {len(trials) - len(sharp)} more that don't count.",
        f"The largest error is {max(t.share_of_bound for t in sharp):.0%} of the proved bound, and "
        f"the sharpest bound is {number(min(t.resolution() for t in sharp), 1)} of the gradient.",
    ]
    if exact := [trial.same_bits for trial in trials if trial.probe.nothing_rounds]:
        share = f"{sum(exact)} of {len(exact)}"
        lines.append(f"Where nothing rounds, {share} gradients are exact to the bit.")
    if any(trial.rounds_more for trial in trials):
        lines.append("Where it rounds more than the bound covers, it was checked as any loss is.")
    return lines


def failure(trial: Trial) -> list[str]:
    """The input, and the values side by side."""
    shape, (w, X, y) = " × ".join(map(str, trial.probe.shape)), map(_text, trial.point.values)
    where = f"{trial.probe.name}, {shape}, {trial.point.name}"
    lines = [f"Smallest failing input ({where}), where {trial.complaint}:"]
    lines += [f"  {ARGUMENTS[k]} = {text}" for k, text in ((1, X), (2, y), (0, w))] + [""]
    if not trial.has_right_shape:
        received = "nothing" if trial.reply.value is None else _text(trial.reply.value)
        return [*lines, f"  expected {_text(trial.true)}", f"  received {received}"]
    width = max(9, *(len(str(x)) + 1 for x in np.append(trial.true, trial.received)))
    lines.append(f"  {'entry':<5}{'expected':>{width}} {'received':>{width}} {'bound':>8}")
    right = trial.within(trial.true, trial.doubt)
    for j in sorted(np.argsort(right, kind="stable")[:8]):
        values = f"{trial.true[j]:>{width}} {trial.received[j]:>{width}}"
        lines.append(f"  {j:<5}{values} {number(trial.doubt[j], 1):>8}{'' if right[j] else '  ←'}")
    if not trial.repeats and trial.reply.again is not None:
        lines.append(f"  second call: {_text(trial.reply.again)}")
    return lines


def _text(values: np.ndarray) -> str:
    formatter: Any = {"float_kind": lambda value: str(value).removesuffix(".0")}
    return np.array2string(
        values, threshold=24, edgeitems=3, separator=", ", formatter=formatter, prefix=" " * 6
    )
