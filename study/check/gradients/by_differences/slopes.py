"""Slopes of the real function, from its values alone. They need no rule and take any size."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from study.check.frameworks.program import Program
from study.check.gradients.by_differences.directions import Direction
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Point
from study.check.gradients.points import limited
from study.check.running.loop_limit import Endless
from study.check.running.trees import as_real, end_to_end, from_real, is_float, length, roundoff_of
from study.check.tolerances import ESTIMATE_MARGIN, SETTLED
from study.errors import CallFailed, CannotWiden

# As shares of the values' size. A solver's results are noisy or a staircase, and need a wide step.
# Among the many corners of a large model only a narrow one finds a smooth stretch.
STEPS: tuple[float, ...] = tuple(2.0**-k for k in (5, 9, 13, 18, 24, 29, 34))
QUICK_STEP = 2.0**-18  # at which one central difference of a smooth function is at its best
UNEVEN = (
    -0.31,
    -0.223,
    -0.113,
    -0.047,
    0.059,
    0.139,
    0.197,
    0.293,
)  # even ones fall in with stairs


class Slope(NamedTuple):
    """An estimate of the slope along one direction, with its error bound."""

    value: float = np.nan
    doubt: float = np.inf
    step: float = STEPS[0]
    rounding: float = 0  # the part of its doubt that the results' last place causes
    is_kink: bool = False  # the slopes on the two sides differ, so its doubt is infinite
    is_noise_limited: bool = False  # all its doubt is the results' last place
    is_constant: bool = False  # the results didn't change at all


def widened(values: Sequence[Any]) -> list[Any]:
    return [_wide(value) if is_float(value) else value for value in values]


def _wide(array: np.ndarray) -> np.ndarray:
    return array.astype(complex if array.dtype.kind == "c" else float, copy=False)


def in_float64(program: Program, values: Sequence[Any]) -> Program:
    """The program as it is to be rerun on `widened(values)`."""
    return replace(program, written_for=values)


class RealFunction:
    """Σ incoming·results of the real function near a point, in float64 wherever that can be had."""

    def __init__(self, claim: Claim, point: Point, widen: bool) -> None:
        self.claim, self.point = claim, point
        self._moved = np.empty(claim.entries.size)
        self._changes: dict[tuple[Direction, float], tuple[float, float]] = {}
        self._program, self._values = claim.function, list(point.values)
        if widen:
            self._widen()

    @cached_property
    def _results(self) -> list[np.ndarray]:
        """At the point itself."""
        return self._run(Direction(np.zeros(0), ()), 0)

    @cached_property
    def centre(self) -> np.ndarray:
        if (centre := end_to_end(self._results)).shape != self.point.weights.shape:
            raise CallFailed("it returned other things than for other inputs")
        return centre

    @cached_property
    def roundoff(self) -> float:
        inputs = np.dtype(float) if self.is_widened else self.claim.dtype
        return max(map(roundoff_of, [inputs, *(y.dtype for y in self._results if is_float(y))]))

    @cached_property
    def size(self) -> float:
        """Of the finite terms of the sum."""
        finite = np.isfinite(self.centre)
        return length(self.centre[finite] * self.point.weights[finite])

    @property
    def is_widened(self) -> bool:
        return bool(self._program.written_for)

    def noise_at(self, step: float) -> float:
        """What rounding the results does to a difference at this step."""
        return ESTIMATE_MARGIN * self.roundoff * self.size / (step / 2)

    def slope(
        self,
        direction: Direction,
        steps: Sequence[float],
        usual: float,
        claimed: float,
        allowed: float,
        noise: float = 0,
    ) -> Slope:
        """The slope, at the step that settles it best. `usual` is the size that it is expected at.

        One that is further from the `claimed` slope than is `allowed` may rest on noise that we
        have underrated. So the noise is then measured, and the slope is taken again.
        """
        found = self._best_slope(direction, steps, usual, noise)
        if abs(found.value - claimed) > found.doubt + allowed:
            unseen = self.roundoff * self.size  # a result that stays put may hide so much
            noise = max(noise, unseen, self._measured_noise(direction, found.step))
            found = self._best_slope(direction, steps, usual, noise)
        return found._replace(doubt=np.inf) if found.is_kink else found

    def difference(self, direction: Direction, step: float) -> float:
        """One central difference; NaN, if a step leaves the function's domain."""
        try:
            return self._change(self._at(direction, step), self._at(direction, -step))[0] / step / 2
        except CallFailed:
            return np.nan

    def one_sided(self, direction: Direction, step: float) -> float:
        """One difference, forward or for a negative step backward."""
        return self._change_at(direction, step)[0] / step

    def _best_slope(
        self, direction: Direction, steps: Sequence[float], usual: float, noise: float
    ) -> Slope:
        """A narrower step never overrules a wide one that tells, as it may be on a single stair."""
        best = Slope()
        for step in (step for step in steps if step > 64 * self.roundoff):
            if best.doubt < min(abs(best.value) / 4, best.rounding * best.step / step):
                break  # from here on, rounding alone leaves more doubt
            found = self._slope_at(direction, step, usual, noise)
            if abs(found.value - best.value) > found.doubt + best.doubt:
                if best.doubt < abs(best.value) / 4:
                    break
                best = found
            best = found if found.doubt < best.doubt or np.isnan(best.value) else best
            if best.is_noise_limited or best.doubt <= SETTLED * max(usual, abs(best.value)):
                break
        return best

    def _slope_at(self, direction: Direction, step: float, usual: float, noise: float) -> Slope:
        """From central differences at this step, a half and perhaps a quarter (Richardson).

        The slopes on the two sides are a second test, since at a kink they stay apart.
        """

        def central_and_apart(share: float) -> tuple[float, float]:
            ahead, behind = (self._change_at(direction, k * share * step)[0] for k in (1, -1))
            return (ahead - behind) / (2 * share * step), (ahead + behind) / (share * step)

        if np.isnan(self._change_at(direction, step)[0]):
            return Slope(step=step)
        (whole, wide_gap), (half, narrow_gap) = central_and_apart(1), central_and_apart(1 / 2)
        slope, doubt = (4 * half - whole) / 3, ESTIMATE_MARGIN * abs(half - whole)
        changed = self._change_at(direction, step)[1]
        size = (changed or self.size) + max(usual, abs(slope))
        rounding = ESTIMATE_MARGIN * self.roundoff * size / (step / 2)
        if max(doubt, abs(2 * narrow_gap - wide_gap)) > max(
            SETTLED * min(usual, 1e3 * abs(slope)), rounding
        ):
            wide_gap, (quarter, narrow_gap) = narrow_gap, central_and_apart(1 / 4)
            if (
                doubt > 16 * rounding
                and abs(quarter - 3 * half + 2 * whole) < abs(half - whole) / 8
            ):
                return Slope(slope, step=step, is_kink=True)  # they grow as 1/step, so it jumps
            finer = (4 * quarter - half) / 3
            slope, doubt = finer, ESTIMATE_MARGIN * abs(finer - slope)
        jump = abs(2 * narrow_gap - wide_gap)
        doubt += rounding + ESTIMATE_MARGIN * noise / (step / 2)
        if not np.isfinite(doubt + jump):
            return Slope(step=step)
        is_kink = jump > max(ESTIMATE_MARGIN * doubt, SETTLED * max(usual, abs(slope)))
        is_constant = not (changed or whole or wide_gap)
        is_noise_limited = doubt + jump <= 4 * rounding
        return Slope(
            slope, doubt + 2 * jump, step, rounding, is_kink, is_noise_limited, is_constant
        )

    def _measured_noise(self, direction: Direction, step: float) -> float:
        """The noise in the results, which is far more than their last place if terms cancel.

        It is what a cubic leaves of the values at several small steps (after Moré and Wild).
        """
        values = np.array([self._change_at(direction, share * step)[0] for share in UNEVEN])
        if not values.any():  # it may be 1 − 1
            return self.roundoff * max(1, np.abs(direction.moves).max())
        if not np.isfinite(values).all():
            return 0
        cubic = np.vander(UNEVEN, 4)
        return length(values - cubic @ np.linalg.lstsq(cubic, values)[0]) / 2

    def _change_at(self, direction: Direction, step: float) -> tuple[float, float]:
        if (direction, step) not in self._changes:
            try:
                self._changes[direction, step] = self._change(
                    self._at(direction, step), self.centre
                )
            except CallFailed:
                self._changes[direction, step] = np.nan, np.nan
        return self._changes[direction, step]

    @np.errstate(all="ignore")
    def _change(self, ahead: np.ndarray, behind: np.ndarray) -> tuple[float, float]:
        """The change in Σ incoming·results, and the size of the terms that have changed.

        An infinity that stays, as in a mask, is no change.
        """
        weights = self.point.weights
        if not ahead.shape == behind.shape == weights.shape:
            return np.nan, np.nan
        moved = ahead != behind
        change = np.einsum("i,i", np.where(moved, ahead - behind, 0), weights)
        return float(change), length(np.where(moved, ahead * weights, 0))

    def _widen(self) -> None:
        """Turns to float64 if the function runs in it, and is the same function there."""
        own, values, varied = self.claim.results(self.point), self.point.values, self.claim.varied
        self._program = in_float64(self.claim.function, values)
        self._values = widened([None if k in varied else value for k, value in enumerate(values)])
        with suppress(CallFailed, CannotWiden):
            if own.shape == self.centre.shape:
                finite = np.isfinite(own)
                gap = length(self.centre[finite] - own[finite])
                if gap <= length(own[finite]) / 4 + self.claim.roundoff**0.5:
                    return
        self._program, self._values = self.claim.function, list(values)
        for known in ("_results", "centre"):
            vars(self).pop(known, None)

    def _at(self, direction: Direction, step: float) -> np.ndarray:
        return end_to_end(self._run(direction, step))

    def _run(self, direction: Direction, step: float) -> list[np.ndarray]:
        """It builds the moved values in one array of its own, which a large model needs."""
        moved, values = self._moved, list(self._values)
        direction.write(moved, step)
        for k, block in zip(self.claim.varied, self.claim.entries.blocks, strict=True):
            given = self.point.values[k]
            moved[block] += as_real(given).ravel()
            if self.is_widened:
                wide = moved[block].view(complex) if given.dtype.kind == "c" else moved[block]
                values[k] = wide.reshape(given.shape)
            else:
                values[k] = from_real(moved[block], given, copy=False)
        may_hang = step and self.claim.may_never_end
        try:
            with limited(self.claim) if may_hang else nullcontext():
                return [result.copy() for result in self._program.results(values, own=True)]
        except Endless:
            raise CallFailed("it never ends") from None
        finally:
            self._program.surroundings.put_back()
