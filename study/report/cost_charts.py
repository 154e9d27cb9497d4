"""The benchmark's charts."""

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from study.report.charts import COLOURS, THEME, short
from study.report.costs import by_size
from study.report.words import duration, number, shape
from study.results.cost import Cost, Kind, Timing

WIDTH, ROW_INCHES, LETTER_INCHES, TIME_INCHES = 3.8, 0.18, 0.075, 0.6
LONGEST_NAME = 22


def size(cost: Cost) -> tuple[float, float]:
    rows = sum(len(each.best_of_each) + 1.7 for each in cost.standings)
    return WIDTH, max(1, ROW_INCHES * rows)


def times(axes: Axes, cost: Cost) -> None:
    """A group of bars for each shape. An implementation keeps its place and colour in each."""
    ways = sorted(cost.ways, key=lambda way: way.kind is Kind.FLOOR)
    names = list(dict.fromkeys(way.implementation for way in ways if way.kind is not Kind.PREPARED))
    margin = 0.1 + LETTER_INCHES * min(max(map(len, names)), LONGEST_NAME)
    row, room = 0.0, WIDTH - margin - TIME_INCHES
    for standing in by_size(cost.standings):
        axes.text(-margin, row, shape(standing.shape), va="center", weight="bold")
        longest = max((best.seconds for best in standing.best_of_each), default=1)
        for best in sorted(standing.best_of_each, key=lambda b: names.index(b.implementation)):
            colour = COLOURS[names.index(best.implementation) % len(COLOURS)]
            row, length = row + 1, room * best.seconds / longest
            axes.barh(
                row, length, 0.75, color=THEME["faint"] if best.kind is Kind.FLOOR else colour
            )
            axes.text(-0.05, row, short(best.implementation, LONGEST_NAME), ha="right", va="center")
            axes.text(length + 0.05, row, duration(best.seconds), va="center")
        row += 1.7
    axes.set(position=(0, 0, 1, 1), xlim=(-margin, WIDTH - margin), ylim=(row - 1, -0.7))
    axes.set_axis_off()


def modes(axes: Axes, timings: list[Timing]) -> None:
    for label, kind in {timing.label: timing.kind for timing in timings if timing.call}.items():
        points = [(t.shape[1], t.call.median) for t in timings if t.label == label and t.call]
        style = "s--" if kind is Kind.FORWARD else "o-"
        axes.loglog(*zip(*points, strict=True), style, color=COLOURS[1], label=label)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda columns, _: number(columns)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter(NullFormatter())
    axes.set(title=f"One gradient on {timings[0].shape[0]:,} rows", xlabel="columns")
    axes.legend()
