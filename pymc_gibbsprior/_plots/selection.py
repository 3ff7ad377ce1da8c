"""Plots, in the convention of arviz-plots: a DataTree in, a PlotCollection out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, visuals

from .._posterior.effects.importance import measure
from .._posterior.effects.link import InverseLink
from .._posterior.probabilities import probabilities_of
from .._posterior.selection import size_posterior
from .._posterior.statistics import own_statistics
from .._posterior.trace import find_ensemble
from .._posterior.transformation import response_link, stays_transformed
from .._posterior.usage import read_usage
from .._validation import check_integer, tail_of
from .figure import COLORS, GREY, Figure, by_color
from .legend import Entry

_CURVE_DRAWS = 200


def plot_inclusion(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    top: int = 25,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot the most relevant features, with each chain's own value and the probability of use.

    A trace that does not hold the relevance gets the probability of use in its place.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
    top : int
        How many features to show.
    backend : {"matplotlib", "bokeh", "plotly"}, optional
    **pc_kwargs
        Passed to `PlotCollection.wrap`, as in every plot here.

    Examples
    --------
    >>> plot = pgp.plot_inclusion(idata, top=10)
    """
    fitted = find_ensemble(idata, var_name)
    usage = read_usage(fitted)
    leading = probabilities_of(fitted, usage)
    has_relevance = leading.name == "relevance"
    shown = leading.mean.iloc[: check_integer("top", top, 1)]
    n = len(shown)
    figure = Figure(["inclusion"], 1, (8, 4), backend, pc_kwargs)
    places = np.arange(n)
    figure.draw("inclusion", visuals.hline, 0.5, color=GREY, linestyle="C1", width=1)
    legend = [
        Entry("Relevant" if has_relevance else "In use", COLORS[0], "point"),
        Entry("By chain", COLORS[1], "dot"),
    ]
    edges = (places[:, None] + [-0.5, 0.5]).ravel()
    if has_relevance:
        in_use = probabilities_of(fitted, usage, "prob").mean.reindex(shown.index).to_numpy()
        figure.draw("inclusion", visuals.line_xy, x=edges, y=in_use.repeat(2), color=GREY)
        legend.append(Entry("In use", GREY))
    prior = fitted.prior_inclusion[fitted.features.get_indexer(shown.index)]
    if np.isfinite(prior).all():
        figure.draw("inclusion", visuals.line_xy, x=edges, y=prior.repeat(2), color=COLORS[2])
        legend.append(Entry("In use, a priori", COLORS[2]))
    chains = leading.by_chain.to_numpy()[:n]
    x = (places[:, None] + np.linspace(-0.3, 0.3, chains.shape[1] + 2)[1:-1]).ravel()
    pooled = shown.to_numpy()
    figure.draw("inclusion", visuals.scatter_xy, x=places, y=pooled, color=COLORS[0], size=70)
    figure.draw("inclusion", visuals.scatter_xy, x=x, y=chains.ravel(), color=COLORS[1], size=7)
    figure.draw("inclusion", visuals.set_ylim, limits=(-0.04, 1.04))
    figure.categories("inclusion", shown.index)
    n_others = len(leading.mean) - n
    others = f"The other {n_others} have at most {leading.mean.iloc[n]:.2f}" if n_others else None
    figure.label("inclusion", others, "Probability")
    figure.legend("inclusion", legend)
    return figure.collection


def plot_importance(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = None,
    *,
    top: int = 15,
    groups: Mapping[Any, Any] | None = None,
    inverse_link: InverseLink | None = None,
    ci_prob: float = 0.9,
    transformed: bool = False,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot the largest shares of f's variance, above those features' relevance.

    A group made here counts as relevant in a draw if any member is. The last panel has the R²
    with which the features up to each one reproduce f, when the rest are averaged out.
    It is from about 200 draws.

    Parameters
    ----------
    idata, X, var_name, groups, inverse_link, ci_prob, transformed
        As for `importance`.
    top : int
        How many features to show.
    backend : {"matplotlib", "bokeh", "plotly"}, optional

    Examples
    --------
    >>> plot = pgp.plot_importance(idata, X)
    """
    top = check_integer("top", top, 1)
    fitted = find_ensemble(idata, var_name)
    link = response_link(idata, fitted, inverse_link, transformed)
    units, shares, _, tables = measure(fitted, X, groups, link, ci_prob)
    order = np.argsort(-sum(table["total"].to_numpy() for table in tables), kind="stable")[:top]
    reproduced = shares.reproduced(fitted.thinned(_CURVE_DRAWS), order)
    usage = read_usage(fitted)
    event, happens = next(iter(usage.events.items()))
    members = (fitted.schema.features.of_column[units.of_column == unit] for unit in order)
    chances = [happens[:, np.isin(usage.features, own)].any(axis=1).mean() for own in members]
    panels = ["share", "inclusion", "reproduced"]
    figure = Figure(panels, 1, (8, 2.6), backend, pc_kwargs)
    places = np.arange(len(order))
    offsets = np.linspace(-0.35, 0.35, len(tables) + 2)[1:-1]
    for output, (table, offset) in enumerate(zip(tables, offsets, strict=True)):
        color = COLORS[output % len(COLORS)]
        x = places + offset
        shown = table.iloc[order]
        total, low, high = shown[["total", "total_low", "total_high"]].to_numpy().T
        figure.intervals("share", x, total, low, high, color)
        figure.draw(
            "share", visuals.scatter_xy, x=x, y=shown["main"].to_numpy(), color=GREY, size=9
        )
        figure.band("reproduced", places, reproduced[:, output], tail_of(ci_prob), color)
    figure.draw("inclusion", visuals.hline, 0.5, color=GREY, linestyle="C1", width=1)
    figure.draw("inclusion", visuals.scatter_xy, x=places, y=np.array(chances), color=COLORS[0])
    figure.draw("inclusion", visuals.set_ylim, limits=(-0.06, 1.06))
    names = [units.names[unit] for unit in order]
    for panel in panels:
        figure.categories(panel, names if panel == "reproduced" else [""] * len(names))
    totals = [f"Total for {output}" for output in fitted.schema.outputs or ()] or ["Total"]
    legend = [*by_color(totals, "point"), Entry("Main effect", GREY, "dot")]
    figure.legend("share", legend)
    scale = ",\ntransformed scale" * stays_transformed(idata, fitted, transformed)
    figure.label("share", None, f"Share of variance{scale}\n({ci_prob:.0%} interval)")
    figure.label("inclusion", None, "Relevance" if event == "relevance" else "Probability of use")
    figure.label("reproduced", None, "R² up to this feature")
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

    Examples
    --------
    >>> plot = pgp.plot_model_size(idata)
    """
    fitted = find_ensemble(idata, var_name)
    splits = fitted.scalars["splits"].to_numpy()
    n_splits = int(
        np.median(splits[splits > 0] if splits.any() else fitted.first.header.n_learners)
    )
    posterior = size_posterior(idata, var_name)["used"].to_numpy()
    prior = fitted.schema.prior
    n_included = len(fitted.schema.included)
    if prior.size_pmf is not None:
        prior = replace(prior, size_pmf=prior.size_pmf[: len(posterior) - max(n_included, 1)])
    pmf = prior.size_distribution(len(posterior) - 1, n_splits, n_included=n_included)
    last = max(np.flatnonzero(posterior)[-1] + 2, int(np.searchsorted(np.cumsum(pmf), 0.75)))
    sizes = np.arange(min(last + 1, len(pmf)))
    figure = Figure(["size"], 1, (7, 3.5), backend, pc_kwargs)
    for values, color in ((pmf, GREY), (posterior, COLORS[0])):
        figure.draw("size", visuals.line_xy, x=sizes, y=values[sizes], color=color)
        figure.draw("size", visuals.scatter_xy, x=sizes, y=values[sizes], color=color, size=14)
    ticks = sizes[:: -(-len(sizes) // 15)]
    figure.draw("size", visuals.set_xticks, values=ticks, labels=list(map(str, ticks)))
    legend = [Entry("Posterior", COLORS[0]), Entry(f"Prior, given {n_splits} splits", GREY)]
    figure.legend("size", legend)
    figure.label("size", "Features in use", "Probability")
    return figure.collection


def plot_chains(
    idata: xr.DataTree,
    var_name: str | None = None,
    *,
    parameters: Sequence[str] | None = None,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot each chain's trace of sigma, the log-likelihood, s and the model size.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional
    parameters : list of str, optional
        The scalar variables to show. By default, the first three that are not an ensemble's.
    backend : {"matplotlib", "bokeh", "plotly"}, optional

    Examples
    --------
    >>> plot = pgp.plot_chains(idata, parameters=["sigma"])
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
    scale = fitted.scalars["scale"]
    if (scale != scale[0, 0]).any():
        labels = [f" of {output}" for output in fitted.schema.outputs or ()] or [""]
        traces |= {
            f"{fitted.name}_scale{label}": scale[..., i] for i, label in enumerate(labels[:3])
        }
    traces["model size"] = fitted.scalars["size"]
    figure = Figure(list(traces), 1, (8, 2), backend, pc_kwargs)
    for name, values in traces.items():
        for i, chain in enumerate(values.transpose("chain", "draw").to_numpy()):
            x = values["draw"].to_numpy()
            color = COLORS[i % len(COLORS)]
            figure.draw(name, visuals.line_xy, x=x, y=chain, color=color, width=0.6, alpha=0.7)
        figure.label(name, "Draw" if name == "model size" else None, name)
    figure.legend(next(iter(traces)), by_color([f"Chain {i}" for i in posterior["chain"].values]))
    return figure.collection
