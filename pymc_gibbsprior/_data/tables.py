"""Reading any table into pandas, and working out what each column holds."""

import numbers
from collections.abc import Mapping
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from pandas.api import types
from scipy import sparse

from .._validation import MAX_COLUMNS, MAX_ROWS, listing

type Label = str | int | float
type Dtype = Literal["number", "date", "zoned date", "duration", "text", "category", "ordered"]

_OBJECT_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def read_table(X: Any, what: str = "X") -> pd.DataFrame:
    """Return a table, array or column as a DataFrame. An array's columns are 0, 1, ..."""
    if sparse.issparse(X):
        raise TypeError(f"{what} is sparse. Pass `{what}.toarray()`.")
    if hasattr(X, "shape"):
        _check_shape(tuple(X.shape), what)
    table = _to_pandas(X, what)
    _check_shape(table.shape, what)
    if has_names(table):
        table = table.set_axis(pd.Index([as_label(name) for name in table.columns]), axis=1)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise ValueError(f"{what} has duplicate columns: {listing(repeated)}. Rename or drop them.")
    is_arrow = [isinstance(dtype, pd.ArrowDtype) for dtype in table.dtypes]
    if any(is_arrow):
        table = table.copy(deep=False)
        for name in table.columns[is_arrow]:
            table[name] = _from_arrow(table[name].array.__arrow_array__()).array
    return table


def has_names(table: pd.DataFrame) -> bool:
    """Say whether the columns are called anything but their positions."""
    return not table.columns.equals(pd.RangeIndex(table.shape[1]))


def is_labelled(X: Any) -> bool:
    """Say whether X has labels on its columns, even if they are just 0, 1, ..."""
    if isinstance(X, xr.DataArray):
        return X.ndim == 2 and X.dims[1] in X.coords
    return isinstance(X, pd.DataFrame | xr.Dataset | Mapping) or _are_records(X)


def _are_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping | pd.Series)


def as_label(value: Any) -> Label:
    """Return a name or level as a value that JSON holds, and that compares as expected."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return int(float(value)) if float(value).is_integer() else float(value)
    return str(value)


def _check_shape(shape: tuple[int, ...], what: str) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(f"{what} must have one or two dimensions, not the shape {shape}.")
    for size, limit, unit in zip(shape, (MAX_ROWS, MAX_COLUMNS), ("rows", "columns"), strict=False):
        if size == 0:
            raise ValueError(f"{what} has no {unit}.")
        if size > limit:
            raise ValueError(f"{what} has {size:,} {unit}, and the limit is {limit:,}.")


def _to_pandas(X: Any, what: str) -> pd.DataFrame:
    if isinstance(X, xr.Dataset):
        if len(X.dims) != 1:
            raise ValueError(f"{what} is a Dataset, so it must have one dimension: the rows.")
        columns = {name: column.to_numpy() for name, column in X.data_vars.items()}
        return pd.DataFrame(columns, X.get_index(*X.dims))
    if isinstance(X, xr.DataArray):
        X = X.to_pandas()
    if isinstance(X, Mapping) and X and not any(map(types.is_list_like, X.values())):
        X = [X]  # one record
    if _are_records(X):
        return pd.DataFrame(list(X))
    if isinstance(X, pd.DataFrame | pd.Series | pd.Categorical | Mapping):
        return pd.DataFrame(X)
    native = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(native, nw.LazyFrame):
        native = native.collect()
    if isinstance(native, nw.Series):
        return pd.DataFrame({native.name or 0: _foreign_column(native)})
    if isinstance(native, nw.DataFrame):
        return pd.DataFrame({c.name: _foreign_column(c) for c in native.iter_columns()})
    if not hasattr(X, "dtype"):
        X = np.array(X, dtype=object)
        _check_shape(X.shape, what)
    return pd.DataFrame(X, copy=False)


def _foreign_column(column: nw.Series[Any]) -> pd.Series:
    """Convert a column of polars, Arrow and the like, without needing pyarrow."""
    if column.implementation.is_pyarrow():
        return _from_arrow(column.to_native())
    if isinstance(column.dtype, nw.Enum):
        return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories, ordered=True))
    if isinstance(column.dtype, nw.Categorical):  # older polars calls its order of arrival an order
        return pd.Series(pd.Categorical(column.to_list()))
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count()):
        return pd.Series(column.to_numpy())
    return pd.Series(column.to_list(), dtype=object)


def _from_arrow(column: Any) -> pd.Series:
    """Convert a chunked Arrow array. A dictionary becomes a categorical, and keeps its order."""
    return pd.Series(column.to_pandas(integer_object_nulls=True))


def dtype_of(column: pd.Series) -> Dtype:
    """Say what a column holds, looking at its values where the dtype does not tell."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.dtype.ordered else "category"
    inferred = types.infer_dtype(column.dropna() if column.dtype == object else column)
    if inferred in _OBJECT_NUMBERS:
        return "number"
    if inferred in ("datetime64", "datetime", "date", "period"):
        zoned = getattr(next(iter(column.dropna()), None), "tzinfo", None) is not None
        return "zoned date" if zoned else "date"
    if inferred in ("timedelta64", "timedelta"):
        return "duration"
    if inferred == "complex" or not all(map(types.is_hashable, column.head(100))):
        raise TypeError(f"Column {column.name!r} holds complex numbers or nested values.")
    return "text"


def to_floats(column: pd.Series, dtype: Dtype) -> NDArray[np.float64]:
    """Return numbers as they are, and dates and durations in microseconds, with NaN if missing."""
    microsecond = np.timedelta64(1, "us")
    if dtype == "duration":
        return np.asarray(pd.to_timedelta(column.astype(object)).to_numpy() / microsecond)
    if dtype != "number":
        if types.infer_dtype(column.dropna()) == "period":
            column = column.astype(object).map(lambda period: period.start_time, na_action="ignore")
        instants = pd.to_datetime(column, utc=True).dt.tz_localize(None).dt.as_unit("us")
        return np.asarray((instants.to_numpy() - np.datetime64(0, "us")) / microsecond)
    values = np.full(len(column), np.nan)
    present = column.dropna()
    values[column.notna().to_numpy()] = floats = present.to_numpy(dtype=np.float64)
    if (np.abs(floats) >= 2**53).any() and len(np.unique(floats)) < present.nunique():
        raise ValueError(
            f"Column {column.name!r} has distinct values that are equal as float64. "
            "Subtract an offset from it, or make it a date or a categorical column."
        )
    return values


def to_labels(column: pd.Series) -> tuple[NDArray[np.intp], list[Label]]:
    """Return each row's place (-1 if missing) in a list of the column's labels.

    Text loses the spaces around it, and blank text is missing. A label may be listed twice.
    """
    places, uniques = pd.factorize(column)
    labels = [tidy_label(value) for value in uniques]
    blank = [place for place, label in enumerate(labels) if label == ""]
    return np.where(np.isin(places, blank), -1, places), labels


def as_labels(column: pd.Series) -> pd.Series:
    """Return each row's label as `to_labels` reads it, or None if it is missing."""
    places, labels = to_labels(column)
    return pd.Series(np.array([*labels, None], object)[places], column.index, object, column.name)


def first_cell(column: pd.Series, is_odd: Any) -> str:
    """Name the first of some cells, for a message."""
    place = int(np.argmax(is_odd))
    return f"row {as_label(column.index[place])!r} is {as_label(column.iloc[place])!r}"


def first_non_number(column: pd.Series) -> str:
    """Name a cell that keeps a column from being numbers: if there is one, that is like none."""
    is_odd = column.notna() & ~column.map(types.is_number)
    is_unlike = is_odd & pd.to_numeric(column.astype(str), errors="coerce").isna()
    return first_cell(column, is_unlike if is_unlike.any() else is_odd)


def tidy_label(value: Any) -> Label:
    """Return a level's label."""
    label = as_label(value)
    return label.strip() if isinstance(label, str) else label
