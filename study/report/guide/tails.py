"""The picture of where JAX and PyTorch lose digits."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from study.report.charts import COLOURS, THEME, WIDE
from study.report.words import number
from study.results.disagreements import DTYPES, FRAMEWORKS, Disagreements, Grade

HUES = dict(zip(FRAMEWORKS, COLOURS[1:], strict=False))  # as in the other charts
PALE = 0.45
TICKS = (-30, -1, 1, 30)
ROW, ABOVE, BELOW, NAMES = 0.21, 0.6, 0.45, 1.4  # in inches


def names(found: Disagreements) -> list[str]:
    """The cases that lose digits somewhere in their tails."""
    lose = {t.case for t in found.tails if any(grade.is_fault for grade, _, _ in t.stretches)}
    return list(dict.fromkeys(tail.case for tail in found.tails if tail.case in lose))


def size(found: Disagreements) -> tuple[float, float]:
    return WIDE[0], ABOVE + BELOW + ROW * len(names(found))


def picture(axes: Axes, found: Disagreements) -> None:
    """A row for each case and a panel for each dtype, with all the bars in one collection."""
    rows, columns = names(found), len(found.inputs)
    panels = {dtype: k * (columns + 3) for k, dtype in enumerate(DTYPES)}
    bars, colours = [], []
    for tail in (tail for tail in found.tails if tail.case in rows):
        top = rows.index(tail.case) + 0.12 + 0.38 * FRAMEWORKS.index(tail.framework)
        for grade, first, last in tail.stretches:
            if grade is not Grade.UNJUDGED:
                left = panels[tail.dtype] + found.inputs.index(first)
                right = panels[tail.dtype] + found.inputs.index(last) + 1
                bars.append([(left, top), (right, top), (right, top + 0.38), (left, top + 0.38)])
                hue = HUES[tail.framework], 1 if grade.is_trouble else PALE
                colours.append((THEME["rule"], 1) if grade is Grade.RIGHT else hue)
    axes.add_collection(PolyCollection(bars, facecolors=colours, linewidths=0))
    for k, name in enumerate(rows):
        axes.text(-1.5, k + 0.5, name, ha="right", va="center", size=9)
    for dtype, left in panels.items():
        axes.text(left + columns / 2, -0.3, dtype, ha="center", weight="bold")
    ticks = np.interp(TICKS, found.inputs, np.arange(columns) + 0.5)
    places = np.add.outer(list(panels.values()), ticks).ravel()
    axes.set_xticks(places, [number(tick) for _ in panels for tick in TICKS])
    axes.set(xlim=(0, 2 * columns + 3), ylim=(len(rows), 0), yticks=[], xlabel="input")
    axes.grid(color=THEME["faint"], linewidth=0.3)
    axes.set_axisbelow(False)
    axes.spines[:].set_visible(False)
    width, height = size(found)
    axes.figure.subplots_adjust(NAMES / width, BELOW / height, 0.995, 1 - ABOVE / height)
    key = [
        Patch(facecolor=(hue, alpha), label=f"{framework} loses {share} digits")
        for framework, hue in HUES.items()
        for alpha, share in ((1, "most"), (PALE, "some"))
    ]
    axes.figure.legend(handles=key, loc="upper center", ncols=2, borderpad=0, borderaxespad=0.1)
