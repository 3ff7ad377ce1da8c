"""How the variables matter: predictions, partial dependence and interactions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._covariates.tables import Label
from .._kernels.stored import evaluate
from .curves import InverseLink, mean_curves, read_grids, row_curves
from .trace import find_ensemble


def predict(idata: xr.DataTree, X: Any, var_name: str | None = None) -> xr.DataArray:
    """Evaluate f on new rows, from the trace alone.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        Columns are matched by name and levels by label. An array is matched by position.
    var_name : str, optional
        The ensemble. It may be left out where the model has one.

    Returns
    -------
    DataArray
        With dimensions (chain, draw, row), or (chain, draw, output, row) for several outputs.
    """
    fitted = find_ensemble(idata, var_name)
    codes, rows = fitted.read(X)
    values = fitted.for_each_draw(lambda forest: evaluate.predict(forest, codes))
    return fitted.label_outputs(values, {"row": rows.to_numpy()})


def partial_dependence(
    idata: xr.DataTree,
    X: Any,
    features: Label | Sequence[Label] | None = None,
    var_name: str | None = None,
    *,
    grid: int | Mapping[Label, Sequence[Any]] = 25,
    individual: bool = False,
    inverse_link: InverseLink | None = None,
) -> dict[Label, xr.DataArray]:
    """Return the mean of f over the rows of X, as one column at a time runs over a grid.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        The rows to average over, usually the training table.
    features : name or list of names, optional
        Columns, or groups of them. By default, the median probability model.
    var_name : str, optional
    grid : int or mapping
        The number of quantiles of X to use, or the values for each column. A categorical
        column takes all of its levels by default.
    individual : bool
        Keep each row's own curve, in place of their mean.
    inverse_link : callable, optional
        Applied to each row's curve before the mean over rows, which is then on the scale of the
        response. It gets a DataArray of some draws, so a softmax can use its `output` dimension.

    Returns
    -------
    dict of DataArray
        By column, with dimensions ``(chain, draw, [output,] [row,] value)``.
    """
    fitted = find_ensemble(idata, var_name)
    codes, rows = fitted.read(X)
    grids = read_grids(fitted, codes, features, grid)
    if individual:
        return {each.name: row_curves(fitted, codes, rows, each, inverse_link) for each in grids}
    return mean_curves(fitted, codes, grids, inverse_link)


def interactions(idata: xr.DataTree, var_name: str | None = None) -> pd.DataFrame:
    """Return the posterior probability that two features share a branch or a product.

    Small ensembles aside, the prior alone puts most pairs of useful features on some branch, so
    `prob` can be near 1 for a pair that is additive. `count` then separates them.

    Parameters
    ----------
    idata : DataTree
    var_name : str, optional

    Returns
    -------
    DataFrame
        Indexed by the pair, strongest first, without the pairs that never meet. `prob` is the
        share of draws in which they meet, and `count` the mean number of splits on one of them
        that lie below a split on the other.
    """
    fitted = find_ensemble(idata, var_name)
    names = fitted.schema.features.names
    of_column = fitted.schema.features.of_column.tolist()
    draws: Counter[tuple[int, int]] = Counter()
    meetings: Counter[tuple[int, int]] = Counter()
    for forest in fitted.forests():
        pairs = []
        above = {-1: frozenset[int]()}
        for node, (_, column, parent) in enumerate(forest.outline.tolist()):
            if column >= 0:
                own = of_column[column]
                pairs += [(min(own, other), max(own, other)) for other in above[parent] - {own}]
                above[node] = above[parent] | {own}
        meetings.update(pairs)
        draws.update(set(pairs))
    rows = [(names[a], names[b], draws[a, b], meetings[a, b]) for a, b in sorted(draws)]
    table = pd.DataFrame(rows, columns=["feature_1", "feature_2", "prob", "count"])
    table = table.set_index(["feature_1", "feature_2"]) / np.prod(fitted.shape)
    return table.sort_values(["prob", "count"], ascending=False)
