"""What each program's own precision adds, measured against its run in float64."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from study.check.ports.decide.comparison import Comparison
from study.check.ports.decide.gradients import along_and_norm
from study.check.ports.decide.pairs import Gap
from study.check.ports.decide.weights import array_of, name_of
from study.check.ports.record.journal import Intermediate, ancestors, is_inexact
from study.check.ports.record.recording import Recording
from study.check.ports.tolerances import EPSILON_32, MUCH_WORSE, RUIN, SMALLEST_GRADIENT
from study.check.ports.verdict import Observation, Topic
from study.check.running.trees import finfo


@dataclass(frozen=True)
class OwnPrecision:
    dtype: str  # the narrowest among its outputs
    error: float  # as a share of the outputs' size
    epsilon: float  # of the narrowest float that it uses
    cast: Intermediate | None  # to less precision than any of its inputs and weights has
    gradient_error: float = 0  # the largest of any gradient
    gradient_by: str = ""  # the input or weight which that is by

    @classmethod
    def of(cls, recording: Recording) -> "OwnPrecision":
        _, written, journal = recording
        floats = [
            (a, b) for a, b in zip(written, journal.outputs, strict=True) if is_inexact(a.value)
        ]
        # An output that is 0 but for rounding has no digits to lose.
        scale = 1e-9 * max((x.fingerprint.peak for x in journal.sources.values()), default=0)
        sized = [(a, b) for a, b in floats if not np.abs(b.value).max(initial=0) < scale]
        error = max((Gap.between(_unmasked(a.value), b.value).overall for a, b in sized), default=0)
        dtype = max((a.value.dtype.name for a, _ in floats), key=epsilon_of, default="float64")
        steps = ancestors(output.step for output in journal.outputs)
        held = [
            x.source.array for x in steps if x.source and x.is_float and x.fingerprint.is_telling
        ]
        stored = max((epsilon_of(array.dtype.name) for array in held), default=0)
        casts = [step for step in steps if step.cast and epsilon_of(step.cast) > stored]
        epsilon = max(stored, epsilon_of(dtype), *(epsilon_of(step.cast) for step in casts))
        narrowest = max(casts, key=lambda step: epsilon_of(step.cast), default=None)
        return cls(dtype, error, epsilon, narrowest)

    @property
    def ruin(self) -> float:
        """The error at which far more than half its digits are lost."""
        return min(0.5, RUIN * self.epsilon**0.5)

    def is_set_apart_from(self, other: "OwnPrecision") -> bool:
        """Whether a cast to 16 bits or fewer, which the other doesn't make, costs it far more."""
        if self.cast is None or (other.cast and other.cast.cast == self.cast.cast):
            return False
        return epsilon_of(self.cast.cast) > EPSILON_32 and self.is_much_worse_than(other)

    def is_much_worse_than(self, other: "OwnPrecision") -> bool:
        return self.error > MUCH_WORSE * max(other.error, 1e-13)


def gradient_error(comparison: Comparison, k: int) -> tuple[float, str]:
    """The largest error of side `k`'s gradients as it is written, and the source that has it."""
    cotangents, exact = comparison.cotangents[k], comparison.summaries[k]
    assert cotangents is not None
    sizes = [float(np.linalg.norm(x)) for x in cotangents if x is not None]
    sizes += [x.norm for x in exact.values() if math.isfinite(x.norm)]
    compared = {key for pair in comparison.pairs for key in pair.by[k]}
    errors = [(0.0, "")]
    for key, gradient in comparison.sides[k].gradients_as_written(cotangents).items():
        if key in exact and math.isfinite(exact[key].norm):
            source = comparison.journals[k].sources[key]
            along, norm = along_and_norm(array_of(source), gradient)
            error = max(abs(along - exact[key].along), abs(norm - exact[key].norm))
            error /= exact[key].norm + SMALLEST_GRADIENT * max(sizes)
            if not math.isfinite(norm):
                errors.append((math.inf, name_of(source)))
            elif key in compared:
                errors.append((float(error), name_of(source)))
    return max(errors)


def casts_that_matter(sides: Sequence[OwnPrecision]) -> Iterator[Observation]:
    """A remark on each side's cast, if it costs digits that the other keeps, or very many."""
    for k, (ours, theirs) in enumerate(zip(sides, sides[::-1], strict=True)):
        if (step := ours.cast) is not None:
            is_half = epsilon_of(step.cast) > EPSILON_32
            if ours.is_much_worse_than(theirs) or (is_half and ours.error > 1e-5):
                yield Observation(Topic.CAST, k, (), step.cast, ours.error, step.site.own_place)


def epsilon_of(dtype: str) -> float:
    return 2.0**-3 if dtype.startswith("float8") else float(finfo(dtype).eps)


def _unmasked(value: np.ndarray) -> np.ndarray:
    """The least float of its own precision stands for −∞."""
    return np.where(value.real == finfo(value.dtype).min, -np.inf, value * np.float64(1))
