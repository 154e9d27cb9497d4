"""The sentences that open the report and its sections, each worded from the run."""

from study.report.words import listed, number, span
from study.results.agreement import Status
from study.results.descent import Ending, Optimiser, Recipe, Run
from study.results.faults import Faults
from study.results.run import Results

GOOD_DIGITS = 6
MARKS = {Status.PASS: "", Status.FAIL: " (failed)", Status.INCONCLUSIVE: " (unproved)"}


def mark(results: Results, name: str) -> str:
    """What follows an implementation's name wherever its results are shown."""
    return next(MARKS[each.status] for each in results.implementations if each.name == name)


def label(results: Results, name: str) -> str:
    return name + mark(results, name)


def failed(results: Results) -> list[str]:
    return [each.name for each in results.implementations if each.status is Status.FAIL]


def same_gradient(results: Results) -> str:
    if wrong := failed(results):
        verb = "fails" if len(wrong) == 1 else "fail"
        rest = {each.status for each in results.implementations if each.name not in wrong}
        others = " The others pass." if rest == {Status.PASS} else ""
        return f"No: {listed(wrong)} {verb} the checks against exact arithmetic.{others}"
    if blunt := [data for each in results.implementations for data in each.unproved_on]:
        return f"Not proved: nothing failed, but on {listed(blunt)} rounding could hide a mistake."
    return (
        "Yes: each matches the exact gradient, up to the rounding of a computer's arithmetic."
    ) + "".join(
        f" {each.name} is held to its own loss, {each.loss}, so its values are a multiple of these."
        for each in results.implementations
        if each.loss != results.implementations[0].loss
    )


def own_losses(runs: list[Run]) -> str:
    """The rate and the limit of each run whose loss is not that of the first."""
    return "".join(
        f" {run.method} runs as written, on the loss {run.loss}: its rate is "
        f"{number(run.forecast.rate)}, and its limit {number(run.forecast.rate_limit)}."
        for run in runs
        if run.loss != runs[0].loss
    )


def reaches_best_fit(results: Results) -> str:
    runs = [(dataset.name, run) for dataset in results.datasets for run in dataset.convergence.runs]
    short = [(name, run) for name, run in runs if run.status is not Ending.CONVERGED]
    fell_short = [run.method for _, run in short]
    arrived = {run.method for _, run in runs} - set(fell_short)
    lucky = listed(name for name in failed(results) if name in arrived)
    caveat = f" That doesn't clear {lucky}: wrong code can get there too." if lucky else ""
    if short:
        first = "in the first case " if len(short) > 1 else ""
        verdict = "Not in float64" if all(run.as_promised for _, run in short) else "No"
        return (
            f"{verdict}: {listed(fell_short)} fell short on {listed(name for name, _ in short)}; "
            f"{first}{short[0][1].reason}.{caveat}"
        )
    where = f", on all {len(results.datasets)} data sets" if len(results.datasets) > 1 else ""
    digits = span(int(run.digits) for _, run in runs)
    sentence = f"Yes{where}, with {digits} correct digits in the worst coefficient"
    if helped := listed(name for name, run in runs if run.optimiser is not Optimiser.DESCENT):
        sentence += f", though the {helped} data need a cleverer choice of steps"
    return f"{sentence}.{caveat}"


def timed_though_wrong(results: Results) -> str:
    standings = results.cost.standings if results.cost else []
    timed = {best.implementation for each in standings for best in each.best_of_each}
    wrong = listed(name for name in failed(results) if name in timed)
    return f"The times of {wrong} are those of code that failed." if wrong else ""


def curves(results: Results, runs: list[Run]) -> str:
    """What to see in a chart of these runs."""
    if astray := [run for run in runs if run.status is not Ending.CONVERGED]:
        whose = listed(label(results, run.method) for run in astray)
        return f"A run that works falls to the bottom. With {whose}, it doesn't get there."
    return "Every curve falls to the bottom; where they lie on one another, the steps are alike."


def recipe(results: Results, tried: Recipe) -> str:
    """How the runs ended, once for each different ending."""
    endings: dict[str, list[str]] = {}
    for run in tried.runs:
        verb = "was too slow" if run.status is Ending.TOO_SLOW else run.status
        # A reason rests on the forecast, which is for a right gradient.
        ending = verb if run.method in failed(results) else f"{verb}: {run.reason}"
        endings.setdefault(ending, []).append(label(results, run.method))
    if len(endings) == 1:
        return f"In every implementation it {next(iter(endings))}."
    return " ".join(f"With {listed(methods)} it {ending}." for ending, methods in endings.items())


def solvers(results: Results) -> str:
    found = [(n, solver, d.name) for d in results.datasets for solver, n in d.solver_digits.items()]
    digits, solver, data = min(found)
    if digits == max(found)[0]:
        return f"All get {digits:g} digits right here."
    if digits >= GOOD_DIGITS:
        return f"All get at least {digits:g} digits right here; the weakest is {solver}, on {data}."
    poor = listed(solver for d, solver, _ in found if d < GOOD_DIGITS)
    return (
        f"Fewer than {GOOD_DIGITS} correct digits can come from {poor}: on the {data} data, "
        f"{solver} has {digits:g}."
    )


def faults(found: Faults) -> str:
    wrong = [row for row in found.other_losses if row.due != "PASS"]
    right = [row for row in found.other_losses if row.due == "PASS"]

    def score(checker: str) -> str:
        caught = sum(fault.caught_by[checker] for fault in found.planted)
        caught += sum(not row.accepted_by[checker] for row in wrong)
        rejected = sum(bool(rewriting.rejected_at[checker]) for rewriting in found.rewritings)
        rejected += sum(not row.accepted_by[checker] for row in right)
        return f"{checker} catches {caught} and wrongly rejects {rejected or 'none'}"

    faulty, sound = len(found.planted) + len(wrong), len(found.rewritings) + len(right)
    scores = "; ".join(map(score, found.checkers))
    return (
        f"Of {faulty} gradients with a planted fault and {sound} right ones, {scores}. "
        "A rejection at any one point counts."
    )
