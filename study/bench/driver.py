"""What does each way cost, and which should one use?"""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from tempfile import TemporaryDirectory

from study.bench import fits, schedule, stopwatch
from study.bench.contestant import Contestant, environment
from study.bench.plans import TUNED, Plan
from study.bench.standings import break_even, standing
from study.frameworks.implementation import Implementation
from study.host import machine
from study.host.child import Child
from study.models.least_squares import ways
from study.results import Cost, Kind, Timed
from study.userfile.file import UserFile


def measure(
    plan: Plan, device: str, users_file: UserFile | None, progress: Callable[[str], None]
) -> tuple[Cost, list[str]]:
    sources: list[Implementation | UserFile] = [*ways.STUDIED, *TUNED[device]]
    sources += [users_file] if users_file else []
    stopwatch.settle()
    with ExitStack() as children:
        settings = environment(machine.threads(), children.enter_context(TemporaryDirectory()))

        def new_child(holds: Callable) -> Child:
            return children.enter_context(Child(holds, settings))

        progress("Timing imports")
        contestants = [Contestant(source, device, new_child) for source in sources]
        entrants = [(c, entry) for c in contestants for entry in c.entries]
        if not plan.slow_starters:
            entrants = [(c, e) for c, e in entrants if not (e.slow_to_start or e.needs_compiler)]
        if device != "cpu":  # NumPy has no place in a race on a GPU
            entrants = [(c, entry) for c, entry in entrants if entry.kind is not Kind.HAND]
        timings = []
        for shape in plan.shapes:
            progress(f"Timing {shape[0]:,} × {shape[1]:,}")
            timings += schedule.time_shape(entrants, shape, plan)
        by_shape = [[t for t in timings if t.shape == shape and t.call] for shape in plan.shapes]
        standings = {rows[0].shape: standing(rows) for rows in by_shape if rows}
        # Forward mode, and the same framework's first variant beyond the plain one.
        modes = [(c, m) for c, e in entrants if e.kind is Kind.FORWARD for m in (c.entries[1], e)]
        by_width = [row for shape in plan.widths for row in schedule.time_shape(modes, shape, plan)]
        races = []
        for shape in plan.races:
            progress(f"Racing to the closed form at {shape[0]:,} × {shape[1]:,}")
            best = standings[shape].best_of_each if shape in standings else []
            runners = [(c, e) for c, e in entrants if e.label in best and e.kind is not Kind.FLOOR]
            races.append(schedule.race(runners, shape, new_child))
        fitted = []
        for shape in plan.fits:
            progress(f"Timing fit at {shape[0]:,} × {shape[1]:,}")
            with new_child(object) as child:
                fitted.append(child.start(fits.fit, shape, plan.rounds)())
    gains = [gain for each in standings.values() if (gain := each.tuned_beats_autodiff)]
    imports = {e.implementation: c.import_seconds for c, e in entrants if e.kind is not Kind.FLOOR}
    cost = Cost(
        spread=stopwatch.SPREAD,
        import_seconds={name: seconds for name, seconds in imports.items() if seconds is not None},
        timings=timings,
        standings=list(standings.values()),
        tuned_beats_autodiff=statistics.geometric_mean(gains) if gains else None,
        by_width=by_width,
        break_even=[row for rows in by_shape for row in break_even(rows)],
        races=races,
        fits=fitted,
    )
    wrong = {t.label: t for t in reversed(timings + by_width) if t.status is Timed.WRONG}
    return cost, [
        f"{t.label} fails its check at {t.shape[0]:,} × {t.shape[1]:,}: {t.reason}."
        for t in wrong.values()
    ]
