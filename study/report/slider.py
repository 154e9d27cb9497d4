"""Two charts for each scaling. On a screen, slider.js draws in place of their fixed rates."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from study.report.charts import THEME, decades, in_decades, look
from study.report.words import number
from study.results.descent import Bowl, Ending, Playground

DECADES = (-8, 4)
ROUND, STRAIGHT = (
    1.1,
    1000,
)  # under the one κ a bowl looks round; over the other, its walls straight


def data(playground: Playground) -> dict:
    """All that the script is told: numbers, and nothing that a user wrote."""
    bowls = [
        {"X": bowl.X, "y": bowl.y, "optimum": bowl.optimum, "unit": bowl.unit}
        | {"limit": bowl.forecast.rate_limit, "windows": _windows(playground, bowl)}
        for bowl in playground.bowls
    ]
    shared = {"start": playground.start, "steps": playground.steps, "target": playground.target}
    return shared | {"rates": playground.rates, "bowls": bowls}


def _windows(playground: Playground, bowl: Bowl) -> list:
    """The x and y limits of each chart. Where it can, the first keeps a circle round."""
    ends = np.array([playground.start, bowl.optimum])
    reach = np.maximum(0.7 * np.ptp(ends, axis=0), (1.9, 1.5))
    centre = ends.mean(axis=0)
    plane = np.column_stack([centre - reach, centre + reach])
    return [plane.tolist(), [(0, playground.steps), DECADES]]


def outline(bowl: Bowl) -> str:
    if bowl.forecast.condition <= ROUND:
        return "a round bowl"
    long = bowl.forecast.condition > STRAIGHT
    valley = "a valley so long that it looks straight" if long else "an oval valley"
    return f"{valley}; the dotted line is its floor"


def contours(axes: Axes, playground: Playground, bowl: Bowl) -> None:
    (xlim, ylim), _ = _windows(playground, bowl)
    optimum, hessian = np.array(bowl.optimum), np.array(bowl.hessian)
    values, vectors = np.linalg.eigh(hessian)
    corners = np.array([(x, y) for x in xlim for y in ylim]) - optimum
    angles = np.linspace(0, 2 * np.pi, 61)
    ellipse = vectors @ (np.array([np.cos(angles), np.sin(angles)]) / np.sqrt(values)[:, None])
    for height in np.linspace(0, max(np.sqrt(c @ hessian @ c) for c in corners), 9)[1:]:
        axes.plot(*optimum[:, None] + height * ellipse, color=THEME["faint"], linewidth=0.6)
    if bowl.forecast.condition > ROUND:
        floor = optimum + vectors[:, 0]
        axes.axline(tuple(optimum), tuple(floor), color=THEME["ink"], linestyle=":", linewidth=1)
    axes.plot(*optimum, "*", color=THEME["ink"], markersize=10, zorder=3, gid="goal")
    axes.annotate(
        "start", (playground.start[0], playground.start[1]), (-26, 4), textcoords="offset points"
    )
    axes.annotate("best fit", tuple(optimum), (7, -11), textcoords="offset points")
    for k, walk in enumerate(bowl.walks):
        path = np.array([point for point in walk.path if np.abs(point).max() < 1e3])
        axes.plot(*path.T, **_look(k), markersize=3.5)
    axes.set(title=f"The loss on {bowl.scaling} data", xlim=xlim, ylim=ylim)
    axes.set(xlabel="coefficient of height", ylabel="intercept")
    axes.locator_params(nbins=5)
    axes.grid(False)
    axes.patch.set_gid("frame")


def course(axes: Axes, playground: Playground, bowl: Bowl) -> None:
    _, (xlim, ylim) = _windows(playground, bowl)
    axes.axhline(np.log10(playground.target), color=THEME["faint"], linestyle="--", linewidth=1)
    for k, walk in enumerate(bowl.walks):
        zigzag = "overshoots, " if walk.overshoots and walk.status is not Ending.DIVERGED else ""
        label = f"rate {number(walk.rate)}: {zigzag}{walk.status}"
        axes.plot(walk.steps, decades(walk.distances), **_look(k), markevery=0.2, ms=4, label=label)
    axes.set(title=f"Descent on {bowl.scaling} data", xlim=xlim, ylim=ylim)
    axes.set(xlabel="step", ylabel="distance from the best fit")
    in_decades(axes.yaxis)
    axes.legend(frameon=True, edgecolor=THEME["rule"]).set_gid("fixed-legend")
    axes.patch.set_gid("frame")


def _look(k: int) -> Any:
    return look(k) | {"linewidth": 1.3, "gid": f"fixed-{k}"}
