"""The sentences, tables and charts of the optimisers' page."""

from markupsafe import Markup
from matplotlib.axes import Axes

from study.report import charts
from study.report.guide import float32
from study.report.markdown import table
from study.report.words import listed, number
from study.results.optimisers import (
    Destination,
    Fate,
    Namesakes,
    Optimisers,
    OptimiserSide,
    StepMatch,
)

MATCHES = {StepMatch.SAME: "yes", StepMatch.CLOSE: "nearly", StepMatch.DIFFERENT: "no"}
EARLY_STEP = 20
ENDS_SIZE = (4.2, 4.0)

Named = tuple[str, Destination]


def answer(found: Optimisers) -> str:
    if wrong := [f"{rule.name} ({way})" for rule in found.matched for way in rule.faults]:
        return f"No. Even with matched settings, the check failed for {listed(wrong)}."
    apart = matching(found, StepMatch.DIFFERENT)
    sentence = (
        f"With matched settings, yes: for each of {len(found.matched)} optimisers, the code by "
        "hand, PyTorch and JAX's library Optax take the same steps."
    )
    if not apart:
        return sentence
    return (
        f"{sentence} But with the settings left to the libraries, {len(apart)} of "
        f"{len(found.namesakes)} take other steps in PyTorch than in Optax: "
        f"{listed(pair.name for pair in apart)}."
    )


def matching(found: Optimisers, *matches: str) -> list[Namesakes]:
    return [pair for pair in found.namesakes if pair.comparison.match in matches]


def matched(found: Optimisers) -> Markup:
    rows = [
        [
            rule.name,
            Markup(f"**no: {listed(rule.faults)} failed**") if rule.faults else "yes",
            number(rule.gap, 1),
            number(rule.bound, 1),
        ]
        for rule in found.matched
    ]
    return table(["", "same steps?", "widest gap", "rounding allows up to"], rows)


def defaults(found: Optimisers) -> Markup:
    early = found.charted_steps.index(EARLY_STEP)
    rows = [
        [
            _linked(pair),
            MATCHES[pair.comparison.match],
            pair.comparison.parts_at or "never",
            number(pair.gaps[0], 1),
            number(pair.gaps[early], 1),
        ]
        for pair in matching(found, *MATCHES)
    ]
    header = ["", "same steps?", "part at step", "gap at step 1", f"gap at step {EARLY_STEP}"]
    return table(header, rows)


def _linked(pair: Namesakes) -> Markup:
    """To its lines, if it needs any."""
    if pair.comparison.match is StepMatch.SAME:
        return Markup(pair.name)
    return Markup(f"[{pair.name}](#{pair.name.lower()})")


def how_well(side: OptimiserSide) -> str:
    """What became of this side's line when it was run."""
    assert side.line
    tried = side.line.comparison
    if tried.match is StepMatch.SAME:
        return f"The steps are then the same: the widest gap is {number(tried.gap, 1)}."
    return (
        f"The steps are then nearly the same: the widest gap is {number(tried.ordinary_gap, 1)} "
        f"on ordinary gradients, and {number(tried.gap, 1)} with the tiny ones counted too."
    )


def ended(found: Optimisers, *fates: str) -> list[Named]:
    """The descents with these fates. Two that take the same steps stand as one."""
    ends = []
    for pair in found.namesakes:
        same = pair.comparison.match is StepMatch.SAME
        if same and pair.torch.destination.fate is pair.optax.destination.fate:
            ends.append((f"{pair.name} in both", pair.torch.destination))
        else:
            ends += [
                (f"{pair.name} in {s.library}", s.destination) for s in (pair.torch, pair.optax)
            ]
    return [(name, end) for name, end in ends if end.fate in fates]


def arrivals(found: Optimisers) -> str:
    ends = ended(found, Fate.ARRIVES)
    return listed(f"{name} (distance {number(end.distance, 1)})" for name, end in ends)


def stays(found: Optimisers) -> Markup:
    """What became of each descent that arrived, when it was run on."""
    rows = [
        [name, number(on.thrown_out_at) if on.thrown_out_at else "never", number(on.farthest, 1)]
        for name, end in ended(found, Fate.ARRIVES)
        if (on := end.run_on)
    ]
    return table(["", "thrown out at step", "to a distance of"], rows)


def in_float32(side: OptimiserSide) -> str:
    assert side.line
    return float32.of_lines({side.library: side.line.trials})


def balances(found: Optimisers) -> Markup:
    rows = [
        [name, number(held.decay), number(held.distance), number(end.distance), f"{held.miss:.1%}"]
        for name, end in ended(found, Fate.HELD_OFF)
        if (held := end.balance)
    ]
    return table(["", "decay λ", "predicted distance", "real distance", "miss"], rows)


def hovering(found: Optimisers) -> Markup:
    rows = [
        [
            name,
            *(
                number(x, 2)
                for x in (end.distance, end.step_length, end.stride, end.effective_rate)
            ),
        ]
        for name, end in ended(found, Fate.HOVERS)
    ]
    return table(["", "distance", "length of a step", "move per weight", "effective rate"], rows)


def stalling(found: Optimisers) -> Markup:
    rows = [
        [name, number(end.distance, 2), number(end.step_length, 2), f"{end.headway:.1%}"]
        for name, end in ended(found, Fate.STALLS)
    ]
    return table(["", "distance", "length of a step", "headway"], rows)


def under_way(found: Optimisers) -> Markup:
    ends = sorted(ended(found, Fate.UNDER_WAY), key=lambda named: named[1].effective_rate)
    rows = [
        [name, number(end.distance, 2), number(end.effective_rate, 2)]
        + [f"{fall:.0%}" for fall in (end.valley_fall, end.loss_fall)]
        for name, end in ends
    ]
    return table(["", "distance", "effective rate", "predicted fall", "real fall"], rows)


def gaps(axes: Axes, found: Optimisers, pairs: list[Namesakes]) -> None:
    """Those that take the same steps are in grey, to show what rounding alone looks like."""
    for pair in matching(found, StepMatch.SAME):
        axes.plot(found.charted_steps, charts.decades(pair.gaps), c=charts.THEME["faint"], lw=0.6)
    for k, pair in enumerate(pairs):
        style = charts.look(k) | {"markevery": (0.05 * k, 0.2), "ms": 5, "lw": 1.3}
        axes.plot(found.charted_steps, charts.decades(pair.gaps), label=pair.name, **style)
    axes.set(xscale="log", xlabel="step", ylabel="gap between the libraries", ylim=(-17.5, 1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    charts.in_decades(axes.yaxis)
    _legend_above(axes)


def distances(axes: Axes, found: Optimisers, ends: list[Named]) -> None:
    """A cross marks where weight decay is predicted to hold a descent."""
    for k, (name, end) in enumerate(ends):
        style = charts.look(k) | {"markevery": (0.05 * k, 0.2), "ms": 5, "lw": 1.3}
        axes.plot(found.charted_steps, charts.decades(end.distances), label=name, **style)
    if predicted := [end.balance.distance for _, end in ends if end.balance]:
        at_end, ink = [found.steps] * len(predicted), charts.THEME["ink"]
        axes.plot(at_end, charts.decades(predicted), "x", color=ink, ms=8, label="predicted")
    axes.set(xlabel="step", ylabel="distance from the best fit")
    axes.locator_params("x", nbins=4)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    charts.in_decades(axes.yaxis)
    _legend_above(axes)


def ends(axes: Axes, found: Optimisers) -> None:
    """A row for each optimiser, with the smaller mark on top so that equal ones both show."""
    names = [pair.name for pair in found.namesakes]
    sides = zip(*((pair.torch, pair.optax) for pair in found.namesakes), strict=True)
    for k, side in enumerate(sides):
        at = charts.decades(each.destination.distance for each in side)
        axes.plot(at, names, ls="", ms=10 - 5.5 * k, label=side[0].library, **charts.look(k))
    axes.set(xlabel=f"distance from the best fit after {found.steps:,} steps")
    axes.invert_yaxis()
    charts.in_decades(axes.xaxis)
    _legend_above(axes)
    axes.figure.subplots_adjust(left=0.23)


def _legend_above(axes: Axes) -> None:
    """The curves can go anywhere, so no place among them is safe."""
    axes.figure.subplots_adjust(top=1 - 0.45 / axes.figure.bbox.height * axes.figure.dpi)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)
