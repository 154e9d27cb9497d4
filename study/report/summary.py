"""What a run checked and what came out, as a short table for the terminal."""

from collections.abc import Iterator

from markupsafe import Markup

from study.report import costs, findings
from study.report.guide.page import guide_to
from study.report.markdown import table
from study.report.words import count, duration, listed, shape
from study.results.agreement import Status
from study.results.cost import Kind
from study.results.descent import Ending
from study.results.run import Results

Line = tuple[str, str]  # what was checked, and what came out


def checked(results: Results) -> Markup:
    lines = [_gradient(results), _descent(results), *_others(results), *_cost(results)]
    return table(["checked", "result"], lines)


def _gradient(results: Results) -> Line:
    what = f"Least-squares gradient, {count(len(results.implementations), 'way')}"
    if all(each.status is Status.PASS for each in results.implementations):
        return what, "pass: exact but for rounding"
    if wrong := findings.failed(results):
        return what, f"FAIL: {listed(wrong)}"
    blunt = listed(data for each in results.implementations for data in each.unproved_on)
    return what, f"not proved: on {blunt}, rounding could hide a mistake"


def _descent(results: Results) -> Line:
    what = f"Descent to the best fit, {count(len(results.datasets), 'data set')}"
    runs = [run for dataset in results.datasets for run in dataset.convergence.runs]
    if short := [run for run in runs if run.status is not Ending.CONVERGED]:
        verdict = "too slow" if all(run.as_promised for run in short) else "FAIL"
        return what, f"{verdict}: {listed(run.method for run in short)} fell short"
    return what, f"pass: at least {count(min(int(run.digits) for run in runs), 'correct digit')}"


def _others(results: Results) -> Iterator[Line]:
    if models := results.models:
        wrong = listed(f"{method} on {model.name}" for model in models for method in model.faults)
        proved = all(check.status is Status.PASS for model in models for check in model.checks)
        sound = "pass: formulas proved" if proved else "not all proved, and none wrong"
        yield f"Gradients of {listed(m.name for m in models)}", f"FAIL: {wrong}" if wrong else sound
    if found := results.optimisers:
        wrong = listed(f"{way} on {rule.name}" for rule in found.matched for way in rule.faults)
        outcome = f"FAIL: {wrong}" if wrong else "pass: the same steps"
        yield f"{len(found.matched)} optimisers, with matched settings", outcome
    if (faults := results.faults) and faults.mutants:
        caught = sum(each.caught_by[faults.checkers[0]] for each in faults.mutants)
        yield f"The checker, on {len(faults.mutants)} mutated gradients", f"catches {caught}"
    guide = guide_to(results)
    sections = {"layer": guide.layers, "optimiser": guide.optimisers, "function": guide.operations}
    for kind, entries in sections.items():
        if entries:
            common = sum(any(entry.tags.values()) for entry in entries)
            rare = sum(bool(entry.tags) for entry in entries) - common
            outcome = f"{common} differ, {rare} more in rare cases"
            yield f"JAX against PyTorch: {count(len(entries), kind)}", outcome


def _cost(results: Results) -> Iterator[Line]:
    if results.cost and results.cost.standings:
        largest = costs.by_size(results.cost.standings)[-1]
        times = ", ".join(
            f"{each.implementation}\N{NO-BREAK SPACE}{duration(each.seconds)}"
            + (" (failed)" if each.implementation in findings.failed(results) else "")
            for each in largest.best_of_each
            if each.kind is not Kind.FLOOR
        )
        yield f"Time for one gradient at {shape(largest.shape)}", times
