"""Missing values in a column that had none in training.

The data say nothing of where such a row should go at a split. So it takes a value from the column's
training distribution, another in each draw of f. Means are then averages over that distribution,
on the scale of f and through any link, and intervals include the doubt.
"""

import zlib
from typing import Annotated

import numpy as np

from .._kernels.arrays import Codes, Floats, Integers
from .._kernels.stored.vector import StoredForest

type Quantiles = Annotated[Floats, "columns, quantiles"]  # NaN for a column that had gaps

MOST_QUANTILES = 100


def quantile_places(n_rows: int) -> Integers:
    """Return the places of equally likely values, in a sorted column."""
    n = min(n_rows, MOST_QUANTILES)
    return ((np.arange(n) + 0.5) * n_rows / n).astype(np.int64)


def impute_for_draw(codes: Codes, quantiles: Quantiles, forest: StoredForest) -> Codes:
    """Fill each column with one value, which depends on nothing but the draw."""
    columns = unforeseen_gaps(codes, quantiles, np.unique(forest.split_columns))
    if not len(columns) or forest.header.settled is None:  # formats 1 and 2 predict as they did
        return codes
    rng = np.random.default_rng(zlib.crc32(forest.records.data))
    places = rng.integers(quantiles.shape[1], size=len(quantiles))
    return _filled(codes, columns, quantiles[columns, places[columns]])


def impute_by_row(codes: Codes, quantiles: Quantiles) -> Codes:
    """Fill each row with its own values, for what is averaged over the rows."""
    columns = unforeseen_gaps(codes, quantiles, np.arange(codes.shape[1]))
    if not len(columns):
        return codes
    order = np.resize(np.arange(quantiles.shape[1]), max(len(codes), quantiles.shape[1]))
    places = np.random.default_rng(0).permuted(np.tile(order, (len(columns), 1)), axis=1)
    return _filled(codes, columns, quantiles[columns, places.T[: len(codes)]])


def unforeseen_gaps(codes: Codes, quantiles: Quantiles, columns: Integers) -> Integers:
    """Return those of some columns that have missing values now, and had none in training."""
    complete = columns[~np.isnan(quantiles[columns, 0])].tolist()
    return np.array([j for j in complete if np.isnan(codes[:, j].min(initial=0))], np.int64)


def _filled(codes: Codes, columns: Integers, values: Floats) -> Codes:
    filled = codes.copy()
    filled[:, columns] = np.where(np.isnan(codes[:, columns]), values, codes[:, columns])
    return filled
