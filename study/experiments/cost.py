"""What does each way cost, and which should one use?"""

import math
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from tempfile import TemporaryDirectory

from study import machine, methods
from study.bench import schedule, stopwatch
from study.bench.contestant import Contestant, environment
from study.bench.plans import TUNED, Plan
from study.checker.userfile import UserFile
from study.child import Child
from study.results import BreakEven, Cost, Seconds, Standing, Timing

TIE = 0.05  # medians this close are a tie even if the spreads are narrow


def measure(
    plan: Plan, device: str, users_file: UserFile | None, progress: Callable[[str], None]
) -> Cost:
    sources: list[str | UserFile] = [f"implementations.{name}" for name in methods.STUDIED]
    sources += [*TUNED[device], *filter(None, [users_file])]
    stopwatch.settle()
    with ExitStack() as children:
        settings = environment(machine.threads(), children.enter_context(TemporaryDirectory()))

        def new_child(holds: Callable) -> Child:
            return children.enter_context(Child(holds, settings))

        progress("Timing imports")
        contestants = [Contestant(source, device, new_child) for source in sources]
        entries = [
            (c, v)
            for c in contestants
            for v in c.variants
            if plan.slow_starters or "slow to start" not in v.traits
        ]
        if device != "cpu":  # NumPy has no place in a race on a GPU
            entries = [(c, v) for c, v in entries if v.kind != "hand"]
        timings = []
        for shape in plan.shapes:
            progress(f"Timing {shape[0]:,} × {shape[1]:,}")
            timings += schedule.time_shape(entries, shape, plan)
        modes = _forward_and_reverse(entries)
        by_width = [row for shape in plan.widths for row in schedule.time_shape(modes, shape, plan)]
        races = []
        for shape in plan.races:
            progress(f"Racing to the closed form at {shape[0]:,} × {shape[1]:,}")
            runners = _fastest_of_each([t for t in timings if t.shape == shape])
            races.append(
                schedule.race([(c, v) for c, v in entries if v.label in runners], shape, new_child)
            )
        fits = []
        for shape in plan.fits:
            progress(f"Timing fit at {shape[0]:,} × {shape[1]:,}")
            with new_child(schedule.SOLVERS) as child:
                fits.append(child.ask("fit", shape, plan.rounds))
    by_shape = [[t for t in timings if t.shape == shape and t.call] for shape in plan.shapes]
    standings = [standing(rows) for rows in by_shape if rows]
    gains = [each.tuned_beats_autodiff for each in standings if each.tuned_beats_autodiff]
    timed = {
        variant.implementation: c.import_seconds
        for c, variant in entries
        if variant.kind != "floor"
    }
    return Cost(
        import_seconds={name: seconds for name, seconds in timed.items() if seconds is not None},
        timings=timings,
        standings=standings,
        tuned_beats_autodiff=statistics.geometric_mean(gains) if gains else None,
        by_width=by_width,
        break_even=[row for rows in by_shape for row in break_even(rows)],
        races=races,
        fits=fits,
    )


def failures(cost: Cost) -> list[str]:
    wrong = {t.label: t for t in reversed(cost.timings + cost.by_width) if t.status == "wrong"}
    return [
        f"{t.label} fails its check at {t.shape[0]:,} × {t.shape[1]:,}, "
        f"so it has no time there: {t.reason}."
        for t in wrong.values()
    ]


def _call(timing: Timing) -> Seconds:
    assert timing.call is not None
    return timing.call


def _median(timing: Timing) -> float:
    return _call(timing).median


def tied(a: Timing, b: Timing) -> bool:
    quick, slow = sorted((_call(a), _call(b)), key=lambda call: call.median)
    return slow.low <= quick.high or slow.median <= (1 + TIE) * quick.median


def standing(rows: list[Timing]) -> Standing:
    """Among the ways that take X afresh on every call."""

    def leaders(*kinds: str) -> list[Timing]:
        ranked = sorted((row for row in rows if row.kind in kinds), key=_median)
        return [row for row in ranked if tied(ranked[0], row)]

    def ratio(top: list[Timing], bottom: list[Timing]) -> float | None:
        return _median(top[0]) / _median(bottom[0]) if top and bottom else None

    tuned, autodiff = leaders("tuned"), leaders("autodiff", "forward")
    return Standing(
        shape=rows[0].shape,
        fastest=[row.label for row in leaders("autodiff", "forward", "hand", "tuned", "user")],
        fastest_autodiff=[row.label for row in autodiff],
        tuned_beats_autodiff=ratio(autodiff, tuned),
        tuned_beats_plain=ratio(leaders("hand"), tuned),
        tuned_in_reads=ratio(tuned, leaders("floor")),
    )


def break_even(rows: list[Timing]) -> list[BreakEven]:
    """After how many calls each variant has made up for its first, against the plain way."""
    found = []
    for row in rows:
        by_hand = row.kind in ("tuned", "prepared")
        plain = next(
            (
                r
                for r in rows
                if (r.kind == "hand" if by_hand else r.implementation == row.implementation)
            ),
            row,
        )
        if plain is row or row.kind == "forward":
            continue
        saving, tie = _median(plain) - _median(row), tied(plain, row)
        debt = (row.first_call or 0) - (plain.first_call or 0)
        calls = None if tie or saving <= 0 else 1 + max(0, math.ceil(debt / saving))
        found.append(BreakEven(row.label, plain.label, row.shape, calls, tie))
    return found


def _forward_and_reverse(entries: list[schedule.Entry]) -> list[schedule.Entry]:
    """Forward mode, and the same framework's first variant beyond the plain one."""
    forward = [(c, v) for c, v in entries if v.kind == "forward"]
    return [entry for c, v in forward for entry in ((c, c.variants[1]), (c, v))]


def _fastest_of_each(rows: list[Timing]) -> list[str]:
    ranked = sorted(
        (row for row in rows if row.call and row.kind != "floor"), key=_median, reverse=True
    )
    return list({row.implementation: row.label for row in ranked}.values())
