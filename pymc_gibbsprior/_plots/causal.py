"""A forest plot of subgroups' effects, and the overlap between treatments."""

from typing import Any

import numpy as np
import pandas as pd
from arviz_plots import PlotCollection, visuals
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from .._kernels.arrays import Floats
from .figure import COLORS, GREY, Figure, set_yticks
from .legend import Entry

_MOST_SUBGROUPS = 80
_ROW = 0.26  # inches for each subgroup
_BINS = 25
_MOST_DOTS = 3000


def draw_subgroups(
    table: pd.DataFrame,
    label: str,
    prob: float,
    most_unmatched: float,
    backend: str | None,
    options: dict[str, Any],
) -> PlotCollection:
    """Draw a table of `average_effect` whose first row is everyone, with a panel for two arms."""
    parts = {"effect": table}
    if table.index.nlevels > 1:
        parts = {key: table.loc[key] for key in table.index.unique(0)}
    if (n := len(table) // len(parts)) > _MOST_SUBGROUPS:
        raise ValueError(f"That is {n} subgroups, and a figure has room for {_MOST_SUBGROUPS}.")
    figure = Figure(list(parts), 1, (8.0, 1.5 + _ROW * n), backend, options)
    low, high = min(table["low"].min(), 0), max(table["high"].max(), 0)
    width, digits = high - low, max(2 - int(np.floor(np.log10(high - low))), 0)
    ticks = np.asarray(MaxNLocator(5).tick_values(low, high))
    ticks = ticks[np.abs(ticks - (low + high) / 2) <= 0.55 * width]
    entries = [Entry(f"Mean, with its {prob:.0%} interval", COLORS[0], "point")]
    if (table["unmatched"] > most_unmatched).any():
        entries.append(Entry("The same, with poor overlap", GREY, "point"))
    for panel, part in parts.items():
        for x, style in (0.0, {"color": "black"}), (part["mean"].iloc[0], {"linestyle": "C1"}):
            line: dict[str, Any] = {"color": GREY, "width": 0.8} | style
            figure.draw(
                panel, visuals.line_xy, x=np.full(2, x), y=np.array([-0.6, n - 0.5]), **line
            )
        for y, row in zip(range(n - 1, -1, -1), part.itertuples(), strict=True):
            color = GREY if row.unmatched > most_unmatched else COLORS[0]
            ends = np.array([row.low, row.high])
            figure.draw(panel, visuals.line_xy, x=ends, y=np.full(2, y), color=color, width=1.8)
            figure.draw(panel, visuals.scatter_xy, x=[row.mean], y=[y], color=color, size=36)
            shown = [f"{x:,.{digits}f}" for x in (row.mean, *ends)]
            figure.text(panel, high + 0.34 * width, y, "{} ({} to {})".format(*shown), "black")
            figure.text(panel, high + 0.72 * width, y, f"{row.rows:,}", "black")
        figure.text(panel, high + 0.34 * width, n, "Effect", "black")
        figure.text(panel, high + 0.72 * width, n, "Rows", "black")
        figure.rows(panel, part.index[::-1], 40)
        figure.draw(panel, visuals.set_ylim, limits=(-0.6, n + 0.7))
        figure.draw(panel, visuals.set_xticks, values=ticks, labels=[f"{x:,.6g}" for x in ticks])
        figure.draw(panel, visuals.set_xlim, limits=(low - 0.06 * width, high + 0.82 * width))
        figure.label(panel, label + f": {panel}" * (len(parts) > 1), None)
    figure.legend(next(iter(parts)), entries)
    return figure.collection


def draw_arms(
    arms: list[Any],
    chances: Floats,
    places: Floats,
    is_unmatched: NDArray[np.bool_],
    backend: str | None,
    options: dict[str, Any],
) -> PlotCollection:
    """Draw a panel for each arm, or with two arms for the treated one."""
    shown = {str(k): k for k in range(len(arms)) if k or len(arms) > 2}
    figure = Figure(list(shown), 3, (6.0 if len(arms) == 2 else 4.2, 4.0), backend, options)
    edges = np.linspace(0, 1, _BINS + 1)
    for panel, k in shown.items():
        highest = 0
        for sign, is_own, color in (1, places == k, COLORS[0]), (-1, places != k, COLORS[1]):
            matched, everyone = (
                np.histogram(chances[rows, k], edges)[0].repeat(2)
                for rows in (is_own & ~is_unmatched, is_own)
            )
            for bottom, top, fill in (0 * matched, matched, color), (matched, everyone, GREY):
                band = {"y_bottom": sign * bottom, "y_top": sign * top, "color": fill}
                figure.draw(
                    panel, visuals.fill_between_y, x=edges.repeat(2)[1:-1], **band, alpha=0.8
                )
            highest = max(highest, int(everyone.max()))
        ticks = MaxNLocator(6, integer=True, symmetric=True).tick_values(-highest, highest)
        figure.draw(panel, set_yticks, values=ticks, labels=[f"{abs(y):,.0f}" for y in ticks])
        figure.draw(panel, visuals.line_xy, x=edges, y=0 * edges, color="black", width=0.8)
        names = ("Treated", "Untreated") if len(arms) == 2 else (f"Given {arms[k]}", "The others")
        entries = [Entry(x, color, "point") for x, color in zip(names, COLORS, strict=False)]
        figure.legend(
            panel, entries + [Entry("Unmatched", GREY, "point")] * bool(is_unmatched.any())
        )
        figure.label(panel, f"Probability of {'treatment' if len(arms) == 2 else arms[k]}", "Rows")
    return figure.collection


def draw_doses(
    expected: Floats,
    doses: Floats,
    is_unmatched: NDArray[np.bool_],
    backend: str | None,
    options: dict[str, Any],
) -> PlotCollection:
    """Draw the rows, or an even sample of many."""
    figure = Figure([panel := "overlap"], 1, (5.5, 4.5), backend, options)
    is_shown, entries = np.arange(len(doses)) % -(-len(doses) // _MOST_DOTS) == 0, []
    for label, rows, color in ("Rows", ~is_unmatched, COLORS[0]), ("Unmatched", is_unmatched, GREY):
        if (rows := rows & is_shown).any():
            dots = {"x": expected[rows], "y": doses[rows], "color": color}
            figure.draw(panel, visuals.scatter_xy, **dots, size=12, alpha=0.5)
            entries.append(Entry(label, color, "point"))
    ends = np.array([expected.min(), expected.max()])
    figure.draw(panel, visuals.line_xy, x=ends, y=ends, color="black", width=0.8)
    figure.label(panel, "The dose that X leads one to expect", "The dose that was given")
    figure.legend(panel, entries)
    return figure.collection
