"""Mistakes that show in the numbers. One is named only if undoing it closes every gap."""

from collections.abc import Callable, Iterator

import numpy as np

from study.check.gradients.measurement import Measurement
from study.check.mistakes import Diagnosis, Mistake
from study.check.running.trees import length
from study.check.tolerances import CLOSED, SHARP
from study.text import number

SLACK = 4  # a constant that is fitted to one entry is itself uncertain, by that entry's doubt
FLOAT_ERROR = 1e-14  # of a prediction that is worked out in floats

Term = Callable[[Measurement], np.ndarray]
Pattern = Callable[[list[Measurement]], Diagnosis | None]  # the first measurement is a wrong one


def explains(
    measurements: list[Measurement], predicted: Term, blur: Term = lambda f: np.zeros(1)
) -> bool:
    """Whether each error is the one predicted, and is too large or too close to be so by chance."""
    telling = False
    for measurement in measurements:
        error = predicted(measurement)
        room = SLACK * (measurement.doubt + blur(measurement)) + FLOAT_ERROR * np.abs(error)
        if not ((np.abs(measurement.error - error) <= room) | measurement.guarded).all():
            return False
        is_close = length(measurement.error - error) < CLOSED * length(measurement.error)
        telling |= (np.abs(measurement.error) > 2 * room).any() or (
            is_close and measurement.wrong.sum() > 1
        )
    return telling


def fitted(measurements: list[Measurement], term: Term) -> float | None:
    """The c for which every error is c times the term, if there is one and it is put to a test."""
    doubts = [np.nan_to_num(f.doubt / np.abs(term(f)), nan=np.inf) for f in measurements]
    doubts = [
        np.where(f.guarded, np.inf, each) for f, each in zip(measurements, doubts, strict=True)
    ]
    k = int(np.argmin([doubt.min() for doubt in doubts]))
    j = int(np.argmin(doubts[k]))
    constant = float(measurements[k].error[j] / term(measurements[k])[j])
    doubt = doubts[k][j] * (1 + abs(constant))
    tests = sum(np.count_nonzero(each < abs(constant)) for each in doubts)
    if tests < 2 or not doubt < abs(constant) / 4:
        return None
    fits = explains(
        measurements, lambda f: constant * term(f), lambda f: _blur(f, term, doubt, constant)
    )
    return constant if fits else None


def _blur(measurement: Measurement, term: Term, doubt: float, constant: float) -> np.ndarray:
    return doubt * np.abs(term(measurement)) + min(abs(constant), 1 / SHARP) * measurement.doubt


def in_wrong_blocks(measurements: list[Measurement]) -> Term:
    """1 for the entries of each argument that is wrong anywhere, and 0 for the others."""
    wrong = {name for measurement in measurements for name in measurement.wrong_by()}

    def mask(measurement: Measurement) -> np.ndarray:
        return measurement.entries.spread([float(x in wrong) for x in measurement.entries.names])

    return mask


def _usual_factors(measurements: list[Measurement]) -> Iterator[tuple[Callable, Diagnosis]]:
    yield lambda f: 0, Mistake.MISSING.told()
    yield lambda f: -1, Mistake.SIGN.told()
    yield lambda f: 2, Mistake.TWO.told(times="twice")
    yield lambda f: 0.5, Mistake.TWO.told(times="half")
    for count, n in _counts(measurements):
        yield count, Mistake.SUM_FOR_MEAN.told(n=n)
        yield lambda f, count=count: 1 / count(f), Mistake.MEAN_FOR_SUM.told(n=n)
        yield lambda f, count=count: count(f) / (count(f) - 1), Mistake.ONE_FEWER.told(n=n)
        twice = "2n" if n == "n" else 2 * int(n)
        yield lambda f, count=count: 2 * count(f), Mistake.SUM_FOR_MEAN.told(n=twice)
        yield lambda f, count=count: 0.5 / count(f), Mistake.MEAN_FOR_SUM.told(n=twice)


def _counts(
    measurements: list[Measurement],
) -> Iterator[tuple[Callable[[Measurement], np.float64], str]]:
    """Each number that a mean may be over, and what to call it: n, if it differs between points."""
    counts = {measurement: measurement.counts for measurement in measurements}
    for k in range(min(map(len, counts.values()))):
        values = {each[k] for each in counts.values()}
        yield lambda f, k=k: np.float64(counts[f][k]), "n" if len(values) > 1 else str(*values)  # type: ignore[misc]


def factor(measurements: list[Measurement]) -> Diagnosis | None:
    """The diagnosis, if each wrong array is the true one times one number."""
    mask = in_wrong_blocks(measurements)

    def true(measurement: Measurement) -> np.ndarray:
        return measurement.true * mask(measurement)

    for times, diagnosis in _usual_factors(measurements):
        defined = [measurement for measurement in measurements if np.isfinite(times(measurement))]
        if explains(
            defined,
            lambda f, times=times: (times(f) - 1) * true(f),  # type: ignore[misc]
            lambda f, times=times: max(abs(times(f)) - 1, 0) * f.doubt,  # type: ignore[misc]
        ):
            return diagnosis
    if (excess := fitted(measurements, true)) is None:
        return None
    near_one = f"(1 {'+-'[excess < 0]} {number(abs(excess))})"
    return Mistake.FACTOR.told(factor=near_one if abs(excess) < 1e-3 else f"{1 + excess:.6g}")


def penalty(measurements: list[Measurement]) -> Diagnosis | None:
    """An extra λw, perhaps over n, and perhaps only in some entries."""
    if not any(measurement.received[measurement.wrong].any() for measurement in measurements):
        return None  # those entries are simply missing
    masks: list[Term] = [
        lambda f: np.ones(len(f.at)),
        lambda f: np.arange(len(f.at)) > 0,
        lambda f: np.arange(len(f.at))[::-1] > 0,
    ]
    if len({len(measurement.at) for measurement in measurements}) == 1:
        masks.append(lambda _: np.any([measurement.wrong for measurement in measurements], axis=0))
    overs = [(count, f"/{n}") for count, n in _counts(measurements) if n == "n"]
    for mask in masks:
        for count, over in [(lambda f: 1, ""), *overs]:
            strength = fitted(measurements, lambda f, m=mask, c=count: f.at * m(f) / c(f))  # type: ignore[misc]
            if strength is not None:
                return Mistake.PENALTY.told(strength=number(strength, 4) + over)
    return None


def transposed(measurements: list[Measurement]) -> Diagnosis | None:
    mask = in_wrong_blocks(measurements)

    def error(measurement: Measurement) -> np.ndarray:
        pairs = zip(measurement.entries.blocks, measurement.entries.shapes, strict=True)
        turned = [measurement.true[block].reshape(shape).T.ravel() for block, shape in pairs]
        return (np.concatenate(turned) - measurement.true) * mask(measurement)

    by_entry = not any(f.entries.are_directions or any(f.entries.complex) for f in measurements)
    return Mistake.TRANSPOSED.told() if by_entry and explains(measurements, error) else None


def conjugate_signs(measurement: Measurement) -> np.ndarray:
    """−1 for each imaginary part, and 1 for every other entry."""
    signs = np.ones(measurement.entries.size)
    for block, is_complex in zip(
        measurement.entries.blocks, measurement.entries.complex, strict=True
    ):
        signs[block][1::2] = -1 if is_complex else 1
    return signs


def conjugated(measurements: list[Measurement]) -> Diagnosis | None:
    mask = in_wrong_blocks(measurements)
    if explains(measurements, lambda f: (conjugate_signs(f) - 1) * f.true * mask(f)):
        return Mistake.CONJUGATE.told(sign="It is the conjugate of the right one.")
    return None


def one_entry(measurements: list[Measurement]) -> Diagnosis | None:
    """The same entry at every point. Where the number of entries varies, it may be the last."""
    several = [f for f in measurements if len(f.true) > 1 and not f.entries.are_directions]
    failed = [measurement for measurement in several if measurement.wrong.any()]
    if not failed or not all(np.isfinite(measurement.error).all() for measurement in several):
        return None
    for j in (0, -1, int(np.argmax(failed[0].wrong))):
        if all(np.flatnonzero(f.wrong).tolist() == [j % len(f.true)] for f in failed):
            entry = f"The entry for {failed[0].entries.label(j % len(failed[0].true))}"
            if len({len(measurement.true) for measurement in failed}) > 1:
                entry = {0: "The first entry", -1: "The last entry"}.get(j, entry)
            if all(measurement.received[j] == 0 for measurement in failed):
                return Mistake.ENTRY_MISSING.told(entry=entry, how="0")
            return Mistake.ENTRY_WRONG.told(entry=entry, hint="")
    return None
