"""Data × implementations → Results."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from study import SEED, machine
from study.bench import plans
from study.checker.probes import TF32_SHAPE, Probe, first_contact
from study.checker.userfile import UserFile, running
from study.checker.verdict import check, probes_for
from study.child import Child
from study.data import builtin
from study.data.problem import Problem
from study.experiments import agreement, convergence, cost, float32, prediction, solvers, textbook
from study.methods import STUDIED, Method, from_module, implementation
from study.results import VERSION, Check, Dataset, Implementation, Results

Progress = Callable[[str], None]

ONE_CORE = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
FAULTS = "study.experiments.faults"
BY_COORDINATE = "gradient_by_coordinate"


@dataclass(frozen=True)
class Settings:
    command: str = "gradstudy compare"
    table: Problem | None = None  # in place of the built-in data sets
    users_file: UserFile | None = None
    rate: float | None = None
    steps: int | None = None
    device: str = "cpu"
    timing: bool = True


def compare(settings: Settings, progress: Progress = lambda stage: None) -> Results:
    table, device = settings.table, settings.device
    with ExitStack() as stack:
        users = []
        if settings.users_file:
            probe = first_contact(probes_for("float64"))
            users.append(stack.enter_context(running(settings.users_file, probe)))
        # Timing goes first, while this process has loaded no framework and the machine is idle.
        plan = plans.brief_at((len(table.y), len(table.columns))) if table else plans.BRIEF
        costs = (
            cost.measure(plan, device, settings.users_file, progress) if settings.timing else None
        )
        if table is None:  # the planted faults depend on no implementation: they take another core
            planter = stack.enter_context(Child(partial(import_module, FAULTS), ONE_CORE))
            planter.request("try_the_checkers")
        results = _correctness(settings, users, progress)
        if table is None:
            faults, failures = planter.answer()
            results = _adding(results, failures, faults=faults)
    if device == "cuda":
        progress("Trying float32 at each framework's defaults")
        defaults, failures = float32.at_defaults(map(implementation, STUDIED), device, TF32_SHAPE)
        results = _adding(results, failures, float32_defaults=defaults)
    return _adding(results, cost.failures(costs), cost=costs) if costs else results


def bench(command: str, device: str, progress: Progress) -> Results:
    costs = cost.measure(plans.FULL[device], device, None, progress)
    return _adding(_blank(command, device), cost.failures(costs), cost=costs)


def _blank(command: str, device: str) -> Results:
    return Results(VERSION, True, [], command, SEED, device, machine.describe(device))


def _adding(results: Results, failures: list[str], **sections: object) -> Results:
    failures = results.failures + failures
    return replace(results, passed=not failures, failures=failures, **sections)  # type: ignore[arg-type]


def _correctness(settings: Settings, users: Sequence[Method], progress: Progress) -> Results:
    progress("Checking bit for bit")
    device, table = settings.device, settings.table
    modules = [implementation(name) for name in STUDIED + ("fused.gpu",) * (device == "cuda")]
    methods: list[Method] = [*(from_module(module, device) for module in modules), *users]
    second_ways = {
        m.NAME: from_module(m, device, BY_COORDINATE) for m in modules if hasattr(m, BY_COORDINATE)
    }
    checked = [each for m in methods for each in (m, second_ways.get(m.about.name)) if each]

    bit_checks, checks, datasets = agreement.bit_for_bit(checked), [], []
    for problem in [table] if table else builtin.all_problems():
        progress(f"Studying {problem.name}")
        dataset, its_checks = _study(problem, methods, checked, settings)
        datasets.append(dataset)
        checks += its_checks
    implementations, diagnoses = _diagnose(
        checked, bit_checks + checks, probes_for("float64", device)
    )
    by_coordinate = [
        replace(second_ways[m.about.name], about=m.about) if m.about.name in second_ways else m
        for m in methods
    ]
    return _adding(
        _blank(settings.command, device),
        agreement.failures(bit_checks + checks) + convergence.failures(datasets) + diagnoses,
        implementations=implementations,
        datasets=datasets,
        bit_checks=bit_checks,
        checks=checks,
        worked_example=None if table else textbook.worked_example(methods, by_coordinate),
    )


def _study(
    problem: Problem, methods: list[Method], checked: list[Method], settings: Settings
) -> tuple[Dataset, list[Check]]:
    converged, waypoints = convergence.converge(methods, problem)
    checks, gradients = agreement.within_bound(checked, problem, waypoints)
    own_settings = None
    if settings.rate or settings.steps:
        own_settings = convergence.follow_recipe(
            methods, problem, 0.0, settings.rate, settings.steps
        )
    mse, r2 = prediction.fit_on_all_rows(problem)
    dataset = Dataset(
        name=problem.name,
        rows=len(problem.y),
        columns=problem.columns,
        closed_form=problem.closed_form.tolist(),
        target=problem.target_name,
        mse=mse,
        r2=r2,
        set_aside=problem.set_aside,
        notes=problem.notes,
        left_out=problem.left_out,
        validation=prediction.validate(problem),
        gradients=gradients,
        convergence=converged,
        own_settings=own_settings,
        solver_digits=solvers.correct_digits(problem),
    )
    return dataset, checks


def _diagnose(
    methods: list[Method], checks: list[Check], probes: list[Probe]
) -> tuple[list[Implementation], list[str]]:
    """Puts a user's code, and any of ours that failed, through all of the checker's probes."""
    failed, rows, diagnoses = {row.method for row in checks if row.status == "fail"}, [], []
    for method in methods:
        about, account = method.about, ""
        if about.users or about.name in failed:
            verdict = check(method, probes)
            if (failure := verdict.failure) and (diagnosis := verdict.diagnosis):
                account = verdict.describe()
                n, d = failure.probe.X.shape
                diagnoses.append(
                    f"Diagnosis of {about.name}: {diagnosis.name}. {diagnosis.advice} The smallest "
                    f"of the checker's own probes that it fails is {n:,} × {d}."
                )
        rows.append(Implementation(about.name, about.source, list(about.notes), account))
    return rows, diagnoses
