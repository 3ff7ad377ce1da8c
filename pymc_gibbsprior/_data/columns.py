"""What comes beside X with a value for each row, such as a response or weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .._validation import listing
from . import tables


class Rows(NamedTuple):
    """Those of X. Other values are paired with them by position."""

    labels: pd.Index
    are_given: bool  # whether the labels came with X

    @classmethod
    def of(cls, X: Any, table: pd.DataFrame) -> Self:
        """Return those of X, which has been read as this table."""
        if isinstance(X, xr.DataArray | xr.Dataset):
            return cls(table.index, next(iter(X.dims)) in X.indexes)
        parts = X.values() if isinstance(X, Mapping) else [X]
        return cls(table.index, any(isinstance(x, pd.Series | pd.DataFrame) for x in parts))

    def check(self, others: "Rows", what: str) -> None:
        """Refuse rows whose number or labels show that they are not these.

        The labels 0, 1, ... may be what `reset_index` or a scikit-learn transformer has made up.
        So they count only against the same labels in another order.
        """
        first, second = self.labels, others.labels
        if len(first) != len(second):
            raise ValueError(f"X has {len(first)} rows, but {what} has {len(second)}.")
        if not (self.are_given and others.are_given) or first.equals(second):
            return
        may_be_made_up = any(each.equals(pd.RangeIndex(len(each))) for each in (first, second))
        if not may_be_made_up or set(first) == set(second):
            raise ValueError(
                f"The index of {what} disagrees with the index of X, so their rows may not match. "
                f"Align them, or pass `np.asarray({what})` if the order is right."
            )

    def pair(self, values: Any, what: str) -> pd.DataFrame:
        """Read a column or a table, and give it the labels of X."""
        table = tables.read_table(values, what)
        self.check(Rows.of(values, table), what)
        return table.set_axis(self.labels).infer_objects()


def as_numbers(column: pd.Series, what: str, may_be_infinite: bool = False) -> NDArray[np.float64]:
    """Return a column's values, which must be finite numbers or booleans."""
    column = column.astype(object) if column.dtype == "category" else column
    if tables.dtype_of(column) != "number":
        raise ValueError(f"{what} must hold numbers, but {tables.first_non_number(column)}.")
    values = tables.to_floats(column, "number")
    if may_be_infinite:
        refuse_rows(column, np.isnan(values), f"{what} is missing", "For no bound, give np.inf.")
    else:
        refuse_rows(column, ~np.isfinite(values), f"{what} is missing or infinite")
    return values


def as_flags(column: pd.Series, what: str) -> NDArray[np.bool_]:
    """Return a column of booleans, or of 0s and 1s."""
    labels = tables.as_labels(column)
    refuse_rows(labels, labels.isna(), f"{what} is missing")
    found = labels.unique().tolist()
    if not set(found) <= {0, 1}:
        options = " or ".join(f"{what} == {label!r}" for label in found)
        advice = f" Say which label counts as True: pass {options}." * (len(found) == 2)
        raise ValueError(
            f"{what} must be True or False, or 1 or 0, but has {listing(found, 5)}.{advice}"
        )
    return np.asarray(labels, bool)


def refuse_rows(
    column: pd.Series, is_bad: Any, fault: str, advice: str = "Drop such rows."
) -> None:
    """Raise an error that names the first bad row, if there is one."""
    if count := np.count_nonzero(is_bad):
        first = tables.as_label(column.index[np.argmax(is_bad)])
        raise ValueError(
            f"{fault} in {count} of {len(column)} rows, such as row {first!r}. {advice}"
        )
