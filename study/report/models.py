"""The sentences, tables and chart of the four other models."""

from markupsafe import Markup
from matplotlib.axes import Axes

from study.report import charts
from study.report.markdown import table
from study.report.words import duration, listed, number, shape, span
from study.results.agreement import Status
from study.results.models import DescentGaps, ModelCheck, ModelStudy, ModelTiming

LOST = 3  # so many digits fewer than the best at a point are more than the order of a sum explains


def label(model: ModelStudy, method: str) -> str:
    return f"{method} (failed)" if method in model.faults else method


def answer(models: list[ModelStudy]) -> str:
    if wrong := [f"{method} on {model.name}" for model in models for method in model.faults]:
        return f"No: {listed(wrong)} failed."
    losers = listed(sorted({check.method for model in models for check in _lossy(model)}))
    where = listed(model.name for model in models if _lossy(model))
    but = f" At extreme coefficients, though, {losers} can lose many digits to rounding ({where})."
    unproved = {c.method for model in models for c in model.checks if c.status is not Status.PASS}
    what = "every gradient's formula is proved right"
    if unproved:
        what = (
            f"no gradient is wrong, though those of {listed(sorted(unproved))} are not all proved"
        )
    return f"Yes: {what}.{but if losers else ''}"


def _lossy(model: ModelStudy) -> list[ModelCheck]:
    def best(dtype: str) -> float:
        return max(check.digits for check in saturated if check.dtype == dtype)

    saturated = [check for check in model.checks if check.point == "saturated"]
    return [check for check in saturated if check.digits <= best(check.dtype) - LOST]


def checks(models: list[ModelStudy], point: str, dtype: str = "float64") -> list[ModelCheck]:
    return [c for model in models for c in model.checks if (c.point, c.dtype) == (point, dtype)]


def sound(models: list[ModelStudy], point: str, dtype: str = "float64") -> list[ModelCheck]:
    return [c for m in models for c in checks([m], point, dtype) if c.method not in m.faults]


def digits(models: list[ModelStudy], point: str) -> Markup:
    def cell(model: ModelStudy, check: ModelCheck) -> object:
        if check.method in model.faults:
            return "failed"
        return Markup(f"**{int(check.digits)}**") if check in _lossy(model) else int(check.digits)

    rows = [
        [f"{model.name}, {dtype}", *(cell(model, check) for check in found)]
        for model in models
        for dtype in ("float64", "float32")
        if (found := checks([model], point, dtype))
    ]
    return table(["correct digits", *models[0].sources], rows)


def optima(models: list[ModelStudy]) -> Markup:
    rows = [
        [model.name, *(_reached(model, run.method, run.digits) for run in model.descent.runs)]
        for model in models
        if model.descent
    ]
    return table(["correct digits", *models[0].sources], rows)


def _reached(model: ModelStudy, method: str, digits: float) -> str:
    return f"{int(digits)} (failed)" if method in model.faults else str(int(digits))


def enclosures(models: list[ModelStudy]) -> Markup:
    rows = [
        [m.name, f"1/{1 / m.penalty:g}", number(d.radius, 2), number(d.rate), number(d.steps)]
        for m in models
        if (d := m.descent)
    ]
    return table(["", "λ", "radius", "rate", "steps"], rows)


def parting(model: ModelStudy) -> str:
    """The twin is the last of the runs."""
    if model.faults:
        return f"{listed(model.faults)} failed here, so a gap is no evidence of rounding."
    calm, wild = model.partings
    *others, twin = wild.parted_at.values()
    widest = max(max(gaps) for gaps in calm.gaps.values())
    text = (
        f"At a learning rate of {calm.rate:g}, no run's coefficients ever differ from those by "
        f"hand by more than {number(widest, 1)} of their size. At {wild.rate:g}, "
    )
    if not any(others):
        return f"{text}they still share six digits after {wild.steps[-1]} steps."
    text += (
        f"the runs no longer all share six digits after {min(filter(None, others))} steps, and "
        f"they end with losses from {span(wild.losses.values(), '{:.4f}')}. "
    )
    if twin is None:
        return f"{text}Nudging the start by one rounding does not do that to the hand code."
    return (
        f"{text}That needs no bug. Nudge the start by a single rounding, and the hand code parts "
        f"from itself in the same way, at step {twin}: at this rate, descent magnifies the "
        "smallest difference."
    )


def gaps(axes: Axes, model: ModelStudy, run: DescentGaps) -> None:
    for k, (method, gap) in enumerate(run.gaps.items(), 1):
        style = charts.look(k) | {"markevery": (4 * k, 14), "ms": 5, "lw": 1.3}
        axes.plot(run.steps[1:], charts.decades(gap[1:]), label=label(model, method), **style)
    axes.set(xlabel="step of descent", ylabel="gap from the run by hand", ylim=(-17, 1))
    charts.in_decades(axes.yaxis)
    axes.legend()


def times(models: list[ModelStudy]) -> Markup:
    def cell(timing: ModelTiming, method: str) -> str:
        if method not in timing.calls:
            return "failed"
        text = duration(timing.calls[method].median)
        return Markup(f"<b>{text}</b>") if method in timing.quickest else text

    rows = [
        [f"{model.name}, {shape(timing.shape)}", *(cell(timing, each) for each in model.sources)]
        for model in models
        for timing in model.timings
    ]
    return table(["model, rows × columns", *models[0].sources], rows)
