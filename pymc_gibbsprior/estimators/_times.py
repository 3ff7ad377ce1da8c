"""Reading the y of a survival analysis, in the forms that other packages take it."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._data.columns import Rows, as_flags, as_numbers, refuse_rows
from .._data.tables import dtype_of
from .._data.times import Times
from .._validation import listing

_FORMS = """For survival, y takes one of these forms, with its columns in any order.
- Right censoring: two columns, the time and whether it ended in an event, as True or False or as \
1 or 0. Pass data[['time', 'event']], or scikit-survival's structured array.
- Late entry: those two, and the time of entry, as in data[['entry', 'time', 'event']].
- Left or interval censoring: columns named 'lower' and 'upper', and perhaps 'entry'. The bounds \
are equal for a known time. 'lower' is 0 for a left-censored one, and 'upper' is np.inf for a \
right-censored one."""
_BOUNDS = ({"lower", "left", "l", "lb"}, {"upper", "right", "r", "u", "ub"})
_ENTRY = {"entry", "start", "tstart"}
_NO_EVENT = re.compile("censored|alive|survived", re.IGNORECASE)


def read_times(y: Any, rows: Rows) -> Times:
    """Tell the columns apart by their values, and by their names where values cannot."""
    table = pd.DataFrame() if y is None else rows.pair(y, "y")
    if not 2 <= table.shape[1] <= 4:
        raise _refusal(f"y has {table.shape[1]} column{'s' * (table.shape[1] != 1)}.")
    bounds = [_named(table, words) for words in _BOUNDS]
    if all(len(names) == 1 for names in bounds):
        return _from_bounds(table, bounds[0][0], bounds[1][0])
    if table.shape[1] == 2:
        for lower, upper in (table.columns, table.columns[::-1]):
            if (table[upper] == np.inf).any() and not _is_flag(table[lower]):
                return _from_bounds(table, lower, upper)
    return _from_events(table)


def _from_events(table: pd.DataFrame) -> Times:
    is_entry = table.columns.isin(_named(table, _ENTRY))
    *others, event = sorted(
        (column for _, column in table.items()),
        key=lambda c: (
            dtype_of(c) != "duration" and not is_entry[table.columns.get_loc(c.name)],
            _is_flag(c) and c.any(),
            dtype_of(c) != "number",
            -c.nunique(),
        ),
    )
    if len(others) > 2:
        raise _refusal(f"y has the 4 columns {listing(table.columns)}, and no bounds among them.")
    refuse_rows(event, event.isna(), f"The column {event.name!r} of y is missing")
    if event.nunique() > 2:
        found = f"The nearest is {event.name!r}, with {listing(event.unique().tolist(), 4)}."
        raise _refusal(f"No column of y says whether each time ended in an event. {found}")
    if _NO_EVENT.search(str(event.name)) and "uncensored" not in str(event.name).lower():
        raise ValueError(
            f"The column {event.name!r} of y may mark the rows without an event, but it would be "
            "read as marking those with one. Pass a column named 'event' that is True for those."
        )
    flags = as_flags(event, "event")
    *entries, time = sorted((as_numbers(c, f"The time {c.name!r}") for c in others), key=np.sum)
    entry = entries[0] if entries else 0 * time
    if entries and flags.any() and np.array_equal(entry == time, flags):  # lifelines' intervals
        return Times.checked(entry, time, 0 * time, table.index)
    return Times.checked(time, np.where(flags, time, np.inf), entry, table.index)


def _from_bounds(table: pd.DataFrame, lower: Any, upper: Any) -> Times:
    """As in R, one of the bounds may be missing."""
    refuse_rows(table[lower], table[[lower, upper]].isna().all(axis=1), "Both bounds are missing")
    low = as_numbers(table[lower].fillna(0).replace(-np.inf, 0), f"The bound {lower!r}")
    high = as_numbers(table[upper].fillna(np.inf), f"The bound {upper!r}", may_be_infinite=True)
    entry, entries = 0 * low, _named(table, _ENTRY)[:1]
    for name, column in table.drop(columns=[lower, upper]).items():
        if name in entries:
            entry = as_numbers(column, f"The time {name!r}")
        elif not any(np.array_equal(column, flags) for flags in (low == high, high < np.inf)):
            raise _refusal(f"Beside its bounds y has {name!r}, which does not follow from them.")
    return Times.checked(low, high, entry, table.index)


def _named(table: pd.DataFrame, words: set[str]) -> list[Any]:
    return [name for name in table if words & set(re.split(r"[\W_]+", str(name).lower()))]


def _is_flag(column: pd.Series) -> bool:
    return bool(column.dropna().isin([0, 1]).all())


def _refusal(fault: str) -> ValueError:
    return ValueError(f"{fault} {_FORMS}")
