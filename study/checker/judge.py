"""One method on one probe: pass, fail or inconclusive. The study and the checker both ask here."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from study.checker.probes import Probe, Truth
from study.methods import CONVENTIONS, Method, Reply
from study.reference.bound import SHARP


@dataclass(frozen=True)
class Trial:
    """One value that a method gave, beside the exact one in the method's own convention."""

    probe: Probe
    point: str
    quantity: str
    reply: Reply
    truth: Truth
    factor: int

    @property
    def w(self) -> np.ndarray:
        return self.probe.points[self.point]

    @property
    def n(self) -> int:
        return len(self.probe.y)

    @cached_property
    def bound(self) -> np.ndarray:
        return self.truth.magnitude.bound(self.probe.X.dtype) * self.factor

    @property
    def size(self) -> np.ndarray:
        """What the value would be if none of its terms cancelled."""
        return self.truth.magnitude.size * self.factor

    @property
    def in_range(self) -> bool:
        """False where right code may overflow."""
        return bool(np.isfinite(self.bound).all())

    @cached_property
    def expected(self) -> np.ndarray:
        if not self.in_range:
            return np.full(self.truth.exact.shape, np.nan)
        return np.asarray(self.truth.exact * self.factor).astype(np.float64)

    @cached_property
    def received(self) -> np.ndarray:
        """In float64; NaN if there is nothing of the right shape to compare."""
        value, shape = self.reply.value, self.truth.exact.shape
        fits = value is not None and value.shape == shape
        return np.asarray(value, np.float64) if fits else np.full(shape, np.nan)

    def within(self, expected: np.ndarray, bound: np.ndarray) -> np.ndarray:
        """Entry by entry. NaN is within nothing."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.abs(self.received - expected) <= bound

    @cached_property
    def fault(self) -> str:
        """Why the trial fails; empty if it does not."""
        reply, dtype = self.reply, self.probe.X.dtype
        if reply.value is None or reply.again is None:
            return reply.error
        if reply.changed:
            return f"it changed {reply.changed}"
        if reply.value.shape != self.truth.exact.shape:
            return f"it returned shape {reply.value.shape}, not {self.truth.exact.shape}"
        if not self.repeats:
            return "a second call gave another answer"
        if reply.has_dtype and reply.value.dtype != dtype:
            return f"it returned {reply.value.dtype} for {dtype} input"
        if not self.in_range:
            return ""
        if not np.isfinite(reply.value).all():
            return "it returned NaN or infinity"
        if not self.within(self.expected, self.bound).all():
            return f"its error is {self.share_of_bound:.3g} times what rounding can explain"
        return ""

    @property
    def shape(self) -> tuple[int, ...] | None:
        return None if self.reply.value is None else self.reply.value.shape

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
        used = self.size > 0  # a column of zeros has nothing to get wrong by a share
        if not (self.in_range and used.any()):
            return np.inf
        with np.errstate(divide="ignore", over="ignore"):
            return float(np.max(np.where(used, self.bound / np.abs(self.expected), 0)))

    @property
    def status(self) -> str:
        return "fail" if self.fault else "pass" if self.resolution <= SHARP else "inconclusive"


def judge(method: Method, probe: Probe) -> Iterator[Trial]:
    factor = CONVENTIONS[method.about.convention](len(probe.y))
    for quantity in method.about.quantities:
        replies = method.observe(quantity, list(probe.points.values()), probe.X, probe.y)
        for point, reply, truth in zip(probe.points, replies, probe.truths, strict=True):
            yield Trial(probe, point, quantity, reply, truth[quantity], factor)
