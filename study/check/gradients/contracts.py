"""What is expected of a function and of a backward rule, besides the right formula."""

import numpy as np

from study.check.gradients import modes, points
from study.check.gradients.claim import Claim
from study.check.gradients.decision import Decision
from study.check.gradients.measurement import Point
from study.check.gradients.points import limited
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.loop_limit import Endless
from study.check.running.trees import end_to_end, is_float, length, roundoff_of, to_array
from study.check.tolerances import FAR_SCALES, NONLINEAR, SOLVER_GAP
from study.errors import BadInput, CallFailed
from study.text import number


def _differ(claim: Claim, a: np.ndarray, b: np.ndarray, share: float = 0) -> bool:
    """By more than a GPU's order of summing would explain."""
    with np.errstate(all="ignore"):
        gaps, finite = np.where(a == b, 0, a - b), np.isfinite(a)
    return length(gaps[finite]) > max(claim.roundoff**0.5, share) * length(a[finite])


def refuse_if_random(claim: Claim) -> None:
    """Only a function of its inputs alone has a gradient."""
    first, second = claim.results(claim.start), claim.results(claim.start)
    if first.shape != second.shape or _differ(claim, first, second):
        raise BadInput(
            "The function gives another value each time it is called. Fix its random numbers with "
            "a seed inside it, or call .eval() on a module that has dropout."
        )


def of_gradient(claim: Claim) -> Diagnosis | None:
    """A gradient that was written by hand leaves its arguments alone, and keeps no old answer."""
    try:
        return _called_twice(claim) or _called_elsewhere(claim)
    finally:
        claim.function.surroundings.put_back()


def written_by_function(claim: Claim) -> str | None:
    """The name of an argument that the function itself writes to."""
    try:
        with claim.function.entered(claim.values) as given:
            claim.function(list(given))
            return _changed(claim, given)
    finally:
        claim.function.surroundings.put_back()


def _changed(claim: Claim, given: list) -> str | None:
    for name, before, now in zip(claim.names, claim.values, given, strict=False):
        if is_float(before) and to_array(now, copy=False).tobytes() != before.tobytes():
            return name
    return None


def _called_twice(claim: Claim) -> Diagnosis | None:
    values, answers = claim.for_gradient(claim.start), []
    claim.function.run(claim.values)
    with claim.gradient.entered(values) as given:
        for _ in range(2):
            answers.append(end_to_end(map(to_array, claim.gradient(list(given)))))
            if name := _changed(claim, given):
                return Mistake.INPUTS_CHANGED.told(name=name)
    # A solver may start from its last solution.
    return (
        Mistake.ACCUMULATES.told()
        if _differ(claim, answers[0], answers[1], 10 * SOLVER_GAP)
        else None
    )


def _called_elsewhere(claim: Claim) -> Diagnosis | None:
    """Every other call of ours starts from the state that we found, which would hide a cache."""

    def answer(point: Point) -> np.ndarray:
        claim.function.run(point.values)
        return claim.gradient.run(claim.for_gradient(point))

    first, elsewhere = answer(claim.start), points.beside(claim, claim.start)
    try:
        with limited(claim):
            answer(claim.start)
            is_stale = np.array_equal(answer(elsewhere), first)
            claim.function.surroundings.put_back()
            is_stale = is_stale and _differ(claim, answer(elsewhere), first)
    except (CallFailed, Endless):
        return None
    return Mistake.STALE.told() if is_stale else None


def of_forward_rules(claim: Claim) -> Diagnosis | None:
    """For the claim about reverse mode, once its forward mode has been found wrong."""
    usual, other = modes.forward_mode(claim), modes.forward_mode(claim, steps=(1, 0))
    is_off = _differ(claim, usual.received(claim.start), other.received(claim.start), NONLINEAR)
    return Mistake.NOT_LINEAR.told() if is_off else None


def of_rules(claim: Claim, decision: Decision) -> Diagnosis | None:
    """The first way in which autodiff's custom rules misbehave, whatever their formulas."""
    return _of_rules_value(claim, decision) or _of_backward_rules(claim, decision.tolerance)


def _of_rules_value(claim: Claim, decision: Decision) -> Diagnosis | None:
    """The breach if, at any point, a rule's forward pass gives another value than its function."""
    if claim.autodiff is None or claim.autodiff.runs_function_itself:
        return None
    for each in decision.agreeing or decision.measurements[:1]:
        seen, results = claim.returned(each.point)[0], claim.results(each.point)
        if _differ(claim, results, seen, max(decision.tolerance, roundoff_of(each.dtype) ** 0.5)):
            gap = length(seen - results) / max(length(results), length(seen))
            return Mistake.FORWARD_VALUE.told(share=number(gap, 2))
    return None


def _of_backward_rules(claim: Claim, tolerance: float) -> Diagnosis | None:
    assert claim.autodiff is not None
    start, slopes = claim.start, claim.received(claim.start)
    try:
        misuse = claim.autodiff.misuse(claim.function, start.values, start.incoming)
    finally:
        claim.function.surroundings.put_back()
    if misuse or not np.isfinite(slopes).all():
        return misuse

    def scaled(factor: float) -> np.ndarray:
        with limited(claim):
            return claim.received(start.with_incoming([factor * x for x in start.incoming]))

    def is_off(factor: float) -> bool:
        found = scaled(factor)
        found /= factor
        return _differ(claim, slopes, found, max(NONLINEAR, 4 * claim.options.rtol))

    try:
        if is_off(-1):
            return (Mistake.INCOMING_IGNORED if is_off(2) else Mistake.INCOMING_SIGN).told()
        if factor := next(filter(is_off, _scalings(claim, tolerance)), None):
            return Mistake.INCOMING_CLIPPED.told(factor=number(factor, 2))
        of_zero = scaled(0)
    except (CallFailed, Endless) as failure:
        return Mistake.ZERO_INCOMING.told(result=f"an error ({failure or 'it never ends'})")
    if not length(of_zero) <= claim.roundoff * length(slopes):
        largest = np.abs(of_zero).max()
        return Mistake.ZERO_INCOMING.told(result="NaN" if np.isnan(largest) else number(largest))
    return None


def _scalings(claim: Claim, tolerance: float) -> list[float]:
    """Factors for the incoming gradient, at which a clip would show.

    A solver's own tolerance spoils the far ones, and so does the range of half precision.
    """
    dtypes = [x.dtype for x in (*claim.start.incoming, *claim.values) if is_float(x)]
    if tolerance or not claim.graph.has_users_rules or np.float16 in (claim.dtype, *dtypes):
        return [2]
    return [2, *FAR_SCALES]
