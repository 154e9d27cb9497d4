"""What each program's own precision adds, measured against its run in float64."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from study.check.ports.difference import Aside, Caveat
from study.check.ports.pairs import Gap
from study.check.ports.record.journal import Intermediate, Journal, Output, ancestors, is_inexact
from study.check.ports.wording import SIDES
from study.check.running.trees import finfo
from study.text import number

_MUCH_WORSE = 10  # times the other's error, for a cast to be what sets the two apart


@dataclass(frozen=True)
class OwnPrecision:
    dtype: str  # the narrowest among its outputs
    error: float  # as a share of the outputs' size
    epsilon: float  # of the narrowest float that it uses
    cast: Intermediate | None  # to less precision than any of its inputs and weights has

    @classmethod
    def of(cls, written: list[Output], journal: Journal) -> "OwnPrecision":
        floats = [
            (a, b) for a, b in zip(written, journal.outputs, strict=True) if is_inexact(a.value)
        ]
        # An output that is 0 but for rounding has no digits to lose.
        scale = 1e-9 * max((x.fingerprint.peak for x in journal.sources.values()), default=0)
        sized = [(a, b) for a, b in floats if not np.abs(b.value).max(initial=0) < scale]
        error = max((Gap.between(_unmasked(a.value), b.value).overall for a, b in sized), default=0)
        dtype = max((a.value.dtype.name for a, _ in floats), key=_epsilon, default="float64")
        steps = ancestors(output.step for output in journal.outputs)
        held = [
            x.source.array for x in steps if x.source and x.is_float and x.fingerprint.is_telling
        ]
        stored = max((_epsilon(array.dtype.name) for array in held), default=0)
        casts = [step for step in steps if step.cast and _epsilon(step.cast) > stored]
        epsilon = max(stored, _epsilon(dtype), *(_epsilon(step.cast) for step in casts))
        return cls(
            dtype, error, epsilon, max(casts, key=lambda step: _epsilon(step.cast), default=None)
        )

    @property
    def is_ruined(self) -> bool:
        """Whether it has lost far more than half its digits: 0.01 off in float32."""
        return self.error > min(0.5, 30 * self.epsilon**0.5)


def casts_that_matter(sides: Sequence[OwnPrecision]) -> dict[Aside, bool]:
    """Each with whether it sets the two apart: a cast to 16 bits or fewer that only one makes."""
    found = {}
    for name, ours, theirs in zip(SIDES, sides, sides[::-1], strict=True):
        if ours.cast is None:
            continue
        step, is_worse = ours.cast, ours.error > _MUCH_WORSE * max(theirs.error, 1e-13)
        is_half = _epsilon(step.cast) > _epsilon("float32")
        if is_worse or (is_half and ours.error > 1e-5):
            place = step.site.place
            where = f" on {place} (`{place.code}`)" if place else ""
            text = (
                f"The {name} casts to {step.cast}{where}, and its output is off by "
                f"{number(ours.error, 2)} of its size."
            )
            is_shared = theirs.cast is not None and theirs.cast.cast == step.cast
            found[Aside(Caveat.CAST, text, place)] = is_half and is_worse and not is_shared
    return found


def _epsilon(dtype: str) -> float:
    return 2.0**-3 if dtype.startswith("float8") else float(finfo(dtype).eps)


def _unmasked(value: np.ndarray) -> np.ndarray:
    """The least float of its own precision stands for −∞."""
    return np.where(value.real == finfo(value.dtype).min, -np.inf, value * np.float64(1))
