"""How the variables matter: predictions, partial dependence and interactions."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .._checks import check_integer
from .._covariates.encoding import Column, Matrix, encode_column
from .._covariates.tables import Label
from .._kernels import dependence, evaluate, stored
from .._model.learners import TREES
from .selection import leading_features
from .trace import Fitted, find_ensemble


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
    values = _for_each_draw(fitted, lambda payload: evaluate.predict(payload, codes))
    return fitted.label_outputs(values, {"row": rows.to_numpy()})


def _for_each_draw(fitted: Fitted, function: Callable[[Matrix], Matrix]) -> Matrix:
    """Stack a function's results on each payload, without holding them twice."""
    shape = function(next(fitted.payloads())).shape
    results = map(function, fitted.payloads())
    return np.fromiter(results, (np.float64, shape), count=int(np.prod(fitted.shape)))


def partial_dependence(
    idata: xr.DataTree,
    X: Any,
    features: Label | Sequence[Label] | None = None,
    var_name: str | None = None,
    *,
    grid: int | Mapping[Label, Sequence[Any]] = 25,
    individual: bool = False,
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

    Returns
    -------
    dict of DataArray
        By column, with dimensions ``(chain, draw, [output,] [row,] value)``.
    """
    fitted = find_ensemble(idata, var_name)
    codes, rows = fitted.read(X)
    columns = fitted.schema.encoding.columns
    targets = _target_columns(fitted, features, grid)
    grids = [_grid(columns[j], codes[:, j], grid) for j in targets]
    if individual:
        curves = [
            _individual(fitted, codes, j, g) for j, (g, _) in zip(targets, grids, strict=True)
        ]
    else:
        curves = _averaged(fitted, codes, targets, [points for points, _ in grids])
    by_row = {"row": rows.to_numpy()} if individual else {}
    return {
        columns[j].name: fitted.label_outputs(curve, by_row | {"value": labels})
        for j, curve, (_, labels) in zip(targets, curves, grids, strict=True)
    }


def _target_columns(fitted: Fitted, features: Any, grid: Any) -> list[int]:
    known = fitted.schema.features
    if isinstance(grid, Mapping):
        for key in grid:
            if key not in fitted.schema.encoding.names:
                raise ValueError(f"`grid` refers to {key!r}, which is not a column of X.")
        features = list(grid) if features is None else features
    if features is None:
        features = leading_features(fitted)
    targets: list[int] = []
    for feature in features if pd.api.types.is_list_like(features) else [features]:
        if feature in known.names:
            targets += np.flatnonzero(known.of_column == known.names.index(feature)).tolist()
        else:
            targets.append(fitted.schema.encoding.position(feature, "features"))
    if not targets:
        raise ValueError("`features` is empty.")
    return list(dict.fromkeys(targets))


def _grid(column: Column, codes: Matrix, grid: Any) -> tuple[Matrix, NDArray[Any]]:
    """Return a column's grid, as the kernels read it and as the user does."""
    if isinstance(grid, Mapping) and column.name in grid:
        values = pd.Series(grid[column.name], name=column.name)
        as_places = column._replace(kind="category") if column.kind == "coded" else column
        points, unseen = encode_column(as_places, values)
        if unseen or not len(points) or np.isinf(points).any():
            raise ValueError(f"`grid` must list finite values or known levels of {column.name!r}.")
        return points, values.to_numpy()
    if column.levels:
        return np.arange(len(column.levels), dtype=float), np.array(column.levels, dtype=object)
    size = 25 if isinstance(grid, Mapping) else check_integer("grid", grid, 2)
    points = np.unique(codes[~np.isnan(codes)])
    if len(points) > size:
        points = np.unique(np.nanquantile(codes, np.linspace(0, 1, size), method="nearest"))
    if not len(points):
        raise ValueError(f"Column {column.name!r} of X is all missing. Give its values in `grid`.")
    if column.kind == "number":
        return points, points
    return points, points.astype(
        "timedelta64[us]" if column.kind == "duration" else "datetime64[us]"
    )


def _averaged(
    fitted: Fitted, codes: Matrix, targets: list[int], grids: list[Matrix]
) -> list[Matrix]:
    longest = max(map(len, grids))
    padded = np.array([np.resize(points, longest) for points in grids])
    binary = next(fitted.payloads())[stored.LEARNER] == TREES.code
    arguments = dependence.new_averaging(codes, longest, bool(binary)), np.array(targets), padded
    values = _for_each_draw(fitted, lambda p: dependence.partial_dependence(p, *arguments))
    return [values[:, j, :, : len(points)] for j, points in enumerate(grids)]


def _individual(fitted: Fitted, codes: Matrix, target: int, points: Matrix) -> Matrix:
    varied = np.repeat(codes, len(points), axis=0)
    varied[:, target] = np.tile(points, len(codes))
    values = _for_each_draw(fitted, lambda payload: evaluate.predict(payload, varied))
    return values.reshape(len(values), -1, len(codes), len(points))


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
    names, of_column = fitted.schema.features.names, fitted.schema.features.of_column.tolist()
    draws: Counter[tuple[int, int]] = Counter()
    meetings: Counter[tuple[int, int]] = Counter()
    for payload in fitted.payloads():
        pairs, above = [], {-1: frozenset[int]()}
        for node, (_, column, parent) in enumerate(evaluate.outline(payload).tolist()):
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
