"""The sentences that open the report and its sections, each worded from the run."""

from markupsafe import Markup

from study.report.guide.entry import anchor
from study.report.guide.operations import value
from study.report.markdown import escape
from study.report.words import count, listed, number, written_out
from study.results.agreement import Status
from study.results.datasets import Dataset
from study.results.descent import Ending, Optimiser, Recipe, Run
from study.results.disagreements import Disagreements
from study.results.optimisers import Optimisers, StepMatch
from study.results.run import Results

GOOD_DIGITS = 6
GLOSSES = {
    "float32": "the 7-digit number format that networks usually use",
    "float64": "the 16-digit number format",
    "binary cross-entropy": "the usual loss for yes-or-no predictions",
    "cross-entropy": "the usual loss for choosing among classes",
    "Huber loss": "a squared error that forgives outliers",
}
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
        "Yes: each matches the exact gradient, apart from rounding in the last digits."
    ) + "".join(
        f" {each.name} has a loss of its own, {each.loss}, and was checked against that."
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
        verdict = (
            "Not with 16-digit arithmetic" if all(run.as_promised for _, run in short) else "No"
        )
        return (
            f"{verdict}: {listed(fell_short)} fell short on {listed(name for name, _ in short)}; "
            f"{first}{short[0][1].reason}.{caveat}"
        )
    where = f"on all {len(results.datasets)} data sets, " if len(results.datasets) > 1 else ""
    digits = count(min(int(run.digits) for _, run in runs), "correct digit")
    sentence = f"Yes: {where}every coefficient ends with at least {digits}."
    if helped := {name for name, run in runs if run.optimiser is not Optimiser.DESCENT}:
        which = f"On {'one' if len(helped) == 1 else len(helped)} of them" if where else "Here"
        sentence += f" {which} plain descent is too slow, so its steps are aimed more cleverly."
    return sentence + caveat


def timed_though_wrong(results: Results) -> str:
    standings = results.cost.standings if results.cost else []
    timed = {best.implementation for each in standings for best in each.best_of_each}
    wrong = listed(name for name in failed(results) if name in timed)
    return f" The times of {wrong} are those of code that failed." if wrong else ""


def curves(results: Results, runs: list[Run]) -> str:
    """What to see in a chart of these runs."""
    if astray := [run for run in runs if run.status is not Ending.CONVERGED]:
        whose = listed(label(results, run.method) for run in astray)
        which = "None of these does" if astray == runs else f"Not getting there: {whose}"
        return f"A run that works falls to the bottom. {which}."
    return "Every curve falls to the bottom. Curves that lie on one another took the same steps."


def recipe(results: Results, tried: Recipe) -> str:
    """How the runs ended, once for each different ending."""
    endings: dict[str, list[str]] = {}
    for run in tried.runs:
        verb = "fell short" if run.status is Ending.TOO_SLOW else run.status
        # A reason rests on the forecast, which is for a right gradient.
        ending = verb if run.method in failed(results) else f"{verb}: {run.reason}"
        endings.setdefault(ending, []).append(label(results, run.method))
    if len(endings) == 1:
        return f"Every run {next(iter(endings))}."
    return " ".join(
        f"The run{'s' if len(methods) > 1 else ''} of {listed(methods)} {ending}."
        for ending, methods in endings.items()
    )


def cure(results: Results, dataset: Dataset) -> str:
    """For right gradients that blew up at the user's settings, as the rate was past their limit."""
    blown = [
        run
        for run in (dataset.own_settings.runs if dataset.own_settings else [])
        if run.status is Ending.DIVERGED and run.as_promised and run.method not in failed(results)
    ]
    if not blown:
        return ""
    raw = min(blown, key=lambda run: run.forecast.rate_limit)
    standardised = next(run for run in dataset.convergence.runs if run.method == raw.method)
    return (
        f" To cure the blow-up, lower the rate to under {number(raw.forecast.rate_limit)}, or "
        "standardise the columns (subtract each one's mean, and divide by its standard deviation) "
        f"and keep the rate under {number(standardised.forecast.rate_limit)}."
    )


def solvers(results: Results) -> str:
    found = [(n, solver, d.name) for d in results.datasets for solver, n in d.solver_digits.items()]
    digits = min(found)[0]
    if digits == max(found)[0]:
        return f"All get {digits:g} digits right here."
    if digits >= GOOD_DIGITS:
        return f"All get at least {digits:g} digits right here."
    poor = listed(f"{solver} ({n:g} on {data})" for n, solver, data in found if n < GOOD_DIGITS)
    return f"These get fewer than {GOOD_DIGITS} digits right: {poor}."


def same_steps(found: Optimisers) -> str:
    """For the first screen, which has not yet said what an optimiser is."""
    if wrong := [f"{rule.name} ({way})" for rule in found.matched for way in rule.faults]:
        return f"No: even with the same settings, {listed(wrong)} failed to."
    apart = [pair.name for pair in found.namesakes if pair.comparison.match is StepMatch.DIFFERENT]
    return (
        "With the same settings, yes, for these “optimisers”, or rules for stepping: "
        f"{listed(rule.name for rule in found.matched)}. "
        f"But of {len(found.namesakes)} with the "
        f"same name for JAX as for PyTorch, {len(apart) or 'none'} step differently at their "
        f"default settings{': ' if apart else ''}{listed(apart)}."
    )


def always_agree(found: Disagreements, versions: dict[str, str]) -> Markup:
    """For the first screen. A library's next release may mend it, so the releases are named."""
    tried = f"{found.cases} functions whose slopes we tried"
    if found.most_surprising is None:
        return Markup(f"Of the {tried}, none has its slope right in one and lost in the other.")
    bad, good = found.most_surprising
    entry = max(range(len(bad.least)), key=lambda k: abs(bad.least[k] - bad.returned[k]))
    releases = {"JAX": versions["jax"], "PyTorch": versions["torch"].partition("+")[0]}
    gloss = f", {GLOSSES[bad.case]}," if bad.case in GLOSSES else ","
    rest = (
        f"{gloss} one of {tried}. At an input of {value(bad.x)}, its slope is "
        f"{written_out(bad.least[entry])}. "
        f"In {bad.dtype}, {GLOSSES[bad.dtype]}, {good.framework} {releases[good.framework]} gets "
        f"{count(good.digits or 0, 'digit')} of that right, and {bad.framework} "
        f"{releases[bad.framework]} says {written_out(bad.returned[entry])}."
    )
    return Markup(f"No. Take [{escape(bad.case)}](guide.md#{anchor(bad.case)}){escape(rest)}")
