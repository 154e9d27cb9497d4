"""A least-squares gradient on probes, held to the exact one within the proved bound."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from study.check.gradients.least_squares.bound import Magnitude
from study.check.gradients.least_squares.loss import SquaredError
from study.check.gradients.least_squares.method import Method, Reply
from study.check.gradients.least_squares.probe import Probe, Reference
from study.check.gradients.measurement import Entries, Measurement, Point, Whose
from study.check.tolerances import SHARP
from study.check.verdict import Evidence
from study.results.agreement import Quantity, Status
from study.text import number

MANY_ROWS = 10_000  # a broadcasting fault would need the square of this in memory
PATIENCE = 20.0  # seconds that a large probe may be expected to take
ARGUMENTS = ("w", "X", "y")


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial(Measurement):
    """One value that a method gave, beside the exact one. `doubt` is the bound on rounding."""

    loss: SquaredError
    probe: Probe
    quantity: Quantity
    reply: Reply
    magnitude: Magnitude
    has_right_shape: bool
    in_range: bool  # or else right code may overflow
    rounds_more: bool = False  # than the bound covers, though its formula is right

    @classmethod
    def of(
        cls,
        loss: SquaredError,
        probe: Probe,
        point: str,
        quantity: Quantity,
        reply: Reply,
        reference: Reference,
    ) -> "Trial":
        w, bound = probe.points[point], np.ravel(reference.magnitude.bound(probe.dtype))
        has_right_shape = reply.value is not None and reply.value.shape == reference.exact.shape
        in_range = bool(np.isfinite(bound).all())
        # Both are NaN where there is nothing of the right shape to compare.
        true = received = np.full(len(bound), np.nan)
        if in_range:
            true = reference.exact.astype(np.float64).ravel()
        if has_right_shape:
            received = np.asarray(reply.value, np.float64).ravel()
        with np.errstate(all="ignore"):
            error = received - true
        entries = Entries.of(["w" if quantity is Quantity.GRADIENT else "the loss"], [true])
        where = Point(point, [w, *probe.args], [np.ones(())], Whose.GIVEN)
        return cls(
            *(where, entries, Evidence.BOUND, probe.dtype),
            *(w.astype(np.float64), true, received, error, bound, entries.lengths(true)),
            loss=loss,
            probe=probe,
            quantity=quantity,
            reply=reply,
            magnitude=reference.magnitude,
            has_right_shape=has_right_shape,
            in_range=in_range,
        )

    @property
    def n(self) -> int:
        return self.probe.shape[0]

    @property
    def shape(self) -> tuple[int, ...] | None:
        return None if self.reply.value is None else self.reply.value.shape

    def within(self, expected: np.ndarray, bound: np.ndarray) -> np.ndarray:
        """Entry by entry. NaN is within nothing."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.abs(self.received - expected) <= bound

    @property
    def is_right(self) -> bool:
        """Whether its values are, whatever else the call did."""
        return bool(self.within(self.true, self.doubt).all())

    @property
    def changed(self) -> str:
        return " and ".join(ARGUMENTS[k] for k in self.reply.changed)

    @cached_property
    def misbehaviour(self) -> str:
        """What it did wrong other than to be inexact; empty if there is nothing."""
        reply, dtype = self.reply, self.probe.dtype
        if reply.value is None or reply.again is None:
            return reply.error
        if reply.changed:
            return f"it changed {self.changed}"
        if not self.has_right_shape:
            due = self.true.shape if self.quantity is Quantity.GRADIENT else ()
            return f"it returned shape {reply.value.shape}, not {due}"
        if not self.repeats:
            return "a second call gave another answer"
        if reply.has_dtype and reply.value.dtype != dtype:
            return f"it returned {reply.value.dtype} for {dtype} input"
        return "it returned NaN or infinity" if self.in_range and not self.finite else ""

    @property
    def complaint(self) -> str:
        """Why the trial fails; empty if it does not."""
        if self.misbehaviour or not self.wrong.any():
            return self.misbehaviour
        return f"its error is {number(self.share_of_bound)} times what rounding can explain"

    @property
    def fails(self) -> bool:
        return self.gap > 0

    @cached_property
    def gap(self) -> float:
        """No tolerance covers a misbehaviour."""
        return np.inf if self.misbehaviour else super().gap

    @property
    def counts(self) -> list[int]:
        return [self.n]

    @property
    def repeats(self) -> bool:
        first, second = self.reply.value, self.reply.again
        return first is None or second is None or np.array_equal(first, second, equal_nan=True)

    @property
    def share_of_bound(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.max(np.abs(self.error) / self.doubt))

    @property
    def same_bits(self) -> bool:
        return bool(np.array_equal(self.received, self.true))

    def resolution(self, tolerance: float = 0) -> float:
        """The bound as a share of the value, in the entry where that share is largest."""
        used = np.ravel(self.magnitude.size > 0)  # a column of zeros can't be wrong by a share
        if not (self.in_range and used.any()):
            return np.inf
        with np.errstate(divide="ignore", over="ignore"):
            return float(np.max(np.where(used, self.doubt / np.abs(self.true), 0))) + tolerance

    @cached_property
    def is_telling(self) -> bool:
        """A loss that is right says nothing of its gradient."""
        return self.quantity is Quantity.GRADIENT and self.resolution() <= SHARP

    @property
    def status(self) -> Status:
        if self.fails:
            return Status.FAIL
        return Status.PASS if self.resolution() <= SHARP else Status.INCONCLUSIVE


def trials_on(method: Method, loss: SquaredError, probe: Probe) -> Iterator[Trial]:
    """Each result of the method at each of the probe's points, beside the exact one."""
    references = loss.references(probe)
    for quantity in method.about.quantities:
        replies = method.observe(quantity, list(probe.points.values()), probe.args)
        for point, reply, reference in zip(probe.points, replies, references, strict=True):
            yield Trial.of(loss, probe, point, quantity, reply, reference[quantity])


def run_probes(
    method: Method, loss: SquaredError, probes: Sequence[Probe], patience: float = PATIENCE
) -> tuple[list[Trial], list[Probe]]:
    """The trials, and the large probes that were left out for code that is wrong or slow."""
    trials: list[Trial] = []
    skipped, seconds_per_row = [], 0.0
    for probe in probes:
        n = probe.shape[0]
        is_hopeless = any(trial.fails for trial in trials) or seconds_per_row * n > patience
        if n > MANY_ROWS and is_hopeless:
            skipped.append(probe)
            continue
        trials += trials_on(method, loss, probe)
        if 1000 <= n <= MANY_ROWS:  # timed on a repeat, when any compiling is done
            start = time.perf_counter()
            method.observe(Quantity.GRADIENT, [trials[-1].point.values[0]], probe.args)
            seconds_per_row = (time.perf_counter() - start) / n
    return trials, skipped


@dataclass(frozen=True)
class Probing:
    """A user's gradient as one of least squares, and the probes that suit its arguments."""

    method: Method
    loss: SquaredError
    probes: list[Probe]  # from small to large
    values_at: Callable[..., list[Any]]  # from w, X and y to the values that the user's call takes
    patience: float = PATIENCE
