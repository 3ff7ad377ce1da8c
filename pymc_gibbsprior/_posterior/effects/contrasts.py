"""One table of every column's effect."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..._data.tables import Label
from ..._kernels.arrays import Codes, Floats
from ..._kernels.stored.products import predict
from ..._validation import listing, tail_of, warn
from ..agreement import Estimates
from ..checks import warn_of_estimates
from ..progress import with_progress
from ..trace import find_ensemble
from ..transformation import response_link
from .curves import Curves
from .grids import Grid, read_contrasts
from .link import InverseLink, on_response_scale

EFFECTS = "the effect of {}"  # as the subject of a doubt
_MOST_LEVELS = 50  # of a column that was not asked for, under a link
_FEW_POINTS = 10  # of a column. The last is the reference


def effects(
    idata: xr.DataTree,
    X: Any,
    var_name: str | None = None,
    *,
    inverse_link: InverseLink | None = None,
    features: Label | Sequence[Label] | None = None,
    reference: Mapping[Label, Any] | None = None,
    ci_prob: float = 0.9,
    transformed: bool = False,
) -> pd.DataFrame:
    """Return how much the outcome changes, on average over X, as a column goes from one value on.

    A number goes from its lower quartile in X to its upper one. If those are equal, as in a column
    that is mostly zeros, the other end is the median of the rows beyond them. A category goes from
    its first level to each of the others, and levels that have no order are sorted. It warns if
    another seed could change a mean by much, and of the sampler's faults as `inclusion` does.

    Parameters
    ----------
    idata : DataTree
    X : table or array
        The rows to average over, usually the training table.
    var_name : str, optional
        The ensemble. It may be left out where the model has one.
    inverse_link : callable, optional
        As for `partial_dependence`. Without one, the changes are in f.
    features : name or list, optional
        Columns, or groups of them. By default, every column that varies. Under a link or a
        transformation, such a column then has only its 50 commonest levels, with a warning.
    reference : mapping, optional
        For some columns, the value to start from.
    ci_prob : float
        The probability of the equal-tailed intervals.
    transformed : bool
        As for `partial_dependence`.

    Returns
    -------
    DataFrame
        A row for each contrast, with `feature`, `from`, `to`, `mean`, `low` and `high`. With
        several outputs it has an `output` too. A draw that does not use the column counts as 0.

    Examples
    --------
    >>> pgp.effects(idata, X, features="site", reference={"site": "B"})[["from", "to"]].values
    array([['B', 'A'],
           ['B', 'C']], dtype=object)
    """
    tail = tail_of(ci_prob)
    fitted = find_ensemble(idata, var_name)
    link = response_link(idata, fitted, inverse_link, transformed)
    curves = Curves(fitted, *fitted.read(X), link)
    grids = read_contrasts(fitted, curves.codes, features, reference)
    is_costly = link is not None and features is None
    if is_costly and (long := [grid.key for grid in grids if grid.shape[0] > _MOST_LEVELS]):
        grids = [grid.with_commonest(curves.codes, _MOST_LEVELS) for grid in grids]
        warn(
            f"Only the {_MOST_LEVELS} commonest levels of {listing(long)} are in this table, since "
            "each takes a pass over the rows. Name a column in `features` to get them all."
        )
    table, changes = contrasts(curves, grids, tail)
    warn_of_estimates(idata, fitted, EFFECTS, changes)
    return table


def contrasts(curves: Curves, grids: list[Grid], tail: float) -> tuple[pd.DataFrame, Estimates]:
    """Return the table of `effects`, with `tail` on each side of its intervals, and its draws."""
    fitted = curves.fitted
    changes = {
        grid.key: each.reshape(*fitted.shape, -1)
        for grid, each in zip(grids, _changes(curves, grids), strict=True)
    }
    return tabulate(grids, changes, tail, fitted.schema.outputs), changes


def tabulate(
    grids: list[Grid], changes: Estimates, tail: float, outputs: Sequence[Any] | None = None
) -> pd.DataFrame:
    """Summarise the draws of each grid's contrasts."""
    rows, labels = [], outputs or [0]
    for grid in grids:
        *ends, start = pd.Series(grid.axes[0].labels).tolist()
        draws = changes[grid.key].reshape(-1, len(labels), len(ends))
        summary = np.transpose([draws.mean(axis=0), *np.quantile(draws, [tail, 1 - tail], axis=0)])
        for end, by_output in zip(ends, summary, strict=True):
            rows += [(grid.key, start, end, *x) for x in zip(labels, *by_output.T, strict=True)]
    table = pd.DataFrame(rows, columns=["feature", "from", "to", "output", "mean", "low", "high"])
    return table if outputs else table.drop(columns="output")


def rough_contrasts(on: Curves, grids: list[Grid]) -> Estimates:
    """Return the draws of a few contrasts of each column, from one pass. It suits a few rows."""
    fitted, grids = on.fitted, [grid.with_points(slice(-_FEW_POINTS, None)) for grid in grids]
    ends = np.cumsum([grid.shape[0] for grid in grids])
    codes = fitted.imputed(with_each_point(on.codes, grids))
    f = fitted.for_each_draw(lambda forest: predict(forest, codes))
    coords = {"row": on.rows.to_numpy(), "point": np.arange(ends[-1])}
    f = f.reshape(*f.shape[:2], len(on.codes), -1)
    means = on_response_scale(on.inverse_link, fitted, f, coords).mean(axis=2)
    return {
        grid.key: (own[..., :-1] - own[..., -1:]).reshape(*fitted.shape, -1)
        for grid, own in zip(grids, np.split(means, ends[:-1], axis=2), strict=True)
    }


def with_each_point(codes: Codes, grids: list[Grid]) -> Codes:
    """Return each row once for each point of each grid, with its columns set to that point."""
    points = [(g.positions, x) for g in grids for x in g.as_columns()[g.positions].T]
    changed = np.repeat(codes[:, None], len(points), axis=1)
    for k, (columns, point) in enumerate(points):
        changed[:, k, columns] = point
    return changed.reshape(-1, codes.shape[1])


def _changes(on: Curves, grids: list[Grid]) -> list[Floats]:
    """Return each grid's contrasts, for each draw.

    A link needs every row's curve. That is spared in the draws that do not use the column.
    """
    if on.inverse_link is None:
        return [means.to_numpy() for means in on.means(grids).values()]
    fitted = on.fitted
    used, results = [forest.split_columns for forest in fitted.forests()], []
    columns, draws = np.concatenate(used), np.repeat(np.arange(len(used)), list(map(len, used)))
    for grid in with_progress(grids, len(grids), "Columns"):
        uses = np.bincount(draws[np.isin(columns, grid.positions)], minlength=len(used)) > 0
        changes = np.zeros((len(uses), len(fitted.first.constant) * (grid.shape[0] - 1)))
        for places, part in on.parts(uses):
            changes[places] = part.means([grid])[grid.key].to_numpy().reshape(len(places), -1)
        results.append(changes)
    return results
