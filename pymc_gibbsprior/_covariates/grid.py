"""The cut grid or knots of each column, and the rows as the kernels read them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import listing, warn
from .._kernels.lanes import padded
from .._kernels.rules import COLUMN, MISSING_BIN, Grid, Rows
from .encoding import Encoding, Matrix
from .features import Features

P_MISSING_RULE = 0.2  # in a column with missing training values
MAX_QUANTILES = 4097


class Candidates(NamedTuple):
    """The grid, with the weights of the urn's variables (None if they are equal)."""

    grid: Grid
    n_variables: int
    weights: NDArray[np.float64] | None


def thresholds(values: Matrix) -> Matrix:
    """Return the midpoints between the bins of sorted values: one bin each, up to 255."""
    distinct = values[np.append(True, values[1:] > values[:-1])]
    n_bins = min(len(distinct), MISSING_BIN)
    firsts = np.arange(1, n_bins) * len(distinct) // n_bins
    below, above = distinct[firsts - 1], distinct[firsts]
    middle = below / 2 + above / 2
    return np.asarray(np.where((below <= middle) & (middle < above), middle, below))


def quantiles(values: Matrix) -> Matrix:
    """Return equally spaced quantiles of sorted values: all of them, up to MAX_QUANTILES."""
    if len(values) <= MAX_QUANTILES:
        return values
    places = np.linspace(0, len(values) - 1, MAX_QUANTILES)
    return np.asarray(np.interp(places, np.arange(len(values)), values))


def find_candidates(
    codes: Matrix,
    encoding: Encoding,
    features: Features,
    weights: NDArray[np.float64],
    points_of: Callable[[Matrix], Matrix],
    p_hinge_down: float,
) -> Candidates:
    """Build the grid from the training rows, and warn of columns that cannot be split."""
    columns, runs, varies = np.zeros(codes.shape[1], COLUMN), [], []
    for j, (column, record) in enumerate(zip(encoding.columns, columns, strict=True)):
        values = np.sort(codes[:, j])
        values = values[: np.searchsorted(values, np.nan)]
        has_gaps, spreads = 0 < len(values) < len(codes), len(values) and values[0] < values[-1]
        varies.append(bool(has_gaps or spreads))
        runs.append(points_of(values) if spreads and not column.is_unordered else np.zeros(0))
        record["n_levels"] = len(column.levels) if column.is_unordered else 0
        record["p_missing"] = has_gaps * (P_MISSING_RULE if spreads else 1.0)
        if spreads:
            record["range"] = values[-1] - values[0]
            record["median"] = values[len(values) // 2] / 2 + values[(len(values) - 1) // 2] / 2
    columns["n_points"] = [len(run) for run in runs]
    columns["start"] = np.cumsum(columns["n_points"]) - columns["n_points"]
    columns["p_hinge_down"] = p_hinge_down
    for same_kind in (columns["n_levels"] > 0, columns["n_levels"] == 0):
        columns["row"][same_kind] = np.arange(same_kind.sum())
    if (constant := np.flatnonzero(~np.array(varies) & (weights > 0))).size:
        names = listing(encoding.names[j] for j in constant)
        warn(f"These columns are constant or all missing, so they have probability 0: {names}.")
    return _assign_variables(columns, np.concatenate(runs), features, weights * np.array(varies))


def _assign_variables(
    columns: NDArray[np.void], points: Matrix, features: Features, weights: NDArray[np.float64]
) -> Candidates:
    """Give each feature with a usable column an entry in the urn, with their mean weight."""
    usable = np.flatnonzero(weights > 0)
    _, variables, sizes = np.unique(
        features.of_column[usable], return_inverse=True, return_counts=True
    )
    columns["variable"] = -1
    columns["variable"][usable] = variables
    members = usable[np.argsort(variables, kind="stable")]
    grid = Grid(columns, points, members, np.append(0, np.cumsum(sizes)))
    means = np.bincount(variables, weights[usable]) / sizes
    return Candidates(grid, len(sizes), means if len(set(means)) > 1 else None)


def read_rows(codes: Matrix, grid: Grid, needs_values: bool) -> Rows:
    """Place rows on the grid."""
    n_unordered = int((grid.columns["n_levels"] > 0).sum())
    bins = np.zeros((codes.shape[1] - n_unordered, padded(len(codes))), np.uint8)
    levels = np.zeros((n_unordered, len(codes)), np.uint16)
    for j in grid.members:
        column, values = grid.columns[j], codes[:, j].copy()
        if column["n_levels"] > 0:
            known = (values >= 0) & (values < column["n_levels"])
            levels[column["row"]] = np.where(known, values + 1, 0)
        else:
            points = grid.points[column["start"] : column["start"] + column["n_points"]]
            places = np.searchsorted(points, values)
            if len(points) >= MISSING_BIN:  # knots, whose bins only steer the proposals
                places = places * (MISSING_BIN - 1) // len(points)
            bins[column["row"], : len(codes)] = np.where(np.isnan(values), MISSING_BIN, places)
    values = codes if needs_values else np.empty((len(codes), 0))
    return Rows(bins, levels, values)
