"""The report's charts, as SVG whose text stays text."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from study.report.findings import mark
from study.report.words import number
from study.results.datasets import Validation
from study.results.descent import Ending, Run
from study.results.run import Results

# The page replaces these with its own, which follow light and dark.
THEME = {"paper": "#fffffe", "ink": "#1f2329", "faint": "#8a9099", "rule": "#e4e6ea"}
# After Okabe and Ito: told apart with any colour vision, and by the markers without it.
COLOURS = ("#1f83c4", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31")
MARKERS = "os^DvPX"
WIDE, SMALL = (4.2, 2.8), (3.5, 2.8)
NO_METADATA = dict.fromkeys(["Date", "Creator", "Format", "Type"])
FLOOR = 1e-17  # where a distance of zero is drawn

STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titley": 1.02,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.unicode_minus": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "grid.color": THEME["rule"],
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], THEME["paper"]),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], THEME["faint"]),
    **dict.fromkeys(["text.color", "axes.labelcolor"], THEME["ink"]),
    **dict.fromkeys(["xtick.labelcolor", "ytick.labelcolor"], THEME["ink"]),
}


def draw(name: str, size: tuple[float, float], plot: Callable[[Axes], None]) -> str:
    # The viewer's fonts draw the text, so a glyph that Matplotlib lacks does no harm.
    with matplotlib.rc_context(STYLE | {"svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, text = Figure(size), io.StringIO()
        width, height = size
        figure.subplots_adjust(0.86 / width, 0.52 / height, 1 - 0.2 / width, 1 - 0.3 / height)
        plot(figure.subplots())
        figure.savefig(text, format="svg", metadata=NO_METADATA)
    return text.getvalue()


def look(k: int) -> Any:
    """Of the k-th curve."""
    return {"color": COLOURS[k % len(COLOURS)], "marker": MARKERS[k % len(MARKERS)]}


def distances(axes: Axes, results: Results, runs: list[Run]) -> None:
    """Later curves are thinner, and markers take turns or nest, so that equal ones all show."""
    lines = []
    for k, run in enumerate(runs):
        beneath = len(runs) - 1 - k
        marks: Any = {"ms": 5.5 + 3.5 * beneath}
        if len(run.steps) > 3 * len(runs):
            marks = {"ms": 7, "markevery": (0.2 * (k + 0.5) / len(runs), 0.2)}
        style = look(k) | marks | {"lw": 1 + 1.6 * beneath, "mec": THEME["paper"], "mew": 0.6}
        if mark(results, run.method):
            style |= {"linestyle": "--", "lw": max(style["lw"], 2)}
        lines += axes.plot(run.steps, decades(run.distances), **style)
    axes.update_datalim([(0, 0.3), (1, -6)])  # against six digits, a run that crawls looks flat
    if steady := [run for run in runs if run.status is not Ending.DIVERGED]:
        # One that blows up leaves by the top, or it would flatten all the others.
        lowest = min(-6, *(decades(run.distances).min() for run in steady))
        axes.set_ylim(lowest - 0.7, min(axes.get_ylim()[1], 5))
    axes.set(xlabel=f"step of {runs[0].optimiser}", ylabel="distance from the best fit")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    in_decades(axes.yaxis)
    axes.legend(lines, [short(run.method) + mark(results, run.method) for run in runs])


def predictions(axes: Axes, held: Validation, target: str) -> None:
    ends = min(held.actual + held.predicted), max(held.actual + held.predicted)
    axes.plot(ends, ends, color=THEME["faint"], linewidth=1)
    size = 5 if len(held.actual) > 100 else 10
    axes.plot(held.actual, held.predicted, ".", color=COLOURS[0], alpha=0.7, markersize=size, mew=0)
    axes.set(xlabel=short(f"actual {target}"), ylabel="predicted")
    axes.locator_params(nbins=4)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(lambda value, _: number(value, 6))


def decades(values: Iterable[float]) -> np.ndarray:
    """Logarithms on a linear axis: Matplotlib's own log scale overflows near 1e308."""
    return np.log10(np.nan_to_num(np.array(list(values), float), nan=np.inf).clip(FLOOR, 1e308))


def in_decades(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=True))
    axis.set_major_formatter(lambda power, _: number(10.0 ** min(power, 308), 1))


def short(text: str, most: int = 44) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
