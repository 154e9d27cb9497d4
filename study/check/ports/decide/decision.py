"""The outcome, from the measurements alone. Nothing here runs a program or finds a line."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.pairs import Pair, largest_gap
from study.check.ports.decide.precision import OwnPrecision, epsilon_of
from study.check.ports.record.journal import is_inexact
from study.check.ports.tolerances import EPSILON_32, EPSILON_64, LOOSEST, LOOSEST_WITH_TABLES, TIGHT
from study.check.ports.verdict import Observation, Topic
from study.check.verdict import Outcome


@dataclass(frozen=True)
class Measurements:
    values: Comparison  # of the outputs and the state, in float64
    gradients: Comparison | None
    as_written: Sequence[Pair]  # the outputs of the untouched programs
    widened: Sequence[Pair]  # the same in float64, before any digits were made equal
    own: Sequence[OwnPrecision]
    observations: Sequence[Observation]


class Reason(Enum):
    SAME = auto()
    WITHIN_RTOL = auto()
    VALUES_DIFFER = auto()
    GRADIENTS_DIFFER = auto()
    ROUNDING_PARTS_THEM = auto()
    GRADIENT_IS_RUINED = auto()
    EMPTY = auto()
    BOTH_NAN = auto()
    BOTH_INFINITE = auto()
    SWAMPED = auto()
    DIFFER_AS_WRITTEN = auto()


class Decision(NamedTuple):
    outcome: Outcome
    reason: Reason
    subject: str = ""  # the result that the reason is about
    gap: float | None = None


def decide(found: Measurements) -> Decision:
    """The outcome and its reason: float64 first, values before gradients, then as written."""
    rtol, (first, second) = found.values.rtol, found.own
    has_tables = any(each.topic is Topic.ALLOWANCE for each in found.observations)
    loosest = LOOSEST_WITH_TABLES if has_tables else LOOSEST
    stages = (found.values, Reason.VALUES_DIFFER), (found.gradients, Reason.GRADIENTS_DIFFER)
    for comparison, reason in stages:
        if comparison and comparison.wrong:
            wrong = comparison.wrong
            return Decision(Outcome.FAIL, reason, wrong[0].name, largest_gap(wrong))
        if comparison and (doubt := _doubt(comparison, loosest)):
            return doubt
    in_16_bits = any(
        each.topic is Topic.ROUNDED_TABLE and epsilon_of(each.detail) > EPSILON_32
        for each in found.observations
    )
    is_parted = in_16_bits or first.is_set_apart_from(second) or second.is_set_apart_from(first)
    is_accepted = rtol > 0 and largest_gap(list(found.as_written)) <= rtol
    if (is_parted and not is_accepted) or any(x.error > max(x.ruin, rtol) for x in found.own):
        return Decision(Outcome.UNSTABLE, Reason.ROUNDING_PARTS_THEM)
    for own in found.own:
        if own.gradient_error > max(own.ruin, rtol):
            return Decision(Outcome.UNSTABLE, Reason.GRADIENT_IS_RUINED, own.gradient_by)
    for pair in unexplained_as_written(found):
        return Decision(Outcome.INCONCLUSIVE, Reason.DIFFER_AS_WRITTEN, pair.name, pair.gap.overall)
    gaps = [x.gap.overall for comparison, _ in stages if comparison for x in comparison.pairs]
    if accepted := [gap for gap in gaps if TIGHT < gap <= rtol]:
        return Decision(Outcome.PASS, Reason.WITHIN_RTOL, gap=max(accepted))
    return Decision(Outcome.PASS, Reason.SAME)


def unexplained_as_written(found: Measurements) -> list[Pair]:
    """The outputs that float64 has changed by more than rounding, as a test of dtype does."""
    epsilon, unexplained = max(each.epsilon for each in found.own), []
    for ours, wide, pair in zip(found.as_written, found.widened, found.values.outputs, strict=True):
        allowed = min(found.values.tolerance(pair).gap.overall, LOOSEST) * epsilon / EPSILON_64
        is_whole = not any(map(is_inexact, ours.values))
        if ours.gap.overall > max(wide.gap.overall + allowed * (not is_whole), found.values.rtol):
            unexplained.append(ours)
    return unexplained


def _doubt(comparison: Comparison, loosest: float) -> Decision | None:
    """Why results that agree within their tolerances are no pass, if they aren't."""
    if not any(pair.values[0].size for pair in comparison.outputs):
        return Decision(Outcome.INCONCLUSIVE, Reason.EMPTY)
    sources = comparison.journals[0].sources.values()
    nothing = TIGHT * max((step.fingerprint.peak for step in sources), default=1)
    for pair in comparison.pairs:
        first, second = (np.abs(value * 1.0) for value in pair.values)
        if np.isnan(first).any():
            return Decision(Outcome.INCONCLUSIVE, Reason.BOTH_NAN, pair.name)
        if first.size and not np.isfinite(first).any():
            return Decision(Outcome.INCONCLUSIVE, Reason.BOTH_INFINITE, pair.name)
        is_zero = max(first.max(initial=0), second.max(initial=0)) < nothing
        if pair.gap.overall > max(loosest, comparison.tolerance(pair).rtol) and not is_zero:
            return Decision(Outcome.INCONCLUSIVE, Reason.SWAMPED, pair.name, pair.gap.overall)
    return None
