"""The timings of one shape, compared."""

import math
import statistics

from study.results.cost import Best, BreakEven, Kind, Layout, Seconds, Standing, Timing

TIE = 0.05  # medians this close are a tie even if the spreads are narrow
CLEAR = 1.5  # and medians this far apart are none, even if a few slow calls widen a spread
AUTODIFF = (Kind.AUTODIFF, Kind.FORWARD)


def median(timing: Timing) -> float:
    return timing.call.median if timing.call else math.inf


def too_close_to_call(a: Seconds, b: Seconds) -> bool:
    quick, slow = sorted((a, b), key=lambda call: call.median)
    ratio = slow.median / quick.median
    return ratio <= 1 + TIE or (slow.low <= quick.high and ratio <= CLEAR)


def tied(a: Timing, b: Timing) -> bool:
    return bool(a.call and b.call and too_close_to_call(a.call, b.call))


def quickest(calls: dict[str, Seconds]) -> list[str]:
    """The name with the least time, and those that tie with it."""
    ranked = sorted(calls, key=lambda name: calls[name].median)
    return [name for name in ranked if too_close_to_call(calls[ranked[0]], calls[name])]


def standing(rows: list[Timing], layout: Layout | None = None) -> Standing:
    """Among the ways that read X on every call. With no `layout`, each is in its best."""
    shape = rows[0].shape
    rows = [row for row in rows if row.kind is not Kind.PREPARED and layout in (None, row.layout)]
    best: dict[str, Timing] = {}
    for row in sorted(rows, key=median):
        best.setdefault(row.implementation, row)

    def leaders(*kinds: Kind) -> list[Timing]:
        ranked = [row for row in best.values() if row.kind in kinds]
        return [row for row in ranked if tied(ranked[0], row)]

    def ratio(top: list[Timing], bottom: list[Timing]) -> float | None:
        return median(top[0]) / median(bottom[0]) if top and bottom else None

    tuned, autodiff = leaders(Kind.TUNED), leaders(*AUTODIFF)
    frameworks = [row for row in best.values() if row.kind in AUTODIFF]
    return Standing(
        shape=shape,
        layout=layout,
        best_of_each=[Best(name, t.label, t.kind, t.layout, median(t)) for name, t in best.items()],
        fastest=[row.label for row in leaders(*AUTODIFF, Kind.HAND, Kind.TUNED, Kind.USER)],
        fastest_autodiff=[row.label for row in autodiff],
        leading_framework=autodiff[0].implementation if len(autodiff) == 1 else None,
        lead=ratio(frameworks[1:], frameworks),
        tuned_beats_autodiff=ratio(autodiff, tuned),
        tuned_beats_plain=ratio(leaders(Kind.HAND), tuned),
        tuned_in_reads=ratio(tuned, leaders(Kind.FLOOR)),
    )


def mean_gain(standings: list[Standing], layout: Layout | None) -> float | None:
    gains = [s.tuned_beats_autodiff for s in standings if s.layout is layout]
    return statistics.geometric_mean(filter(None, gains)) if any(gains) else None


def break_even(rows: list[Timing]) -> list[BreakEven]:
    """After how many calls each variant has made up for its first, against the plain way."""
    found, rows = [], [row for row in rows if row.layout is Layout.ROWS]
    for row in rows:
        plain = next(other for other in rows if other.implementation == row.implementation)
        if plain.kind in (Kind.TUNED, Kind.PREPARED):
            plain = next((other for other in rows if other.kind is Kind.HAND), row)
        if plain is row or row.kind is Kind.FORWARD:
            continue
        saving, tie = median(plain) - median(row), tied(plain, row)
        debt = (row.first_call or 0) - (plain.first_call or 0)
        calls = None if tie or saving <= 0 else 1 + max(0, math.ceil(debt / saving))
        found.append(BreakEven(row.label, plain.label, row.shape, calls, tie))
    return found


def quickest_over(rows: list[Timing], calls: int) -> list[Timing]:
    """Each implementation's way with the least total time, on X and on the Gram form."""
    best: dict[tuple[str, bool], Timing] = {}
    for row in sorted(rows, key=lambda row: (row.first_call or 0) + (calls - 1) * median(row)):
        if row.call and row.kind is not Kind.FLOOR:
            best.setdefault((row.implementation, row.kind is Kind.PREPARED), row)
    return list(best.values())
