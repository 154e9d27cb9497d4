"""The rule that turns measurements into PASS, FAIL, UNSTABLE or INCONCLUSIVE.

1. A gap is an error beyond its doubt, as a share of its own array's gradient.
2. The tolerance is `rtol`; or 1e-5 where the function iterates and no wrong constant explains the
   gap; or else 0.
3. A gap over the tolerance is a FAIL. At a kink the doubt is as wide as the slopes are apart.
4. At a point of ours it is only a remark if it is under 1e-6, or 1% where there is a tolerance; if
   it lies behind a clip against overflow or on a corner; or if a solver has not converged there.
   Where that can't be seen, it is taken to be so if the user's point needed the tolerance.
5. Otherwise NaN, or half the digits lost, is UNSTABLE. A PASS needs a check at the user's point, or
   just beside it, that would have shown 1%, and any array's gradient to be missing. Anything else
   is INCONCLUSIVE.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from study.check.gradients.measurement import Measurement, Whose
from study.check.tolerances import FAR_GAP, FAR_SOLVER_GAP
from study.check.verdict import Evidence, Outcome


class Excuse(Enum):
    """Why a gap at a point of ours is only a remark."""

    SMALL = auto()
    GUARDED = auto()
    APPROXIMATE = auto()


@dataclass(frozen=True)
class Decision:
    """An outcome, and the measurements sorted by what they did for it."""

    outcome: Outcome
    measurements: tuple[Measurement, ...] = ()  # the first is at the user's point
    tolerance: float = 0
    failed: tuple[Measurement, ...] = ()
    excused: tuple[tuple[Measurement, Excuse], ...] = ()
    agreeing: tuple[Measurement, ...] = ()  # those that would have shown a mistake, and show none

    @property
    def is_approximate(self) -> bool:
        """Whether a point has a gap that only the tolerance, or a solver, accounts for."""
        excuses = [excuse for _, excuse in self.excused]
        return Excuse.APPROXIMATE in excuses or any(each.gap > 0 for each in self.agreeing)

    @property
    def is_proved(self) -> bool:
        """Whether the formula was shown right, or wrong, in exact arithmetic."""
        if self.failed:
            is_probe = self.failed[0].evidence is Evidence.BOUND
            return (self.measurements if is_probe else self.failed)[0].evidence is Evidence.PROOF
        kinds = {each.evidence for each in self.agreeing} - {Evidence.BOUND}
        is_exact = kinds == {Evidence.PROOF} and not self.is_approximate
        return is_exact and self.outcome is not Outcome.INCONCLUSIVE


def decide(measurements: Sequence[Measurement], tolerance: float = 0) -> Decision:
    """The outcome, and the part that each measurement plays in it. The user's point comes first."""
    near = [each for each in measurements if each.point.whose is not Whose.FURTHER]
    needed_tolerance = 0 < max(each.gap for each in near) <= tolerance
    failed, excused, agreeing = [], [], []
    for each in measurements:
        if each.gap <= tolerance:
            if each.is_telling:
                agreeing.append(each)
        elif each not in near and (excuse := _excuse(each, near, tolerance, needed_tolerance)):
            excused.append((each, excuse))
        else:
            failed.append(each)
    if failed:
        outcome = Outcome.FAIL
    elif near[0].is_unstable(tolerance):
        outcome = Outcome.UNSTABLE
    elif any(each in near for each in agreeing):
        outcome = Outcome.PASS
    else:
        outcome = Outcome.INCONCLUSIVE
    parts = tuple(failed), tuple(excused), tuple(agreeing)
    return Decision(outcome, tuple(measurements), tolerance, *parts)


def _excuse(
    far: Measurement, near: Sequence[Measurement], tolerance: float, needed_tolerance: bool
) -> Excuse | None:
    """What makes the gap at a point of ours a remark, if anything does.

    A gradient that has saturated there is measured against its size at the user's point.
    """
    usual = [each.sizes for each in near if each.entries == far.entries]
    unguarded = far.gaps_of(far.wrong, np.fmax.reduce([far.sizes, *usual])).max()
    if unguarded < FAR_GAP or far.gaps_of(far.wrong, far.sizes).max() <= tolerance:
        return Excuse.SMALL if np.array_equal(far.wrong, far.off) else Excuse.GUARDED
    stopped_early = needed_tolerance if far.has_converged is None else not far.has_converged
    is_near = tolerance > 0 and far.gap < FAR_SOLVER_GAP
    return Excuse.APPROXIMATE if stopped_early or is_near else None
