"""How large a gap is no fault: the user's `rtol`, or what a solver needs."""

from collections.abc import Sequence

import numpy as np

from study.check.exact import iteration
from study.check.gradients import constants
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Measurement
from study.check.tolerances import ENTRY_GAP, SOLVER_GAP
from study.check.verdict import Evidence


def tolerance_for(claim: Claim, measurements: Sequence[Measurement]) -> float:
    """`rtol`; or 1e-5 if the function iterates and no wrong constant explains the gap; or 0.

    A solver's implicit rule is the slope of the solution, and ours is that of the iterations.
    """
    if claim.options.rtol:
        return claim.options.rtol
    first = measurements[0]
    if not iterates(claim, first) or _has_wrong_constant(claim, list(measurements)):
        return 0
    # A small entry beside large ones can be all wrong within the tolerance, as `gradcheck` sees.
    allowed = np.fmax(first.doubt, SOLVER_GAP + ENTRY_GAP * np.abs(first.true))
    return 0 if (np.abs(first.error) > allowed).any() and first.gap <= SOLVER_GAP else SOLVER_GAP


def iterates(claim: Claim, measured: Measurement) -> bool:
    """Whether the function has a loop that settles. Without a replay, any loop may be one."""
    if measured.replay is not None:
        return iteration.iterates(measured.replay.tape, measured.replay.function_steps)
    return measured.evidence is Evidence.DIFFERENCES and claim.has_loop


def _has_wrong_constant(claim: Claim, measurements: list[Measurement]) -> bool:
    """Closed-form code has loops too. If one constant accounts for a whole gap, no solver does."""
    replay = measurements[0].replay
    if replay is None or not 0 < measurements[0].gap <= SOLVER_GAP:
        return False
    if constants.constant_to_correct(claim, measurements):
        return True
    has_converged = iteration.converges(replay.tape, replay.function_steps)  # so its ε is a damping
    return not has_converged and constants.constant_left_out(claim, measurements) is not None
