"""The timings of one shape, compared."""

import math

from study.results import BreakEven, Kind, Standing, Timing

TIE = 0.05  # medians this close are a tie even if the spreads are narrow


def _median(timing: Timing) -> float:
    return timing.call.median if timing.call else math.inf


def tied(a: Timing, b: Timing) -> bool:
    quick, slow = sorted(filter(None, (a.call, b.call)), key=lambda call: call.median)
    return slow.low <= quick.high or slow.median <= (1 + TIE) * quick.median


def standing(rows: list[Timing]) -> Standing:
    """Among the ways that take X afresh on every call."""

    def leaders(*kinds: Kind) -> list[Timing]:
        ranked = sorted((row for row in rows if row.kind in kinds), key=_median)
        return [row for row in ranked if tied(ranked[0], row)]

    def ratio(top: list[Timing], bottom: list[Timing]) -> float | None:
        return _median(top[0]) / _median(bottom[0]) if top and bottom else None

    tuned, autodiff = leaders(Kind.TUNED), leaders(Kind.AUTODIFF, Kind.FORWARD)
    best: dict[str, str] = {}
    for row in sorted(rows, key=_median):
        best.setdefault(row.implementation, row.label)
    return Standing(
        shape=rows[0].shape,
        fastest=[row.label for row in leaders(*set(Kind) - {Kind.PREPARED, Kind.FLOOR})],
        fastest_autodiff=[row.label for row in autodiff],
        best_of_each=list(best.values()),
        tuned_beats_autodiff=ratio(autodiff, tuned),
        tuned_beats_plain=ratio(leaders(Kind.HAND), tuned),
        tuned_in_reads=ratio(tuned, leaders(Kind.FLOOR)),
    )


def break_even(rows: list[Timing]) -> list[BreakEven]:
    """After how many calls each variant has made up for its first, against the plain way."""
    found = []
    for row in rows:
        if row.kind in (Kind.TUNED, Kind.PREPARED):
            plain = next((other for other in rows if other.kind is Kind.HAND), row)
        else:
            plain = next(other for other in rows if other.implementation == row.implementation)
        if plain is row or row.kind is Kind.FORWARD:
            continue
        saving, tie = _median(plain) - _median(row), tied(plain, row)
        debt = (row.first_call or 0) - (plain.first_call or 0)
        calls = None if tie or saving <= 0 else 1 + max(0, math.ceil(debt / saving))
        found.append(BreakEven(row.label, plain.label, row.shape, calls, tie))
    return found
