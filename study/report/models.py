"""The sentences, tables and chart of the four other models."""

from markupsafe import Markup
from matplotlib.axes import Axes

from study.report import charts
from study.report.markdown import table
from study.report.words import duration, listed, number, shape, span
from study.results.models import ModelCheck, ModelStudy, Parting

LOST = 3  # so many digits fewer than the best at a point are more than the order of a sum explains


def label(model: ModelStudy, method: str) -> str:
    return f"{method} (failed)" if method in model.faults else method


def answer(models: list[ModelStudy]) -> str:
    if wrong := [f"{method} on {model.name}" for model in models for method in model.faults]:
        return f"No: {listed(wrong)} failed."
    losers = listed(check.method for model in models for check in _lossy(model))
    but = f", but where a model is very sure of itself, digits are lost by {losers}"
    return f"Yes: all the formulas are proved right{but if losers else ''}."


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
        f"At a learning rate of {calm.rate:g}, no run is ever further from the one by hand than "
        f"{number(widest, 1)} of its size. At {wild.rate:g}, "
    )
    if not any(others):
        return f"{text}they still share six digits after {wild.steps[-1]} steps."
    text += (
        f"JAX and PyTorch no longer share six digits with it after "
        f"{span(filter(None, others))} steps, and the final losses range from "
        f"{span(wild.losses.values(), '{:.4f}')}. "
    )
    if twin is None:
        return f"{text}The hand code, from a start nudged in its last bit, stays with it."
    return (
        f"{text}That is rounding, not a bug: the hand code parts from itself at step {twin}, if "
        "its start is nudged in the last bit. Steps this long overshoot, and each can enlarge "
        "whatever small difference there was."
    )


def gaps(axes: Axes, model: ModelStudy, run: Parting) -> None:
    for k, (method, gap) in enumerate(run.gaps.items(), 1):
        style = charts.look(k) | {"markevery": (4 * k, 14), "ms": 5, "lw": 1.3}
        axes.plot(run.steps[1:], charts.decades(gap[1:]), label=label(model, method), **style)
    axes.set(xlabel="step of descent", ylabel="gap from the run by hand", ylim=(-17, 1))
    charts.in_decades(axes.yaxis)
    axes.legend()


def quickest(models: list[ModelStudy]) -> str:
    def leaders(size: int) -> str:
        led: dict[str, list[str]] = {}
        for model in models:
            if calls := model.timings[size].calls:
                best = min(calls.values(), key=lambda seconds: seconds.median)
                tied = [method for method, seconds in calls.items() if seconds.low <= best.high]
                led.setdefault(" tied with ".join(tied), []).append(model.name)
        return "; ".join(f"{method} for {listed(names)}" for method, names in led.items())

    return f"The quickest on few rows: {leaders(0)}. On many: {leaders(-1)}."


def times(models: list[ModelStudy]) -> Markup:
    rows = [
        [f"{model.name}, {shape(timing.shape)}"]
        + [duration(s.median) if (s := timing.calls.get(m)) else "failed" for m in model.sources]
        for model in models
        for timing in model.timings
    ]
    return table(["rows × columns", *models[0].sources], rows)
