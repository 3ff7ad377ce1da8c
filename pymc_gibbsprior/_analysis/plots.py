"""Plots, in the convention of arviz-plots: a DataTree in, a PlotCollection out."""

import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, visuals
from numpy.typing import NDArray

from .._checks import check_integer, check_real
from .._covariates.tables import Label
from .curves import InverseLink, mean_curves, read_grids, row_curves
from .figure import COLOR_NAMES, COLORS, GREY, Figure
from .selection import leading_features, size_posterior, summarise
from .statistics import own_statistics
from .trace import find_ensemble


def plot_inclusion(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    top: int = 25,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot the highest inclusion probabilities, with each chain's own value.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
    top : int
        How many features to show.
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    **pc_kwargs
        Passed to `PlotCollection.wrap`, as in every plot here.
    """
    table, by_chain = summarise(find_ensemble(idata, var_name))
    n = min(check_integer("top", top, 1), len(table))
    figure = Figure(["inclusion"], 1, (8, 4), backend, pc_kwargs)
    places = np.arange(n)
    figure.draw("inclusion", visuals.hline, 0.5, color=GREY, linestyle="C1", width=1)
    chains = by_chain.to_numpy()[:n]
    spread = np.linspace(-0.3, 0.3, chains.shape[1] + 2)[1:-1]
    x = (places[:, None] + spread).ravel()
    y = chains.ravel()
    figure.draw(
        "inclusion",
        visuals.scatter_xy,
        x=places,
        y=table["prob"].to_numpy()[:n],
        color=COLORS[0],
        size=70,
    )
    figure.draw("inclusion", visuals.scatter_xy, x=x, y=y, color=COLORS[1], size=7)
    figure.draw("inclusion", visuals.set_ylim, limits=(-0.04, 1.04))
    figure.categories("inclusion", table.index[:n], 50)
    title = "Pooled (blue) and each chain (orange)"
    if n < len(table):
        title += f"; the other {len(table) - n} are at most {table['prob'].iloc[n]:.2f}"
    figure.label("inclusion", None, "Inclusion probability", title)
    return figure.collection


def plot_model_size(
    idata: xr.DataTree, var_name: str | None = None, *, backend: str | None = None, **pc_kwargs: Any
) -> PlotCollection:
    """Plot the prior against the posterior of the number of features in use.

    The prior is conditional on the posterior median number of splits.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    """
    fitted = find_ensemble(idata, var_name)
    n_splits = int(fitted.scalars["splits"].median())
    posterior = size_posterior(idata, var_name)["used"].to_numpy()
    prior = fitted.schema.prior
    if prior.size_pmf is not None:
        prior = type(prior)(1.0, prior.concentration, prior.size_pmf[: len(posterior) - 1])
    pmf = prior.size_distribution(len(posterior) - 1, n_splits)
    last = max(np.flatnonzero(posterior)[-1] + 2, int(np.searchsorted(np.cumsum(pmf), 0.75)))
    sizes = np.arange(min(last + 1, len(pmf)))
    figure = Figure(["size"], 1, (7, 3.5), backend, pc_kwargs)
    for values, color in ((pmf, GREY), (posterior, COLORS[0])):
        figure.draw("size", visuals.line_xy, x=sizes, y=values[sizes], color=color)
        figure.draw("size", visuals.scatter_xy, x=sizes, y=values[sizes], color=color, size=14)
    ticks = sizes[:: -(-len(sizes) // 15)]
    figure.draw("size", visuals.set_xticks, values=ticks, labels=list(map(str, ticks)))
    title = f"Posterior (blue) and prior given {n_splits} splits (grey)"
    figure.label("size", "Features in use", "Probability", title)
    return figure.collection


def plot_chains(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    parameters: Sequence[str] | None = None,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot each chain's trace of sigma, the log-likelihood and the model size.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
    parameters : list of str, optional
        The scalar variables to show. By default, the first three that are not an ensemble's.
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    """
    fitted = find_ensemble(idata, var_name)
    posterior = idata["posterior"].to_dataset()
    if parameters is None:
        forests = [str(n).removesuffix("forest") for n in posterior if str(n).endswith("_forest")]
        own = {prefix + suffix for prefix in forests for suffix in ("size", "scale")}
        parameters = [str(n) for n, v in posterior.items() if v.ndim == 2 and n not in own][:3]
    traces = {
        n: posterior[n] for n in ([parameters] if isinstance(parameters, str) else parameters)
    }
    if arrays := [name for name, values in traces.items() if values.ndim != 2]:
        raise ValueError(f"`parameters` must be scalars, and {arrays[0]!r} is not.")
    statistics = own_statistics(idata, fitted)
    if "ensemble_loglik" in statistics:
        traces["log-likelihood"] = statistics["ensemble_loglik"]
    traces["model size"] = fitted.scalars["size"]
    figure = Figure(list(traces), 1, (8, 2), backend, pc_kwargs)
    for name, values in traces.items():
        for i, chain in enumerate(values.transpose("chain", "draw").to_numpy()):
            x = values["draw"].to_numpy()
            color = COLORS[i % len(COLORS)]
            figure.draw(name, visuals.line_xy, x=x, y=chain, color=color, width=0.6, alpha=0.7)
        figure.label(name, "Draw" if name == "model size" else None, name)
    return figure.collection


def plot_partial_dependence(
    idata: xr.DataTree,
    X: Any,
    features: Label | Sequence[Label] | None = None,
    var_name: str | None = None,
    *,
    grid: int | Mapping[Label, Sequence[Any]] = 25,
    inverse_link: InverseLink | None = None,
    ci_prob: float = 0.9,
    curves: int = 0,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot partial dependence with a credible band, and individual curves if asked.

    Parameters
    ----------
    idata, X, features, var_name, grid
        As for `partial_dependence`. By default, at most 12 of the selected features are shown.
    inverse_link : callable, optional
        As for `partial_dependence`: the curve is the mean of the rows' responses.
    ci_prob : float
        The probability of the equal-tailed band.
    curves : int
        Also draw the posterior mean curves of this many rows, evenly spaced through X.
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    """
    fitted = find_ensemble(idata, var_name)
    codes, index = fitted.read(X)
    tail = (1 - check_real("ci_prob", ci_prob, lambda p: 0 < p < 1, "between 0 and 1")) / 2
    n_curves = check_integer("curves", curves, 0)
    rows = np.unique(np.linspace(0, len(codes) - 1, n_curves).astype(int))
    if features is None and not isinstance(grid, Mapping):
        features = leading_features(fitted)[:12]
    grids = read_grids(fitted, codes, features, grid)
    averages = mean_curves(fitted, codes, grids, inverse_link)
    panels = [f"{each.name} " for each in grids]  # a column may be called "value" or "row"
    figure = Figure(panels, 3, (3.6, 3), backend, pc_kwargs)
    for each, panel in zip(grids, panels, strict=True):
        labels = each.labels
        is_discrete = bool(fitted.schema.encoding.columns[each.position].levels)
        x = np.arange(len(labels)) if is_discrete or labels.dtype.kind != "f" else labels
        if len(rows):
            own = row_curves(fitted, codes[rows], index[rows], each, inverse_link)
            for color, lines in _by_output(own.mean(("chain", "draw"))):
                for y in lines.to_numpy():
                    figure.draw(
                        panel, visuals.line_xy, x=x, y=y, color=color, alpha=0.25, width=0.6
                    )
        for color, draws in _by_output(averages[each.name]):
            _draw_band(figure, panel, x, draws, tail, color, is_discrete)
        if x is not labels:
            dated = labels.dtype.kind == "M"
            figure.categories(panel, np.datetime_as_string(labels, "auto") if dated else labels, 15)
        y_label = fitted.name if inverse_link is None else f"g⁻¹({fitted.name})"
        figure.label(panel, str(each.name), y_label)
    if (outputs := fitted.schema.outputs) is not None:
        key = ", ".join(f"{o} ({c})" for o, c in zip(outputs, COLOR_NAMES, strict=False))
        figure.label(panels[0], None, None, textwrap.fill(key, 36))
    return figure.collection


def _by_output(values: xr.DataArray) -> Iterator[tuple[str, xr.DataArray]]:
    """Pair each output with its colour."""
    outputs = values.transpose("output", ...) if "output" in values.dims else [values]
    return zip(itertools.cycle(COLORS), outputs)


def _draw_band(
    figure: Figure,
    panel: str,
    x: NDArray[Any],
    draws: xr.DataArray,
    tail: float,
    color: str,
    is_discrete: bool,
) -> None:
    low, high = draws.quantile([tail, 1 - tail], ("chain", "draw")).to_numpy()
    mean = draws.mean(("chain", "draw")).to_numpy()
    if is_discrete:
        ends = xr.DataArray(
            [x, low, high], {"plot_axis": ["x", "y_bottom", "y_top"]}, ["plot_axis", "level"]
        )
        figure.draw(panel, visuals.ci_line_y, ends, color=color)
        figure.draw(panel, visuals.scatter_xy, x=x, y=mean, color=color)
    else:
        figure.draw(
            panel, visuals.fill_between_y, x=x, y_bottom=low, y_top=high, color=color, alpha=0.25
        )
        figure.draw(panel, visuals.line_xy, x=x, y=mean, color=color, width=2)
