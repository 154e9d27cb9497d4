"""From measurements, of any kind of evidence, to the one verdict."""

from collections.abc import Sequence
from dataclasses import replace

from study.check import remarks, wording
from study.check.claim import Claim
from study.check.diagnosis import diagnose
from study.check.measurement import Measurement, Whose
from study.check.mistakes import Diagnosis
from study.check.verdict import Evidence, Verdict


def judge(
    measurements: Sequence[Measurement], claim: Claim | None = None, known: Diagnosis | None = None
) -> Verdict:
    """One failure fails. A pass needs a sharp measurement at the user's point, or just beside it.

    The measurements start with the one at the example. `known` is the mistake, if it has been found.
    """
    what = claim.mode.value if claim else "gradient"
    if failed := [measurement for measurement in measurements if measurement.fails]:
        verdict = wording.wrong(failed, known or diagnose(list(measurements), claim), what)
        by = measurements[0] if failed[0].evidence is Evidence.BOUND else failed[0]
        return replace(verdict, proved=by.evidence is Evidence.PROOF)
    first, sharp = (
        measurements[0],
        [measurement for measurement in measurements if measurement.sharp],
    )
    if not any(measurement.finite for measurement in measurements) and not sharp:
        return wording.never_finite(first, what)
    if sharp and first.unstable:
        verdict = wording.unstable(first, sharp)
    elif all(measurement.point.whose is Whose.FURTHER for measurement in sharp):
        verdict = wording.inconclusive(first)
    else:
        verdict = wording.right(measurements, sharp, what)
    said = remarks.of(measurements)
    return replace(verdict.adding(*said), remarks=tuple(said))
