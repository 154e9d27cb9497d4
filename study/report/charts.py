"""The report's charts, as SVG whose text stays text."""

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from study.report.words import number
from study.results import Contours, Dataset, Optimiser, Results, Run

# The page replaces these with its own, which follow light and dark.
THEME = {"paper": "#fffffe", "ink": "#1f2329", "faint": "#8a9099", "rule": "#e4e6ea"}
# After Okabe and Ito: told apart with any colour vision, and by the markers without it.
COLOURS = ("#1f83c4", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31")
MARKERS = "os^DvPX"
WIDE, SMALL = (4.8, 3.1), (3.5, 2.8)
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


class Charts:
    """Draws on request and keeps the files. An implementation looks the same in every chart."""

    def __init__(self, results: Results) -> None:
        self.files: dict[str, str] = {}
        self.order = [run.method for d in results.datasets[:1] for run in d.convergence.runs]

    def draw(self, name: str, size: tuple[float, float], plot: Callable[[Axes], None]) -> str:
        # The viewer's fonts draw the text, so a glyph that Matplotlib lacks does no harm.
        with matplotlib.rc_context(STYLE | {"svg.hashsalt": name}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure, text = Figure(size), io.StringIO()
            width, height = size
            figure.subplots_adjust(0.78 / width, 0.52 / height, 1 - 0.2 / width, 1 - 0.3 / height)
            plot(figure.subplots())
            figure.savefig(text, format="svg", metadata=NO_METADATA)
        self.files[f"{name}.svg"] = text.getvalue()
        return f"{name}.svg"

    def _look(self, implementation: str) -> Any:
        k = self.order.index(implementation) % len(COLOURS)
        return {"color": COLOURS[k], "marker": MARKERS[k], "markersize": 5}

    def distances(
        self, axes: Axes, title: str, runs: list[Run], forecast: float | None = None
    ) -> None:
        """Later curves are thinner, and markers take turns or nest, so that equal ones all show."""
        lines = []
        for k, run in enumerate(runs):
            beneath = len(runs) - 1 - k
            look = self._look(run.method) | {"mec": THEME["paper"], "mew": 0.6}
            if len(run.steps) > 3 * len(runs):
                look |= {"markersize": 7, "markevery": (0.2 * (k + 0.5) / len(runs), 0.2)}
            else:
                look |= {"markersize": 5.5 + 3.5 * beneath}
            lines += axes.plot(run.steps, _decades(run.distances), lw=1 + 1.6 * beneath, **look)
        axes.update_datalim([(0, 0.3), (1, -6)])  # against six digits, a run that crawls looks flat
        labels, optimiser, last = [run.method for run in runs], runs[0].optimiser, runs[0].steps[-1]
        if forecast is not None and optimiser is Optimiser.DESCENT and forecast <= last:
            lines += axes.plot(forecast, -6, "+", color=THEME["ink"], markersize=13, mew=1.4)
            labels.append("forecast")
        axes.set(title=_short(title), xlabel=f"step of {optimiser}")
        axes.set(ylabel="distance to the closed form")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        _in_decades(axes.yaxis)
        axes.legend(lines, map(_short, labels))

    def contours(self, axes: Axes, picture: Contours) -> None:
        path, optimum, hessian = map(np.array, (picture.path, picture.optimum, picture.hessian))
        path = path[np.all(np.abs(path) < 1e6, axis=1)]  # a wrong gradient may leave the map
        corners = np.vstack([path, optimum])
        reach = 0.72 * np.ptp(corners, axis=0)
        if picture.condition < 1e3:
            reach = reach.max() * np.array([1.27, 1.0])  # equal units, so that a circle is round
        centre = (corners.min(axis=0) + corners.max(axis=0)) / 2
        limits = np.array([centre - reach, centre + reach])
        values, vectors = np.linalg.eigh(hessian)
        far = np.array([*limits, limits.diagonal(), limits[::-1].diagonal()]) - optimum
        outermost = max(np.sqrt(corner @ hessian @ corner) for corner in far)
        angles = np.linspace(0, 2 * np.pi, 121)
        circle = np.array([np.cos(angles), np.sin(angles)])
        for height in np.linspace(0, outermost, 11)[1:]:
            ring = optimum[:, None] + vectors @ (height * circle / np.sqrt(values)[:, None])
            axes.plot(*ring, color=THEME["faint"], linewidth=0.6)
        axes.plot(*path.T, linewidth=1.3, **self._look(self.order[0]) | {"markersize": 3.5})
        axes.plot(*optimum, "*", color=THEME["ink"], markersize=10)
        for text, point in (("start", path[0]), ("w*", optimum)):
            axes.annotate(text, tuple(point), (7, 5), textcoords="offset points")
        axes.set(title=f"{picture.title}: κ = {number(picture.condition)}")
        axes.set(xlim=limits[:, 0], ylim=limits[:, 1])
        axes.set(xlabel=f"w for {picture.axes[0]}", ylabel=f"w for {picture.axes[1]}")
        axes.locator_params(nbins=5)
        axes.grid(False)

    def predictions(self, axes: Axes, dataset: Dataset) -> None:
        assert dataset.validation is not None
        actual, predicted = dataset.validation.actual, dataset.validation.predicted
        ends = min(actual + predicted), max(actual + predicted)
        axes.plot(ends, ends, color=THEME["faint"], linewidth=1)
        size = 5 if len(actual) > 100 else 9
        axes.plot(actual, predicted, ".", color=THEME["ink"], alpha=0.6, markersize=size, mew=0)
        title = _short(dataset.name)
        axes.ticklabel_format(scilimits=(-3, 5))
        axes.set(title=title, xlabel=_short(f"actual {dataset.target}"), ylabel="predicted")
        axes.locator_params(nbins=5)


def _decades(values: Iterable[float]) -> np.ndarray:
    """Logarithms on a linear axis: Matplotlib's own log scale overflows near 1e308."""
    return np.log10(np.nan_to_num(np.array(list(values), float), nan=np.inf).clip(FLOOR, 1e308))


def _in_decades(axis: Any, label: Callable[[float], str] = lambda value: number(value, 1)) -> None:
    low, high = axis.get_view_interval()
    one_two_five = np.add.outer(np.arange(np.floor(low), high), np.log10([1, 2, 5])).ravel()
    axis.set_major_locator(
        MaxNLocator(6, integer=True) if high - low > 2.5 else FixedLocator(one_two_five.tolist())
    )
    axis.set_major_formatter(FuncFormatter(lambda power, _: label(10.0 ** min(power, 308))))


def _short(text: str) -> str:
    return text if len(text) <= 44 else text[:43] + "…"
