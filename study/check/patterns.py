"""Mistakes that show in the numbers. One is named only if undoing it closes every gap."""

from collections.abc import Callable, Iterator

import numpy as np

from study.check.finding import Finding
from study.check.margins import CLOSED, SHARP
from study.check.mistakes import Diagnosis, Mistake
from study.check.trees import length
from study.text import number

SLACK = 4  # a constant that is fitted to one entry is itself uncertain, by that entry's doubt
FLOAT_ERROR = 1e-14  # of a prediction that is worked out in floats

Term = Callable[[Finding], np.ndarray]
Pattern = Callable[[list[Finding]], Diagnosis | None]  # the first finding is a wrong one


def explains(findings: list[Finding], predicted: Term, blur: Term = lambda f: np.zeros(1)) -> bool:
    """Whether each error is the one predicted, and is too large or too close to be so by chance."""
    telling = False
    for finding in findings:
        error = predicted(finding)
        room = SLACK * (finding.doubt + blur(finding)) + FLOAT_ERROR * np.abs(error)
        if not ((np.abs(finding.error - error) <= room) | finding.excused).all():
            return False
        is_close = length(finding.error - error) < CLOSED * length(finding.error)
        telling |= (np.abs(finding.error) > 2 * room).any() or (
            is_close and finding.wrong.sum() > 1
        )
    return telling


def fitted(findings: list[Finding], term: Term) -> float | None:
    """The c for which every error is c times the term, if there is one and it is put to a test."""
    doubts = [np.nan_to_num(f.doubt / np.abs(term(f)), nan=np.inf) for f in findings]
    doubts = [np.where(f.excused, np.inf, each) for f, each in zip(findings, doubts, strict=True)]
    k = int(np.argmin([doubt.min() for doubt in doubts]))
    j = int(np.argmin(doubts[k]))
    constant = float(findings[k].error[j] / term(findings[k])[j])
    doubt = doubts[k][j] * (1 + abs(constant))
    if (
        sum(np.count_nonzero(term(f) * ~np.asarray(f.excused)) for f in findings) < 2
        or not doubt < abs(constant) / 4
    ):
        return None
    fits = explains(
        findings, lambda f: constant * term(f), lambda f: _blur(f, term, doubt, constant)
    )
    return constant if fits else None


def _blur(finding: Finding, term: Term, doubt: float, constant: float) -> np.ndarray:
    return doubt * np.abs(term(finding)) + min(abs(constant), 1 / SHARP) * finding.doubt


def in_wrong_blocks(findings: list[Finding]) -> Term:
    """1 for the entries of each argument that is wrong anywhere, and 0 for the others."""
    wrong = {name for finding in findings for name in finding.wrong_by}

    def mask(finding: Finding) -> np.ndarray:
        sizes = [block.stop - block.start for block in finding.entries.blocks]
        return np.repeat([float(name in wrong) for name in finding.entries.names], sizes)

    return mask


def _usual_factors(findings: list[Finding]) -> Iterator[tuple[Callable, Diagnosis]]:
    yield lambda f: 0, Mistake.MISSING.told()
    yield lambda f: -1, Mistake.SIGN.told()
    yield lambda f: 2, Mistake.TWO.told(times="twice")
    yield lambda f: 0.5, Mistake.TWO.told(times="half")
    for count, n in _counts(findings):
        yield count, Mistake.SUM_FOR_MEAN.told(n=n)
        yield lambda f, count=count: 1 / count(f), Mistake.MEAN_FOR_SUM.told(n=n)
        yield lambda f, count=count: count(f) / (count(f) - 1), Mistake.ONE_FEWER.told(n=n)
        twice = "2n" if n == "n" else 2 * int(n)
        yield lambda f, count=count: 2 * count(f), Mistake.SUM_FOR_MEAN.told(n=twice)
        yield lambda f, count=count: 0.5 / count(f), Mistake.MEAN_FOR_SUM.told(n=twice)


def _counts(findings: list[Finding]) -> Iterator[tuple[Callable[[Finding], np.float64], str]]:
    """Each number that a mean may be over, and what to call it: n, if it differs between points."""
    counts = {finding: finding.counts for finding in findings}
    for k in range(min(map(len, counts.values()))):
        values = {each[k] for each in counts.values()}
        yield lambda f, k=k: np.float64(counts[f][k]), "n" if len(values) > 1 else str(*values)  # type: ignore[misc]


def factor(findings: list[Finding]) -> Diagnosis | None:
    mask = in_wrong_blocks(findings)

    def true(finding: Finding) -> np.ndarray:
        return finding.true * mask(finding)

    for times, diagnosis in _usual_factors(findings):
        defined = [finding for finding in findings if np.isfinite(times(finding))]
        if explains(
            defined,
            lambda f, times=times: (times(f) - 1) * true(f),  # type: ignore[misc]
            lambda f, times=times: max(abs(times(f)) - 1, 0) * f.doubt,  # type: ignore[misc]
        ):
            return diagnosis
    if (excess := fitted(findings, true)) is None:
        return None
    near_one = f"(1 {'+-'[excess < 0]} {number(abs(excess))})"
    return Mistake.FACTOR.told(factor=near_one if abs(excess) < 1e-3 else f"{1 + excess:.6g}")


def penalty(findings: list[Finding]) -> Diagnosis | None:
    """An extra λw, perhaps over n, and perhaps only in some entries."""
    if not any(finding.received[finding.wrong].any() for finding in findings):
        return None  # those entries are simply missing
    masks: list[Term] = [
        lambda f: np.ones(len(f.at)),
        lambda f: np.arange(len(f.at)) > 0,
        lambda f: np.arange(len(f.at))[::-1] > 0,
    ]
    if len({len(finding.at) for finding in findings}) == 1:
        masks.append(lambda _: np.any([finding.wrong for finding in findings], axis=0))
    overs = [(count, f"/{n}") for count, n in _counts(findings) if n == "n"]
    for mask in masks:
        for count, over in [(lambda f: 1, ""), *overs]:
            strength = fitted(findings, lambda f, m=mask, c=count: f.at * m(f) / c(f))  # type: ignore[misc]
            if strength is not None:
                return Mistake.PENALTY.told(strength=number(strength, 4) + over)
    return None


def transposed(findings: list[Finding]) -> Diagnosis | None:
    mask = in_wrong_blocks(findings)

    def error(finding: Finding) -> np.ndarray:
        pairs = zip(finding.entries.blocks, finding.entries.shapes, strict=True)
        turned = [finding.true[block].reshape(shape).T.ravel() for block, shape in pairs]
        return (np.concatenate(turned) - finding.true) * mask(finding)

    by_entry = not any(f.entries.are_directions or any(f.entries.complex) for f in findings)
    return Mistake.TRANSPOSED.told() if by_entry and explains(findings, error) else None


def conjugate_signs(finding: Finding) -> np.ndarray:
    """−1 for each imaginary part, and 1 for every other entry."""
    signs = np.ones(finding.entries.size)
    for block, is_complex in zip(finding.entries.blocks, finding.entries.complex, strict=True):
        signs[block][1::2] = -1 if is_complex else 1
    return signs


def conjugated(findings: list[Finding]) -> Diagnosis | None:
    mask = in_wrong_blocks(findings)
    if explains(findings, lambda f: (conjugate_signs(f) - 1) * f.true * mask(f)):
        return Mistake.CONJUGATE.told(sign="It is the conjugate of the right one.")
    return None


def one_entry(findings: list[Finding]) -> Diagnosis | None:
    """The same entry at every point. Where the number of entries varies, it may be the last."""
    several = [f for f in findings if len(f.true) > 1 and not f.entries.are_directions]
    failed = [finding for finding in several if finding.wrong.any()]
    if not failed or not all(np.isfinite(finding.error).all() for finding in several):
        return None
    for j in (0, -1, int(np.argmax(failed[0].wrong))):
        if all(np.flatnonzero(f.wrong).tolist() == [j % len(f.true)] for f in failed):
            entry = f"The entry for {failed[0].entries.label(j % len(failed[0].true))}"
            if len({len(finding.true) for finding in failed}) > 1:
                entry = {0: "The first entry", -1: "The last entry"}.get(j, entry)
            if all(finding.received[j] == 0 for finding in failed):
                return Mistake.ENTRY_MISSING.told(entry=entry, how="0")
            return Mistake.ENTRY_WRONG.told(entry=entry, hint="")
    return None
