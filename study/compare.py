"""Data × implementations → Results."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from study import SEED, machine
from study.bench import plans
from study.checker.probes import TF32_SHAPE, first_contact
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
    if table:
        results = _correctness(settings, progress)
    else:  # the planted faults depend on no data and no implementation, so they take another core
        with Child(partial(import_module, "study.experiments.faults"), ONE_CORE) as planter:
            planter.request("try_the_checkers")
            results = _correctness(settings, progress)
            progress("Planting faults")
            faults, failures = planter.answer()
        results = _adding(results, failures, faults=faults)
    if device == "cuda":
        progress("Trying float32 at each framework's defaults")
        defaults, failures = float32.at_defaults(map(implementation, STUDIED), device, TF32_SHAPE)
        results = _adding(results, failures, float32_defaults=defaults)
    if settings.timing:
        plan = plans.brief_at((len(table.y), len(table.columns))) if table else plans.BRIEF
        costs = cost.measure(plan, device, settings.users_file, progress)
        results = _adding(results, cost.failures(costs), cost=costs)
    return results


def bench(command: str, device: str, progress: Progress) -> Results:
    costs = cost.measure(plans.FULL[device], device, None, progress)
    return _adding(_blank(command, device), cost.failures(costs), cost=costs)


def _blank(command: str, device: str) -> Results:
    return Results(VERSION, True, [], command, SEED, device, machine.describe(device))


def _adding(results: Results, failures: list[str], **sections: object) -> Results:
    failures = results.failures + failures
    return replace(results, passed=not failures, failures=failures, **sections)  # type: ignore[arg-type]


def _correctness(settings: Settings, progress: Progress) -> Results:
    device, table = settings.device, settings.table
    methods: list[Method] = []
    checked: list[Method] = []  # with the second derivation beside the first
    by_coordinate: list[Method] = []
    for module in map(implementation, STUDIED + ("fused_gpu",) * (device == "cuda")):
        method = from_module(module, device)
        second = (
            [from_module(module, device, BY_COORDINATE)] if hasattr(module, BY_COORDINATE) else []
        )
        methods.append(method)
        checked += [method, *second]
        by_coordinate.append(replace(second[0], about=method.about) if second else method)

    with ExitStack() as stack:
        if settings.users_file:
            users = stack.enter_context(
                running(settings.users_file, first_contact(probes_for("float64")))
            )
            for each in (methods, checked, by_coordinate):
                each.append(users)
        progress("Checking bit for bit")
        bit_checks, checks, datasets = agreement.bit_for_bit(checked), [], []
        for problem in [table] if table else builtin.all_problems():
            progress(f"Studying {problem.name}")
            dataset, its_checks = _study(problem, methods, checked, settings)
            datasets.append(dataset)
            checks += its_checks
        implementations, diagnoses = _diagnose(checked, bit_checks + checks, device)
        example = None if table else textbook.worked_example(methods, by_coordinate)

    return _adding(
        _blank(settings.command, device),
        agreement.failures(bit_checks + checks) + convergence.failures(datasets) + diagnoses,
        implementations=implementations,
        datasets=datasets,
        bit_checks=bit_checks,
        checks=checks,
        worked_example=example,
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
        validation=prediction.validate(problem),
        gradients=gradients,
        convergence=converged,
        own_settings=own_settings,
        solver_digits=solvers.correct_digits(problem),
    )
    return dataset, checks


def _diagnose(
    methods: list[Method], checks: list[Check], device: str
) -> tuple[list[Implementation], list[str]]:
    """Puts a user's code, and any of ours that failed, through all of the checker's probes."""
    failed, rows, diagnoses = {row.method for row in checks if row.status == "fail"}, [], []
    for method in methods:
        about, account = method.about, ""
        if about.users or about.name in failed:
            verdict = check(method, probes_for("float64", device))
            if diagnosis := verdict.diagnosis:
                account = verdict.describe()
                diagnoses.append(f"Diagnosis of {about.name}: {diagnosis.name}. {diagnosis.advice}")
        rows.append(Implementation(about.name, about.source, list(about.notes), account))
    return rows, diagnoses
