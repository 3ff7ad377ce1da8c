"""From the y that `GibbsRegressor` is given to a family, and the numbers that it observes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.columns import Rows, as_numbers, refuse_rows
from .._kernels.arrays import Floats
from . import _families as families
from ._family import Family
from ._inputs import Mask, as_flags, read_column

_BY_NAME: dict[str, Family] = {
    "auto": families.Transformed(),
    "normal": families.Normal(),
    "heteroscedastic": families.Heteroscedastic(),
    "student_t": families.StudentT(),
    "poisson": families.Poisson(),
    "negative_binomial": families.NegativeBinomial(),
}


def read_numbers(choice: Any, y: Any, rows: Rows, is_kept: Mask) -> tuple[Family, NDArray[Any]]:
    """Return the family that was chosen, and the rows of y that are kept."""
    if choice == "survival":
        time, is_event = read_times(y, rows)
        if not is_event[is_kept].any():
            raise ValueError("y has no event, so all times are censored.")
        return families.Survival(is_event[is_kept]), time[is_kept]
    family = _BY_NAME.get(choice) if isinstance(choice, str) else choice
    if not isinstance(family, Family):
        raise ValueError(
            f"`family` must be one of {[*_BY_NAME, 'survival']}, or an instance of a subclass of "
            f"`Family`, not {choice!r}."
        )
    values = as_numbers(column := read_column(y, "y", rows), "y")
    if isinstance(family, families.Poisson):
        advice = "For a rate, give the count as y, and name its denominator in `exposure`."
        refuse_rows(column, (values < 0) | (values != values.round()), "y is not a count", advice)
        return family, values[is_kept].astype(np.int64)
    if not np.ptp(values[is_kept]):
        raise ValueError(f"y has the same value in all n_samples={is_kept.sum()} rows.")
    if choice == "auto" and len(np.unique(values[is_kept])) == 2:
        family = families.Normal()  # every increasing function of two values is a line
    return family, values[is_kept]


def read_times(y: Any, rows: Rows) -> tuple[Floats, Mask]:
    """Read two columns in either order: a time, and whether it ended in an event."""
    if y is None or (pair := rows.pair(y, "y")).shape[1] != 2:
        raise ValueError(
            "For survival, y must have two columns: the time, and whether it ended in an event. "
            "For instance, pass data[['time', 'status']]."
        )
    columns = (column for _, column in pair.items())
    time, event = sorted(columns, key=lambda c: (c.isin([0, 1]).all(), -c.nunique()))
    values = as_numbers(time, "The time")
    advice = "Use half the least time that can be told."
    refuse_rows(time, values <= 0, "The time is not positive", advice)
    return values, as_flags(event, "event")
