"""From the y that `fit` is given to a family."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets

from . import _families as families
from ._inputs import as_flags, as_numbers, read_column, read_table, refuse_rows

type Mask = NDArray[np.bool_]

_OF_NUMBERS = {
    "auto": families.Transformed,
    "normal": families.Normal,
    "heteroscedastic": families.Heteroscedastic,
    "student_t": families.StudentT,
    "poisson": families.Poisson,
    "negative_binomial": families.NegativeBinomial,
}


def read_numbers(name: str, y: Any, table: pd.DataFrame, is_kept: Mask) -> families.Family:
    """Return the family of that name, with the rows of y that are kept."""
    if name == "survival":
        time, is_event = read_times(y, table)
        if not is_event[is_kept].any():
            raise ValueError("y has no event, so all times are censored.")
        return families.Survival(time[is_kept], is_event=is_event[is_kept])
    if name not in _OF_NUMBERS:
        raise ValueError(f"`family` must be one of {[*_OF_NUMBERS, 'survival']}, not {name!r}.")
    values = as_numbers(read_column(y, "y", table), "y")
    if issubclass(family := _OF_NUMBERS[name], families.Poisson):
        is_bad = pd.Series((values < 0) | (values != values.round()), table.index)
        advice = "For a rate, give the count as y, and name its denominator in `exposure`."
        refuse_rows(is_bad, "y", "is not a count", advice)
        return family(values[is_kept].astype(np.int64))
    if not np.ptp(values[is_kept]):
        raise ValueError(f"y has the same value in all n_samples={is_kept.sum()} rows.")
    if family is families.Transformed and len(np.unique(values[is_kept])) == 2:
        family = families.Normal  # every increasing function of two values is a line
    return family(values[is_kept])


def read_times(y: Any, table: pd.DataFrame) -> tuple[NDArray[np.float64], Mask]:
    """Read two columns in either order: a time, and whether it ended in an event."""
    is_structured = isinstance(y, np.ndarray) and y.dtype.names
    if not is_structured and not isinstance(y, dict) and np.shape(y)[1:] != (2,):
        raise ValueError(
            "For survival, y must have two columns: the time, and whether it ended in an event. "
            "For instance, pass data[['time', 'status']]."
        )
    pair = pd.DataFrame(y) if is_structured else read_table(y)
    columns = [read_column(column, "y", table) for _, column in pair.items()]
    time, event = sorted(columns, key=lambda c: (c.isin([0, 1]).all(), -c.nunique()))
    values = as_numbers(time, "The time")
    is_bad = pd.Series(values <= 0, table.index)
    refuse_rows(is_bad, "The time", "is not positive", "Use half the least time that can be told.")
    return values, as_flags(event, "event")


def read_classes(
    ordered: bool | None, y: Any, table: pd.DataFrame, is_kept: Mask
) -> families.Classes:
    """Return the family that suits the labels, which are sorted unless they have an order."""
    column = read_column(y, "y", table)[is_kept]
    has_order = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    values = np.asarray(column.tolist())
    if len({isinstance(label, str) for label in column.unique()}) > 1:
        raise ValueError("y has both text and numbers as labels. Convert it with astype(str).")
    check_classification_targets(values)
    labels = np.unique(values).tolist()
    if len(labels) < 2:
        raise ValueError(f"y has only one class, {labels[0]!r}.")
    is_ordered = has_order if ordered is None else ordered
    if is_ordered and has_order:
        labels = [label for label in column.cat.categories if label in labels]
    elif is_ordered and isinstance(labels[0], str):
        raise ValueError(
            f"The order of the classes {labels} is not known. Give it, as in "
            "pd.Categorical(y, ['low', 'middle', 'high'], ordered=True)."
        )
    several = families.Ordinal if is_ordered else families.Multinomial
    family = families.Binary if len(labels) == 2 else several
    return family(pd.Index(labels).get_indexer(values), labels)
