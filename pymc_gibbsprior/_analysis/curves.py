"""The grid of a column, and the curves of f along it."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .._checks import check_integer
from .._covariates.encoding import Column, Matrix, encode_column
from .._covariates.tables import Label
from .._kernels.stored import dependence
from .._kernels.stored.individual import individual_curves
from .selection import leading_features
from .trace import Fitted

type InverseLink = Callable[[xr.DataArray], Any]

_CHUNK = 2**21  # values of f that are held at once, on the way to their mean


class ColumnGrid(NamedTuple):
    """The values that one column runs over."""

    name: Label
    position: int
    points: Matrix  # as the kernels read them
    labels: NDArray[Any]  # as the user does


def read_grids(fitted: Fitted, codes: Matrix, features: Any, grid: Any) -> list[ColumnGrid]:
    """Read the arguments `features` and `grid`."""
    columns = fitted.schema.encoding.columns
    return [
        ColumnGrid(columns[j].name, j, *_grid(columns[j], codes[:, j], grid))
        for j in _target_columns(fitted, features, grid)
    ]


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


def mean_curves(
    fitted: Fitted, codes: Matrix, grids: list[ColumnGrid], inverse_link: InverseLink | None
) -> dict[Label, xr.DataArray]:
    """Return, by column, each draw's mean over the rows of f or of its inverse link."""
    if inverse_link is not None:
        rows = pd.RangeIndex(len(codes))
        return {
            grid.name: _join(
                fitted,
                (
                    c.mean("row", skipna=False)
                    for c in _chunks(fitted, codes, rows, grid, inverse_link)
                ),
            )
            for grid in grids
        }
    longest = max(len(grid.points) for grid in grids)
    points = np.array([np.resize(grid.points, longest) for grid in grids])
    targets = np.array([grid.position for grid in grids])
    work = dependence.new_averaging(codes, longest, fitted.first.header.learner)
    values = fitted.for_each_draw(lambda draw: dependence.mean_curves(draw, work, targets, points))
    return {
        grid.name: fitted.label_outputs(values[:, j, :, : len(grid.points)], {"value": grid.labels})
        for j, grid in enumerate(grids)
    }


def row_curves(
    fitted: Fitted,
    codes: Matrix,
    rows: pd.Index,
    grid: ColumnGrid,
    inverse_link: InverseLink | None,
) -> xr.DataArray:
    """Return each draw's curve for each row."""
    return _join(fitted, _chunks(fitted, codes, rows, grid, inverse_link))


def _chunks(
    fitted: Fitted,
    codes: Matrix,
    rows: pd.Index,
    grid: ColumnGrid,
    inverse_link: InverseLink | None,
) -> Iterator[xr.DataArray]:
    """Yield the rows' curves for a few draws of one chain at a time."""
    size = max(_CHUNK // (len(fitted.first.intercept) * len(codes) * len(grid.points)), 1)
    coords = {"row": rows.to_numpy(), "value": grid.labels}
    n_chains, n_draws = fitted.shape
    forests = fitted.forests()
    for chain, start in itertools.product(range(n_chains), range(0, n_draws, size)):
        part = fitted.part(chain, slice(start, start + size))
        draws = itertools.islice(forests, part.shape[1])
        values = np.array([individual_curves(d, codes, grid.position, grid.points) for d in draws])
        curves = part.label_outputs(values.swapaxes(-1, -2), coords)
        yield curves if inverse_link is None else _apply(inverse_link, curves)


def _apply(inverse_link: InverseLink, curves: xr.DataArray) -> xr.DataArray:
    result = inverse_link(curves)
    if isinstance(result, xr.DataArray):
        result = result.transpose(*curves.dims)
    return curves.copy(data=np.asarray(result))


def _join(fitted: Fitted, chunks: Iterator[xr.DataArray]) -> xr.DataArray:
    """Put chunks of draws end to end, without holding them twice."""
    first = next(chunks)
    draws = (draw for chunk in itertools.chain([first], chunks) for draw in chunk.to_numpy()[0])
    values = np.fromiter(draws, (np.float64, first.shape[2:]), count=int(np.prod(fitted.shape)))
    coords = {str(dim): first[dim].to_numpy() for dim in first.dims[2:]}
    return fitted.label(values, coords, fitted.name)
