"""Survival curves over Kaplan-Meier's, and calibration at a time."""

from typing import Any, NamedTuple

import numpy as np
from arviz_plots import PlotCollection, visuals
from matplotlib.ticker import MaxNLocator

from .._data.times import Estimate, Times
from .._kernels.arrays import Floats
from .figure import COLORS, GREY, Figure, by_color, set_yticks
from .legend import Entry

_LINE = 0.06  # the height of a line of numbers at risk, in units of survival
_MOST_TICKS = 500  # in a rug


class Seen(NamedTuple):
    """Some rows, and Kaplan-Meier's estimate from them."""

    times: Times
    estimate: Estimate


class Arm(NamedTuple):
    """A fitted curve, and any rows that belong to it."""

    label: str
    draws: Floats
    seen: Seen | None


def draw_curves(
    grid: Floats,
    arms: list[Arm],
    everyone: Seen,
    tail: float,
    backend: str | None,
    options: dict[str, Any],
) -> PlotCollection:
    """Draw the arms. If none has rows of its own, Kaplan-Meier's curve is that of everyone."""
    figure = Figure([panel := "survival"], 1, (7.0, 5.2), backend, options)
    start, end = grid[[0, -1]]
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(start, end))
    ticks = ticks[(start <= ticks) & (ticks <= end)]
    for arm, color in zip(arms, COLORS, strict=False):
        figure.band(panel, grid, arm.draws, tail, color)
    observed = [(arm.seen, color) for arm, color in zip(arms, COLORS, strict=False) if arm.seen]
    entries = by_color([arm.label for arm in arms])
    if not observed:
        observed = [(everyone, GREY)]
        entries.append(Entry("all rows", GREY))
    for line, ((times, seen), color) in enumerate(observed):
        steps = np.unique(np.r_[start, seen.times, times.follow_up[1]].clip(start))
        y = seen.at(steps, 0.5)[0].repeat(2)[:-1]
        figure.draw(panel, visuals.line_xy, x=steps.repeat(2)[1:], y=y, color=color, width=0.8)
        for x, count in zip(ticks, times.at_risk(ticks), strict=True):
            figure.text(panel, x, -(line + 1.8) * _LINE, str(count), color)
    figure.text(panel, (start + end) / 2, -0.8 * _LINE, "Number at risk", "black")
    margin, levels = 0.05 * (end - start), np.linspace(0, 1, 6)
    figure.draw(panel, visuals.line_xy, x=grid[[0, -1]], y=np.zeros(2), color=GREY, width=0.5)
    figure.draw(panel, visuals.set_xticks, values=ticks, labels=[f"{x:g}" for x in ticks])
    figure.draw(panel, set_yticks, values=levels, labels=[f"{y:g}" for y in levels])
    figure.draw(panel, visuals.set_xlim, limits=(start - margin, end + margin))
    figure.draw(panel, visuals.set_ylim, limits=(-(len(observed) + 1.6) * _LINE, 1.02))
    figure.label(panel, "Time", "Survival" + f", from the time {start:.4g}" * bool(start))
    title = f"Adjusted curves with {1 - 2 * tail:.0%} bands. The thin steps are Kaplan-Meier's."
    figure.legend(panel, entries, title)
    return figure.collection


def draw_calibration(
    points: Floats,
    predicted: Floats,
    time: float,
    prob: float,
    backend: str | None,
    options: dict[str, Any],
) -> PlotCollection:
    """Each row of `points` is a bin's mean prediction, its estimate, and the ends of that."""
    figure = Figure([panel := "calibration"], 1, (5.0, 5.2), backend, options)
    ends = np.array([min(points.min(), predicted.min()), max(points.max(), predicted.max())])
    ends += np.array([-0.05, 0.05]) * (np.ptp(ends) or 1.0)
    figure.draw(panel, visuals.line_xy, x=ends, y=ends, color=GREY, width=1, linestyle="C1")
    rug = np.sort(predicted)[:: -(-len(predicted) // _MOST_TICKS)]
    floor = np.full(len(rug), ends[0] + 0.015 * np.ptp(ends))
    figure.draw(panel, visuals.scatter_xy, x=rug, y=floor, color=GREY, size=9, alpha=0.4)
    figure.intervals(panel, points[:, 0], points[:, 1], points[:, 2], points[:, 3], COLORS[0])
    for limit in (visuals.set_xlim, visuals.set_ylim):
        figure.draw(panel, limit, limits=tuple(ends))
    figure.label(panel, f"Predicted survival at the time {time:.4g}", "Observed, by Kaplan-Meier")
    label = f"bins, with {prob:.0%} intervals" if np.ptp(points[:, 2:], axis=1).any() else "bins"
    figure.legend(panel, [Entry(label, COLORS[0], "point"), Entry("rows", GREY, "dot")])
    return figure.collection
