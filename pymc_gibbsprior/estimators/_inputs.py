"""Reading X, and what comes beside it with a value for each row."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

type Floats = NDArray[np.float64]

_MUCH_LESS = 0.5  # information, than the same rows have with equal weights


def read_table(X: Any) -> pd.DataFrame:
    """Return a table with its dtypes as they are. An array's columns are 0, 1, ..."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, dict) and not sparse.issparse(X):
        return pd.DataFrame(X if any(map(pd.api.types.is_list_like, X.values())) else [X])
    if isinstance(X, list) and X and isinstance(X[0], dict):
        return pd.DataFrame(X)
    if isinstance(frame := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
        return frame.to_pandas()
    values = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    return pd.DataFrame(check_array(values, dtype=None, ensure_all_finite=False)).infer_objects()


def read_new_table(X: Any, columns: pd.Index, needed: pd.Index, estimator: str) -> pd.DataFrame:
    """Return new rows under the fitted names. Where either lacks names, they go by position."""
    table = read_table(X)
    if _has_names(table.columns) and (_has_names(columns) or set(table) == set(columns)):
        if absent := [name for name in needed if name not in table.columns]:
            raise ValueError(f"X lacks the columns {absent}.")
        return table
    if table.shape[1] != len(columns):
        raise ValueError(
            f"X has {table.shape[1]} features, but {estimator} is expecting {len(columns)} "
            "features as input."
        )
    if _has_names(table.columns) or _has_names(columns):
        warnings.warn(
            "Only one of X and the training table has column names, so they are matched by "
            "position.",
            stacklevel=4,
        )
    return table.set_axis(columns, axis=1)


def _has_names(columns: pd.Index) -> bool:
    return not columns.equals(pd.RangeIndex(len(columns)))


def column_of(table: pd.DataFrame, name: Hashable, argument: str) -> pd.Series:
    """Return the column that an argument names."""
    if not pd.api.types.is_scalar(name):
        raise ValueError(f"`{argument}` takes the name of a column of X, and not its values.")
    if (count := list(table.columns).count(name)) != 1:
        raise ValueError(f"`{argument}` names {name!r}, and X has {count} columns of that name.")
    return table[name]


def read_column(values: Any, what: str, table: pd.DataFrame) -> pd.Series:
    """Return one value for each row of a table, under its index. Text loses its outer spaces."""
    if values is None:
        raise ValueError(f"`fit` requires {what} to be passed, but the target {what} is None.")
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(values, pd.Series):
        column = values
    elif isinstance(series, nw.Series):
        column = series.to_pandas()
    elif isinstance(values, pd.Categorical):
        column = pd.Series(values)
    else:
        flat = np.array(values, dtype=object) if isinstance(values, list) else np.asarray(values)
        column = pd.Series(column_or_1d(flat, warn=True))
    if len(column) != len(table):
        raise ValueError(f"X has {len(table)} rows, but {what} has {len(column)}.")
    column = tidy(column.set_axis(table.index).infer_objects())
    refuse_rows(column.isna(), what, "is missing (NaN)", "Drop such rows.")
    return column


def check_indexes(X: Any, **others: Any) -> None:
    """Refuse pandas objects whose rows are not those of a pandas X."""
    for what, values in others.items() if isinstance(X, pd.DataFrame) else ():
        is_indexed = isinstance(values, pd.Series | pd.DataFrame) and len(values) == len(X)
        if is_indexed and not values.index.equals(X.index):
            raise ValueError(
                f"The index of {what} disagrees with the index of X, so their rows may not match. "
                f"Align them, or pass `{what}.to_numpy()` if the order is right."
            )


def tidy(column: pd.Series) -> pd.Series:
    """Strip the spaces around text, and count blank text as missing."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    return column.map(lambda x: (x.strip() or None) if isinstance(x, str) else x)


def as_numbers(column: pd.Series, what: str) -> Floats:
    """Return a column's values, which must be finite numbers or booleans."""
    column = column.astype(object).infer_objects() if column.dtype == "category" else column
    if pd.api.types.is_complex_dtype(column):
        raise ValueError(f"Complex data not supported, in {what}.")
    if pd.api.types.infer_dtype(column) != "decimal" and not pd.api.types.is_numeric_dtype(column):
        odd = next((x for x in column if not pd.api.types.is_number(x)), column.iloc[0])
        raise ValueError(f"{what} must hold numbers, but has {odd!r}.")
    values: Floats = column.to_numpy(np.float64, na_value=np.nan)
    is_bad = pd.Series(~np.isfinite(values), column.index)
    refuse_rows(is_bad, what, "is missing or infinite", "Drop such rows.")
    return values


def as_flags(column: pd.Series, what: str) -> NDArray[np.bool_]:
    """Return a column of booleans, or of 0s and 1s."""
    values = column.astype(object)
    if not all(value in (0, 1) for value in values.unique()):
        raise ValueError(
            f"{what} must be True or False, or 1 or 0, but has {list(values.unique()[:5])}. "
            f"Say which label is meant, as in {what} == {values.iloc[0]!r}."
        )
    return np.asarray(values, bool)


def refuse_rows(is_bad: pd.Series, what: str, fault: str, advice: str) -> None:
    """Raise an error that names the first such row, if there is one."""
    if is_bad.any():
        first = is_bad.index[is_bad.to_numpy()].tolist()[0]
        raise ValueError(
            f"{what} {fault} in {is_bad.sum()} of {len(is_bad)} rows, such as row {first!r}. "
            f"{advice}"
        )


def read_weights(weights: Any, table: pd.DataFrame, weights_are: str) -> Floats:
    """Return how many cases each row counts for.

    Relative weights add up to Kish's (1965) effective number of rows. A weighted mean then has
    the variance that the likelihood gives it.
    """
    if weights_are not in ("relative", "counts"):
        raise ValueError(f"`weights_are` must be 'relative' or 'counts', not {weights_are!r}.")
    if weights is None:
        return np.ones(len(table))
    values = as_numbers(read_column(weights, "sample_weight", table), "sample_weight")
    if values.min() < 0 or not values.any():
        raise ValueError("`sample_weight` must not be negative, and not all weights may be zero.")
    if weights_are == "counts":
        return values
    values = values / values.max()
    values *= values.sum() / (values @ values)
    if values.sum() < _MUCH_LESS * np.count_nonzero(values):
        warnings.warn(
            f"`sample_weight` is so uneven that the {np.count_nonzero(values):,} rows carry the "
            f"information of {values.sum():,.0f}, so weak effects may be missed. If the weights "
            "are counts of cases, pass weights_are='counts'.",
            stacklevel=4,
        )
    return values


def as_list(names: Any) -> Sequence[Any]:
    """Return no name, one or several as a list."""
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]


def check_prob(prob: float) -> tuple[float, float]:
    """Return the levels of the quantiles that bound an equal-tailed interval."""
    if not 0 < prob < 1:
        raise ValueError(f"`prob` must be between 0 and 1, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2
