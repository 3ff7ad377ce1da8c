"""A panel's legend, on each back end. Those of arviz-plots are for whole figures, and of lines."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from matplotlib.lines import Line2D

_POINTS = {"line": 0, "point": 7, "dot": 3}  # the width of each mark's marker


class Entry(NamedTuple):
    """What one colour and mark stand for."""

    label: str
    color: str
    mark: Literal["line", "point", "dot"] = "line"


def _on_matplotlib(axis: Any, entries: Sequence[Entry], title: str | None, columns: int) -> None:
    handles = [
        Line2D([], [], color=color, linestyle="-" if mark == "line" else "", marker="o")
        for _, color, mark in entries
    ]
    for handle, entry in zip(handles, entries, strict=True):
        handle.set_markersize(_POINTS[entry.mark])
    legend = axis.legend(
        handles,
        [entry.label for entry in entries],
        title=title,
        ncols=columns,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        frameon=False,
        borderaxespad=0,
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1.2,
    )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)


def _on_plotly(plot: Any, entries: Sequence[Entry], title: str | None, columns: int) -> None:
    for label, color, mark in entries:
        plot.add_scatter(
            x=[None],
            y=[None],
            name=label,
            mode="lines" if mark == "line" else "markers",
            line_color=color,
            marker={"color": color, "size": _POINTS[mark]},
            showlegend=True,
            legendgroup=title,
            legendgrouptitle_text=title,
        )
    plot.figure.update_layout(showlegend=True)


def _on_bokeh(plot: Any, entries: Sequence[Entry], title: str | None, columns: int) -> None:
    for label, color, mark in entries:
        if mark == "line":
            plot.line([], [], color=color, legend_label=label)
        else:
            plot.scatter([], [], color=color, size=_POINTS[mark], legend_label=label)
    [legend] = plot.legend
    legend.update(title=title, ncols=columns, location="center", border_line_color=None)
    plot.center.remove(legend)
    plot.add_layout(legend, "above")


LEGENDS: dict[str, Callable[[Any, Sequence[Entry], str | None, int], None]] = {
    "matplotlib": _on_matplotlib,
    "plotly": _on_plotly,
    "bokeh": _on_bokeh,
}
