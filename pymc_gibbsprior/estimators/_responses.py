"""From the y that `GibbsRegressor` is given to a family, and the numbers that it observes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.columns import Rows, as_numbers, refuse_rows
from . import _families as families
from ._family import Family
from ._inputs import Mask, read_column
from ._survival import Survival
from ._times import read_times

_BY_NAME: dict[str, Family] = {
    "auto": families.Transformed(),
    "normal": families.Normal(),
    "heteroscedastic": families.Heteroscedastic(),
    "student_t": families.StudentT(),
    "poisson": families.Poisson(),
    "negative_binomial": families.NegativeBinomial(),
}


def read_numbers(
    choice: Any, exposure: Any, y: Any, rows: Rows, is_kept: Mask
) -> tuple[Family, NDArray[Any]]:
    """Return the family that was chosen, and the rows of y that are kept."""
    is_of_counts = isinstance(choice, Family) or choice in ("poisson", "negative_binomial")
    if exposure is not None and not is_of_counts:
        raise ValueError("`exposure` needs the family 'poisson' or 'negative_binomial'.")
    if choice == "survival":
        times = read_times(y, rows).take(is_kept)
        return Survival(times), times.lower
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
