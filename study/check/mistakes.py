"""Name the mistake in any gradient. A name is given only if it accounts for every point."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from study.check.exact.truth import true_gradient
from study.check.finding import Evidence, Finding, length
from study.check.least_squares.diagnosis import UNKNOWN, Diagnosis
from study.check.trace.program import Library
from study.text import number

FIT = 1e-9  # a constant fitted in floats is itself this uncertain


@np.errstate(all="ignore")
def name_the_mistake(findings: list[Finding]) -> Diagnosis:
    """The first of `findings` is wrong; the others are sharp, or wrong too."""
    return next((found for pattern in PATTERNS if (found := pattern(findings))), UNKNOWN)


def _explains(
    findings: list[Finding], error: Callable[[Finding], np.ndarray], at: np.ndarray
) -> bool:
    """Whether the errors of the entries `at` are those predicted."""
    return all(
        (np.abs(f.error - error(f)) <= 4 * f.doubt + _slack(findings) * np.abs(f.error))[at].all()
        for f in findings
    )


def _slack(findings: list[Finding]) -> float:
    first = findings[0]
    return min(FIT + 4 * length(first.doubt) / length(first.error[first.wrong]), 0.05)


def _ever_wrong(findings: list[Finding]) -> np.ndarray:
    return np.any([finding.wrong for finding in findings], axis=0)


def _wrong_arguments(findings: list[Finding]) -> np.ndarray:
    owners = findings[0].subject.owners
    return np.isin(owners, owners[_ever_wrong(findings)])


def _fitted(error: np.ndarray, term: np.ndarray, at: np.ndarray) -> float:
    return float(error[at] @ term[at] / (term[at] @ term[at]))


def _incoming(findings: list[Finding]) -> Diagnosis | None:
    subject, point = findings[0].subject, findings[0].point
    if not (subject.backward and findings[0].finite):
        return None
    once, twice = findings[0].received, subject.received(replace(point, weights=point.weights * 2))
    if length(twice - 2 * once) <= subject.roundoff**0.5 * length(once):
        return None
    return Diagnosis(
        "the incoming gradient is ignored",
        "Twice the incoming gradient must give twice the result, and here it doesn't. "
        "A backward rule multiplies by the gradient that it is handed.",
    )


def _replayed_with(findings: list[Finding], **change: object) -> bool:
    """Whether it is the right gradient of the function as changed."""

    def error(f: Finding) -> np.ndarray:
        usual = f.truth.tape.settings if f.truth else f.subject.settings
        settings = replace(usual, **change)  # type: ignore[arg-type]
        other = true_gradient(f.subject.function, f.point.values, f.point.weights, settings)
        return (other.slopes - f.truth.slopes).astype(float) if f.truth else f.true

    return _explains(findings[:2], error, np.ones(len(findings[0].true), bool))


def _stopped(findings: list[Finding]) -> Diagnosis | None:
    for place in sorted(findings[0].truth.tape.stops)[:8] if findings[0].truth else ():
        if _replayed_with(findings, stop_at=place):
            return Diagnosis(
                "a stopped gradient",
                f"Autodiff treats a value on {place} (`{place.code}`) as a constant, but the "
                "function depends on it. If you mean that, check the function without the stop.",
            )
    return None


def _guard(findings: list[Finding]) -> Diagnosis | None:
    added = findings[0].truth.tape.added if findings[0].truth else {}
    for value, place in list(added.items())[:4]:
        if _replayed_with(findings, without=value):
            where = f" on {place}" if place else ""
            return Diagnosis(
                "a small constant left out",
                f"The function adds {number(value, 6)}{where}. The gradient is that of the "
                "function without it.",
            )
    return None


def _corners(findings: list[Finding]) -> Diagnosis | None:
    wrong = [finding for finding in findings if finding.wrong.any()]
    if len(wrong) == len(findings) or not all(finding.ties for finding in wrong):
        return None
    return Diagnosis(
        "corners that cancel",
        f"The function is smooth here, but its parts are not: {wrong[0].ties[0]} is at a corner, "
        "and the slopes chosen at the corners don't add up. Use a form without corners, such as "
        "logaddexp, or the library's own loss.",
    )


def _factor(findings: list[Finding]) -> Diagnosis | None:
    first, at = findings[0], _wrong_arguments(findings)
    excess = _fitted(first.error, first.true, at)
    if not _explains(findings, lambda f: excess * f.true, at):
        return None
    arrays = [value for value in first.subject.values if isinstance(value, np.ndarray)]
    usual = {
        0.0: ("a missing gradient", "It is 0 where the true gradient is not."),
        -1.0: ("sign flipped", "It is minus the right value. Carry the sign of each subtraction."),
        2.0: ("a factor of 2", "It is twice the right value. Is there a ½ on one side only?"),
        0.5: ("a factor of 2", "It is half the right value. Is there a ½ on one side only?"),
    }
    for n in sorted({n for array in arrays for n in (*array.shape, array.size) if n > 2}):
        usual[n] = "sum for mean", f"It is {n} times the right value: a 1/{n} is missing."
        usual[1 / n] = "mean for sum", f"It is the right value over {n}: one 1/{n} too many."
        usual[n / (n - 1)] = "n − 1 for n", f"It divides by {n - 1}, and the function by {n}."
    for factor, words in usual.items():
        if abs(1 + excess - factor) <= _slack(findings) * abs(excess):
            return Diagnosis(*words)
    shown = (
        f"(1 {'+-'[excess < 0]} {number(abs(excess))})"
        if abs(excess) < 1e-3
        else f"{1 + excess:.6g}"
    )
    return Diagnosis("a constant factor", f"It is the right value × {shown}.")


def _penalty(findings: list[Finding]) -> Diagnosis | None:
    first, at = findings[0], _ever_wrong(findings)
    strength = _fitted(first.error, first.subject.flat(first.point), at)
    if len(findings) < 2 or not _explains(
        findings, lambda f: strength * f.subject.flat(f.point), at
    ):
        return None
    return Diagnosis(
        "an extra term proportional to w",
        f"Each wrong entry is off by {number(strength, 4)} times its own weight. Compare the "
        "penalty in the two: its sign, its factor, and whether it spares the intercept.",
    )


def _transposed(findings: list[Finding]) -> Diagnosis | None:
    subject, at = findings[0].subject, _wrong_arguments(findings)

    def error(finding: Finding) -> np.ndarray:
        parts = [
            finding.true[subject.owners == k].reshape(subject.values[k].shape)
            for k in subject.varied
        ]
        return np.concatenate([part.T.ravel() for part in parts]) - finding.true

    if not _explains(findings, error, at):
        return None
    return Diagnosis("transposed", "It is the transpose of the right matrix.")


def _single_precision(findings: list[Finding]) -> Diagnosis | None:
    shares = [length(f.error) / length(f.true) for f in findings if f.true.any()]
    in_double = findings[0].evidence is Evidence.OUTPUT and findings[0].subject.dtype == float
    if not (in_double and 2.0**-32 < np.median(shares) < 2.0**-20):
        return None
    return Diagnosis(
        "float32 inside", "The errors are the size of single precision's. Look for a cast."
    )


def _one_entry(findings: list[Finding]) -> Diagnosis | None:
    wrong = np.flatnonzero(_ever_wrong(findings))
    if len(wrong) > 1 or len(findings[0].true) == 1:
        return None
    entry = findings[0].subject.entry(int(wrong[0]))
    if all(finding.received[wrong[0]] == 0 for finding in findings):
        return Diagnosis("one entry missing", f"The entry for {entry} is 0; the rest are right.")
    return Diagnosis("one entry wrong", f"The entry for {entry} is wrong; the rest are right.")


def _branch(findings: list[Finding]) -> Diagnosis | None:
    right = [finding for finding in findings if not finding.wrong.any()]
    wrong = [finding for finding in findings if finding.wrong.any()]
    for key, outcomes in findings[0].branches.items() if right else ():
        for outcome in outcomes - {outcome for f in right for outcome in f.branches.get(key, ())}:
            if all(outcome in finding.branches.get(key, ()) for finding in wrong):
                return Diagnosis(
                    "one branch wrong",
                    f"It is right until {key[0]} goes the other way. Derive each case by itself.",
                )
    return None


def _port(findings: list[Finding]) -> Diagnosis | None:
    subject = findings[0].subject
    libraries = {subject.function.library, subject.gradient.library} - {Library.NUMPY}
    if len(libraries) < 2:
        return None
    return Diagnosis(
        UNKNOWN.name,
        "The loss and the gradient are in different frameworks, where one name can mean two "
        "functions. Compare their defaults: approximations, epsilons and reductions.",
    )


PATTERNS = (
    _incoming,
    _stopped,
    _corners,
    _guard,
    _factor,
    _penalty,
    _transposed,
    _single_precision,
    _one_entry,
    _branch,
    _port,
)
