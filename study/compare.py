"""Data × implementations → Results."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from study import SEED
from study.bench import driver, plans
from study.bench.models import measure as time_model
from study.check.files.file import UserFile
from study.check.files.remote import running
from study.check.gradients.least_squares.loss import Subject
from study.check.gradients.least_squares.probes import TF32_SHAPE, first_contact, probes_for
from study.check.tolerances import SHARP
from study.experiments import agreement, convergence, float32, prediction, solvers, textbook
from study.experiments.models import others
from study.fit import builtin, ways
from study.fit.problem import MOST_DIGITS, Problem
from study.host import machine
from study.host.child import Child
from study.host.device import require_compiler
from study.results.agreement import Check
from study.results.cost import Kind
from study.results.datasets import Dataset
from study.results.disagreements import Disagreements
from study.results.faults import Faults
from study.results.layers import Layers
from study.results.run import Results, Rules

Progress = Callable[[str], None]

ONE_CORE = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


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
    table, device, file = settings.table, settings.device, settings.users_file
    results = _blank(settings.command, device)
    with ExitStack() as stack:
        probe = first_contact(probes_for("float64"))
        users = [stack.enter_context(running(file, probe))] if file else []
        untimed: list[str] = []
        if settings.timing:  # first, while the machine is idle and no framework is loaded here
            plan = plans.brief_at((len(table.y), len(table.columns))) if table else plans.BRIEF
            results.cost, untimed = driver.measure(plan, device, file, progress)
        if table is None:  # these depend on no implementation: they take another core
            aside = stack.enter_context(Child(machine.collect_seldom, ONE_CORE))
            planted, surveyed = aside.start(_plant_faults), aside.start(_survey_disagreements)
            layers_surveyed = aside.start(_survey_layers)
        _add_correctness(results, settings, users, progress)
        results.failures += untimed  # after the diagnoses, which say more
        if table is None:
            _add_models(results, progress)
            _add_optimisers(results, progress)
            results.faults, failures = planted()
            results.failures += failures
            results.disagreements = surveyed()
            results.layers = layers_surveyed()
    if settings.timing and results.models:  # last, when the other core is idle again
        progress("Timing the other models")
        for model, studied in zip(others.all_models(), results.models, strict=True):
            studied.timings = time_model(model, list(studied.faults))
    if device == "cuda":
        progress("Trying float32 at each framework's defaults")
        autodiff = [each for each in ways.STUDIED if each.kind is Kind.AUTODIFF]
        results.float32_defaults, failures = float32.at_defaults(autodiff, device, TF32_SHAPE)
        results.failures += failures
    return results


def bench(command: str, device: str, progress: Progress) -> Results:
    results = _blank(command, device)
    results.cost, results.failures = driver.measure(plans.FULL[device], device, None, progress)
    return results


def _plant_faults() -> tuple[Faults, list[str]]:
    from study.experiments.faults import try_the_checkers  # and with it, both frameworks

    return try_the_checkers()


def _survey_disagreements() -> Disagreements:
    from study.experiments.disagreements.survey import survey

    return survey()


def _survey_layers() -> Layers:
    from study.experiments.layers.survey import survey

    return survey()


def _add_models(results: Results, progress: Progress) -> None:
    from study.experiments import models  # and with it, PyTorch

    progress("Studying four more models")
    results.models = [models.study(model) for model in others.all_models()]
    results.failures += models.failures(results.models)


def _add_optimisers(results: Results, progress: Progress) -> None:
    from study.experiments import optimisers  # and with it, both frameworks

    progress("Studying the optimisers")
    results.optimisers = optimisers.study()
    results.failures += optimisers.failures(results.optimisers)


def _blank(command: str, device: str) -> Results:
    if device == "cuda":
        require_compiler()
    rules = Rules(SHARP, MOST_DIGITS, 1 / prediction.HELD_OUT)
    return Results(command, SEED, device, machine.describe(device), rules=rules)


def _add_correctness(
    results: Results, settings: Settings, users: list[Subject], progress: Progress
) -> None:
    progress("Checking bit for bit")
    device, table = settings.device, settings.table
    ours = [*ways.STUDIED, ways.FUSED_ON_GPU] if device == "cuda" else ways.STUDIED
    subjects, checked, by_coordinate = [], [], []
    for implementation in ours:
        subject = partial = Subject(implementation.load(device))
        checked.append(subject)
        if second := ways.BY_COORDINATE.get(implementation):
            checked.append(Subject(second.load(device)))
            partial = Subject(replace(second, name=implementation.name).load(device))
        subjects.append(subject)
        by_coordinate.append(partial)
    subjects, checked, by_coordinate = subjects + users, checked + users, by_coordinate + users

    results.bit_checks = agreement.bit_for_bit(checked)
    for problem in [table] if table else builtin.all_problems():
        progress(f"Studying {problem.name}")
        dataset, checks = _study(problem, subjects, checked, settings)
        results.datasets.append(dataset)
        results.checks += checks
    probes = probes_for("float64", device)
    for subject in checked:
        row, failures = agreement.verdict_on(subject, results.bit_checks + results.checks, probes)
        results.implementations.append(row)
        results.failures += failures
    results.failures += convergence.failures(results.datasets)
    if table is None:
        results.worked_example = textbook.worked_example(subjects, by_coordinate)


def _study(
    problem: Problem, subjects: list[Subject], checked: list[Subject], settings: Settings
) -> tuple[Dataset, list[Check]]:
    converged, waypoints = convergence.converge(subjects, problem)
    checks, gradients = agreement.within_bound(checked, problem, waypoints)
    own_settings, rate, steps = None, settings.rate, settings.steps
    if rate or steps:
        own_settings = convergence.follow_recipe(subjects, problem, 0.0, rate, steps)
    with_solvers = settings.timing or solvers.are_quick(problem)
    mse, r2 = prediction.fit_on_all_rows(problem)
    dataset = Dataset(
        name=problem.name,
        rows=len(problem.y),
        columns=problem.columns,
        closed_form=problem.closed_form.tolist(),
        standard_errors=problem.standard_errors.tolist(),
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
        solver_digits=solvers.correct_digits(problem) if with_solvers else {},
        is_exact=prediction.is_exact(problem, mse, r2),
    )
    return dataset, checks
