"""The benchmark's sentences and tables."""

import math

from markupsafe import Markup

from study.report.markdown import code, escape, table
from study.report.words import count, duration, listed, megabytes, number, shape, span, times
from study.results.cost import (
    Cost,
    Kind,
    Layout,
    PortBaseline,
    PortTiming,
    Race,
    Standing,
    Timed,
    Timing,
    Way,
)

STORED = {Layout.ROWS: "row by row, as NumPy does by default", Layout.COLUMNS: "column by column"}
PLAIN_JAX = ("jit(grad)", "grad")
CLEARLY = 1.1  # a smaller ratio of two times may be noise
FEW_SHAPES = 3  # can be named in a sentence, or stand side by side on a phone or a printed page


def at_what_cost(cost: Cost | None) -> str:
    if cost is None or not cost.standings:
        return "Not measured in this run."
    largest = by_size(cost.standings)[-1]
    rows, columns = largest.shape
    plain = [each for each in largest.best_of_each if each.kind not in (Kind.FLOOR, Kind.TUNED)]
    prices = listed(f"{duration(each.seconds)} ({each.implementation})" for each in plain)
    text = f"On {count(rows, 'row')} of {count(columns, 'number')}, one gradient takes {prices}."
    for each in largest.best_of_each:
        if each.kind is Kind.TUNED:
            text += f" Tuned for speed, the hand formula takes {duration(each.seconds)}."
    return text + (" A µs is a millionth of a second." if "µs" in text else "")


def which_framework(cost: Cost) -> str:
    """A sentence for each layout, where the answer turns on it."""
    outcomes = {
        stored: _outcomes(contests, _frameworks(cost))
        for layout, stored in STORED.items()
        if (contests := [each for each in in_layout(cost, layout) if each.lead])
    }
    if not outcomes:
        return "Fewer than two frameworks could be timed."
    if len(outcomes) > 1 and len(alike := set(outcomes.values())) == 1:
        outcomes = {"by rows or by columns": alike.pop()}
    sentences = ["Each is written in its quickest way."]
    sentences += [f"With the table stored {stored}, {said}." for stored, said in outcomes.items()]
    if not cost.full:
        sentences.append("This leaves out torch.compile, which is slow to start.")
    return " ".join(sentences)


def plain_spellings(cost: Cost) -> str:
    """Where JAX's plain ways lose to PyTorch's quickest, though JAX's own quickest may win."""
    rivals = {
        each.shape: best.seconds
        for each in in_layout(cost, Layout.ROWS)
        for best in each.best_of_each
        if best.implementation == "PyTorch"
    }
    clauses: list[str] = []
    for spelling in PLAIN_JAX:
        ratios = [
            t.call.median / rivals[t.shape]
            for t in cost.timings
            if (t.label, t.layout) == (f"JAX {spelling}", Layout.ROWS)
            and t.shape in rivals
            and t.call
        ]
        slower = [ratio for ratio in ratios if ratio > CLEARLY]
        by = f" ({span(slower, '{:.1f}')} times as slow)" if slower else ""
        if ratios:
            loses = "" if clauses else " loses to PyTorch's quickest"
            clauses.append(f"{spelling}{loses} at {len(slower)} of {len(ratios)} sizes{by}")
    if not clauses:
        return ""
    return f"A plainer way can reverse that: row by row, JAX's plain {', and '.join(clauses)}."


def checker(cost: Cost) -> str:
    gains = span((each.gradcheck / each.proof for each in cost.checks), "{:.1f}")
    weights = span((each.weights for each in cost.checks), "{:,}")
    return f"On networks of {weights} weights, a proof is {gains} times as fast as gradcheck."


def exact_fit(cost: Cost) -> str:
    gains = span((each.scikit_learn.median / each.exact.median for each in cost.fits), "{:.2g}")
    return f"On {count(len(cost.fits), 'table')}, it is {gains} times as fast as scikit-learn's."


def port(cost: Cost) -> str:
    slowest = max(cost.ports, key=lambda each: each.seconds)
    text = f"For a transformer of {slowest.weights:,} weights, {duration(slowest.seconds)}"
    for each in cost.port_baselines:
        if each.with_slip == slowest.with_slip:
            text += f", against {duration(each.seconds)} to run both and call allclose"
    return f"{text}."


def _outcomes(contests: list[Standing], names: list[str]) -> str:
    """The first clause is spelled out, and the others lean on it."""
    parts: list[str] = []

    def where(some: list[Standing]) -> str:
        if len(contests) <= FEW_SHAPES:
            return f"at {listed(shape(each.shape) for each in some)}"
        return f"at {len(some)}" + ("" if parts else f" of the {len(contests)} sizes")

    for name in names:
        if won := [each for each in contests if each.leading_framework == name]:
            leads = span((each.lead or 1 for each in won), "{:.1f}")
            rivals = listed(other for other in names if other != name)
            beats = "wins" if parts else f"beats {rivals}"
            parts.append(f"{name} {beats} {where(won)} ({leads} times as fast)")
    if ties := [each for each in contests if each.leading_framework is None]:
        parts.append(f"{'they' if parts else listed(names)} tie {where(ties)}")
    return ", and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def by_hand(cost: Cost) -> str:
    gains = [each.tuned_beats_autodiff for each in cost.standings if each.tuned_beats_autodiff]
    if not gains:
        return "The tuned gradient could not be timed."
    return (
        "The hand formula can be tuned to read the table only once, which we call “Fused”. It is "
        f"then typically {cost.tuned_beats_autodiff:.1f} times as fast as the quicker library "
        f"({span(gains, '{:.1f}')} times, depending on the size), each with the table stored as "
        "suits it."
    )


def growth(by_width: list[Timing]) -> str:
    """The first sentence is spelled out, and the second leans on it."""
    sentences: list[str] = []
    for label in dict.fromkeys(timing.label for timing in by_width):
        rows = [timing for timing in by_width if timing.label == label and timing.multiple_of_loss]
        if len(rows) > 1:
            mode = "forward" if rows[0].kind is Kind.FORWARD else "reverse"
            narrow, wide = (number(end.multiple_of_loss, 2) for end in (rows[0], rows[-1]))
            few, many = (f"{end.shape[1]:,}" for end in (rows[0], rows[-1]))
            sentences.append(
                f"In {mode} mode it is {narrow} times with {few}, and {wide} times with {many}."
                if sentences
                else f"In {rows[0].implementation}'s {mode} mode, a gradient takes {narrow} times "
                f"as long as the loss alone with {few} columns, and {wide} times with {many}."
            )
    return " ".join(sentences) or "The two modes could not be timed."


def partly_checked(cost: Cost) -> str:
    rows = [t for t in cost.timings if t.rows_checked and t.rows_checked < t.shape[0]]
    if not rows:
        return "That check uses every row of the timed data."
    return (
        f"At {listed(shape(t.shape) for t in rows)} the exact gradient takes too long, so the "
        "check is on a table of that shape and layout in which only "
        f"{rows[0].rows_checked} rows are not zero."
    )


def by_size(standings: list[Standing]) -> list[Standing]:
    return sorted(standings, key=lambda each: (math.prod(each.shape), each.shape))


def _cell(size: tuple[int, int]) -> str:
    """A shape that may wrap after its ×, since a narrow table would else break a number."""
    return shape(size).replace("×\N{NO-BREAK SPACE}", "× ")


def in_layout(cost: Cost, layout: Layout) -> list[Standing]:
    return by_size([each for each in cost.standings_by_layout if each.layout is layout])


def _frameworks(cost: Cost) -> list[str]:
    return list(dict.fromkeys(way.implementation for way in cost.ways if way.autodiff))


def frameworks(cost: Cost, layout: Layout) -> Markup:
    """Their times side by side."""
    names, rows = _frameworks(cost), []
    for each in in_layout(cost, layout):
        seconds = {best.implementation: best.seconds for best in each.best_of_each}
        quicker = "tie" if each.lead else "–"
        if each.lead and each.leading_framework:
            quicker = f"{each.leading_framework}, {times(each.lead)}"
        rows.append([_cell(each.shape), *(duration(seconds.get(name)) for name in names), quicker])
    return table(["rows × columns", *names, "quicker"], rows)


def winners(cost: Cost, layout: Layout) -> Markup:
    """The variants that took the times in `frameworks`."""
    names, rows = _frameworks(cost), []
    for each in in_layout(cost, layout):
        labels = {best.implementation: best.label for best in each.best_of_each}
        rows.append([_cell(each.shape), *(labels.get(n, "–").removeprefix(n) for n in names)])
    return table([layout, *names], rows)


def quickest_ways(cost: Cost) -> list[Way]:
    """Those that are their implementation's quickest, at some shape in some layout."""
    labels = {best.label for each in cost.standings_by_layout for best in each.best_of_each}
    return [way for way in cost.ways if way.label in labels]


def variants(cost: Cost, size: tuple[int, int], ways: list[Way]) -> Markup:
    """A column for each layout, and a row for each way, the quickest first."""
    shown = {way.label for way in ways}
    timed = [t for t in cost.timings if t.shape == size and t.label in shown]
    timed = [t for t in timed if t.status is not Timed.SKIPPED]
    timed.sort(key=lambda t: (t.kind is Kind.PREPARED, t.call.median if t.call else math.inf))
    found, rows = {(t.label, t.layout): t for t in timed}, []
    for label in dict.fromkeys(t.label for t in timed):
        by_rows, by_columns = (found.get((label, layout)) for layout in Layout)
        first = by_rows or found[label, Layout.COLUMNS]
        name = label if by_rows else f"{label} (all {Layout.COLUMNS})"
        start = duration(first.first_call), megabytes(first.peak_bytes)
        rows.append([name, _time(by_rows), _time(by_columns), *start])
    return table(["", *Layout, f"first call, {Layout.ROWS}", f"extra memory, {Layout.ROWS}"], rows)


def _time(timing: Timing | None) -> str:
    if timing is None:
        return "–"
    return duration(timing.call.median) if timing.call else timing.status


def tuned(cost: Cost) -> Markup:
    gain = {(s.shape, s.layout): times(s.tuned_beats_autodiff) for s in cost.standings_by_layout}
    means, rows = cost.tuned_beats_autodiff_by_layout, []
    for each in by_size(cost.standings):
        same = [gain[each.shape, layout] for layout in means]
        rows.append([_cell(each.shape), *same, times(each.tuned_beats_autodiff)])
    rows.append(["geometric mean", *map(times, (*means.values(), cost.tuned_beats_autodiff))])
    return table(["rows × columns", *means, "each in its quicker layout"], rows)


def reads(cost: Cost) -> Markup:
    found = {(s.shape, s.layout): times(s.tuned_in_reads) for s in cost.standings_by_layout}
    rows = [
        [_cell(each.shape), *(found[each.shape, layout] for layout in Layout)]
        for each in by_size(cost.standings)
    ]
    return table(["rows × columns", *Layout], rows)


def lines_of_code(ways: list[Way]) -> Markup:
    return Markup("\n\n").join(
        Markup(f"**{escape(way.label)}.** {escape(way.note)}\n\n{code(way.code, 'python')}")
        for way in ways
        if way.kind is not Kind.FLOOR
    )


def break_even(cost: Cost) -> Markup:
    """In as many tables as it takes, each of a few shapes."""
    calls = {
        (row.label, row.shape): "tie" if row.tie else number(row.calls) if row.calls else "never"
        for row in cost.break_even
    }
    rivals = {row.label: row.against for row in cost.break_even}
    shapes, tables = [each.shape for each in by_size(cost.standings)], []
    for start in range(0, len(shapes), FEW_SHAPES):
        few = shapes[start : start + FEW_SHAPES]
        rows = [
            [f"{label}, against {rival}", *(calls.get((label, size), "–") for size in few)]
            for label, rival in rivals.items()
        ]
        tables.append(table(["calls to catch up", *map(_cell, few)], rows))
    return Markup("\n\n").join(tables)


def race(run: Race) -> Markup:
    methods = {Kind.DIRECT: "no descent", Kind.PREPARED: "descent, Gram form"}
    rows = [
        [
            f.label,
            methods.get(f.kind, "descent on X"),
            f.reason or duration(f.seconds),
            number(f.digits),
        ]
        for f in sorted(run.finishes, key=lambda finish: finish.seconds or math.inf)
    ]
    return table(["", "method", "time", "correct digits"], rows)


def checks(cost: Cost) -> Markup:
    rows = [
        [
            each.model,
            f"{each.weights:,}",
            *map(duration, (each.proof, each.gradcheck)),
            times(each.gradcheck / each.proof),
            duration(each.fast_mode),
        ]
        for each in cost.checks
    ]
    return table(["model", "weights", "our proof", "gradcheck", "speed-up", "its fast_mode"], rows)


def large_checks(cost: Cost) -> Markup:
    rows = [
        [
            each.model,
            f"{each.weights:,}",
            duration(each.check),
            number(each.check / each.gradient, 2),
            number(each.peak_bytes and each.peak_bytes / each.weights, 2),
        ]
        for each in cost.large_checks
    ]
    return table(["model", "weights", "time to check", "as many gradients", "bytes a weight"], rows)


def ports(cost: Cost) -> Markup:
    def row(each: PortTiming | PortBaseline, method: str, says: str) -> list[str]:
        which = "with the other GELU" if each.with_slip else "right"
        memory = number(each.peak_bytes and each.peak_bytes / 1e9, 2)
        return [which, method, says, duration(each.seconds), memory]

    rows = []
    for each in cost.ports:
        says = "different, and at which line" if each.with_slip else "the same, with gradients"
        rows.append(row(each, "assert_same", says))
        for plain in (p for p in cost.port_baselines if p.with_slip == each.with_slip):
            says = (
                f"{'close' if plain.is_close else 'not close'}, at a gap of {number(plain.gap, 1)}"
            )
            rows.append(row(plain, "allclose", says))
    return table(["port", "compared by", "which says", "time", "memory, GB"], rows)


def solver_checks(cost: Cost) -> Markup:
    rows = [[s.solver, duration(s.first_call), duration(s.check)] for s in cost.solver_checks]
    return table(["solver", "its own first call", "time to check"], rows)


def fits(cost: Cost) -> Markup:
    rows = []
    for fit in sorted(cost.fits, key=lambda fit: (fit.data, math.prod(fit.shape))):
        ours, theirs = fit.exact.median, fit.scikit_learn.median
        cells = [duration(ours), duration(theirs), times(theirs / ours)]
        rows.append([_cell(fit.shape), fit.data.value, *cells])
    return table(["rows × columns", "data", "exact fit", "scikit-learn", "speed-up"], rows)
