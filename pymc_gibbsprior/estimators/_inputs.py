"""The core's reading of tables, under scikit-learn's conventions."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from .._data import tables
from .._data.columns import Rows, as_numbers
from .._kernels.arrays import Floats
from .._validation import check_real, warn

type Mask = NDArray[np.bool_]

LABELS = ("text", "category", "ordered")  # the dtypes that are no amounts
_MUCH_LESS = 0.5  # information, than the same rows have with equal weights


def array_width(X: Any) -> int | None:
    """Return that of a plain array. scikit-learn refuses a 1-D one: it may be a row."""
    if not isinstance(X, np.ndarray) or X.dtype.names:
        return None
    return int(check_array(np.asarray(X), dtype=None, ensure_all_finite=False).shape[1])


def read_table(X: Any) -> tuple[pd.DataFrame, Rows]:
    """Return the training table, and its rows."""
    array_width(X)
    table = tables.read_table(X)
    return table, Rows.of(X, table)


def column_of(table: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    """Return the column that an argument names."""
    if not pd.api.types.is_scalar(name):
        raise ValueError(f"`{argument}` takes the name of a column of X, and not its values.")
    if tables.as_label(name) not in table.columns:
        raise ValueError(f"`{argument}` names {name!r}, which is not a column of X.")
    return table[tables.as_label(name)]


def read_column(values: Any, what: str, rows: Rows) -> pd.Series:
    """Return one value for each row of X."""
    if values is None:
        raise ValueError(f"`fit` requires {what} to be passed, but the target {what} is None.")
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        column_or_1d(np.zeros((1, 1)), warn=True)  # scikit-learn's warning of a column vector
    table = rows.pair(values, what)
    if table.shape[1] != 1:
        raise ValueError(f"`{what}` must be one column, but has {table.shape[1]}.")
    return table.iloc[:, 0]


def read_weights(weights: Any, rows: Rows, weights_are: str) -> Floats:
    """Return how many cases each row counts for.

    Relative weights add up to Kish's (1965) effective number of rows. A weighted mean then has
    the variance that the likelihood gives it.
    """
    if weights_are not in ("relative", "counts"):
        raise ValueError(f"`weights_are` must be 'relative' or 'counts', not {weights_are!r}.")
    if weights is None:
        return np.ones(len(rows.labels))
    values = as_numbers(read_column(weights, "sample_weight", rows), "sample_weight")
    if values.min() < 0 or not values.any():
        raise ValueError("`sample_weight` must not be negative, and not all weights may be zero.")
    if weights_are == "counts":
        return values
    values = values / values.max()
    values *= values.sum() / (values @ values)
    if values.sum() < _MUCH_LESS * np.count_nonzero(values):
        warn(
            f"`sample_weight` is so uneven that the {np.count_nonzero(values):,} rows carry the "
            f"information of {values.sum():,.0f}, so weak effects may be missed. If the weights "
            "are counts of cases, pass weights_are='counts'."
        )
    return values


def as_list(names: Any) -> Sequence[Any]:
    """Return no name, one or several as a list."""
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]


def check_prob(prob: float) -> tuple[float, float]:
    """Return the levels of the quantiles that bound an equal-tailed interval."""
    prob = check_real("prob", prob, lambda p: 0 < p < 1, "between 0 and 1")
    return (1 - prob) / 2, (1 + prob) / 2
