"""Gaps that are no fault: those within the user's `rtol`, and those of a solver's tolerance."""

from study.check import undoing
from study.check.claim import Claim
from study.check.exact import iteration
from study.check.finding import Finding, Whose
from study.check.margins import SHARP, SOLVER_GAP
from study.check.verdict import Evidence


def iterates(claim: Claim, finding: Finding) -> bool:
    """A replay shows whether a loop settles. Without one, a loop may always be a solver's."""
    if finding.replay is not None:
        return iteration.iterates(finding.replay.tape, finding.replay.function_steps)
    return claim.has_loop


def allow_rtol(claim: Claim, findings: list[Finding]) -> None:
    rtol = claim.options.rtol
    for finding in findings if rtol else ():
        stability = finding.stability
        if (finding.fault or finding.unstable) and stability and 10**-stability.digits <= rtol:
            finding.fault, finding.tolerated, stability.allowed = None, True, None
    wrong = [finding for finding in findings if rtol and finding.wrong.any()]
    if wrong and (wrong[0].point.whose is not Whose.FURTHER or all(f.gap <= rtol for f in wrong)):
        _allow(findings, rtol)


def is_solvers_gap(claim: Claim, findings: list[Finding]) -> bool:
    """An implicit rule is the slope of the solution, and a replay's that of the iterations."""
    if not (_is_within(findings, SOLVER_GAP) and iterates(claim, findings[0])):
        return False
    if _is_wrong_only_further_off(findings):
        return False
    # Closed-form code has loops too. If one constant accounts for the whole gap, no solver does.
    replay = findings[0].replay
    if replay is None or undoing.constant_to_correct(claim, findings):
        return replay is None
    is_converged = iteration.converges(replay.tape, replay.function_steps)
    return is_converged or not undoing.constant_left_out(claim, findings)


def allow_for_solver(claim: Claim, findings: list[Finding]) -> None:
    first, has_gap = findings[0], any(finding.wrong.any() for finding in findings)
    has_no_digits = first.evidence is Evidence.DIFFERENCES and first.stability is None
    if (has_gap or has_no_digits) and is_solvers_gap(claim, findings):
        _allow(findings, SOLVER_GAP)


def _is_wrong_only_further_off(findings: list[Finding]) -> bool:
    """A solver shows at the example, by a gap or by converging. Any other loop excuses nothing."""
    near = [finding for finding in findings if finding.point.whose is not Whose.FURTHER]
    replays = [finding.replay for finding in near if finding.replay]
    if not replays or any(finding.wrong.any() for finding in near):
        return False
    if any(iteration.converges(replay.tape, replay.function_steps) for replay in replays):
        return False
    return any(finding.gap > SHARP for finding in findings if finding.wrong.any())


def _is_within(findings: list[Finding], share: float) -> bool:
    """The user's point decides: further off, an approximation need not hold."""
    near = [finding for finding in findings if finding.point.whose is not Whose.FURTHER]
    return all(finding.gap <= share for finding in near if finding.wrong.any())


def _allow(findings: list[Finding], share: float) -> None:
    for finding in findings if _is_within(findings, share) else ():
        finding.excused, finding.tolerated = True, True
