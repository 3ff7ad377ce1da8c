"""The cuts and knots of each column, and the rows as the kernels read them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.compiler.lanes import padded, zeros
from .._kernels.structure.grid import COLUMN, MISSING_BIN, Grid, Rows
from .._validation import listing, warn
from .encoding import Encoding, Matrix
from .features import Features
from .imputation import Quantiles, quantile_places
from .partners import find_partners
from .survey import Sorted, Survey, median

P_MISSING_RULE = 0.2  # in a column with missing training values


class OrderedRule(NamedTuple):
    """How a learner splits on an ordered column."""

    survey: Callable[[Sorted], Survey]
    gate: int
    p_twin: float  # the chance of that gate's twin


class Candidates(NamedTuple):
    """The grid, with the weights of the urn's variables (None if they are equal)."""

    grid: Grid
    n_variables: int
    weights: NDArray[np.float64] | None
    allowed: NDArray[np.bool_]  # for each column, whether its weight is above zero
    quantiles: Quantiles


def find_candidates(
    codes: Matrix,
    encoding: Encoding,
    features: Features,
    weights: NDArray[np.float64],
    rule: OrderedRule,
) -> Candidates:
    """Build the grid from the training rows, and warn of columns that cannot be split."""
    columns = np.zeros(codes.shape[1], COLUMN)
    runs = []
    varies = []
    places = quantile_places(len(codes))
    quantiles = np.full((codes.shape[1], len(places)), np.nan)
    for j, (column, record) in enumerate(zip(encoding.columns, columns, strict=True)):
        values = np.sort(codes[:, j])
        values = values[: np.searchsorted(values, np.nan)]
        if len(values) == len(codes):
            quantiles[j] = values[places]
        has_gaps = 0 < len(values) < len(codes)
        spreads = len(values) and values[0] < values[-1]
        varies.append(bool(has_gaps or spreads))
        is_cut = spreads and not column.is_unordered
        survey = rule.survey(values) if is_cut else Survey(np.zeros(0))
        runs.append(np.append(survey.points, survey.knots))
        record["n_points"] = len(survey.points)
        record["n_knots"] = len(survey.knots)
        record["unit"] = survey.unit
        record["low_fence"] = survey.low_fence
        record["high_fence"] = survey.high_fence
        record["first_tame"], record["last_tame"] = survey.tame_points
        record["n_levels"] = len(column.levels) if column.is_unordered else 0
        record["p_missing"] = has_gaps * (P_MISSING_RULE if spreads else 1.0)
        record["lowest"] = values[0] if len(values) else np.nan
        record["highest"] = values[-1] if len(values) else np.nan
        record["median"] = median(values) if len(values) else np.nan
        record["median_bin"] = np.searchsorted(survey.points, record["median"])
    columns["start"] = np.cumsum([0, *map(len, runs[:-1])])
    columns["gate"] = rule.gate
    columns["p_twin"] = rule.p_twin
    for alike in (columns["n_levels"] > 0, columns["n_levels"] == 0):
        columns["row"][alike] = np.arange(alike.sum())
    if (constant := np.flatnonzero(~np.array(varies) & (weights > 0))).size:
        names = listing(encoding.names[j] for j in constant)
        warn(f"These columns are constant or all missing, so they have probability 0: {names}.")
    points = np.concatenate(runs)
    assigned = _assign_variables(codes, columns, points, features, weights, np.array(varies))
    return Candidates(*assigned, weights > 0, quantiles)


def _assign_variables(
    codes: Matrix,
    columns: NDArray[np.void],
    points: Matrix,
    features: Features,
    weights: NDArray[np.float64],
    varies: NDArray[np.bool_],
) -> tuple[Grid, int, NDArray[np.float64] | None]:
    """Give each feature with a usable column an entry in the urn, with their mean weight."""
    usable = np.flatnonzero(varies & (weights > 0))
    _, variables, sizes = np.unique(
        features.of_column[usable], return_inverse=True, return_counts=True
    )
    columns["variable"] = -1
    columns["variable"][usable] = variables
    members = usable[np.argsort(variables, kind="stable")]
    first_member = np.append(0, np.cumsum(sizes))
    firsts = members[first_member[:-1]]
    partners = find_partners(codes, firsts, (sizes == 1) & (columns["n_points"][firsts] > 0))
    grid = Grid(columns, points, members, first_member, partners)
    means = np.bincount(variables, weights[usable]) / sizes
    return grid, len(sizes), means if len(set(means)) > 1 else None


def read_rows(codes: Matrix, grid: Grid, needs_values: bool) -> Rows:
    """Place rows on the grid."""
    n_unordered = int((grid.columns["n_levels"] > 0).sum())
    bins = np.zeros((codes.shape[1] - n_unordered, padded(len(codes))), np.uint8)
    levels = np.zeros((n_unordered, bins.shape[1]), np.uint16)
    for j in grid.members:
        column = grid.columns[j]
        values = codes[:, j].copy()
        if column["n_levels"] > 0:
            known = (values >= 0) & (values < column["n_levels"])
            levels[column["row"], : len(codes)] = np.where(known, values + 1, 0)
        else:
            points = grid.points[column["start"] : column["start"] + column["n_points"]]
            places = np.searchsorted(points, values)
            bins[column["row"], : len(codes)] = np.where(np.isnan(values), MISSING_BIN, places)
    values = zeros((codes.shape[1] * needs_values, bins.shape[1]))
    values[:, : len(codes)] = codes.T[: len(values)]
    return Rows(bins, levels, values, len(codes))


def columns_off_grid(codes: Matrix, grid: Grid, allowed: NDArray[np.bool_]) -> list[int]:
    """List the allowed columns whose new values the grid can hardly tell apart.

    They lie mostly beyond the training values, or crowd between a few of them.
    """
    found = []
    for j in np.flatnonzero(allowed).tolist():
        column = grid.columns[j]
        values = codes[~np.isnan(codes[:, j]), j]
        n_distinct = len(np.unique(values))
        if column["variable"] < 0:
            is_off = n_distinct > 1
        elif column["n_levels"] > 0:
            is_off = not column["p_missing"] and len(values) < len(codes) / 2
        else:
            points = grid.points[column["start"] : column["start"] + column["n_points"]]
            is_inside = (column["lowest"] <= values) & (values <= column["highest"])
            n_inside = int(is_inside.sum())
            n_bins = len(np.unique(np.searchsorted(points, values)))
            is_off = n_inside < len(values) / 2 or 10 * n_bins < min(n_distinct, MISSING_BIN)
        if is_off:
            found.append(j)
    return found
