"""What one point shows: the true gradient there, the formula's, and the one that was computed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, cached_property

import numpy as np
from flint import arb

from study import SEED
from study.check.exact.audit import LEEWAY, AuditedTape, Culprit
from study.check.exact.precision import working_precision
from study.check.exact.truth import FINE_BITS, Truth, replayed, slopes_at, true_gradient
from study.check.least_squares.bound import LAST_BITS, OTHER_WAY, SHAKEN_MARGIN, SHARP
from study.check.subject import Point, Subject, end_to_end
from study.check.trace.cells import Cells
from study.check.trace.places import Operation
from study.check.trace.program import Program
from study.check.trace.tape import Settings, Tape, Unreplayable
from study.check.trees import finfo, is_float

MANY_SIDES = 24  # from which the gradient must have one limit, before a tie is called smooth
NOTHING = 1e-100  # a gradient that is zero is pinned down to this

_radius = np.frompyfunc(arb.rad, 1, 1)


class Evidence(Enum):
    PROOF = "proof"  # the gradient's code was replayed
    OUTPUT = "output"  # only its result could be held to the true gradient
    ESTIMATE = "estimate"  # finite differences


@dataclass(frozen=True)
class Finding:
    subject: Subject
    point: Point
    evidence: Evidence
    true: np.ndarray
    received: np.ndarray
    error: np.ndarray  # of the formula if it was replayed, or else of what was received
    doubt: np.ndarray  # an error within this proves nothing
    why_not: str = ""  # what could not be replayed
    truth: Truth | None = field(default=None, repr=False)
    branches: dict = field(default_factory=dict, repr=False)

    @property
    def ties(self) -> tuple[Operation, ...]:
        return self.truth.ties if self.truth else ()

    @property
    def excuse(self) -> str:
        """Why an error at a point of ours is only a remark; empty if it is none."""
        if self.point.given or self.truth is None or not self.wrong.any():
            return ""
        if self.ties:
            return f"{self.ties[0]} is exactly at a corner"
        guards = self.truth.tape.guards
        return f"the guard in {guards[0]} acts" if guards else ""

    @property
    def at_kink(self) -> bool:
        return bool(self.truth and self.truth.kinks)

    @cached_property
    def wrong(self) -> np.ndarray:
        return (np.abs(self.error) > self.doubt) & (not self.at_kink)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.received).all())

    @cached_property
    def resolution(self) -> float:
        """The smallest error that would have shown, as a share of the gradient's length."""
        if self.at_kink or not np.isfinite([self.error, self.doubt, self.true]).all():
            return np.inf
        return length(self.doubt) / max(length(self.true), NOTHING)

    @property
    def sharp(self) -> bool:
        return self.resolution <= max(SHARP, 32 * self.subject.roundoff)

    @cached_property
    def digits(self) -> float:
        tiny = float(finfo(self.subject.dtype).tiny)  # nothing smaller can be stored
        with np.errstate(invalid="ignore"):
            return self._digits(np.maximum(np.abs(self.received - self.true) - tiny, 0))

    def _digits(self, errors: np.ndarray) -> float:
        """In norm, since one saturated unit among many harms nobody."""
        share = length(errors) / max(length(self.true), np.finfo(float).tiny)
        return float(-np.log10(max(share, self.subject.roundoff))) if share < 1 else 0.0

    @cached_property
    def allowed(self) -> float:
        """The digits that survive a change of the inputs in their last place."""
        subject, point, rng = self.subject, self.point, np.random.default_rng(SEED)
        if self.truth is None or not self.true.any():
            return 0.0  # it is zero, as far as anyone can tell
        changes = []
        for _ in range(3):
            moves = {}
            for k, value in enumerate(point.values):
                if is_float(value):  # labels and masks are whole numbers, and exact
                    wide = np.nan_to_num(value.astype(np.float64), posinf=0, neginf=0)
                    rounded = (wide != np.rint(wide)) | (k in subject.varied)
                    moves[k] = wide * rounded * subject.roundoff * rng.uniform(-2, 2, wide.shape)
            settings = replace(self.truth.tape.settings, rounded=())
            near = slopes_at(subject.function, point.values, point.weights, settings, moves)
            with working_precision(settings.bits):
                changes.append(self._digits(_floats(near.slopes - self.truth.slopes)))
        return min(*changes, subject.most_digits)

    @cached_property
    def unstable(self) -> bool:
        if not self.finite:
            return True
        if self.at_kink or self.digits >= self.subject.most_digits / 2:
            return False
        return self.digits < self.allowed / 2 and self.allowed - self.digits > 1

    @cached_property
    def culprit(self) -> Culprit | None:
        if self.evidence is not Evidence.PROOF:
            return None
        subject, tape = self.subject, AuditedTape(replace(self.subject.settings, bits=FINE_BITS))
        try:
            results, _ = replayed(subject.gradient, subject.for_gradient(self.point), tape)
        except Unreplayable:
            return None
        with np.errstate(invalid="ignore"):
            worst = np.argmax(
                np.where(self.finite, abs(self.received - self.true), ~np.isfinite(self.received))
            )
        return tape.culprit(int(results[worst]), subject.roundoff)


def length(vector: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        largest = np.abs(vector).max(initial=0)
        return float(
            largest * np.linalg.norm(vector / largest) if 0 < largest < np.inf else largest
        )


@np.errstate(all="ignore")
def _floats(balls: np.ndarray) -> np.ndarray:
    return balls.astype(float)


def examine(subject: Subject, point: Point, sides: int = 2) -> Finding | None:
    """None where the function has no value. Raises Unreplayable if it can't be followed."""
    # The real call comes after the replays, as their limit on work ends a loop that never would.
    received = cache(lambda: subject.received(point))

    def attempt(settings: Settings) -> Finding | None:
        truth = true_gradient(subject.function, point.values, point.weights, settings, sides)
        return _compare(subject, point, received, truth) if truth.defined else None

    finding = attempt(subject.settings)
    if finding and finding.ties and finding.wrong.any():
        sides = MANY_SIDES
        finding = attempt(subject.settings)
    if finding and finding.wrong.any():  # it may rely on labels that sum to 1 but for rounding
        data = tuple(k for k in range(len(point.values)) if k not in subject.varied)
        finding = attempt(replace(subject.settings, rounded=data))
    if finding is None or finding.at_kink:
        return finding
    if _is_blurred(finding):
        finding = _narrowed(finding, attempt)
    if point.given and finding.finite and finding.truth and np.isnan(finding.error).any():
        finding = _by_output(
            subject, point, received(), finding.truth, "it is finite only in floats"
        )
    if finding.wrong.any() or (point.given and finding.sharp and finding.unstable):
        return _confirmed(finding)
    return finding


def _is_blurred(finding: Finding) -> bool:
    """Through many layers, balls grow far wider than the doubt in the constants warrants."""
    doubt = finding.subject.settings.constants
    visible = length(finding.error) > SHAKEN_MARGIN * LAST_BITS * doubt * length(finding.true)
    return not finding.resolution < doubt**0.5 / 8 or (visible and not finding.wrong.any())


def _narrowed(finding: Finding, attempt: Callable[[Settings], Finding | None]) -> Finding:
    """With the constants as written. If a gap is left, see what moving them really does to it."""
    settings = finding.truth.tape.settings if finding.truth else finding.subject.settings
    exact = attempt(replace(settings, constants=-1))
    if exact and not exact.sharp:
        exact = attempt(replace(settings, bits=FINE_BITS, constants=-1))
    if exact is None or not exact.sharp:
        return finding
    if not exact.wrong.any():
        return exact
    others = [other for seed in range(3) if (other := attempt(replace(settings, shaken=seed)))]
    if exact.evidence is not Evidence.PROOF or len(others) < 3 or not all(f.sharp for f in others):
        return finding
    changes = np.max([abs(other.error - exact.error) + other.doubt for other in others], axis=0)
    doubt = SHAKEN_MARGIN * (changes + length(changes) / len(changes) ** 0.5)
    return replace(exact, doubt=np.fmin(finding.doubt, doubt))


def _compare(
    subject: Subject, point: Point, run: Callable[[], np.ndarray], truth: Truth
) -> Finding:
    tape, true = Tape(truth.tape.settings), truth.floats
    try:
        results, _ = replayed(subject.gradient, subject.for_gradient(point), tape)
    except Unreplayable as obstacle:
        return _by_output(subject, point, run(), truth, str(obstacle))
    tape.steps.clear()
    received = run()
    with working_precision(tape.settings.bits), np.errstate(all="ignore"):
        gaps = tape.values[results] - truth.slopes
        error = np.where(tape.finite[results], _floats(gaps), np.nan)
        doubt = _floats(_radius(gaps)) + LAST_BITS * subject.settings.constants * np.abs(true)
    if tape.near_ties:  # the gradient's own branch is in doubt
        doubt = doubt + np.inf
    branches = truth.tape.branches | tape.branches
    return Finding(
        subject, point, Evidence.PROOF, true, received, error, doubt, "", truth, branches
    )


def _by_output(
    subject: Subject, point: Point, received: np.ndarray, truth: Truth, why_not: str
) -> Finding:
    """Rounding may explain what it could do to the true gradient, with room for another method."""
    true = truth.floats
    rounding = replace(subject.settings, roundoff=subject.roundoff)
    blurred = slopes_at(subject.function, point.values, point.weights, rounding)
    with np.errstate(all="ignore"):
        radii = _floats(_radius(blurred.slopes) + _radius(truth.slopes))
        doubt = OTHER_WAY * (radii + subject.roundoff * np.abs(true).max(initial=0))
        error = np.where(np.isfinite(received), received - true, np.nan)
    branches = truth.tape.branches
    return Finding(
        subject, point, Evidence.OUTPUT, true, received, error, doubt, why_not, truth, branches
    )


def _audit(program: Program, values: list, subject: Subject) -> None:
    """Its real run must be the run that was replayed, operation by operation and as a whole."""
    tape = AuditedTape(subject.settings)
    results = Cells(tape, replayed(program, values, tape)[0])
    real, exact = end_to_end(program.run(values)), results.floats()
    with np.errstate(all="ignore"):
        rounding = length(tape.reals(results, float) - exact) + subject.roundoff * length(exact)
        if real.shape != exact.shape or length(real - exact) > LEEWAY * rounding:
            raise Unreplayable("its replay differs from its real result")


def _confirmed(finding: Finding) -> Finding:
    """Before anyone is accused, each replayed operation is held to what it really returns."""
    subject, point = finding.subject, finding.point
    _audit(subject.function, point.values, subject)
    if finding.evidence is not Evidence.PROOF or finding.truth is None:
        return finding
    try:
        _audit(subject.gradient, subject.for_gradient(point), subject)
        if length(finding.received - finding.true) < length(finding.error[finding.wrong]) / 16:
            raise Unreplayable("its replay differs from its real result")
    except Unreplayable as obstacle:
        return _by_output(subject, point, finding.received, finding.truth, str(obstacle))
    return finding
