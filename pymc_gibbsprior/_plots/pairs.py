"""The map of the pairs that act together."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import PlotCollection, visuals

from .._posterior.effects.pairs import interactions
from .._validation import check_integer
from .figure import COLORS, GREY, Figure
from .legend import Entry

_WIDEST = 230  # in points, that the largest dots would take side by side


def plot_interactions(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = None,
    *,
    top: int = 10,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot a dot for each pair, whose area is its interaction's share of the variance of f.

    A pair whose `relevance` is at least 0.5 is coloured, and has its share written on it.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        The training table.
    var_name : str, optional
    top : int
        How many features to show. Those of the strongest pairs come first.
    backend, **pc_kwargs
        As for `plot_inclusion`.

    Examples
    --------
    >>> plot = pgp.plot_interactions(idata, X)
    """
    top, table = check_integer("top", top, 2), interactions(idata, var_name, X=X)
    names = pd.Index(list(dict.fromkeys(name for pair in table.index for name in pair))[:top])
    if names.empty:
        figure = Figure(["pairs"], 1, (6.0, 2.0), backend, pc_kwargs)
        figure.label("pairs", "No two features share a branch in any draw", None)
        return figure.collection
    places = np.sort([names.get_indexer(table.index.get_level_values(k)) for k in (0, 1)], axis=0)
    table, (x, y) = table[places[0] >= 0], places[:, places[0] >= 0]
    figure, n = Figure([panel := "pairs"], 1, (6.0, 5.6), backend, pc_kwargs), len(names)
    largest = min(_WIDEST / n, 40) ** 2 / max(table["share"].max(), 0.02)
    for left, up, relevance, share in zip(
        x, n - 1 - y, table["relevance"], table["share"], strict=True
    ):
        color, size = COLORS[0] if relevance >= 0.5 else GREY, max(largest * share, 1)
        figure.draw(panel, visuals.scatter_xy, x=[left], y=[up], color=color, size=size, alpha=0.5)
        if relevance >= 0.5:
            figure.text(panel, left, up, f"{share:.0%}" if share >= 0.01 else "<1%", "black")
    figure.categories(panel, names[:-1])
    figure.rows(panel, names[:0:-1])
    entries = [Entry("Relevant", COLORS[0], "point"), Entry("Not relevant", GREY, "point")]
    figure.legend(panel, entries, "Each pair's share of the variance, on the scale of f")
    return figure.collection
