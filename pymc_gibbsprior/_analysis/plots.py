"""Plots, in the convention of arviz-plots: a DataTree in, a PlotCollection out."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, visuals
from numpy.typing import NDArray

from .._checks import check_integer, check_real
from .._covariates.tables import Label, read_table
from .._kernels import stored
from .effects import partial_dependence
from .selection import header_counts, leading_features, size_posterior, summarise
from .trace import find_ensemble

_COLORS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#9467bd", "#8c564b", "#e377c2", "#17becf", "#bcbd22")
_COLOR_NAMES = ("blue", "orange", "green", "purple", "brown", "pink", "cyan", "olive")
_GREY = "#8a8a8a"


class _Figure:
    """A PlotCollection with named panels, which draws plain arrays."""

    def __init__(
        self,
        panels: list[str],
        columns: int,
        size: tuple[float, float],
        backend: str | None,
        options: dict[str, Any],
    ) -> None:
        columns = min(columns, len(panels))
        figure = {"figsize": (size[0] * columns, size[1] * -(-len(panels) // columns))}
        figure |= options.pop("figure_kwargs", {})
        options = {"col_wrap": columns, "figure_kwargs": figure} | options
        data = xr.Dataset(dict.fromkeys(panels, 0.0))
        self.collection = PlotCollection.wrap(data, ["__variable__"], backend=backend, **options)
        if self.collection.backend == "matplotlib":
            self.collection.viz["figure"].item().set_layout_engine("constrained")
        self._drawn = 0

    def draw(self, panel: str, visual: Callable[..., Any], data: Any = 0.0, **kwargs: Any) -> None:
        """Apply one of arviz-plots' visuals to a panel."""
        self._drawn += 1
        label = f"{visual.__name__}_{self._drawn}"
        keep = not visual.__name__.startswith("set_")  # those return no single artist
        self.collection.map(
            visual, label, data=xr.Dataset({panel: data}), store_artist=keep, **kwargs
        )

    def label(self, panel: str, x: str | None, y: str | None, title: str | None = None) -> None:
        """Name a panel's axes."""
        texts = (visuals.labelled_x, x), (visuals.labelled_y, y), (visuals.labelled_title, title)
        for visual, text in texts:
            if text is not None:
                self.draw(panel, visual, text=text)

    def categories(self, panel: str, labels: Sequence[Any] | NDArray[Any], most: int) -> None:
        """Name the positions 0, 1, ... of the x axis, thinning them if they are many."""
        places = np.arange(len(labels))[:: -(-len(labels) // most)]
        texts = [_shorten(labels[i]) for i in places]
        rotation = 90 if sum(map(len, texts)) > 24 else 0
        self.draw(panel, visuals.set_xticks, values=places, labels=texts, rotation=rotation)
        self.draw(panel, visuals.set_xlim, limits=(-0.6, len(labels) - 0.4))


def _shorten(label: Any) -> str:
    return str(label) if len(str(label)) <= 24 else f"{str(label)[:23]}…"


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
    figure, places = _Figure(["inclusion"], 1, (8, 4), backend, pc_kwargs), np.arange(n)
    figure.draw("inclusion", visuals.hline, 0.5, color=_GREY, linestyle="--", width=1)
    chains = by_chain.to_numpy()[:n]
    spread = np.linspace(-0.3, 0.3, chains.shape[1] + 2)[1:-1]
    x, y = (places[:, None] + spread).ravel(), chains.ravel()
    figure.draw(
        "inclusion",
        visuals.scatter_xy,
        x=places,
        y=table["prob"].to_numpy()[:n],
        color=_COLORS[0],
        size=70,
    )
    figure.draw("inclusion", visuals.scatter_xy, x=x, y=y, color=_COLORS[1], size=7)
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
    n_splits = int(np.median(list(header_counts(fitted, stored.N_SPLITS).elements())))
    posterior = size_posterior(idata, var_name)["used"].to_numpy()
    prior = fitted.schema.prior
    if prior.size_pmf is not None:
        prior = type(prior)(1.0, prior.concentration, prior.size_pmf[: len(posterior) - 1])
    pmf = prior.size_distribution(len(posterior) - 1, n_splits)
    last = max(np.flatnonzero(posterior)[-1] + 2, int(np.searchsorted(np.cumsum(pmf), 0.75)))
    sizes = np.arange(min(last + 1, len(pmf)))
    figure = _Figure(["size"], 1, (7, 3.5), backend, pc_kwargs)
    for values, color in ((pmf, _GREY), (posterior, _COLORS[0])):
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
    fitted, posterior = find_ensemble(idata, var_name), idata["posterior"].to_dataset()
    if parameters is None:
        forests = [str(n).removesuffix("forest") for n in posterior if str(n).endswith("_forest")]
        own = {prefix + suffix for prefix in forests for suffix in ("size", "scale")}
        parameters = [str(n) for n, v in posterior.items() if v.ndim == 2 and n not in own][:3]
    traces = {
        n: posterior[n] for n in ([parameters] if isinstance(parameters, str) else parameters)
    }
    if arrays := [name for name, values in traces.items() if values.ndim != 2]:
        raise ValueError(f"`parameters` must be scalars, and {arrays[0]!r} is not.")
    if "sample_stats" in idata.children:
        log_likelihood = idata.children["sample_stats"].to_dataset()["ensemble_loglik"]
        traces["log-likelihood"] = log_likelihood.isel(dict.fromkeys(log_likelihood.dims[2:], -1))
    sizes = np.array([payload[stored.N_USED] for payload in fitted.payloads()])
    traces["model size"] = fitted.label(sizes, {}, "size")
    figure = _Figure(list(traces), 1, (8, 2), backend, pc_kwargs)
    for name, values in traces.items():
        for i, chain in enumerate(values.transpose("chain", "draw").to_numpy()):
            x, color = values["draw"].to_numpy(), _COLORS[i % len(_COLORS)]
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
    inverse_link: Callable[[xr.DataArray], Any] | None = None,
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
        Applied to each draw of a curve, after the mean over rows. It gets a DataArray, so a
        softmax can use its `output` dimension.
    ci_prob : float
        The probability of the equal-tailed band.
    curves : int
        Also draw the posterior mean curves of this many rows, evenly spaced through X.
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    """
    fitted, table = find_ensemble(idata, var_name), read_table(X)
    tail = (1 - check_real("ci_prob", ci_prob, lambda p: 0 < p < 1, "between 0 and 1")) / 2
    if features is None and not isinstance(grid, Mapping):
        features = leading_features(fitted)[:12]
    averages = partial_dependence(idata, table, features, var_name, grid=grid)
    rows = np.unique(np.linspace(0, len(table) - 1, check_integer("curves", curves, 0)).astype(int))
    columns = {column.name: column for column in fitted.schema.encoding.columns}
    panels = {name: f"{name} " for name in averages}  # a column may be called "value" or "row"
    figure = _Figure(list(panels.values()), 3, (3.6, 3), backend, pc_kwargs)

    def by_output(values: xr.DataArray) -> xr.DataArray:
        values = values if inverse_link is None else values.copy(data=inverse_link(values))
        return (
            values.transpose("output", ...)
            if "output" in values.dims
            else values.expand_dims("output")
        )

    for name, average in averages.items():
        panel, labels, is_discrete = (
            panels[name],
            average["value"].to_numpy(),
            bool(columns[name].levels),
        )
        x = np.arange(len(labels)) if is_discrete or labels.dtype.kind != "f" else labels
        if len(rows):
            own = partial_dependence(
                idata,
                table.iloc[rows],
                [name],
                var_name,
                grid={name: list(labels)},
                individual=True,
            )
            for i, output in enumerate(by_output(own[name]).mean(("chain", "draw")).to_numpy()):
                for y in output:
                    figure.draw(
                        panel,
                        visuals.line_xy,
                        x=x,
                        y=y,
                        color=_COLORS[i % len(_COLORS)],
                        alpha=0.25,
                        width=0.6,
                    )
        for i, draws in enumerate(by_output(average)):
            _draw_band(figure, panel, x, draws, tail, _COLORS[i % len(_COLORS)], is_discrete)
        if x is not labels:
            dated = labels.dtype.kind == "M"
            figure.categories(panel, np.datetime_as_string(labels, "auto") if dated else labels, 15)
        figure.label(
            panel, str(name), fitted.name if inverse_link is None else f"g⁻¹({fitted.name})"
        )
    if (outputs := fitted.schema.outputs) is not None:
        key = ", ".join(f"{o} ({c})" for o, c in zip(outputs, _COLOR_NAMES, strict=False))
        figure.label(next(iter(panels.values())), None, None, textwrap.fill(key, 36))
    return figure.collection


def _draw_band(
    figure: _Figure,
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
