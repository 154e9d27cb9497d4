"""Slopes of the real function, from its values alone. They need no rule and take any size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from study import SEED
from study.check.claim import Claim
from study.check.margins import ESTIMATE_MARGIN
from study.check.measurement import Point
from study.check.program import Program
from study.check.rerun import CannotWiden
from study.check.trees import as_real, end_to_end, from_real, is_float, length, roundoff_of
from study.errors import CallFailed

# Steps, as shares of the values' size. A solver's results are noisy or a staircase, and need wide
# ones. Among the many corners of a large model only a narrow one finds a smooth stretch.
WIDE_STEPS = (2.0**-5, 2.0**-9, 2.0**-13)
USUAL_STEPS: tuple[float, ...] = (2.0**-10, 2.0**-17, 2.0**-24, 2.0**-31)
NARROW_STEPS: tuple[float, ...] = (2.0**-24, 2.0**-29, 2.0**-34)
NOISE_STEPS = (2.0**-32, 2.0**-23, 2.0**-14)
SETTLED = 1e-8  # a slope whose doubt is under this share of its usual size needs no further step


class EstimatedSlope(NamedTuple):
    value: float
    doubt: float
    step: float


@dataclass(frozen=True)
class Direction:
    """A move of the entries in `span` of the flat varied values. The others stay."""

    span: slice
    moves: np.ndarray

    def slope_of(self, gradient: np.ndarray) -> float:
        return float(np.einsum("i,i", gradient[self.span], self.moves))

    def usual_slope_of(self, gradient: np.ndarray) -> float:
        """The size that the slope has, on average over the signs of the moves."""
        part, moves = gradient[self.span], self.moves
        return float(np.einsum("i,i,i,i", part, part, moves, moves)) ** 0.5


def random_moves(claim: Claim, point: Point) -> np.ndarray:
    """For each entry, a move of either sign, scaled to it and never small beside its array."""
    rng, moves = np.random.default_rng(SEED), np.empty(claim.entries.size, np.float32)
    for k, block in zip(claim.varied, claim.entries.blocks, strict=True):
        with np.errstate(over="ignore"):
            reach = np.abs(as_real(point.values[k]).ravel(), dtype=np.float32)
        movable = np.isfinite(reach)
        reach[~movable] = 0
        reach += (reach.mean(dtype=float) or 1) / 4
        share = rng.random(len(reach), np.float32) - 0.5
        share += np.copysign(np.float32(0.5), share)
        np.multiply(reach * movable, share, out=moves[block])
    return moves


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
        self._moved, self._measured_noise = np.empty(claim.entries.size), 0.0
        self._program, self._values = claim.function, list(point.values)
        if widen:
            self._widen()

    @cached_property
    def _results(self) -> list[np.ndarray]:
        """At the point itself."""
        return self._run(Direction(slice(0, 0), np.zeros(0)), 0)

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
    def _size(self) -> float:
        finite = np.isfinite(self.centre)
        return length(self.centre[finite] * self.point.weights[finite])

    @property
    def is_widened(self) -> bool:
        return bool(self._program.written_for)

    def slope(self, direction: Direction, steps: Sequence[float], usual: float) -> EstimatedSlope:
        """At the step that settles it best. `usual` is the size that such a slope is expected at.

        A narrower step counts only if a wider one bears it out: on a staircase it would find 0.
        """
        best = EstimatedSlope(np.nan, np.inf, steps[0])
        for step in (step for step in steps if step > 64 * self.roundoff):
            found = self.slope_at(direction, step, usual)
            if abs(found.value - best.value) > found.doubt + best.doubt:
                break
            best = found if found.doubt < best.doubt else best
            if best.doubt <= max(
                SETTLED * max(usual, abs(best.value)), 2 * self._noise(step, usual)
            ):
                break
        return best

    def slope_at(self, direction: Direction, step: float, usual: float) -> EstimatedSlope:
        """From central differences at this step and at a half and a quarter of it (Richardson)."""
        whole, half = self.difference(direction, step), self.difference(direction, step / 2)
        slope, doubt = (4 * half - whole) / 3, ESTIMATE_MARGIN * abs(half - whole)
        if doubt > max(SETTLED * max(usual, abs(slope)), self._noise(step, usual)):
            finer = (4 * self.difference(direction, step / 4) - half) / 3
            slope, doubt = finer, ESTIMATE_MARGIN * abs(finer - slope)
        doubt += self._noise(step, max(usual, abs(slope)))
        return (
            EstimatedSlope(slope, doubt, step)
            if np.isfinite(doubt)
            else EstimatedSlope(np.nan, np.inf, step)
        )

    def difference(self, direction: Direction, step: float) -> float:
        """NaN, if a step leaves the function's domain."""
        try:
            return self._change(self._at(direction, step), self._at(direction, -step)) / (2 * step)
        except CallFailed:
            return np.nan

    def is_noisier_than_assumed(self, direction: Direction) -> bool:
        """Measures the noise, which is far more than the results' last place if terms cancel.

        It is what a high difference leaves of values at steps so small that nothing else is left
        (Moré and Wild), provided that each step changes the value at all. From now on it counts.
        """
        noise = self.roundoff  # if nothing ever changes, it may be 1 − 1
        for step in (step for step in NOISE_STEPS if step > self.roundoff):
            try:
                values = [
                    self._change(self._at(direction, k * step), self.centre) for k in range(1, 7)
                ]
            except CallFailed:
                return False
            changes = np.diff([0, *values])
            if changes.all():
                noise = length(np.diff(changes, 3)) / 8
                break
            noise = max(noise, np.abs(changes).max() / 8)
        is_noisier = noise > 2 * (self.roundoff * self._size + self._measured_noise)
        self._measured_noise = max(self._measured_noise, noise)
        return bool(is_noisier)

    def _change(self, ahead: np.ndarray, behind: np.ndarray) -> float:
        """An infinity that stays, as in a mask, is no change."""
        if not ahead.shape == behind.shape == self.point.weights.shape:
            return np.nan
        with np.errstate(all="ignore"):
            return float(np.where(ahead == behind, 0, ahead - behind) @ self.point.weights)

    def _noise(self, step: float, slope: float) -> float:
        """What rounding the inputs and the results does to a difference."""
        noise = self.roundoff * (self._size + slope) + self._measured_noise
        return ESTIMATE_MARGIN * noise / (step / 2)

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
        moved, values, span = self._moved, list(self._values), direction.span
        moved[: span.start], moved[span.stop :] = 0, 0
        np.multiply(direction.moves, step, out=moved[span], dtype=float)
        for k, block in zip(self.claim.varied, self.claim.entries.blocks, strict=True):
            given = self.point.values[k]
            moved[block] += as_real(given).ravel()
            if self.is_widened:
                wide = moved[block].view(complex) if given.dtype.kind == "c" else moved[block]
                values[k] = wide.reshape(given.shape)
            else:
                values[k] = from_real(moved[block], given, copy=False)
        try:
            return [result.copy() for result in self._program.results(values, own=True)]
        finally:
            self._program.surroundings.put_back()
