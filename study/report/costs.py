"""The benchmark's sentences and tables."""

import math
from collections import Counter

from markupsafe import Markup

from study.report.markdown import code, escape, table
from study.report.words import duration, listed, megabytes, number, shape, span, times
from study.results.cost import Cost, Kind, Race, Standing, Timed, Timing


def at_what_cost(cost: Cost | None) -> str:
    if cost is None or not cost.standings:
        return "Not measured in this run."
    largest = by_size(cost.standings)[-1]
    best = [each for each in largest.best_of_each if each.kind is not Kind.FLOOR]
    prices = [f"{duration(each.seconds)} ({each.implementation})" for each in best]
    tuned = listed(each.implementation for each in best if each.kind is Kind.TUNED)
    gloss = f" {tuned} is the hand formula again, tuned for speed." if tuned else ""
    return f"On a table of {shape(largest.shape)}, one gradient takes {listed(prices)}.{gloss}"


def which_framework(cost: Cost) -> str:
    contests = [each for each in cost.standings if each.lead]
    if not contests:
        return "Fewer than two frameworks could be timed."
    wins, parts = Counter(each.leading_framework for each in contests), []
    for name, count in wins.most_common():
        if name:
            leads = [each.lead or 1 for each in contests if each.leading_framework == name]
            parts.append(f"{name} is quicker on {count}, by {span(leads, '{:.1f}×')}")
    if wins[None]:
        parts.append(f"they tie on {wins[None]}")
    caveat = "" if cost.full else " That is without torch.compile, which is slow to start."
    return f"Of {len(contests)} table shapes, with each at its best, {'; '.join(parts)}.{caveat}"


def by_hand(cost: Cost) -> str:
    gains = [each.tuned_beats_autodiff for each in cost.standings if each.tuned_beats_autodiff]
    if not gains:
        return "The tuned gradient could not be timed."
    return (
        f"Derived on paper and tuned to read X once (“fused”), the gradient is "
        f"{times(cost.tuned_beats_autodiff)} as fast as the best autodiff timed here, in geometric "
        f"mean ({span(gains, '{:.1f}×')}), with each side in its best memory layout."
    )


def growth(by_width: list[Timing]) -> str:
    parts = []
    for label in dict.fromkeys(timing.label for timing in by_width):
        rows = [timing for timing in by_width if timing.label == label and timing.multiple_of_loss]
        if len(rows) > 1:
            mode = "forward" if rows[0].kind is Kind.FORWARD else "reverse"
            ends = [f"{times(t.multiple_of_loss)} with {t.shape[1]:,} columns" for t in rows]
            parts.append(f"{mode} mode costs {ends[0]} and {ends[-1]}")
    if not parts:
        return "The two modes could not be timed."
    return f"As a multiple of the loss's time, {'; '.join(parts)}."


def partly_checked(cost: Cost) -> str:
    rows = [t for t in cost.timings if t.rows_checked and t.rows_checked < t.shape[0]]
    if not rows:
        return "At every shape, that check is on all rows of the timed data."
    return (
        f"At {listed(shape(t.shape) for t in rows)} the exact gradient is too dear, so the check "
        f"is on a table of that shape and layout with only {rows[0].rows_checked} rows not zero."
    )


def by_size(standings: list[Standing]) -> list[Standing]:
    return sorted(standings, key=lambda each: (math.prod(each.shape), each.shape))


def _cell(size: tuple[int, int]) -> str:
    """A shape that may wrap after its ×, since a narrow table would else break a number."""
    return shape(size).replace("×\N{NO-BREAK SPACE}", "× ")


def frameworks(cost: Cost) -> Markup:
    """Their times side by side, and beneath that the variants that took them."""
    names = list(dict.fromkeys(way.implementation for way in cost.ways if way.autodiff))
    timed, winners = [], []
    for each in by_size(cost.standings):
        found = {best.implementation: best for best in each.best_of_each}
        seconds = [duration(found[name].seconds) if name in found else "–" for name in names]
        quicker = "tie" if each.lead else "–"
        if each.lead and each.leading_framework:
            quicker = f"{each.leading_framework}, {times(each.lead)}"
        timed.append([_cell(each.shape), *seconds, quicker])
        ways = {n: f"{b.label.removeprefix(n).strip()}, {b.layout}" for n, b in found.items()}
        winners.append([_cell(each.shape), *(ways.get(name, "–") for name in names)])
    header = ["rows × columns", *names]
    return Markup("\n\n").join([table([*header, "quicker"], timed), table(header, winners)])


def variants(cost: Cost, size: tuple[int, int]) -> Markup:
    """A column for each layout, and a row for each way, the quickest first."""
    timed = [t for t in cost.timings if t.shape == size and t.status is not Timed.SKIPPED]
    timed.sort(key=lambda t: (t.kind is Kind.PREPARED, t.call.median if t.call else math.inf))
    cells = {(t.label, t.layout): duration(t.call.median) if t.call else t.status for t in timed}
    layouts, rows = list(cost.tuned_beats_autodiff_by_layout), dict[str, list[str]]()
    for t in timed:
        calls = [cells.get((t.label, layout), "–") for layout in layouts]
        others = duration(t.first_call), megabytes(t.peak_bytes)
        rows.setdefault(t.label, [t.label, *calls, *others])
    return table(["", *layouts, "first call", "extra memory"], rows.values())


def tuned(cost: Cost) -> Markup:
    gain = {(s.shape, s.layout): times(s.tuned_beats_autodiff) for s in cost.standings_by_layout}
    reads = {(s.shape, s.layout): number(s.tuned_in_reads) for s in cost.standings_by_layout}
    means, rows = cost.tuned_beats_autodiff_by_layout, []
    for each in by_size(cost.standings):
        same = [gain[each.shape, layout] for layout in means]
        floor = " / ".join(reads[each.shape, layout] for layout in means)
        rows.append([_cell(each.shape), times(each.tuned_beats_autodiff), *same, floor])
    rows.append(["geometric mean", *map(times, (cost.tuned_beats_autodiff, *means.values())), "–"])
    layouts = [f"both {layout}" for layout in means]
    return table(["rows × columns", "each at its best", *layouts, "reads of X, in those two"], rows)


def lines_of_code(cost: Cost) -> Markup:
    ways = [way for way in cost.ways if way.kind is not Kind.FLOOR]
    return Markup("\n\n").join(
        Markup(f"**{escape(way.label)}.** {escape(way.note)}\n\n{code(way.code, 'python')}")
        for way in ways
    )


def break_even(cost: Cost) -> Markup:
    calls = {
        (row.label, row.shape): "tie" if row.tie else number(row.calls) if row.calls else "never"
        for row in cost.break_even
    }
    shapes = [each.shape for each in by_size(cost.standings)]
    rows = [
        [label, against, *(calls.get((label, size), "–") for size in shapes)]
        for label, against in {row.label: row.against for row in cost.break_even}.items()
    ]
    return table(["", "against", *map(shape, shapes)], rows)


def race(run: Race) -> Markup:
    methods = {Kind.DIRECT: "direct", Kind.PREPARED: "descent, Gram form"}
    rows = [
        [
            f.label,
            methods.get(f.kind, "descent on X"),
            f.reason or duration(f.seconds),
            number(f.digits),
        ]
        for f in sorted(run.finishes, key=lambda finish: finish.seconds or math.inf)
    ]
    return table(["", "by", "time", "digits"], rows)


def checks(cost: Cost) -> Markup:
    rows = [
        [
            f"{each.weights:,}",
            *map(duration, (each.proof, each.gradcheck)),
            times(each.gradcheck / each.proof),
            duration(each.fast_mode),
        ]
        for each in cost.checks
    ]
    return table(["weights", "our proof", "gradcheck", "speed-up", "its fast_mode"], rows)


def fits(cost: Cost) -> Markup:
    rows = []
    for fit in sorted(cost.fits, key=lambda fit: math.prod(fit.shape)):
        ours, theirs = fit.exact.median, fit.scikit_learn.median
        rows.append([_cell(fit.shape), duration(ours), duration(theirs), times(theirs / ours)])
    return table(["rows × columns", "exact fit", "scikit-learn", "speed-up"], rows)
