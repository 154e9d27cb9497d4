"""From findings, of any kind of evidence, to the one verdict."""

from collections.abc import Sequence
from dataclasses import replace

from study.check import remarks, wording
from study.check.claim import Claim
from study.check.diagnosis import diagnose
from study.check.finding import Finding, Whose
from study.check.mistakes import Diagnosis
from study.check.verdict import Evidence, Verdict


def judge(
    findings: Sequence[Finding], claim: Claim | None = None, known: Diagnosis | None = None
) -> Verdict:
    """One failure fails. A pass needs a sharp finding at the user's point, or just beside it.

    The findings start with the one at the example. `known` is the mistake, if it has been found.
    """
    what = claim.mode.value if claim else "gradient"
    if failed := [finding for finding in findings if finding.fails]:
        verdict = wording.wrong(failed, known or diagnose(list(findings), claim), what)
        by = findings[0] if failed[0].evidence is Evidence.BOUND else failed[0]
        return replace(verdict, proved=by.evidence is Evidence.PROOF)
    first, sharp = findings[0], [finding for finding in findings if finding.sharp]
    if not any(finding.finite for finding in findings) and not sharp:
        return wording.never_finite(first, what)
    if sharp and first.unstable:
        verdict = wording.unstable(first, sharp)
    elif all(finding.point.whose is Whose.FURTHER for finding in sharp):
        verdict = wording.inconclusive(first)
    else:
        verdict = wording.right(findings, sharp, what)
    said = remarks.of(findings)
    return replace(verdict.adding(*said), remarks=tuple(said))
