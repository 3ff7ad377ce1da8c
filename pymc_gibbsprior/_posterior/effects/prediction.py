"""How the variables matter: predictions and partial dependence."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
import xarray as xr

from ..._data.tables import Label
from ..._validation import check_flags, tail_of
from ..progress import with_progress
from ..trace import find_ensemble
from ..transformation import response_link
from .curves import Curves
from .grids import Key, read_grids
from .link import CHUNK, InverseLink, on_response_scale


@overload
def predict(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = ...,
    *,
    summary: Literal[False] = ...,
    inverse_link: InverseLink | None = ...,
    transformed: bool = ...,
) -> xr.DataArray: ...
@overload
def predict(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = ...,
    *,
    summary: Literal[True],
    ci_prob: float = ...,
    inverse_link: InverseLink | None = ...,
    transformed: bool = ...,
) -> pd.DataFrame: ...
def predict(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = None,
    *,
    summary: bool = False,
    ci_prob: float = 0.9,
    inverse_link: InverseLink | None = None,
    transformed: bool = False,
) -> xr.DataArray | pd.DataFrame:
    """Evaluate f on new rows, from the trace alone. With a `TransformedNormal`, give the mean of y.

    Parameters
    ----------
    idata : DataTree
    X : table, array, list of records, or one row as a Series or a dict
        Columns are matched by name, levels by label, and an array by position. Other columns are
        passed over. A new level counts as missing, with a warning. If a column had no missing
        value in training, each draw puts one of its training values in the place of one.
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    summary : bool
        Return a table in place of the draws, which are then held for a few rows at a time.
    ci_prob : float
        The probability of the table's equal-tailed intervals. They are of f, without the noise.
    inverse_link : callable, optional
        Applied to the draws, as for `partial_dependence`.
    transformed : bool
        As for `partial_dependence`.

    Returns
    -------
    DataArray or DataFrame
        Draws have the dimensions (chain, draw, [output,] row). The table is indexed by
        ([output,] row), and has `mean`, `sd`, `low` and `high`.

    Examples
    --------
    >>> pgp.predict(idata, X.head(3)).dims
    ('chain', 'draw', 'row')
    >>> list(pgp.predict(idata, X, summary=True))
    ['mean', 'sd', 'low', 'high']
    """
    check_flags(summary=summary)
    tail = tail_of(ci_prob)
    fitted = find_ensemble(idata, var_name)
    link = response_link(idata, fitted, inverse_link, transformed)
    curves = Curves(fitted, *fitted.read(X), link)
    if summary:
        return _summary(curves, tail)
    coords = {"row": curves.rows.to_numpy()}
    f = fitted.for_each_draw(lambda forest: fitted.predict(forest, curves.codes))
    return fitted.label_outputs(on_response_scale(link, fitted, f, coords), coords)


def _summary(on: Curves, tail: float) -> pd.DataFrame:
    forests = list(on.fitted.forests())
    size = max(4 * CHUNK // (len(forests) * len(forests[0].constant)), 1)
    starts = range(0, len(on.rows), size)
    parts = []
    for start in with_progress(starts, len(starts), "Rows"):
        codes = on.codes[start : start + size]
        draws = (on.fitted.predict(forest, codes) for forest in forests)
        f = np.fromiter(draws, (np.float64, (len(forests[0].constant), len(codes))), len(forests))
        coords = {"row": on.rows[start : start + size].to_numpy()}
        f = on_response_scale(on.inverse_link, on.fitted, f, coords)
        parts.append([f.mean(axis=0), f.std(axis=0), *np.quantile(f, [tail, 1 - tail], axis=0)])
    values = np.concatenate(parts, axis=-1).T
    names = ["mean", "sd", "low", "high"]
    return on.fitted.by_output([pd.DataFrame(v, on.rows, names) for v in values.swapaxes(0, 1)])


def partial_dependence(
    idata: xr.DataTree,
    X: Any,
    features: Label | Sequence[Key] | None = None,
    var_name: str | None = None,
    *,
    grid: int | Mapping[Label, Sequence[Any]] = 25,
    individual: bool = False,
    inverse_link: InverseLink | None = None,
    accumulated: bool = False,
    reference: Mapping[Label, Any] | None = None,
    transformed: bool = False,
) -> dict[Key, xr.DataArray]:
    """Return the mean of f over the rows of X, as a column or two run over a grid.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        The rows to average over, usually the training table.
    features : name or list, optional
        Columns, groups of them, or pairs of columns, as in ``["age", ("dose", "sex")]``.
        By default, the keys of `reference` or `grid`, or else the features that `select` takes.
    var_name : str, optional
    grid : int or mapping
        The number of quantiles of X to use, or the values for each column. A categorical
        column takes all of its levels by default.
    individual : bool
        Keep each row's own curve, in place of their mean.
    inverse_link : callable, optional
        Applied to each row's curve before the mean over rows, which is then on the scale of the
        response. It gets a DataArray of some draws, so a softmax can use its `output` dimension,
        and it can add a variable of the posterior, which xarray aligns.
    accumulated : bool
        Return accumulated local effects, which suit correlated columns. Each step along the grid
        is averaged over the rows that lie there, and not over all. The curve has mean zero.
    reference : mapping, optional
        A value for each column. The result is then each draw's contrast with that value, after
        any `inverse_link`.
    transformed : bool
        Under a `TransformedNormal`, each row's f is first taken to the mean of y. Pass True to
        leave it on the transformed scale.

    Returns
    -------
    dict of DataArray
        By column or pair, with dimensions ``(chain, draw, [output,] [row,] value, [value_2])``.

    Examples
    --------
    >>> pgp.partial_dependence(idata, X, [("dose", "site")], grid=5)["dose", "site"].shape[2:]
    (5, 3)
    >>> contrast = pgp.partial_dependence(idata, X, grid={"dose": [0.9]}, reference={"dose": 0.1})
    >>> bool(contrast["dose"].mean() > 0)
    True
    """
    if accumulated and individual:
        raise ValueError("`accumulated` effects are means over rows, so none is `individual`.")
    fitted = find_ensemble(idata, var_name)
    link = response_link(idata, fitted, inverse_link, transformed)
    curves = Curves(fitted, *fitted.read(X), link)
    grids = read_grids(fitted, curves.codes, features, grid, reference)
    if individual or accumulated:
        of_grid = curves.individual if individual else curves.accumulated
        return {each.key: of_grid(each) for each in grids}
    return curves.means(grids)
