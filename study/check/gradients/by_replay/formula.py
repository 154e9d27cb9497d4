"""The first witness: the claimed formula against the true gradient, both in exact arithmetic."""

from dataclasses import dataclass, replace

import numpy as np

from study.check.exact import branches
from study.check.exact.derivative import conventions, never
from study.check.exact.evaluation import Assumptions, Balls, are_finite, evaluated, midpoints, radii
from study.check.exact.precision import working_precision
from study.check.exact.steps import Detour
from study.check.gradients.by_replay.recording import Replay
from study.check.gradients.by_replay.true_gradient import FINE_BITS, Truth, truth_of
from study.check.gradients.claim import Claim
from study.check.gradients.measurement import Point
from study.check.running.trees import length, roundoff_of
from study.check.tolerances import (
    LAST_BITS,
    MANY_SIDES,
    NOTHING,
    OFF_TIE_SLACK,
    OTHER_WAY,
    SHAKEN_MARGIN,
    SHARP,
    cancellation,
)


@dataclass(frozen=True)
class Comparison:
    """The true gradient and the formula's gap from it, as floats, under some assumptions."""

    truth: Truth
    assumptions: Assumptions
    true: np.ndarray
    error: np.ndarray  # zeros, if there is no formula
    doubt: np.ndarray

    @property
    def differs(self) -> bool:
        return self.truth.kinks is None and bool((np.abs(self.error) > self.doubt).any())

    @property
    def blur(self) -> float:
        """The doubt, as a share of the gradient."""
        if not all(np.isfinite(each).all() for each in (self.error, self.doubt, self.true)):
            return np.inf
        return length(self.doubt) / max(length(self.true), NOTHING)


def assumptions_for(claim: Claim) -> Assumptions:
    """Float32 code can't tell constants apart that round to the same float32."""
    return Assumptions(constants=2 * min(roundoff_of(claim.data_dtype), 2.0**-24))


def compare_formula(claim: Claim, point: Point, replay: Replay, sides: int) -> Comparison | None:
    """None where the function has no value. A gap stands only if no fair reading closes it."""
    if (truth := truth_of(claim, point, replay, sides)) is None:
        return None
    found = compare(claim, truth, replay.tape.balls)
    if found.differs and truth.sides:
        if (truth := truth_of(claim, point, replay, MANY_SIDES)) is None:
            return None
        found = compare(claim, truth, replay.tape.balls)
    if found.differs:  # it may rely on labels that sum to 1 but for rounding
        data = tuple(k for k in range(len(point.values)) if k not in claim.varied)
        found = under(claim, truth, replace(found.assumptions, rounded=data))
    return _narrowed(claim, found) if truth.kinks is None and _is_blurred(claim, found) else found


def as_documented(claim: Claim, found: Comparison) -> Comparison | None:
    """With each of the frameworks' documented conventions taken as the truth, if it meets any."""
    replay = found.truth.replay
    if not any(isinstance(step, Detour) and conventions(step) for step in replay.function_steps):
        return None
    truths = [
        replace(each, slopes=each.slopes_following(conventions))
        for each in (replay, *found.truth.sides)
    ]
    truth = replace(found.truth, replay=truths[0], sides=tuple(truths[1:]))
    documented = compare(claim, truth, replay.tape.balls)
    return _narrowed(claim, documented) if _is_blurred(claim, documented) else documented


def under(claim: Claim, truth: Truth, assumptions: Assumptions) -> Comparison:
    """The comparison, with the same steps evaluated under other assumptions."""
    return compare(claim, truth, evaluated(truth.replay.tape.steps, assumptions))


@np.errstate(all="ignore")
def compare(claim: Claim, truth: Truth, balls: Balls) -> Comparison:
    """The formula's error, and its doubt, from these balls for the replay's cells."""
    formula, least = truth.replay.formula, assumptions_for(claim).constants or 0
    with working_precision(balls.assumptions.bits):
        slopes = claim.restricted(truth.slopes(balls))
        true = midpoints(slopes)
        if formula is None:
            error, doubt = np.zeros(len(true)), radii(slopes)
        else:
            gaps = claim.restricted(balls.values[formula]) - slopes
            error, doubt = np.where(balls.finite[formula], midpoints(gaps), np.nan), radii(gaps)
    # A slope whose ball holds 0, and is as nothing beside the others, is the arithmetic's noise.
    noise = ~(np.abs(true) > doubt)
    noise[noise] = np.abs(true[noise]) <= radii(slopes[noise])
    if not noise.all():
        noise &= np.abs(true) <= np.abs(true[~noise]).max() * OFF_TIE_SLACK
    true[noise & np.isfinite(true)] = 0
    doubt += LAST_BITS * least * np.abs(true)
    if branches.turns_on_rounding(truth.replay.gradient_steps):  # its own branch is in doubt
        doubt += np.inf
    return Comparison(truth, balls.assumptions, true, error, doubt)


@np.errstate(all="ignore")
def room_for_rounding(claim: Claim, found: Comparison, roundoff: float) -> np.ndarray:
    """For each entry, the error that rounding may cause in code that we can't see.

    That is what it could do to the true gradient as people usually write it, with room for another
    method and for terms that cancel.
    """
    blurred, replay = replace(assumptions_for(claim), roundoff=roundoff), found.truth.replay
    written = replay.slopes_following(never, as_usually_written=True)
    balls = evaluated(replay.tape.steps, blurred)
    with working_precision(blurred.bits):
        slopes = found.truth.slopes(balls) if found.truth.sides else balls.values[written]
        if replay.formula is not None:  # fused code has its steps, and rounds them in its own way
            slopes = slopes + balls.values[replay.formula]
        slopes = claim.restricted(slopes)
    spread = np.where(are_finite(slopes), radii(slopes), np.inf)
    return OTHER_WAY * spread + cancellation(roundoff) * claim.entries.peaks(found.true)


def _is_blurred(claim: Claim, found: Comparison) -> bool:
    """Whether any array's balls have grown far wider than the doubt in the constants warrants."""
    doubt, lengths = assumptions_for(claim).constants or 0, claim.entries.lengths
    true, error = lengths(found.true), lengths(found.error)
    is_wide = (true > 0) & (lengths(found.doubt) > doubt**0.5 / 8 * true)
    is_visible = error > np.fmax(
        SHAKEN_MARGIN * LAST_BITS * doubt * true, OFF_TIE_SLACK * true.max()
    )
    is_unseen = is_visible & (lengths(np.abs(found.error) > found.doubt) == 0)
    return not found.blur < doubt**0.5 / 8 or bool((is_wide | is_unseen).any())


def _narrowed(claim: Claim, found: Comparison) -> Comparison:
    """With the constants as written. If a gap is left, see what moving them really does to it."""
    truth, assumed = found.truth, found.assumptions
    exact = under(claim, truth, replace(assumed, constants=None))
    if exact.blur > SHARP:
        assumed = replace(assumed, bits=FINE_BITS)
        exact = under(claim, truth, replace(assumed, constants=None))
    if exact.blur > SHARP:
        return found
    if not exact.differs:
        return exact
    others = [under(claim, truth, replace(assumed, shaken=seed)) for seed in range(3)]
    if any(other.blur > SHARP for other in others):
        return found
    changes = np.max([abs(other.error - exact.error) + other.doubt for other in others], axis=0)
    typical = [length(changes[each]) / len(changes[each]) ** 0.5 for each in claim.entries.blocks]
    doubt = SHAKEN_MARGIN * (changes + claim.entries.spread(typical))
    return replace(exact, doubt=np.fmin(found.doubt, doubt))
