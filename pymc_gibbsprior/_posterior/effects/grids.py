"""The values that one column, or a pair of them, runs over."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._data.encoding import Column, Matrix, encode_column
from ..._data.features import columns_of
from ..._data.tables import Label
from ..._validation import check_integer
from ..selection import leading_features
from ..trace import Fitted

type Key = Label | tuple[Label, Label]

DIMS = ("value", "value_2")
_USUAL_SIZE = 25
_NEAR = 8  # rows beside the nearest one


class Axis(NamedTuple):
    """The values of one column."""

    name: Label
    position: int
    points: Matrix  # as the kernels read them
    labels: NDArray[Any]  # as the user does


class Grid(NamedTuple):
    """One axis, or two. With a reference, that is the last point of each."""

    axes: tuple[Axis, ...]
    has_reference: bool = False
    followers: tuple[Axis, ...] = ()  # columns that move in step with a single axis

    @property
    def key(self) -> Key:
        """The column's name, or both names."""
        first, *others = (axis.name for axis in self.axes)
        return (first, others[0]) if others else first

    @property
    def positions(self) -> list[int]:
        """The columns."""
        return [axis.position for axis in self.axes + self.followers]

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of points."""
        return tuple(len(axis.points) for axis in self.axes)

    @property
    def coords(self) -> dict[str, NDArray[Any]]:
        """The labels of the points."""
        return {dim: axis.labels for dim, axis in zip(DIMS, self.axes, strict=False)}

    def as_columns(self) -> Matrix:
        """Return every combination of points, as the last (columns, rows) of a table of zeros."""
        table = np.zeros((max(self.positions) + 1, np.prod(self.shape)))
        mesh = np.meshgrid(*(axis.points for axis in self.axes), indexing="ij")
        table[self.positions] = [*map(np.ravel, mesh), *(axis.points for axis in self.followers)]
        return table

    def with_commonest(self, codes: NDArray[Any], most: int) -> "Grid":
        """Keep one column's reference, and of many levels the commonest in some rows."""
        if self.shape[0] <= most:
            return self
        counts = pd.Series(codes[:, self.positions[0]]).value_counts(dropna=False)
        counts = counts.reindex(self.axes[0].points[:-1]).fillna(0).to_numpy()
        return self.with_points([*np.sort(np.argsort(-counts, kind="stable")[: most - 1]), -1])

    def with_points(self, places: Any) -> "Grid":
        """Return some of the points of a single axis."""
        first, *others = (
            axis._replace(points=axis.points[places], labels=axis.labels[places])
            for axis in self.axes + self.followers
        )
        return Grid((first,), self.has_reference, tuple(others))

    def followed_by(self, columns: list[int], codes: Matrix) -> "Grid":
        """Move other columns too, each to its middle value in the rows nearest to each point."""
        [axis] = self.axes
        own = codes[:, axis.position]
        gaps = np.nan_to_num(np.abs(own - axis.points[:, None]), nan=np.inf)
        gaps[np.isnan(axis.points)[:, None] & np.isnan(own)] = 0.0
        near = (
            np.sort(codes[gap <= np.sort(gap)[min(_NEAR, len(gap) - 1)]][:, columns], 0)
            for gap in gaps
        )
        middles = np.transpose([values[len(values) // 2] for values in near])
        others = zip(columns, middles, strict=True)
        return self._replace(
            followers=tuple(axis._replace(position=j, points=x) for j, x in others)
        )


def read_grids(
    fitted: Fitted, codes: Matrix, features: Any, grid: Any, reference: Any, bulk: float = 1.0
) -> list[Grid]:
    """Read `features`, `grid` and `reference`. Default points span a share `bulk` of the rows."""
    columns = fitted.schema.encoding.columns
    if not isinstance(reference, Mapping | None):
        raise ValueError("`reference` must be a dict that gives a value for each column.")
    for argument, given in (("reference", reference), ("grid", grid)):
        if isinstance(given, Mapping):
            if unknown := [key for key in given if key not in fitted.schema.encoding.names]:
                raise ValueError(
                    f"`{argument}` refers to {unknown[0]!r}, which is not a column of X."
                )
            features = list(given) if features is None else features
    grids = []
    for positions in _targets(fitted, leading_features(fitted) if features is None else features):
        axes = [
            Axis(columns[j].name, j, *_points(columns[j], codes[:, j], grid, bulk))
            for j in positions
        ]
        if reference is not None:
            axes = [_with_reference(axis, columns[axis.position], reference) for axis in axes]
        for axis in axes:
            if np.isnan(axis.points).any() and not np.isnan(fitted.quantiles[axis.position, 0]):
                raise ValueError(
                    f"Column {axis.name!r} had no missing value in training, so the fit does not "
                    "know the effect of one. Leave it out of `grid` and `reference`."
                )
        grids.append(Grid(tuple(axes), reference is not None))
    return grids


def read_contrasts(fitted: Fitted, codes: Matrix, features: Any, reference: Any) -> list[Grid]:
    """Return the grids of `effects`: for each column that varies, what to compare with what."""
    columns = fitted.schema.encoding.columns
    if not isinstance(reference, Mapping | None):
        raise ValueError("`reference` must be a dict from columns to their values.")
    targets = _targets(fitted, fitted.schema.encoding.names if features is None else features)
    if any(len(target) > 1 for target in targets):
        raise ValueError("`features` must list single columns. For pairs, use partial_dependence.")
    grid, references = {}, {}
    for (j,) in targets:
        labels = columns[j].levels or in_own_units(columns[j], _quartiles(codes[:, j]))
        if len(labels) > 1:
            name = columns[j].name
            references[name] = (reference or {}).get(name, labels[0])
            others = [label for label in labels if label != references[name]]
            grid[name] = others if columns[j].levels else others[-1:]
    if not grid:
        raise ValueError("No column of X varies, so there is nothing to compare.")
    return read_grids(fitted, codes, list(grid), grid, references | dict(reference or {}))


def _quartiles(codes: Matrix) -> Matrix:
    """Return the outer two or, if they are equal, that value and the median of those beyond it."""
    values = codes[~np.isnan(codes)]
    if len(distinct := np.unique(values)) <= 2:
        return distinct
    low, high = np.quantile(values, [0.25, 0.75])
    if low == high:
        high = np.median(max(values[values > low], values[values < low], key=len))
    return np.sort([low, high])


def _targets(fitted: Fitted, features: Any) -> list[tuple[int, ...]]:
    encoding = fitted.schema.encoding
    targets: list[tuple[int, ...]] = []
    for entry in features if pd.api.types.is_list_like(features) else [features]:
        if isinstance(entry, list | tuple) and str(entry) not in encoding.names:
            pair = tuple(encoding.position(name, "features") for name in entry)
            if len(pair) != 2 or pair[0] == pair[1]:
                raise ValueError(f"`features` has {entry!r}. A pair must be two different columns.")
            targets.append(pair)
        else:
            targets += [
                (j,) for j in columns_of(entry, encoding, fitted.schema.features, "features")
            ]
    if not targets:
        raise ValueError("`features` is empty.")
    return list(dict.fromkeys(targets))


def _read_values(column: Column, values: Any, argument: str) -> tuple[Matrix, NDArray[Any]]:
    series = pd.Series(values, name=column.name)
    as_places = column._replace(dtype="category") if column.dtype == "coded" else column
    points, unseen = encode_column(as_places, series)
    if unseen or not len(points) or np.isinf(points).any():
        raise ValueError(
            f"`{argument}` must list finite values or known levels of {column.name!r}."
        )
    return points, series.to_numpy()


def _with_reference(axis: Axis, column: Column, reference: Mapping[Label, Any]) -> Axis:
    if column.name not in reference:
        raise ValueError(f"`reference` has no value for {column.name!r}.")
    point, label = _read_values(column, [reference[column.name]], "reference")
    labels = pd.concat([pd.Series(axis.labels), pd.Series(label)]).to_numpy()
    return axis._replace(points=np.append(axis.points, point), labels=labels)


def _points(column: Column, codes: Matrix, grid: Any, bulk: float) -> tuple[Matrix, NDArray[Any]]:
    if isinstance(grid, Mapping) and column.name in grid:
        return _read_values(column, grid[column.name], "grid")
    if column.levels:
        return np.arange(len(column.levels), dtype=float), np.array(column.levels, dtype=object)
    size = _USUAL_SIZE if isinstance(grid, Mapping) else check_integer("grid", grid, 2)
    values = np.sort(codes[~np.isnan(codes)])
    if not len(values):
        raise ValueError(f"Column {column.name!r} of X is all missing. Give its values in `grid`.")
    n_outer = int(len(values) * (1 - bulk) / 2)
    if values[n_outer] < values[-1 - n_outer]:
        values = values[n_outer : len(values) - n_outer]
    points = np.unique(values)
    if len(points) > size:
        points = np.unique(np.quantile(values, np.linspace(0, 1, size), method="nearest"))
    return points, in_own_units(column, points)


def in_own_units(column: Column, codes: Matrix) -> NDArray[Any]:
    """Return the codes of a column of dates or durations as those, and any others as they are."""
    if column.dtype == "number" or column.levels:
        return codes
    return codes.astype("timedelta64[us]" if column.dtype == "duration" else "datetime64[us]")
