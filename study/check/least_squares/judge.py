"""One method on one probe: pass, fail or inconclusive. The study and the checker both ask here."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from study.check.frameworks.method import Method, Reply
from study.check.least_squares.bound import SHARP
from study.check.least_squares.probe import Probe, Truth
from study.results.agreement import Quantity, Status
from study.text import number

if TYPE_CHECKING:
    from study.check.least_squares.diagnosis import Hypothesis


class Loss(Protocol):
    """What the checker needs to know of a loss(w, *args)."""

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of w and of each of `args`."""

    def truths(self, probe: Probe) -> list[dict[Quantity, Truth]]:
        """At each of the probe's points."""

    def hypotheses(self) -> tuple["Hypothesis", ...]:
        """The mistakes that people make with it, in the order in which to try them."""


class Trial:
    """One value that a method gave, beside the exact one."""

    def __init__(
        self, loss: Loss, probe: Probe, point: str, quantity: Quantity, reply: Reply, truth: Truth
    ) -> None:
        self.loss, self.probe, self.point, self.quantity = loss, probe, point, quantity
        self.reply, self.magnitude = reply, truth.magnitude
        self.w, self.n = probe.points[point], probe.shape[0]
        self.bound = truth.magnitude.bound(probe.dtype)
        self.in_range = bool(np.isfinite(self.bound).all())  # or else right code may overflow
        self.shape = None if reply.value is None else reply.value.shape
        self.changed = " and ".join(loss.arguments[k] for k in reply.changed)
        # Both in float64, and NaN where there is nothing of the right shape to compare.
        self.expected = self.received = np.full(truth.exact.shape, np.nan)
        if self.in_range:
            self.expected = truth.exact.astype(np.float64)
        if self.shape == truth.exact.shape:
            self.received = np.asarray(reply.value, np.float64)

    def within(self, expected: np.ndarray, bound: np.ndarray) -> np.ndarray:
        """Entry by entry. NaN is within nothing."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.abs(self.received - expected) <= bound

    @cached_property
    def fault(self) -> str:
        """Why the trial fails; empty if it does not."""
        reply, dtype = self.reply, self.probe.dtype
        if reply.value is None or reply.again is None:
            return reply.error
        if reply.changed:
            return f"it changed {self.changed}"
        if reply.value.shape != self.expected.shape:
            return f"it returned shape {reply.value.shape}, not {self.expected.shape}"
        if not self.repeats:
            return "a second call gave another answer"
        if reply.has_dtype and reply.value.dtype != dtype:
            return f"it returned {reply.value.dtype} for {dtype} input"
        if not self.in_range:
            return ""
        if not np.isfinite(reply.value).all():
            return "it returned NaN or infinity"
        if not self.within(self.expected, self.bound).all():
            return f"its error is {number(self.share_of_bound)} times what rounding can explain"
        return ""

    @property
    def repeats(self) -> bool:
        first, second = self.reply.value, self.reply.again
        return first is None or second is None or np.array_equal(first, second, equal_nan=True)

    @property
    def share_of_bound(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.max(np.abs(self.received - self.expected) / self.bound))

    @property
    def same_bits(self) -> bool:
        return bool(np.array_equal(self.received, self.expected))

    @property
    def resolution(self) -> float:
        """The bound as a share of the value, in the entry where that share is largest."""
        used = self.magnitude.size > 0  # a column of zeros has nothing to get wrong by a share
        if not (self.in_range and used.any()):
            return np.inf
        with np.errstate(divide="ignore", over="ignore"):
            return float(np.max(np.where(used, self.bound / np.abs(self.expected), 0)))

    @property
    def status(self) -> Status:
        if self.fault:
            return Status.FAIL
        return Status.PASS if self.resolution <= SHARP else Status.INCONCLUSIVE


def judge(method: Method, loss: Loss, probe: Probe) -> Iterator[Trial]:
    truths = loss.truths(probe)
    for quantity in method.about.quantities:
        replies = method.observe(quantity, list(probe.points.values()), probe.args)
        for point, reply, truth in zip(probe.points, replies, truths, strict=True):
            yield Trial(loss, probe, point, quantity, reply, truth[quantity])
