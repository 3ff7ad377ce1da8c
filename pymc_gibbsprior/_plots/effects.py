"""The plot of partial dependence, and of accumulated local effects."""

import itertools
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection, visuals

from .._data.partners import some_rows
from .._data.tables import Label
from .._kernels.arrays import Floats
from .._posterior.effects.curves import Curves
from .._posterior.effects.grids import Axis, Grid, Key, read_grids
from .._posterior.effects.link import InverseLink
from .._posterior.selection import leading_features
from .._posterior.trace import find_ensemble
from .._posterior.transformation import response_link, stays_transformed
from .._validation import check_flags, check_integer, check_real, tail_of
from .figure import COLORS, GREY, Figure, by_color

_MOST_PANELS = 12
_MOST_TICKS = 200  # of a rug
_SLICES = (0.1, 0.5, 0.9)  # the places in the second column's grid that get a curve


class _Panel(NamedTuple):
    name: str
    axis: Axis
    colours: tuple[str | None, list[Any]]  # what they stand for, and the label of each
    draws: Floats  # (colours, draws, points)
    rows: Floats  # (colours, rows, points), of the rows that have their own curves


def plot_partial_dependence(
    idata: xr.DataTree,
    X: Any,
    features: Label | Sequence[Key] | None = None,
    var_name: str | None = None,
    *,
    grid: int | Mapping[Label, Sequence[Any]] = 25,
    inverse_link: InverseLink | None = None,
    ci_prob: float = 0.9,
    curves: int = 0,
    accumulated: bool = False,
    reference: Mapping[Label, Any] | None = None,
    share_y: bool = True,
    rug: bool = True,
    bulk: float = 0.95,
    outcome: str | None = None,
    transformed: bool = False,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Plot partial dependence with a credible band, and individual curves if asked.

    Categorical and two-valued columns are drawn as points with intervals. A pair of columns is
    drawn along the first, with a curve for a few values of the second.

    Parameters
    ----------
    idata, X, features, var_name, grid, accumulated, reference, transformed
        As for `partial_dependence`. By default, at most 12 of the selected features are shown.
    inverse_link : callable, optional
        As for `partial_dependence`: the curve is the mean of the rows' responses.
    ci_prob : float
        The probability of the equal-tailed band.
    curves : int
        Also draw the posterior mean curves of this many rows, evenly spaced through X.
    share_y : bool
        Give all panels one range, so that a small effect looks small.
    rug : bool
        Mark where the rows lie.
    bulk : float
        The share of a column's values, about its middle, that its default grid spans.
    outcome : str, optional
        What the y axis shows. By default it is named after the observed variable, or after its
        `long_name` attribute in the trace.
    backend : {"matplotlib", "bokeh", "plotly"}, optional

    Examples
    --------
    >>> plot = pgp.plot_partial_dependence(idata, X, ["dose", ("dose", "site")])
    """
    check_flags(share_y=share_y, rug=rug, accumulated=accumulated)
    tail = tail_of(ci_prob)
    bulk = check_real("bulk", bulk, lambda share: 0 < share <= 1, "above 0 and up to 1")
    if check_integer("curves", curves, 0) and accumulated:
        raise ValueError("`accumulated` effects are means over rows, so they have no `curves`.")
    fitted = find_ensemble(idata, var_name)
    link = response_link(idata, fitted, inverse_link, transformed)
    on = Curves(fitted, *fitted.read(X), link)
    if features is None and reference is None and not isinstance(grid, Mapping):
        features = leading_features(fitted)[:_MOST_PANELS]
    grids = [
        _sliced(on, g, grid) for g in read_grids(fitted, on.codes, features, grid, reference, bulk)
    ]
    means = {g.key: on.accumulated(g) for g in grids} if accumulated else on.means(grids)
    rows = some_rows(len(on.rows), curves)
    of_rows = Curves(fitted, on.codes[rows], on.rows[rows], link)
    panels = [panel for g in grids for panel in _panels(g, means[g.key], of_rows)]
    figure = Figure([panel.name for panel in panels], 3, (3.6, 3), backend, pc_kwargs)
    y_label = outcome or _outcome(idata, fitted.name, link is not None)
    if not outcome and stays_transformed(idata, fitted, transformed):
        y_label += ", on the transformed scale"
    are_changes = bool(reference or accumulated)
    y_label = textwrap.fill(f"Change in {y_label}" if are_changes else y_label, 28)
    for i, panel in enumerate(panels):
        limits = _limits(panels if share_y else [panel], tail, are_changes)
        if are_changes:
            figure.draw(panel.name, visuals.hline, 0.0, color=GREY, linestyle="C1", width=1)
        _draw(figure, panel, on, tail, limits[0] if rug else None)
        figure.draw(panel.name, visuals.set_ylim, limits=limits)
        figure.label(panel.name, str(panel.axis.name), y_label)
        if not i or panel.colours != panels[i - 1].colours:
            figure.legend(panel.name, by_color(panel.colours[1]), panel.colours[0])
    return figure.collection


def _outcome(idata: xr.DataTree, name: str, is_linked: bool) -> str:
    """Name the response too, if there is one and it has no other ensemble."""
    observed = list(idata["observed_data"].data_vars.values()) if "observed_data" in idata else []
    n_ensembles = sum(str(key).endswith("_schema") for key in idata["constant_data"].data_vars)
    if len(observed) != 1 or n_ensembles > 1:
        return f"g⁻¹({name})" if is_linked else name
    response = observed[0].attrs.get("long_name", observed[0].name)
    return f"expected {response}" if is_linked else f"{name}, for {response}"


def _sliced(on: Curves, grid: Grid, given: Any) -> Grid:
    """Keep a few values of a pair's second column, unless they are levels or the user's own."""
    if len(grid.axes) == 1:
        return grid
    first, second = grid.axes
    n = len(second.points) - grid.has_reference
    is_given = isinstance(given, Mapping) and second.name in given
    if is_given or on.fitted.schema.encoding.columns[second.position].levels:
        kept = list(range(n))
    else:
        kept = sorted({round(share * (n - 1)) for share in _SLICES})
    if len(kept) > len(COLORS):
        raise ValueError(
            f"{second.name!r} would need {len(kept)} curves, and there are {len(COLORS)} colours. "
            "Put it first in its pair, or give fewer of its values in `grid`."
        )
    kept += [n] * grid.has_reference
    second = second._replace(points=second.points[kept], labels=second.labels[kept])
    return grid._replace(axes=(first, second))


def _panels(grid: Grid, means: xr.DataArray, of_rows: Curves) -> list[_Panel]:
    """Colour a column's curves by output, and a pair's by its second column."""
    axis = grid.axes[0]
    axis = axis._replace(points=axis.points[: means.sizes["value"]], labels=means["value"].values)
    if len(of_rows.rows):
        rows = of_rows.individual(grid).mean(("chain", "draw"))
    else:
        rows = means.isel(chain=0, draw=slice(0), drop=True).rename(draw="row")
    outputs = of_rows.fitted.schema.outputs
    n_outputs = len(outputs or [None])
    shape = (n_outputs, means.sizes.get("value_2", 1), -1, len(axis.points))
    order = ("output", "value_2", ..., "value")
    draws = means.transpose(*order, missing_dims="ignore").to_numpy().reshape(shape)
    own = rows.transpose(*order, missing_dims="ignore").to_numpy()
    own = own.reshape(*draws.shape[:2], len(of_rows.rows), len(axis.points))
    name = f"{grid.key} "  # a column may be called "value" or "row"
    if len(grid.axes) == 1:
        return [_Panel(name, axis, (None, outputs or []), draws[:, 0], own[:, 0])]
    second, labels = str(grid.axes[1].name), _texts(means["value_2"].to_numpy())
    titles = [second] if outputs is None else [f"{second}, for {output}" for output in outputs]
    return [
        _Panel(name + " " * i, axis, (title, labels), draws[i], own[i])
        for i, title in enumerate(titles)
    ]


def _texts(labels: Any) -> list[str]:
    if labels.dtype.kind == "M":
        return list(np.datetime_as_string(labels, "auto"))
    return [f"{x:.4g}" if isinstance(x, float) else str(x) for x in labels]


def _limits(panels: list[_Panel], tail: float, has_zero: bool) -> tuple[float, float]:
    bands = [np.quantile(panel.draws, [tail, 1 - tail], axis=1) for panel in panels]
    shown = [*bands, *(panel.draws.mean(axis=1) for panel in panels), *(p.rows for p in panels)]
    values = np.concatenate([part.ravel() for part in shown] + [np.zeros(int(has_zero))])
    values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    margin = 0.06 * np.ptp(values) or 0.5
    return float(values.min() - margin), float(values.max() + margin)


def _draw(figure: Figure, panel: _Panel, on: Curves, tail: float, rug_at: float | None) -> None:
    axis = panel.axis
    values = np.sort(on.codes[:, axis.position])
    values = values[~np.isnan(values)]
    has_levels = bool(on.fitted.schema.encoding.columns[axis.position].levels)
    is_two_valued = len(np.unique(np.append(values, axis.points))) <= 2
    is_discrete = has_levels or is_two_valued or len(axis.points) == 1
    is_named = is_discrete or axis.labels.dtype.kind not in "iuf"
    x = np.arange(len(axis.points)) if is_named else axis.points
    offsets = np.linspace(-0.3, 0.3, len(panel.draws) + 2)[1:-1]
    for color, offset, draws, rows in zip(
        itertools.cycle(COLORS), offsets, panel.draws, panel.rows
    ):
        for y in rows:
            figure.draw(panel.name, visuals.line_xy, x=x, y=y, color=color, alpha=0.25, width=0.6)
        if is_discrete:
            low, high = np.quantile(draws, [tail, 1 - tail], axis=0)
            figure.intervals(panel.name, x + offset, draws.mean(axis=0), low, high, color)
        else:
            figure.band(panel.name, x, draws, tail, color)
    if is_named:
        figure.categories(panel.name, _texts(axis.labels))
    else:
        figure.numbers(panel.name, x)
    if rug_at is not None and not is_discrete:
        order = np.argsort(axis.points)
        ticks = values[some_rows(len(values), _MOST_TICKS)]
        ticks = np.interp(ticks, axis.points[order], x[order], left=np.nan, right=np.nan)
        y = np.full(len(ticks), rug_at)
        figure.draw(
            panel.name,
            visuals.scatter_xy,
            x=ticks,
            y=y,
            marker="|",
            color=GREY,
            size=200,
            alpha=0.5,
        )
