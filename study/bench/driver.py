"""What does each way cost, and which should one use?"""

from collections.abc import Callable
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import TypeVar

from study.bench import checks, fits, ports, schedule, standings, stopwatch
from study.bench.contestant import Contestant, Dropped, Source, dropping, environment
from study.bench.plans import Plan, teams
from study.bench.race import race
from study.check.files.file import UserFile
from study.host import machine
from study.host.child import Child
from study.results.cost import (
    CheckTiming,
    Cost,
    FitTiming,
    Kind,
    LargeCheckTiming,
    Layout,
    PortBaseline,
    PortTiming,
    Race,
    SolverCheckTiming,
    Timed,
    Timing,
)

Measured = TypeVar("Measured")


def measure(
    plan: Plan, device: str, users_file: UserFile | None, progress: Callable[[str], None]
) -> tuple[Cost, list[str]]:
    """The timings, and what went wrong."""
    sources: list[list[Source]] = [list(team) for team in teams(device)]
    if users_file:
        sources.append([users_file])
    races: list[Race] = []
    fitted: list[FitTiming] = []
    checked: list[CheckTiming] = []
    large: list[LargeCheckTiming] = []
    solved: list[SolverCheckTiming] = []
    ported: list[PortTiming] = []
    baselines: list[PortBaseline] = []
    timings, by_width, failures = [], [], []
    stopwatch.settle()
    with ExitStack() as children:
        settings = environment(machine.threads(), children.enter_context(TemporaryDirectory()))

        def new_child(holds: Callable) -> Child:
            return children.enter_context(Child(holds, settings))

        progress("Timing imports")
        contestants = [Contestant(team, device, new_child) for team in sources]
        entrants = [(c, entry) for c in contestants for entry in c.entries]
        entrants = [(c, entry) for c, entry in entrants if plan.full or not entry.slow_to_start]
        for shape in plan.shapes:
            progress(f"Timing {shape[0]:,} × {shape[1]:,}")
            timings += schedule.time_shape(entrants, shape, plan)
        # Forward mode, and the same framework's first variant beyond the plain one.
        forward = [(c, entry) for c, entry in entrants if entry.way.kind is Kind.FORWARD]
        modes = [(c, mode) for c, entry in forward for mode in (c.entries[1], entry)]
        for shape in plan.widths:
            by_width += schedule.time_shape(modes, shape, plan)
        for shape in plan.races:
            progress(f"Racing to the closed form at {shape[0]:,} × {shape[1]:,}")
            races.append(race(entrants, [t for t in timings if t.shape == shape], new_child))
            failures += [
                f"{f.label} did not finish: {f.reason}." for f in races[-1].finishes if f.reason
            ]

        def alone(
            what: str, measure: Callable[..., Measured], *arguments: object
        ) -> list[Measured]:
            """In a child of its own; nothing, if that crashes."""
            progress(f"Timing {what}")
            try:
                with dropping(), new_child(object) as child:
                    return [child.start(measure, *arguments)()]
            except Dropped as reason:
                failures.append(f"Timing {what} crashed: {reason}.")
                return []

        for shape, data in plan.fits:
            fitted += alone(
                f"the fit at {shape[0]:,} × {shape[1]:,}", fits.fit, shape, data, plan.rounds
            )
        for kind, width in plan.networks:
            checked += alone(
                f"the checker on a {kind} of width {width}", checks.against_gradcheck, kind, width
            )
        for activation in plan.large_models:
            large += alone(
                f"the checker on a large model with {activation}", checks.large_model, activation
            )
        for name in checks.installed_solvers() if plan.solvers else ():
            solved += alone(f"the checker on {name}", checks.solver, name)
        for with_slip in (False, True) if plan.ported_layers else ():
            ported += alone("a port", ports.transformer, plan.ported_layers, with_slip)
            baselines += alone("a port's baseline", ports.baseline, plan.ported_layers, with_slip)
    by_shape = [[t for t in timings if t.shape == shape and t.call] for shape in plan.shapes]
    overall = [standings.standing(rows) for rows in by_shape if rows]
    by_layout = [standings.standing(rows, each) for rows in by_shape if rows for each in Layout]
    cost = Cost(
        full=plan.full,
        spread=stopwatch.SPREAD,
        import_seconds={name: s for c in contestants for name, s in c.import_seconds.items()},
        ways=list(dict.fromkeys(entry.way for _, entry in entrants)),
        timings=timings,
        standings=overall,
        standings_by_layout=by_layout,
        tuned_beats_autodiff=standings.mean_gain(overall, None),
        tuned_beats_autodiff_by_layout={k: standings.mean_gain(by_layout, k) for k in Layout},
        by_width=by_width,
        break_even=[row for rows in by_shape for row in standings.break_even(rows)],
        races=races,
        fits=fitted,
        checks=checked,
        large_checks=large,
        solver_checks=solved,
        ports=ported,
        port_baselines=baselines,
    )
    return cost, _failures(timings + by_width) + failures


def _failures(timings: list[Timing]) -> list[str]:
    """The first of each implementation. A user's may be right, and too slow to time."""
    found: dict[str, str] = {}
    for t in timings:
        where = f"at {t.shape[0]:,} × {t.shape[1]:,}, so it has no time there: {t.reason}."
        if t.status is Timed.WRONG:
            found.setdefault(t.implementation, f"{t.label} fails its check {where}")
        elif t.status is Timed.CRASHED and t.kind is not Kind.USER:
            found.setdefault(t.implementation, f"{t.label} crashed {where}")
    return list(found.values())
